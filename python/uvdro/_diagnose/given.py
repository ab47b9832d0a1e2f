"""Reading predictions that were made elsewhere: numbers, chances or decisions."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from uvdro._held_out import Predictions
from uvdro._held_out.predictions import smooth_chances
from uvdro._inputs import Rows
from uvdro._inputs.features import MAX_MAGNITUDE
from uvdro._inputs.groups import spell
from uvdro._inputs.targets import holds_classes, known_outcomes
from uvdro._utils.messages import InputError
from uvdro._utils.typing import BoolArray, FloatArray
from uvdro._utils.validation import as_floats
from uvdro._utils.wording import listing


def task_of(y: Any, predictions: Any) -> str:
    """Columns of chances mean classes, and fractions for a few ratings mean a quantity."""
    if _is_table(predictions):
        return "classification"
    if not holds_classes(y):
        return "regression"
    outcomes, values = known_outcomes(y)[0], known_outcomes(predictions)[0]
    are_numbers = outcomes.dtype.kind in "iuf" and values.dtype.kind == "f"
    if not are_numbers or np.array_equal(values, np.round(values)):
        return "classification"
    are_chances = len(np.unique(outcomes)) == 2 and np.all((values >= 0) & (values <= 1))
    is_binary = set(np.unique(outcomes).tolist()) <= {-1, 0, 1} and len(np.unique(outcomes)) == 2
    return "classification" if are_chances or is_binary else "regression"


def read_predictions(predictions: Any, rows: Rows) -> tuple[Predictions, BoolArray]:
    """For every row, and which rows have one. Decisions become chances of 0 and 1."""
    if _is_table(predictions):
        values = as_floats(_in_class_order(predictions, rows.classes), "predictions")
        is_known: BoolArray = ~np.isnan(values.sum(axis=1))
        values = values[is_known]
    else:
        values, is_known = known_outcomes(predictions)
    if len(is_known) != len(rows):
        raise InputError(
            "{arg.predictions} has {m:,} rows, but {arg.y} has {n:,}. Give one for each row, with "
            "NaN where there is none.",
            m=len(is_known),
            n=len(rows),
        )
    loss, classes = "auto", rows.classes
    if classes is None:
        values = as_floats(values, "predictions")
        if values.ndim > 1 or not np.all(np.abs(values) < MAX_MAGNITUDE):
            raise InputError("{arg.predictions} of a quantity must be one finite number a row.")
    elif values.ndim == 1 and (values.dtype.kind != "f" or np.array_equal(values, values.round())):
        values, loss = _decisions(values, classes), "zero_one"
    else:
        values = smooth_chances(_chances(values, classes), len(rows))
    full = np.zeros((len(rows), *values.shape[1:]))
    full[is_known] = values
    return Predictions.for_rows(rows, full, loss), is_known


def _is_table(predictions: Any) -> bool:
    return len(shape := np.shape(predictions)) == 2 and shape[1] > 1


def _in_class_order(table: Any, classes: NDArray[Any] | None) -> Any:
    """A frame whose columns are named for the classes may have them in any order."""
    names = list(map(spell, getattr(table, "columns", [])))
    wanted = [] if classes is None else list(map(spell, classes.tolist()))
    order = [names.index(name) for name in wanted] if sorted(names) == sorted(wanted) else []
    return np.asarray(table)[:, order] if order else table


def _decisions(values: NDArray[Any], classes: NDArray[Any]) -> FloatArray:
    decided = values.astype(object)[:, None] == classes.astype(object)
    if len(strays := values[~decided.any(axis=1)]):
        raise InputError(
            "{arg.predictions} has {strays}, but the classes of {arg.y} are {classes}. Write the "
            "decisions as the outcomes are, or pass {arg.task:'regression'} for a quantity.",
            strays=listing(dict.fromkeys(strays.tolist()), 3),
            classes=listing(classes),
        )
    return np.asarray(decided, dtype=np.float64)


def _chances(values: FloatArray, classes: NDArray[Any]) -> FloatArray:
    values = np.column_stack([1 - values, values]) if values.ndim == 1 else values
    are_chances = np.all(values >= 0) and np.allclose(values.sum(axis=1), 1, atol=0.02)
    if values.shape[1] != len(classes) or not are_chances:
        raise InputError(
            "{arg.predictions} must be decisions, or chances from 0 to 1 that add up to 1, with a "
            "column for each of {classes} in that order (of two classes, the second's will do). "
            "Convert any scores to chances, or pass {arg.task:'regression'} for a quantity.",
            classes=listing(classes),
        )
    return np.asarray(values / values.sum(axis=1, keepdims=True))
