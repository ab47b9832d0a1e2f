"""Which row of a grid is the header, and which hold data. A remark accounts for every other."""

import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from uvdro._inputs.ids import is_id_name
from uvdro._io.tables.cells import UNCOMPUTED, cell_text, fold, is_number, name_key, read_number
from uvdro._io.tables.column import Objects
from uvdro._io.tables.convention import ReadOptions
from uvdro._utils.messages import InputError, count
from uvdro._utils.typing import IndexArray

HEAD_ROWS = 50  # the separator and the header are sought in so many rows
_SUBHEADING = re.compile(
    r"[-=]{3,}|\[\D.*\]|\(\D.*\)|[%$€£¥]|°[CF]|USD|EUR|GBP"
    r"|([kcmµ]?[gm][²³23]?|m?[lLs]|min|h|k?Wh?|k?Pa|mmHg|years|days)(/\w{1,3})?"
)
_TOTAL = re.compile(r"(grand )?totals?:?|sum:?")
_WORD = re.compile(r"(?!#).*[^\W\d]{2}")  # but no spreadsheet error
_IMPORT_ID = re.compile(r"""{\s*["']ImportId["']""")


class Grid(NamedTuple):
    """Stripped or typed cells, before a header is chosen. Row i is a spreadsheet's row i + 1."""

    cells: Objects
    widths: IndexArray | None = None  # the fields that each row of a text file really had
    ends_line: bool = True  # False if the last row stops short of a line break
    merged: Sequence[tuple[tuple[int, int], tuple[int, int]]] = ()  # their first and last cells

    def text(self, rows: slice | int | Sequence[int] = slice(HEAD_ROWS)) -> Objects:
        return np.asarray(np.frompyfunc(cell_text, 1, 1)(self.cells[rows]))

    def count_names(self, names: Collection[str]) -> list[int]:
        keys = set(map(name_key, names))
        return [len(keys.intersection(map(name_key, row))) for row in self.text()]


def find_header(grid: Grid, expect: Collection[str], source: str) -> int:
    """The index of the row with most expected names, or else of the first that spans the table."""
    head, matches = grid.text(), grid.count_names(expect)
    filled = np.count_nonzero(head != "", axis=1)
    if not filled.any():
        raise InputError(f"{source} has no header in its first {HEAD_ROWS} rows. Set --header-row.")
    last = int(np.argmax(filled))  # only a title with many commas is as wide as the widest row
    spans = (2 * filled > filled[last]) & (head != "")[:, np.flatnonzero(head[last])[-1] :].any(1)
    reach = last if head.shape[1] > 1 else len(head)  # above one column, a title is as wide
    if named := [i for i, n in enumerate(matches) if n and (i <= reach or _holds_names(head[i]))]:
        # Not simply the fullest: below a header with a gap, a cell "Y" would pass for the name y.
        return max(named, key=lambda i: (matches[i], np.inf if spans[i] else filled[i], -i))
    best = next(i for i in range(last + 1) if i == last or (filled[i + 1] and spans[i]))
    like_data = np.array([is_number(cell) for cell in head[best]])
    if expect and like_data.any():  # a name would not recur in its own column
        like_data |= (head[best + 1 :] == head[best]).any(axis=0) & (head[best] != "")
    if 2 * like_data.sum() > filled[best]:
        raise InputError(
            f"{source}, row {best + 1}, holds data rather than column names. Give --header-row, or "
            "pass --no-header and call the columns column1, column2 and so on."
        )
    return best


def _holds_names(row: Objects) -> bool:
    cells = row[row != ""]
    return len(set(cells)) == len(cells) > 1 and not any(map(is_number, cells))


def find_body(
    grid: Grid, header_row: int, source: str, options: ReadOptions
) -> tuple[IndexArray, list[str]]:
    """The indices of the rows of data below row `header_row`, which counts from 1."""
    cells, occupied = grid.cells, (grid.cells != "").any(axis=1)
    body = header_row + np.flatnonzero(occupied[header_row:])
    names = grid.text(header_row - 1) if header_row and len(body) else np.full(cells.shape[1], "")
    skipped = {"above the header": np.flatnonzero(occupied[: max(header_row - 1, 0)])}
    if header_row and len(body) and cells.shape[1] > 1:
        n_extra = _n_survey_rows(grid.text([header_row - 1, *body[:2]]))
        headers = [header_row - 1, *body[: n_extra or int(_is_subheading(grid, body, names))]]
        is_header = np.any([(cells == cells[i]).all(axis=1) for i in headers], axis=0)
        skipped["of further headings"] = body[is_header[body]]  # also in files joined end to end
    elif len(body) and grid.widths is not None:
        skipped["above the table"] = body[: np.argmax(grid.widths[body] > 1)]
    if not len(body := np.setdiff1d(body, np.concatenate([*skipped.values()]))):
        raise InputError(f"{source} has no rows below its header.")
    if len(body) > 2 and _is_total(grid, body, names, options.every_row):
        skipped["of totals"], body = body[-1:], body[:-1]
    remarks = _check_widths(grid, header_row, body, source)
    empty = header_row + np.flatnonzero(~occupied[header_row:])
    if options.every_row and not any(map(is_id_name, names)):  # only its place identifies a row
        # An empty row is a case if it has its separators, unless it pads the end of a wider table.
        is_full = grid.widths is None or grid.widths[empty] >= len(names)
        is_bare = len(names) <= len(options.expect)
        is_case = np.where(empty < body[-1], is_full | (len(names) == 1), is_full & is_bare)
        body = np.union1d(body, empty[is_case])
    skipped["with no cells"] = np.setdiff1d(empty[empty < body[-1]], body)
    found = ((count(len(rows), "row"), why, rows) for why, rows in skipped.items() if len(rows))
    return body, remarks + [f"Skipped {n} {why}, at row {rows[0] + 1}." for n, why, rows in found]


