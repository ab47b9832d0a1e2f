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
    counted_rows,
    describe_codes,
    drop_weightless,
)
from uvdro._cli.notes import join_sheets, read_sheets
from uvdro._cli.parser import given_options, option_name
from uvdro._io.sheets.choices import choices_on
from uvdro._io.sheets.ids import DISPLAY_PREFIX
from uvdro._io.sheets.submissions import named_column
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

    table: Table  # without the file's rows of weight 0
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
    file: Table, args: argparse.Namespace, *, groups: Iterable[Column] = ()
) -> TableProblem:
    """Give each column its role. The remarks say what was decided.

    `groups` are no features unless they are named as such, and may be annotations as well.
    """
    table, kept, remarks = drop_weightless(file, args.weight)
    target = table[args.target]
    weight = table[args.weight] if args.weight else None
    sheets = read_sheets(args.notes or (), table, args)
    text, their_text = _share_text(args.text, table, sheets)
    roles = assign_roles(
        {
            "the target": [target],
            "text": text,
            "a category annotation": table.select(args.category),
            "a numeric annotation": table.select(args.numeric),
            "the weight": [weight] if weight else [],
            "the id": [table[args.id]] if args.id else [],
        }
    )
    task, y, lacking = read_target(target, args.task)
    rows, weights, skipped = counted_rows(table, {target.name: lacking}, weight)
    y, summary = (as_classes if task == "classification" else as_numbers)(target, y[rows])
    origin = "" if args.task else " (--task overrides this)"
    remarks += [*skipped, f"Task: {task}{origin}. {summary}"]
    columns, metrics = _annotation_columns(table, text, args)
    is_number = target.is_numeric and not target.is_flag and args.task != "classification"
    remarks += describe_codes([target] * is_number + table.select(args.numeric), rows)
    left_out = {column.name: "is the group" for column in groups}
    for closed in sorted({bool(choices_on(sheet)) for sheet in sheets}):
        alike = [sheet for sheet in sheets if bool(choices_on(sheet)) == closed]
        names = [name for name in their_text if any(named_column(s, name) for s in alike)]
        answers, found = join_sheets(alike, file, args, names)
        name = "answers" if closed else "notes"
        name += " from --notes" * (name in columns)
        columns[name] = (answers.labels if closed else answers.notes).to_numpy(
            object, na_value=None
        )[kept]
        metrics[name] = "categorical" if closed else "text"
        remarks += found
        left_out |= {
            table[n].name: "is display-only" for n in answers.display_columns if n in table
        }
        left_out |= {table[n].name: "holds notes" for n in their_text if n in table}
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
    weight = problem.weight if problem.weight and problem.weight in table else None
    table, kept, read = drop_weightless(table, weight)
    target = table[problem.target]
    trained = problem.table[problem.target]
    y, lacking, remarks = read_target_again(target, trained, problem.rows, problem.y, problem.task)
    rows, weights, skipped = counted_rows(
        table, {target.name: lacking}, table[weight] if weight else None
    )
    y = y[rows].astype(problem.y.dtype)
    return HeldOutRows(kept[rows], y, weights, [*read, *remarks, *skipped])


def _share_text(
    names: list[str], table: Table, sheets: list[Table]
) -> tuple[list[Column], list[str]]:
    """Split --text into columns of FILE, and names in the sheets. An open sheet has first claim."""
    theirs = [
        name
        for name in names
        if any(named_column(s, name) and not (choices_on(s) and name in table) for s in sheets)
    ]
    own = [name for name in names if name not in theirs]
    if sheets and (lost := [name for name in own if name not in table and "*" not in name]):
        raise ValueError(
            f"Neither {table.source} nor {sheets[0].source} has a column {lost[0]!r}. The answers "
            f"have {listing(sheets[0].names, 15)}."
        )
    return table.select(own), theirs


def _annotation_columns(
    table: Table, text: list[Column], args: argparse.Namespace
) -> tuple[dict[str, Any], dict[str, str]]:
    columns: dict[str, Any] = {}
    metrics: dict[str, str] = {}
    for column in text:
        notes = column.notes()
        if max(map(len, notes)) < 2:
            notes = np.array([found[0] if found else "" for found in notes], dtype=object)
        columns[column.name], metrics[column.name] = notes, "text"
    for column in table.select(args.category):
        columns[column.name], metrics[column.name] = column.labels(), "categorical"
    numeric = table.select(args.numeric)
    for column in numeric:
        values = np.ma.masked_invalid(column.numbers("For labels, use --category instead."))
        if len(numeric) > 1 and values.count():  # one vector: no unit should dominate
            values = values / (values.std() or 1.0)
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
