"""Excel workbooks. calamine reads them, but tells nothing of formulas and fills every gap."""

import io
import re
import zipfile
from datetime import date, datetime, time

import numpy as np

from uvdro._io.tables.body import Grid
from uvdro._io.tables.cells import UNCOMPUTED, as_cell
from uvdro._io.tables.formats import reading
from uvdro._io.tables.limits import check_shape
from uvdro._utils.optional import require

_FILLED = re.compile(rb'<(?:\w+:)?c [^<>]*?\br="([A-Z]+)(\d+)"[^<>]*(?<!/)>(?!</)')
_FORMULA = re.compile(
    rb'<(?P<ns>\w+:|)c (?=[^<>]*?\br="(?P<column>[A-Z]+)(?P<row>\d+)")(?P<marks>[^<>]*)>\s*'
    rb"<(?P=ns)f\b[^<>]*?(/>|>[^<]*</[^<>]*>)\s*(<[^>/]*>(?P<value>[^<]*)</[^<>]*>|<[^<>]*/>)?"
)
_MARKED = rb'<\g<ns>c r="\g<column>\g<row>" t="str"><\g<ns>v>%b</\g<ns>v>' % UNCOMPUTED.encode()


def read_workbook(content: bytes, source: str) -> dict[str, Grid]:
    """The visible sheets that hold anything, with the values that were last computed."""
    calamine = require("python_calamine", extra="cli", purpose="Reading a workbook")
    grids = {}
    with reading(source, "xlsx or xls workbook", calamine.CalamineError):
        content = _inspected(content, source) if content.startswith(b"PK") else content
        book = calamine.load_workbook(io.BytesIO(content))
        for facts in book.sheets_metadata:
            sheet = book.get_sheet_by_name(facts.name, load_merged_cells=True)
            if facts.visible == calamine.SheetVisibleEnum.Visible and sheet.end:
                check_shape(source, sheet.end[0], sheet.end[1] + 1)
                rows = sheet.to_python(skip_empty_area=False, preserve_errors=True)
                cells = np.frompyfunc(_cell, 1, 1)(np.array(rows, dtype=object))
                grids[facts.name] = Grid(cells, merged=sheet.merged_cell_ranges)
    return {title: grid for title, grid in grids.items() if (grid.cells != "").any()}


def _cell(value: object) -> object:
    value = datetime.combine(value, time()) if type(value) is date else value
    return as_cell(getattr(value, "value", value))  # which is the text of an error


def _inspected(content: bytes, source: str) -> bytes:
    """The same archive, with a mark on each formula that has no value. Refuse a far stray cell."""
    stream = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as old, zipfile.ZipFile(stream, "w") as new:
        is_stale = re.search(rb'fullCalcOnLoad="(1|true)"', old.read("xl/workbook.xml"))
        for name in dict.fromkeys(old.namelist()):
            part = old.read(name)
            if "worksheets/" in name and (filled := _FILLED.findall(part)):
                last = max({column for column, _ in filled}, key=lambda c: (len(c), c))
                width = sum((letter - 64) * 26**k for k, letter in enumerate(last[::-1]))
                height = max(int(row) for _, row in filled)
                check_shape(f"A sheet of {source}", height, width, len(filled))
                part = _mark_formulas(part, bool(is_stale))
            new.writestr(name, part)
    return stream.getvalue()


def _mark_formulas(sheet: bytes, is_stale: bool) -> bytes:
    """A writer that cannot compute stores no value, or 0 throughout and a plea to recalculate."""
    computed = {f["column"] for f in _FORMULA.finditer(sheet) if (f["value"] or b"0") != b"0"}

    def mark(f: re.Match[bytes]) -> bytes:
        is_placeholder = is_stale and f["value"] == b"0" and f["column"] not in computed
        has_value = f["value"] or b't="str"' in f["marks"]
        return f[0] if has_value and not is_placeholder else f.expand(_MARKED)

    return _FORMULA.sub(mark, sheet)
