"""What a model said about held-out rows, and every measure that follows from it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, softmax

from uvdro._inputs import Groups, Rows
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

    def worst_group_loss(self, groups: Groups) -> float:
        weights = np.ones(len(self.y)) if self.weights is None else self.weights
        return groups.worst_mean(self.losses, weights)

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


def to_scores(outputs: FloatArray) -> FloatArray:
    """One column for numbers or two classes, and else the centred log chances."""
    if outputs.ndim == 1:
        return outputs[:, None]
    logs = np.log(np.maximum(outputs, 1e-12))
    return np.diff(logs) if logs.shape[1] == 2 else logs - logs.mean(axis=1, keepdims=True)


def to_outputs(scores: FloatArray, classifies: bool) -> FloatArray:
    if not classifies:
        return scores[:, 0]
    is_binary = scores.shape[1] == 1
    return np.asarray(expit(np.hstack([-scores, scores])) if is_binary else softmax(scores, axis=1))
