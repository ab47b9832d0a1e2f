"""From a table and the options of ``uvdro fit`` to a target, annotations and features."""

import argparse
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from uvdro import EncodedAnnotations
from uvdro._cli.columns import (
    FeatureChoice,
    assign_roles,
    choose_features,
    describe_codes,
    describe_file,
    usable_rows,
)
from uvdro._cli.notes import read_notes
from uvdro._cli.parser import given_options, option_name
from uvdro._io.sheets.ids import DISPLAY_PREFIX
from uvdro._io.tables import Column, Table
from uvdro._io.tables.roles import ID_LIKE, is_id_name
from uvdro._io.tables.target import as_classes, as_numbers, read_target, read_target_again
from uvdro._utils.typing import BoolArray, FloatArray, IndexArray
from uvdro._utils.wording import count, listing

TEXT_OPTIONS = ("embedder", "text_columns", "replicate_distance")
_KINDS = {"euclidean": "numeric"}


@dataclass(frozen=True, kw_only=True, eq=False)
class TableProblem:
    """What is to be learnt. Every array has an entry for each of `rows`."""

    table: Table
    rows: IndexArray
    n_rows_without_target: int
    target: str
    task: str
    y: NDArray[Any]
    weight: str | None
    weights: FloatArray | None
    columns: dict[str, Any]  # the annotations, as they were read
    metrics: dict[str, str]
    text_options: dict[str, Any]
    choice: FeatureChoice
    id_columns: list[str]
    remarks: list[str]

    @cached_property
    def annotations(self) -> EncodedAnnotations | None:
        if not self.columns:
            return None
        return EncodedAnnotations(
            self.columns,
            annotation_metric=self.metrics,
            sample_weight=self.weights,
            **self.text_options,
        )


class HeldOutRows(NamedTuple):
    """The rows of a second table on which a model can be measured."""

    rows: IndexArray
    y: NDArray[Any]
    weights: FloatArray | None
    remarks: list[str]


def read_problem(
    table: Table, args: argparse.Namespace, *, groups: Iterable[Column] = ()
) -> TableProblem:
    """Give each column its role. The remarks say what was decided.

    `groups` are no features unless they are named as such, and may be annotations as well.
    """
    target = table[args.target]
    weight = table[args.weight] if args.weight else None
    roles = assign_roles(
        {
            "the target": [target],
            "text": [] if args.notes else table.select(args.text),
            "a category annotation": table.select(args.category),
            "a numeric annotation": table.select(args.numeric),
            "the weight": [weight] if weight else [],
            "the id": [table[args.id]] if args.id else [],
        }
    )
    counted = np.ones(len(table), dtype=bool) if weight is None else weight.numbers() != 0
    task, y, lacking = read_target(target, args.task, counted)
    rows, weights, skipped = _usable(table, target, lacking, weight)
    y, summary = (as_classes if task == "classification" else as_numbers)(target, y[rows])
    origin = "" if args.task else " (--task overrides this)"
    remarks = [*describe_file(table), *skipped, f"Task: {task}{origin}. {summary}"]
    columns, metrics = _annotation_columns(table, args, counted)
    is_number = target.is_numeric and not target.is_flag and args.task != "classification"
    remarks += describe_codes([target] * is_number + table.select(args.numeric), rows)
    left_out = {column.name: "is the group" for column in groups}
    if args.notes:
        answers, found = read_notes(args.notes, table, args, args.text)
        columns["notes"], metrics["notes"] = answers.notes.to_numpy(), "text"
        remarks += found
        shown = [name for name in answers.display_columns if name in table]
        twins = [name for name in args.text if name in table]  # notes that FILE has too
        left_out |= {table[name].name: "is display-only" for name in shown}
        left_out |= {table[name].name: "holds notes" for name in twins}
    left_out |= {n: "is display-only" for n in table.names if n.startswith(DISPLAY_PREFIX)}
    left_out = {name: reason for name, reason in left_out.items() if name not in roles}

    choice = choose_features(table, rows, args, roles=roles, left_out=left_out)
    columns = {name: cells[rows] for name, cells in columns.items()}
    text_options = given_options(args, TEXT_OPTIONS)
    if text_options and "text" not in metrics.values():
        option = option_name(next(iter(text_options)))
        raise ValueError(f"{option} is about notes, but there are none. Add --text or --notes.")
    ids = [
        name
        for name in table.names
        if choice.left_out.get(name) == ID_LIKE or (is_id_name(name) and name not in choice.kinds)
    ]
    return TableProblem(
        table=table,
        rows=rows,
        n_rows_without_target=int(lacking.sum()),
        target=target.name,
        task=task,
        y=y,
        weight=weight.name if weight else None,
        weights=weights,
        columns=columns,
        metrics=metrics,
        text_options=text_options,
        choice=choice,
        id_columns=[table[args.id].name] if args.id else ids,
        remarks=[*remarks, _describe_annotations(columns, metrics), *choice.describe()],
    )


