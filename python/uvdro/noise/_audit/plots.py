"""An audit as plots."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from uvdro._utils.axes import get_axes, literal
from uvdro.noise._audit.rows import MAIN_MEASURES, MEASURE_TITLES, MODEL_TITLES
from uvdro.noise._audit.text import leading_features
from uvdro.noise._bootstrap import Estimate

if TYPE_CHECKING:
    from uvdro.noise._audit.result import Audit

_MAX_FEATURES = 12


def plot_gaps(audit: "Audit", ax: Any) -> Any:
    gaps = [gap for gap in audit.gaps if gap.pair == audit.pair and any(gap.observed)]
    labels = [f"{MEASURE_TITLES[gap.measure]}\n{MODEL_TITLES[gap.use_group]}" for gap in gaps]
    parts = ["observed", "at_zero_noise", "due_to_noise"] if audit.noise_source else ["observed"]
    series = {part.replace("_", " "): [getattr(gap, part) for gap in gaps] for part in parts}
    ax = _plot_intervals(ax, labels, series)
    ax.set_xlabel(f"{_gap_label(audit)}, with {100 * audit.confidence_level:g}% intervals")
    return ax


def plot_features(audit: "Audit", ax: Any) -> Any:
    features = leading_features(audit)[:_MAX_FEATURES]
    series = {
        _main_title(use_group): [both[use_group].by_noise_source for both in features]
        for use_group in MAIN_MEASURES
    }
    ax = _plot_intervals(ax, [literal(both[0].feature) for both in features], series)
    ax.set_xlabel(f"{_gap_label(audit)}, due to each feature's noise")
    return ax


def plot_sensitivity(audit: "Audit", ax: Any) -> Any:
    ax = get_axes(ax, size=(7.2, 4.2))
    for use_group, measure in MAIN_MEASURES.items():
        points = [point for point in audit.sensitivity if point.measure == measure]
        reliabilities = [point.reliability for point in points]
        ax.plot(
            reliabilities, [p.at_zero_noise for p in points], "o-", label=_main_title(use_group)
        )
    ax.axhline(0, color="0.6", linewidth=0.8)
    ax.xaxis.set_inverted(True)
    ax.set_xlabel("assumed reliability of the features (1 gives the observed gap)")
    ax.set_ylabel(f"{_gap_label(audit)},\nat zero noise")
    ax.legend()
    return ax


def _gap_label(audit: "Audit") -> str:
    return literal(f"gap, {audit.pair[1]} minus {audit.pair[0]}")


def _main_title(use_group: bool) -> str:
    return f"{MEASURE_TITLES[MAIN_MEASURES[use_group]]}, {MODEL_TITLES[use_group]}"


def _plot_intervals(ax: Any, labels: list[str], series: Mapping[str, Sequence[Estimate]]) -> Any:
    """Draw a row of dots with intervals for each label. An open interval runs to the edge."""
    ax = get_axes(ax, size=(7.2, 1.6 + 0.2 * len(labels) * max(len(series), 2)))
    table = np.array(list(series.values())).reshape(len(series), len(labels), 3)
    finite = np.append(table[np.isfinite(table)], 0.0)
    margin = 0.06 * np.ptp(finite) or 1.0
    limits = (finite.min() - margin, finite.max() + margin)
    for index, name in enumerate(series):
        values, low, high = table[index].clip(*limits).T
        rows = np.arange(len(labels)) + 0.22 * (index - (len(series) - 1) / 2)
        ax.hlines(rows, low, high, color=f"C{index}")
        ax.plot(values, rows, "osD"[index], color=f"C{index}", markersize=5, label=name)
    ax.axvline(0, color="0.6", linewidth=0.8, zorder=0)
    ax.set_yticks(range(len(labels)), labels)
    ax.set(xlim=limits, ylim=(max(len(labels), 1) - 0.5, -0.5))
    ax.legend(
        loc="lower right", bbox_to_anchor=(1, 1), ncols=len(series), frameon=False, fontsize="small"
    )
    return ax
