"""Which gaps the data support, once every comparison is allowed for, and how to say them."""

from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from uvdro._inputs.groups import spell
from uvdro._results import Estimate, format_number
from uvdro._utils.wording import count, listing
from uvdro.noise._arguments import Pair
from uvdro.noise._gaps.limits import Limits, critical_value

FOUR_FIFTHS = 0.8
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
    """One measure, for the groups of one column."""

    name: str
    column: str
    by_group: Mapping[Hashable, Estimate]
    counts: Mapping[Hashable, str]
    differences: Mapping[Pair, Estimate]
    ratios: Mapping[Pair, Estimate]  # only rates have them
    small: Collection[Hashable]

    @property
    def title(self) -> str:
        return self.name.replace("_", " ")

    @property
    def is_share(self) -> bool:
        return self.name.endswith(("rate", "precision"))

    def write(self, value: float) -> str:
        return f"{value:.1%}" if self.is_share else format_number(value)

    def highest(self) -> Hashable:
        """The group by which the four-fifths rule measures the others."""
        rates = {group: rate.value for group, rate in self.by_group.items() if rate.value >= 0}
        return max(rates, key=lambda group: (group not in self.small, rates[group]))

    def against(self, reference: Hashable, group: Hashable) -> Estimate:
        """A rate over the reference's, or a mean less the reference's."""
        table = self.ratios or self.differences
        if (reference, group) in table:
            return table[reference, group]
        turned = np.array(table[group, reference])[[0, 2, 1]]
        with np.errstate(divide="ignore"):
            return Estimate(*(1 / turned if self.ratios else -turned).tolist())


class SupportedGap(NamedTuple):
    size: float  # on a scale that the measures of one audit share
    least: float  # the smallest gap that the data allow
    measured: Measured
    pair: Pair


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
        if size := (least_gap := float(least.max())):
            if measured.name == "squared_error":  # to the outcome's units, as a residual has
                size /= 2 * np.mean([mean.value for mean in measured.by_group.values()]) ** 0.5
            size *= measured.name != "calibration"  # a ratio, which no difference compares with
            found.append(SupportedGap(size, least_gap, measured, pairs[least.argmax()]))
    return sorted(found, key=lambda finding: -finding.size)


def state_findings(measures: Sequence[Measured], pair: Pair | None, level: float) -> Iterator[str]:
    found = find_gaps(measures, pair, level)
    allowing = f"allowing for {count(sum(len(m.differences) for m in measures), 'comparison')}"
    if not found:
        between = " and ".join(map(spell, pair or ["the groups"]))
        yield f"No gap between {between} is larger than chance could give, {allowing}."
    else:
        first = found[0]
        least = first.measured.write(first.least).replace("%", " points")
        yield f"{_describe(first)} The gap is at least {least}, {allowing}."
    yield from filter(None, (_four_fifths(m) for m in measures if m.name == "selection_rate"))
    # Then each other measure, the selection rate first, and each other column taken alone.
    said = [finding.measured for finding in found[:1]]
    for finding in sorted(found[1:], key=lambda other: other.measured.name != "selection_rate"):
        name, column = finding.measured[:2]
        is_new_column = " & " not in column and column not in {other.column for other in said}
        if is_new_column or name not in {"calibration", *(other.name for other in said)}:
            said.append(finding.measured)
            yield _describe(finding)


def _describe(finding: SupportedGap) -> str:
    measured, rates = finding.measured, finding.measured.by_group
    # The group that is known less well is the smaller, and so the subject.
    subject, other = (
        f"{measured.write(rates[group].value)} for {name_group(group, measured.column)}"
        + (f" ({measured.counts[group]})" if measured.counts else "")
        for group in sorted(finding.pair, key=lambda group: rates[group].low - rates[group].high)
    )
    return f"{MEANINGS[measured.name]} ({measured.title}) is {subject}, against {other}."


def _four_fifths(measured: Measured) -> str:
    best = measured.highest()
    others = [group for group in measured.by_group if group != best]
    below = [group for group in others if measured.against(best, group).high < FOUR_FIFTHS]
    doubtful = [
        group
        for group in others
        if measured.against(best, group).value < FOUR_FIFTHS and group not in measured.small
    ]
    names = listing([name_group(group, measured.column) for group in below or doubtful], 4)
    return names and (
        f"Four-fifths rule: the selection rate of {names} is under 80% of that of "
        f"{name_group(best, measured.column)!r}{'' if below else ', though that may be chance'}."
    )
