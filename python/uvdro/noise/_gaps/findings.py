"""Which gaps the data support, once every comparison is allowed for, and how to say them."""

from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from uvdro._inputs.groups import spell
from uvdro._results import Estimate, format_number
from uvdro._results.intervals import Limits, critical_value
from uvdro._results.pairs import Pair
from uvdro._utils.messages import count, listing

_FOUR_FIFTHS = 0.8
MEANINGS = {
    "selection_rate": "The share who get a yes",
    "false_positive_rate": "Of those whose outcome was no, the share who get a yes",
    "false_negative_rate": "Of those whose outcome was yes, the share who get a no",
    "precision": "Of those who get a yes, the share whose outcome was yes",
    "calibration": "The number of yes outcomes over the number that the chances predict",
    "residual": "On average, the outcome less the prediction",
    "squared_error": "On average, the square of the outcome less the prediction",
    "loss": "The mean value",
}


class Measured(NamedTuple):
    """One measure, for the groups of one column. One not in `MEANINGS` is of the outcome alone."""

    name: str
    column: str
    sizes: Mapping[Hashable, int]
    by_group: Mapping[Hashable, Estimate]
    differences: Mapping[Pair, Estimate] = {}
    small: Collection[Hashable] = ()
    ratios: Mapping[Pair, Estimate] = {}  # only rates have these two
    counts: Mapping[Hashable, tuple[int, int]] = {}

    @property
    def title(self) -> str:
        return self.name.replace("_", " ")

    @property
    def is_share(self) -> bool:
        return self.name.endswith(("rate", "precision"))

    def write(self, value: float) -> str:
        return f"{value:.1%}" if self.is_share else format_number(value)

    def tally(self, group: Hashable) -> str:
        if self.counts:
            return "{:,} of {:,}".format(*self.counts[group])
        return count(self.sizes[group], "row")

    def highest(self) -> Hashable:
        """The group whose rate is most surely high, by which the four-fifths rule goes."""
        return max(self.by_group, key=lambda group: np.nan_to_num(self.by_group[group].low, nan=-1))

    def against(self, reference: Hashable, group: Hashable) -> Estimate:
        """A rate over the reference's, or a mean less the reference's."""
        table = self.ratios or self.differences
        if (reference, group) in table:
            return table[reference, group]
        turned = np.array(table[group, reference])[[0, 2, 1]]
        with np.errstate(divide="ignore"):
            return Estimate(*(1 / turned if self.ratios else -turned).tolist())

    def flag(self, reference: Hashable, group: Hashable) -> str:
        """How another group stands against the reference, in a word or two."""
        (value, low, high), parity = self.against(reference, group), bool(self.ratios)
        if group in self.small:
            return "too small"
        if self.name == "selection_rate" and value < _FOUR_FIFTHS:
            return "under 4/5" if high < _FOUR_FIFTHS else "may be under 4/5"
        return "higher" if low > parity else "lower" if high < parity else ""


class SupportedGap(NamedTuple):
    measured: Measured
    pair: Sequence[Hashable]  # the group that is known less well comes first
    least: float  # the smallest gap that the data allow

    def size(self) -> float:
        """The least gap, on a scale that the measures of one audit share."""
        name, _, sizes, means, *_, counts = self.measured
        if name in ("precision", "calibration"):  # they differ whenever base rates do
            return 0.0
        if name == "squared_error":  # to the outcome's units, as a residual has
            return self.least / (2 * float(np.mean([m.value for m in means.values()]) ** 0.5))
        return self.least * (counts[self.pair[0]][1] / sizes[self.pair[0]] if counts else 1)

    def __str__(self) -> str:
        m = self.measured
        subject, other = (
            f"{m.write(m.by_group[g].value)} for {name_group(g, m.column)} ({m.tally(g)})"
            for g in self.pair
        )
        return f"{MEANINGS[m.name]} ({m.title}) is {subject}, against {other}."


def name_group(label: Hashable, column: str) -> str:
    """A label such as 3, "yes" or "18 to 24" means nothing without its column."""
    name = spell(label)
    is_plain = name[0].isalpha() and name.lower() not in ("yes", "no", "true", "false")
    return name if is_plain or isinstance(label, tuple) else f"{column or 'group'} {name}"


def find_gaps(measures: Sequence[Measured], pair: Pair | None, level: float) -> list[SupportedGap]:
    """Each measure's best supported gap, the largest first. A `pair` is the only one looked at."""
    found = []
    for measured in measures:
        pairs, gaps = list(measured.differences), np.array(list(measured.differences.values())).T
        stretch = critical_value(len(measures) * len(pairs), level)
        stretch /= critical_value(len(pairs), level)
        least = np.nan_to_num(Limits(*gaps[0] + stretch * (gaps - gaps[0])).sizes().low)
        least *= [pair is None or set(pair) == set(other) for other in pairs]
        if least.any():
            widths = {g: np.ptp(measured.by_group[g]) for g in pairs[least.argmax()]}
            ordered = sorted(widths, key=lambda group: -widths[group])
            found.append(SupportedGap(measured, ordered, float(least.max())))
    return sorted(found, key=lambda gap: -gap.size())


def state_findings(
    found: Sequence[SupportedGap], measures: Sequence[Measured], pair: Pair | None
) -> Iterator[str]:
    allowing = f"allowing for {count(sum(len(m.differences) for m in measures), 'comparison')}"
    if found:
        least = found[0].measured.write(found[0].least).replace("%", " points")
        yield f"{found[0]} The gap is at least {least}, {allowing}."
    else:
        between = " and ".join(map(spell, pair or ["the groups"]))
        yield f"No gap between {between} is larger than chance could give, {allowing}."
    rules = {m.column: _four_fifths(m) for m in measures if m.name == "selection_rate"}
    alone = [rule for column, rule in rules.items() if rule and " & " not in column]
    yield from alone or filter(None, rules.values())
    # Then each other measure once, and each other column that is taken alone.
    said = {"calibration"}
    for place, gap in enumerate(found):
        name, column = gap.measured[:2]
        if place and (name not in said or (" & " not in column and column not in said)):
            yield str(gap)
        said |= {name, column}


def _four_fifths(measured: Measured) -> str:
    best, name = measured.highest(), partial(name_group, column=measured.column)
    flags = {name(group): measured.flag(best, group) for group in measured.sizes if group != best}
    below = [group for group, flag in flags.items() if flag == "under 4/5"]
    names = listing(below or [group for group, flag in flags.items() if flag.endswith("4/5")], 4)
    rule = f"Four-fifths rule: the selection rate of {names} is under 80% of that of {name(best)!r}"
    return names and rule + ("." if below else ", though that may be chance.")
