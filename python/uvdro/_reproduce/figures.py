"""Charts of sweeps. A method keeps its colour in all of them."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from uvdro._reproduce.report import Mean
from uvdro._reproduce.summaries import Metric
from uvdro._reproduce.sweep import Sweep
from uvdro._results.axes import GREY, plot_bars

_COLOURS = {
    "ERM": "black",
    "ERM with L2": "0.55",
    "Baseline DRO": "#CC79A7",
    "Covariate-shift DRO": "#E69F00",
    "Oracle": "#0072B2",
    "Simulated notes": "#009E73",
    "c drawn from x": "#009E73",
}
_CONTROL_COLOUR = "#D55E00"
_LINE_STYLES = {"AdaGrad": ":", "exact": "--"}


def _style(name: str) -> dict[str, str]:
    annotation, _, way = name.partition(", ")
    colour = _COLOURS.get(annotation, _CONTROL_COLOUR)
    return {"color": colour, "linestyle": _LINE_STYLES.get(way, "-")}


def draw_means(ax: Any, x: Sequence[float], means: Sequence[Mean], **style: Any) -> None:
    """A line through the means, in a band of their intervals."""
    values, lows, highs = np.transpose([mean.estimate for mean in means])
    (line,) = ax.plot(x, values, marker="o", markersize=3, **style)
    ax.fill_between(x, lows, highs, color=line.get_color(), alpha=0.12, lw=0)
    ax.spines[["top", "right"]].set_visible(False)


def draw_sweep(figure: Any, sweep: Sweep, metrics: Sequence[Metric], varied: str) -> None:
    """A panel for each metric, with every tuned method against the share."""
    figure.set_size_inches(10, 3.8)
    for ax, metric in zip(figure.subplots(1, len(metrics)), metrics, strict=True):
        for name in sweep.names:
            means = [metric.mean(sweep, name, s, tuned=True) for s in sweep.shares]
            draw_means(ax, sweep.shares, means, label=name, **_style(name))
        ax.set(xlabel=varied, ylabel=metric.title)
    figure.legend(*ax.get_legend_handles_labels(), loc="outside right center", frameon=False)


def draw_bars(
    ax: Any, sweep: Sweep, share: float, metric: Metric, labels: Mapping[str, str]
) -> None:
    """A bar for each tuned method that `labels` names, from the top down."""
    means = [metric.mean(sweep, name, share, tuned=True).estimate for name in labels]
    colours = [_style(name)["color"] if "," in name else GREY for name in labels]
    plot_bars(ax, [*labels.values()], {"": means}, f"{{:.{metric.decimals}f}}".format, colours)
