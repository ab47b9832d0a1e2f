"""From a file or a DataFrame to a `Table`: find the header, and account for every row."""

import os
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from uvdro._io.tables import formats
from uvdro._io.tables.body import find_body
from uvdro._io.tables.cells import fold, is_number, name_key, spell
from uvdro._io.tables.delimited import read_delimited
from uvdro._io.tables.formats import HEAD_ROWS, Grid
from uvdro._io.tables.table import Table
from uvdro._utils.wording import listing


def read_table(path: str | os.PathLike[str], **options: Any) -> Table:
    """Read CSV or TSV (plain, .gz or .zip), Parquet or xlsx, with the options of `parse_table`."""
    return parse_table(formats.read_bytes(Path(path)), Path(path).name, **options)


def parse_table(
    content: bytes,
    source: str,
    *,
    expect: Collection[str] = (),
    encoding: str | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    sheet: str | None = None,
    header_row: int | None = None,
    na_values: Sequence[str] = (),
    as_hints: bool = False,
) -> Table:
    """Make a table of a file's content, which tells its format.

    `expect` names columns that the caller will ask for, which helps to find the sheet, the
    separator and the header. `header_row` counts from 1, and 0 means that there is no header.
    With `as_hints`, `encoding`, `separator` and `sheet` were given for another file, and are only
    candidates for this one.
    """
    keys = {name_key(name) for name in expect}
    if content.startswith(b"PAR1"):
        frame = formats.read_parquet(content, source)
        if frame.empty:
            raise ValueError(f"{source} has no rows.")
        return table_from_frame(frame, source=source, decimal=decimal, na_values=na_values)
    if content.startswith(b"PK\x03\x04"):
        sheets = formats.read_workbook(content, source, decimal=decimal or ".")
        grid = _choose_sheet(sheets, sheet, as_hints, keys, source)
    elif formats.is_json(content):
        raise ValueError(f"{source} is JSON, not a table. Save it as CSV, Parquet or xlsx.")
    else:
        grid = read_delimited(
            content, source, keys, encoding=encoding, separator=separator, as_hints=as_hints
        )
    if header_row is None:
        header_row = _find_header(grid.cells[:HEAD_ROWS], keys, source) + 1
    body, remarks = find_body(grid, header_row, source)
    cells = grid.cells
    header = cells[header_row - 1] if header_row else np.full(cells.shape[1], "", dtype=object)
    used = np.flatnonzero((header != "") | (cells != "")[body].any(axis=0))
    in_body = set(body.tolist()) if grid.unsaved else set()
    unsaved = {j: i + 1 for i, j in reversed(grid.unsaved) if i in in_body}
    return Table(
        source,
        [" ".join(header[j].split()) or f"column{j + 1}" for j in used],
        (cells[body, j] for j in used),
        body + 1,
        separator=grid.separator,
        decimal=decimal,
        na_values=na_values,
        unsaved={k: unsaved[j] for k, j in enumerate(used.tolist()) if j in unsaved},
        remarks=grid.remarks + remarks,
    )


def table_from_frame(
    frame: Any,
    *,
    source: str = "the DataFrame",
    decimal: str | None = None,
    na_values: Sequence[str] = (),
) -> Table:
    """View a DataFrame as a table, so that its cells mean what they would in a file."""
    columns = (
        [
            "" if absent else spell(value, decimal or ".")
            for value, absent in zip(series.array, series.isna(), strict=True)
        ]
        for _, series in frame.items()
    )
    names = [" ".join(str(name).split()) for name in frame.columns]
    rows = np.arange(1, len(frame) + 1)
    return Table(source, names, columns, rows, decimal=decimal, na_values=na_values)


def as_pandas(data: Any) -> Any:
    """A polars or Arrow table as a pandas DataFrame, and anything else as it is."""
    return data.to_pandas() if hasattr(data, "to_pandas") and hasattr(data, "schema") else data


def _choose_sheet(
    sheets: dict[str, Grid], name: str | None, is_hint: bool, keys: set[str], source: str
) -> Grid:
    if not sheets:
        raise ValueError(f"{source} is empty.")
    titles = [title for title in sheets if fold(title) == fold(name or "")]
    if name is None or is_hint:
        scores = {
            title: (
                max(_matches(row, keys) for row in grid.cells[:HEAD_ROWS]),
                len(grid.cells) > 1,
                title in titles,
            )
            for title, grid in sheets.items()
        }
        titles = [title for title, score in scores.items() if score == max(scores.values())]
    if len(titles) != 1:
        raise ValueError(f"{source} has the sheets {listing(sheets)}. Choose one with --sheet.")
    if len(sheets) > 1:
        sheets[titles[0]].remarks.append(f"Read the sheet {titles[0]!r} (--sheet picks another).")
    return sheets[titles[0]]


def _matches(row: NDArray[np.object_], keys: set[str]) -> int:
    return len(keys.intersection(map(name_key, row)))


def _find_header(head: NDArray[np.object_], keys: set[str], source: str) -> int:
    """The index of the row with most expected names, or else of the first that spans the table."""
    filled = np.count_nonzero(head != "", axis=1)
    if not filled.any():
        raise ValueError(f"{source} has no header in its first {HEAD_ROWS} rows. Set --header-row.")
    last = int(np.argmax(filled))  # only a title with many commas is as wide as the widest row
    matches = [_matches(row, keys) for row in head]
    reach = last if head.shape[1] > 1 else len(head)  # above one column, a title is as wide
    if named := [i for i, n in enumerate(matches) if n and (i <= reach or _holds_names(head[i]))]:
        # Not simply the fullest: below a header with a gap, a cell "Y" would pass for the name y.
        return max(
            named, key=lambda i: (matches[i], np.inf if _spans(head, i, last) else filled[i], -i)
        )
    best = next(
        i for i in range(last + 1) if i == last or (filled[i + 1] and _spans(head, i, last))
    )
    like_data = np.array([is_number(cell) for cell in head[best]])
    if keys and like_data.any():  # a name would not recur in its own column
        like_data |= (head[best + 1 :] == head[best]).any(axis=0) & (head[best] != "")
    if 2 * like_data.sum() > filled[best]:
        raise ValueError(
            f"{source}, row {best + 1}, holds data rather than column names. If the file has no "
            "header, pass --no-header and call the columns column1, column2 and so on. Otherwise "
            "give the header's row with --header-row."
        )
    return best


def _spans(head: NDArray[np.object_], row: int, widest: int) -> bool:
    """Whether a row is over half as full as the widest and reaches as far, as a header does."""
    own, most = np.flatnonzero(head[row] != ""), np.flatnonzero(head[widest] != "")
    return bool(2 * len(own) > len(most) and own[-1] >= most[-1])


def _holds_names(row: NDArray[np.object_]) -> bool:
    cells = row[row != ""]
    return len(set(cells)) == len(cells) > 1 and not any(map(is_number, cells))
