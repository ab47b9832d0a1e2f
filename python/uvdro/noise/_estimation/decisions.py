"""The rates by which yes/no decisions are audited, by group and between groups."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import ndtri

from uvdro._results.axes import literal
from uvdro._results.formatting import format_table
from uvdro._utils.messages import InputError
from uvdro._utils.typing import FloatArray
from uvdro._utils.validation import check_choice, check_share
from uvdro.noise._bootstrap import Estimate
from uvdro.noise._estimation.limits import (
    Limits,
    differences,
    pairwise_critical_value,
    rate_limits,
    ratios,
    too_small,
)
from uvdro.noise._inputs import (
    Groups,
    Pair,
    as_floats,
    as_groups,
    as_vector,
    listed,
    read_outcomes,
    weighted_rows,
)
from uvdro.noise._results import JsonResult, data_frame, plot_intervals, small_groups_note, wrap
from uvdro.noise._theory.least_squares import all_pairs


@dataclass(frozen=True, slots=True, kw_only=True, repr=False)
class DecisionGaps(JsonResult):
    """Rates of yes/no decisions by group, and their differences and ratios.

    The dicts have a key for each measure: "selection_rate", "false_positive_rate",
    "false_negative_rate", "precision" and, given chances, "calibration". The last is the number
    of yes outcomes over the number that the chances predict. A rate with no rows to count is NaN.

    Attributes
    ----------
    by_group : dict of dict from a label to Estimate
        A measure's intervals hold for all groups at once.
    differences, ratios : dict of dict from a pair of labels to Estimate
        The second group less the first, and over the first, for labels in sorted order. A
        measure's intervals hold for all pairs at once.
    largest_difference, smallest_ratio : dict of Estimate
        The highest group less the lowest, and the lowest over the highest.
    small_groups : dict of tuple
        The groups with too few rows, or too few rare outcomes, to judge by each measure.
    sizes : dict
        Rows by group label.
    pos_label : label
        The outcome that counts as yes.
    threshold : float or None
        The lowest score that is a yes; None if decisions were given.
    confidence_level : float
        Level of the intervals.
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

    def __repr__(self) -> str:
        return "\n\n".join(self._sections())

    def _sections(self) -> Iterator[str]:
        rule = (
            "" if self.threshold is None else f", predicted from a score of {self.threshold:g} up"
        )
        yield wrap(
            f"Decisions: yes is {self.pos_label!r}{rule}. Brackets are "
            f"{100 * self.confidence_level:g}% intervals."
        )
        for measure, by_group in self.by_group.items():
            rows = [[str(group), f"{rate:.3g}"] for group, rate in by_group.items()]
            rows.append(["largest difference", f"{self.largest_difference[measure]:.3g}"])
            rows.append(["smallest ratio", f"{self.smallest_ratio[measure]:.3g}"])
            table = format_table(
                [[measure.replace("_", " ").capitalize(), ""], *rows], words=(0, 1)
            )
            yield table.replace("\n", "\n  ") + small_groups_note(
                self.small_groups[measure], "\n  "
            )

    def to_frame(self, table: str = "groups") -> Any:
        """Return one table, with the ends of intervals in ``*_low`` and ``*_high`` columns.

        Parameters
        ----------
        table : {"groups", "pairs", "extremes"}, default="groups"
            A row for each measure and group, for each measure and pair, or for each measure.

        Returns
        -------
        pandas.DataFrame
        """
        check_choice(table, "table", ["groups", "pairs", "extremes"])
        return data_frame(self._content()[table])

    def plot(self, measure: str = "selection_rate", *, ax: Any = None) -> Any:
        """Draw one measure for each group, with its interval.

        Parameters
        ----------
        measure : str, default="selection_rate"
            A key of `by_group`.
        ax : matplotlib.axes.Axes, optional
            Where to draw. The default is a new figure.

        Returns
        -------
        matplotlib.axes.Axes
        """
        check_choice(measure, "measure", list(self.by_group))
        rates, title = self.by_group[measure], measure.replace("_", " ")
        labels = [literal(g) + " (small)" * (g in self.small_groups[measure]) for g in rates]
        ideal = float(measure == "calibration")
        ax = plot_intervals(
            ax, labels, {title: list(rates.values())}, reference=ideal, legend=False
        )
        ax.set_xlabel(f"{title}, with {100 * self.confidence_level:g}% intervals")
        return ax

    def _content(self) -> dict[str, Any]:
        return {
            "pos_label": self.pos_label,
            "threshold": self.threshold,
            "confidence_level": self.confidence_level,
            "groups": [
                {"measure": m, "group": g, "size": self.sizes[g], "rate": rate}
                | {"is_small": g in self.small_groups[m]}
                for m, rates in self.by_group.items()
                for g, rate in rates.items()
            ],
            "pairs": [
                {"measure": m, "pair": pair, "difference": gap, "ratio": self.ratios[m][pair]}
                for m, gaps in self.differences.items()
                for pair, gap in gaps.items()
            ],
            "extremes": [
                {"measure": m, "largest_difference": gap, "smallest_ratio": self.smallest_ratio[m]}
                for m, gap in self.largest_difference.items()
            ],
        }


