"""What annotations forecast of a row that is left out, and whether they can tell at all."""

import numpy as np

from uvdro._utils.typing import FloatArray

_PENALTIES = (0.03, 0.3, 3.0)  # in units of the mean eigenvalue
_N_PERMUTATIONS, _MAX_TESTED_ROWS = 199, 10_000


class Forecaster:
    """Ridge regression on fixed inputs, leaving each row out in turn."""

    def __init__(self, inputs: FloatArray) -> None:
        centred = inputs - inputs.mean(axis=0)
        values, vectors = np.linalg.eigh(centred.T @ centred)
        self._inputs = centred @ vectors
        unit = float(values.sum()) / max(len(values), 1) or 1.0
        self._inverses = [1 / (np.maximum(values, 0) + p * unit) for p in _PENALTIES]
        self._leverages = np.square(self._inputs) @ np.transpose(self._inverses)

    def _forecasts(self, targets: FloatArray) -> tuple[list[FloatArray], FloatArray]:
        """For each penalty, the forecasts of each centred column, and their squared errors."""
        projected, forecasts = self._inputs.T @ targets, []
        for inverse, leverage in zip(self._inverses, self._leverages.T[:, :, None], strict=True):
            fitted = self._inputs @ (inverse[:, None] * projected)
            forecasts.append((fitted - leverage * targets) / (1 - leverage))
        return forecasts, np.array([np.sum((targets - each) ** 2, axis=0) for each in forecasts])

    def forecast(self, targets: FloatArray) -> tuple[FloatArray, FloatArray]:
        """For each column, forecasts less the mean, and their R². None has seen its own target."""
        centred = (targets - targets.mean(axis=0)) * (np.ptp(targets, axis=0) > 0)
        forecasts, errors = self._forecasts(centred)
        totals = np.sum(centred**2, axis=0)
        shares = (totals - errors.min(axis=0)) / np.maximum(totals, 1e-300)
        return np.choose(errors.argmin(axis=0), forecasts), shares

    def p_value(self, target: FloatArray, rng: np.random.Generator) -> float:
        """How often shuffled inputs would forecast the target as well as these do."""
        if len(target) > _MAX_TESTED_ROWS:
            rows = rng.choice(len(target), _MAX_TESTED_ROWS, replace=False)
            return Forecaster(self._inputs[rows]).p_value(target[rows], rng)
        columns = np.tile((target - target.mean())[:, None], _N_PERMUTATIONS + 1)
        columns[:, 1:] = rng.permuted(columns[:, 1:], axis=0)
        errors = self._forecasts(columns)[1].min(axis=0)
        return float(np.mean(errors <= errors[0]))

    def z_score(self, overlaps: FloatArray, target: FloatArray) -> float:
        """How surely a new row's target is forecast to be above these rows' mean.

        `overlaps` are its inner products with these rows, so it may lie outside the inputs' span.
        """
        overlaps, target = overlaps - overlaps.mean(), target - target.mean()
        _, middle, heavy = (
            overlaps - self._inputs @ (inverse * (overlaps @ self._inputs))
            for inverse in self._inverses
        )
        # The heavy penalty has the power, but blurs opposites, so the middle one must agree.
        if (heavy @ target) * (middle @ target) <= 0:
            return 0.0
        return float(heavy @ target / (np.linalg.norm(heavy) * target.std()))
