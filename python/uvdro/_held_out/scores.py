"""Each row's prediction by a plain model that never saw it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.frozen import FrozenEstimator

from uvdro._held_out import estimators
from uvdro._held_out.copies import find_clusters
from uvdro._held_out.folds import Split, make_splits
from uvdro._held_out.introspection import picked_columns
from uvdro._held_out.linear import PlainFit, fit_linear
from uvdro._held_out.predictions import Predictions, smooth_chances
from uvdro._inputs import Rows, take_rows
from uvdro._inputs.matrices import column_scales, sample_rows
from uvdro._inputs.view import NumericView
from uvdro._utils.parallel import run_jobs
from uvdro._utils.typing import FloatArray, IndexArray, Matrix

_FIRST_L2, _L2_STEP, _L2_RANGE = 0.01, 10**0.5, (1e-7, 20.0)
_WORTH_A_STEP = 2e-4  # the share of the held-out loss that another penalty must save
_MAX_LINEAR_ROWS = 30_000  # to train a fold on; all of its other rows are still predicted


class HeldOut:
    """The folds of `rows`, and a plain model's predictions on them. Each fit is made once.

    With no `estimator` the model is linear, on any X, and its penalty is cross-validated unless
    `l2` gives it. A frozen estimator is never fitted, and counts as having seen none of the rows.
    Rows of weight 0 are dropped: every attribute counts the others only.
    """

    def __init__(
        self,
        estimator: Any,
        rows: Rows,
        rng: np.random.Generator,
        *,
        cv: Any = 3,
        l2: float | None = None,
        n_jobs: int | None = None,
        bar: Any = None,
    ) -> None:
        if estimator is not None:
            estimators.check_estimator(estimator, classifies=rows.classes is not None)
        self.estimator = None if estimator is None else estimators.seeded(estimator, rng)
        self.rows = rows.weighted()
        self.clusters = find_clusters(self.rows)
        self.splits = make_splits(cv, rows, self.clusters, rng)
        times_held_out = np.bincount(np.concatenate([test for _, test in self.splits]))
        self.scored: IndexArray = np.flatnonzero(times_held_out)
        self._run: Callable[[Sequence[Any]], list[Any]] = partial(run_jobs, n_jobs=n_jobs, bar=bar)

        # The start of a time series is never held out, so the later rows predict it.
        rest = np.setdiff1d(np.arange(len(self.rows)), self.scored, assume_unique=True)
        self.all_splits = [*self.splits, (self.scored, rest)] if rest.size else self.splits
        self._given_l2, self._starts = l2, [None] * len(self.all_splits)
        if estimator is None:
            self.all_splits = [
                (sample_rows(a, _MAX_LINEAR_ROWS, rng), b) for a, b in self.all_splits
            ]

    @cached_property
    def view(self) -> NumericView:
        """It has only the columns that the estimator reads."""
        places = None if self.estimator is None else picked_columns(self.model, self.rows.X)
        return NumericView.learn(self.rows.X, places)

    @cached_property
    def matrix(self) -> Matrix:
        """X as numbers."""
        return self.view(self.rows.X)

    @property
    def predictions(self) -> Predictions:
        """For every row. Only those in `scored` were held out as `cv` asks."""
        return self._plain[0]

    @property
    def losses(self) -> FloatArray:
        return self.predictions.losses

    @property
    def l2(self) -> float:
        """The linear model's penalty on all rows."""
        return self._plain[1] if self._given_l2 is None else self._given_l2

    @cached_property
    def model(self) -> Any:
        """The plain model of all rows."""
        return self.fit(1.0)

    def fit(self, factors: FloatArray | float, l2: float | None = None) -> Any:
        """Fit all rows, each weight times its factor: the estimator, or a certified `PlainFit`."""
        rows = replace(self.rows, weights=self.rows.weights * factors)
        if self.estimator is not None:
            return estimators.fit_estimator(self.estimator, rows)
        l2 = self.l2 if l2 is None else l2
        return fit_linear(
            self.matrix, rows, l2, scales=self._scales, start=self._starts[0], certify=True
        )

    def reweighted(self, factors: FloatArray | float, l2: float | None = None) -> Predictions:
        """As `predictions`, but refitting the folds with each weight times its factor."""
        return Predictions.for_rows(self.rows, self.refit(self.all_splits, factors, l2))

    def splits_for(self, wanted: IndexArray) -> list[Split]:
        """The same folds, which predict only the `wanted` rows."""
        return [(train, test[np.isin(test, wanted)]) for train, test in self.all_splits]

    def refit(
        self, splits: Sequence[Split], factors: FloatArray | float, l2: float | None
    ) -> FloatArray:
        """The outputs for the rows that `splits` hold out, in ascending order."""
        rows = replace(self.rows, weights=self.rows.weights * factors)
        if isinstance(self.estimator, FrozenEstimator):
            outputs = estimators.estimator_outputs(self.estimator, rows.X, rows.classes)
            parts = [outputs[test] for _, test in splits]
        elif self.estimator is not None:
            parts = self._run([partial(_predict_fold, self.estimator, rows, s) for s in splits])
        else:
            # A penalty is worth a number of rows, so it is stronger on a fold than on all of them.
            l2 = (self.l2 if l2 is None else l2) / self._fold_share
            data = (
                self.matrix,
                replace(rows, X=None, annotations=None, index=None),
                l2,
                self._scales,
            )
            jobs = zip(splits, self._starts, strict=True)
            results = self._run([partial(_predict_linear_fold, *data, *job) for job in jobs])
            parts, self._starts = map(list, zip(*results, strict=True))

        return smooth_chances(average_folds(splits, parts), len(rows))

    @cached_property
    def _plain(self) -> tuple[Predictions, float]:
        """Walk the penalty down, or else up, for as long as the held-out loss falls."""
        if self.estimator is not None or self._given_l2 is not None:
            return self.reweighted(1.0), np.nan

        def attempt(l2: float) -> tuple[float, float, Predictions]:
            found = self.reweighted(1.0, l2 * self._fold_share)
            return found.take(self.scored).average_loss, l2, found

        first = best = attempt(_FIRST_L2)
        for step in (1 / _L2_STEP, _L2_STEP):
            while _L2_RANGE[0] <= best[1] * step <= _L2_RANGE[1]:
                trial = attempt(best[1] * step)
                if not trial[0] < (1 - _WORTH_A_STEP) * best[0]:
                    break
                best = trial
            if best is not first:
                break
        return best[2], best[1] * self._fold_share

    @cached_property
    def _scales(self) -> FloatArray:
        return column_scales(self.matrix, self.rows.weights)

    @cached_property
    def _fold_share(self) -> float:
        weights = self.rows.weights
        return float(np.mean([weights[rows].sum() for rows, _ in self.all_splits]) / weights.sum())


