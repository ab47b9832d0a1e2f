"""The choice of target, rows and features, which `fit` and `audit` share."""

import argparse
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from uvdro._cli.parser import COLUMNS
from uvdro._io.tables import Column, Table
from uvdro._io.tables.convention import suspect_codes
from uvdro._io.tables.features import NOT_A_NUMBER, Feature, NumberFeature
from uvdro._io.tables.roles import choose_kinds
from uvdro._utils.typing import BoolArray, FloatArray, IndexArray
from uvdro._utils.wording import count, listing

_PLURALS = {"number": "numbers", "flag": "flags", "category": "categories"}


def add_feature_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("features (in a name, * stands for any text)")
    group.add_argument("--features", **COLUMNS, help="use these (default: all that are usable)")
    group.add_argument("--exclude", **COLUMNS, help="leave these out")
    group.add_argument(
        "--as-category", **COLUMNS, help="features that are categories, whatever they look like"
    )


def assign_roles(roles: Mapping[str, Iterable[Column]]) -> dict[str, str]:
    """Map each column's name to its one role, such as "the target"."""
    assigned: dict[str, str] = {}
    for role, columns in roles.items():
        for column in columns:
            if assigned.setdefault(column.name, role) != role:
                raise ValueError(
                    f"{column.name!r} is named as both {assigned[column.name]} and {role}. "
                    "Give it one role."
                )
    return assigned


def describe_file(table: Table) -> list[str]:
    size = f"{count(len(table), 'row')} and {count(len(table.names), 'column')}"
    return [f"Read {table.source}: {size}.", *table.remarks]


def usable_rows(table: Table, lacking: Mapping[str, BoolArray]) -> tuple[IndexArray, list[str]]:
    """The rows that have a value in each of some columns, and sentences on the others."""
    remarks = [
        f"Left out {count(absent.sum(), 'row')} with no {name!r}, starting at row "
        f"{table.rows[absent][0]}."
        for name, absent in lacking.items()
        if absent.any()
    ]
    rows = np.flatnonzero(~np.any(list(lacking.values()), axis=0))
    if len(rows) < 2:
        raise ValueError(
            f"{table.source} has {count(len(rows), 'row')} with a value in {listing(lacking)}, "
            "which is too few to learn from."
        )
    return rows, remarks


def drop_weightless(table: Table, weight: str | None) -> tuple[Table, IndexArray, list[str]]:
    """The table without its rows of weight 0, the places of the others, and sentences on the file.

    Nothing is learnt from those rows: not a scale, and not the kind of a column.
    """
    kept = np.flatnonzero(table[weight].numbers() != 0) if weight else np.arange(len(table))
    if len(kept) == len(table):
        return table, kept, describe_file(table)
    if len(kept) < 2:
        raise ValueError(
            f"{table[str(weight)]} is 0 in all rows, or all but one. Give more rows a weight."
        )
    remark = f"Left out {count(len(table) - len(kept), 'row')} of weight 0."
    return table.take(kept), kept, [*describe_file(table), remark]


def counted_rows(
    table: Table, lacking: Mapping[str, BoolArray], weight: Column | None
) -> tuple[IndexArray, FloatArray | None, list[str]]:
    """The `usable_rows`, with their weights."""
    rows, remarks = usable_rows(table, lacking)
    if weight is None:
        return rows, None, remarks
    weights = weight.numbers()
    if (wrong := ~np.any(list(lacking.values()), axis=0) & ~(weights >= 0)).any():
        raise ValueError(f"{weight.cite(wrong)} is no weight. Give each row a number from 0 up.")
    return rows, weights[rows], remarks


@dataclass(frozen=True, slots=True)
class FeatureChoice:
    """Which columns are features, and why the others are not."""

    table: Table
    kinds: dict[str, type[Feature]]
    left_out: dict[str, str]
    rows: IndexArray

    def learn(self, rows: IndexArray) -> list[Feature]:
        return [kind.learn(self.table[name], rows) for name, kind in self.kinds.items()]

    def describe(self) -> list[str]:
        sentences = []
        for kind, number in Counter(kind.kind for kind in self.kinds.values()).items():
            names = [name for name, chosen in self.kinds.items() if chosen.kind == kind]
            sentences.append(
                f"Features read as {_PLURALS[kind]} ({number:,}): {listing(names, 8)}."
            )
        for reason in dict.fromkeys(self.left_out.values()):
            names = [name for name, why in self.left_out.items() if why == reason]
            subject = "it" if len(names) == 1 else "each"
            sentences.append(f"Left out {listing(names, 8)}: {subject} {reason}.")
        numbers = [self.table[name] for name, kind in self.kinds.items() if kind is NumberFeature]
        return sentences + describe_codes(numbers, self.rows)


def describe_codes(columns: Iterable[Column], rows: IndexArray) -> list[str]:
    """Point out the numbers that may be codes for a missing value."""
    names_by_code: dict[float, list[str]] = {}
    for column in columns:
        for code in suspect_codes(column.numbers(NOT_A_NUMBER)[rows]):
            names_by_code.setdefault(code, []).append(column.name)
    return [
        f"{code:.15g} recurs in {listing(names)}, far from the other values. If it stands for a "
        f"missing value, pass --na-values={code:.15g}."
        for code, names in sorted(names_by_code.items(), key=lambda item: -len(item[1]))[:5]
    ]


def choose_features(
    table: Table,
    rows: IndexArray,
    args: argparse.Namespace,
    *,
    roles: Mapping[str, str],
    left_out: Mapping[str, str] | None = None,
) -> FeatureChoice:
    """Apply the options of `add_feature_options` to the columns that have no other role."""
    left_out = dict(left_out or {})
    for name in (*args.features, *args.as_category):
        if name in table and table[name].name in roles:
            raise ValueError(
                f"{name!r} is {roles[table[name].name]}, so it cannot be a feature as well."
            )
    named = table.select([*args.features, *args.as_category])
    for column in named:
        left_out.pop(column.name, None)
    barred = {*roles, *left_out, *(column.name for column in table.select(args.exclude))}
    kinds, unusable = choose_kinds(
        [column for column in (named if args.features else table) if column.name not in barred],
        rows,
        named=bool(args.features),
        as_category={column.name for column in table.select(args.as_category)},
    )
    choice = FeatureChoice(table, kinds, left_out | unusable, rows)
    if not kinds:
        advice = "Name some with --features or --as-category."
        raise ValueError(
            " ".join(
                [f"{table.source} has no column left for features.", *choice.describe(), advice]
            )
        )
    return choice