def decision_gaps(
    y: Any,
    predictions: Any,
    groups: Any,
    *,
    pos_label: Hashable | None = None,
    threshold: float | None = None,
    sample_weight: Any = None,
    confidence_level: float = 0.95,
) -> DecisionGaps:
    """Compare selection rates, error rates, precision and calibration between groups.

    The intervals allow for the number of groups, and hold for small groups and rare outcomes.

    Parameters
    ----------
    y : array-like of shape (n_samples,)
        Outcomes: two labels of any type, or more with `pos_label`.
    predictions : array-like of shape (n_samples,)
        Decisions in the labels of `y` or as True and False, or scores that rise towards yes.
        Scores from 0 to 1 are read as chances of a yes, which gives the calibration.
    groups : array-like of shape (n_samples,) or (n_samples, n_columns)
        Labels of any hashable type. Several columns give their intersections.
    pos_label : label, optional
        The outcome that counts as yes. The default is the later of two in sorted order.
    threshold : float, optional
        The lowest score that is a yes. The default is 0.5 for chances; other scores need one.
    sample_weight : array-like of shape (n_samples,), optional
        Sampling weights, as in `group_gaps`.
    confidence_level : float, default=0.95
        Level of the intervals.

    Returns
    -------
    DecisionGaps
    """
    check_share(confidence_level, "confidence_level", strict=True)
    weights, y, predictions, groups = weighted_rows(
        sample_weight, y=y, predictions=predictions, groups=groups
    )
    outcomes, pos_label, classes = read_outcomes(y, pos_label)
    given = np.asarray(predictions, dtype=object).ravel()
    if threshold is None and len(given) == len(outcomes) and set(given) <= set(classes):
        scores = np.array([label == pos_label for label in given], dtype=np.float64)
    elif words := sorted({cell for cell in given if isinstance(cell, str)} - set(classes)):
        raise ValueError(
            f"predictions holds {listed(words)}, but must hold scores or the labels of y, "
            f"{listed(classes)}."
        )
    else:
        scores = as_vector(predictions, "predictions")
    if threshold is not None:
        threshold = float(as_floats(threshold, "threshold"))
    elif scores.min() < 0 or scores.max() > 1:
        raise InputError(
            "{arg.predictions} runs from {low:g} to {high:g}, so it holds neither decisions nor "
            "chances. Pass {arg.threshold}, the lowest score that is a yes.",
            low=scores.min(),
            high=scores.max(),
        )
    elif (scores % 1).any():
        threshold = 0.5
    encoded = as_groups(groups, weights)
    return compare_decisions(outcomes, scores, encoded, pos_label, threshold, confidence_level)


def compare_decisions(
    outcomes: FloatArray,
    scores: FloatArray,
    groups: Groups,
    pos_label: Hashable,
    threshold: float | None,
    level: float,
) -> DecisionGaps:
    """Do as `decision_gaps` on checked input. Without a threshold, the scores are decisions."""
    decisions = scores if threshold is None else (scores >= threshold).astype(np.float64)
    # What each rate counts, among which rows, and against which chances.
    measures: dict[str, tuple[FloatArray, Groups, FloatArray | None]] = {
        "selection_rate": (decisions, groups, None),
        "false_positive_rate": (decisions, groups.among(outcomes == 0), None),
        "false_negative_rate": (1 - decisions, groups.among(outcomes == 1), None),
        "precision": (outcomes, groups.among(decisions == 1), None),
    }
    if scores.min() >= 0 and scores.max() <= 1 and (scores % 1).any():
        measures["calibration"] = (outcomes, groups, scores)

    labels, pairs = groups.labels, all_pairs(len(groups.labels))
    for_groups = ndtri((1 + level ** (1 / len(labels))) / 2)
    for_pairs = pairwise_critical_value(len(labels), level)
    rates, gaps, quotients, small = {}, {}, {}, {}
    for name, (counted, among, chances) in measures.items():
        rates[name] = rate_limits(counted, among, for_groups, chances)
        limits = rate_limits(counted, among, for_pairs, chances)
        gaps[name], quotients[name] = differences(limits, pairs), ratios(limits, pairs)
        small[name] = groups.named(too_small(counted, among))

    def keyed(keys: Any, tables: dict[str, Limits]) -> dict[str, dict[Any, Estimate]]:
        return {m: dict(zip(keys, t.estimates(), strict=True)) for m, t in tables.items()}

    named_pairs = [(labels[j], labels[k]) for j, k in pairs]
    return DecisionGaps(
        by_group=keyed(labels, rates),
        differences=keyed(named_pairs, gaps),
        ratios=keyed(named_pairs, quotients),
        largest_difference={name: limits.largest() for name, limits in gaps.items()},
        smallest_ratio={name: _smallest_ratio(limits) for name, limits in quotients.items()},
        small_groups=small,
        sizes=dict(zip(labels, groups.sizes.tolist(), strict=True)),
        pos_label=pos_label,
        threshold=threshold,
        confidence_level=float(level),
    )


def _smallest_ratio(limits: Limits) -> Estimate:
    with np.errstate(divide="ignore"):
        value, high, low = np.exp(-np.array(Limits(*np.log(limits)).largest())).tolist()
    return Estimate(value, low, high)
