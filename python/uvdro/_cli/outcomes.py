"""The target of ``uvdro audit``, which of its values is yes, and a column that predicts it."""

import argparse
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from uvdro._io.tables import Column
from uvdro._io.tables.cells import MISSING_MARKS, NO, YES, label_key
from uvdro._io.tables.target import read_target
from uvdro._utils.wording import listing

_NO_CLASS = MISSING_MARKS - {"none", "nil"}  # "None" beside "Mild" and "Severe" is a class


class AuditTarget(NamedTuple):
    """Numbers, or labels if one of them is `yes`; NaN or None where a row has no outcome."""

    values: NDArray[Any] | None
    yes: str | None = None
    remarks: tuple[str, ...] = ()
    is_guess: bool = False  # whether only the order of two words made one of them yes


def read_audit_target(column: Column, args: argparse.Namespace) -> AuditTarget:
    """Numbers are classes if they have a yes, or if there are two and the model is not linear."""
    is_number = column.is_numeric and not column.is_flag and args.positive is None
    labels = _classes(column)
    found = sorted(set(labels) - {None})
    is_quantity = is_number and (len(found) != 2 or args.model == "linear")
    if args.task == "regression" or (args.task is None and is_quantity):
        if args.positive or args.model == "logistic":
            raise ValueError(
                f"{'--positive' if args.positive else '--model logistic'} is for a target of two "
                f"values, but {column} is read as a quantity. Leave it out, or name the yes with "
                "--positive and without --task regression."
            )
        return AuditTarget(read_target(column, "regression")[1])
    if args.positive is None and not column.is_flag:
        column.refuse_mistyped_flag("The audit needs a target of numbers, or of two words.")
        if len(found) != 2:
            raise ValueError(
                f"{column} holds {listing(found)}. The audit needs a target of numbers or of two "
                "words, or --positive to say which counts as yes."
            )
        found.sort(key=lambda word: float(column.numbers()[labels == word][0]) if is_number else 0)
    if column.is_flag:  # either word may be absent, if only some rows have an outcome
        words = dict(zip(column.flags(blank_is_no=column.has_ticks), labels, strict=True))
        found = [words.get(0) or "no", words.get(1) or "yes"]
    key = label_key(args.positive or found[-1])
    matches = [word for word in found if label_key(word) == key]
    matches += [found[key in YES]] if column.is_flag and key in YES | NO else []
    if not matches:
        raise ValueError(f"--positive is {args.positive!r}, but {column} holds {listing(found)}.")
    others = listing(word for word in found if word != matches[0]) or "nothing"
    remark = f"In {column.name!r}, {matches[0]!r} counts as yes, and {others} as no."
    remark += "" if args.positive else " --positive overrides this."
    is_guess = not (args.positive or column.is_numeric or column.is_flag)
    return AuditTarget(labels, matches[0], (remark,), is_guess)


def _classes(column: Column) -> NDArray[Any]:
    marks = np.isin(column.written_keys(), list(_NO_CLASS)) & ~(column.is_flag and column.has_ticks)
    return np.where(marks, np.array(None), column.labels())


def read_predictions(column: Column, target: AuditTarget, args: argparse.Namespace) -> NDArray[Any]:
    """Numbers, the target's labels, or True for yes; NaN or None where a row has none."""
    labels = _classes(column)
    keys = np.array([label and label_key(label) for label in labels], dtype=object)
    if selected := args.selected or (target.values is None and args.positive):
        if label_key(selected) not in keys:
            raise ValueError(f"{column} holds {listing(set(labels) - {None})}, not {selected!r}.")
        return np.where(labels.astype(bool), keys == label_key(selected), np.array(None))
    if target.is_guess and (column.is_flag or column.is_numeric):
        raise ValueError(
            f"{column} does not say which word of the target it predicts. Name that word with "
            "--positive."
        )
    if args.threshold is not None or (target.values is not None and target.yes is None):
        return column.numbers()
    outcomes = set() if target.values is None else set(target.values) - {None}
    classes = {label_key(label): label for label in outcomes}
    if set(keys) <= {*classes, None}:
        return np.array([classes.get(key) for key in keys], dtype=object)
    if column.is_flag:
        flags = column.flags(blank_is_no=column.has_ticks)
        is_yes = flags == (label_key(target.yes or "yes") not in NO)
        return np.where(np.isnan(flags), np.array(None), is_yes)
    if not column.is_numeric:
        raise ValueError(
            f"{column.cite(np.array([key not in {*classes, None} for key in keys]))} is neither a "
            "score nor a value of the target. Name the decision that is a yes with --selected."
        )
    predicted = label_key(column.name.removeprefix("probability_"))  # as `uvdro predict` names it
    if predicted in classes and classes[predicted] != target.yes:
        raise ValueError(
            f"{column} is the chance of {classes[predicted]!r}, but yes is {target.yes!r}. Choose "
            "the other column, or change --positive."
        )
    return column.numbers()
