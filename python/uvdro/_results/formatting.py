"""Numbers and tables as text, and any value as strict JSON."""

import math
import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np
from tabulate import tabulate


def format_number(value: float, digits: int = 3) -> str:
    """As a person writes it: 0.0000363, 1.50 or 12,300, with an exponent only for the extremes."""
    if not math.isfinite(value) or value == 0:
        return "" if math.isnan(value) else f"{value:z.0f}"
    exponent = int(f"{value:.{digits - 1}e}".partition("e")[2])
    if not -9 <= exponent < 15:
        return f"{value:.{digits - 1}e}"
    return f"{value:,.{max(digits - 1 - exponent, 0)}f}"


def format_share(share: float) -> str:
    """To two digits, but so that nearly all is not written as all."""
    return format_number(100 * share, 3 if share >= 0.995 else 2).removesuffix(".0") + "%"


def format_table(
    rows: Sequence[Sequence[str]], *, words: Collection[int] = (0,), style: str = "plain"
) -> str:
    """Align cells under the first row: the columns in `words` to the left, numbers to the right.

    `style` is one of tabulate's formats: "plain", "pipe" for Markdown, or "html", which escapes.
    """
    if style == "pipe":
        rows = [[cell.replace("|", r"\|") for cell in row] for row in rows]
    header, *body = rows
    sides = ["left" if j in words else "right" for j in range(len(header))] if body else None
    return str(tabulate(body, header, style, disable_numparse=True, colalign=sides))


def as_record(row: Any) -> Any:
    """A named tuple's or a dataclass's fields by name; anything else as it is."""
    if is_dataclass(row) and not isinstance(row, type):
        return {field.name: getattr(row, field.name) for field in fields(row)}
    return row._asdict() if hasattr(row, "_asdict") else row


def jsonable(value: Any) -> Any:
    """Convert to what strict JSON holds: null for a number that is not finite, text for a label."""
    if type(value) in (str, bool, int):
        return value
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    value = value.to_dict() if hasattr(value, "_summarize") else as_record(value)
    if isinstance(value, Mapping):
        return {str(key): jsonable(entry) for key, entry in value.items()}
    if isinstance(value, Sequence | Iterator) and not isinstance(value, str | bytes):
        return [jsonable(entry) for entry in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value if value is None or isinstance(value, str | int) else str(value)
