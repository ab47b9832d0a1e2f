"""The cheaper ways to the same end, each tuned on the training rows alone.

They get the subpopulations that the robust model learned, and keep the settings with the least
cross-validated loss on the worst of them.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.special import logsumexp, softmax
from sklearn.base import clone

from uvdro._compare.methods import ModelPair, TrainingSet, as_matrix
from uvdro._compare.scores import TITLES
from uvdro._held_out import Predictions
from uvdro._held_out.trials import trial_warnings
from uvdro._inputs.matrices import column_scales, divide_columns, sample_rows
from uvdro._shift.learner import Learner
from uvdro._utils.typing import FloatArray, IndexArray
from uvdro.model_selection import UVDROClassifierCV, UVDRORegressorCV

_OTHER_PENALTIES = (0.1, 10)  # times plain training's
_LIPSCHITZ_GRID, _UVDRO_ROWS = (0.3, 1, 3), 1000
_SHARPNESS = 200  # of the smooth maximum over subpopulations, for losses near 1
_JTT_FACTORS, _JTT_ERROR_SHARE = (2, 5, 20), 0.1
_DRO_ROUNDS, _DRO_STEP = 6, 2.0


class Baselines:
    """Each method trains on `rows` and returns its predictions for `X_new`."""

    def __init__(self, rows: TrainingSet, models: ModelPair, X_new: Any) -> None:
        self._rows, self._plain, self._X_new = rows, models.plain, X_new
        self._memberships: FloatArray = models.robust.memberships_
        self._l2: float | None = getattr(models.plain, "l2_", None)

    def uvdro(self) -> FloatArray:
        """The paper's linear method. Its fits weigh pairs of rows, so it is tuned on one split."""
        rows, X = self._rows, as_matrix(self._rows.X)
        scales = column_scales(X, rows.targets.weights)
        rng = np.random.default_rng(self._plain.random_state)
        pool, held = self._learner.folds.splits[0]
        train, held = sample_rows(pool, _UVDRO_ROWS, rng), sample_rows(held, _UVDRO_ROWS, rng)
        if rows.targets.classes is not None:  # a sample could miss a rare class
            train = np.union1d(train, pool[np.unique(rows.y[pool], return_index=True)[1]])
        shares = self._shares(held)

        def score(model: Any, X: Any, y: Any, **_: Any) -> float:
            return -float(np.max(Predictions.of(model, X, y).losses @ shares))

        search = UVDRORegressorCV if rows.targets.classes is None else UVDROClassifierCV
        model = search(lipschitz_grid=_LIPSCHITZ_GRID, cv=[(train, held)], tol=1e-3)
        if shares.shape[1] > 1:  # with no subpopulations, it is left to its own criterion
            model.scoring = score
        if self._l2 is not None:
            model.l2_grid = self._l2 * np.array([1, *_OTHER_PENALTIES])
        model.fit(divide_columns(X, scales), rows.y, rows.encoded, rows.targets.weights)
        return rows.predict(model, divide_columns(as_matrix(self._X_new), scales))

    def intercept(self) -> FloatArray:
        """Plain training, with a constant added to its prediction or to each class's logit."""
        learner, scored = self._learner, self._learner.folds.scored
        held_out, y = learner.plain[scored], learner.y[scored]
        unit = self._cell_losses(held_out).max() or 1.0
        step = np.sqrt(unit) if held_out.ndim == 1 else 1.0

        def smooth_worst(offset: FloatArray) -> tuple[float, FloatArray]:
            moved = _moved(held_out, step * offset)
            scaled = _SHARPNESS * self._cell_losses(moved) / unit
            if moved.ndim == 1:
                slopes = 2 * (moved - y)[:, None]
            else:
                slopes = moved - (y[:, None] == np.arange(moved.shape[1]))
            gradient = self._cell_shares @ softmax(scaled) @ slopes * step / unit
            return logsumexp(scaled) / _SHARPNESS, gradient

        best = minimize(smooth_worst, np.zeros(held_out[0].size), jac=True, tol=1e-4).x
        return _moved(self._rows.predict(self._plain, self._X_new), step * best)

    def jtt(self) -> FloatArray:
        """Upweight the rows that plain training gets wrong (Liu et al., 2021)."""
        learner = self._learner
        if learner.classes is None:
            losses = learner.plain_losses
            is_error = losses > np.quantile(losses, 1 - _JTT_ERROR_SHARE)
        else:
            is_error = learner.plain.argmax(axis=1) != learner.y
        return self._fit_best(self._tried(np.where(is_error, k, 1.0)) for k in _JTT_FACTORS)

    def balanced(self) -> FloatArray:
        return self._fit_best([self._tried(self._mixture(np.ones(self._memberships.shape[1])))])

    def group_dro(self) -> FloatArray:
        """Exponentiated steps on the groups' weights (Sagawa et al., 2020), by held-out losses."""
        mix, trials = np.ones(self._memberships.shape[1]), []
        for k in range(_DRO_ROUNDS):
            trials.append(self._tried(self._mixture(mix)))
            losses = trials[-1][1]
            mix = mix * np.exp(_DRO_STEP / np.sqrt(k + 1) * losses / (losses.max() or 1.0))
        return self._fit_best(trials)

    @cached_property
    def _learner(self) -> Learner:
        return self._rows.learner(self._plain, l2=self._l2)

    @cached_property
    def _cell_shares(self) -> FloatArray:
        return self._shares(self._learner.folds.scored)

    def _shares(self, rows: IndexArray) -> FloatArray:
        """The part of each of these rows in each subpopulation's mean over them."""
        masses = self._memberships[rows] * self._learner.weights[rows, None]
        return np.asarray(masses / np.maximum(masses.sum(axis=0), 1e-300))

    def _cell_losses(self, held_out: FloatArray) -> FloatArray:
        return self._learner.losses(held_out, self._learner.folds.scored) @ self._cell_shares

    def _mixture(self, mix: FloatArray) -> FloatArray:
        """The rows' factors that give the subpopulations total weights in proportion to `mix`."""
        return np.asarray(self._memberships @ (mix / (self._learner.weights @ self._memberships)))

    def _tried(self, factors: FloatArray) -> tuple[FloatArray, FloatArray]:
        """The factors, scaled to keep the total weight, and the losses that they lead to."""
        factors = factors / np.average(factors, weights=self._learner.weights)
        return factors, self._cell_losses(self._learner.held_out(factors))

    def _fit_best(self, trials: Iterable[tuple[FloatArray, FloatArray]]) -> FloatArray:
        """Take the best factors, then the best penalty for them, and refit."""
        rows, model = self._rows, clone(self._plain)
        factors, losses = min(trials, key=lambda trial: trial[1].max())
        if self._l2 is not None:
            worst = {self._l2: losses.max()}
            for l2 in self._l2 * np.array(_OTHER_PENALTIES):
                worst[l2] = self._cell_losses(rows.learner(model, l2=l2).held_out(factors)).max()
            model.set_params(l2=min(worst, key=worst.__getitem__))
        model.fit(rows.X, rows.y, sample_weight=rows.targets.weights * factors)
        return rows.predict(model, self._X_new)


BASELINES: dict[str, Callable[[Baselines], FloatArray]] = {
    "uvdro": Baselines.uvdro,
    "intercept": Baselines.intercept,
    "jtt": Baselines.jtt,
    "balanced": Baselines.balanced,
    "group_dro": Baselines.group_dro,
}
NEED_LABELS = ("balanced", "group_dro")


def predict_methods(
    rows: TrainingSet, models: ModelPair, X_new: Any, names: Sequence[str], found: list[Warning]
) -> dict[str, FloatArray]:
    """The predictions of both models, and of the named baselines."""
    values = {"plain": rows.predict(models.plain, X_new)}
    # After a fallback, any difference between the two would not be due to robustness.
    values["robust"] = values["plain"] if models.fell_back else rows.predict(models.robust, X_new)
    baselines = Baselines(rows, models, X_new)
    for name in names:
        with trial_warnings(TITLES[name], found):
            values[name] = BASELINES[name](baselines)
    return values


def _moved(predictions: FloatArray, offset: FloatArray) -> FloatArray:
    if predictions.ndim == 1:
        return predictions + offset
    odds = predictions * softmax(offset)
    return np.asarray(odds / odds.sum(axis=1, keepdims=True))