def read_held_out(problem: TableProblem, table: Table) -> HeldOutRows:
    """Read another table's target, and its weights if it has any, as the problem's were read."""
    target = table[problem.target]
    trained = problem.table[problem.target]
    y, lacking, remarks = read_target_again(target, trained, problem.rows, problem.y, problem.task)
    weight = table[problem.weight] if problem.weight and problem.weight in table else None
    rows, weights, skipped = _usable(table, target, lacking, weight)
    y = y[rows].astype(problem.y.dtype)
    return HeldOutRows(rows, y, weights, [*describe_file(table), *remarks, *skipped])


def _usable(
    table: Table, target: Column, lacking: BoolArray, weight: Column | None
) -> tuple[IndexArray, FloatArray | None, list[str]]:
    """The rows that count, and their weights. Nothing is learnt from the others, not a scale."""
    if weight is None:
        rows, remarks = usable_rows(table, {target.name: lacking})
        return rows, None, remarks
    weights = weight.numbers()
    if (wrong := ~lacking & ~(weights >= 0)).any():
        raise ValueError(f"{weight.cite(wrong)} is no weight. Give each row a number from 0 up.")
    rows, remarks = usable_rows(table, {target.name: lacking})
    counted = rows[weights[rows] > 0]
    if len(counted) < 2:
        raise ValueError(f"{weight} is 0 in all rows, or all but one. Give more rows a weight.")
    if len(counted) < len(rows):
        remarks.append(f"Left out {count(len(rows) - len(counted), 'row')} of weight 0.")
    return counted, weights[counted], remarks


def _annotation_columns(
    table: Table, args: argparse.Namespace, counted: BoolArray
) -> tuple[dict[str, Any], dict[str, str]]:
    columns: dict[str, Any] = {}
    metrics: dict[str, str] = {}
    for column in [] if args.notes else table.select(args.text):
        columns[column.name], metrics[column.name] = column.text(), "text"
    for column in table.select(args.category):
        columns[column.name], metrics[column.name] = column.labels(), "categorical"
    numeric = table.select(args.numeric)
    for column in numeric:
        values = np.ma.masked_invalid(column.numbers("For labels, use --category instead."))
        if len(numeric) > 1 and values[counted].count():  # one vector: no unit should dominate
            values = values / (values[counted].std() or 1.0)
        columns[column.name], metrics[column.name] = values, "euclidean"
    return columns, metrics


def _describe_annotations(columns: dict[str, Any], metrics: dict[str, str]) -> str:
    if not columns:
        return "No annotations were named (--text, --category, --numeric or --notes)."
    parts, any_filled = [], False
    for metric in dict.fromkeys(metrics.values()):
        names = [name for name in columns if metrics[name] == metric]
        filled = np.any([_filled(columns[name]) for name in names], axis=0)
        any_filled |= filled.any()
        gaps = "" if filled.all() else f", missing in {count(np.sum(~filled), 'row')}"
        parts.append(f"{listing(names)} ({_KINDS.get(metric, metric)}{gaps})")
    if not any_filled:
        raise ValueError(
            f"No row has an annotation in {listing(columns)}. Name columns that are filled in."
        )
    return f"Annotations, used in training only: {'; '.join(parts)}."


def _filled(cells: Any) -> BoolArray:
    filled: BoolArray = ~np.ma.getmaskarray(cells) if np.ma.isMA(cells) else cells.astype(bool)
    return filled
