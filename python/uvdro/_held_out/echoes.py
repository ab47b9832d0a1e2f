"""Telling annotations that restate the outcome from those of a real group.

The worst group of an echo is just the rarest outcome, on which any model gains by leaning towards
it. An echo is made from the outcome and noise, so once the outcome is known, the features say
nothing more about it. A real group that moves the outcome leaves a trace in them: of two rows with
one outcome, that whose features predict less is the likelier to be in a group that raises it.
"""

import math
from typing import Any, Self

import numpy as np
from scipy import sparse, stats

from uvdro._held_out.forecast import Forecaster
from uvdro._held_out.predictions import Predictions
from uvdro._held_out.scores import HeldOut
from uvdro._inputs import Rows
from uvdro._inputs.matrices import column_scales, components, divide_columns, sample_rows
from uvdro._solver.distances.duplicates import representatives, row_codes
from uvdro._utils.labels import label_codes, one_hot
from uvdro._utils.typing import FloatArray, IndexArray, Matrix

_LEVEL = 0.01
_MAX_ROWS, _MAX_LEVELS, _MAX_COLUMNS = 10_000, 8, 64
# Shares of the labels' variation that the outcome explains. A listing's price explains about 0.35
# of its room type, which is a real group, and up to 0.6 on rows chosen by their loss.
_MUCH, _NEARLY_ALL = 0.45, 0.75
_REVEALED, _REVEALED_BY_CHANCE = 0.02, 10  # a share of the residuals' variance, and that times rows
_SUSPICIOUS, _N_THEMES = 0.05, (2, 8)  # a share of the outcome's variance, and numbers of clusters
GIVEN_AWAY = 0.005


class EchoTest:
    """How labels depend on the outcome and the features. A row with the label -1 is left out.

    Choosing rows by their loss does not mislead `has_trace`, since it leaves an echo's chance,
    given the outcome, as it was.
    """

    def __init__(
        self, plain: Predictions, labels: IndexArray, X: Matrix, clusters: IndexArray | None = None
    ) -> None:
        self._rng = np.random.default_rng(0)
        rows = sample_rows(np.flatnonzero(labels >= 0), _MAX_ROWS, self._rng)
        self._X, plain = X[rows], plain.take(rows)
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

    @classmethod
    def of(cls, held_out: HeldOut, labels: IndexArray) -> Self:
        return cls(held_out.predictions, labels, held_out.matrix, held_out.clusters)

    def is_echo(self) -> bool:
        """Whether they evidently restate the outcome, so that no model should train on them."""
        is_close = self.share > _NEARLY_ALL
        if _MUCH < self.share <= _NEARLY_ALL:  # a group that only moves y leaves the prediction
            values = self._plain.values.reshape(len(self._members), -1)
            is_close = self._follows(components(values, _MAX_LEVELS, self._rng))
        return is_close and not self.has_trace()

    def may_be_echo(self) -> bool:
        """Whether they go with the outcome, and nothing shows them to be more than its echo."""
        is_close = self.share > _NEARLY_ALL or self._follows(_standardized(self._outcomes))
        return is_close and not self.has_trace()

    def has_trace(self) -> bool:
        """Whether rows with one outcome and different labels differ in their features."""
        if self.share > 1 - 1e-9:
            return False
        X = divide_columns(self._X, column_scales(self._X, np.ones(self._X.shape[0])))
        scores = _standardized(self._given_y(self._score) * self._outcomes)
        views = scores, self._given_y(components(X, _MAX_COLUMNS, self._rng))
        return min(self._p_value(self._unexplained, view) for view in views) < _LEVEL / len(views)

    def _follows(self, values: FloatArray) -> bool:
        return self._p_value(self._members, values) < _LEVEL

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


def vectors_echo_outcome(held_out: HeldOut, rows: IndexArray, points: FloatArray) -> bool:
    """Whether what the vectors of `rows` forecast is an echo, and none of their themes is more."""
    from sklearn.cluster import k_means  # slow to import, and few fits come this far

    def test(vectors: FloatArray, n_labels: int) -> EchoTest:
        labels, n_distinct = np.full(len(held_out.rows), -1), row_codes(vectors.round(9)).max() + 1
        labels[rows] = k_means(vectors, min(n_labels, n_distinct), n_init=3, random_state=0)[1]
        return EchoTest.of(held_out, labels)

    if (forecast := forecast_outcome(points, held_out.rows, rows)) is None:
        return False
    is_echo = test(forecast, max(2, forecast.shape[1])).is_echo()
    return is_echo and not any(test(points, size).has_trace() for size in _N_THEMES)


def forecast_outcome(points: FloatArray, rows: Rows, used: IndexArray) -> FloatArray | None:
    """The classes, or y or its size, of the rows `used`; or None if their vectors say little."""
    y = rows.y[used]
    if rows.classes is not None:
        forecast, shares = Forecaster(points).forecast(one_hot(y, y.max() + 1))
    else:  # as ranks, on which outliers have no hold
        ranks = [np.sort(v).searchsorted(v) for v in (y, np.abs(y - np.median(y)))]
        forecast, shares = Forecaster(points).forecast(np.transpose(ranks))
        forecast = forecast[:, [shares.argmax()]]
    return forecast if shares.max() >= _SUSPICIOUS else None


def forecast_errors(plain: Predictions, vectors: FloatArray) -> bool:
    """Whether vectors, one a row, forecast which way the plain model errs, as a faint echo does.

    It is for groups that are fitted to the losses, where a trace must not clear the notes: bands
    of a real group's notes can still follow the outcome, and guarding those does great harm.
    """
    rng = np.random.default_rng(0)
    rows = sample_rows(np.arange(len(plain.y)), _MAX_ROWS, rng)
    inputs = components(vectors[rows], _MAX_COLUMNS, rng)
    errors = plain.residuals[rows].reshape(len(rows), -1)
    rows = representatives(row_codes(np.hstack([inputs, errors]).round(9)))  # copies would tell
    shares, variances = Forecaster(inputs[rows]).forecast(errors[rows])[1], errors[rows].var(axis=0)
    least = max(_REVEALED, _REVEALED_BY_CHANCE / len(rows))
    return bool(shares @ variances > least * variances.sum())


def unexplained_share(codes: IndexArray, y: Any, *, classifies: bool, is_ordered: bool) -> float:
    """Of the outcome's variation, by a column's levels. Below `GIVEN_AWAY`, it restates y."""
    sizes = np.bincount(codes)
    if is_ordered and not classifies:
        return float(1 - stats.spearmanr(codes, y).statistic ** 2) if np.ptp(codes) else 1.0
    if classifies:  # Gini's impurity
        pairs, counts = np.unique(codes * (y.max() + 1) + y, return_counts=True)
        left = len(y) - np.sum(counts**2 / sizes[pairs // (y.max() + 1)])
        left /= len(y) - np.sum(np.bincount(y) ** 2) / len(y)
    else:
        left = np.var(y - np.bincount(codes, y)[codes] / sizes[codes]) / np.var(y)
    return float(left * len(y) / max(len(y) - np.count_nonzero(sizes), 1))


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
