"""From a table and a command's options to a target, annotations and features."""

import argparse
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from uvdro import EncodedAnnotations
from uvdro._cli.columns import (
    TARGET,
    FeatureChoice,
    assign_roles,
    choose_features,
    counted_rows,
    drop_weightless,
    read_clusters,
    read_times,
)
from uvdro._cli.notes import join_sheets, read_sheets
from uvdro._cli.parser import given_options, option_name
from uvdro._io.features import CategoryFeature, Feature, FlagFeature, NumberFeature
from uvdro._io.features.outcomes import read_target_again
from uvdro._io.sheets.choices import choices_on
from uvdro._io.sheets.ids import DISPLAY_PREFIX
from uvdro._io.sheets.submissions import named_column
from uvdro._io.table_model import TableModel, with_features
from uvdro._io.tables import Column, Table
from uvdro._io.tables.names import is_id_name
from uvdro._io.tables.roles import ID_LIKE
from uvdro._io.tables.target import (
    as_classes,
    as_numbers,
    read_quantity,
    read_target,
)
from uvdro._utils.typing import BoolArray, FloatArray, IndexArray
from uvdro._utils.wording import count, listing

TEXT_OPTIONS = ("embedder", "text_columns", "replicate_distance")
_NO_ANNOTATIONS = dict.fromkeys(("text", "category", "numeric", "notes"), ()) | dict.fromkeys(
    TEXT_OPTIONS
)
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
    weights: FloatArray | None  # with a mean of 1
    clusters: IndexArray | None
    times: FloatArray | None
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

    @cached_property
    def target_reading(self) -> Feature:
        """How the file wrote the target, so that another is read alike."""
        column = self.table[self.target]
        if column.is_flag or self.task == "regression":
            kind = FlagFeature if column.is_flag else NumberFeature
            return kind.learn(column, self.rows, "raw")
        return CategoryFeature(column.name, [], [], column.given)

    def as_model(self, estimator: Any, features: list[Feature]) -> TableModel:
        """A model to save, which keeps the columns' roles."""
        roles = self.choice.left_out | dict(self.choice.roles)
        roles |= {self.choice.cluster: "is the cluster"} if self.choice.cluster else {}
        model = with_features(estimator, features, self.target, self.id_columns)
        return replace(model, _target=self.target_reading, roles=roles)


class HeldOutRows(NamedTuple):
    """The rows of a second table on which a model can be measured."""

    rows: IndexArray
    y: NDArray[Any]
    weights: FloatArray | None
    remarks: list[str]


def read_problem(
    file: Table,
    args: argparse.Namespace,
    *,
    groups: Iterable[Column] = (),
    others: Mapping[str, Iterable[Column]] | None = None,
    needs_features: bool = True,
) -> TableProblem:
    """Give each column its role. The remarks say what was decided.

    `groups` are no features unless they are named as such, and may be annotations as well.
    `others` are columns with a role of the command's own, such as "the predictions".
    """
    args = argparse.Namespace(**_NO_ANNOTATIONS | vars(args))
    table, kept, remarks = drop_weightless(file, args.weight)
    target = table[args.target]
    weight = table[args.weight] if args.weight else None
    sheets = read_sheets(args.notes or (), table, args)
    text, their_text = _share_text(args.text, table, sheets)
    roles = assign_roles(
        {
            TARGET: [target],
            "text": text,
            "a category annotation": table.select(args.category),
            "a numeric annotation": table.select(args.numeric),
            "the weight": [weight] if weight else [],
            "the id": [table[args.id]] if args.id else [],
            **(others or {}),
        }
    )
    task, y, lacking = read_target(target, args.task)
    rows, weights, skipped = counted_rows(table, {target.name: lacking}, weight)
    y, summary = (as_classes if task == "classification" else as_numbers)(target, y[rows])
    origin = "" if args.task else " (--task overrides this)"
    remarks += [*skipped, f"Task: {task}{origin}. {summary}"]
    columns, metrics = _annotation_columns(table, text, args)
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

    choice = choose_features(
        table, rows, args, roles=roles, left_out=left_out, needed=needs_features
    )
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
        clusters=read_clusters(choice, args),
        times=read_times(choice, args),
        columns=columns,
        metrics=metrics,
        text_options=text_options,
        choice=choice,
        id_columns=[table[args.id].name] if args.id else ids,
        remarks=[
            *remarks,
            *_describe_annotations(columns, metrics),
            *choice.describe(),
            *_giveaways(choice, y, task),
        ],
    )


def read_held_out(problem: TableProblem, table: Table) -> HeldOutRows:
    """Read another table's target, and its weights if it has any, as the problem's were read."""
    weight = problem.weight if problem.weight and problem.weight in table else None
    table, kept, read = drop_weightless(table, weight)
    target = table[problem.target]
    classes = np.unique(problem.y) if problem.task == "classification" else None
    y, lacking, remarks = read_target_again(target, problem.target_reading, classes)
    rows, weights, skipped = counted_rows(
        table, {target.name: lacking}, table[weight] if weight else None
    )
    return HeldOutRows(kept[rows], y[rows], weights, [*read, *remarks, *skipped])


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
        values = np.ma.masked_invalid(read_quantity(column, "For labels, use --category instead."))
        if len(numeric) > 1 and values.count():  # one vector: no unit should dominate
            values = values / (values.std() or 1.0)
        columns[column.name], metrics[column.name] = values, "euclidean"
    return columns, metrics


def _describe_annotations(columns: dict[str, Any], metrics: dict[str, str]) -> list[str]:
    if not columns:
        return []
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
    return [f"Annotations, used in training only: {'; '.join(parts)}."]


def _giveaways(choice: FeatureChoice, y: NDArray[Any], task: str) -> list[str]:
    """Name the features that all but fix the target. Only the user knows which comes first."""
    found, outcome = [], np.unique(y, return_inverse=True)[1] if task == "classification" else y
    for name, kind in choice.kinds.items() if len(y) >= 50 else ():
        column = choice.table[name]
        levels = np.unique(column.codes[choice.rows], return_inverse=True)[1]
        if levels.max() < len(y) / 10:
            means = np.bincount(levels, outcome) / np.bincount(levels)
            found += [name] * bool(np.var(outcome - means[levels]) < 0.01 * np.var(outcome))
        elif kind is NumberFeature:
            values = np.nan_to_num(column.numbers()[choice.rows])
            found += [name] * bool(
                np.ptp(values) and np.corrcoef(values, outcome)[0, 1] ** 2 > 0.9999
            )
    advice = "If that is known only afterwards, leave it out with --exclude."
    return [f"The target follows almost exactly from {listing(found)}. {advice}"] * bool(found)


def _filled(cells: Any) -> BoolArray:
    filled: BoolArray = ~np.ma.getmaskarray(cells) if np.ma.isMA(cells) else cells.astype(bool)
    return filled
