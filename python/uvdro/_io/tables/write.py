"""CSV output in which text stays text."""

import csv
import io
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from uvdro._utils.atomic import write_atomically

_FORMULA = re.compile(r"'*\s*[=+@-].|'*[\t\r]", re.DOTALL)
_SIGNED_NUMBER = re.compile(r"[+-]\d*[.,]?\d+([eE][+-]?\d+)?")


def escape_formula(cell: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run."""
    return "'" + cell if _FORMULA.match(cell) and not _SIGNED_NUMBER.fullmatch(cell) else cell


def unescape_formula(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell[1:]) else cell


def write_csv(
    path: str | os.PathLike[str], columns: Mapping[str, Iterable[object]], for_excel: bool = False
) -> None:
    """With tabs if the name ends in .tsv. Excel misreads accents without a byte-order mark."""
    stream, separator = io.StringIO(), "\t" if Path(path).suffix.lower() == ".tsv" else ","
    writer = csv.writer(stream, delimiter=separator, lineterminator="\n")
    for row in (columns, *zip(*columns.values(), strict=True)):
        writer.writerow([escape_formula(re.sub(r"\r\n?", "\n", str(cell))) for cell in row])
    text = stream.getvalue()
    write_atomically(path, "\ufeff" + text if for_excel and not text.isascii() else text)
