"""Telling annotations that restate the outcome from those of a real group.

The worst group of an echo is just the rarest outcome, on which any model gains by leaning towards
it. An echo is made from the outcome and noise, so once the outcome is known, the features say
nothing more about it. A real group that moves the outcome leaves a trace in them: of two rows with
one outcome, that whose features predict less is the likelier to be in a group that raises it.
"""

import math

import numpy as np
from scipy import sparse, stats
from sklearn.linear_model import RidgeCV

from uvdro._held_out.predictions import Predictions
from uvdro._inputs.matrices import column_scales, components, divide_columns, sample_rows
from uvdro._utils.labels import label_codes, one_hot
from uvdro._utils.typing import FloatArray, IndexArray, Matrix

_LEVEL = 0.01
_MAX_ROWS, _MAX_LEVELS, _MAX_COLUMNS = 10_000, 8, 64
# Shares of the labels' variation that the outcome explains. A listing's price explains about 0.35
# of its room type, which is a real group, and up to 0.6 on rows chosen by their loss.
_MUCH, _NEARLY_ALL = 0.45, 0.75
_REVEALED, _REVEALED_BY_CHANCE = 0.02, 10  # a share of the residuals' variance, and that times rows


def echoes_outcome(
    plain: Predictions,
    labels: IndexArray,
    X: Matrix | None = None,
    clusters: IndexArray | None = None,
) -> bool:
    """Whether the labels evidently restate the outcome, so that no model should train on them.

    A row with the label -1 is left out. `X`, as numbers, helps to clear a real group.
    """
    found = _Dependence(plain, labels, X, clusters)
    is_close = found.share > _NEARLY_ALL or (found.share > _MUCH and found.follows_prediction())
    return is_close and not found.has_trace()


def may_echo_outcome(
    plain: Predictions,
    labels: IndexArray,
    X: Matrix | None = None,
    clusters: IndexArray | None = None,
) -> bool:
    """Whether the labels go with the outcome, and nothing shows them to be more than its echo."""
    found = _Dependence(plain, labels, X, clusters)
    return (found.share > _NEARLY_ALL or found.follows_outcome()) and not found.has_trace()


def says_more_than_outcome(
    plain: Predictions,
    labels: IndexArray,
    X: Matrix | None = None,
    clusters: IndexArray | None = None,
) -> bool:
    """Whether rows with one outcome and different labels differ in their features."""
    return _Dependence(plain, labels, X, clusters).has_trace()


def notes_echo_outcome(plain: Predictions, vectors: Matrix) -> bool:
    """Whether the notes' vectors, one a row, forecast which way the plain model errs."""
    rng = np.random.default_rng(0)
    rows = sample_rows(np.arange(len(plain.y)), _MAX_ROWS, rng)
    inputs = components(vectors[rows], _MAX_COLUMNS, rng)
    errors = plain.residuals[rows].reshape(len(rows), -1)
    # Copies of a row would forecast each other.
    rows = np.unique(np.hstack([inputs, errors]).round(9), axis=0, return_index=True)[1]
    inputs, errors = inputs[rows], errors[rows]
    if len(errors) <= _REVEALED_BY_CHANCE or not inputs.any() or not errors.var(axis=0).any():
        return False
    ridge = RidgeCV(len(errors) * np.array([0.03, 0.3, 3])).fit(inputs, errors)
    share = 1 + ridge.best_score_ / errors.var(axis=0).mean()
    return bool(share > max(_REVEALED, _REVEALED_BY_CHANCE / len(errors)))


