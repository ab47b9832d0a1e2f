"""From a table and a command's options to a target, annotations and features."""

import argparse
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from uvdro._cli import columns as choosing
from uvdro._cli.files import add_file, add_id
from uvdro._cli.notes import read_annotations
from uvdro._cli.parser import Parser, given_options, option_name
from uvdro._held_out.echoes import GIVEN_AWAY, unexplained_share
from uvdro._inputs.ids import is_id_name
from uvdro._io.features import outcomes
from uvdro._io.features.kinds import CategoryFeature, Feature, FlagFeature, NumberFeature
from uvdro._io.table_model import TableModel
from uvdro._io.tables import Column, Table
from uvdro._io.tables.dates import holds_dates, read_days
from uvdro._io.tables.roles import ID_LIKE
from uvdro._utils.labels import label_codes, quantile_bins
from uvdro._utils.messages import InputError, listing
from uvdro._utils.typing import FloatArray, IndexArray

TASKS = ["classification", "regression"]
TEXT_OPTIONS = ("embedder", "text_columns", "replicate_distance")


@dataclass(frozen=True, kw_only=True, eq=False)
class TableProblem:
    """What is to be learnt. Every array has an entry for each of `rows`."""

    table: Table  # without the file's rows that do not count
    rows: IndexArray
    target: str
    task: str
    y: NDArray[Any]
    weight: str | None
    weights: FloatArray | None  # with a mean of 1
    clusters: NDArray[Any] | None  # ids, with None for a row that stands alone
    times: FloatArray | None
    columns: dict[str, Any]  # the annotations, as they were read
    metrics: dict[str, str]
    text_options: dict[str, Any]
    choice: choosing.FeatureChoice
    remarks: list[str]

    @cached_property
    def target_reading(self) -> Feature:
        """How the file wrote the target, so that another is read alike."""
        if (column := self.table[self.target]).is_flag or self.task == "regression":
            kind = FlagFeature if column.is_flag else NumberFeature
            return kind.learn(column, self.rows, "raw")
        return CategoryFeature(column.name, [], [], column.given)

    def as_model(self, estimator: Any, features: list[Feature]) -> TableModel:
        """A model to save, which keeps the columns' roles."""
        roles, kinds = self.choice.left_out | dict(self.choice.roles), self.choice.kinds
        ids = [n for n in self.table.names if roles.get(n) == ID_LIKE or is_id_name(n)]
        named = [name for name, role in roles.items() if role == "the id"]
        return TableModel(
            estimator=estimator,
            target=self.target,
            id_columns=named or [name for name in ids if name not in kinds],
            _features=features,
            _target=self.target_reading,
            roles=roles | ({self.choice.cluster: "is the cluster"} if self.choice.cluster else {}),
        )


def add_table_options(parser: Parser) -> None:
    """Declare the file, its target, rows and features."""
    add_file(parser)
    parser.add_argument("--target", required=True, metavar="COL", help="the column to predict")
    together = "rows that belong together, as a patient's do (default: a repeated id; '' for none)"
    parser.add_argument("--cluster", metavar="COL", help=together)
    parser.add_argument("--time", metavar="COL", help="dates or numbers: judge on later rows")
    group = parser.add_advanced_group("the target and the rows")
    group.add_argument("--task", choices=TASKS, help="(default: told from the target)")
    group.add_argument("--weight", metavar="COL", help="how much each row counts")
    add_id(group)
    choosing.add_feature_options(parser)


