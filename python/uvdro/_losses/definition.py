"""What defines a loss, and finding the definitions by name."""

import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Sequence
from importlib import import_module
from typing import Any, ClassVar, Literal, Self, TypeAlias

from numpy.typing import NDArray

from uvdro._losses import catalogue
from uvdro._utils.messages import InputError
from uvdro._utils.typing import FloatArray
from uvdro._utils.validation import check_choice

Output: TypeAlias = Literal["numbers", "labels", "probabilities", "scores"]

LOSS_NAMES = tuple(module.name for module in pkgutil.iter_modules(catalogue.__path__))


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
            "{arg.loss} is {given!r}, but {name!r} takes no parameter.",
            given=f"{self.name}:{text}",
            name=self.name,
        )

    def settled(self, y: NDArray[Any], weights: FloatArray) -> Self:
        """The loss with any parameter that was left out chosen to suit these targets."""
        return self


def find_loss(loss: str, choices: Sequence[str] = LOSS_NAMES) -> LossDefinition:
    """Give the definition for "name" or "name:parameter"; an error lists the `choices`."""
    name, colon, parameter = loss.partition(":") if isinstance(loss, str) else (loss, "", "")
    check_choice(name, "loss", choices)
    definition: LossDefinition = import_module(f"{catalogue.__name__}.{name}").LOSS
    return definition.with_parameter(parameter) if colon else definition
