"""From a file or a frame to a `Table`. A file's content tells its format."""

import os
from collections.abc import Collection, Mapping, Sequence
from datetime import date, timedelta
from numbers import Number
from pathlib import Path
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from uvdro._inputs.frames import is_pandas
from uvdro._io.tables import formats
from uvdro._io.tables.body import Grid, find_body, find_header
from uvdro._io.tables.cells import fold, spell
from uvdro._io.tables.column import Origin
from uvdro._io.tables.convention import ReadOptions
from uvdro._io.tables.delimited import read_delimited
from uvdro._io.tables.limits import check_shape
from uvdro._io.tables.table import Table
from uvdro._io.tables.workbook import read_workbook
from uvdro._utils.wording import listing

_NO_OPTIONS = ReadOptions()


def read_table(path: str | os.PathLike[str], **options: Any) -> Table:
    """Read a file, perhaps in gzip or zip. The options are the fields of `ReadOptions`."""
    return parse_table(formats.read_bytes(Path(path)), Path(path).name, ReadOptions(**options))


def parse_table(content: bytes, source: str, options: ReadOptions) -> Table:
    if content.startswith(b"PAR1"):
        frame, categories = formats.read_parquet(content, source)
        return table_from_frame(frame, source, options, categories)
    if formats.STATA.match(content):
        return table_from_frame(formats.read_stata(content, source), source, options)
    if formats.JSON.match(content):
        return table_from_records(formats.read_json_lines(content, source), source, options)
    if content.startswith(formats.WORKBOOK):
        return _from_grid(
            _choose_sheet(read_workbook(content, source), source, options), source, options
        )
    return _from_grid(read_delimited(content, source, options), source, options)


def is_frame(data: object) -> bool:
    return bool(nw.dependencies.is_into_dataframe(data))


def table_from_frame(
    frame: Any,
    source: str = "the DataFrame",
    options: ReadOptions = _NO_OPTIONS,
    categories: Collection[str] | None = None,
) -> Table:
    """View any library's frame as a table, so that its cells mean what they would in a file."""
    if is_pandas(frame):  # whose names may repeat
        columns = [nw.from_native(series, series_only=True) for _, series in frame.items()]
    else:
        columns = list(nw.from_native(frame, eager_only=True).iter_columns())
    if not columns or not len(columns[0]):
        raise ValueError(f"{source} has no rows.")
    names = [" ".join(str(column.name).split()) for column in columns]
    if categories is None:  # but Stata may label a few values of a quantity, such as its codes
        declared = (c for c in columns if c.dtype in (nw.Categorical, nw.Enum))
        categories = [str(c.name) for c in declared if len(set(map(type, c.drop_nulls()))) == 1]
    rows = np.arange(1, len(columns[0]) + 1)
    return Table(Origin(source, options), names, map(_cells, columns), rows, categories)


def table_from_records(
    records: Sequence[Mapping[str, Any]], source: str, options: ReadOptions = _NO_OPTIONS
) -> Table:
    names = list(dict.fromkeys(name for record in records for name in record))
    check_shape(source, len(records), len(names), sum(map(len, records)))
    columns = ([_tidy(record.get(name)) for record in records] for name in names)
    return Table(Origin(source, options), names, columns, np.arange(1, len(records) + 1))


def _cells(series: Any) -> Any:
    if series.dtype == nw.Float32:  # 0.1 stays 0.1
        return series.to_numpy().astype(np.float32).astype(str).astype(np.float64)
    if series.dtype.is_float() or (series.dtype.is_integer() and not series.null_count()):
        return series.to_numpy()
    cells = zip(series.to_list(), series.is_null().to_numpy(), strict=True)
    return ["" if is_null else _tidy(cell) for cell, is_null in cells]


def _tidy(cell: object) -> object:
    return cell if isinstance(cell, Number | date | timedelta) else spell(cell)


def _from_grid(grid: Grid, source: str, options: ReadOptions) -> Table:
    cells, header_row = grid.cells, options.header_row
    for (top, left), (bottom, _) in grid.merged:  # across only below, or a title would be a header
        cells[top : bottom + 1, left : left + 1] = cells[top : top + 1, left : left + 1]
    if header_row is None:
        header_row = find_header(grid, list(options.expect), source) + 1
    body, remarks = find_body(grid, header_row, source, options)
    for (top, left), (bottom, right) in grid.merged:
        if top >= header_row and right - left + 1 < cells.shape[1]:
            cells[top : bottom + 1, left : right + 1] = cells[top : top + 1, left : left + 1]
    header = grid.text([header_row - 1])[0] if header_row else np.full(cells.shape[1], "")
    used = np.flatnonzero((header != "") | (cells != "")[body].any(axis=0))
    names = [" ".join(header[j].split()) or f"column{j + 1}" for j in used]
    origin = Origin(source, options, grid.separator, grid.is_encoding_guessed)
    table = Table(origin, names, (cells[body, j].tolist() for j in used), body + 1)
    table.remarks[:0] = [*grid.remarks, *remarks]
    return table


def _choose_sheet(sheets: dict[str, Grid], source: str, options: ReadOptions) -> Grid:
    if not sheets:
        raise ValueError(f"{source} is empty.")
    titles = [title for title in sheets if fold(title) == fold(options.sheet or "")]
    if options.sheet is None or options.as_hints:
        scores = {
            title: (
                max(grid.count_names(list(options.expect))),
                len(grid.cells) > 1,
                title in titles,
            )
            for title, grid in sheets.items()
        }
        titles = [title for title, score in scores.items() if score == max(scores.values())]
    if len(titles) != 1:
        raise ValueError(f"{source} has the sheets {listing(sheets)}. Choose one with --sheet.")
    remark = f"Read the sheet {titles[0]!r} (--sheet picks another)."
    return sheets[titles[0]]._replace(remarks=[remark] * (len(sheets) > 1))
