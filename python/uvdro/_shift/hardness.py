"""Learning from notes which rows are hard, and knowing when the notes cannot tell."""

import numpy as np

from uvdro._utils.labels import one_hot
from uvdro._utils.typing import FloatArray, IndexArray

_PENALTIES = (0.03, 0.3, 3.0)  # in units of the mean eigenvalue
_N_PERMUTATIONS = 199
_MAX_TESTED_ROWS = 10_000
_MIN_Z = 3.0
_N_BANDS = 8


class Forecaster:
    """Ridge regression on fixed inputs, leaving each row out in turn."""

    def __init__(self, inputs: FloatArray) -> None:
        self._inputs = centred = inputs - inputs.mean(axis=0)
        values, vectors = np.linalg.eigh(centred.T @ centred)
        self._rotated = centred @ vectors
        unit = float(values.sum()) / max(len(values), 1) or 1.0
        self._inverses = [1 / (np.maximum(values, 0) + p * unit) for p in _PENALTIES]
        self._leverages = np.square(self._rotated) @ np.transpose(self._inverses)

    def _forecasts(self, targets: FloatArray) -> tuple[list[FloatArray], FloatArray]:
        """For each penalty, the forecasts of each centred column and the variance explained."""
        projected, forecasts = self._rotated.T @ targets, []
        for inverse, leverage in zip(self._inverses, self._leverages.T[:, :, None], strict=True):
            fitted = self._rotated @ (inverse[:, None] * projected)
            forecasts.append((fitted - leverage * targets) / (1 - leverage))
        errors = np.array([np.sum((targets - values) ** 2, axis=0) for values in forecasts])
        return forecasts, 1 - errors / np.maximum(np.sum(targets**2, axis=0), 1e-300)

    def forecast(self, target: FloatArray) -> FloatArray:
        """No forecast has seen its own row's target."""
        forecasts, explained = self._forecasts((target - target.mean())[:, None])
        return forecasts[int(explained.argmax())][:, 0]

    def p_value(self, target: FloatArray, rng: np.random.Generator) -> float:
        """How often shuffled inputs would forecast the target as well as these do."""
        if len(target) > _MAX_TESTED_ROWS:
            rows = rng.choice(len(target), _MAX_TESTED_ROWS, replace=False)
            return Forecaster(self._inputs[rows]).p_value(target[rows], rng)
        columns = np.tile((target - target.mean())[:, None], _N_PERMUTATIONS + 1)
        columns[:, 1:] = rng.permuted(columns[:, 1:], axis=0)
        explained = self._forecasts(columns)[1].max(axis=0)
        return float(np.mean(explained >= explained[0]))

    def forecasts_above_mean(self, overlaps: FloatArray, target: FloatArray) -> bool:
        """Whether a new row's target is forecast to be surely above these rows' mean.

        `overlaps` are its inner products with these rows, so it may lie outside the inputs' span.
        """
        overlaps, target = overlaps - overlaps.mean(), target - target.mean()
        _, middle, heavy = (
            overlaps - self._rotated @ (inverse * (overlaps @ self._rotated))
            for inverse in self._inverses
        )
        # The heavy penalty has the power, but blurs opposites, so the middle one must agree.
        shuffled_spread = np.linalg.norm(heavy) * target.std()
        return bool(heavy @ target > _MIN_Z * shuffled_spread and middle @ target > 0)


def within_classes(values: FloatArray, classes: IndexArray) -> FloatArray:
    """Subtract each class's mean, so that a note which names the class says nothing."""
    members = one_hot(classes, classes.max() + 1)
    means = (members / np.maximum(members.sum(axis=0), 1)).T @ values
    return np.asarray(values - means[classes])


def quantile_bands(quantities: FloatArray) -> list[IndexArray]:
    edges = np.quantile(quantities, np.arange(1, _N_BANDS) / _N_BANDS, axis=0)
    return [np.searchsorted(*pair) for pair in zip(edges.T, quantities.T, strict=True)]


def with_bands(quantities: FloatArray) -> FloatArray:
    """Add a column for each band of each quantity, since both of its ends may be hard."""
    columns = (2 * one_hot(codes, _N_BANDS) for codes in quantile_bands(quantities))
    return np.hstack([quantities, *columns])


def natural_breaks(values: FloatArray, n_bands: int, min_rows: int) -> IndexArray:
    """Cut values into ordered bands of least variance, none of them under `min_rows`.

    Equal shares would cut through a small, hard subpopulation, and join half of it to easy rows.
    """
    ordered = np.sort(values)
    sums = np.append(0, np.cumsum(ordered))
    edges = [0, len(values)]
    for _ in range(n_bands - 1):
        cuts = np.arange(1, len(values))
        segment = np.searchsorted(edges, cuts, side="right")
        start, stop = np.take(edges, segment - 1), np.take(edges, segment)
        allowed = (cuts - start >= min_rows) & (stop - cuts >= min_rows) & (np.diff(ordered) > 0)
        if not allowed.any():
            break
        cuts, start, stop = cuts[allowed], start[allowed], stop[allowed]
        below, above = cuts - start, stop - cuts
        apart = (sums[stop] - sums[cuts]) / above - (sums[cuts] - sums[start]) / below
        edges = sorted([*edges, int(cuts[np.argmax(below * above / (stop - start) * apart**2)])])
    return np.searchsorted(ordered[edges[1:-1]], values, side="right")
