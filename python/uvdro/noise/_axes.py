"""What the plots share."""

from typing import Any

from uvdro._optional import require


def get_axes(ax: Any, *, height: float = 4.2) -> Any:
    """Return `ax`, or the axes of a new figure."""
    if ax is not None:
        return ax
    pyplot = require("matplotlib.pyplot", extra="plot", purpose="Plotting")
    return pyplot.subplots(figsize=(7.2, height), layout="constrained")[1]


def literal(text: object) -> str:
    """Keep matplotlib from reading a label such as "$10k-$20k" as mathematics."""
    return str(text).replace("$", r"\$")
