"""A comparison's two plots. A method keeps its colour in both."""

import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np

from uvdro._compare.scores import TITLES, MethodScores
from uvdro._compare.verdict import Mix
from uvdro._results.axes import get_axes, literal

_PALETTE = ("black", "#0072B2", "#56B4E9", "#E69F00", "#CC79A7", "#009E73", "#D55E00")
_COLOURS = dict(zip(TITLES, _PALETTE, strict=True))
_MAX_GROUPS = 12


def groups_height(n_groups: int, n_methods: int) -> float:
    """In inches."""
    return max(2.8, 0.9 + min(n_groups, _MAX_GROUPS) * (0.3 + 0.09 * n_methods))


def group_losses(scores: dict[str, MethodScores], groups: Sequence[str], loss: str, ax: Any) -> Any:
    """The groups that are hardest for either model come first."""
    ax = get_axes(ax, size=(7, groups_height(len(groups), len(scores))))
    intervals = {name: np.array(found.group_losses) for name, found in scores.items()}
    shown = np.argsort(-np.maximum(intervals["plain"], intervals["robust"])[:, 0])[:_MAX_GROUPS]
    places = np.arange(len(shown))
    for name, offset in zip(scores, np.linspace(-0.4, 0.4, len(scores) + 2)[1:-1], strict=True):
        value, low, high = intervals[name][shown].T
        errors = [value - low, high - value]
        ax.errorbar(value, places + offset, xerr=errors, fmt="o", markersize=4, **_style(name))
    ax.set_yticks(places, [_label(groups[k], 22) for k in shown])
    ax.set(ylim=(len(shown) - 0.5, -0.5), xlabel=f"Held-out {loss}, with 95% interval")
    if len(shown) < len(groups):
        ax.set_title(f"The {len(shown)} hardest of {len(groups)} groups")
    for place in places[1:]:
        ax.axhline(place - 0.5, color="0.88", linewidth=0.8)
    ax.tick_params(axis="y", length=0)
    return _finish(ax)


def shifting_mix(mix: Mix, loss: str, ax: Any) -> Any:
    ax = get_axes(ax, size=(7, 3.6))
    for name, ends in mix.ends.items():
        ax.plot([0, 100], ends, **_style(name))
    ax.axvline(100 * mix.share, color="0.5", linestyle=":", label=f"Today: {mix.share:.0%}")
    if share := mix.break_even:
        ax.axvline(100 * share, color="0.5", linestyle="--", label=f"Break-even: {share:.0%}")
    label = f"Share of rows (%) in the group {_label(mix.group, 30)}"
    ax.set(xlim=(0, 100), xlabel=label, ylabel=f"Average {loss}")
    return _finish(ax)


def _style(name: str) -> dict[str, Any]:
    is_main = name in ("plain", "robust")
    emphasis = {"linewidth": 2.2, "zorder": 3} if is_main else {"linewidth": 1}
    return {"color": _COLOURS[name], "label": TITLES[name], **emphasis}


def _label(group: str, width: int) -> str:
    return literal(textwrap.fill(group, width, max_lines=2, placeholder="..."))


def _finish(ax: Any) -> Any:
    ax.spines[["top", "right"]].set_visible(False)
    ax.legend(loc="upper left", bbox_to_anchor=(1.01, 1), frameon=False, fontsize="small")
    return ax
