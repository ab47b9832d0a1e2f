"""Measures of a classifier on a set of rows. In `METRICS`, higher is better."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.metrics import roc_auc_score

from uvdro._losses.definition import Output
from uvdro._losses.predictors import conform
from uvdro._utils.labels import label_codes
from uvdro._utils.typing import BoolArray, FloatArray


class MetricDefinition(NamedTuple):
    title: str  # as in a sentence
    reads: Output
    function: Callable[[NDArray[Any], NDArray[Any], FloatArray], float]

    def measure(
        self,
        y: ArrayLike,
        predictions: ArrayLike,
        classes: ArrayLike | None = None,
        weights: FloatArray | None = None,
    ) -> float:
        """The value, or NaN where it has none. The arguments are as for `prediction_losses`."""
        targets, outputs = conform(self.reads, y, predictions, classes)
        weights = np.ones(len(targets)) if weights is None else weights
        rows = weights > 0
        return self.function(targets[rows], outputs[rows], weights[rows]) if rows.any() else np.nan


def _accuracy(y: NDArray[Any], labels: NDArray[Any], weights: FloatArray) -> float:
    return float(np.average(labels == y, weights=weights))


def _balanced_accuracy(y: NDArray[Any], labels: NDArray[Any], weights: FloatArray) -> float:
    """The mean recall of the classes that occur."""
    codes, _ = label_codes(y)
    return _accuracy(y, labels, weights / np.bincount(codes, weights)[codes])


def _roc_auc(is_class: BoolArray, scores: FloatArray, weights: FloatArray) -> float:
    """The mean, over the classes that occur, of each one's area against the rest."""
    ranked = [1] if scores.shape[1] == 2 else range(scores.shape[1])
    areas = [
        roc_auc_score(is_class[:, k], scores[:, k], sample_weight=weights)
        for k in ranked
        if is_class[:, k].any() and not is_class[:, k].all()
    ]
    return float(np.mean(areas)) if areas else math.nan


def _calibration_error(is_class: BoolArray, chances: FloatArray, weights: FloatArray) -> float:
    """The mean gap between a stated chance and how often it came true, in bins of equal size.

    The chance is that of the second of two classes, or of the likeliest of more.
    """
    rows = np.arange(len(chances))
    columns = np.ones_like(rows) if chances.shape[1] == 2 else chances.argmax(axis=1)
    stated = chances[rows, columns]
    n_bins = min(10, math.ceil(len(rows) / 30))  # the gap of a bin of few rows is mostly noise
    bins = np.searchsorted(np.quantile(stated, np.arange(1, n_bins) / n_bins), stated)
    gaps = np.bincount(bins, weights * (is_class[rows, columns] - stated))
    return float(np.abs(gaps).sum() / weights.sum())


METRICS = {
    "accuracy": MetricDefinition("accuracy", "labels", _accuracy),
    "balanced_accuracy": MetricDefinition("balanced accuracy", "labels", _balanced_accuracy),
    "roc_auc": MetricDefinition("AUC", "scores", _roc_auc),
}
MEASURES = METRICS | {  # all that a comparison reports
    "calibration_error": MetricDefinition("calibration error", "probabilities", _calibration_error),
}
