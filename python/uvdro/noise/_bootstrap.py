"""Resampling of rows, and intervals that hold for many gaps at once."""

from collections.abc import Callable

import numpy as np

from uvdro._results.intervals import Estimate as Estimate
from uvdro._utils.typing import FloatArray, IndexArray

_TILE_ROWS = 512
_TILE_VALUES = 2**21
_SORTED_VALUES = 2**16  # what fits in a cache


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


def _rank(n_values: int, level: float) -> int:
    return min(int(np.ceil(level * (n_values + 1) - 1e-9)), n_values) - 1


def upper_quantile(values: FloatArray, level: float) -> float:
    """Return an order statistic of a vector. NaN counts as infinitely large."""
    quantile = float(np.sort(values)[_rank(len(values), level)])
    return np.inf if np.isnan(quantile) else quantile


def _order_statistics(resamples: FloatArray, level: float) -> tuple[FloatArray, ...]:
    """Return the lower end, the median and the upper end, along the first axis."""
    ordered = np.moveaxis(resamples, 0, -1).copy()
    ordered.sort()
    n_valid = len(resamples) - np.isnan(ordered).sum(axis=-1)
    rank = _rank(len(resamples), (1 + level) / 2)
    places = np.stack([n_valid - 1 - rank, (n_valid - 1) // 2, n_valid // 2], axis=-1)
    low, left, right = np.moveaxis(np.take_along_axis(ordered, np.maximum(places, 0), -1), -1, 0)
    closed = n_valid > rank
    return (
        np.where(closed, low, -np.inf),
        (left + right) / 2,
        np.where(closed, ordered[..., rank], np.inf),
    )


def percentile_intervals(resamples: FloatArray, level: float) -> tuple[FloatArray, FloatArray]:
    """Return equal-tailed intervals. A failed (NaN) resample counts against both tails."""
    low, _, high = _order_statistics(resamples, level)
    return low, high


def simultaneous_intervals(resamples: FloatArray, level: float) -> tuple[FloatArray, FloatArray]:
    """Stretch the columns' percentile intervals until `level` of the resamples lie in them all."""
    tiles = np.array_split(resamples, 1 + resamples.size // _SORTED_VALUES, axis=1)
    ends, worst = [], np.zeros(len(resamples))
    for tile in tiles:
        low, centre, high = _order_statistics(tile, level)
        ends.append((low, centre, high))
        if np.isfinite([low, high]).all():
            above, below = (np.where(r > 0, r, np.inf) for r in (high - centre, centre - low))
            offsets = tile - centre
            worst = np.maximum(worst, np.maximum(offsets / above, -offsets / below).max(axis=1))
    low, centre, high = np.hstack(ends)
    if len(low) == 1 or not np.isfinite([low, high]).all():
        return low, high
    stretch = max(upper_quantile(worst, level), 1.0)
    return centre - stretch * (centre - low), centre + stretch * (high - centre)
