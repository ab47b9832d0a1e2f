"""The bootstrap, and intervals from it that hold for many figures at once."""

from collections.abc import Callable, Iterable

import numpy as np

from uvdro._utils.typing import FloatArray, IndexArray
from uvdro._utils.validation import check_count, check_share

_TILE_VALUES = 2**17  # what fits in a cache
_BLOCK_PAIRS = 32
# A row's weight is the first, or the second one time in four: a mean and a variance of 1.
_LIGHT, _HEAVY = 1 - 3**-0.5, 1 + 3**0.5


def check_resampling(n_resamples: int, confidence_level: float) -> None:
    check_share(confidence_level, "confidence_level", strict=True)
    check_count(n_resamples, "n_resamples", minimum=round(2 / (1 - confidence_level)))


def resampled_sums(
    terms: Callable[[IndexArray], FloatArray],
    rows: IndexArray,
    n_resamples: int,
    rng: np.random.Generator,
) -> FloatArray:
    """Sum each row's `terms` under random weights, as (resamples, terms).

    A weight costs two random bits, and is never 0, so no resample loses a rare category.
    """
    heavy = total = np.zeros(1)
    for tile in np.array_split(rows, 1 + len(rows) // max(_TILE_VALUES // n_resamples, 128)):
        values = terms(tile)
        bits = rng.integers(256, size=(2, n_resamples, len(tile) // 8 + 1), dtype=np.uint8)
        is_heavy = np.unpackbits(bits[0] & bits[1], axis=1, count=len(tile))
        heavy, total = heavy + is_heavy.astype(np.float64) @ values, total + values.sum(axis=0)
    return _LIGHT * total + (_HEAVY - _LIGHT) * heavy


def margins(errors: Iterable[FloatArray], level: float) -> FloatArray:
    """The half-widths that hold `level` of the resamples' errors, in all figures at once.

    `errors` comes in blocks of (..., figures, resamples). They are measured from the estimate and
    not from their own mean, so that an interval allows for bias. A failed resample, which is NaN,
    counts as infinitely far out.
    """
    scales, worst = [], np.zeros(1)
    for block in errors:
        failed = np.isnan(block[..., :1, :])
        squares = np.square(np.nan_to_num(block) if failed.any() else block)
        scales.append(squares.mean(axis=-1))
        squares *= 1 / np.where(scales[-1] > 1e-300, scales[-1], np.inf)[..., None]
        worst = np.maximum(worst, np.where(failed[..., 0, :], np.inf, squares.max(axis=-2)))
    rank = min(int(np.ceil(level * (worst.shape[-1] + 1) - 1e-9)), worst.shape[-1]) - 1
    critical = np.sort(worst)[..., rank, None]
    with np.errstate(invalid="ignore"):
        found = np.sqrt(critical * np.concatenate(scales, axis=-1))
    return np.where(np.isinf(critical), np.inf, found)


def in_blocks(pairs: IndexArray) -> list[IndexArray]:
    return np.array_split(pairs, 1 + len(pairs) // _BLOCK_PAIRS)


def pair_margins(errors: FloatArray, pairs: IndexArray, level: float) -> FloatArray:
    """`margins` for the gaps between pairs, from errors of shape (groups, resamples)."""
    errors = np.ascontiguousarray(errors)
    return margins((errors[block[:, 1]] - errors[block[:, 0]] for block in in_blocks(pairs)), level)
