"""The one place that decides what a column is: by its declared type, its values and its name."""

import re
from collections import Counter

import numpy as np

from uvdro._inputs.words import MIN_SHARED_ROWS
from uvdro._io.tables.cells import fold, ticked
from uvdro._io.tables.column import ALL, Column, Selection
from uvdro._io.tables.convention import is_constant
from uvdro._io.tables.dates import holds_dates

ID_LIKE, FREE_TEXT, CONSTANT = "looks like an id", "is free text", "is constant"
MANY = 10  # different values, below which a column is no id by its values
MAX_LEVELS = 255  # of a category, as histogram trees allow

# What a name suggests. These match its words in lower case, as in "customer id".
_PERSON = "user|case|customer|client|patient|person|participant|respondent|student|subject|member"
_PLACE = "site|store|branch|region|district|county|precinct|ward|hospital|clinic|school|dept"
_NOT_ID = r"bid|mid|kid|grid|\w*(paid|acid|lipid|fluid|liquid|solid|valid|humid|steroid)"
_ID = rf"(.* )?(id|uuid|guid)|index|unnamed \d+|index level \d+|({_PERSON})id"
_KEY = rf"(.* )?((uu)?id .*|(?!({_NOT_ID})$)\w+id)|({_PERSON}|employee) ?(no|nr|num|number|key)?"
_CONTACT = rf"id .*|((full|first|last|sur|{_PERSON}) ?)?name|(.* )?(address|e ?mail|phone|ssn)"
_SERIAL = (
    r"(.* )?(no|nr|num|number|\w*code|key|ref|serial|\w*phone|ssn|mrn|sku|idx|#)|column1|level \d"
    r"|(record|row|order|account|invoice|ticket|cust|obs|sr|s) ?(no|nr|num|names)?"
)
_CODE = (
    r"(.* )?(zip ?5?|zcta|(zip|post|postal|pin)?code|postal|plz|cep|fips|naics|icd ?\d*)"
    rf"|({_PLACE})( no| number)?"
)
_QUANTITY = "(.* )?(year|rank|ranking|age|day|week|month|time|position|place)s?( .*)?"

_EMAIL = re.compile(r"[^@ ]+@[^@ ]+\.\w+")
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
    is_prose &= not _suggests("(.* )?name", column.name)
    is_key = are_distinct and not column.is_numeric
    reason = FREE_TEXT if is_prose else ID_LIKE if is_key else "has only rare values"
    if named:
        raise ValueError(f"{column} {reason}. To give each value an input, use --as-category.")
    return reason


def is_id_name(name: str) -> bool:
    return _suggests(_ID, name)


def is_id(column: Column, target: Column | None = None) -> bool:
    """By its name, or as addresses, or as whole numbers that count the rows or are long."""
    name, n_rows = column.name, len(column.rows)
    if is_id_name(name) or len(column.distinct) < MANY:
        return is_id_name(name)
    if not column.is_numeric:
        key = r"\S*\d\S*" if _suggests(_KEY, name) else _EMAIL
        n_keys = sum(bool(re.fullmatch(key, cell)) for cell in column.spelt[:MANY])
        return 2 * n_keys > MANY or _suggests(_CONTACT, name)
    values = column.rough_numbers
    known = np.unique(values[np.isfinite(values)])
    if not len(known) or known[0] < 0 or (known % 1).any() or column.unit:
        return False
    if _suggests(_KEY, name) or len(known) < n_rows or _suggests(_SERIAL, name):
        return _suggests(_KEY, name) or len(known) == n_rows
    if 1600 < known[0] < known[-1] < 2200 or _suggests(_QUANTITY, name):
        return False
    counts_rows, is_long = np.ptp(known) < n_rows, 1e6 < known[0] < known[-1] < 10 * known[0]
    if target is None or not (counts_rows or is_long):
        return bool(counts_rows)
    y = np.unique(target.rough_numbers if target.is_numeric else target.codes, return_inverse=True)[
        1
    ]
    predicts = y.any() and abs(np.corrcoef(values, y)[0, 1]) * np.sqrt(n_rows) > 4
    if predicts and counts_rows:
        raise ValueError(
            f"{column} counts the rows as an id does, but goes with the target as a quantity does. "
            "Name it with --exclude or with --as-number."
        )
    return not predicts  # whatever it is, it is then no loss


def _suggests(pattern: str, name: str) -> bool:
    words = re.findall(
        r"[^\W_]+|#", fold(re.sub("(?<=[a-z])(?=[A-Z])|(?<=ID)(?=[A-Z][a-z])", " ", name))
    )
    return re.fullmatch(pattern, " ".join(words)) is not None


def _holds_codes(column: Column) -> bool:
    """Whether numbers are names, as postal codes are."""
    digits = [cell for cell in column.distinct if isinstance(cell, str) and cell.isdigit()]
    if len(set(map(len, digits))) == 1 and re.match(r"0\d\d", min(digits)):
        return True
    return _suggests(_CODE, column.name) and not (np.nan_to_num(column.rough_numbers) % 1).any()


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
        raise ValueError(
            f"{column.cite(~column.missing)} is a number with a unit or a currency. Write plain "
            "numbers in one unit, or name the column with --as-category or --exclude."
        )
