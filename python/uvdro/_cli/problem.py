"""From a table and the options of ``uvdro fit`` to a target, annotations and features."""

import argparse
import re
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from uvdro import EncodedAnnotations
from uvdro._cli.columns import (
    FeatureChoice,
    assign_roles,
    choose_features,
    describe_file,
    usable_rows,
)
from uvdro._cli.notes import read_notes
from uvdro._cli.parser import given_options, option_name
from uvdro._io.sheets.ids import DISPLAY_PREFIX
from uvdro._io.tables import Column, Table
from uvdro._io.tables.limits import check_limit
from uvdro._io.tables.roles import ID_LIKE, is_id_name
from uvdro._utils.typing import BoolArray, FloatArray, IndexArray
from uvdro._utils.wording import count, listing

TEXT_OPTIONS = ("embedder", "text_columns", "replicate_distance")
_MAX_INFERRED_CLASSES = 10
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,14}")


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class TableProblem:
    """What is to be learnt. Every array has an entry for each of `rows`."""

    table: Table
    rows: IndexArray
    target: str
    task: str
    y: NDArray[Any]
    weights: FloatArray | None
    annotations: EncodedAnnotations | None
    choice: FeatureChoice
    id_columns: list[str]
    remarks: list[str]


def read_problem(table: Table, args: argparse.Namespace) -> TableProblem:
    """Give each column its role. The remarks say what was decided."""
    target = table[args.target]
    roles = assign_roles(
        {
            "the target": [target],
            "text": [] if args.notes else table.select(args.text),
            "a category annotation": table.select(args.category),
            "a numeric annotation": table.select(args.numeric),
            "the weight": [table[args.weight]] if args.weight else [],
            "the id": [table[args.id]] if args.id else [],
        }
    )
    task, y, lacking = _read_target(target, args.task)
    rows, skipped = usable_rows(table, {target.name: lacking})
    y, summary = (_as_classes if task == "classification" else _as_numbers)(target, y[rows])
    origin = "" if args.task else " (--task overrides this)"
    remarks = [*describe_file(table), *skipped, f"Task: {task}{origin}. {summary}"]

    columns, metrics = _annotation_columns(table, args)
    left_out: dict[str, str] = {}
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
    weights = _read_weights(table[args.weight], rows) if args.weight else None
    columns = {name: cells[rows] for name, cells in columns.items()}
    annotations = _encode(columns, metrics, weights, args)
    ids = [
        name
        for name in table.names
        if choice.left_out.get(name) == ID_LIKE or (is_id_name(name) and name not in choice.kinds)
    ]
    return TableProblem(
        table=table,
        rows=rows,
        target=target.name,
        task=task,
        y=y,
        weights=weights,
        annotations=annotations,
        choice=choice,
        id_columns=[table[args.id].name] if args.id else ids,
        remarks=[*remarks, _describe_annotations(annotations), *choice.describe()],
    )


def _read_target(column: Column, task: str | None) -> tuple[str, NDArray[Any], BoolArray]:
    """The task, every row's target, and the rows that have none."""
    if task == "regression" and column.is_flag:
        values = column.flags(blank_is_no=column.has_ticks)
        return task, values, np.isnan(values)
    if task == "regression" or (task is None and column.is_numeric and not column.is_flag):
        values = column.numbers("If the target holds classes, pass --task classification.")
        known = values[~np.isnan(values)]
        distinct = np.unique(known)
        few = len(distinct) <= min(_MAX_INFERRED_CLASSES, len(known) / 2)
        if task or not (few and (len(distinct) == 2 or (distinct == distinct.round()).all())):
            return "regression", values, np.isnan(values)
        # One label for "1,000" and "1000", but "007" stays as it is.
        cells = zip(column.ids(), values, strict=True)
        labels = np.array([c if c.isdigit() else f"{v:.15g}" for c, v in cells], dtype=object)
        return "classification", labels, np.isnan(values)
    if task is None:
        column.refuse_mistyped_flag("If it is a third class, pass --task classification.")
    labels = column.labels()
    lacking = np.array([label is None for label in labels])
    if column.is_numeric and not column.is_flag:
        lacking |= column.missing
    return "classification", labels, lacking


def _as_classes(column: Column, labels: NDArray[Any]) -> tuple[NDArray[Any], str]:
    sizes = Counter(labels)
    check_limit(str(column), len(sizes), "categories")
    if len(sizes) == 1:
        raise ValueError(f"{column} has only the class {labels[0]!r}. Give rows of two or more.")
    if len(sizes) > max(_MAX_INFERRED_CLASSES, len(labels) / 2):
        raise ValueError(
            f"{column} has {len(sizes):,} different values in {len(labels):,} rows, too many to be "
            "classes. Choose another --target, or pass --task regression for numbers."
        )
    ranked = sorted(sizes.items(), key=lambda item: (-item[1], item[0]))
    parts = [f"{label} ({size:,})" for label, size in ranked]
    shown = parts if len(parts) <= 10 else [*parts[:6], "...", *parts[-3:]]
    summary = f"The target {column.name!r} has {len(sizes):,} classes: {', '.join(shown)}."
    if column.is_flag and column.has_ticks:
        summary += " A blank counts as no."
    whole = all(_INTEGER.fullmatch(label) for label in sizes)
    return labels.astype(np.int64) if whole else labels, summary


def _as_numbers(column: Column, values: FloatArray) -> tuple[FloatArray, str]:
    if values.min() == values.max():
        raise ValueError(f"{column} is {values[0]:g} in every row, so there is nothing to learn.")
    return values, f"The target {column.name!r} runs from {values.min():g} to {values.max():g}."


def _read_weights(column: Column, rows: IndexArray) -> FloatArray:
    weights = column.numbers()
    wrong = np.zeros(len(weights), dtype=bool)
    wrong[rows] = ~(weights[rows] >= 0)
    if wrong.any():
        raise ValueError(f"{column.cite(wrong)} is no weight. Give each row a number from 0 up.")
    return weights[rows]


def _annotation_columns(
    table: Table, args: argparse.Namespace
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
        if len(numeric) > 1 and values.count():  # one vector, which no unit should dominate
            values = values / (values.std() or 1.0)
        columns[column.name], metrics[column.name] = values, "euclidean"
    return columns, metrics


def _encode(
    columns: dict[str, Any],
    metrics: dict[str, str],
    weights: FloatArray | None,
    args: argparse.Namespace,
) -> EncodedAnnotations | None:
    options = given_options(args, TEXT_OPTIONS)
    if options and "text" not in metrics.values():
        option = option_name(next(iter(options)))
        raise ValueError(f"{option} is about notes, but there are none. Add --text or --notes.")
    if not columns:
        return None
    annotations = EncodedAnnotations(
        columns, annotation_metric=metrics, sample_weight=weights, **options
    )
    if annotations.n_unannotated == len(annotations):
        raise ValueError(
            f"No row has an annotation in {listing(columns)}. Name columns that are filled in."
        )
    return annotations


def _describe_annotations(annotations: EncodedAnnotations | None) -> str:
    if annotations is None:
        return "No annotations were named (--text, --category, --numeric or --notes)."
    parts = [
        f"{variable.name} ({variable.kind}"
        + (
            f", missing in {count(variable.missing.sum(), 'row')})"
            if variable.missing.any()
            else ")"
        )
        for variable in annotations.variables
    ]
    return f"Annotations, used in training only: {'; '.join(parts)}."
