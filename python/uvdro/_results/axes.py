"""What all plots share."""

from __future__ import annotations

import textwrap
from typing import TYPE_CHECKING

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
