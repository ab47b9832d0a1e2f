"""Which features moved, by size of effect, and which left their training range."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse, stats

from uvdro._inputs.matrices import bounds, moments, to_dense
from uvdro._inputs.view import NumericView
from uvdro._results.intervals import count_effective
from uvdro._utils.typing import FloatArray, Matrix

SMALL_EFFECT = 0.2  # Cohen's, in deviations
_LEVEL = 0.01  # the chance that an unchanged batch has any feature listed, for each of two reasons
_MIN_OUTSIDE = 0.05
_MAX_LISTED = 20


class FeatureShift(NamedTuple):
    """One feature, in training and in the batch. A category's or a word's mean is its share."""

    name: str
    training: float  # its mean
    new: float
    effect: float  # the difference, in pooled standard deviations
    moved: bool  # by a small effect or more, and beyond chance
    low: float  # of the training range
    high: float
    outside: float  # the share of the new rows beyond that range, or 0 if that is about as before


@dataclass(frozen=True, eq=False)
class ColumnMoments:
    """For each column of the numeric view."""

    n_rows: float
    means: FloatArray
    variances: FloatArray
    lows: FloatArray
    highs: FloatArray
    outside: FloatArray  # the share of the training rows themselves, as the range is trimmed

    @classmethod
    def learn(cls, view: NumericView, matrix: Matrix, weights: FloatArray) -> Self:
        lows, highs = np.full(matrix.shape[1], -np.inf), np.full(matrix.shape[1], np.inf)
        is_ranged = np.array([c.kind == "numbers" for c in view.codings for _ in c.names], bool)
        if sparse.issparse(matrix):  # the range of a column that is mostly 0 says little
            is_ranged &= np.bincount(matrix.indices, minlength=len(lows)) > len(weights) / 2
        for j in np.flatnonzero(is_ranged):
            lows[j], highs[j] = bounds(to_dense(matrix[:, j : j + 1])[:, 0])
        outside = _outside(matrix, lows, highs, weights)
        return cls(count_effective(weights), *moments(matrix, weights), lows, highs, outside)


def find_shifts(
    known: ColumnMoments, names: list[str], matrix: Matrix, weights: FloatArray
) -> tuple[tuple[FeatureShift, ...], int]:
    """The features that are most worth a look, and the number of all that moved."""
    n_rows, (means, variances) = count_effective(weights), moments(matrix, weights)
    differences, level = means - known.means, _LEVEL / max(len(names), 1)
    differences[np.abs(differences) <= 1e-9 * np.abs(means)] = 0  # rounding
    with np.errstate(divide="ignore", invalid="ignore"):
        effects = np.where(differences, differences / np.sqrt((variances + known.variances) / 2), 0)
    errors = np.sqrt(np.maximum(variances, known.variances) * (1 / n_rows + 1 / known.n_rows))
    is_beyond_chance = np.abs(differences) > stats.norm.isf(level / 2) * errors
    moved = is_beyond_chance & (np.abs(effects) >= SMALL_EFFECT)

    outside, size = _outside(matrix, known.lows, known.highs, weights), round(n_rows)
    usual = known.outside + _MIN_OUTSIDE / 2 + 1 / known.n_rows
    chance = stats.binom.sf(np.round(outside * size) - 1, size, np.minimum(usual, 1))
    outside[(outside < _MIN_OUTSIDE) | (chance > level)] = 0

    by_effect = np.lexsort((-np.abs(effects), ~moved))
    listed = by_effect[:_MAX_LISTED].tolist()
    listed += [j for j in np.argsort(-outside)[:_MAX_LISTED] if outside[j] and j not in listed]
    columns = known.means, means, effects, moved, known.lows, known.highs, outside
    shifts = (FeatureShift(names[j], *(column[j].item() for column in columns)) for j in listed)
    return tuple(shifts), int(moved.sum())


def _outside(
    matrix: Matrix, lows: FloatArray, highs: FloatArray, weights: FloatArray
) -> FloatArray:
    shares, ranged = np.zeros(len(lows)), np.flatnonzero(np.isfinite(lows))
    values = to_dense(matrix if len(ranged) == len(lows) else matrix[:, ranged])
    slack = 1e-6 * np.maximum(np.abs(lows), np.abs(highs))[ranged]  # for single precision
    is_outside = (values < lows[ranged] - slack) | (values > highs[ranged] + slack)
    shares[ranged] = weights @ is_outside / weights.sum()
    return shares
