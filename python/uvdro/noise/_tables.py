"""Rows of results as text, JSON values and DataFrames."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from uvdro._utils.optional import require
from uvdro.noise._bootstrap import Estimate


def format_estimate(estimate: Estimate | None) -> str:
    if estimate is None:
        return ""
    if not any(estimate):
        return "0"
    return f"{estimate.value:.3g} [{estimate.low:.3g}, {estimate.high:.3g}]"


def format_table(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def jsonable(value: Any) -> Any:
    """Convert to what strict JSON can hold: null for an infinite end, text for an exotic label."""
    if isinstance(value, Estimate):
        value = value._asdict()
    if isinstance(value, Mapping):
        return {str(key): jsonable(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        return [jsonable(entry) for entry in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if value is None or isinstance(value, str | int) else str(value)


def data_frame(records: Sequence[Mapping[str, Any]]) -> Any:
    """Build a DataFrame in which an estimate takes three columns and a pair two."""
    pandas = require("pandas", extra="pandas", purpose="to_frame")
    return pandas.DataFrame([_flatten(record) for record in records])


def _flatten(record: Mapping[str, Any]) -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for name, value in record.items():
        if isinstance(value, Estimate):
            flat |= {name: value.value, f"{name}_low": value.low, f"{name}_high": value.high}
        elif name == "pair" and value is not None:
            flat |= {"first": value[0], "second": value[1]}
        elif value is not None:
            flat[name] = value
    return flat
