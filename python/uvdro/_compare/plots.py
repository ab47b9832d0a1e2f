"""A comparison's two plots. A method keeps its colour in both."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from uvdro._compare.scores import TITLES, AlongMix, MethodScores
from uvdro._results.axes import plot_intervals, tick_label

_PALETTE = ("black", "#0072B2", "#999999", "#E69F00", "#CC79A7", "#56B4E9", "#D55E00", "#8C6D31")
_COLOURS, _SET_TO_MIX = dict(zip(TITLES, _PALETTE, strict=True)), "#009E73"
_MAX_GROUPS = 12

MIX_TITLES = {
    "plain": TITLES["plain"],
    "robust": "ShiftRobust, worst mix",
    "set_to_mix": "ShiftRobust, set to the mix",
}


def groups_height(n_groups: int, n_methods: int) -> float:
    """In inches."""
    return max(2.8, 1.2 + min(n_groups, _MAX_GROUPS) * (0.3 + 0.09 * n_methods))


def group_losses(
    scores: dict[str, MethodScores], groups: Sequence[str], loss: str, ax: Any
) -> None:
    """The groups that are hardest for either model come first."""
    hardest = np.maximum(scores["plain"].group_losses, scores["robust"].group_losses)[:, 0]
    shown = np.argsort(-hardest)[:_MAX_GROUPS]
    series = {TITLES[name]: [each.group_losses[k] for k in shown] for name, each in scores.items()}
    plot_intervals(ax, [groups[k] for k in shown], series, None, [_COLOURS[k] for k in scores])
    some = f", in the {len(shown)} hardest of {len(groups)} groups" * (len(shown) < len(groups))
    ax.set_xlabel(f"Held-out {loss}, with 95% interval{some}")


def mix_losses(mix: AlongMix, loss: str, ax: Any) -> None:
    for name in ("plain", "robust"):
        ax.plot([0, 1], mix.ends[name], color=_COLOURS[name], linewidth=2.2, label=MIX_TITLES[name])
    if mix.curve:
        style = {"color": _SET_TO_MIX, "linewidth": 2.2, "markersize": 4, "clip_on": False}
        ax.plot(*np.transpose(mix.curve), "o-", label=MIX_TITLES["set_to_mix"], **style)
    marks = [("Today", mix.share), ("Break-even", mix.break_even or 0.0)]
    for k, (name, share) in enumerate(mark for mark in marks if mark[1]):
        ax.axvline(share, ymax=0.98 - k / 12, color="0.6", linestyle=":", zorder=0)
        style = {"va": "top", "ha": "left" if share < 0.75 else "right", "color": "0.3"}
        place = {"xycoords": ax.get_xaxis_transform(), "fontsize": "small"}
        ax.annotate(f" {name}: {share:.0%} ", (share, 0.98 - k / 12), **style, **place)
    label = f"Share of rows in the group “{tick_label(mix.group, 30)}”"
    ax.set(xlim=(0, 1), ylim=(0, 1.1 * ax.get_ylim()[1]), xlabel=label, ylabel=f"Held-out {loss}")
    ax.xaxis.set_major_formatter("{x:.0%}")
    ax.spines[["top", "right"]].set_visible(False)
    ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3, frameon=False, fontsize="small")
