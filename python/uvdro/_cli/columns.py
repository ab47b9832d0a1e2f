"""The choice of rows and features, which the commands share, and the table that shows it."""

import argparse
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from uvdro._cli.console import Console
from uvdro._cli.parser import COLUMNS, Parser
from uvdro._io.features import KINDS, Feature, named_frame
from uvdro._io.sheets.submissions import void_rows
from uvdro._io.tables import Column, Table
from uvdro._io.tables.dates import holds_dates, read_days
from uvdro._io.tables.roles import FREE_TEXT, ID_LIKE, MANY, decide_role, is_id
from uvdro._results import TextTable
from uvdro._results.formatting import format_table
from uvdro._utils.labels import factorize
from uvdro._utils.typing import BoolArray, FloatArray, IndexArray
from uvdro._utils.wording import count, listing

TARGET = "the target"
_MAX_LINES = 30  # of the table of roles, beyond which columns with one role share a line
_MAX_NAME = 48


def add_feature_options(parser: Parser) -> None:
    group = parser.add_argument_group("features (in a name, * stands for any text)")
    group.add_argument("--features", **COLUMNS, help="use these (default: all that are usable)")
    group.add_argument("--exclude", **COLUMNS, help="leave these out")
    group.add_argument("--dry-run", action="store_true", help="show each column's role, and stop")
    group = parser.add_advanced_group("kinds of column")
    group.add_argument("--as-category", **COLUMNS, help="categories, whatever they look like")
    group.add_argument("--as-number", **COLUMNS, help="quantities, whatever they look like")


def add_row_options(parser: argparse._ActionsContainer) -> None:
    parser.add_argument(
        "--cluster",
        metavar="COL",
        help="rows that belong together, such as a patient's (default: a repeated id; '' for none)",
    )
    parser.add_argument("--time", metavar="COL", help="dates or numbers: judge on later rows")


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


def drop_weightless(table: Table, weight: str | None) -> tuple[Table, IndexArray, list[str]]:
    """The table without the rows that do not count, the places of the others, and remarks.

    Those are rows of weight 0 and a survey's test responses. Nothing is learnt from them: not a
    scale, and not the kind of a column.
    """
    dropped = {"that its status marks as a test, preview, spam or rejected": void_rows(table)}
    if weight:
        dropped["of weight 0"] = table[weight].numbers() == 0
    kept = np.flatnonzero(~np.any(list(dropped.values()), axis=0))
    if len(kept) == len(table):
        return table, kept, describe_file(table)
    remarks = [f"Left out {count(d.sum(), 'row')} {why}." for why, d in dropped.items() if d.any()]
    if len(kept) < 2:
        raise ValueError(" ".join([f"{table.source} has too few rows that count.", *remarks]))
    return table.take(kept), kept, describe_file(table) + remarks


def counted_rows(
    table: Table, lacking: Mapping[str, BoolArray], weight: Column | None
) -> tuple[IndexArray, FloatArray | None, list[str]]:
    """The rows that have a value in each of some columns, their weights, and remarks."""
    remarks = [
        f"Left out {count(absent.sum(), 'row')} with no {name!r}, starting at row "
        f"{table.rows[absent][0]}."
        for name, absent in lacking.items()
        if absent.any()
    ]
    is_usable = ~np.any(list(lacking.values()), axis=0)
    if len(rows := np.flatnonzero(is_usable)) < 2:
        raise ValueError(
            f"{table.source} has {count(len(rows), 'row')} with a value in {listing(lacking)}, "
            "which is too few to learn from."
        )
    if weight is None:
        return rows, None, remarks
    weights = weight.numbers()
    if (wrong := is_usable & ~(weights >= 0)).any():
        raise ValueError(f"{weight.cite(wrong)} is no weight. Give each row a number from 0 up.")
    return rows, weights[rows] / weights[rows].mean(), remarks  # trees and penalties feel the scale


