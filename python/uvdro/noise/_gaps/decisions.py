"""The rates by which yes/no decisions are audited, by group and between groups."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import Any

import numpy as np

from uvdro._inputs.predictions import read_yes_no
from uvdro._migrations import Upgraded
from uvdro._results import Estimate, Result, Summary
from uvdro._results.axes import WIDTH, get_axes
from uvdro._results.intervals import Limits
from uvdro._results.pairs import WIDEST_RATE, GroupPairs, Pair
from uvdro._utils.typing import BoolArray, FloatArray
from uvdro._utils.validation import check_choice, check_share
from uvdro.noise._gaps.findings import Measured
from uvdro.noise._gaps.layout import group_figure, lay_out
from uvdro.noise._people import People

_ONE_SIDED = "Outcomes are known after one of the decisions only, so error rates are undefined."


@dataclass(frozen=True, kw_only=True, repr=False)
class DecisionGaps(Upgraded, Result):
    """Rates of yes/no decisions by group, and their differences and ratios.

    The dicts have a key for each measure: "selection_rate"; given outcomes, "false_positive_rate",
    "false_negative_rate" and "precision"; and given chances too, "calibration". A rate with no
    rows to count is NaN.

    Attributes
    ----------
    by_group : dict of dict from a label to Estimate
        A measure's intervals hold for all groups at once.
    differences, ratios : dict of dict from a pair of labels to Estimate
        The second group less the first, and over the first, for labels in sorted order. A
        measure's intervals hold for all pairs at once.
    largest_difference, smallest_ratio : dict of Estimate
        The highest group less the lowest, and the lowest over the highest. Only the intervals
        allow for `small_groups`.
    small_groups : dict of tuple
        The groups that are too small to judge: the interval is wide, and tells them from no other.
    sizes, base_rates : dict
        Each group's rows, and its share of yes outcomes as an `Estimate`.
    counts : dict of dict from a label to two int
        The rows that a measure, or "base_rate", counts, and those among which it counts them.
    column, by_column : str, and dict from str to DecisionGaps
        Which column these groups come from, or which crossed, and the result for each other one.
    pos_label, pair, confidence_level
        As given or chosen.
    threshold : float or None
        The lowest score that is a yes; None if decisions were given.
    notes : tuple of str
        What was decided in reading the input.
    """

    by_group: dict[str, dict[Hashable, Estimate]]
    differences: dict[str, dict[Pair, Estimate]]
    ratios: dict[str, dict[Pair, Estimate]]
    largest_difference: dict[str, Estimate]
    smallest_ratio: dict[str, Estimate]
    small_groups: dict[str, tuple[Hashable, ...]]
    sizes: dict[Hashable, int]
    pos_label: Hashable
    threshold: float | None
    confidence_level: float
    base_rates: dict[Hashable, Estimate] = field(default_factory=dict)
    counts: dict[str, dict[Hashable, tuple[int, int]]] = field(default_factory=dict)
    column: str = ""
    by_column: "dict[str, DecisionGaps]" = field(default_factory=dict)
    pair: Pair | None = None
    notes: tuple[str, ...] = ()

    def to_frame(self, table: str | None = "groups") -> Any:
        """Give "groups", "pairs", "extremes" or "base_rates" as a DataFrame."""
        return super().to_frame(table)

    def plot(self, measure: str = "selection_rate", *, ax: Any = None) -> Any:  # type: ignore[override]
        """Draw a measure for each group, on `ax` or a new figure, and return the axes."""
        check_choice(measure, "measure", list(self.by_group))
        figure = group_figure(self._measured(measure), self.confidence_level)
        figure.draw(ax := get_axes(ax, size=(WIDTH, figure.height)))
        return ax

    def _measured(self, name: str) -> Measured:
        tables: Any = self.differences, self.small_groups, self.ratios, self.counts
        rates = self.by_group.get(name, self.base_rates)
        return Measured(name, self.column, self.sizes, rates, *(t.get(name, {}) for t in tables))

    def _measures(self) -> list[Measured]:
        each = self, *self.by_column.values()
        return [gaps._measured(name) for gaps in each for name in ("base_rate", *self.by_group)]

    def _rule(self) -> str:
        cut = "" if self.threshold is None else f", predicted from a score of {self.threshold:g} up"
        return f"Yes is {self.pos_label!r}{cut}."

    def _groups(self, name: str) -> Iterator[dict[str, Any]]:
        measured = self._measured(name)
        for group, rate in measured.by_group.items():
            count, among = measured.counts.get(group, (None, None))
            row = {"measure": name, "group": group, "size": self.sizes[group], "rate": rate}
            yield row | {"is_small": group in measured.small, "count": count, "among": among}

    def _summarize(self) -> Summary:
        names = "pos_label", "threshold", "confidence_level", "column", "pair", "notes", "by_column"
        settings = self.pair, self.confidence_level, self.notes, self._rule()
        return lay_out(self._measures(), *settings).holding(
            {name: getattr(self, name) for name in names},
            groups=(row for name in self.by_group for row in self._groups(name)),
            pairs=(
                {"measure": m, "pair": pair, "difference": gap, "ratio": self.ratios[m][pair]}
                for m, gaps in self.differences.items()
                for pair, gap in gaps.items()
            ),
            extremes=(
                {"measure": m, "largest_difference": gap, "smallest_ratio": self.smallest_ratio[m]}
                for m, gap in self.largest_difference.items()
            ),
            base_rates=self._groups("base_rate"),
        )


def decision_gaps(
    y: Any,
    predictions: Any,
    groups: Any,
    *,
    pos_label: Hashable | None = None,
    threshold: float | None = None,
    pair: Pair | None = None,
    sample_weight: Any = None,
    confidence_level: float = 0.95,
) -> DecisionGaps:
    """Compare selection rates, error rates, precision and calibration between groups.

    Each measure uses every row that has what it needs, so selection rates need no outcome.

    Parameters
    ----------
    y : array-like of shape (n_samples,), or None
        Outcomes: two labels of any type, or more with `pos_label`; None or NaN where unknown.
    predictions : array-like of shape (n_samples,) or (n_samples, n_classes)
        Decisions in the labels of `y` or as True for yes, or scores that rise towards yes.
        Scores from 0 to 1 are read as chances of a yes, which gives the calibration.
    pos_label : label, optional
        The outcome that counts as yes. The default is the later of two in sorted order.
    threshold : float, optional
        The lowest score that is a yes. The default is 0.5 for chances; other scores need one.
    pair : tuple of two labels, optional
        The groups that the findings are about. The first is the reference for ratios.
    groups, sample_weight, confidence_level
        As in `group_gaps`.

    Returns
    -------
    DecisionGaps
    """
    check_share(confidence_level, "confidence_level", strict=True)
    people = People.read(predictions if y is None else y, predictions, groups, sample_weight, pair)
    y, predictions = (
        None if y is None else people.rows.X,
        people.rows.match(predictions, "predictions"),
    )
    outcomes, scores, yes, cut = read_yes_no(y, predictions, pos_label, threshold)
    are_chances = np.nanmin(scores) >= 0 and np.nanmax(scores) <= 1 and np.nanmax(scores % 1) > 0
    decisions = scores if cut is None else np.heaviside(scores - cut, 1)
    chances = scores if are_chances else None
    return compare_decisions(outcomes, decisions, chances, people, confidence_level, yes, cut)


def compare_decisions(
    outcomes: FloatArray,
    decisions: FloatArray,
    chances: FloatArray | None,
    people: People,
    level: float,
    *rule: Any,
) -> DecisionGaps:
    """Outcomes and decisions are 1, 0 or NaN. The `rule` is `pos_label` and `threshold`."""
    decided, known = ~np.isnan(decisions), ~np.isnan(outcomes)
    is_checked = set(decisions[known & decided]) in (set(), set(decisions[decided]))
    # What each rate counts, among which rows, and any chances that it is measured by.
    measures: dict[str, Any] = {"selection_rate": (decisions == 1, decided)}
    if known.any():
        measures["base_rate"] = outcomes == 1, known
        measures["false_positive_rate"] = decisions == 1, is_checked & decided & (outcomes == 0)
        measures["false_negative_rate"] = decisions == 0, is_checked & decided & (outcomes == 1)
        measures["precision"] = outcomes == 1, known & (decisions == 1)
    if known.any() and chances is not None:
        measures["calibration"] = outcomes == 1, known & decided, np.nan_to_num(chances)

    results = {}
    for column, groups in people.breakdowns.items():
        tables: dict[str, Any] = {}
        for name, (counted, among, *expected) in measures.items():
            compared = GroupPairs(groups, people.weights * among, level)
            for table, entry in _compare(compared, counted, among, *expected).items():
                if name != "base_rate" or table in ("by_group", "counts"):
                    tables.setdefault(table, {})[name] = entry
        tables["base_rates"] = tables["by_group"].pop("base_rate", {})
        tables |= {"sizes": compared.by_group(groups.sizes.tolist()), "confidence_level": level}
        tables |= {"pos_label": rule[0], "threshold": rule[1], "column": column}
        results[column] = DecisionGaps(**tables)
    main = results.pop(next(iter(results)))
    notes = people.notes + (() if is_checked else (_ONE_SIDED,))
    return replace(main, by_column=results, pair=people.pair, notes=notes)


@np.errstate(divide="ignore")
def _compare(
    compared: GroupPairs, counted: BoolArray, among: BoolArray, chances: FloatArray | None = None
) -> dict[str, Any]:
    """One measure's entry in each of the dicts of `DecisionGaps`."""
    (own, paired), groups = compared.rates(counted, chances), compared.groups
    gaps, ratios = paired.differences(compared.pairs), paired.ratios(compared.pairs)
    unit = 1 if chances is None else groups.means(chances, compared.weights)
    small = compared.too_small(own, gaps, WIDEST_RATE / unit)
    judged = ~np.logical_or(*small[compared.pairs.T])
    value, high, low = np.exp(np.negative(Limits(*np.log(ratios)).largest(judged))).tolist()
    counts = (groups.take(rows).sizes.tolist() for rows in (counted & among, among))
    return {
        "by_group": compared.by_group(own.estimates()),
        "counts": compared.by_group(zip(*counts, strict=True)),
        "differences": compared.by_pair(gaps.estimates()),
        "ratios": compared.by_pair(ratios.estimates()),
        "largest_difference": gaps.largest(judged),
        "smallest_ratio": Estimate(value, low, high),
        "small_groups": tuple(compress(groups.labels, small)),
    }
