"""What defines a loss."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, Literal, Self, TypeAlias

from numpy.typing import NDArray

from uvdro._utils.messages import InputError, arg
from uvdro._utils.typing import FloatArray

Output: TypeAlias = Literal["numbers", "labels", "probabilities", "scores"]


class LossDefinition(ABC):
    """A loss of any model's predictions. A `RegressionLoss` can also train a linear one."""

    title: ClassVar[str]  # as in a sentence
    reads: ClassVar[Output] = "numbers"

    @property
    def name(self) -> str:
        """What `find_loss` takes to give this again."""
        return type(self).__module__.rpartition(".")[2]

    @property
    def classifies(self) -> bool:
        return self.reads != "numbers"

    @abstractmethod
    def values(self, y: NDArray[Any], predictions: NDArray[Any]) -> FloatArray:
        """One value a row. Beside probabilities, `y` is a mask of the true class's column."""

    def with_parameter(self, text: str) -> Self:
        """The loss that is written "name:text"."""
        raise InputError(
            f"{arg.loss} is {f'{self.name}:{text}'!r}, but {self.name!r} takes no parameter."
        )

    def settled(self, y: NDArray[Any], weights: FloatArray) -> Self:
        """The loss with any parameter that was left out chosen to suit these targets."""
        return self