@dataclass(frozen=True, eq=False)
class FeatureChoice:
    """Every column's role: a kind of feature, one that the user gave it, or a reason for none."""

    table: Table
    rows: IndexArray
    kinds: dict[str, type[Feature]]
    roles: Mapping[str, str]
    left_out: dict[str, str]
    cluster: str | None

    def learn(
        self, rows: IndexArray, *, trees: bool = False, standardise: bool = True
    ) -> list[Feature]:
        style = "trees" if trees else "linear" if standardise else "raw"
        return [kind.learn(self.table[name], rows, style) for name, kind in self.kinds.items()]

    def frame(self) -> Any:
        return named_frame({self.table[name]: k for name, k in self.kinds.items()}, self.rows)

    @property
    def free_text(self) -> list[str]:
        return [name for name, reason in self.left_out.items() if reason == FREE_TEXT]

    def describe(self) -> list[str]:
        """What the table of roles does not say."""
        remarks = [
            f"Took {listing(f'{code:.15g}' for code in codes)} in {name!r} for a missing value "
            "(--as-number makes it a quantity)."
            for name, feature in self._learnt.items()
            if (codes := getattr(feature, "codes", None))
        ]
        if self.cluster:
            remarks.append(f"Rows with the same {self.cluster!r} stay together (see --cluster).")
        return remarks

    def to_dict(self) -> dict[str, Any]:
        return {
            "n_rows": len(self.rows),
            "features": {name: kind.kind for name, kind in self.kinds.items()},
            "left_out": self.left_out,
            "columns": [{"column": c, "role": r, "missing": n} for c, r, n in self._lines],
        }

    def role_table(self, limit: int | None = None) -> TextTable:
        """Past `limit` lines, the columns that have one role share a line."""
        is_long = limit is not None and len(self._lines) > limit
        lines: dict[tuple[str, str], dict[str, int]] = {}
        for name, role, n_missing in self._lines:
            lines.setdefault(("" if is_long else name, role), {})[name] = n_missing
        body = [
            [_shorten(list(missing)), role, f"{sum(missing.values()):,}"]
            for (_, role), missing in lines.items()
        ]
        return TextTable([["Column", "Role", "Missing"], *body], words=(0, 1))

    def show(self, console: Console, remarks: Iterable[str]) -> None:
        table = self.role_table(None if console.is_dry_run else _MAX_LINES)
        console.say(format_table(table.rows, words=table.words) + "\n")
        console.tell(remarks)

    @cached_property
    def _learnt(self) -> dict[str, Feature]:
        return {feature.column: feature for feature in self.learn(self.rows)}

    @cached_property
    def _lines(self) -> list[tuple[str, str, int]]:
        lines = []
        for column in self.table:
            name, n_missing = column.name, int(column.is_blank.sum())
            if feature := self._learnt.get(name):
                role = f"feature: {feature.kind}"
                if codes := getattr(feature, "codes", None):
                    n_missing += int(np.isin(column.numbers(), codes).sum())
            else:
                reason = self.left_out.get(name, "is not among the features")
                role = self.roles.get(name) or f"left out: {reason.removeprefix('is ')}"
            lines.append((name, role, n_missing))
        return lines


def _shorten(names: list[str]) -> str:
    text, half = ", ".join(names[:3]), _MAX_NAME // 2
    text = text if len(text) <= _MAX_NAME else f"{text[:half]}...{text[3 - half :]}"
    return text + f" and {len(names) - 3:,} more" * (len(names) > 3)


def choose_features(
    table: Table,
    rows: IndexArray,
    args: argparse.Namespace,
    *,
    roles: Mapping[str, str],
    left_out: Mapping[str, str] | None = None,
    needed: bool = True,
) -> FeatureChoice:
    """Apply the options of `add_feature_options` to the columns that have no other role."""
    for name in args.features:
        if name in table and table[name].name in roles:
            raise ValueError(
                f"{name!r} is {roles[table[name].name]}, so it cannot be a feature as well."
            )
    left_out = {
        table[name].name: f"is the {option}"
        for option in ("cluster", "time")
        if (name := getattr(args, option, None)) and table[name].name not in roles
    } | dict(left_out or {})
    named = table.select([*args.features, *args.as_category, *args.as_number])
    for column in named:
        left_out.pop(column.name, None)
    barred = {*roles, *left_out, *(column.name for column in table.select(args.exclude))}
    target = next((table[name] for name, role in roles.items() if role == TARGET), None)
    kinds = {}
    for column in (named if args.features else table) if needed else ():
        if column.name not in barred:
            role = decide_role(column, rows, named=bool(args.features), target=target)
            if role in KINDS:
                kinds[column.name] = KINDS[role]
            else:
                left_out[column.name] = role
    if needed and not kinds:
        reasons = [f"{name!r} {why}" for name, why in left_out.items()][:8] or ["all are taken"]
        raise ValueError(
            f"{table.source} has no column left for features: {'; '.join(reasons)}. Name some with "
            "--features or --as-category."
        )
    others = [c for c in table if c.name not in kinds and roles.get(c.name, "the id") == "the id"]
    cluster = _find_cluster(table, others, left_out, args)
    return FeatureChoice(table, rows, kinds, roles, left_out, cluster)


def _find_cluster(
    table: Table, candidates: list[Column], left_out: Mapping[str, str], args: argparse.Namespace
) -> str | None:
    """--cluster, or else the coarsest id that repeats. One with few values is rather a site's."""
    if (named := getattr(args, "cluster", "")) is not None:
        return table[named].name if named else None
    sizes = {}
    for column in candidates:
        is_named = bool(getattr(args, "id", None)) and table[args.id] is column
        if is_named or left_out.get(column.name) == ID_LIKE or is_id(column):
            ids = column.ids()[~column.is_blank]
            if MANY <= len(set(ids)) < len(ids):
                sizes[column.name] = len(set(ids))
    return min(sizes, key=sizes.__getitem__, default=None)


def read_clusters(choice: FeatureChoice, args: argparse.Namespace) -> IndexArray | None:
    """A code for each of the choice's rows. One with no id stands alone."""
    if choice.cluster is None:
        return None
    column = choice.table[choice.cluster]
    return factorize(np.where(column.is_blank, column.rows, column.ids())[choice.rows].tolist())[1]


def read_times(choice: FeatureChoice, args: argparse.Namespace) -> FloatArray | None:
    if not args.time:
        return None
    column = choice.table[args.time]
    times = read_days(column) if holds_dates(column) else column.numbers("--time takes dates too.")
    if (blank := np.isnan(times) & np.isin(np.arange(len(times)), choice.rows)).any():
        raise ValueError(f"{column.cite(blank)} is no time. Fill it in, or remove the row.")
    return times[choice.rows]
