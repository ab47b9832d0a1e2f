"""From a file or a frame to a `Table`. A file's content tells its format."""

import io
import json
import os
import re
import struct
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from uvdro._inputs import is_pandas
from uvdro._io.tables.body import Grid, find_body, find_header
from uvdro._io.tables.cells import as_cell, fold
from uvdro._io.tables.column import Origin
from uvdro._io.tables.convention import ReadOptions
from uvdro._io.tables.delimited import read_delimited
from uvdro._io.tables.formats import ZIP, read_bytes, read_parquet, reading
from uvdro._io.tables.limits import check_shape
from uvdro._io.tables.table import Table
from uvdro._io.tables.workbook import read_workbook
from uvdro._utils.messages import InputError, listing
from uvdro._utils.optional import require

JSON = re.compile(rb'(\xef\xbb\xbf)?\s*(\[\s*]\s*\Z|(\[\s*)?{\s*"[^"]*"\s*:)')
_STATA = re.compile(rb"<stata_dta>|[\x6e-\x73][\x01\x02]\x01")
_XLS = b"\xd0\xcf\x11\xe0"
is_frame = nw.dependencies.is_into_dataframe


def read_table(path: str | os.PathLike[str], **options: Any) -> Table:
    """Read a file, perhaps in gzip or zip. The options are the fields of `ReadOptions`."""
    return parse_table(read_bytes(Path(path)), Origin(Path(path).name, ReadOptions(**options)))


def parse_table(content: bytes, origin: Origin) -> Table:
    source, options = origin.source, origin.options
    if content.startswith(b"PAR1"):
        frame, categories = read_parquet(content, source)
        return table_from_frame(frame, origin, categories)
    if _STATA.match(content):
        pandas = require("pandas", extra="cli", purpose="Reading a Stata file")
        with reading(source, "Stata file", ValueError, OverflowError, struct.error):
            frame = pandas.read_stata(io.BytesIO(content))
        return table_from_frame(frame, origin)
    if JSON.match(content):
        try:
            records = [{**json.loads(line)} for line in content.splitlines() if line.strip()]
        except (ValueError, TypeError, RecursionError) as error:
            raise InputError(f"{source} is JSON, but not JSON Lines: an object a line.") from error
        return table_from_records(records, origin)
    if not content.startswith((ZIP, _XLS)):
        return _from_grid(read_delimited(content, origin), origin)
    sheets = read_workbook(content, source)
    table = _from_grid(sheets[title := _choose_sheet(sheets, source, options)], origin)
    table.remarks += [f"Read the sheet {title!r} (--sheet picks another)."] * (len(sheets) > 1)
    return table


def table_from_frame(
    frame: Any, origin: Origin | None = None, categories: Collection[str] | None = None
) -> Table:
    """View any library's frame as a table, so that its cells mean what they would in a file."""
    origin = origin or Origin("the DataFrame")
    if is_pandas(frame):  # whose names may repeat
        columns = [nw.from_native(series, series_only=True) for _, series in frame.items()]
    else:
        columns = list(nw.from_native(frame, eager_only=True).iter_columns())
    if not columns or not len(columns[0]):
        raise InputError(f"{origin.source} has no rows.")
    names = [" ".join(str(column.name).split()) for column in columns]
    if categories is None:  # but Stata may label a few values of a quantity, such as its codes
        declared = (c for c in columns if c.dtype in (nw.Categorical, nw.Enum))
        categories = [str(c.name) for c in declared if len(set(map(type, c.drop_nulls()))) == 1]
    return Table(origin, names, map(_cells, columns), np.arange(len(columns[0])), categories)


def table_from_records(records: Sequence[Mapping[str, Any]], origin: Origin) -> Table:
    names = list(dict.fromkeys(name for record in records for name in record))
    check_shape(origin.source, len(records), len(names), sum(map(len, records)))
    columns = ([as_cell(record.get(name)) for record in records] for name in names)
    return Table(origin, names, columns, np.arange(len(records)))


def _cells(series: Any) -> Any:
    if series.dtype == nw.Float32:  # 0.1 stays 0.1
        return series.to_numpy().astype(np.float32).astype(str).astype(np.float64)
    if series.dtype.is_float() or (series.dtype.is_integer() and not series.null_count()):
        return series.to_numpy()
    cells = zip(series.to_list(), series.is_null().to_numpy(), strict=True)
    return ["" if is_null else as_cell(cell) for cell, is_null in cells]


def _from_grid(grid: Grid, origin: Origin) -> Table:
    cells, header_row = grid.cells, origin.options.header_row
    for (top, left), (bottom, _) in grid.merged:  # across only below, or a title would be a header
        cells[top : bottom + 1, left : left + 1] = cells[top : top + 1, left : left + 1]
    if header_row is None:
        header_row = find_header(grid, origin.options.expect, origin.source) + 1
    body, remarks = find_body(grid, header_row, origin.source, origin.options)
    for (top, left), (bottom, right) in grid.merged:
        if top >= header_row and right - left + 1 < cells.shape[1]:
            cells[top : bottom + 1, left : right + 1] = cells[top : top + 1, left : left + 1]
    header = grid.text(header_row - 1) if header_row else np.full(cells.shape[1], "")
    used = np.flatnonzero((header != "") | (cells != "")[body].any(axis=0))
    names = [" ".join(header[j].split()) or f"column{j + 1}" for j in used]
    table = Table(origin, names, (cells[body, j].tolist() for j in used), body)
    guess = "Read it as Windows-1252, since it is not UTF-8 (see --encoding)."
    table.remarks += [guess] * origin.is_encoding_guessed + remarks
    return table


def _choose_sheet(sheets: dict[str, Grid], source: str, options: ReadOptions) -> str:
    if not sheets:
        raise InputError(f"{source} is empty.")
    titles = [title for title in sheets if fold(title) == fold(options.sheet or "")]
    if options.sheet is None or options.as_hints:
        scores = {
            title: (max(grid.count_names(options.expect)), len(grid.cells) > 1, title in titles)
            for title, grid in sheets.items()
        }
        titles = [title for title, score in scores.items() if score == max(scores.values())]
    if len(titles) != 1:
        raise InputError(f"{source} has the sheets {listing(sheets)}. Choose one with --sheet.")
    return titles[0]
