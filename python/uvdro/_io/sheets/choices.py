"""The fixed answers to a closed question."""

from collections.abc import Iterable, Sequence

from uvdro._io.sheets.ids import KEY_COLUMN
from uvdro._io.sheets.submissions import sheet_column
from uvdro._io.tables import Table, unescape_formula
from uvdro._io.tables.cells import NO, YES, cell_text, label_key
from uvdro._utils.messages import InputError, arg

CHOICES_COLUMN = "choices"
SEPARATOR = " | "


def check_choices(choices: Iterable[object] | None) -> list[str]:
    """The choices as text; none for an open question."""
    if choices is None:
        return []
    texts = [
        " ".join(cell_text(c).split()) for c in ([choices] if isinstance(choices, str) else choices)
    ]
    keys = set(map(label_key, texts)) - {""}
    if len(texts) < 2 or len(keys) < len(texts) or any("|" in text for text in texts):
        raise InputError(
            f"{arg.choices} is {texts}. Give two or more answers that differ by more than case, "
            "none of them empty or holding a |."
        )
    return texts


def choices_on(sheet: Table) -> list[str]:
    """The choices that a sheet lists; none if its question was open."""
    column = sheet_column(sheet, CHOICES_COLUMN)
    if column is None or sheet_column(sheet, KEY_COLUMN) is None:
        return []
    cells = (unescape_formula(cell) for cell in dict.fromkeys(column.text()) if cell)
    return list(dict.fromkeys(part.strip() for cell in cells for part in cell.split("|")))


def spellings(choices: Sequence[str]) -> dict[str, str]:
    """Each choice under its `label_key`, and a yes or no under the other ways to write it."""
    by_key = {label_key(choice): choice for choice in choices}
    for words, plain in ((YES, {"yes", "true"}), (NO, {"no", "false"})):
        if len(found := by_key.keys() & plain) == 1:  # not 1 and 0, which could count the choices
            by_key = dict.fromkeys(words - {"0", "1"}, by_key[found.pop()]) | by_key
    return by_key
