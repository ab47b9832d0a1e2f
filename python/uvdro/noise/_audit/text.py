"""An audit as plain text."""

import math
import textwrap
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from uvdro._results.formatting import format_table
from uvdro._utils.wording import count
from uvdro.noise._audit.rows import MAIN_MEASURES, MEASURE_TITLES, MODEL_TITLES, FeatureEffect, Gap
from uvdro.noise._results import wrap

if TYPE_CHECKING:
    from uvdro.noise._audit.result import Audit

_MAX_FEATURES = 8


def describe(audit: "Audit") -> str:
    return "\n\n".join(_sections(audit))


def main_measures(audit: "Audit") -> dict[bool, str]:
    """Return the measure that is attributed to features, for each model."""
    return {False: MAIN_MEASURES[False]} if audit.estimator else MAIN_MEASURES


def model_title(audit: "Audit", use_group: bool) -> str:
    return audit.estimator or MODEL_TITLES[use_group]


def leading_features(audit: "Audit") -> list[tuple[FeatureEffect, ...]]:
    """Return each noisy feature's effect on each model, largest first."""
    width = len(audit.feature_names)
    effects = (audit.features[j::width] for j in range(width if audit.features else 0))
    noisy = [both for both in effects if any(both[0].by_noise_source)]
    return sorted(noisy, key=lambda both: -sum(abs(e.by_noise_source.value) for e in both))


def _sections(audit: "Audit") -> Iterator[str]:
    first, second = audit.pair
    sizes = ", ".join(f"{g} ({n:,})" for g, n in zip(audit.groups, audit.group_sizes, strict=True))
    origin = (
        f"The noise comes from {audit.noise_source}."
        if audit.noise_source
        else "No noise information was given, so this shows the observed gaps and a sensitivity "
        "curve over assumed reliability."
    )
    model = f"{audit.estimator}, cross-validated," if audit.estimator else "Least squares"
    draws = "half-samples" if audit.estimator else "resamples"
    yield wrap(
        f"{model} on {count(len(audit.feature_names), 'feature')}. Groups: {sizes}. {origin} "
        f"Brackets are {100 * audit.confidence_level:g}% intervals from "
        f"{audit.n_resamples:,} {draws}."
    )
    yield (
        f"Gaps, {second} minus {first} (a positive residual is an underestimate)\n"
        + _gap_table(audit, [gap for gap in audit.gaps if gap.pair == audit.pair])
    )
    if len(audit.groups) > 2:
        yield "Largest size over all pairs of groups\n" + _gap_table(audit, audit.largest_gaps)
    if leading_features(audit):
        yield from _feature_tables(audit)
    if audit.sensitivity:
        yield _sensitivity_table(audit)
    if audit.decisions:
        yield str(audit.decisions)
    if audit.notes:
        yield "\n".join(["Notes", *(wrap(f"- {note}", "  ") for note in audit.notes)])


def _table(rows: list[list[str]]) -> str:
    return textwrap.indent(format_table(rows, words=range(len(rows[0]))), "  ")


def _gap_table(audit: "Audit", gaps: Sequence[Gap]) -> str:
    parts = ["observed", "at_zero_noise", "due_to_noise"][: 3 if gaps[0].due_to_noise else 1]
    tables: dict[bool, list[list[str]]] = {}
    for gap in gaps:
        header = [
            f"Model {model_title(audit, gap.use_group)}",
            *(p.replace("_", " ") for p in parts),
        ]
        row = [gap.title, *(f"{getattr(gap, part):.3g}" for part in parts)]
        tables.setdefault(gap.use_group, [header]).append(row)
    return "\n\n".join(map(_table, tables.values()))


def _feature_tables(audit: "Audit") -> Iterator[str]:
    features = leading_features(audit)
    for use_group, measure in main_measures(audit).items():
        observed = audit.gap(measure, use_group=use_group).observed.value
        rows = [["feature", "due to its noise", "change if measured exactly", "gap then"]]
        for both in features[:_MAX_FEATURES]:
            effect = both[use_group]
            estimates = f"{effect.by_noise_source:.3g}", f"{effect.change_if_exact:.3g}"
            remaining = f"{observed + effect.change_if_exact.value:.3g}"
            rows.append([effect.feature, *estimates, remaining])
        if len(features) > _MAX_FEATURES:
            rows.append([f"and {len(features) - _MAX_FEATURES} more", "", "", ""])
        title = f"By feature: {MEASURE_TITLES[measure]}, {model_title(audit, use_group)}"
        yield f"{title}\n{_table(rows)}"


def _sensitivity_table(audit: "Audit") -> str:
    curves = [
        [point for point in audit.sensitivity if point.measure == measure]
        for measure in main_measures(audit).values()
    ]
    rows = [["reliability", *["at zero noise", "due to noise"] * len(curves)]]
    if not audit.estimator:
        rows.insert(0, ["", "mean residual,", "without group", "group coefficient,", "with group"])
    span = 1 - curves[0][-1].reliability
    digits = max(3, 2 - math.floor(math.log10(span or 1)))
    for points in zip(*curves, strict=True):
        parts = [f"{value:.3g}" for p in points for value in (p.at_zero_noise, p.due_to_noise)]
        rows.append([f"{points[0].reliability:.{digits}f}", *parts])
    scope = "mean residual" if audit.estimator else "the data rule out values much below the last"
    title = f"If every feature had this reliability ({scope})"
    return f"{title}\n{_table(rows)}"
