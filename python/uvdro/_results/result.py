"""The views that every result has."""

import json
from typing import Any

from uvdro._results.axes import WIDTH, get_axes
from uvdro._results.formatting import as_record, jsonable
from uvdro._results.intervals import Estimate
from uvdro._results.render import as_fragment, as_page, as_text
from uvdro._results.summary import Summary
from uvdro._utils.messages import InputError
from uvdro._utils.optional import require
from uvdro._utils.validation import check_choice


class Result:
    """A base for results. A dataclass must pass ``repr=False``."""

    __slots__ = ()

    def _summarize(self) -> Summary:
        raise NotImplementedError

    def __repr__(self) -> str:
        return as_text(self._summarize())

    def _repr_html_(self) -> str:
        return as_fragment(self._summarize())

    def to_html(self) -> str:
        """Give a self-contained page, with plots if matplotlib is installed."""
        return as_page(self._summarize())

    def to_dict(self) -> dict[str, Any]:
        """Give the figures and the tables as values that strict JSON can hold."""
        summary = self._summarize()
        return dict(jsonable({**summary.values, **summary.frames}))

    def to_json(self, *, indent: int | None = 2) -> str:
        """Give `to_dict` as text."""
        return json.dumps(self.to_dict(), indent=indent)

    def to_frame(self, table: str | None = None) -> Any:
        """Give the named table, or the main one, as a pandas DataFrame."""
        frames = self._summarize().frames
        table = next(iter(frames)) if table is None else table
        check_choice(table, "table", list(frames))
        pandas = require("pandas", extra="pandas", purpose="to_frame")
        return pandas.DataFrame(list(map(_flatten, frames[table])))

    def plot(self, kind: str | None = None, *, ax: Any = None) -> Any:
        """Draw the named plot, or the main one, on `ax` or a new figure, and return the axes."""
        summary = self._summarize()
        if not summary.figures:
            raise InputError(f"There is nothing to plot. {' '.join(summary.findings)}")
        kind = next(iter(summary.figures)) if kind is None else kind
        check_choice(kind, "kind", list(summary.figures))
        ax = get_axes(ax, size=(WIDTH, summary.figures[kind].height))
        summary.figures[kind].draw(ax)
        return ax


def _flatten(row: Any) -> dict[str, Any]:
    """An estimate takes three columns, and a pair of groups two."""
    flat: dict[str, Any] = {}
    for name, value in as_record(row).items():
        if isinstance(value, Estimate):
            flat |= value.columns(name)
        elif name == "pair" and value is not None:
            flat |= {"first": value[0], "second": value[1]}
        elif value is not None:
            flat[name] = value
    return flat


def summary_of(result: Result) -> Summary:
    """For a command that adds to a result's page."""
    return result._summarize()
