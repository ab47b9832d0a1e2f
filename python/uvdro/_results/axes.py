"""What all plots share."""

from __future__ import annotations

import textwrap
from collections.abc import Callable, Iterable, Mapping, Sequence, Sized
from typing import TYPE_CHECKING, Any

import numpy as np

from uvdro._results.formatting import format_number
from uvdro._results.intervals import Estimate
from uvdro._utils.optional import require
from uvdro._utils.typing import FloatArray

if TYPE_CHECKING:
    from matplotlib.axes import Axes

WIDTH = 7  # inches
GREY, BLUE = "0.7", "#0072B2"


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
    ax: Axes,
    labels: Sequence[str],
    series: Mapping[str, Sequence[Estimate]],
    reference: float | None = 0,
    colours: Sequence[str] = ("C0", "C1", "C2"),
) -> None:
    """Draw a row of dots with intervals for each label. An open interval runs to the edge."""
    table = np.array(list(series.values())).reshape(len(series), len(labels), 3)
    finite = np.append(table[np.isfinite(table)], [] if reference is None else reference)
    margin = 0.06 * np.ptp(finite) or 1.0
    limits = ax.set_xlim(finite.min() - margin, finite.max() + margin)
    for k, (name, rows) in enumerate(zip(series, _places(labels, series), strict=True)):
        values, low, high = table[k].clip(*limits).T
        ax.hlines(rows, low, high, color=colours[k])
        ax.plot(values, rows, "osD"[k % 3], color=colours[k], markersize=5, label=name)
    if reference is not None:
        ax.axvline(reference, color="0.6", linewidth=0.8, zorder=0)
    _label_rows(ax, labels, series)


def plot_bars(
    ax: Axes,
    labels: Sequence[str],
    series: Mapping[str, Any],
    write: Callable[[float], str] = format_number,
    colours: Sequence[str] | None = None,
) -> None:
    """Draw a row of bars for each label, from numbers or estimates. Of two, the first is grey."""
    for name, rows in zip(series, _places(labels, series), strict=True):
        values, *ends = np.reshape(series[name], (len(labels), -1)).T
        colour = colours or (BLUE if name == [*series][-1] else GREY)
        errors = np.abs(ends - values) if ends else None
        bars = ax.barh(rows, values, 0.7 / len(series), xerr=errors, color=colour, label=name)
        ax.bar_label(bars, list(map(write, values)), padding=3, fontsize="small")
    ax.margins(x=0.12)
    _label_rows(ax, labels, series)


def _places(labels: Sized, series: Sized) -> FloatArray:
    """Each series' height in each label's row."""
    offsets = (np.arange(len(series)) - (len(series) - 1) / 2) * 0.7 / len(series)
    return np.add.outer(offsets, np.arange(len(labels)))


def _label_rows(ax: Axes, labels: Sequence[str], names: Iterable[str]) -> None:
    ax.set_yticks(range(len(labels)), list(map(tick_label, labels)))
    ax.set_ylim(max(len(labels), 1) - 0.5, -0.5)
    ax.tick_params(axis="y", length=0)
    ax.spines[["top", "right"]].set_visible(False)
    if any(names):
        ax.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=3, frameon=False, fontsize=8)
