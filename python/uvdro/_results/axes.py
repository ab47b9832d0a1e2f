"""What all plots share."""

from __future__ import annotations

import textwrap
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from uvdro._results.intervals import Estimate
from uvdro._utils.optional import require

if TYPE_CHECKING:
    from matplotlib.axes import Axes

WIDTH = 7  # inches


def get_axes(ax: Axes | None, *, size: tuple[float, float] | None = None) -> Axes:
    """Return `ax`, or the axes of a new figure."""
    if ax is not None:
        return ax
    pyplot = require("matplotlib.pyplot", extra="plot", purpose="Plotting")
    created: Axes = pyplot.subplots(figsize=size, layout="constrained")[1]
    return created


def literal(text: object) -> str:
    """Keep matplotlib from reading a label such as "$10k-$20k" as mathematics."""
    return str(text).replace("$", r"\$")


def tick_label(text: object, width: int = 26) -> str:
    """At most two lines. A long label keeps both its ends, either of which may tell it apart."""
    lines = textwrap.wrap(str(text), width)
    if len(lines) > 2:
        lines = [lines[0], "..." + " ".join(lines)[3 - width :]]
    return literal("\n".join(lines))


def plot_intervals(
    ax: Axes, labels: Sequence[str], series: Mapping[str, Sequence[Estimate]], reference: float = 0
) -> None:
    """Draw a row of dots with intervals for each label. An open interval runs to the edge."""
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
