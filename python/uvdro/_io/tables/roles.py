"""Decides which columns can be features, and of which kind."""

import re
from collections import Counter
from collections.abc import Collection, Iterable

import numpy as np

from uvdro._io.tables.column import Column
from uvdro._io.tables.features import CategoryFeature, Feature, FlagFeature, NumberFeature, Rows
from uvdro._utils.wording import listing

ID_LIKE = "looks like an id"
MAX_INFERRED_CATEGORIES = 100

_ID_NAME = re.compile(r"(?i:(.*[ _.-])?(id|uuid|guid)|index|unnamed: \d+|__index_.*)|.*[a-z]I[dD]")
_SERIAL_NAME = re.compile(
    r"(?i)(user|case|customer|patient|person|record|row|student|subject)(id|no|nr)"
    r"|(.*[ _.-])?(no|nr|number|code|key)\.?|.*#"
)
_DATE = re.compile(
    r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/. ](\d\d?|[a-z]{3,9})[-/. ]\d{2,4})([ t].*)?"
)
_QUANTITY = re.compile(r"[+-]?\d[\d.,]* ([^\d ]{1,10})")
_CURRENCY_NAME = (
    r"[a-z]{0,2}\$|[€£¥]|usd|eur|gbp|chf|jpy|cny|inr|cad|aud|nzd|sek|nok|dkk|pln|brl|mxn"
)
_MONEY = re.compile(rf"({_CURRENCY_NAME}) ?-?\d[\d., ]*|-?\d[\d., ]*?({_CURRENCY_NAME})")


def choose_kinds(
    columns: Iterable[Column], rows: Rows, *, named: bool, as_category: Collection[str]
) -> tuple[dict[str, type[Feature]], dict[str, str]]:
    """Return each feature's kind, and the reason for leaving out each other column.

    A column that the user `named` as a feature stays even if it looks like an id.
    """
    kinds: dict[str, type[Feature]] = {}
    left_out: dict[str, str] = {}
    for column in columns:
        if column.name in as_category:
            kinds[column.name] = CategoryFeature
            continue
        kind = FlagFeature if column.is_flag else NumberFeature if column.is_numeric else None
        if column.missing[rows].all() and kind is None and len(set(column.labels()) - {None}) < 2:
            left_out[column.name] = "is empty"
        elif not named and kind is not FlagFeature and _is_id(column):
            left_out[column.name] = ID_LIKE
        elif _is_constant(column, rows):
            left_out[column.name] = "is constant"
        elif kind is None and (reason := _why_not_categories(column, rows)):
            if named:
                raise ValueError(
                    f"{column} {reason}, so it cannot be a feature as it is. Name it with "
                    "--as-category to give each of its values an input."
                )
            left_out[column.name] = reason
        else:
            if kind is None:
                column.refuse_mistyped_flag("If it is a third answer, use --as-category.")
            kinds[column.name] = kind or CategoryFeature
    return kinds, left_out


def _is_constant(column: Column, rows: Rows) -> bool:
    if column.is_flag:
        values = column.flags(blank_is_no=column.has_ticks)[rows]
        return not ((values == 0).any() and (values == 1).any())
    keys = column.category_keys()[rows]
    return len(set(keys[~column.missing[rows]] if column.is_numeric else keys) - {None}) < 2


def is_id_name(name: str) -> bool:
    return _ID_NAME.fullmatch(name) is not None


def _is_id(column: Column) -> bool:
    if is_id_name(column.name):
        return True
    cells = column.ids()
    if len(cells) < 10 or not all(cell.isascii() and cell.isdigit() for cell in cells):
        return False
    if _SERIAL_NAME.fullmatch(column.name) and len(set(cells)) == len(cells):
        return True
    serial = np.array(cells, dtype=np.float64)
    steps = np.diff(serial)  # long ones are a quantity by which the file was sorted
    counts_up = len(serial) >= 20 and (steps > 0).all() and np.median(steps) <= 10
    return bool(counts_up or (np.diff(np.sort(serial)) == 1).all())


def _why_not_categories(column: Column, rows: Rows) -> str | None:
    counts = Counter(key for key in column.category_keys()[rows] if key is not None)
    if 2 * sum(bool(_DATE.fullmatch(key)) for key in counts) > len(counts):
        return "holds dates"
    units = {match[1] if (match := _QUANTITY.fullmatch(key)) else None for key in counts}
    if len(counts) > 5 and len(units) == 1 and None not in units:
        raise ValueError(
            f"{column.cite(~column.missing)} is a number with a unit. Move the unit to the "
            "header, or name the column with --as-category or --exclude."
        )
    currencies = {m[1] or m[2] if (m := _MONEY.fullmatch(key)) else "" for key in counts}
    if len(counts) > 5 and len(currencies) > 1 and "" not in currencies:
        raise ValueError(
            f"{column} mixes the currencies {listing(sorted(map(str.upper, currencies)))}. Convert "
            "the amounts to one, or name the column with --as-category or --exclude."
        )
    mostly_distinct = len(counts) > max(5, counts.total() / 2)
    n_words = np.mean([len(key.split()) for key in counts])
    if n_words >= 3 and (mostly_distinct or len(counts) > 20):
        return "is free text"
    if mostly_distinct:
        return ID_LIKE
    if len(counts) > MAX_INFERRED_CATEGORIES:
        return f"has more than {MAX_INFERRED_CATEGORIES} different values"
    return None
