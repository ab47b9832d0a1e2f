"""The target of ``uvdro audit``, which of its values is yes, and a column that predicts it."""

from typing import NamedTuple

import numpy as np

from uvdro._io.tables import Column
from uvdro._io.tables.cells import NO, YES, label_key
from uvdro._utils.typing import FloatArray
from uvdro._utils.wording import listing


class AuditTarget(NamedTuple):
    """A number for each row, NaN where there is none: 1 or 0 if there is a word for `yes`."""

    column: Column
    values: FloatArray
    yes: str | None = None
    remarks: tuple[str, ...] = ()
    is_guess: bool = False  # whether only the order of two words made one of them yes


def read_audit_target(column: Column, positive: str | None, *, classify: bool) -> AuditTarget:
    """Read numbers, or yes and no. Two numbers stand for no and yes only with `classify`."""
    if column.is_flag:
        flags = column.flags(blank_is_no=column.has_ticks)
        words = dict(zip(flags.tolist(), column.labels(), strict=True))
        no, yes = words.get(0.0, "no"), words.get(1.0, "yes")
        key = label_key(positive or yes)
        if key not in YES | NO | {label_key(yes)}:
            raise ValueError(
                f"--positive is {positive!r}, but {column} holds {listing([no, yes])}."
            )
        if key in NO:
            flags, no, yes = 1 - flags, yes, no
        return AuditTarget(column, flags, yes, (_meaning(column, yes, [no]),))
    if column.is_numeric:
        numbers = column.numbers("The audit needs a target of numbers, or of two words.")
        distinct = np.unique(numbers[~np.isnan(numbers)])
        if positive is None and not (classify and len(distinct) == 2):
            return AuditTarget(column, numbers)
        labels, lacking = np.array([f"{n:.15g}" for n in numbers], dtype=object), np.isnan(numbers)
        found = [f"{n:.15g}" for n in distinct]
    else:
        column.refuse_mistyped_flag("The audit needs a target of numbers, or of two words.")
        labels = column.labels()
        lacking = np.array([label is None for label in labels])
        if len(set(labels[~column.missing])) >= 2:  # otherwise "none" may be one of the two words
            lacking |= column.missing
        found = sorted(set(labels[~lacking]))
    if len(found) < 2 or (len(found) > 2 and positive is None):
        raise ValueError(
            f"{column} holds {listing(found)}. The audit needs a target of numbers or of two "
            "words, or --positive to say which of several counts as yes."
        )
    matches = [word for word in found if label_key(word) == label_key(positive or found[-1])]
    if not matches:
        raise ValueError(f"--positive is {positive!r}, but {column} holds {listing(found)}.")
    yes = matches[0]
    remark = _meaning(column, yes, [word for word in found if word != yes])
    remark += "" if positive else " --positive overrides this."
    values = np.where(lacking, np.nan, labels == yes)
    return AuditTarget(column, values, yes, (remark,), not (positive or column.is_numeric))


def _meaning(column: Column, yes: str, others: list[str]) -> str:
    return f"In {column.name!r}, {yes!r} counts as yes, and {listing(others)} as no."


def read_predictions(column: Column, target: AuditTarget, *, as_scores: bool) -> FloatArray:
    """Return numbers or scores as they are, and decisions as 1 or 0; NaN where there is none."""
    if target.is_guess and (column.is_flag or column.is_numeric):
        raise ValueError(
            f"{column} does not say which word of {target.column.name!r} it predicts. Name that "
            "word with --positive."
        )
    if target.yes is None or as_scores:
        return column.numbers()
    known = ~np.isnan(target.values)
    meanings = dict(zip(target.column.category_keys()[known], target.values[known], strict=True))
    decisions = np.array([meanings.get(key, np.nan) for key in column.category_keys()])
    if not (strange := np.isnan(decisions) & ~column.missing).any():
        return decisions
    if not (column.is_flag or column.is_numeric):
        raise ValueError(
            f"{column.cite(strange)} is neither a score nor a value of {target.column.name!r}. "
            "Correct it, or empty it."
        )
    if not column.is_flag:
        return column.numbers()
    flags = column.flags(blank_is_no=column.has_ticks)
    return 1 - flags if label_key(target.yes) in NO else flags
