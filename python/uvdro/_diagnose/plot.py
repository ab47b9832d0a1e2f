"""Each group's size against its loss."""

import math
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

from uvdro._diagnose.findings import Finding
from uvdro._results.axes import literal

_COLOURS = {
    "biased": "#c23b22",
    "overconfident": "#b36b00",
    "noisy": "#2f6db3",
    "unsure": "#6b7280",
}


def draw_groups(
    findings: Sequence[Finding], detectable: Mapping[float, float], loss_name: str, ax: Any
) -> None:
    from matplotlib.ticker import LogLocator, NullFormatter

    limits = [ratio for share, ratio in detectable.items() if share >= 0.02 and ratio < math.inf]
    ends = [min(f.ratio.high, 3 * f.ratio.value) for f in findings if f.ratio.value < math.inf]
    top = 1.15 * max([2, *ends, *limits[:1]])
    left = min([0.008, *(0.6 * finding.share for finding in findings)])
    floor = [min(ratio, top) for ratio in detectable.values()]
    shares = [min(left, *detectable), *detectable, 1]
    ax.fill_between(shares, 1, [top, *floor, floor[-1]], color="#eceef1", linewidth=0)
    ax.axhline(1, color="#6b7280", linewidth=0.8)

    for rank, finding in enumerate(findings, 1):
        value, low, high = (min(part, top / 1.08) for part in finding.ratio)
        colour = _COLOURS[finding.kind]
        label = literal(textwrap.fill(f"{rank}. {finding.name}", 36, max_lines=3))
        ax.vlines(finding.share, low, high, color=colour, linewidth=1.2)
        ax.plot(finding.share, value, "o", color=colour, markersize=12, mec="white", label=label)
        place = {"ha": "center", "va": "center_baseline", "color": "white", "size": 7.5}
        ax.text(finding.share, value, str(rank), weight="bold", **place)
    if findings:
        kinds = dict.fromkeys(finding.kind for finding in findings)
        for k, kind in enumerate(kinds):
            place = {"ha": "right", "va": "top", "size": 9, "transform": ax.transAxes}
            ax.text(0.98, 0.98 - 0.06 * k, kind, color=_COLOURS[kind], weight="bold", **place)
        ax.legend(
            loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize=8, markerscale=0.6
        )

    ax.set(xscale="log", yscale="log", xlim=(left, 0.8), ylim=(0.9, top))
    ax.set(xlabel="share of the rows", ylabel=f"{loss_name}, times the rest's")
    steps = (1, 1.5, 2, 3, 5, 7) if top < 12 else (1, 2, 5) if top < 1000 else (1,)
    ax.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if left > 0.002 else (1,)))
    ax.yaxis.set_major_locator(LogLocator(subs=steps))
    ax.xaxis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
    ax.yaxis.set_major_formatter(lambda ratio, _: f"{ratio:g}")
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_minor_formatter(NullFormatter())
    ax.spines[["top", "right"]].set_visible(False)
