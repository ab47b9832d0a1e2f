"""The plain linear model: ridge or logistic regression, on columns brought to one scale."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin

from uvdro._held_out.predictions import to_outputs
from uvdro._inputs import Rows, read_rows
from uvdro._inputs.features import read_features
from uvdro._inputs.matrices import column_scales, divide_columns
from uvdro._losses import Loss, Model
from uvdro._losses.catalogue.log_loss import LogisticLoss
from uvdro._losses.catalogue.squared_error import SquaredError
from uvdro._solver.backend import resolve_backend
from uvdro._solver.distances.rows import zero_distances
from uvdro._solver.training.problem import Problem
from uvdro._solver.training.progress import Progress
from uvdro._solver.training.settings import Settings, solving_threads
from uvdro._utils.typing import FloatArray, IndexArray, Matrix

TOL = 1e-4


@dataclass(frozen=True, eq=False)
class PlainFit:
    """`model` is for the columns as given. An uncertified fit has NaN for its objective and gap."""

    model: Model
    seen: IndexArray | None  # the classes that it was trained on
    n_classes: int
    l2: float
    objective: float = np.nan
    gap: float = np.nan

    def outputs(self, X: Matrix) -> FloatArray:
        """A number for each row, or a chance for every class."""
        scores = np.asarray(X @ self.model.coef.T + self.model.intercept, dtype=np.float64)
        if self.seen is None:
            return scores[:, 0]
        chances = np.zeros((len(scores), self.n_classes))
        chances[:, self.seen] = to_outputs(scores, True) if len(self.seen) > 1 else 1
        return chances


def fit_linear(
    X: Matrix,
    rows: Rows,
    l2: float,
    *,
    scales: FloatArray | None = None,
    start: PlainFit | None = None,
    certify: bool = False,
) -> PlainFit:
    """`X` stands for the features of `rows`, as numbers."""
    y, weights, n_classes = rows.y, rows.weights, rows.n_classes
    scales = column_scales(X, weights) if scales is None else scales
    if not weights.all():
        weighted = np.flatnonzero(weights)
        X, y, weights = X[weighted], y[weighted], weights[weighted]
    seen: IndexArray | None = None
    if n_classes:
        seen, codes = np.unique(y, return_inverse=True)
        if len(seen) == 1:
            return PlainFit(Model(np.zeros((1, X.shape[1])), np.zeros(1)), seen, n_classes, l2)
        loss: Loss = LogisticLoss(codes, len(seen))
    else:
        loss = SquaredError().for_training(y, fit_intercept=True)
    first = None
    if start is not None and np.array_equal(start.seen, seen):  # type: ignore[arg-type]
        first = Model(start.model.coef * scales, start.model.intercept)

    backend, shares = resolve_backend("auto", None), weights / weights.sum()
    with solving_threads(X, backend):
        settings = Settings(l2=l2, tol=TOL)
        problem = Problem(
            divide_columns(X, scales), loss, shares, zero_distances(len(y)), settings, backend
        )
        if certify:
            solution = problem.solve(Progress(verbose=False), first, None)
            (coef, intercept), bounds = problem.model(solution), (solution.objective, solution.gap)
        else:
            (coef, intercept), bounds = problem.approximate(first, TOL), (np.nan, np.nan)
    return PlainFit(Model(coef / scales, intercept), seen, n_classes, l2, *bounds)


class LogisticRegression(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """The same as an estimator, with a penalty that is worth one row."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        rows = read_rows(X, y, sample_weight=sample_weight, estimator=self, numeric_for=self)
        self.classes_: Any = rows.classes
        self.fit_ = fit_linear(rows.X, rows, 1 / len(rows), certify=True)
        return self

    def predict_proba(self, X: Any) -> FloatArray:
        return self.fit_.outputs(read_features(X))

    def predict(self, X: Any) -> Any:
        return self.classes_[self.predict_proba(X).argmax(axis=1)]
