"""How a file and its columns write their values."""

import codecs
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from uvdro._migrations import Upgraded
from uvdro._utils.typing import FloatArray

MARK_NAMES = {".": "point", ",": "comma"}
NINES = [s * (10.0**k - d) for s in (1, -1) for k in range(2, 10) for d in (1, 2, 3, 0.1, 0.01)]


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """What the caller knows of a file."""

    expect: Collection[str] = ()  # names that help to find the sheet, separator and header
    encoding: str | None = None
    separator: str | None = None
    sheet: str | None = None
    as_hints: bool = False  # those three were given for another file, and are only candidates
    header_row: int | None = None  # from 1; 0 if there is no header
    decimal: str | None = None
    day_first: bool | None = None
    na_values: Sequence[str] = ()  # codes for a missing value, each perhaps as COLUMN=code
    every_row: bool = False  # for predictions, which must line up with the rows

    @property
    def encodings(self) -> list[str]:
        """Those that a text file may be in. UTF-16 and UTF-32 need their byte-order mark."""
        named = codecs.lookup(self.encoding or "cp1252").name.removesuffix("-sig")
        if self.encoding and not self.as_hints:
            return [named]
        return ["utf-8", "utf-16", "utf-32", "cp1252" if named == "utf-8" else named]


@dataclass(frozen=True)
class Convention(Upgraded):
    """What a model remembers of a column, to read the next file alike. None was not shown."""

    decimal: str | None = None
    unit: str | None = None  # "%", a currency's sign, or "" for bare numbers
    na_values: tuple[str, ...] = ()
    day_first: bool | None = None


def find_codes(values: FloatArray) -> list[float]:
    """The values that stand for no quantity, as -999 and an age of -1 do."""
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    # Amid the other values, one shows by being far commoner than they are.
    is_spike = np.isin(distinct, NINES) & (distinct < 0) & (counts * len(counts) > 8 * counts.sum())
    found: list[float] = distinct[is_spike].tolist()
    distinct, counts = distinct[~is_spike], counts[~is_spike]
    for end in (1, -1):
        for k in range(min(3, len(distinct) - 2), 0, -1):  # as many as -999, -998 and -997
            (codes, rest), times = np.split(distinct[::end], [k]), counts[::end]
            gap, recur = abs(rest[0] - codes[-1]), times[:k].min() > 1 and k < len(rest)
            alone = codes.max() < 0 <= rest.min() and gap > 5 * np.median(np.diff(rest))
            nines = np.isin(codes, NINES).all() and (recur or len(values) >= 20)
            far = gap > 2 * np.ptp(rest) and len(rest) >= 10 and times[:k].min() > 2
            if (nines and (alone or gap > np.ptp(rest))) or (recur and alone) or far:
                found += codes.tolist()
                distinct, counts = rest[::end], times[k:][::end]
                break
    return sorted(found)


def is_constant(values: FloatArray) -> bool:
    """Whether the known values differ by rounding at most, as 0.3 and 0.1 + 0.2 do."""
    known = np.unique(values[~np.isnan(values)])
    if len(known) < 2 or np.ptp(known) <= 1e-14 * np.abs(known).max():
        return True
    # A few fractions may also be one value in two precisions, or what a subtraction left of 0.
    is_few = len(known) <= 5 and (known % 1).any()
    return bool(is_few and np.ptp(known) <= max(1e-7 * np.abs(known).max(), 1e-14))