def _n_survey_rows(top: Objects) -> int:
    """Below its names, Qualtrics writes the questions and, in most layouts, their import ids."""
    for n_extra, row in enumerate(top[1:], 1):
        if 2 * sum(bool(_IMPORT_ID.match(cell)) for cell in row) > np.count_nonzero(row != ""):
            return n_extra
    for name, question, *below in top.T:
        key = "responseid" if name == "V1" else name_key(name)  # as its oldest layout calls it
        if key in ("startdate", "responseid") and name_key(question) == key:
            return 1
        if name_key(name) == "responseid" and below and below[0].startswith("R_"):
            return int(bool(question) and not question.startswith("R_"))  # in another language
    return int(top[1, 0] == "" and any(c.endswith("Response") for c in top[1]))  # SurveyMonkey


def _is_subheading(grid: Grid, body: IndexArray, names: Objects) -> bool:
    """Whether the first row has only units or underlines. A dash or two is a missing value."""
    row, below = grid.text(body[0]), grid.cells[body[1:]]
    said = np.flatnonzero(~np.isin(row, ["", "-", "--"])) if len(below) > 1 else body[:0]
    fits = (_SUBHEADING.fullmatch(row[j]) and row[j] not in below[:, j] for j in said)
    lacks_id = not len(said) and len(below) > 1 and any(map(is_id_name, names))
    return lacks_id or (
        all(fits) and any(row[j][0] in "-=" or is_number(below[0, j]) for j in said)
    )


def _is_total(grid: Grid, body: IndexArray, names: Objects, needs_proof: bool) -> bool:
    """Whether the last row starts with "Total", has only numbers after it, and is alone in that."""
    row = grid.text(body[-1])
    first, *rest = np.flatnonzero(row)
    above, has_words = grid.cells[body[:-1], first], any(map(_WORD.match, row[rest]))
    if not _TOTAL.fullmatch(fold(row[first])) or row[first] in above or has_words:
        return False
    if not needs_proof or is_number(above[0]) or is_id_name(names[first]) or UNCOMPUTED in row:
        return len(row) > 1
    # Total may be a category, unless most of the numbers beside it are their columns' sums.
    numbers = (np.array([read_number(cell)[:2] for cell in grid.cells[body, j]]) for j in rest)
    sums = [
        any(np.isclose(np.nansum(n[:-1], 0), n[-1], rtol=0.005) & (n[-1] != 0)) for n in numbers
    ]
    return 2 * sum(sums) > len(sums)


def _check_widths(grid: Grid, header_row: int, body: IndexArray, source: str) -> list[str]:
    """Refuse a row that is too long or was cut off. Others may leave off their empty cells."""
    if grid.widths is None:
        return []
    widths, model = grid.widths[body], header_row - 1 if header_row else body[0]
    needed = np.flatnonzero(grid.cells[model]).max(initial=-1) + 1
    room = grid.widths[model] if header_row else max(widths[0], np.bincount(widths).argmax())
    is_open = not grid.ends_line and body[-1] == len(grid.cells) - 1 and widths[-1] < needed
    if len(long := body[(grid.cells[body, room:] != "").any(axis=1)]):
        row, advice = long[0], "Quote any cell that holds the separator, or set --separator."
    elif (is_open or (widths[-1] == 1 and needed > 3)) and widths[-1] not in widths[:-1]:
        row, advice = body[-1], "If the file was cut off, copy it again. Else complete that row."
    else:
        short = body[widths < needed] + 1
        return [f"Padded {count(len(short), 'short row')}, from row {row}." for row in short[:1]]
    raise InputError(
        f"{source}, row {row + 1}, has {count(grid.widths[row], 'cell')}, but row {model + 1} has "
        f"{grid.widths[model]}. {advice}"
    )
