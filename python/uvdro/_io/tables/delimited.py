"""From the bytes of CSV or TSV to a grid of strings."""

import csv
import io
import math
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from uvdro._io.tables.body import HEAD_ROWS, Grid
from uvdro._io.tables.cells import name_key
from uvdro._io.tables.convention import ReadOptions
from uvdro._io.tables.limits import LIMITS, check_limit, check_shape
from uvdro._utils.messages import InputError

_SEPARATORS = "\t;|,"  # a tie goes to the first: commas also occur in numbers and prose
# With next to nothing to judge by, and no verdict on it, the first encoding that fits wins.
_FIRST_FIT: dict[str, Any] = {"steps": 1, "threshold": math.inf, "preemptive_behaviour": False}


def read_delimited(content: bytes, source: str, options: ReadOptions) -> Grid:
    from charset_normalizer import from_bytes

    named = (options.encoding or "").lower().replace("_", "-").removesuffix("-sig")
    usual = ["utf_8", "utf_16", "utf_32", "cp1252" if named[:3] in ("", "utf") else named]
    encodings = [named] * bool(named) + usual * (options.as_hints or not named)
    match = from_bytes(content, chunk_size=1, cp_isolation=encodings, **_FIRST_FIT).best()
    text = str(match)
    if match is None or re.search("(?s)(\0[^\0]){3}|(\0{3}[^\0]){2}", text[:20]):  # wide characters
        raise InputError(
            "{source} is not Parquet, Stata, a workbook, or text in {encoding}. If it is CSV or "
            "TSV, name its encoding, as in {arg.encoding:utf-16-le}.",
            source=source,
            encoding=options.encoding or "UTF-8 or Windows-1252",
        )
    is_guess = not named and match.encoding == "cp1252"
    remarks = ["Read it as Windows-1252, since it is not UTF-8 (see --encoding)."] * is_guess
    remarks += ["It holds NUL bytes, which were read as spaces."] * ("\0" in text)
    text, separator = text.replace("\0", " "), None if options.as_hints else options.separator
    if declared := re.match(r'"?sep=(.)"?(?=[\r\n])', text):  # Excel's hint
        separator, text = separator or declared[1], text[declared.end() :]
    if not text or text.isspace():
        raise ValueError(f"{source} is empty.")
    _refuse_if_plainly_too_large(text, source)
    lines = io.StringIO(text, newline=None).readlines()
    usual_limit = csv.field_size_limit(LIMITS["bytes"])
    try:
        separator = separator or _choose_separator(lines[:HEAD_ROWS], options)
        records = list(_records(lines, separator, source))
    finally:
        csv.field_size_limit(usual_limit)
    widths = np.array([len(record) for record in records])
    check_shape(source, len(widths) - 1, widths.max(), widths.sum())
    cells = np.full((len(records), widths.max()), "", dtype=object)
    for row, record in zip(cells, records, strict=True):
        row[: len(record)] = record
    return Grid(cells, separator, widths, lines[-1].endswith("\n"), is_guess, remarks)


def _refuse_if_plainly_too_large(text: str, source: str) -> None:
    """Count characters, which is far quicker than parsing."""
    first_line = re.split(r'[\r\n"]', text[: 2**20], maxsplit=1)[0]
    check_limit(source, max(map(first_line.count, _SEPARATORS)), "columns")
    for unit, marks in (("rows", "\n\r"), ("cells", _SEPARATORS)):
        if max(map(text.count, marks)) > LIMITS[unit]:  # those within quotes do not count
            check_limit(source, max(map(re.sub(r'"[^"]*"', "", text).count, marks)) - 1, unit)


def _reader(lines: list[str], separator: str, *, strict: bool = False) -> Any:
    return csv.reader(lines, delimiter=separator, skipinitialspace=separator != "\t", strict=strict)


def _choose_separator(head: list[str], options: ReadOptions) -> str:
    """The one that gives the most regular rows, among those that give an expected name."""
    from clevercsv.detect_pattern import pattern_score
    from clevercsv.dialect import SimpleDialect

    keys, marks = set(map(name_key, options.expect)), (options.separator or "") + _SEPARATORS
    named = [
        m for m in marks if any(r[1:] and keys & set(map(name_key, r)) for r in _reader(head, m))
    ]
    if not named and name_key(head[0]) in keys:  # one column, whose cells may hold commas
        return "\t"
    sample = "".join(head)
    return max(named or marks, key=lambda m: pattern_score(sample, SimpleDialect(m, '"', "")))


def _records(lines: list[str], separator: str, source: str) -> Iterator[tuple[str, ...]]:
    """Each row's stripped cells. Stray quotes must not swallow the rows below them."""
    reader, start = _reader([*lines, "\n"], separator), 0
    # In prose a space follows a comma, and between cells it does not, unless it always does.
    between = re.compile(re.escape(separator) + "(?! )" * (f"{separator} " not in lines[0]))
    for number, record in enumerate(reader, 1):
        if start == len(lines):
            return
        span, start = lines[start : reader.line_num], reader.line_num
        if start > len(lines) or (len(span) > 1 and not _is_well_quoted(span, separator)):
            raise ValueError(
                f"{source}, row {number}: a quotation mark opens a cell and does not close it. "
                "Close the quote, and double any quotation mark inside the cell."
            )
        if len(span) > 1 and len(span) * len(record) > 4:
            widths = sorted(len(between.split(line)) for line in span if line.strip())
            if widths[len(widths) // 4] >= len(record) > 1:
                raise ValueError(
                    f"{source}, row {number}: two quotation marks join {len(span):,} lines that "
                    "look like rows. Remove them or, if that is one cell, save the file as xlsx."
                )
        yield tuple(map(sys.intern, map(str.strip, record)))  # equal cells share their memory


def _is_well_quoted(lines: list[str], separator: str) -> bool:
    with suppress(csv.Error):
        return any(list(_reader([line.rstrip() + "\n" for line in lines], separator, strict=True)))
    return False
