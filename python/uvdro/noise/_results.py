"""What the results share: their forms as JSON and as DataFrames."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from uvdro._utils.formatting import jsonable
from uvdro._utils.optional import require
from uvdro.noise._bootstrap import Estimate


class JsonResult:
    """A result that converts what `_content` returns."""

    __slots__ = ()

    def _content(self) -> dict[str, Any]:
        raise NotImplementedError

    def to_dict(self) -> dict[str, Any]:
        """Return the result as plain JSON values, with None for an interval's open end."""
        return dict(jsonable(self._content()))

    def to_json(self, *, indent: int | None = 2) -> str:
        """Return `to_dict` as JSON text, indented as by `json.dumps`."""
        return json.dumps(self.to_dict(), indent=indent, allow_nan=False)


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
