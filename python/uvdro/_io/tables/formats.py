"""Archives, workbooks and Parquet files, opened within the limits."""

import gzip
import io
import re
import warnings
import zipfile
import zlib
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from uvdro._io.tables.cells import spell
from uvdro._io.tables.limits import LIMITS, check_limit, check_shape
from uvdro._utils.optional import require
from uvdro._utils.typing import IndexArray

HEAD_ROWS = 50  # the separator and the header are sought in so many rows


@dataclass(frozen=True, slots=True, eq=False)
class Grid:
    """Stripped cells, before a header is chosen. Row i is a spreadsheet's row i + 1."""

    cells: NDArray[np.object_]
    separator: str | None = None
    widths: IndexArray | None = None  # the fields that each row of a text file really had
    ends_line: bool = True  # False if the last row stops short of a line break
    unsaved: list[tuple[int, int]] = field(default_factory=list)  # formulas with no value
    remarks: list[str] = field(default_factory=list)


def read_bytes(path: Path) -> bytes:
    """The content of a file, out of its gzip or zip wrapping."""
    check_limit(path.name, path.stat().st_size, "bytes")
    with path.open("rb") as stream:
        content = stream.read(LIMITS["bytes"] + 1)
    try:
        if content.startswith(b"\x1f\x8b"):
            content = gzip.GzipFile(fileobj=io.BytesIO(content)).read(LIMITS["bytes"] + 1)
        elif content.startswith(b"PK\x03\x04"):
            content = _unzip(content, path.name)
    except (OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
        raise ValueError(
            f"{path.name} is a damaged or encrypted archive ({error}). Copy or save it again."
        ) from error
    check_limit(f"{path.name}, decompressed,", len(content), "bytes")
    if content.startswith(b"\xd0\xcf\x11\xe0"):
        raise ValueError(f"{path.name} is an .xls or encrypted workbook. Save it as .xlsx or CSV.")
    return content


def is_json(content: bytes) -> bool:
    """Whether a file starts as a JSON object does, or a list of them."""
    return (
        re.match(rb'(\xef\xbb\xbf)?\s*(\[\s*]\s*\Z|(\[\s*)?{\s*"[^"]*"\s*:)', content) is not None
    )


def _unzip(content: bytes, source: str) -> bytes:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        # zipfile never inflates a member past its declared size.
        size = sum(member.file_size for member in archive.infolist())
        check_limit(f"{source}, decompressed,", size, "bytes")
        if "[Content_Types].xml" in archive.namelist():
            return content  # a workbook
        names = [
            name
            for name in archive.namelist()
            if not name.endswith("/") and not Path(name).name.startswith(".")
        ]
        if len(names) > 1:
            names = [n for n in names if n.lower().endswith((".csv", ".tsv"))] or names
        if len(names) != 1:
            raise ValueError(
                f"{source} holds {len(names)} files ({', '.join(names[:5])}), not one table. "
                "Unpack it and name the CSV, TSV, Parquet or xlsx file that you want."
            )
        member = archive.read(names[0])
    if member.startswith(b"PK\x03\x04"):  # a zipped workbook has a size of its own
        with zipfile.ZipFile(io.BytesIO(member)) as inner:
            size = sum(part.file_size for part in inner.infolist())
        check_limit(f"{source}, decompressed,", size, "bytes")
    return member


def read_workbook(content: bytes, source: str, *, decimal: str) -> dict[str, Grid]:
    """The visible sheets that hold anything, with the values that Excel last computed."""
    openpyxl = require("openpyxl", extra="cli", purpose="Reading an xlsx file")
    sheets = {}
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="openpyxl")  # about styles and extensions
            load = cache(partial(openpyxl.load_workbook, io.BytesIO(content), read_only=True))
            for sheet in load(data_only=True).worksheets:
                if sheet.sheet_state == "visible":
                    cells, blanks = _read_sheet(sheet, source, decimal)
                    unsaved = _formulas(load()[sheet.title], blanks) if blanks else []
                    sheets[sheet.title] = Grid(cells, unsaved=unsaved)
    except (OSError, LookupError, SyntaxError, TypeError, zipfile.BadZipFile, zlib.error) as error:
        raise ValueError(
            f"{source} is not a readable xlsx workbook ({error}). Save it again, or as CSV."
        ) from error
    return {title: grid for title, grid in sheets.items() if (grid.cells != "").any()}


def _read_sheet(
    sheet: Any, source: str, decimal: str
) -> tuple[NDArray[np.object_], set[tuple[int, int]]]:
    """The cells, and the places of those that the file lists without a value."""
    sheet.reset_dimensions()  # some programs declare wrong ones
    rows, width, blanks = {}, 0, set()
    for number, stored in enumerate(sheet.iter_rows()):
        row = [spell(cell.value, decimal) for cell in stored]
        while row and not row[-1]:  # formatted cells without content
            row.pop()
        if row:
            rows[number], width = row, max(width, len(row))
            check_shape(source, number, width)
            blanks |= {
                (number, j)
                for j, cell in enumerate(stored)
                if cell.value is None and cell.data_type == "n" and hasattr(cell, "row")
            }
    cells = np.full((max(rows, default=-1) + 1, width), "", dtype=object)
    for number, row in rows.items():
        cells[number, : len(row)] = row
    return cells, blanks


def _formulas(sheet: Any, places: set[tuple[int, int]]) -> list[tuple[int, int]]:
    sheet.reset_dimensions()
    return [
        (i, j)
        for i, row in enumerate(sheet.iter_rows(values_only=True))
        for j, formula in enumerate(row)
        if formula is not None and (i, j) in places
    ]


def read_parquet(content: bytes, source: str) -> Any:
    """A DataFrame of the file's columns, a stored index among them."""
    pyarrow = require("pyarrow", extra="cli", purpose="Reading a Parquet file")
    parquet = require("pyarrow.parquet", extra="cli", purpose="Reading a Parquet file")
    require("pandas", extra="cli", purpose="Reading a Parquet file")
    try:
        file = parquet.ParquetFile(io.BytesIO(content))
        facts = file.metadata
        check_shape(source, facts.num_rows, facts.num_columns)
        size = sum(facts.row_group(i).total_byte_size for i in range(facts.num_row_groups))
        check_limit(f"{source}, decompressed,", size, "bytes")
        # As dictionaries, a long text that many rows share stays one string.
        file = parquet.ParquetFile(io.BytesIO(content), read_dictionary=range(facts.num_columns))
        return file.read().to_pandas(ignore_metadata=True, integer_object_nulls=True)
    except (OSError, pyarrow.ArrowException) as error:
        raise ValueError(
            f"{source} is not a readable Parquet file ({error}). Copy or save it again."
        ) from error
