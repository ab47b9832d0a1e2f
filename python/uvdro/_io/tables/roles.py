"""The one place that decides what a column is: by its declared type, its values and its name."""

import re
from collections import Counter

import numpy as np

from uvdro._inputs.ids import are_text_ids, id_sign, is_code_name, is_id_name, suggests
from uvdro._inputs.words import MIN_SHARED_ROWS
from uvdro._io.tables.cells import ticked
from uvdro._io.tables.column import ALL, Column, Selection
from uvdro._io.tables.convention import is_constant
from uvdro._io.tables.dates import holds_dates
from uvdro._utils.messages import InputError

ID_LIKE, FREE_TEXT, CONSTANT = "looks like an id", "is free text", "is constant"
MANY = 10  # different values, below which a column is no id by its values
MAX_LEVELS = 255  # of a category, as histogram trees allow


_MEASURE = re.compile(r"[+-]?\d[\d.,]* ([^\d ]{1,10})")
_CURRENCY = r"[a-z]{0,2}\$|[€£¥]|usd|eur|gbp|chf|jpy|cny|inr|cad|aud|nzd|sek|nok|dkk|pln|brl|mxn"
_MONEY = re.compile(rf"({_CURRENCY}) ?-?\d[\d., ]*|-?\d[\d., ]*?({_CURRENCY})")


def decide_role(
    column: Column, rows: Selection = ALL, *, named: bool = False, target: Column | None = None
) -> str:
    """One of number, flag, category, ticks and date; or else why the column is no feature."""
    if column.forced:
        return column.forced
    if column.is_flag:
        return CONSTANT if is_constant(column.flags(blank_is_no=column.has_ticks)[rows]) else "flag"
    if column.missing[rows].all() and len(set(column.labels()) - {None}) < 2:
        return "is empty"
    if not named and is_id(column, target):
        return ID_LIKE
    if _holds_ticks(column):
        return "ticks"
    if column.is_numeric and not (column.is_category or _holds_codes(column)):
        is_clean = (np.isfinite(column.rough_numbers) | column.missing).all()
        return CONSTANT if is_clean and is_constant(column.rough_numbers[rows]) else "number"
    counts = Counter(filter(None, column.category_keys()[rows]))
    if len(counts) < 2:
        return CONSTANT
    if not (column.is_category or column.is_numeric):
        if holds_dates(column):
            return "date"
        _refuse_numbers_in_words(column, list(counts))
    shared = sum(n for _, n in counts.most_common(MAX_LEVELS) if n >= MIN_SHARED_ROWS)
    is_prose = np.mean([sum(not w.isdigit() for w in key.split()) for key in counts]) >= 3
    are_distinct = len(counts) > max(5, counts.total() / 2)
    are_few = len(counts) <= (20 if is_prose else 100) and max(counts.values()) > 1
    if 2 * shared >= counts.total() or (are_few and not are_distinct):
        column.refuse_mistyped_flag("If it is a third answer, use --as-category.")
        return "category"
    is_prose &= not suggests("(.* )?name", column.name)
    is_key = are_distinct and not column.is_numeric
    reason = FREE_TEXT if is_prose else ID_LIKE if is_key else "has only rare values"
    if named:
        raise InputError(f"{column} {reason}. To give each value an input, use --as-category.")
    return reason


def is_id(column: Column, target: Column | None = None) -> bool:
    """A doubtful one is kept if it predicts the `target`. Whatever it is, it is else no loss."""
    if is_id_name(name := column.name) or len(column.distinct) < MANY:
        return is_id_name(name)
    if not column.is_numeric:
        return are_text_ids(name, column.spelt[:MANY])
    sign = None if column.unit else id_sign(name, values := column.rough_numbers)
    if target is None or sign in (None, "name"):
        return sign in ("name", "count")
    outcomes = target.rough_numbers if target.is_numeric else target.codes
    y = np.unique(outcomes, return_inverse=True)[1]
    predicts = y.any() and abs(np.corrcoef(values, y)[0, 1]) * np.sqrt(len(y)) > 4
    if predicts and sign == "count":
        raise InputError(
            f"{column} counts the rows as an id does, but goes with the target as a quantity does. "
            "Name it with --exclude or with --as-number."
        )
    return not predicts


def _holds_codes(column: Column) -> bool:
    """Whether numbers are names, as postal codes are."""
    digits = [cell for cell in column.distinct if isinstance(cell, str) and cell.isdigit()]
    if len(set(map(len, digits))) == 1 and re.match(r"0\d\d", min(digits)):
        return True
    return is_code_name(column.name) and not (np.nan_to_num(column.rough_numbers) % 1).any()


def _holds_ticks(column: Column) -> bool:
    """Whether the cells are lists of a few options, which some have alone and others combined."""
    texts = [cell for cell in column.distinct[:1000] if isinstance(cell, str)]
    cells = set(map(ticked, texts)) - {frozenset()}
    boxes = Counter(box for cell in cells for box in cell)
    if len(set(map(len, cells))) < 2 or len(boxes) > 50 or np.median([*boxes.values()]) < 2:
        return False
    if not column.is_numeric:
        return len(cells) > len(boxes) + 1 or any(text.startswith("[") for text in texts)
    lists = [text.split(",") for text in texts if "," in text]
    if not all(re.fullmatch(r" ?[1-9]\d?", part) for parts in lists for part in parts):
        return False
    if max(map(len, lists), default=3) > 2:
        return True
    marks, given = column.origin.marks, column.origin.options.decimal  # is 1,2 a fraction?
    if given or marks["."] or marks[","] > 1:
        return given == "." or (not given and marks[","] < 2)
    return all(int(a) < int(b) for a, b in lists) and len({b for _, b in lists}) > 1


def _refuse_numbers_in_words(column: Column, keys: list[str]) -> None:
    units = {match[1] if (match := _MEASURE.fullmatch(key)) else None for key in keys}
    if len(keys) > 5 and ((len(units) == 1 and all(units)) or all(map(_MONEY.fullmatch, keys))):
        raise InputError(
            f"{column.cite(~column.missing)} is a number with a unit or a currency. Write plain "
            "numbers in one unit, or name the column with --as-category or --exclude."
        )
