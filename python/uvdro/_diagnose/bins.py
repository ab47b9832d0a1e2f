"""A column cut into bins. A condition is a run of bins, and has a name that a person can read."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse

from uvdro._utils.typing import BoolArray, FloatArray, IndexArray

MIN_ROWS = 20  # a smaller group cannot be both found and confirmed, and could identify someone
PADDED = -3  # the family of bounds whose rows mostly have the least value, such as 0

_QUANTILES = np.r_[0.005, 0.01, np.arange(0.02, 0.99, 0.02), 0.99, 0.995]
_COMMON_SHARE = 0.005  # a number that is this common has a bin of its own


@dataclass(frozen=True, eq=False)
class BinnedColumn:
    name: str
    codes: Any  # each row's bin or, if it can fall in several, a CSC matrix with a column for each
    runs: list[tuple[int, int, int]]  # first bin, last bin + 1 and family, negative for bounds
    n_bins: int
    describe: Callable[[int, int], str]  # a run
    is_ordered: bool = False
    is_feature: bool = True  # or else an annotation, which the model does not see

    @property
    def is_sparse(self) -> bool:
        return not isinstance(self.codes, np.ndarray)

    def holds(self, first: int, stop: int) -> BoolArray:
        if not self.is_sparse:
            return np.asarray((first <= self.codes) & (self.codes < stop))
        mask = np.zeros(self.codes.shape[0], dtype=bool)
        mask[self.codes.indices[self.codes.indptr[first] : self.codes.indptr[stop]]] = True
        return mask

    def take(self, rows: IndexArray) -> Self:
        return replace(self, codes=self.codes[rows])


def from_levels(name: str, codes: IndexArray, phrases: Sequence[str]) -> BinnedColumn:
    """`phrases` name the levels, with "" for any that is blank. Rare levels share a bin."""
    is_blank = np.array([not phrase for phrase in phrases])
    counts = np.bincount(codes, minlength=len(phrases))
    common = np.flatnonzero(~is_blank & (counts >= MIN_ROWS) & (counts <= len(codes) - MIN_ROWS))
    blank = len(common) + 1
    bins = np.where(is_blank, blank, blank - 1).astype(np.min_scalar_type(blank))
    bins[common] = np.arange(len(common))
    names = {(k, k + 1): phrases[level] for k, level in enumerate(common.tolist())}
    names |= _blank_runs(name, blank, counts[is_blank].sum(), len(codes))
    runs = [(*run, k) for k, run in enumerate(names)]
    return BinnedColumn(name, bins[codes], runs, blank + 1, lambda *run: names[run])


def from_terms(name: str, presence: Any, phrases: Sequence[str]) -> BinnedColumn:
    """`presence` has a column for each of `phrases`."""
    runs = [(k, k + 1, k) for k in range(len(phrases))]
    return BinnedColumn(name, sparse.csc_array(presence), runs, len(runs), lambda k, _: phrases[k])


def from_numbers(name: str, values: FloatArray, write: Callable[[float], str]) -> BinnedColumn:
    """Bin k starts at edge k - 1, and the last bin holds the blanks."""
    is_blank = np.isnan(values)
    known = np.sort(values[~is_blank])
    edges, starts = _edges(known)
    blank = len(edges) + 1
    codes = np.searchsorted(edges, values, side="right").astype(np.min_scalar_type(blank))
    codes[is_blank] = blank
    lows, highs = known[np.append(0, starts)], known[np.append(starts, 0) - 1]
    blanks = _blank_runs(name, blank, int(is_blank.sum()), len(values))

    def bound(edge: float) -> tuple[str, bool]:
        """As it is written, and whether the edge lies just above that number."""
        below = math.nextafter(edge, -math.inf)
        is_above = bool(below in highs and edge not in lows)
        return write(below if is_above else edge), is_above

    def describe(first: int, stop: int) -> str:
        if (first, stop) in blanks:
            return blanks[first, stop]
        if lows[first] == highs[stop - 1]:
            return f"{name} = {write(lows[first])}"
        low, is_open = bound(edges[first - 1]) if first else ("", False)
        if stop == blank:
            return f"{name} {'>' if is_open else '>='} {low}"
        high, is_closed = bound(edges[stop - 1])
        start = f"{low} {'<' if is_open else '<='} " if first else ""
        return f"{start}{name} {'<=' if is_closed else '<'} {high}"

    singles = [(k, k + 1) for k in range(blank) if lows[k] == highs[k] and blank > 1]
    is_padded = ((0, 1) in singles) & (starts < 2 * starts[:1])
    runs = [(0, k, PADDED if is_padded[k - 1] else -2) for k in range(1, blank)]
    runs += [(k, blank, -1) for k in range(1, blank)]
    runs = [run for run in runs if run[:2] not in singles]
    runs += [(*run, k) for k, run in enumerate([*singles, *blanks])]
    return BinnedColumn(name, codes, runs, blank + 1, describe, is_ordered=True)


def _edges(known: FloatArray) -> tuple[FloatArray, IndexArray]:
    """Round numbers near the quantiles, and both sides of each common value; and their ranks."""
    step = max(int(_COMMON_SHARE * len(known)), MIN_ROWS)
    marks = known[::step]
    common = marks[np.searchsorted(known, marks, "right") - np.searchsorted(known, marks) >= step]
    cuts = np.unique(known[(_QUANTILES * len(known)).astype(np.int64)])
    cuts = cuts[np.isfinite(cuts)]
    if len(cuts) > 1:
        digits = -np.floor(np.log10(2 * np.gradient(cuts))).astype(int)
        cuts = np.array(list(map(round, cuts.tolist(), digits.tolist())))
    edges = np.concatenate([common, np.nextafter(common, np.inf), cuts])
    starts, chosen = np.unique(np.searchsorted(known, edges), return_index=True)
    divides = (starts > 0) & (starts < len(known))
    return edges[chosen[divides]], starts[divides]


def _blank_runs(name: str, blank: int, n_blank: int, n_rows: int) -> dict[tuple[int, int], str]:
    if not MIN_ROWS <= n_blank < n_rows:
        return {}
    return {(blank, blank + 1): f"{name} is blank", (0, blank): f"{name} is not blank"}
