"""The one layout of an audit: its findings, who is in it, and then each measure by group."""

from collections.abc import Hashable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from uvdro._inputs.groups import spell
from uvdro._results import Estimate, Figure, Section, Summary, TextTable, format_number
from uvdro._results.axes import get_axes, tick_label
from uvdro._utils.wording import listing
from uvdro.noise._arguments import Pair
from uvdro.noise._gaps import findings as fd
from uvdro.noise._gaps.findings import FOUR_FIFTHS, MEANINGS, Measured, name_group

_MOST_GROUPS = 12  # of one column, in a plot or a terminal's table
_CAVEATS = [
    "A gap is not its cause, nor proof of discrimination. Where groups differ in their outcomes, "
    "a model that makes errors cannot be equal for them by every measure.",
    "The four-fifths rule is a screen, and presumes that yes is the favourable decision.",
    "Error rates describe only those with an outcome, and may look too good on training rows.",
]


class Breakdown(NamedTuple):
    """The groups of one column, or of several crossed."""

    column: str
    sizes: Mapping[Hashable, int]
    base: Measured | None  # the outcome, whatever was predicted
    measures: Sequence[Measured]


def lay_out(
    breakdowns: Sequence[Breakdown],
    pair: Pair | None,
    level: float,
    *,
    introduction: str = "",
    noise: tuple[Sequence[str], Sequence[Section]] = ((), ()),
    notes: Sequence[str] = (),
    **content: Any,
) -> Summary:
    """The first of `breakdowns` holds `pair`. `noise` has findings and sections, which go last."""
    searched = [m for b in breakdowns[: 1 if pair else None] for m in b.measures]
    findings = [*(fd.state_findings(searched, pair, level) if searched else ()), *noise[0]]
    leading = [finding.measured for finding in fd.find_gaps(searched, pair, level)] + searched
    breakdowns = sorted(breakdowns, key=lambda breakdown: breakdown.column.count(" & "))
    introduction += f" Brackets are {100 * level:g}% intervals, which hold for all groups at once."
    sections = [
        Section("", [group_figure(measured, level) for measured in leading[:1]]),
        Section("Who is compared", [introduction.strip(), *map(_size_table, breakdowns)]),
    ]
    in_full = []
    for alike in zip(*(breakdown.measures for breakdown in breakdowns), strict=True):
        title, blocks = alike[0].title.capitalize(), [f"{MEANINGS[alike[0].name]}."]
        for measured, (_, sizes, *_) in zip(alike, breakdowns, strict=True):
            largest = max(sizes, key=sizes.__getitem__)
            reference = pair[0] if pair and pair[0] in sizes else largest
            blocks += _measure_blocks(measured, reference, _notable(measured, reference))
            if len(sizes) > _MOST_GROUPS:
                blocks.append(f"These are the {_MOST_GROUPS} of {len(sizes)} that differ most.")
                in_full += [title, *_measure_blocks(measured, reference, list(sizes))]
        sections.append(Section(title, blocks))
    caveats = _CAVEATS if any(measured.ratios for measured in searched) else _CAVEATS[::2]
    sections += [*noise[1], Section("Notes", [list(notes)])]
    sections += [Section("What this does not mean", [caveats], True)]
    sections += [Section("Every group", in_full, True)]
    values = {"findings": findings, **content.pop("values", {})}
    return Summary("Gaps between groups", findings, sections, values, **content)


def cell(estimate: Estimate, write: Any = format_number) -> str:
    value, low, high = map(write, estimate)
    if np.isnan(estimate.value):
        return "undefined"
    return value if np.isnan(estimate.low) or not any(estimate) else f"{value} [{low}, {high}]"


def _size_table(breakdown: Breakdown) -> TextTable:
    column, sizes, base, _ = breakdown
    rows = [[column or "Group", "Rows", "Share"]]
    rows += [[spell(g), f"{n:,}", f"{n / sum(sizes.values()):.1%}"] for g, n in sizes.items()]
    if base is not None:
        rows[0] += ["Yes outcomes", "Base rate"] if base.is_share else ["Mean outcome"]
        for row, group in zip(rows[1:], sizes, strict=True):
            row += [base.counts[group]] * base.is_share + [cell(base.by_group[group], base.write)]
    return TextTable(rows)


