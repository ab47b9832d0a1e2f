"""What the trainers need of a loss. Scores have shape (n_outputs, n_rows)."""

from typing import NamedTuple, Protocol

from uvdro._utils.typing import FloatArray, IndexArray


class Model(NamedTuple):
    """A linear model as scikit-learn lays it out, with a row of `coef` for each output."""

    coef: FloatArray
    intercept: FloatArray


class Expansion(Protocol):
    """A loss to second order about some scores."""

    values: FloatArray
    slopes: FloatArray

    def bend(self, change: FloatArray) -> FloatArray:
        """Multiply each row's Hessian by its change in scores."""

    def tangent_drop(self, change: FloatArray) -> FloatArray:
        """How far below `values` the loss's tangent with slope ``slopes + bend(change)`` passes.

        Infinite where the loss has no such tangent.
        """


class Loss(Protocol):
    """A loss on given targets, as a function of the scores."""

    n_outputs: int
    negligible: float  # a gap to 0 is measured against this, when the objective is smaller

    def expand(self, scores: FloatArray) -> Expansion: ...

    def take(self, rows: IndexArray) -> "Loss":
        """The same loss on some of the rows."""

    def best_constant(self, masses: FloatArray) -> FloatArray:
        """The scores, the same for all rows, with the least weighted loss."""

    def falls_for_ever(self, values: FloatArray) -> bool:
        """Whether scaling up a model with these losses lowers them all, without end."""

    def to_model(self, coef: FloatArray, intercept: FloatArray) -> Model:
        """From a linear model of the scores to one of the user's outputs."""

    def from_model(self, model: Model) -> tuple[FloatArray, FloatArray]: ...

    def to_outputs(self, slopes: FloatArray) -> FloatArray:
        """From slopes in the scores to slopes in the user's outputs."""