def average_folds(splits: Sequence[Split], parts: Sequence[FloatArray]) -> FloatArray:
    """For each row that is held out, in ascending order, its mean over the splits that do so."""
    tests = np.concatenate([test for _, test in splits])
    counts = np.bincount(tests)
    places, counts = (np.cumsum(counts > 0) - 1)[tests], counts[counts > 0]
    means = sparse.csc_array((1 / counts[places], places, np.arange(len(tests) + 1)))
    return np.asarray(means @ np.concatenate(parts))


def _predict_fold(estimator: Any, rows: Rows, split: Split) -> FloatArray:
    (train, test), classes = split, rows.classes
    if classes is not None:
        seen = np.unique(rows.y[train])
        if len(seen) == 1:
            return np.tile(np.arange(len(classes)) == seen, (len(test), 1)).astype(np.float64)
        if len(seen) < len(classes) and classes.dtype.kind in "iu":  # XGBoost refuses gaps
            classes = np.argsort(np.append(seen, np.setdiff1d(np.arange(len(classes)), seen)))
    model = estimators.fit_estimator(estimator, replace(rows, classes=classes), train)
    return estimators.estimator_outputs(model, take_rows(rows.X, test), classes)


def _predict_linear_fold(
    X: Matrix, rows: Rows, l2: float, scales: FloatArray, split: Split, start: PlainFit | None
) -> tuple[FloatArray, PlainFit]:
    train, test = split
    fit = fit_linear(X[train], rows.take(train), l2, scales=scales, start=start)
    batches = np.array_split(test, len(test) // _MAX_LINEAR_ROWS + 1)
    return np.concatenate([fit.outputs(X[batch]) for batch in batches]), fit
