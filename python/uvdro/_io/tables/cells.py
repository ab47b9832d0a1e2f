"""What one cell can mean."""

import ast
import json
import math
import re
import unicodedata
import warnings
from contextlib import suppress
from datetime import date, timedelta
from decimal import Decimal
from numbers import Number, Real
from typing import Any

import numpy as np

BLANKS = frozenset({"", "?"})  # missing in a column of any kind
# So is what a spreadsheet shows where it has no value, in any language.
_NOT_AVAILABLE = r"n/?[abdv]( n/a)?|\u043d/\u0434|i/t|yok|missing|getting_data"
is_error = re.compile(rf"#[^\sa-z#]{{2,12}}[!?]|(?i:#({_NOT_AVAILABLE})|err:5\d\d)").fullmatch
# Missing among numbers and flags only: as a note or a category, "None" and "NA" are text.
MISSING_MARKS = BLANKS | {
    *("na", "n/a", "n.a.", "nan", "null", "none", "nil", "missing", "<na>", "\\n"),
    *(".", "..", "-", "--", "\N{EN DASH}", "\N{EM DASH}"),
}
YES = frozenset({"1", "y", "yes", "t", "true", "\N{CHECK MARK}", "\N{HEAVY CHECK MARK}"})
NO = frozenset({"0", "n", "no", "f", "false"})
UNCOMPUTED = "#formula"  # stands for a formula whose value the workbook does not hold

_NUMBER = r"[+-]?(?:(?:[1-9]\d{0,2}(?:[T '\u2019]\d{3})+|\d+)(?:[D]\d*)?|[D]\d+)(?:e[+-]?\d+)?"
_NUMBERS = {  # by decimal mark: the pattern, and the translation to Python's spelling
    mark: (
        re.compile(_NUMBER.replace("D", mark).replace("T", other), re.ASCII),
        str.maketrans(mark, ".", other + " '\u2019"),
    )
    for mark, other in (".,", ",.")
}
_PLAIN = re.compile(r"-?\d+(\.(\d\d?|\d{4,}))?", re.ASCII)
_CURRENCY = re.compile(r"^([+-]?)([$€£¥₹₩₽₺₪₫₱₦฿₴]) ?| ?([$€£¥₹₩₽₺₪₫₱₦฿₴])$")
_EITHER_MARK = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
# A word; or a power or a footnote, which folding would make a digit.
_NO_NUMBER = re.compile("[a-z]{2}|[\u00b2\u00b3\u00b9\u2070-\u2079]")
_FULL_STOP = re.compile(r"[^.]*[^\W\d]\.")
_PADDED_FRACTION = re.compile(r"-?\d+[.,]0+")
# Where a mapping keeps its answers; its other keys are then offsets, ids and the like.
_ANSWER_KEY = re.compile(r"(?i)text|choices|value|result|(note|answer|response|explanation)s?_?\d*")
_OPENING = re.compile(r"""\[\s*["'{\[\]]|\[(null|None)|{\s*["'}]""")
_STRING = re.compile(r"""('(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|None)(\s+(?=['"N]))?""")


