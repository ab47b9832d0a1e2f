"""The rates by which yes/no decisions are audited, by group and between groups."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from uvdro._inputs import Groups
from uvdro._migrations import Upgraded
from uvdro._results import Estimate, Result, Summary
from uvdro._utils.typing import FloatArray
from uvdro._utils.validation import check_choice, check_share
from uvdro.noise._arguments import Pair, as_finite
from uvdro.noise._gaps import limits
from uvdro.noise._gaps.findings import Measured
from uvdro.noise._gaps.layout import Breakdown, lay_out, plot_groups
from uvdro.noise._gaps.outcomes import read_predictions
from uvdro.noise._people import People
from uvdro.noise._theory.least_squares import all_pairs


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
        return plot_groups(self._measured(measure), self.confidence_level, ax)

    def _measured(self, name: str) -> Measured:
        counts = {g: "{:,} of {:,}".format(*both) for g, both in self.counts.get(name, {}).items()}
        if name == "base_rate":
            return Measured(name, self.column, self.base_rates, counts, {}, {}, ())
        tables = self.differences[name], self.ratios[name], self.small_groups[name]
        return Measured(name, self.column, self.by_group[name], counts, *tables)

    def _breakdowns(self) -> list[Breakdown]:
        base = self._measured("base_rate") if self.base_rates else None
        own = Breakdown(self.column, self.sizes, base, list(map(self._measured, self.by_group)))
        return [own, *(other._breakdowns()[0] for other in self.by_column.values())]

    def _rule(self) -> str:
        rule = (
            "" if self.threshold is None else f", predicted from a score of {self.threshold:g} up"
        )
        return f"Yes is {self.pos_label!r}{rule}."

    def _groups(self, name: str, rates: dict[Hashable, Estimate]) -> Iterator[dict[str, Any]]:
        for group, rate in rates.items():
            count, among = self.counts.get(name, {}).get(group, (None, None))
            row = {"measure": name, "group": group, "size": self.sizes[group], "rate": rate}
            is_small = group in self.small_groups.get(name, ())
            yield row | {"is_small": is_small, "count": count, "among": among}

    def _summarize(self) -> Summary:
        names = "pos_label threshold confidence_level column pair notes"
        frames = {
            "groups": [row for part in self.by_group.items() for row in self._groups(*part)],
            "pairs": [
                {"measure": m, "pair": pair, "difference": gap, "ratio": self.ratios[m][pair]}
                for m, gaps in self.differences.items()
                for pair, gap in gaps.items()
            ],
            "extremes": [
                {"measure": m, "largest_difference": gap, "smallest_ratio": self.smallest_ratio[m]}
                for m, gap in self.largest_difference.items()
            ],
            "base_rates": list(self._groups("base_rate", self.base_rates)),
        }
        return lay_out(
            self._breakdowns(),
            self.pair,
            self.confidence_level,
            introduction=self._rule(),
            notes=self.notes,
            values={name: getattr(self, name) for name in names.split()}
            | {"by_column": {name: other.to_dict() for name, other in self.by_column.items()}},
            frames=frames,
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
    predictions : array-like of shape (n_samples,)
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
    outcomes, scores, pos_label, threshold = read_predictions(
        None if y is None else people.rows.X,
        people.match(predictions, "predictions"),
        pos_label,
        None if threshold is None else float(as_finite(threshold, "threshold")),
        getattr(predictions, "name", None) or None,
    )
    are_chances = np.nanmin(scores) >= 0 and np.nanmax(scores) <= 1 and np.nanmax(scores % 1) > 0
    return compare_decisions(
        outcomes,
        scores if threshold is None else np.heaviside(scores - threshold, 1),
        scores if are_chances else None,
        people,
        confidence_level,
        pos_label=pos_label,
        threshold=threshold,
    )


def compare_decisions(
    outcomes: FloatArray,
    decisions: FloatArray,
    chances: FloatArray | None,
    people: People,
    level: float,
    **settings: Any,
) -> DecisionGaps:
    """Outcomes and decisions are 1, 0 or NaN. The `settings` are `pos_label` and `threshold`."""
    decided, known = ~np.isnan(decisions), ~np.isnan(outcomes)
    # What each rate counts, and among which rows.
    measures = {"selection_rate": (decisions == 1, decided)}
    if known.any():
        measures["base_rate"] = (outcomes == 1, known)
        measures["false_positive_rate"] = (decisions == 1, decided & (outcomes == 0))
        measures["false_negative_rate"] = (decisions == 0, decided & (outcomes == 1))
        measures["precision"] = (outcomes == 1, known & (decisions == 1))
    if known.any() and chances is not None:
        measures["calibration"] = (outcomes == 1, known & decided)

    def by(column: str, groups: Groups) -> DecisionGaps:
        labels, pairs = groups.labels, all_pairs(len(groups.labels))
        named = [(labels[j], labels[k]) for j, k in pairs.tolist()]
        criticals = (
            limits.critical_value(len(labels), level),
            limits.pairwise_critical_value(len(labels), level),
        )
        tables: dict[str, Any] = {"base_rates": {}}
        for name, (counted, among) in measures.items():
            weights = people.weights * among
            expected = (
                np.nan_to_num(chances) if chances is not None and name == "calibration" else None
            )
            own, paired = (
                limits.rate_limits(1.0 * counted, groups, weights, critical, expected)
                for critical in criticals
            )
            counts = (groups.take(rows).sizes.tolist() for rows in (counted & among, among))
            rates = dict(zip(labels, own.estimates(), strict=True))
            found: dict[str, Any] = {
                "counts": dict(zip(labels, zip(*counts, strict=True), strict=True))
            }
            if name == "base_rate":
                tables["base_rates"] = rates
            else:
                gaps, quotients = limits.differences(paired, pairs), limits.ratios(paired, pairs)
                with np.errstate(divide="ignore"):
                    unit = 1 if expected is None else groups.means(expected, weights)
                    small = limits.too_small(own, gaps, 0.5 / unit)
                    judged = ~small[pairs].any(axis=1)
                    value, high, low = np.exp(
                        -np.array(limits.Limits(*np.log(quotients)).largest(judged))
                    ).tolist()
                found |= {
                    "by_group": rates,
                    "differences": dict(zip(named, gaps.estimates(), strict=True)),
                    "ratios": dict(zip(named, quotients.estimates(), strict=True)),
                    "largest_difference": gaps.largest(judged),
                    "smallest_ratio": Estimate(value, low, high),
                    "small_groups": tuple(labels[k] for k in np.flatnonzero(small)),
                }
            for table, entry in found.items():
                tables.setdefault(table, {})[name] = entry
        sizes = dict(zip(labels, groups.sizes.tolist(), strict=True))
        return DecisionGaps(
            **tables, **settings, sizes=sizes, confidence_level=level, column=column
        )

    main, *others = (by(*breakdown) for breakdown in people.breakdowns.items())
    by_column = {other.column: other for other in others}
    return replace(main, by_column=by_column, pair=people.pair, notes=people.notes)