class _Dependence:
    """Tests of how labels depend on the outcome and the features.

    Choosing rows by their loss does not mislead `has_trace`, since it leaves an echo's chance,
    given the outcome, as it was.
    """

    def __init__(
        self, plain: Predictions, labels: IndexArray, X: Matrix | None, clusters: IndexArray | None
    ) -> None:
        self._rng = np.random.default_rng(0)
        rows = sample_rows(np.flatnonzero(labels >= 0), _MAX_ROWS, self._rng)
        self._X, plain = None if X is None else X[rows], plain.take(rows)
        self._clusters = label_codes(rows if clusters is None else clusters[rows])[0]
        if plain.classes is None:
            y = _standardized(plain.y[:, None])
            self._outcomes = np.hstack([np.ones_like(y), y, _standardized(np.abs(y))])
            self._score, self._basis = plain.values[:, None], _linear_spline(plain.y)
        else:
            codes = label_codes(plain.y)[0]
            self._outcomes, self._basis = _indicators(codes), one_hot(codes, codes.max() + 1)
            self._score = -plain.losses[:, None]
        self._plain, self._inverse = plain, np.linalg.pinv(self._basis.T @ self._basis)
        members = _indicators(labels[rows])
        self._members, self._unexplained = members - members.mean(axis=0), self._given_y(members)
        freedom = len(rows) - self._basis.shape[1]
        total = np.sum(self._members**2) * freedom / len(rows)
        self.share = float(1 - np.sum(self._unexplained**2) / total) if total > 0 else 0.0

    def follows_outcome(self) -> bool:
        return self._p_value(self._members, _standardized(self._outcomes)) < _LEVEL

    def follows_prediction(self) -> bool:
        """As an echo must, and a group that only moves the outcome does not."""
        values = self._plain.values.reshape(len(self._members), -1)
        return self._p_value(self._members, components(values, _MAX_LEVELS, self._rng)) < _LEVEL

    def has_trace(self) -> bool:
        if self.share > 1 - 1e-9:
            return False
        views = [_standardized(self._given_y(self._score) * self._outcomes)]
        if (X := self._X) is not None:
            X = divide_columns(X, column_scales(X, np.ones(X.shape[0])))
            views.append(self._given_y(components(X, _MAX_COLUMNS, self._rng)))
        return min(self._p_value(self._unexplained, view) for view in views) < _LEVEL / len(views)

    def _given_y(self, values: FloatArray) -> FloatArray:
        left = values - self._basis @ (self._inverse @ (self._basis.T @ values))
        return np.where(np.abs(left) > 1e-9 * np.abs(values).max(initial=0), left, 0.0)

    def _p_value(self, left: FloatArray, right: FloatArray) -> float:
        """The generalised covariance measure (Shah and Peters, 2020), as a sum of squares."""
        n_rows = len(left)
        products = (left[:, :, None] * right[:, None]).reshape(n_rows, -1)
        sums = sparse.csr_array((np.ones(n_rows), (self._clusters, np.arange(n_rows)))) @ products
        covariance = sums.T @ sums
        if not covariance.any():
            return 1.0
        # Two rare things that happen never to meet would leave too small a variance.
        covariance *= max(np.sum(left**2) * np.sum(right**2) / n_rows / np.trace(covariance), 1)
        scale = np.sum(covariance**2) / np.trace(covariance)  # Satterthwaite's approximation
        statistic = np.sum(sums.sum(axis=0) ** 2)
        return float(stats.chi2.sf(statistic / scale, np.trace(covariance) / scale))


def _indicators(codes: IndexArray) -> FloatArray:
    """A column for each of the commonest codes, and one for the rest."""
    ranks = np.argsort(np.argsort(-np.bincount(codes), kind="stable"))
    pooled = np.minimum(ranks[codes], _MAX_LEVELS)
    return one_hot(pooled, pooled.max() + 1)


def _linear_spline(values: FloatArray) -> FloatArray:
    knots = np.unique(np.quantile(values, np.linspace(0, 1, math.isqrt(len(values)) + 1)))
    return np.column_stack([np.interp(values, knots, unit) for unit in np.eye(len(knots))])


def _standardized(columns: FloatArray) -> FloatArray:
    spreads = columns.std(axis=0)
    return np.asarray((columns - columns.mean(axis=0)) / np.where(spreads > 0, spreads, 1))
