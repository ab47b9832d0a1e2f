"""The cheaper ways to the same end, each tuned on the training rows alone.

They get the subpopulations that the robust model learned, and keep the settings with the least
held-out loss on the worst of them. One that cannot run raises `InputError`, saying why.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy.optimize import minimize
from scipy.special import logsumexp, softmax
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from uvdro._held_out import HeldOut, Predictions
from uvdro._held_out.estimators import copy_estimator, estimator_outputs, fit_estimator
from uvdro._held_out.linear import fit_linear
from uvdro._inputs import Groups, take_rows
from uvdro._inputs.matrices import (
    column_scales,
    divide_columns,
    sample_rows,
    side_by_side,
    to_dense,
)
from uvdro._utils.messages import InputError
from uvdro._utils.typing import FloatArray, Matrix

NAMES = ("intercept", "balanced", "feature", "jtt", "group_dro", "uvdro")
DEFAULTS = NAMES[:3]  # each fits an estimator at most once a fold

_OTHER_PENALTIES = (0.1, 10)  # times plain training's
_LIPSCHITZ_GRID, _UVDRO_ROWS = (0.3, 1, 3), 1000
_SHARPNESS = 200  # of the smooth maximum over subpopulations, for losses near 1
_JTT_FACTORS, _JTT_ERROR_SHARE = (2, 5, 20), 0.1
_DRO_ROUNDS, _DRO_STEP = 6, 2.0
_MAX_SLOPES = 500


@dataclass(eq=False)
class Baselines:
    """Each method trains on the rows of `held_out`, and returns its predictions for `X_new`."""

    held_out: HeldOut
    memberships: FloatArray
    X_new: Any
    plain: FloatArray  # for `X_new`
    labels: tuple[Groups, Groups] | None  # of the training rows and the new ones
    distances: Any  # between the training rows' annotations, for UV-DRO

    def intercept(self) -> FloatArray:
        """Plain training, with a constant added to its prediction or to each class's logit."""
        plain = self.held_out.predictions
        unit = self._worst(plain) or 1.0
        step = np.sqrt(unit) if plain.classes is None else 1.0

        def smooth_worst(offset: FloatArray) -> tuple[float, FloatArray]:
            moved = replace(plain, values=_moved(plain.values, step * offset))
            scaled = _SHARPNESS * (moved.losses @ self._shares) / unit
            descent = 2 * moved.residuals[:, None] if plain.classes is None else moved.residuals
            gradient = -self._shares @ softmax(scaled) @ descent * step / unit
            return logsumexp(scaled) / _SHARPNESS, gradient

        best = minimize(smooth_worst, np.zeros(plain.values[0].size), jac=True, tol=1e-4).x
        return _moved(self.plain, step * best)

    def balanced(self) -> FloatArray:
        return self._fit_best([self._factors(np.ones(self.memberships.shape[1]))])

    def feature(self) -> FloatArray:
        """Plain training with a 0/1 column for each label, added after a pipeline's steps."""
        if self.labels is None:
            raise InputError("it needs labels or a shift's words, on the judged rows too")
        self._require_refits()
        held_out, (old, new) = self.held_out, self.labels
        rows, estimator = held_out.rows, held_out.estimator
        if estimator is None:
            return self._linear_feature(old, new)
        X, X_new = rows.X, self.X_new
        try:
            if type(estimator) is Pipeline and len(estimator) > 1:
                steps, estimator = copy_estimator(estimator[:-1]), estimator[-1]
                X = steps.fit_transform(take_rows(X), rows.outcomes)
                X_new = steps.transform(take_rows(X_new))
            model = fit_estimator(estimator, replace(rows, X=_widened(X, old)))
            return estimator_outputs(model, _widened(X_new, new), rows.classes)
        except Exception as error:  # it took the same rows without these columns
            raise InputError("the estimator takes no further column") from error

    def jtt(self) -> FloatArray:
        """Upweight the rows that plain training gets wrong (Liu et al., 2021)."""
        plain = self.held_out.predictions
        if plain.classes is None:
            is_error = plain.losses > np.quantile(plain.losses, 1 - _JTT_ERROR_SHARE)
        else:
            is_error = plain.values.argmax(axis=1) != plain.y
        return self._fit_best(np.where(is_error, factor, 1.0) for factor in _JTT_FACTORS)

    def group_dro(self) -> FloatArray:
        """Exponentiated steps on the groups' weights (Sagawa et al., 2020), by held-out losses."""
        self._require_refits()
        mix, trials = np.ones(self.memberships.shape[1]), []
        for k in range(_DRO_ROUNDS):
            factors = self._factors(mix)
            losses = self.held_out.reweighted(factors).losses @ self._shares
            trials.append((losses.max(), factors))
            mix = mix * np.exp(_DRO_STEP / np.sqrt(k + 1) * losses / (losses.max() or 1.0))
        return self._fit_best([min(trials, key=lambda trial: trial[0])[1]])

    def uvdro(self) -> FloatArray:
        """The paper's linear method. Its fits weigh pairs of rows, so it is tuned on one split."""
        from uvdro.model_selection import UVDROClassifierCV, UVDRORegressorCV

        held_out, rng = self.held_out, np.random.default_rng(0)
        rows, (pool, held) = held_out.rows, held_out.splits[-1]
        train, held = sample_rows(pool, _UVDRO_ROWS, rng), sample_rows(held, _UVDRO_ROWS, rng)
        if rows.classes is not None:  # a sample could miss a rare class
            train = np.union1d(train, pool[np.unique(rows.y[pool], return_index=True)[1]])
        shares = self._shares[held] / np.maximum(self._shares[held].sum(axis=0), 1e-300)

        def score(model: Any, X: Any, y: Any, **_: Any) -> float:
            return -float(np.max(Predictions.of(model, X, y).losses @ shares))

        search = UVDRORegressorCV if rows.classes is None else UVDROClassifierCV
        model = search(lipschitz_grid=_LIPSCHITZ_GRID, cv=[(train, held)], tol=1e-3)
        if shares.shape[1] > 1:  # with no subpopulations, it is left to its own criterion
            model.scoring = score
        if held_out.estimator is None:
            model.l2_grid = held_out.l2 * np.array([1, *_OTHER_PENALTIES])
        scales = column_scales(held_out.matrix, rows.weights)
        X, X_new = (divide_columns(X, scales) for X in (held_out.matrix, held_out.view(self.X_new)))
        model.fit(X, rows.outcomes, self.distances, rows.weights)
        return estimator_outputs(model, X_new, rows.classes)

    def _linear_feature(self, old: Groups, new: Groups) -> FloatArray:
        """A label gets its own intercept, and its own slopes if one split prefers that."""
        held_out, rows = self.held_out, replace(self.held_out.rows, X=None)
        (train, held), n_classes = held_out.splits[-1], rows.n_classes

        def loss(design: Callable[[Matrix, Groups], Matrix]) -> float:
            X = design(held_out.matrix, old)
            outputs = fit_linear(X[train], rows.take(train), held_out.l2).outputs(X[held])
            return Predictions.for_rows(rows.take(held), outputs).average_loss

        is_narrow = held_out.matrix.shape[1] * len(old.labels) * (n_classes or 1) <= _MAX_SLOPES
        design = min(_widened, _interacted, key=loss) if is_narrow else _widened
        fit = fit_linear(design(held_out.matrix, old), rows, held_out.l2)
        return fit.outputs(design(held_out.view(self.X_new), new))

    @cached_property
    def _shares(self) -> FloatArray:
        """The part of each row in each subpopulation's held-out mean."""
        masses, scored = np.zeros_like(self.memberships), self.held_out.scored
        masses[scored] = self.memberships[scored] * self.held_out.rows.weights[scored, None]
        return np.asarray(masses / np.maximum(masses.sum(axis=0), 1e-300))

    def _worst(self, predictions: Predictions) -> float:
        return float(np.max(predictions.losses @ self._shares))

    def _factors(self, mix: FloatArray) -> FloatArray:
        """The rows' factors that give the subpopulations total weights in proportion to `mix`."""
        weights = self.held_out.rows.weights
        totals = np.maximum(weights @ self.memberships, 1e-300)
        return np.asarray(self.memberships @ (mix / totals) * weights.sum() / mix.sum())

    def _fit_best(self, choices: Iterable[FloatArray]) -> FloatArray:
        """Take the best of these factors, and then for a linear model the best penalty."""
        self._require_refits()
        held_out, rows = self.held_out, self.held_out.rows
        factors, *others = (each / np.average(each, weights=rows.weights) for each in choices)
        if others:
            factors = min(factors, *others, key=lambda each: self._worst(held_out.reweighted(each)))
        if np.allclose(factors, 1):
            return self.plain
        if held_out.estimator is not None:
            return estimator_outputs(held_out.fit(factors), self.X_new, rows.classes)
        penalties = [held_out.l2 * factor for factor in sorted([1, *_OTHER_PENALTIES])]
        l2 = min(penalties, key=lambda l2: self._worst(held_out.reweighted(factors, l2)))
        return np.asarray(held_out.fit(factors, l2).outputs(held_out.view(self.X_new)))

    def _require_refits(self) -> None:
        if isinstance(self.held_out.estimator, FrozenEstimator):
            raise InputError("it retrains the model, which is frozen")


def _moved(predictions: FloatArray, offset: FloatArray) -> FloatArray:
    if predictions.ndim == 1:
        return predictions + offset
    odds = predictions * softmax(offset)
    return np.asarray(odds / odds.sum(axis=1, keepdims=True))


def _widened(X: Any, labels: Groups) -> Any:
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    if not isinstance(frame, nw.DataFrame) or not all(isinstance(k, str) for k in frame.columns):
        return side_by_side([X, labels.memberships])
    added = (
        nw.new_series(f"annotation_{k}_", column, backend=frame.implementation)
        for k, column in enumerate(labels.memberships.T)
    )
    return frame.with_columns(*added).to_native()


def _interacted(X: Matrix, labels: Groups) -> Matrix:
    products = labels.memberships[:, :, None] * to_dense(X)[:, None]
    return np.hstack([to_dense(X), labels.memberships, products.reshape(X.shape[0], -1)])