def fold(text: str) -> str:
    """Drop the differences that a reader would not notice: case, spacing and Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def name_key(name: str) -> str:
    """The form in which column names are compared."""
    return re.sub(r"[ _-]", "", fold(name))


def drop_zero_fraction(text: str) -> str:
    """Turn "7.0" into "7": a column of whole numbers gains the ".0" as soon as it has a gap."""
    padded = _PADDED_FRACTION.fullmatch(text) and not _EITHER_MARK.fullmatch(text)  # not "7,000"
    return re.split("[.,]", text)[0] if padded else text


def label_key(text: str) -> str:
    """The form in which categories are compared: "York." is "york", and "7.0" is "7"."""
    key = fold(text)
    return key[:-1] if _FULL_STOP.fullmatch(key) else drop_zero_fraction(key)


def read_number(cell: object) -> tuple[float, float, str]:
    """A cell's value under a decimal point and a decimal comma, or NaN; and its sign, such as %."""
    if not isinstance(cell, str):
        cell = cell / timedelta(days=1) if isinstance(cell, timedelta) else cell
        value = float(cell) if isinstance(cell, Real | Decimal) else math.nan
        return (math.nan, math.nan, "") if isinstance(cell, bool) else (value, value, "")
    if plain := _PLAIN.fullmatch(cell):
        return float(cell), math.nan if plain[1] else float(cell), ""
    if _NO_NUMBER.search(cell):
        return math.nan, math.nan, ""
    key = fold(cell).replace("\N{MINUS SIGN}", "-")
    key = re.sub(r"^\((.*)\)$|^(.*)-$", r"-\1\2", key)  # an accountant's negatives
    unit = "%" if key.endswith("%") else (m[2] or m[3]) if (m := _CURRENCY.search(key)) else ""
    key, divisor = _CURRENCY.sub(r"\1", key.removesuffix("%").rstrip()), 100 if unit == "%" else 1
    point, comma = (
        float(key.translate(to_python)) / divisor if pattern.fullmatch(key) else math.nan
        for pattern, to_python in _NUMBERS.values()
    )
    return point, comma, unit


def parse_number(cell: str, decimal: str) -> float:
    return read_number(cell)[:2][decimal == ","]


def is_number(cell: object) -> bool:
    return not all(map(math.isnan, read_number(cell)[:2]))


class Nested(str):
    """The text of a cell that holds a list or a mapping, which it keeps."""

    value: object


def as_cell(value: object) -> object:
    """A number, a time and a duration keep their type, and anything else is text."""
    return value if isinstance(value, Number | date | timedelta) else cell_text(value)


def cell_text(value: object) -> str:
    """The text of a typed cell. Sheets hash it and models store it, so it must never change."""
    if isinstance(value, list | tuple | dict | np.ndarray):
        cell = Nested(value)
        cell.value = value
        return cell
    if isinstance(value, float | np.floating):
        text = "" if math.isnan(value) else str(value).removesuffix(".0")
        return text + "0" if _EITHER_MARK.fullmatch(text) else text  # not a thousand and more
    if isinstance(value, bytes):
        value = value.decode(errors="backslashreplace")
    return "" if value is None else value if isinstance(value, Nested) else str(value).strip()


def nested_value(cell: str) -> Any:
    """The list or mapping that a cell holds, as JSON or as pandas prints one; else the cell."""
    if isinstance(cell, Nested):
        return cell.value
    if _OPENING.match(cell):
        for parse in (json.loads, _parse_printed):
            with (
                suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError),
                warnings.catch_warnings(action="ignore"),  # about backslashes
            ):
                if isinstance(value := parse(cell), list | dict):
                    return value
    return cell


def _parse_printed(cell: str) -> Any:
    """NumPy prints no commas, and Python would join the strings of ``['a' 'b']`` into one."""
    return ast.literal_eval(_STRING.sub(lambda found: found[1] + "," * bool(found[2]), cell))


def unpack(cell: str) -> list[str]:
    """The answers in a cell. Text that is no list or mapping is one answer."""
    return _answers(nested_value(cell))


def ticked(cell: str) -> frozenset[str]:
    """The keys of the boxes that a cell lists, as ``bus, car`` or ``["car", "bus"]`` does."""
    parts = (part for answer in unpack(cell) for part in re.split("(?<=.)[,;|#](?=.)", answer))
    return frozenset(map(label_key, parts)) - {""}


def _answers(value: Any) -> list[str]:
    if isinstance(value, dict):
        if all(isinstance(entry, bool) for entry in value.values()):  # a group of tick boxes
            return [str(key) for key, ticked in value.items() if ticked]
        named = [entry for key, entry in value.items() if _ANSWER_KEY.fullmatch(str(key))]
        worded = [entry for entry in value.values() if not isinstance(entry, int | float)]
        return _answers(named or worded or list(value.values()))
    if isinstance(value, list | tuple | np.ndarray):
        return [answer for entry in value for answer in _answers(entry)]
    return [text] if (text := cell_text(value)) else []
