"""Columns that hold the predictions of a model that was fitted elsewhere."""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from uvdro._cli.problem import TableProblem
from uvdro._io.features.outcomes import read_quantity, read_target_again
from uvdro._io.tables import Column
from uvdro._utils.wording import listing


def implied_task(target: Column, columns: list[Column]) -> str | None:
    """A few ratings are a quantity if their predictions have fractions."""
    is_rated = target.is_numeric and len(set(target.labels()) - {None}) > 2
    return "regression" if is_rated and len(columns) == 1 and _has_fractions(columns[0]) else None


def read_outputs(problem: TableProblem, names: list[str]) -> tuple[NDArray[Any] | None, list[str]]:
    """A column of chances is that of the class which ends its name, or else goes by its place."""
    if not (columns := problem.table.select(names)):
        return None, []
    rows, first = problem.rows, columns[0]
    if problem.task == "regression":
        return np.column_stack([read_quantity(column) for column in columns])[rows], []
    classes = np.unique(problem.y)
    if len(columns) == 1 and not _has_fractions(first):
        decisions, lacking = read_target_again(first, problem.target_reading, classes)
        decisions = np.where(lacking, np.array(None), decisions)
        return decisions[rows], [f"Read {first.name!r} as decisions."]
    chances = np.column_stack([read_quantity(column)[rows] for column in columns])
    named = [_class_named(column.name, classes) for column in columns]
    if None in named or len(set(named)) < len(named):
        named = [*range(len(classes))[-len(columns) :]]
    if len(columns) == 1 and len(classes) == 2:
        chances = chances if named == [1] else 1 - chances
    elif len(columns) == len(classes):
        chances = chances[:, np.argsort(np.array(named))]
    whose = listing(classes[np.array(named)])
    return chances, [f"Read {listing(c.name for c in columns)} as the chance of {whose}."]


def _has_fractions(column: Column) -> bool:
    return column.is_numeric and bool(np.nansum(column.numbers() % 1))


def _class_named(name: str, classes: NDArray[Any]) -> int | None:
    endings = (rf"(?:^|[\W_]){re.escape(str(label))}\W*$" for label in classes)
    found = [k for k, ending in enumerate(endings) if re.search(ending, name, re.IGNORECASE)]
    return max(found, key=lambda k: len(str(classes[k])), default=None)
