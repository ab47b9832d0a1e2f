"""The choice of rows and features, which the commands share, and the table that shows it."""

import argparse
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from uvdro._cli.console import Console
from uvdro._cli.parser import COLUMNS, Parser
from uvdro._io.features import KINDS, Feature, named_frame
from uvdro._io.features.outcomes import read_weights
from uvdro._io.sheets.submissions import void_rows
from uvdro._io.tables import Column, Table
from uvdro._io.tables.roles import FREE_TEXT, ID_LIKE, MANY, decide_role, is_id
from uvdro._results import TextTable
from uvdro._results.formatting import format_table
from uvdro._utils.messages import InputError, count, listing
from uvdro._utils.typing import BoolArray, FloatArray, IndexArray

TARGET = "the target"
DRY_RUN: dict[str, Any] = {"action": "store_true", "help": "show each column's role, and stop"}
_MAX_LINES = 30  # of the table of roles, beyond which columns with one role share a line


def add_feature_options(parser: Parser) -> None:
    group = parser.add_argument_group("features (in a name, * stands for any text)")
    group.add_argument("--features", **COLUMNS, help="use these (default: all that are usable)")
    group.add_argument("--exclude", **COLUMNS, help="leave these out")
    group.add_argument("--dry-run", **DRY_RUN)
    group = parser.add_advanced_group("kinds of column")
    group.add_argument("--as-category", **COLUMNS, help="categories, whatever they look like")
    group.add_argument("--as-number", **COLUMNS, help="quantities, whatever they look like")


def assign_roles(roles: Mapping[str, Iterable[Column]]) -> dict[str, str]:
    """Map each column's name to its one role, such as "the target"."""
    assigned: dict[str, str] = {}
    for role, name in ((role, c.name) for role, columns in roles.items() for c in columns):
        if (first := assigned.setdefault(name, role)) != role:
            raise InputError(f"{name!r} is named as both {first} and {role}. Give it one role.")
    return assigned


def describe_file(table: Table) -> list[str]:
    size = f"{count(len(table), 'row')} and {count(len(table.names), 'column')}"
    return [f"Read {table.source}: {size}.", *table.remarks]


def drop_weightless(table: Table, weight: str | None) -> tuple[Table, IndexArray, list[str]]:
    """The table without the rows that do not count, the places of the others, and remarks."""
    dropped = {"that its status marks as a test, preview, spam or rejected": void_rows(table)}
    if weight:
        dropped["of weight 0"] = table[weight].numbers() == 0
    kept = np.flatnonzero(~np.any(list(dropped.values()), axis=0))
    remarks = [f"Left out {count(d.sum(), 'row')} {why}." for why, d in dropped.items() if d.any()]
    if remarks and len(kept) < 2:
        raise InputError(" ".join([f"{table.source} has too few rows that count.", *remarks]))
    return table.take(kept) if remarks else table, kept, describe_file(table) + remarks


def counted_rows(
    table: Table, lacking: Mapping[str, BoolArray], weight: Column | None
) -> tuple[IndexArray, FloatArray | None, list[str]]:
    """The rows that have a value in each of some columns, their weights, and remarks."""
    remarks = [
        f"Left out {count(len(rows), 'row')} with no {name!r}, starting at row {rows[0]}."
        for name, absent in lacking.items()
        if len(rows := table.rows[absent])
    ]
    if len(rows := np.flatnonzero(~np.any(list(lacking.values()), axis=0))) < 2:
        raise InputError(f"{table.source} has too few rows with a value in {listing(lacking)}.")
    weights = None if weight is None else read_weights(weight, rows)
    return rows, None if weights is None else weights / weights.mean(), remarks  # trees feel scale


