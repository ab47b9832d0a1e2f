"""The one layout of an audit: its findings, who is in it, and then each measure by group."""

from collections.abc import Hashable, Sequence
from functools import partial
from typing import Any

import numpy as np

from uvdro._inputs.groups import spell
from uvdro._results import Estimate, Figure, Section, Summary, TextTable
from uvdro._results.axes import plot_intervals
from uvdro._results.pairs import Pair
from uvdro._utils.messages import listing
from uvdro.noise._gaps.findings import MEANINGS, Measured, find_gaps, name_group, state_findings

_MOST_GROUPS = 12  # of one column, in a terminal's table or at each end of a plot
_CAVEATS = [
    "A gap is not its cause, nor proof of discrimination. Where groups differ in their outcomes, "
    "a model that makes errors cannot be equal for them by every measure.",
    "The four-fifths rule is a screen, and presumes that yes is the favourable decision.",
    "Error rates describe only those with an outcome, and may look too good on training rows.",
]


def lay_out(
    measures: Sequence[Measured],
    pair: Pair | None,
    level: float,
    notes: Sequence[str],
    introduction: str = "",
    noise: tuple[Sequence[str], Sequence[Section]] = ((), ()),
) -> Summary:
    """The first of `measures` holds `pair`. `noise` has findings and sections, which go last."""
    judged = [m for m in measures if m.name in MEANINGS]
    judged = [m for m in judged if not np.isnan(list(m.by_group.values()))[:, 0].all()]
    searched = [m for m in judged if pair is None or m.column == measures[0].column]
    found = find_gaps(searched, pair, level)
    findings = list(state_findings(found, searched, pair)) if judged else []
    findings += noise[0] if found or not judged else ()
    leading = [found[0].measured] if found else searched[:1]
    introduction += f" Brackets are {100 * level:g}% intervals, which hold for all groups at once."
    sections = [Section("", [introduction.strip(), *(group_figure(m, level) for m in leading)])]

    measures, in_full = sorted(measures, key=lambda m: m.column.count(" & ")), []
    bases = {m.column: m for m in measures[::-1]}  # an outcome comes before the errors in it
    sections.append(Section("Who is compared", [*map(_size_table, bases.values())][::-1]))
    for name in dict.fromkeys(m.name for m in judged):
        title, blocks = name.replace("_", " ").capitalize(), [f"{MEANINGS[name]}."]
        for measured in (m for m in measures if m.name == name):
            blocks += _measure_table(measured, pair, _MOST_GROUPS)
            if (n_groups := len(measured.sizes)) > _MOST_GROUPS:
                blocks.append(f"These are the {_MOST_GROUPS} of {n_groups} that differ most.")
                in_full += [title, *_measure_table(measured, pair, n_groups)]
        sections.append(Section(title, blocks))
    caveats = _CAVEATS if any(measured.ratios for measured in judged) else _CAVEATS[::2]
    sections += [*noise[1], Section("Notes", [list(notes)]), Section("Every group", in_full, True)]
    sections += [Section("What this does not mean", [caveats], True)]
    return Summary("Gaps between groups", findings, sections, {"findings": findings})


def _size_table(base: Measured) -> TextTable:
    rows, total = [[base.column or "Group", "Rows", "Share"]], sum(base.sizes.values())
    rows += [[spell(group), f"{n:,}", f"{n / total:.1%}"] for group, n in base.sizes.items()]
    if base.by_group and base.name not in MEANINGS:
        rows[0] += ["Yes outcomes", "Base rate"] if base.is_share else ["Mean outcome"]
        for row, (group, mean) in zip(rows[1:], base.by_group.items(), strict=True):
            row += [base.tally(group)] * base.is_share + [mean.written(base.write)]
    return TextTable(rows)


def _measure_table(measured: Measured, pair: Pair | None, n_shown: int) -> list[Any]:
    """The groups that differ most surely from a reference, in their own order."""
    sizes, is_rate = measured.sizes, bool(measured.ratios)
    reference = pair[0] if pair and pair[0] in sizes else max(sizes, key=sizes.__getitem__)
    reference = measured.highest() if measured.name == "selection_rate" else reference

    def closeness(group: Hashable) -> float:
        gap = measured.differences.get((reference, group), Estimate(0, np.inf, np.inf))
        _, low, high = measured.differences.get((group, reference), gap)
        return float(np.nan_to_num(min(-low, high), nan=np.inf))

    against = f"{'Ratio to' if is_rate else 'Less'} {spell(reference)}"
    rows = [[measured.column or "Group", "Count", "Rate" if is_rate else "Mean", against, ""]]
    for group in filter(sorted(sizes, key=closeness)[:n_shown].__contains__, sizes):
        own = measured.by_group[group].written(measured.write)
        row = [spell(group), measured.tally(group), own]
        if group != reference:
            gap = measured.against(reference, group)
            row += [f"{gap:.2f}" if is_rate else f"{gap}", measured.flag(reference, group)]
        rows.append([*row, "", ""][:5])
    small = listing(map(spell, measured.small), _MOST_GROUPS)
    return [TextTable(rows, (0, 4)), small and f"Too small to judge: {small}."]


def group_figure(measured: Measured, level: float) -> Figure:
    n_shown = min(len(measured.by_group), 2 * _MOST_GROUPS)
    caption = f"The {measured.title} by group. Bars that are far apart show a real gap."
    return Figure(measured.name, partial(_plot, measured, level), caption, 1 + 0.35 * n_shown)


def _plot(measured: Measured, level: float, ax: Any) -> None:
    rates = measured.by_group
    shown = sorted(rates, key=lambda group: np.nan_to_num(rates[group].value, nan=np.inf))
    del shown[_MOST_GROUPS:-_MOST_GROUPS]
    labels = [name_group(g, measured.column) + " (small)" * (g in measured.small) for g in shown]
    plot_intervals(ax, labels, {"": [rates[g] for g in shown]}, measured.name == "calibration")
    ax.set_xlabel(f"{measured.title}, with {100 * level:g}% intervals")
    if measured.is_share:
        ax.xaxis.set_major_formatter(lambda value, _: f"{100 * value:g}%")