def _notable(measured: Measured, reference: Hashable) -> list[Hashable]:
    """The groups that differ most surely from the reference, in their own order."""

    def closeness(group: Hashable) -> float:
        gap = measured.differences.get((reference, group))
        _, low, high = gap or measured.differences.get((group, reference), (0, np.inf, np.inf))
        return float(np.nan_to_num(min(-low, high), nan=np.inf))

    kept = sorted(measured.by_group, key=closeness)[:_MOST_GROUPS]
    return [group for group in measured.by_group if group in kept]


def _measure_blocks(measured: Measured, reference: Hashable, shown: list[Hashable]) -> list[Any]:
    is_selection = measured.name == "selection_rate"
    reference = measured.highest() if is_selection else reference
    against = f"{'Ratio to' if measured.ratios else 'Less'} {spell(reference)}"
    rows = [
        [measured.column or "Group", "Count", "Rate" if measured.ratios else "Mean", against, ""]
    ]
    for group in shown:
        contrast, flag = "", "too small" * (group in measured.small)
        if group != reference:
            gap = measured.against(reference, group)
            contrast = cell(gap, "{:.2f}".format if measured.ratios else format_number)
            if not gap.low <= bool(measured.ratios) <= gap.high and not np.isnan(gap.low):
                flag = "higher" if gap.low > bool(measured.ratios) else "lower"
            if is_selection and gap.value < FOUR_FIFTHS and group not in measured.small:
                flag = "under 4/5" if gap.high < FOUR_FIFTHS else "may be under 4/5"
        own = cell(measured.by_group[group], measured.write)
        rows.append([spell(group), measured.counts.get(group, ""), own, contrast, flag])
    small = listing(map(spell, measured.small), _MOST_GROUPS)
    return [TextTable(rows, (0, 4)), small and f"Too small to judge: {small}."]


def group_figure(measured: Measured, level: float) -> Figure:
    n_shown = min(len(measured.by_group), 2 * _MOST_GROUPS)
    caption = f"The {measured.title} by group. Bars that are far apart show a real gap."
    return Figure(measured.name, partial(plot_groups, measured, level), caption, 1 + 0.35 * n_shown)


def plot_groups(measured: Measured, level: float, ax: Any) -> Any:
    rates = measured.by_group
    shown = sorted(rates, key=lambda group: np.nan_to_num(rates[group].value, nan=np.inf))
    del shown[_MOST_GROUPS:-_MOST_GROUPS]
    labels = [name_group(g, measured.column) + " (small)" * (g in measured.small) for g in shown]
    ax = plot_intervals(ax, labels, {"": [rates[g] for g in shown]}, measured.name == "calibration")
    ax.set_xlabel(f"{measured.title}, with {100 * level:g}% intervals")
    if measured.is_share:
        ax.xaxis.set_major_formatter(lambda value, _: f"{100 * value:g}%")
    return ax


def plot_intervals(
    ax: Any, labels: list[str], series: Mapping[str, Sequence[Estimate]], reference: float = 0
) -> Any:
    """Draw a row of dots with intervals for each label. An open interval runs to the edge."""
    ax = get_axes(ax, size=(7.2, 1.6 + 0.2 * len(labels) * max(len(series), 2)))
    table = np.array(list(series.values())).reshape(len(series), len(labels), 3)
    finite = np.append(table[np.isfinite(table)], reference)
    margin = 0.06 * np.ptp(finite) or 1.0
    limits = (finite.min() - margin, finite.max() + margin)
    for index, name in enumerate(series):
        values, low, high = table[index].clip(*limits).T
        rows = np.arange(len(labels)) + 0.22 * (index - (len(series) - 1) / 2)
        ax.hlines(rows, low, high, color=f"C{index}")
        ax.plot(values, rows, "osD"[index], color=f"C{index}", markersize=5, label=name)
    ax.axvline(reference, color="0.6", linewidth=0.8, zorder=0)
    ax.set_yticks(range(len(labels)), list(map(tick_label, labels)))
    ax.set(xlim=limits, ylim=(max(len(labels), 1) - 0.5, -0.5))
    if any(series):
        ax.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=3, frameon=False, fontsize=8)
    return ax
