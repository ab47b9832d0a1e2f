"""What a model said about held-out rows, and every measure that follows from it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from uvdro._inputs import Rows
from uvdro._losses import MEASURES, model_outputs, prediction_losses
from uvdro._results.formatting import format_number
from uvdro._utils.typing import BoolArray, FloatArray, IndexArray


@dataclass(frozen=True, eq=False)
class Predictions:
    """`values` has a number a row, or a probability for each of `classes`."""

    y: NDArray[Any]
    values: FloatArray
    classes: NDArray[Any] | None = None
    weights: FloatArray | None = None
    loss: str = "auto"

    @classmethod
    def of(cls, model: Any, X: Any, y: NDArray[Any], **options: Any) -> Self:
        classes = getattr(model, "classes_", None)
        values = model_outputs("numbers" if classes is None else "probabilities", model, X)
        return cls(y, values, classes, **options)

    @classmethod
    def for_rows(cls, rows: Rows, values: FloatArray, loss: str = "auto") -> Self:
        """Classes go by their places, as in `rows.y`."""
        places = None if rows.classes is None else np.arange(rows.n_classes)
        return cls(rows.y, values, places, rows.weights, loss)

    @cached_property
    def losses(self) -> FloatArray:
        return prediction_losses(self.loss, self.y, self.values, self.classes, self.weights)

    @cached_property
    def residuals(self) -> FloatArray:
        """The outcome less the prediction; for classes, a column for each."""
        outcomes = self.y if self.classes is None else self.y[:, None] == self.classes
        return np.asarray(outcomes - self.values)

    @property
    def average_loss(self) -> float:
        return float(np.average(self.losses, weights=self.weights))

    def metric(self, name: str) -> float:
        return MEASURES[name].measure(self.y, self.values, self.classes, self.weights)

    def metrics(self) -> dict[str, float]:
        """A classifier's value of each metric. A regressor has only its loss."""
        return {} if self.classes is None else {name: self.metric(name) for name in MEASURES}

    def worst_group_loss(self, groups: IndexArray) -> float:
        """The largest mean loss of a group. Rows of the group -1 belong to none."""
        weights = (groups >= 0) * (1.0 if self.weights is None else self.weights)
        totals = np.bincount(groups + 1, weights)
        return float(
            np.max(np.bincount(groups + 1, weights * self.losses) / (totals + (totals == 0)))
        )

    def take(self, rows: IndexArray | BoolArray) -> Self:
        weights = None if self.weights is None else self.weights[rows]
        return replace(self, y=self.y[rows], values=self.values[rows], weights=weights)


def smooth_chances(values: FloatArray, n_rows: int) -> FloatArray:
    """Laplace's rule: a forest's chance of 0 would let one row's loss outweigh a whole group's."""
    if values.ndim == 1:
        return values
    doubt = 1 / max(n_rows, 1000)
    return np.asarray((1 - doubt) * values + doubt / values.shape[1])


def measure_title(name: str) -> str:
    return MEASURES[name].title if name in MEASURES else name.replace("_", " ")


def format_measure(name: str, value: float) -> str:
    if np.isnan(value):
        return ""
    if name not in MEASURES:
        return format_number(value, 4)
    return f"{value:.1%}" if MEASURES[name].reads == "labels" else f"{value:.3f}"
