"""From a file or a DataFrame to a `Table`: find the header, and account for every row."""

import os
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from uvdro._io.tables import formats
from uvdro._io.tables.cells import fold, is_number, name_key, spell
from uvdro._io.tables.formats import HEAD_ROWS, Grid
from uvdro._io.tables.table import Table
from uvdro._utils.wording import count, listing

_UNIT = re.compile(r"[-=]*|\[\D.*\]|\(\D.*\)")
_TOTAL = re.compile(r"(grand )?totals?:?|sum:?")


def read_table(
    path: str | os.PathLike[str],
    *,
    expect: Collection[str] = (),
    encoding: str | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    sheet: str | None = None,
    header_row: int | None = None,
) -> Table:
    """Read CSV or TSV (plain, .gz or .zip), Parquet or xlsx; the content tells which.

    `expect` names columns that the caller will ask for, which helps to find the sheet and the
    header. `header_row` counts from 1, and 0 means that there is no header.
    """
    source = Path(path).name
    content = formats.read_bytes(Path(path))
    keys = {name_key(name) for name in expect}
    if content.startswith(b"PAR1"):
        frame = formats.read_parquet(content, source)
        if frame.empty:
            raise ValueError(f"{source} has no rows.")
        return table_from_frame(frame, source=source, decimal=decimal)
    if content.startswith(b"PK\x03\x04"):
        sheets = formats.read_workbook(content, source, decimal=decimal or ".")
        grid = _choose_sheet(sheets, sheet, keys, source)
    else:
        grid = formats.read_delimited(content, source, encoding=encoding, separator=separator)
    if header_row is None:
        header_row = _find_header(grid.cells[:HEAD_ROWS], keys, source) + 1
    return _tabulate(grid, header_row, source, decimal)


def table_from_frame(
    frame: Any, *, source: str = "the DataFrame", decimal: str | None = None
) -> Table:
    """View a DataFrame as a table, so that its cells mean what they would in a file."""
    columns = (
        [
            "" if absent else spell(value, decimal or ".").strip()
            for value, absent in zip(series.array, series.isna(), strict=True)
        ]
        for _, series in frame.items()
    )
    names = [" ".join(str(name).split()) for name in frame.columns]
    return Table(source, names, columns, np.arange(1, len(frame) + 1), decimal=decimal)


def _choose_sheet(sheets: dict[str, Grid], name: str | None, keys: set[str], source: str) -> Grid:
    if not sheets:
        raise ValueError(f"{source} is empty.")
    if name is not None:
        titles = [title for title in sheets if fold(title) == fold(name)]
    else:
        scores = {
            title: (max(_matches(row, keys) for row in grid.cells[:HEAD_ROWS]), len(grid.cells) > 1)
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
    if named := [i for i, n in enumerate(matches) if n and (i <= last or _holds_names(head[i]))]:
        # Not simply the fullest: below a header with a gap, a cell "Y" would pass for the name y.
        return max(
            named, key=lambda i: (matches[i], np.inf if _spans(head, i, last) else filled[i], -i)
        )
    best = next(
        i for i in range(last + 1) if i == last or (filled[i + 1] and _spans(head, i, last))
    )
    if 2 * sum(map(is_number, head[best])) > filled[best]:
        raise ValueError(
            f"{source}, row {best + 1}, holds numbers rather than column names. If the file has no "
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


def _tabulate(grid: Grid, header_row: int, source: str, decimal: str | None) -> Table:
    cells, remarks = grid.cells, list(grid.remarks)
    filled = cells != ""
    occupied = filled.any(axis=1)
    body = header_row + np.flatnonzero(occupied[header_row:])
    if len(body) == 0:
        raise ValueError(f"{source} has no rows below its header.")
    header = cells[header_row - 1] if header_row else np.full(cells.shape[1], "", dtype=object)

    if above := np.count_nonzero(occupied[: max(header_row - 1, 0)]):
        remarks.append(f"Skipped {count(above, 'row')} above the header, row {header_row}.")
    if empty := int(body[-1]) + 1 - header_row - len(body):
        first = header_row + int(np.argmin(occupied[header_row:])) + 1
        remarks.append(f"Skipped {count(empty, 'empty row')}, starting at row {first}.")
    if header_row and len(body) > 2 and _is_units(cells[body[0]]):
        remarks.append(f"Skipped row {body[0] + 1}, which holds only units or dashes.")
        body = body[1:]
    if len(body) > 2 and _is_total(cells, body):
        remarks.append(f"Skipped row {body[-1] + 1}, which holds totals.")
        body = body[:-1]
    if grid.widths is not None:
        _check_widths(grid.widths, filled, header_row - 1 if header_row else body[0], body, source)

    used = np.flatnonzero((header != "") | filled[body].any(axis=0))
    return Table(
        source,
        [" ".join(header[j].split()) or f"column{j + 1}" for j in used],
        (cells[body, j] for j in used),
        body + 1,
        decimal=decimal,
        usual_decimal=None if grid.separator == ";" else ".",
        remarks=remarks,
    )


def _is_units(row: NDArray[np.object_]) -> bool:
    """Whether a row has only units or underlines. Single dashes alone are missing values."""
    return all(map(_UNIT.fullmatch, row)) and max(map(len, row)) > 1


def _is_total(cells: NDArray[np.object_], body: NDArray[np.intp]) -> bool:
    """Whether the last row starts with "Total", has only numbers after it, and is alone in that."""
    first, *rest = np.flatnonzero(cells[body[-1]] != "")
    word = cells[body[-1], first]
    return bool(
        _TOTAL.fullmatch(fold(word))
        and word not in cells[body[:-1], first]
        and not any(re.search(r"[^\W\d]{2}", cells[body[-1], j]) for j in rest)
    )


def _check_widths(
    widths: NDArray[np.int64],
    filled: NDArray[np.bool_],
    header: int,
    body: NDArray[np.intp],
    source: str,
) -> None:
    """Refuse rows whose cells may have slid into the wrong columns."""
    needed = np.flatnonzero(filled[header])[-1] + 1 if filled[header].any() else 0
    wrong = (widths[body] < needed) | filled[body, widths[header] :].any(axis=1)
    if wrong.any():
        row = body[np.argmax(wrong)]
        raise ValueError(
            f"{source}, row {row + 1}, has {count(widths[row], 'cell')}, but row {header + 1} has "
            f"{widths[header]}. Put quotes round any cell that holds the separator, and complete "
            "or remove a cut-off row. If the file was misread, set --separator or --header-row."
        )
