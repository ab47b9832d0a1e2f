"""What a user's fitted estimator has decided beyond its outputs: its columns and its threshold."""

from collections.abc import Iterator
from numbers import Real
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.compose import ColumnTransformer
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from uvdro._inputs import count_rows, take_rows
from uvdro._inputs.columns import split_columns
from uvdro._utils.typing import FloatArray, IndexArray

_INNER = ("best_estimator_", "regressor_", "estimator_")
_N_PROBES = 200
_ON_CHANCES = ("auto", "predict_proba")


def picked_columns(fitted: Any, X: Any) -> list[int] | None:
    """The places of the columns that a pipeline's first step keeps, if it chooses among them.

    Those that it drops may be ids, protected attributes or the outcome, so nothing may use them.
    """
    *_, first = _layers(fitted, 0)
    if isinstance(first, ColumnTransformer) and hasattr(first, "transformers_"):
        return _listed_columns(first)
    is_table = len(getattr(X, "shape", ())) == 2 and not sparse.issparse(X)
    if not is_table or not hasattr(first, "transform") or hasattr(first, "predict"):
        return None
    # Any other step shows its choice by handing on fewer columns, unchanged.
    rows = np.linspace(0, count_rows(X) - 1, _N_PROBES).astype(np.int64)
    output = first.transform(take_rows(X, rows))
    shape: tuple[int, ...] = getattr(output, "shape", ())
    if sparse.issparse(output) or len(shape) != 2 or shape[1] >= X.shape[1]:
        return None
    given, kept = (
        [repr(column.cells.tolist()) for column in split_columns(table, keep_matrix=False)]
        for table in (take_rows(X, rows), output)
    )
    return np.flatnonzero(np.isin(given, kept)).tolist() if set(kept) <= set(given) else None


def _listed_columns(first: ColumnTransformer) -> list[int]:
    places = np.arange(first.n_features_in_)
    place = {name: k for k, name in enumerate(getattr(first, "feature_names_in_", ()))}
    picked: set[int] = set()
    for _, step, columns in first.transformers_:
        if isinstance(step, str) and step == "drop":
            continue
        if isinstance(columns, slice):
            start, stop = columns.start, columns.stop  # a slice of names includes its end
            start = place[start] if isinstance(start, str) else start
            columns = slice(start, place[stop] + 1 if isinstance(stop, str) else stop, columns.step)
        else:
            columns = [place[c] if isinstance(c, str) else c for c in np.ravel(columns).tolist()]
        picked.update(places[columns].tolist())
    return sorted(picked)


def choose_classes(fitted: Any, chances: FloatArray) -> IndexArray:
    """The place of each row's class: the likeliest, unless the estimator has its own threshold."""
    for layer in _layers(fitted, -1):
        threshold = getattr(layer, "best_threshold_", getattr(layer, "threshold", None))
        if isinstance(threshold, Real) and getattr(layer, "response_method", "") in _ON_CHANCES:
            is_flipped = bool(getattr(layer, "pos_label", None) == layer.classes_[0])
            is_positive = chances[:, 0 if is_flipped else 1] >= threshold
            return np.asarray(is_positive != is_flipped, dtype=np.int64)
    return np.asarray(chances.argmax(axis=1))


def _layers(fitted: Any, step: int) -> Iterator[Any]:
    """The estimator and those inside it, by each pipeline's first or last step."""
    yield fitted
    if isinstance(fitted, FrozenEstimator):
        yield from _layers(fitted.estimator, step)
    elif isinstance(fitted, Pipeline):
        yield from _layers(fitted.steps[step][1], step)
    elif calibrated := getattr(fitted, "calibrated_classifiers_", None):
        yield from _layers(calibrated[0].estimator, step)
    elif names := [name for name in _INNER if hasattr(fitted, name)]:
        yield from _layers(getattr(fitted, names[0]), step)
