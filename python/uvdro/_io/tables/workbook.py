"""Excel workbooks. calamine reads them, but tells nothing of formulas and fills every gap."""

import datetime
import io
import re
import zipfile
import zlib
from typing import Any

import numpy as np

from uvdro._io.tables.body import Grid
from uvdro._io.tables.cells import UNCOMPUTED
from uvdro._io.tables.formats import unreadable
from uvdro._io.tables.limits import check_shape
from uvdro._utils.optional import require

_FILLED = re.compile(rb'<(?:\w+:)?c [^<>]*?\br="([A-Z]+)(\d+)"[^<>]*(?<!/)>(?!</)')
_FORMULA = re.compile(
    rb'<(?P<ns>\w+:|)c (?=[^<>]*?\br="(?P<column>[A-Z]+)(?P<row>\d+)")(?P<marks>[^<>]*)>\s*'
    rb"<(?P=ns)f\b[^<>]*?(/>|>[^<]*</[^<>]*>)\s*(<[^>/]*>(?P<value>[^<]*)</[^<>]*>|<[^<>]*/>)?"
)
_MARKED = b'<%bc r="%b%b" t="str"><%bv>' + UNCOMPUTED.encode() + b"</%bv>"


def read_workbook(content: bytes, source: str) -> dict[str, Grid]:
    """The visible sheets that hold anything, with the values that were last computed."""
    calamine = require("python_calamine", extra="cli", purpose="Reading a workbook")
    grids = {}
    try:
        stream = _inspected(content, source) if content.startswith(b"PK") else io.BytesIO(content)
        book = calamine.load_workbook(stream)
        for facts in book.sheets_metadata:
            sheet = book.get_sheet_by_name(facts.name, load_merged_cells=True)
            if facts.visible == calamine.SheetVisibleEnum.Visible and sheet.end:
                check_shape(source, sheet.end[0], sheet.end[1] + 1)
                rows = sheet.to_python(skip_empty_area=False, preserve_errors=True)
                cells = np.frompyfunc(_tidy, 1, 1)(np.array(rows, dtype=object))
                grids[facts.name] = Grid(cells, merged=sheet.merged_cell_ranges)
    except (calamine.CalamineError, OSError, KeyError, zipfile.BadZipFile, zlib.error) as error:
        raise unreadable(source, "xlsx or xls workbook", error) from error
    return {title: grid for title, grid in grids.items() if (grid.cells != "").any()}


def _tidy(cell: Any) -> Any:
    if type(cell) is datetime.date:
        return datetime.datetime.combine(cell, datetime.time())
    return cell.strip() if isinstance(cell, str) else getattr(cell, "value", cell)  # of an error


def _inspected(content: bytes, source: str) -> io.BytesIO:
    """The same archive, with a mark on each formula that has no value. Refuse a far stray cell."""
    stream = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as old, zipfile.ZipFile(stream, "w") as new:
        is_stale = re.search(rb'fullCalcOnLoad="(1|true)"', old.read("xl/workbook.xml"))
        for name in dict.fromkeys(old.namelist()):
            part = old.read(name)
            if "worksheets/" in name:
                _check_extent(part, source)
                part = _mark_formulas(part, bool(is_stale))
            new.writestr(name, part)
    return io.BytesIO(stream.getvalue())


def _check_extent(sheet: bytes, source: str) -> None:
    rows = np.fromiter((int(cell[2]) for cell in _FILLED.finditer(sheet)), int)
    last = max({b"A", *(cell[1] for cell in _FILLED.finditer(sheet))}, key=lambda c: (len(c), c))
    width = sum((letter - 64) * 26**k for k, letter in enumerate(last[::-1]))
    check_shape(f"A sheet of {source}", rows.max(initial=0), width, len(rows))


def _mark_formulas(sheet: bytes, is_stale: bool) -> bytes:
    """A writer that cannot compute stores no value, or 0 throughout and a plea to recalculate."""
    computed = {
        f["column"] for f in _FORMULA.finditer(sheet) if f["value"] not in (None, b"", b"0")
    }

    def mark(f: re.Match[bytes]) -> bytes:
        is_placeholder = is_stale and f["value"] == b"0" and f["column"] not in computed
        if is_placeholder or not (f["value"] or b't="str"' in f["marks"]):
            return _MARKED % (f["ns"], f["column"], f["row"], f["ns"], f["ns"])
        return f[0]

    return _FORMULA.sub(mark, sheet)
