"""From the arguments of a fit to a learner on the rows that have weight."""

from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils import _safe_indexing, indexable

from uvdro._inputs.targets import Targets, read_targets
from uvdro._shift.folds import make_folds
from uvdro._shift.linear import LinearLearner
from uvdro._shift.wrapped import WrappedLearner
from uvdro._utils.messages import InputError


def make_learner(
    estimator: Any,
    X: Any,
    targets: Targets,
    rng: np.random.Generator,
    *,
    cv: Any = 3,
    groups: Any = None,
    l2: float | None = None,
    **execution: Any,
) -> LinearLearner | WrappedLearner:
    """Without an `estimator`, X must be a validated matrix. Rows of weight 0 are left out."""
    (X,) = indexable(X)
    folds = make_folds(cv, X, targets, groups, rng)
    if not targets.weights.all():
        rows = np.flatnonzero(targets.weights)
        X = _safe_indexing(X, rows)
        targets = Targets(targets.values[rows], targets.weights[rows], targets.classes)
    if estimator is None:
        return LinearLearner(X, targets, folds, rng, l2=l2, **execution)
    return WrappedLearner(estimator, X, targets, folds, rng, **execution)


def count_rows(X: Any) -> int:
    shape = (len(X),) if isinstance(X, list) else getattr(X, "shape", None) or np.asarray(X).shape
    if not shape or not shape[0]:
        raise InputError("{arg.X} has shape {shape}, but needs a row for each target.", shape=shape)
    return int(shape[0])


def read_weighted_targets(estimator: Any, y: Any, sample_weight: Any, n_rows: int) -> Targets:
    """As `read_targets`, but the weights keep their total, to which many estimators respond."""
    targets = read_targets(
        y,
        sample_weight,
        n_rows,
        classifies=is_classifier(estimator),
        class_weight=getattr(estimator, "class_weight", None),
    )
    given = np.asarray(1.0 if sample_weight is None else sample_weight, dtype=np.float64)
    return targets._replace(weights=targets.weights * (given.mean() / targets.weights.mean()))
