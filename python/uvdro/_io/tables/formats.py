"""From the bytes of a file to grids of strings, within the limits."""

import codecs
import csv
import gzip
import io
import re
import warnings
import zipfile
import zlib
from collections import Counter
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from uvdro._io.tables.cells import spell
from uvdro._io.tables.limits import LIMITS, check_limit, check_shape
from uvdro._utils.optional import require
from uvdro._utils.typing import IndexArray

HEAD_ROWS = 50  # the separator and the header are sought in so many rows
_SEPARATORS = "\t;|,"  # a tie goes to the first: commas also occur in numbers and prose
_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


@dataclass(frozen=True, slots=True, eq=False)
class Grid:
    """Stripped cells, before a header is chosen. Row i is a spreadsheet's row i + 1."""

    cells: NDArray[np.object_]
    separator: str | None = None
    widths: IndexArray | None = None  # the fields that each row of a text file really had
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


def read_delimited(
    content: bytes, source: str, *, encoding: str | None, separator: str | None
) -> Grid:
    pandas = require("pandas", extra="cli", purpose="Reading a table")
    text, remarks = _decode(content, source, encoding)
    if declared := re.match(r'"?sep=(.)"?(?=[\r\n])', text):  # Excel's hint
        separator, text = separator or declared[1], text[declared.end() :]
    if not text.strip():
        raise ValueError(f"{source} is empty.")
    _refuse_if_plainly_too_large(text, source)
    lines = io.StringIO(text, newline=None).readlines()
    separator = separator or max(_SEPARATORS, key=lambda mark: _regularity(lines, mark))
    widths, doubts = _row_widths(lines, separator, source)
    check_shape(source, len(widths) - 1, int(widths.max()))
    frame = pandas.read_csv(
        io.StringIO("".join(lines)),
        sep=separator,
        header=None,
        names=range(widths.max()),
        dtype=object,
        na_filter=False,
        skip_blank_lines=False,
        skipinitialspace=separator != "\t",
        low_memory=False,
    )
    cells = np.frompyfunc(str.strip, 1, 1)(frame.to_numpy())
    return Grid(cells, separator, widths, remarks + doubts[:3])


def _refuse_if_plainly_too_large(text: str, source: str) -> None:
    """Count characters, which is far quicker than parsing."""
    n_lines = max(text.count("\n"), text.count("\r"))
    lines_a_row = 4 if '"' in text else 1  # a quoted note can take several
    check_limit(source, n_lines // lines_a_row - 1, "rows")
    first_line = re.split(r'[\r\n"]', text[: 2**20], maxsplit=1)[0]
    check_limit(source, max(map(first_line.count, _SEPARATORS)), "columns")


def _decode(content: bytes, source: str, encoding: str | None) -> tuple[str, list[str]]:
    marked = next((v for mark, v in _BYTE_ORDER_MARKS.items() if content.startswith(mark)), None)
    known = encoding or marked
    for candidate in [known] if known else ["utf-8", "cp1252"]:
        try:
            text = content.decode(candidate).removeprefix("\ufeff")
        except LookupError:
            raise ValueError(f"--encoding {candidate!r} is not a known text encoding.") from None
        except UnicodeError:
            continue
        if "\0" not in text:
            guessed = not known and candidate == "cp1252"
            remark = "It is not UTF-8, so it was read as Windows-1252 (--encoding names another)."
            return text, [remark] if guessed else []
    raise ValueError(
        f"{source} is not Parquet, xlsx, or text in {known or 'UTF-8 or Windows-1252'}. If it is "
        "CSV or TSV, name its encoding, as in --encoding utf-16-le."
    )


def _records(lines: list[str], separator: str, *, strict: bool = False) -> Any:
    return csv.reader(lines, delimiter=separator, skipinitialspace=separator != "\t", strict=strict)


def _regularity(lines: list[str], separator: str) -> int:
    """How many of the first rows this separator splits into the same number of fields."""
    try:
        widths = Counter(len(row) for row in islice(_records(lines, separator), HEAD_ROWS))
    except csv.Error:
        return 0
    return max((count for width, count in widths.items() if width > 1), default=0)


def _row_widths(lines: list[str], separator: str, source: str) -> tuple[IndexArray, list[str]]:
    """Count each row's fields: pandas pads short rows, and lets a stray quote swallow others.

    Two stray quotes make valid CSV, so all that can be done about them is to say so.
    """
    widths: list[int] = []
    doubts = []
    reader, start = _records(lines, separator), 0
    try:
        for record in reader:
            span = lines[start : reader.line_num]
            if len(span) > 1 or reader.line_num == len(lines):
                _check_quotes(span, separator)
            widths.append(len(record))
            start = reader.line_num
            if len(span) > 1 and _look_like_rows(span, separator, len(record)):
                doubts.append(
                    f"Row {len(widths)} has a quoted cell of {len(span):,} lines that look like "
                    "rows. If they are, remove the stray quotation marks that join them."
                )
    except csv.Error as error:
        raise ValueError(
            f"{source}, row {len(widths) + 1}: a quotation mark opens a cell and does not close it "
            f"({error}). Close the quote, and double any quotation mark inside the cell."
        ) from error
    return np.array(widths, dtype=np.int64), doubts


def _look_like_rows(lines: list[str], separator: str, width: int) -> bool:
    """Whether each line could be a row. Two lines with a comma each are more likely a note."""
    cells = [line.count(separator) + 1 for line in lines if line.strip()]
    return min(cells) >= width > 1 and len(cells) * width > 4


def _check_quotes(lines: list[str], separator: str) -> None:
    if len(lines) > 1:
        list(_records([line.rstrip() + "\n" for line in lines], separator, strict=True))
    elif len(list(_records([lines[0], "\n"], separator))) == 1:  # it ran on past the last line
        raise csv.Error("unexpected end of data")


def read_workbook(content: bytes, source: str, *, decimal: str) -> dict[str, Grid]:
    """The visible sheets that hold anything, with the values that Excel last computed."""
    openpyxl = require("openpyxl", extra="cli", purpose="Reading an xlsx file")
    sheets = {}
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="openpyxl")  # about styles and extensions
            book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
            for sheet in book.worksheets:
                if sheet.sheet_state == "visible":
                    sheets[sheet.title] = _read_sheet(sheet, source, decimal)
    except (OSError, LookupError, SyntaxError, TypeError, zipfile.BadZipFile, zlib.error) as error:
        raise ValueError(
            f"{source} is not a readable xlsx workbook ({error}). Save it again, or as CSV."
        ) from error
    return {title: grid for title, grid in sheets.items() if (grid.cells != "").any()}


def _read_sheet(sheet: Any, source: str, decimal: str) -> Grid:
    sheet.reset_dimensions()  # some programs declare wrong ones
    rows, width = {}, 0
    for number, values in enumerate(sheet.iter_rows(values_only=True)):
        row = [spell(value, decimal).strip() for value in values]
        while row and not row[-1]:  # formatted cells without content
            row.pop()
        if row:
            rows[number], width = row, max(width, len(row))
            check_shape(source, number, width)
    cells = np.full((max(rows, default=-1) + 1, width), "", dtype=object)
    for number, row in rows.items():
        cells[number, : len(row)] = row
    return Grid(cells)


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