def read_problem(
    file: Table,
    args: argparse.Namespace,
    *,
    groups: Iterable[Column] = (),
    others: Mapping[str, Iterable[Column]] | None = None,
    needs_features: bool | None = True,
) -> TableProblem:
    """Give each column its role. The remarks say what was decided.

    `groups` are no features unless they are named as such, and may be annotations as well.
    `others` are columns with a role of the command's own, such as "the predictions".
    """
    args = argparse.Namespace(**dict.fromkeys(["notes", *TEXT_OPTIONS]) | vars(args))
    table, kept, remarks = choosing.drop_weightless(file, args.weight)
    target, weight = table[args.target], table[args.weight] if args.weight else None
    found = read_annotations(file, table, kept, args)
    named = {"the weight": args.weight, "the id": args.id}
    own = {role: [table[name]] for role, name in named.items() if name}
    roles = choosing.assign_roles(
        {choosing.TARGET: [target], **found.roles, **own, **(others or {})}
    )
    task, y, lacking = outcomes.read_target(target, args.task)
    rows, weights, skipped = choosing.counted_rows(table, {target.name: lacking}, weight)
    y = outcomes.check_target(target, task, y[rows])
    left_out = {column.name: "is the group" for column in groups} | found.left_out
    choice = choosing.choose_features(
        table, rows, args, roles=roles, left_out=left_out, needed=needs_features
    )
    if (options := given_options(args, TEXT_OPTIONS)) and "text" not in found.metrics.values():
        option = option_name(next(iter(options)))
        raise InputError(f"{option} is about notes, but there are none. Add --text or --notes.")
    remarks += [*skipped, _describe_target(y, task), *found.remarks, *choice.describe()]
    return TableProblem(
        table=table,
        rows=rows,
        target=target.name,
        task=task,
        y=y,
        weight=weight.name if weight else None,
        weights=weights,
        clusters=read_clusters(table, choice.cluster, rows),
        times=_read_times(table[args.time].take(rows)) if args.time else None,
        columns={name: cells[rows] for name, cells in found.columns.items()},
        metrics=found.metrics,
        text_options=options,
        choice=choice,
        remarks=remarks + _giveaways(choice, y, task),
    )


def read_held_out(
    problem: TableProblem, table: Table
) -> tuple[IndexArray, NDArray[Any], FloatArray | None, list[str]]:
    """Another table's rows on which a model can be measured, their y and weights, and remarks."""
    name = problem.weight if problem.weight and problem.weight in table else None
    table, kept, remarks = choosing.drop_weightless(table, name)
    classes = np.unique(problem.y) if problem.task == "classification" else None
    y, lacking = outcomes.read_target_again(table[problem.target], problem.target_reading, classes)
    weight = table[name] if name else None
    rows, weights, skipped = choosing.counted_rows(table, {problem.target: lacking}, weight)
    return kept[rows], y[rows], weights, remarks + skipped


def read_clusters(table: Table, name: str | None, rows: IndexArray) -> NDArray[Any] | None:
    if name is None or name not in table or (is_blank := table[name].is_blank[rows]).all():
        return None
    return np.where(is_blank, np.array(None), table[name].ids()[rows])


def _read_times(column: Column) -> FloatArray:
    times = read_days(column) if holds_dates(column) else column.numbers("--time takes dates too.")
    if np.isnan(times).any():
        raise InputError(
            f"{column.cite(np.isnan(times))} is no time. Fill it in, or remove the row."
        )
    return times


def _describe_target(y: NDArray[Any], task: str) -> str:
    if task == "regression":
        return f"Task: regression (see --task), on values from {y.min():g} to {y.max():g}."
    parts = [f"{label} ({size:,})" for label, size in Counter(y.tolist()).most_common()]
    shown = ", ".join(parts if len(parts) <= 10 else [*parts[:6], "...", *parts[-3:]])
    return f"Task: classification (see --task), with {len(parts):,} classes: {shown}."


def _giveaways(choice: choosing.FeatureChoice, y: NDArray[Any], task: str) -> list[str]:
    """Name the features that all but fix the target. Only the user knows which comes first."""
    found, classifies = [], task == "classification"
    y = label_codes(y)[0] if classifies else y
    for name, kind in choice.kinds.items() if len(y) >= 50 else ():
        codes = label_codes(choice.table[name].codes[choice.rows])[0]
        if is_ordered := kind is NumberFeature and codes.max() >= len(y) / 10:
            values = np.nan_to_num(choice.table[name].rough_numbers[choice.rows])
            codes = quantile_bins(values, len(y) // 10 if classifies else len(y))
        if is_ordered or codes.max() < len(y) / 10:
            left = unexplained_share(codes, y, classifies=classifies, is_ordered=is_ordered)
            found += [name] * (left < GIVEN_AWAY)
    advice = "If that is known only afterwards, leave it out with --exclude."
    return [f"The target follows almost exactly from {listing(found)}. {advice}"] * bool(found)
