"""Columns of dates, typed or written."""

import re

import numpy as np
from numpy.typing import NDArray

from uvdro._io.tables.column import Column
from uvdro._utils.messages import InputError
from uvdro._utils.optional import require
from uvdro._utils.typing import FloatArray

_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}"
_DATE = re.compile(
    r"(?i)(?!(\d\.\d+|\d+\.\d)\.\d\d$)"  # 1.2.10 is a version
    rf"(\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/. ](\d\d?|{_MONTH})[-/. ]\d\d(\d\d)?"
    rf"|{_MONTH}\.? \d\d?,? \d{{4}}|\d{{4}}-(0[1-9]|1[0-2]))(,?[ t]\d\d?:.*)?"
)
_DAY_AND_MONTH = re.compile(r"^(\d\d?)([-/. ])(\d\d?)[-/. ]")
_SEASON = re.compile(r"\d{4}-(00|1[3-9]|[2-9]\d)")
_ZONE = re.compile(r"(?<=:\d\d)(\.\d+)? ?(Z|UTC|GMT)?([+-]\d\d(:?\d\d)?)?$")  # local hours matter


def holds_dates(column: Column) -> bool:
    """Whether most cells are dates. Among seasons such as 2013-14, 2011-12 is none."""
    is_date = [bool(_DATE.fullmatch(cell)) for cell in column.spelt]
    are_most = 2 * (column.counts @ is_date) > np.count_nonzero(~column.missing)
    return bool(are_most) and not any(map(_SEASON.fullmatch, column.spelt))


def is_day_first(column: Column) -> bool | None:
    """Whether 01/02/2024 is in February; None if the column has no such dates."""
    pairs = [(int(m[1]), int(m[3]), m[2]) for m in map(_DAY_AND_MONTH.match, column.spelt) if m]
    if not pairs or column.origin.options.day_first is not None:
        return column.origin.options.day_first
    shown = {a > 12 for a, b, _ in pairs if max(a, b) > 12}
    if not shown and column.given.day_first is not None:
        return column.given.day_first
    if len(shown) == 1 or all(a == b or mark == "." for a, b, mark in pairs):
        return shown != {False}
    raise InputError(
        f"{column.cite(~column.missing)} may start with the day or the month, and the column does "
        "not tell which. Pass --dates day-first or month-first."
    )


def read_dates(column: Column) -> NDArray[np.datetime64]:
    """Each cell's local time, with NaT where it is missing. Any other cell is an error."""
    pandas = require("pandas", extra="cli", purpose="Reading dates")
    order = r"\3/\1/" if is_day_first(column) else r"\1/\3/"
    texts = (_ZONE.sub("", cell) if _DATE.fullmatch(cell) else "" for cell in column.spelt)
    month_first = [_DAY_AND_MONTH.sub(order, text) for text in texts]
    parsed = pandas.to_datetime(month_first, format="mixed", errors="coerce", utc=True)
    dates = column.by_row(parsed.tz_localize(None).to_numpy("datetime64[s]"))
    if (wrong := np.isnat(dates) & ~column.missing).any():
        raise InputError(
            f"{column.cite(wrong)} is no date, unlike most of the column. Correct the cells (a "
            "spreadsheet may have turned numbers into dates), or use --na-values or --exclude."
        )
    return np.where(column.missing, np.datetime64("NaT", "s"), dates)


def read_days(column: Column) -> FloatArray:
    """The same, as days since Monday, 5 January 1970."""
    return np.asarray((read_dates(column) - np.datetime64("1970-01-05")) / np.timedelta64(1, "D"))
