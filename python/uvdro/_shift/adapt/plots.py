"""A change's three plots. Grey is as it was, and blue is new."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from uvdro._results import format_number
from uvdro._results.axes import tick_label
from uvdro._shift.adapt.drift import FeatureShift

_OLD, _NEW = "0.7", "#0072B2"
_MAX_EFFECT = 10  # a constant that became another moved infinitely far


def height(n_bars: int) -> float:
    """In inches."""
    return 1.0 + 0.36 * n_bars


def mix(shares: Sequence[tuple[str, float, float, float, float]], ax: Any) -> None:
    names = [share[0] for share in shares]
    training, new, low, high = 100 * np.transpose([share[1:] for share in shares])
    places = np.arange(len(names))
    ax.barh(places - 0.19, training, 0.38, color=_OLD, label="Training")
    ax.barh(places + 0.19, new, 0.38, color=_NEW, label="New", xerr=[new - low, high - new])
    ax.legend(loc="upper left", bbox_to_anchor=(1.01, 1), frameon=False, fontsize="small")
    _finish(ax, names, "Share of rows (%)")


def features(shifts: Sequence[FeatureShift], ax: Any) -> None:
    effects = np.clip([shift.effect for shift in shifts], -_MAX_EFFECT, _MAX_EFFECT)
    bars = ax.barh(
        range(len(shifts)), effects, 0.6, color=[_NEW if s.moved else _OLD for s in shifts]
    )
    ax.bar_label(bars, [f"{shift.effect:+z.2f}" for shift in shifts], padding=3, fontsize="small")
    ax.axvline(0, color="black", linewidth=0.8)
    reach = 1.2 * max(np.abs(effects).max(), 0.5)
    ax.set_xlim(-reach, reach)
    _finish(ax, [shift.name for shift in shifts], "Change in the mean (standard deviations)")


def loss(name: str, before: float, after: float, ax: Any) -> None:
    bars = ax.barh([0, 1], [before, after], 0.6, color=[_OLD, _NEW])
    ax.bar_label(bars, [format_number(before), format_number(after)], padding=3, fontsize="small")
    ax.margins(x=0.1)
    _finish(ax, ["Before", "After"], name.capitalize())


def _finish(ax: Any, labels: Sequence[str], title: str) -> None:
    ax.set_yticks(range(len(labels)), [tick_label(label) for label in labels])
    ax.set(ylim=(len(labels) - 0.5, -0.5), xlabel=title)
    ax.tick_params(axis="y", length=0)
    ax.spines[["top", "right"]].set_visible(False)
