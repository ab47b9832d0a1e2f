"""An audit as plots."""

from typing import TYPE_CHECKING, Any

import numpy as np

from uvdro._results.axes import get_axes, literal
from uvdro.noise._audit.rows import MAIN_MEASURES, MEASURE_TITLES, MODEL_TITLES
from uvdro.noise._audit.text import leading_features, main_measures, model_title
from uvdro.noise._results import plot_intervals

if TYPE_CHECKING:
    from uvdro.noise._audit.result import Audit

_MAX_FEATURES = 12


def plot_gaps(audit: "Audit", ax: Any) -> Any:
    gaps = [gap for gap in audit.gaps if gap.pair == audit.pair and any(gap.observed)]
    labels = [g.title + ("" if audit.estimator else f"\n{MODEL_TITLES[g.use_group]}") for g in gaps]
    parts = ["observed", "at_zero_noise", "due_to_noise"] if audit.noise_source else ["observed"]
    series = {part.replace("_", " "): [getattr(gap, part) for gap in gaps] for part in parts}
    ax = plot_intervals(ax, labels, series)
    ax.set_xlabel(f"{_gap_label(audit)}, with {100 * audit.confidence_level:g}% intervals")
    return ax


def plot_features(audit: "Audit", ax: Any) -> Any:
    features = leading_features(audit)[:_MAX_FEATURES]
    series = {
        _main_title(audit, use_group): [both[use_group].by_noise_source for both in features]
        for use_group in main_measures(audit)
    }
    ax = plot_intervals(ax, [literal(both[0].feature) for both in features], series)
    ax.set_xlabel(f"{_gap_label(audit)}, due to each feature's noise")
    return ax


def plot_sensitivity(audit: "Audit", ax: Any) -> Any:
    ax = get_axes(ax, size=(7.2, 4.2))
    for use_group, measure in main_measures(audit).items():
        points = [point for point in audit.sensitivity if point.measure == measure]
        reliabilities = [point.reliability for point in points]
        ax.plot(
            reliabilities,
            [p.at_zero_noise for p in points],
            "o-",
            label=_main_title(audit, use_group),
        )
    ax.axhline(0, color="0.6", linewidth=0.8)
    ax.xaxis.set_inverted(True)
    ax.set_xlabel("assumed reliability of the features (1 gives the observed gap)")
    ax.set_ylabel(f"{_gap_label(audit)},\nat zero noise")
    ax.legend()
    return ax


def plot_curve(audit: "Audit", ax: Any) -> Any:
    ax = get_axes(ax, size=(7.2, 4.2))
    points = [point for point in audit.curve if point.measure == "residual_gap"]
    added, fitted, measured = np.array(
        [(p.added_noise, p.fitted, p.measured) for p in points], float
    ).T
    ax.plot(added, measured, "o", color="C0", label="refitted")
    ax.plot(added[added >= 0], fitted[added >= 0], color="C0", linewidth=1)
    ax.plot(added[added <= 0], fitted[added <= 0], "--", color="C1", label="extrapolated")
    if end := audit.gap().at_zero_noise:
        label = f"at zero noise, with its {100 * audit.confidence_level:g}% interval"
        bars = [[end.value - end.low], [end.high - end.value]]
        ax.errorbar(-1, end.value, bars, fmt="s", color="C1", capsize=3, label=label)
    ax.axhline(0, color="0.6", linewidth=0.8, zorder=0)
    ax.set_xlabel("added noise, in multiples of the stated noise (0 is the data as they are)")
    ax.set_ylabel(f"mean residual,\n{_gap_label(audit)}")
    ax.legend()
    return ax


def _gap_label(audit: "Audit") -> str:
    return literal(f"gap, {audit.pair[1]} minus {audit.pair[0]}")


def _main_title(audit: "Audit", use_group: bool) -> str:
    return f"{MEASURE_TITLES[MAIN_MEASURES[use_group]]}, {model_title(audit, use_group)}"
