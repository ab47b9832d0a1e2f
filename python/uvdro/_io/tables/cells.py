"""What the text of one cell can mean."""

import math
import numbers
import re
import unicodedata

import numpy as np

# Missing in a column of any kind.
BLANKS = frozenset({"", "?"})
# So is what a spreadsheet shows where it has no value, in the commoner languages.
ERRORS = frozenset(
    {
        *("#n/a", "#div/0!", "#value!", "#num!", "#ref!", "#name?", "#null!", "#spill!", "#calc!"),
        *("#error!", "#field!", "#getting_data", "#nv", "#wert!", "#zahl!", "#bezug!", "#valeur!"),
        *("#nombre!", "#nom?", "#n/d", "#¡div/0!", "#¡valor!", "#¡num!", "#¡ref!", "#¿nombre?"),
        *("#n/b", "#waarde!", "#deel/0!", "#getal!", "#verw!", "#naam?", "#valor!", "#núm!"),
        *("#nome?", "#valore!", "#rif!", "#n/d!", "#saknas!", "#i/t", "#puuttuu!", "#yok"),
        *("#\u043d/\u0434", "#знач!", "#дел/0!", "#число!", "#ссылка!", "#имя?"),
        *("#na", "#n/a n/a", "#missing", "#unknown!", "#blocked!", "#busy!", "#connect!"),
        *(f"err:{code}" for code in range(501, 541)),  # LibreOffice
    }
)
# Missing among numbers and flags only: as a note or a category, "None" and "NA" are text.
MISSING_MARKS = BLANKS | {
    *("na", "n/a", "n.a.", "nan", "null", "none", "nil", "missing", "<na>", "\\n"),
    *(".", "..", "-", "--", "\N{EN DASH}", "\N{EM DASH}"),
}
YES = frozenset({"1", "y", "yes", "t", "true", "\N{CHECK MARK}", "\N{HEAVY CHECK MARK}"})
NO = frozenset({"0", "n", "no", "f", "false"})


def _number_pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    point = re.escape(decimal)
    grouped = rf"[1-9]\d{{0,2}}(?:[{thousands} '\u2019]\d{{3}})+"
    return re.compile(
        rf"[+-]?(?:(?:{grouped}|\d+)(?:{point}\d*)?|{point}\d+)(?:e[+-]?\d+)?", re.ASCII
    )


_NUMBER = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}
_TO_PYTHON = {
    ".": str.maketrans("", "", ", '\u2019"),
    ",": str.maketrans(",", ".", ". '\u2019"),
}
CURRENCY_SIGNS = "$€£¥₹₩₽₺₪₫₱₦฿₴"
_CURRENCY = re.compile(rf"^([+-]?)[{CURRENCY_SIGNS}] ?| ?[{CURRENCY_SIGNS}]$")
_EITHER_MARK = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
# A word; or a power or a footnote, which folding would make a digit.
_NO_NUMBER = re.compile("[a-z]{2}|[\u00b2\u00b3\u00b9\u2070-\u2079]")
_FULL_STOP = re.compile(r"[^.]*[^\W\d]\.")
_PADDED_FRACTION = re.compile(r"-?\d+[.,]0+")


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


def parse_number(cell: str, decimal: str) -> float:
    """The value of a cell under one decimal mark, or NaN if it is no number."""
    if _NO_NUMBER.search(cell):
        return math.nan
    key = fold(cell).replace("\N{MINUS SIGN}", "-")
    if key.startswith("(") and key.endswith(")"):  # an accountant's negative
        key = "-" + key[1:-1]
    elif key.endswith("-"):
        key = "-" + key[:-1]
    divisor = 100 if key.endswith("%") else 1
    key = _CURRENCY.sub(r"\1", key.removesuffix("%").rstrip())
    if not _NUMBER[decimal].fullmatch(key):
        return math.nan
    return float(key.translate(_TO_PYTHON[decimal])) / divisor


def unit_of(cell: str) -> str:
    """A number's percent or currency sign, or "" if it has none."""
    sign = re.search(f"[%{CURRENCY_SIGNS}]", fold(cell))
    return sign[0] if sign else ""


def is_number(cell: str) -> bool:
    return not all(math.isnan(parse_number(cell, mark)) for mark in ".,")


class Nested(str):
    """The text of a cell that holds a list or a mapping, which it keeps."""

    value: object


def spell(value: object, decimal: str = ".") -> str:
    """The text of a typed cell (xlsx, Parquet, DataFrame), which parses back to the same value."""
    if isinstance(value, str):
        return value.strip()
    if value is None:
        return ""
    if isinstance(value, numbers.Real) and not isinstance(value, numbers.Integral):
        text = "" if math.isnan(value) else str(value).removesuffix(".0").replace(".", decimal)
        # With a fourth decimal, 1.234 cannot be taken for a thousand and more.
        return text + "0" if _EITHER_MARK.fullmatch(text) else text
    if isinstance(value, list | tuple | dict | np.ndarray):
        cell = Nested(value)
        cell.value = value
        return cell
    return str(value).strip()
