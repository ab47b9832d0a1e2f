"""Comparisons."""

from typing import Any

MOVED: dict[str, str] = {
    "uvdro._compare.intervals.Interval": "uvdro._results.intervals:Estimate",
    "uvdro._compare.verdict.Mix": "uvdro._compare.scores:AlongMix",
}
UPGRADES: dict[str, Any] = {}