@dataclass(frozen=True, eq=False)
class FeatureChoice:
    """Every column's role: a feature, one that the user gave it, or a reason for none."""

    table: Table
    rows: IndexArray
    features: list[Feature]
    roles: Mapping[str, str]
    left_out: dict[str, str]
    cluster: str | None = None

    @property
    def kinds(self) -> dict[str, type[Feature]]:
        return {self.table[feature.column].name: type(feature) for feature in self.features}

    @property
    def free_text(self) -> list[str]:
        return [name for name, reason in self.left_out.items() if reason == FREE_TEXT]

    def learn(
        self, rows: IndexArray, *, trees: bool = False, standardise: bool = True
    ) -> list[Feature]:
        style = "trees" if trees else "linear" if standardise else "raw"
        return [kind.learn(self.table[name], rows, style) for name, kind in self.kinds.items()]

    def frame(self) -> Any:
        return named_frame({self.table[name]: k for name, k in self.kinds.items()}, self.rows)

    def describe(self) -> list[str]:
        """What the table of roles does not say."""
        together = f"Rows with the same {self.cluster!r} stay together (see --cluster)."
        return [together] * bool(self.cluster) + [
            f"Took {listing(f'{code:.15g}' for code in codes)} in {feature.column!r} for a missing "
            "value (--as-number makes it a quantity)."
            for feature in self.features
            if (codes := getattr(feature, "codes", None))
        ]

    def show(self, console: Console, remarks: list[str]) -> None:
        lines = list(self._lines())
        is_brief = len(self.table.names) > _MAX_LINES and not console.is_dry_run
        console.say(format_table(_role_table(lines, is_brief=is_brief).rows, words=(0, 1)) + "\n")
        console.tell(remarks)
        values = {"n_rows": len(self.rows), "left_out": self.left_out}
        values["features"] = {name: kind.kind for name, kind in self.kinds.items()}
        values["columns"] = [{"column": c, "role": r, "missing": n} for c, r, n in lines]
        console.keep_readings(_role_table(lines), remarks, values)

    def _lines(self) -> Iterable[tuple[str, str, int]]:
        features = {self.table[feature.column]: feature for feature in self.features}
        for column in self.table:
            reason = self.left_out.get(name := column.name, "is not among the features")
            role = self.roles.get(name) or f"left out: {reason.removeprefix('is ')}"
            if feature := features.get(column):
                column, role = column.under(feature.convention), f"feature: {feature.kind}"
            codes = getattr(feature, "codes", None)
            missing = column.is_blank | (np.isin(column.numbers(), codes) if codes else False)
            yield name, role, 0 if column.is_flag and column.has_ticks else int(missing.sum())


def _role_table(lines: list[tuple[str, str, int]], *, is_brief: bool = False) -> TextTable:
    merged: dict[tuple[str, str], dict[str, int]] = {}
    for name, role, n_missing in lines:
        merged.setdefault(("" if is_brief else name, role), {})[name] = n_missing
    body = [[_shorten(*n), role, f"{sum(n.values()):,}"] for (_, role), n in merged.items()]
    return TextTable([["Column", "Role", "Missing"], *body], words=(0, 1))


def _shorten(*names: str) -> str:
    text = ", ".join(names[:3])
    text = text if len(text) <= 48 else f"{text[:24]}...{text[-21:]}"
    return text + f" and {len(names) - 3:,} more" * (len(names) > 3)


def choose_features(
    table: Table,
    rows: IndexArray,
    args: argparse.Namespace,
    *,
    roles: Mapping[str, str],
    left_out: Mapping[str, str] | None = None,
    needed: bool | None = True,
) -> FeatureChoice:
    """Apply the options of `add_feature_options` to the columns that have no other role.

    If `needed` is False there are no features, and if it is None there may be none.
    """
    for name in (table[name].name for name in args.features if name in table):
        if name in roles:
            raise InputError(f"{name!r} is {roles[name]}, so it cannot be a feature as well.")
    named = table.select([*args.features, *args.as_category, *args.as_number])
    own = {table[n].name: f"is the {k}" for k in ("cluster", "time") if (n := vars(args).get(k))}
    taken = {*roles, *(column.name for column in named)}
    reasons = {name: why for name, why in (own | dict(left_out or {})).items() if name not in taken}
    barred = {*roles, *reasons, *(column.name for column in table.select(args.exclude))}
    target = next((table[name] for name, role in roles.items() if role == TARGET), None)
    features = []
    candidates = () if needed is False else named if args.features else table
    for column in (column for column in candidates if column.name not in barred):
        role = decide_role(column, rows, named=bool(args.features), target=target)
        if role in KINDS:
            features.append(KINDS[role].learn(column, rows, "linear"))
        else:
            reasons[column.name] = role
    if needed and not features:
        causes = "; ".join([f"{name!r} {why}" for name, why in reasons.items()][:8])
        raise InputError(
            f"{table.source} has no column left for features: {causes or 'all are taken'}. Name "
            "some with --features or --as-category."
        )
    if (cluster := getattr(args, "cluster", "")) is None:
        used = {*roles, *(feature.column for feature in features)}
        ids = [
            c for c in table if c.name not in used and (reasons.get(c.name) == ID_LIKE or is_id(c))
        ]
        cluster = _coarsest([*ids, *table.select(filter(None, [args.id]))])
    return FeatureChoice(
        table, rows, features, roles, reasons, table[cluster].name if cluster else None
    )


def _coarsest(ids: list[Column]) -> str | None:
    """Of the ids that repeat. One with few values is rather a site's."""
    cells = {column.name: column.ids()[~column.is_blank] for column in ids}
    sizes = {
        name: n for name, known in cells.items() if MANY <= (n := len(set(known))) < len(known)
    }
    return min(sizes, key=sizes.__getitem__, default=None)
