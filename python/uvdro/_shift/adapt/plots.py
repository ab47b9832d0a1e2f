"""A change's three plots. Grey is as it was, and blue is new."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from uvdro._results import Figure, format_number
from uvdro._results.axes import tick_label
from uvdro._shift.adapt.drift import SMALL_EFFECT, FeatureShift

_OLD, _NEW = "0.7", "#0072B2"


def mix(shares: Sequence[tuple[str, float, float, float, float]]) -> Figure:
    def draw(ax: Any) -> None:
        training, new, low, high = 100 * np.transpose([share[1:] for share in shares])
        places = np.arange(len(shares))
        ax.barh(places - 0.19, training, 0.38, color=_OLD, label="Training")
        ax.barh(places + 0.19, new, 0.38, color=_NEW, label="New", xerr=[new - low, high - new])
        ax.legend(loc="upper left", bbox_to_anchor=(1.01, 1), frameon=False, fontsize="small")

    caption = "Each subpopulation's share, with a 95% interval for the new rows."
    return _bars("mix", draw, [share[0] for share in shares], "Share of rows (%)", caption)


def features(shifts: Sequence[FeatureShift]) -> Figure:
    def draw(ax: Any) -> None:
        effects = np.clip([shift.effect for shift in shifts], -100, 100)  # a constant's is infinite
        colors = [_NEW if shift.moved else _OLD for shift in shifts]
        bars = ax.barh(range(len(shifts)), effects, 0.6, color=colors)
        ax.bar_label(bars, [f"{s.effect:+z.2f}" for s in shifts], padding=3, fontsize="small")
        ax.axvline(0, color="black", linewidth=0.8)
        ax.set_xlim(np.array([-1.2, 1.2]) * max(*np.abs(effects), 0.5))

    axis = "Change in the mean (standard deviations)"
    caption = f"A grey bar is under {SMALL_EFFECT} deviations, or within chance."
    return _bars("features", draw, [shift.name for shift in shifts], axis, caption)


def loss(name: str, *losses: float) -> Figure:
    def draw(ax: Any) -> None:
        bars = ax.barh([0, 1], losses, 0.6, color=[_OLD, _NEW])
        ax.bar_label(bars, [format_number(value) for value in losses], padding=3, fontsize="small")
        ax.margins(x=0.1)

    caption = "On the rows with an outcome, each held out in turn."
    return _bars("loss", draw, ["Before", "After"], name.capitalize(), caption)


def _bars(
    kind: str, draw: Callable[[Any], None], labels: Sequence[str], axis: str, caption: str
) -> Figure:
    def draw_with_labels(ax: Any) -> None:
        draw(ax)
        ax.set_yticks(range(len(labels)), [tick_label(label) for label in labels])
        ax.set(ylim=(len(labels) - 0.5, -0.5), xlabel=axis)
        ax.tick_params(axis="y", length=0)
        ax.spines[["top", "right"]].set_visible(False)

    return Figure(kind, draw_with_labels, caption, height=1.0 + 0.36 * len(labels))
