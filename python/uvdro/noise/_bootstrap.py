"""Resampling of rows, and intervals that hold for many gaps at once."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from uvdro._utils.typing import FloatArray, IndexArray

_TILE_ROWS = 512
_TILE_VALUES = 2**21


class Estimate(NamedTuple):
    """A value and the ends of its confidence interval, which may be infinite."""

    value: float
    low: float
    high: float

    def __format__(self, spec: str) -> str:
        """Apply a number format, as in ``f"{estimate:.3g}"``, to give "value [low, high]"."""
        if not spec:
            return str(self)
        return f"{self.value:{spec}} [{self.low:{spec}}, {self.high:{spec}}]" if any(self) else "0"


def row_sums(
    statistics: Callable[[IndexArray], FloatArray],
    rows: IndexArray,
    rng: np.random.Generator | None = None,
    n_resamples: int = 1,
) -> FloatArray:
    """Sum per-row statistics over resamples of `rows`, or over `rows` itself if `rng` is None.

    A resample is a vector of counts, so all the sums are one matrix product. The draws are dealt
    to tiles of rows first and to the rows of a tile second. That is still exactly multinomial,
    and only one tile's counts and statistics ever exist.
    """
    width = statistics(rows[:1]).shape[1]
    tile_rows = int(np.clip(_TILE_VALUES // max(width, n_resamples), 1, _TILE_ROWS))
    sums = np.zeros((n_resamples, width))
    undealt = np.full(n_resamples, len(rows))
    for start in range(0, len(rows), tile_rows):
        tile = rows[start : start + tile_rows]
        if rng is None:
            sums += statistics(tile).sum(axis=0)
            continue
        dealt = rng.binomial(undealt, len(tile) / (len(rows) - start))
        undealt -= dealt
        cells = np.repeat(np.arange(n_resamples) * len(tile), dealt)
        cells += rng.integers(len(tile), size=len(cells), dtype=np.uint16)
        counts = np.bincount(cells, minlength=n_resamples * len(tile)).astype(np.float64)
        sums += counts.reshape(n_resamples, -1) @ statistics(tile)
    return sums


def upper_quantile(values: FloatArray, level: float) -> FloatArray:
    """Return an order statistic along the first axis. NaN counts as infinitely large."""
    rank = min(int(np.ceil(level * (len(values) + 1) - 1e-9)), len(values)) - 1
    quantile: FloatArray = np.partition(values, rank, axis=0)[rank]
    return np.where(np.isnan(quantile), np.inf, quantile)


def percentile_intervals(resamples: FloatArray, level: float) -> tuple[FloatArray, FloatArray]:
    """Return equal-tailed intervals. A failed (NaN) resample counts against both tails."""
    tail = (1 + level) / 2
    return -upper_quantile(-resamples, tail), upper_quantile(resamples, tail)


def simultaneous_intervals(resamples: FloatArray, level: float) -> tuple[FloatArray, FloatArray]:
    """Stretch the columns' percentile intervals until `level` of the resamples lie in them all."""
    low, high = percentile_intervals(resamples, level)
    if resamples.shape[1] == 1 or not np.isfinite([low, high]).all():
        return low, high
    centre = np.nanmedian(resamples, axis=0)
    reach = np.where(resamples > centre, high - centre, centre - low)
    excess = np.abs(resamples - centre) / np.where(reach > 0, reach, np.inf)
    stretch = max(float(upper_quantile(excess.max(axis=1), level)), 1.0)
    return centre - stretch * (centre - low), centre + stretch * (high - centre)


def fold(low: FloatArray, high: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Map intervals of signed gaps to intervals of their sizes, which can then include 0."""
    return np.maximum(0.0, np.maximum(low, -high)) + 0.0, np.maximum(-low, high) + 0.0
