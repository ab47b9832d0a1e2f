"""How a column writes its values: what a model must remember to read the next file alike."""

from dataclasses import dataclass

import numpy as np

from uvdro._utils.typing import FloatArray

MARK_NAMES = {".": "point", ",": "comma"}
_MAX_CODES = 3  # at either end of a column, as in -999, -998 and -997


@dataclass(frozen=True, slots=True)
class Convention:
    """None stands for what training did not show, or format 1 did not record."""

    decimal: str | None = None
    unit: str | None = None  # "%", a currency's sign, or "" for bare numbers
    na_values: tuple[str, ...] = ()


def suspect_codes(values: FloatArray) -> list[float]:
    """Values that recur far from all the others, as a code for a missing value does."""
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    suspects: list[float] = []
    for ordered, times in ((distinct, counts), (distinct[::-1], counts[::-1])):
        for k in range(min(_MAX_CODES, len(ordered) - 2), 0, -1):
            codes, rest = ordered[:k], ordered[k:]
            gap = abs(rest[0] - codes[-1])
            far = gap > 4 * np.ptp(np.percentile(rest, [25, 75]))
            lone_negative = codes[-1] < 0 <= rest.min() and gap > 5 * np.median(np.diff(rest))
            if times[:k].min() > 1 and k < len(rest) and (far or lone_negative):
                suspects += codes.tolist()
                break
    return sorted(suspects)
