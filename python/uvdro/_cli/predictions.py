"""Columns that hold the predictions of a model that was fitted elsewhere.

An audit asks about one class, its yes. A diagnosis asks about them all.
"""

import argparse
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from uvdro._cli.problem import TableProblem
from uvdro._inputs.predictions import are_ratings, named_classes
from uvdro._inputs.targets import MAX_INTEGER_CLASSES
from uvdro._io.features.matrix import as_frame
from uvdro._io.features.outcomes import read_quantity, read_target, read_target_again
from uvdro._io.tables import Column
from uvdro._io.tables.cells import MISSING_MARKS, NO, YES, label_key
from uvdro._utils.messages import InputError, listing

_NO_CLASS = MISSING_MARKS - {"none", "nil"}  # "None" beside "Mild" and "Severe" is a class


def implied_task(target: Column, columns: list[Column]) -> str | None:
    are_numbers = len(columns) == 1 and target.is_numeric and columns[0].is_numeric
    is_rated = are_numbers and are_ratings(target.rough_numbers, columns[0].rough_numbers)
    return "regression" if is_rated else None


def read_outputs(problem: TableProblem, names: list[str]) -> tuple[Any, list[str]]:
    """What `diagnose` takes as its predictions, and remarks."""
    if not (columns := problem.table.select(names)):
        return None, []
    rows, first = problem.rows, columns[0]
    if problem.task == "regression":
        return np.column_stack([read_quantity(column) for column in columns])[rows], []
    classes = np.unique(problem.y)
    if len(columns) == 1 and not (first.is_numeric and np.nansum(first.numbers() % 1)):
        decisions, lacking = read_target_again(first, problem.target_reading, classes)
        decisions = np.where(lacking, np.array(None), decisions)
        return decisions[rows], [f"Read {first.name!r} as decisions."]
    chances = as_frame({column.name: read_quantity(column)[rows] for column in columns})
    whose = classes[named_classes(chances, classes.tolist()) or slice(-len(columns), None)]
    return chances, [f"Read {listing(chances)} as the chance of {listing(whose)}."]


class AuditTarget(NamedTuple):
    """Numbers, or labels if one of them is `yes`; NaN or None where a row has no outcome."""

    values: NDArray[Any] | None
    yes: str | None = None
    remarks: tuple[str, ...] = ()
    is_guess: bool = False  # whether only the order of two words made one of them yes


def read_audit_target(column: Column, args: argparse.Namespace) -> AuditTarget:
    """Numbers are classes if they have a yes, or if there are two and the model is not linear."""
    labels, numbers = _classes(column), column.rough_numbers
    order = dict(zip(labels, np.nan_to_num(numbers, nan=np.inf), strict=True))
    found = sorted(set(labels) - {None}, key=lambda label: (order[label], label))
    is_number = column.is_numeric and not column.is_flag and args.positive is None
    is_quantity = is_number and (len(found) != 2 or args.model == "linear")
    if args.task == "regression" or (args.task is None and is_quantity):
        if args.positive or args.model == "logistic":
            option = "--positive" if args.positive else "--model logistic"
            raise InputError(f"{option} is for a target of two values, but {column} is a quantity.")
        return AuditTarget(read_target(column, "regression")[1])
    if column.is_flag:  # either word may be absent, if only some rows have an outcome
        words = dict(zip(column.flags(blank_is_no=column.has_ticks), labels, strict=True))
        found = [words.get(0) or "no", words.get(1) or "yes"]
    elif args.positive is None and len(found) != 2:
        column.refuse_mistyped_flag("The audit needs a target of numbers, or of two words.")
        raise InputError(f"{column} holds {listing(found)}. Say with --positive which is yes.")
    key = label_key(args.positive or found[-1])
    matches = [word for word in found if label_key(word) == key]
    matches += [found[key in YES]] if column.is_flag and key in YES | NO else []
    if not matches:
        raise InputError(f"--positive is {args.positive!r}, but {column} holds {listing(found)}.")
    others = listing(word for word in found if word != matches[0]) or "nothing"
    remark = f"In {column.name!r}, {matches[0]!r} counts as yes, and {others} as no."
    remark += "" if args.positive else " --positive overrides this."
    is_guess = not (args.positive or column.is_flag or np.isfinite(order[matches[0]]))
    return AuditTarget(labels, matches[0], (remark,), is_guess)


def _classes(column: Column) -> NDArray[Any]:
    marks = np.isin(column.written_keys(), list(_NO_CLASS)) & ~(column.is_flag and column.has_ticks)
    return np.where(marks, np.array(None), column.labels())


def read_audited(column: Column, target: AuditTarget, args: argparse.Namespace) -> NDArray[Any]:
    """Numbers, the target's labels, or True for yes; NaN or None where a row has none."""
    labels, outcomes = _classes(column), set(() if target.values is None else target.values)
    keys = np.array([label and label_key(label) for label in labels], dtype=object)
    if selected := args.selected or (not outcomes and args.positive):
        if label_key(selected) not in keys:
            raise InputError(f"{column} holds {listing(set(labels) - {None})}, not {selected!r}.")
        return np.where(labels.astype(bool), keys == label_key(selected), np.array(None))
    if outcomes and target.yes is None:
        known, said = ({v for v in values if v == v} for values in (outcomes, column.numbers()))
        may_be_classes = said <= known and len(known) <= MAX_INTEGER_CLASSES
        if args.task is None and (may_be_classes or args.threshold is not None):
            raise InputError(
                f"{args.target!r} may hold classes or a quantity. Name the class that is a yes "
                "with --positive, or pass --task regression, under which --threshold cuts it too."
            )
        return column.numbers()
    classes = {label_key(label): label for label in outcomes - {None}}
    if args.threshold is None and set(keys) <= {*classes, None}:
        return np.array([classes.get(key) for key in keys], dtype=object)
    if target.is_guess and (column.is_flag or column.is_numeric):
        raise InputError(f"{column} may predict either word. Name that word with --positive.")
    if column.is_flag and args.threshold is None:
        flags = column.flags(blank_is_no=column.has_ticks)
        is_yes = flags == (label_key(target.yes or "yes") not in NO)
        return np.where(np.isnan(flags), np.array(None), is_yes)
    return column.numbers("If it is a decision, name the one that is a yes with --selected.")
