"""Which rows of a grid hold data. Every other row is accounted for in a remark."""

import re

import numpy as np
from numpy.typing import NDArray

from uvdro._io.tables.cells import fold, name_key
from uvdro._io.tables.formats import Grid
from uvdro._utils.typing import BoolArray, IndexArray
from uvdro._utils.wording import count

_UNIT = re.compile(r"[-=]*|\[\D.*\]|\(\D.*\)")
_TOTAL = re.compile(r"(grand )?totals?:?|sum:?")
_IMPORT_ID = re.compile(r"""{\s*["']ImportId["']""")


def find_body(grid: Grid, header_row: int, source: str) -> tuple[IndexArray, list[str]]:
    """The indices of the rows of data below row `header_row`, which counts from 1."""
    cells, remarks = grid.cells, []
    filled = cells != ""
    occupied = filled.any(axis=1)
    body = header_row + np.flatnonzero(occupied[header_row:])
    headers = [header_row - 1]
    if len(body) and header_row and (n_extra := _n_survey_rows(cells[[header_row - 1, *body[:2]]])):
        remarks.append(f"Skipped {count(n_extra, 'more header row')} of a Qualtrics export.")
        headers, body = [*headers, *body[:n_extra]], body[n_extra:]
    if len(body) == 0:
        raise ValueError(f"{source} has no rows below its header.")

    if above := np.count_nonzero(occupied[: max(header_row - 1, 0)]):
        remarks.append(f"Skipped {count(above, 'row')} above the header, row {header_row}.")
    if empty := np.count_nonzero(~occupied[header_row : body[-1]]):
        first = header_row + int(np.argmin(occupied[header_row:])) + 1
        remarks.append(f"Skipped {count(empty, 'empty row')}, starting at row {first}.")
    if header_row:
        again = np.any([(cells == cells[i]).all(axis=1)[body] for i in headers], axis=0)
        if again.any() and not again.all() and cells.shape[1] > 1:  # files joined end to end
            remarks.append(f"Skipped {count(again.sum(), 'repeat')} of the header.")
            body = body[~again]
    elif grid.widths is not None and (n_titles := int(np.argmax(grid.widths[body] > 1))):
        remarks.append(f"Skipped {count(n_titles, 'row')} of one cell above the data.")
        body = body[n_titles:]
    if header_row and len(body) > 2 and _is_units(cells[body[0]]):
        remarks.append(f"Skipped row {body[0] + 1}, which holds only units or dashes.")
        body = body[1:]
    if len(body) > 2 and _is_total(cells, body):
        remarks.append(f"Skipped row {body[-1] + 1}, which holds totals.")
        body = body[:-1]
    return body, remarks + _check_widths(grid, filled, header_row, body, source)


def _n_survey_rows(top: NDArray[np.object_]) -> int:
    """Below its names, Qualtrics writes the questions and, except in xlsx, their import ids.

    Its oldest layout has no import ids either, and calls its own columns V1 to V10.
    """
    for n_extra, row in enumerate(top[1:], 1):
        if 2 * sum(bool(_IMPORT_ID.match(cell)) for cell in row) > np.count_nonzero(row != ""):
            return n_extra
    for name, question, *below in top.T:
        if name_key(name) in ("startdate", "responseid") and name_key(question) == name_key(name):
            return 1
        if name == "V1" and name_key(question) == "responseid":
            return 1
        if name_key(name) == "responseid" and below and below[0].startswith("R_"):
            return int(bool(question) and not question.startswith("R_"))  # in another language
    return 0


def _is_units(row: NDArray[np.object_]) -> bool:
    """Whether a row has only units or underlines. Single dashes alone are missing values."""
    return all(map(_UNIT.fullmatch, row)) and max(map(len, row)) > 1


def _is_total(cells: NDArray[np.object_], body: IndexArray) -> bool:
    """Whether the last row starts with "Total", has only numbers after it, and is alone in that."""
    first, *rest = np.flatnonzero(cells[body[-1]] != "")
    word = cells[body[-1], first]
    return bool(
        _TOTAL.fullmatch(fold(word))
        and word not in cells[body[:-1], first]
        and not any(re.search(r"[^\W\d]{2}", cells[body[-1], j]) for j in rest)
    )


def _check_widths(
    grid: Grid, filled: BoolArray, header_row: int, body: IndexArray, source: str
) -> list[str]:
    """Refuse a row that is too long or was cut off, and remark on those that stop early."""
    if grid.widths is None:
        return []
    widths = grid.widths[body]
    model = header_row - 1 if header_row else body[0]
    needed = np.flatnonzero(filled[model])[-1] + 1 if filled[model].any() else 0
    room = grid.widths[model] if header_row else max(widths[0], np.bincount(widths).argmax())
    short, long = widths < needed, filled[body, room:].any(axis=1)
    open_ended = not grid.ends_line and body[-1] == len(filled) - 1 and short[-1]
    is_footer = widths[-1] == 1 and needed > 3
    cut_off = (open_ended or is_footer) and widths[-1] not in widths[:-1]
    if long.any() or cut_off:
        row = body[np.argmax(long) if long.any() else -1]
        advice = (
            "Put quotes round any cell that holds the separator. If the file was misread, set "
            "--separator or --header-row."
            if long.any()
            else "If the file was cut off, copy it again. Otherwise complete or remove that row."
        )
        raise ValueError(
            f"{source}, row {row + 1}, has {count(grid.widths[row], 'cell')}, but row {model + 1} "
            f"has {grid.widths[model]}. {advice}"
        )
    if not short.any():
        return []
    doubt = " The last has no line break: check that the file is not cut off." if open_ended else ""
    return [
        f"Took the cells left off the end of {count(short.sum(), 'row')} as empty, starting at "
        f"row {body[short][0] + 1}.{doubt}"
    ]
