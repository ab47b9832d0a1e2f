"""From the bytes of CSV or TSV to a grid of strings."""

import codecs
import csv
import io
import math
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from uvdro._io.tables.cells import name_key
from uvdro._io.tables.formats import HEAD_ROWS, Grid
from uvdro._io.tables.limits import LIMITS, check_limit, check_shape
from uvdro._utils.messages import InputError

_UNICODE = ["utf_8", "utf_16", "utf_32"]
_SEPARATORS = "\t;|,"  # a tie goes to the first: commas also occur in numbers and prose


def read_delimited(
    content: bytes,
    source: str,
    keys: set[str],
    *,
    encoding: str | None,
    separator: str | None,
    as_hints: bool,
) -> Grid:
    """`keys` are the names that the header is expected to hold. The rest is as in `parse_table`."""
    text, remarks = _decode(content, source, encoding, as_hints)
    if "\0" in text:
        first_line = text[:1000].partition("\n")[0]
        if 4 * first_line.count("\0") > len(first_line):
            raise _not_text(source, encoding, ": it is full of NUL bytes")
        text = text.replace("\0", " ")
        remarks.append("It holds NUL bytes, which were read as spaces.")
    marks = (separator or "") + _SEPARATORS
    separator = None if as_hints else separator
    if declared := re.match(r'"?sep=(.)"?(?=[\r\n])', text):  # Excel's hint
        separator, text = separator or declared[1], text[declared.end() :]
    if not text.strip():
        raise ValueError(f"{source} is empty.")
    _refuse_if_plainly_too_large(text, source)
    lines = io.StringIO(text, newline=None).readlines()
    usual_limit = csv.field_size_limit(LIMITS["bytes"])
    try:
        separator = separator or _choose_separator(lines[:HEAD_ROWS], keys, marks)
        records = list(_records(lines, separator, source, remarks))
    finally:
        csv.field_size_limit(usual_limit)
    widths = np.array([len(record) for record in records])
    check_shape(source, len(widths) - 1, int(widths.max()))
    cells = np.full((len(records), widths.max()), "", dtype=object)
    for row, record in zip(cells, records, strict=True):
        row[: len(record)] = record
    return Grid(cells, separator, widths, lines[-1].endswith("\n"), remarks=remarks[:4])


def _decode(
    content: bytes, source: str, encoding: str | None, is_hint: bool
) -> tuple[str, list[str]]:
    from charset_normalizer import from_bytes

    try:
        if encoding and not is_hint:
            return content.decode(encoding).removeprefix("\ufeff"), []
        named = codecs.lookup(encoding or "utf-8").name
    except LookupError:
        raise InputError(
            "{arg.encoding} {name!r} is not a known text encoding.", name=encoding
        ) from None
    except UnicodeError:
        raise _not_text(source, encoding) from None
    # With one character to judge by and no verdict on it, the first encoding that fits wins. Given
    # more, the library takes some short UTF-8 files for Windows-1252.
    match = from_bytes(
        content,
        cp_isolation=[*_UNICODE, named, "cp1252" if named.startswith("utf") else named],
        steps=1,
        chunk_size=len("aa".encode(named)) - len("a".encode(named)),
        threshold=math.inf,
        preemptive_behaviour=False,  # a "charset=" in some cell says nothing of the file
    ).best()
    if match is None:
        raise _not_text(source, encoding)
    remark = "It is not UTF-8, so it was read as Windows-1252 (--encoding names another)."
    return str(match), [remark] if match.encoding == "cp1252" != named else []


def _not_text(source: str, encoding: str | None, sign: str = "") -> InputError:
    return InputError(
        "{source} is not Parquet, xlsx, or text in {encoding}{sign}. If it is CSV or TSV, name "
        "its encoding, as in {arg.encoding:utf-16-le}.",
        source=source,
        encoding=encoding or "UTF-8 or Windows-1252",
        sign=sign,
    )


def _refuse_if_plainly_too_large(text: str, source: str) -> None:
    """Count characters, which is far quicker than parsing."""
    first_line = re.split(r'[\r\n"]', text[: 2**20], maxsplit=1)[0]
    check_limit(source, max(map(first_line.count, _SEPARATORS)), "columns")
    for unit, marks in (("rows", "\n\r"), ("cells", _SEPARATORS)):
        if max(map(text.count, marks)) > LIMITS[unit]:  # those within quotes do not count
            check_limit(source, max(map(re.sub(r'"[^"]*"', "", text).count, marks)) - 1, unit)


def _reader(lines: list[str], separator: str, *, strict: bool = False) -> Any:
    return csv.reader(lines, delimiter=separator, skipinitialspace=separator != "\t", strict=strict)


def _choose_separator(head: list[str], keys: set[str], marks: str) -> str:
    """The one that gives the most regular rows, among those that give an expected name."""
    from clevercsv.detect_pattern import pattern_score
    from clevercsv.dialect import SimpleDialect

    named = [
        mark
        for mark in marks
        if any(len(row) > 1 and keys & set(map(name_key, row)) for row in _reader(head, mark))
    ]
    if not named and name_key(head[0]) in keys:  # one column, whose cells may hold commas
        return "\t"
    sample = "".join(head)
    return max(named or marks, key=lambda m: pattern_score(sample, SimpleDialect(m, '"', "")))


def _records(
    lines: list[str], separator: str, source: str, remarks: list[str]
) -> Iterator[tuple[str, ...]]:
    """Each row's stripped cells. A stray quote must not swallow the rows below it unnoticed."""
    reader, start = _reader([*lines, "\n"], separator), 0
    for number, record in enumerate(reader, 1):
        if start == len(lines):
            return
        span, start = lines[start : reader.line_num], reader.line_num
        if start > len(lines) or (len(span) > 1 and not _is_well_quoted(span, separator)):
            raise ValueError(
                f"{source}, row {number}: a quotation mark opens a cell and does not close it. "
                "Close the quote, and double any quotation mark inside the cell."
            )
        if len(span) > 1 and _look_like_rows(span, separator, len(record)):
            remarks.append(  # two stray quotes make valid CSV, so they can only be pointed out
                f"Row {number} has a quoted cell of {len(span):,} lines that look like rows. If "
                "they are, remove the stray quotation marks that join them."
            )
        yield tuple(map(sys.intern, map(str.strip, record)))  # equal cells share their memory


def _is_well_quoted(lines: list[str], separator: str) -> bool:
    with suppress(csv.Error):
        return any(list(_reader([line.rstrip() + "\n" for line in lines], separator, strict=True)))
    return False


def _look_like_rows(lines: list[str], separator: str, width: int) -> bool:
    """Whether each line could be a row. Two lines with a comma each are more likely a note."""
    cells = [line.count(separator) + 1 for line in lines if line.strip()]
    return min(cells) >= width > 1 and len(cells) * width > 4
