"""From the bytes of CSV or TSV to a grid of strings."""

import csv
import io
import re
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

from uvdro._io.tables.body import HEAD_ROWS, Grid
from uvdro._io.tables.cells import name_key
from uvdro._io.tables.column import Origin
from uvdro._io.tables.convention import ReadOptions
from uvdro._io.tables.limits import LIMITS, check_limit, check_shape
from uvdro._utils.messages import InputError, arg

_SEPARATORS = "\t;|,"  # a tie goes to the first: commas also occur in numbers and prose
# Without these, it would judge by how odd the text looks, and misread short UTF-8.
_FIRST_FIT: Any = {"steps": 1, "chunk_size": 1, "threshold": np.inf, "preemptive_behaviour": False}


def read_delimited(content: bytes, origin: Origin) -> Grid:
    from charset_normalizer import from_bytes

    source, options = origin.source, origin.options
    match = from_bytes(content, cp_isolation=options.encodings, **_FIRST_FIT).best()
    if match is None or re.match(".*\0", text := str(match)):  # no header holds a NUL
        raise InputError(
            f"{source} is not Parquet, Stata, a workbook, or text in the expected encoding. If it "
            f"is CSV or TSV, name its encoding, as in {arg.encoding:utf-16-le}."
        )
    origin.is_encoding_guessed = match.encoding == "cp1252" and not options.encoding
    text, separator = text.replace("\0", " "), None if options.as_hints else options.separator
    if declared := re.match(r'"?sep=(.)"?(?=[\r\n])', text):  # Excel's hint
        separator, text = separator or declared[1], text[declared.end() :]
    if not text or text.isspace():
        raise InputError(f"{source} is empty.")
    check_limit(source, max(map(text.count, "\n\r")) - 1, "rows")  # far quicker than parsing
    check_limit(source, max(map(text.count, _SEPARATORS)), "cells")
    lines = io.StringIO(text, newline=None).readlines()
    check_limit(source, max(map(lines[0].partition('"')[0].count, _SEPARATORS)), "columns")
    usual_limit = csv.field_size_limit(LIMITS["bytes"])
    try:
        origin.separator = separator or _choose_separator(lines[:HEAD_ROWS], options)
        records = list(_records(lines, origin.separator, source))
    finally:
        csv.field_size_limit(usual_limit)
    widths = np.array([len(record) for record in records])
    check_shape(source, len(widths) - 1, widths.max(), widths.sum())
    cells = np.full((len(records), widths.max()), "", dtype=object)
    for row, record in zip(cells, records, strict=True):
        row[: len(record)] = record
    return Grid(cells, widths, lines[-1].endswith("\n"))


def _reader(lines: list[str], separator: str) -> Any:
    return csv.reader(lines, delimiter=separator, skipinitialspace=separator != "\t")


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
    # The empty line at the end lets a quote that is still open show as a row of two lines.
    lines, start, mark = [*lines, "\n"], 0, re.escape(separator)
    cell = rf'(?: *"(?:[^"]|"")*+" *|(?! *")[^{mark}\n]*+)'
    well_quoted = re.compile(rf"{cell}(?:{mark}{cell})*+\s*")
    # In prose a space follows a comma, and between cells it does not, unless it always does.
    between = re.compile(mark + "(?! )" * (f"{separator} " not in lines[0]))
    for number, record in enumerate(reader := _reader(lines, separator), 1):
        span, start = lines[start : reader.line_num], reader.line_num
        if len(span) > 1 and not well_quoted.fullmatch("".join(span)):
            raise InputError(
                f"{source}, row {number}: a quotation mark opens a cell and does not close it. "
                "Close the quote, and double any quotation mark inside the cell."
            )
        if len(span) > 1:
            widths = sorted(len(between.split(line)) for line in span if line.strip())
            if widths[len(widths) // 4] >= len(record) > 1:
                raise InputError(
                    f"{source}, row {number}: two quotation marks join {len(span):,} lines that "
                    "look like rows. Remove them or, if that is one cell, save the file as xlsx."
                )
        if start < len(lines):  # interned, equal cells share their memory
            yield tuple(map(sys.intern, map(str.strip, record)))
