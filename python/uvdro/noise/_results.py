"""What the results share: their forms as JSON, DataFrames, text and plots."""

import json
import textwrap
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import MISSING
from typing import TYPE_CHECKING, Any

import numpy as np

from uvdro._results.axes import get_axes
from uvdro._results.formatting import jsonable
from uvdro._utils.optional import require
from uvdro.noise._bootstrap import Estimate
from uvdro.noise._inputs import listed


class JsonResult:
    """A result that converts what `_content` returns."""

    __slots__ = ()

    if not TYPE_CHECKING:

        def __getattr__(self, name):
            """Give a field that is newer than a pickle its default."""
            field = self.__dataclass_fields__.get(name)
            if field is None or field.default is MISSING:
                return object.__getattribute__(self, name)
            return field.default

    def _content(self) -> dict[str, Any]:
        raise NotImplementedError

    def to_dict(self) -> dict[str, Any]:
        """Return the result as plain JSON values, with None for an interval's open end."""
        return dict(jsonable(self._content()))

    def to_json(self, *, indent: int | None = 2) -> str:
        """Return `to_dict` as JSON text, indented as by `json.dumps`."""
        return json.dumps(self.to_dict(), indent=indent, allow_nan=False)


def wrap(text: str, indent: str = "") -> str:
    return textwrap.fill(text, width=100, subsequent_indent=indent)


def small_groups_note(labels: Sequence[Hashable], lead: str = "") -> str:
    return f"{lead}Too small to judge: {listed(labels, 20)}." if labels else ""


def plot_intervals(
    ax: Any,
    labels: list[str],
    series: Mapping[str, Sequence[Estimate]],
    *,
    reference: float = 0.0,
    legend: bool = True,
) -> Any:
    """Draw a row of dots with intervals for each label. An open interval runs to the edge."""
    ax = get_axes(ax, size=(7.2, 1.6 + 0.2 * len(labels) * max(len(series), 2)))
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
    ax.set_yticks(range(len(labels)), labels)
    ax.set(xlim=limits, ylim=(max(len(labels), 1) - 0.5, -0.5))
    if legend:
        above: dict[str, Any] = {
            "loc": "lower right",
            "bbox_to_anchor": (1, 1),
            "ncols": len(series),
        }
        ax.legend(**above, frameon=False, fontsize="small")
    return ax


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
