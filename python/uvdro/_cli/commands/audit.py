"""``uvdro audit``: the gaps between groups, and the part of them that feature noise explains."""

import argparse
import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from uvdro import noise
from uvdro._cli.columns import (
    add_feature_options,
    assign_roles,
    choose_features,
    describe_file,
    usable_rows,
)
from uvdro._cli.console import Console
from uvdro._cli.parser import (
    COLUMNS,
    Commands,
    add_command,
    add_file,
    add_seed,
    check_outputs,
    read_file,
    whole_number,
)
from uvdro._io.tables import Column, Table
from uvdro._io.tables.cells import label_key, parse_number
from uvdro._io.tables.features import NumberFeature, encode_features
from uvdro._io.tables.limits import check_limit
from uvdro._reports.audit import write_audit_report
from uvdro._reports.page import require_plots
from uvdro._utils.optional import require
from uvdro._utils.typing import FloatArray, IndexArray
from uvdro._utils.wording import count, listing

_LONG_JOB = 10**10  # rows * inputs**2 * resamples


def register(commands: Commands) -> None:
    parser = add_command(
        commands,
        "audit",
        run,
        summary="split the gaps between groups into a part due to feature noise and the rest",
        example="uvdro audit students.csv --target grade --group sex --reliability exam=0.85",
    )
    add_file(parser)
    parser.add_argument("--target", required=True, metavar="COL", help="a number, or yes and no")
    parser.add_argument("--group", required=True, **COLUMNS, help="several give intersections")
    parser.add_argument("--report", type=Path, metavar="HTML", help="write a page with plots")
    add_feature_options(parser)

    group = parser.add_argument_group("noise (one kind; with none, a range of it is tried)")
    source = group.add_mutually_exclusive_group()
    settings: dict[str, Any] = {"nargs": "+", "action": "extend"}
    source.add_argument(
        "--reliability",
        **settings,
        metavar="[COL=]R",
        help="the share of variance that is signal, for all number features or for one",
    )
    source.add_argument(
        "--noise-variance", **settings, metavar="[COL=]V", help="in the column's units, squared"
    )
    source.add_argument(
        "--repeat", **settings, metavar="COL=AGAIN", help="a column that measures COL once more"
    )
    group.add_argument(
        "--max-noise-share", type=float, metavar="S", help="clip noise that the data contradict"
    )

    group = parser.add_argument_group("intervals")
    group.add_argument("--pair", nargs=2, metavar=("A", "B"), help="explain the gap B minus A")
    group.add_argument(
        "--n-resamples", type=whole_number(1), default=1000, metavar="N", help="(default: 1000)"
    )
    group.add_argument(
        "--confidence-level", type=float, default=0.95, metavar="P", help="(default: 0.95)"
    )
    add_seed(group, "draws the resamples")


def run(args: argparse.Namespace, console: Console) -> dict[str, Any]:
    check_outputs([args.report], inputs=[args.file])
    if args.report:
        require_plots()
    pandas = require("pandas", extra="cli", purpose="uvdro audit")
    table = read_file(args, [args.target, *args.group])
    target, group_columns = table[args.target], table.select(args.group)
    repeats = [_repeat(table, setting) for setting in args.repeat or ()]
    roles = assign_roles(
        {"the target": [target], "a group": group_columns, "a repeat": [c for _, c in repeats]}
    )
    y = _outcomes(target)
    labels = {column.name: column.labels() for column in group_columns}
    lacking = {target.name: np.isnan(y)} | {k: pandas.isna(v) for k, v in labels.items()}
    rows, skipped = usable_rows(table, lacking)
    groups = [" & ".join(row) for row in zip(*(v[rows] for v in labels.values()), strict=True)]
    check_limit(f"{table.source}, grouped by {listing(labels)},", len(set(groups)), "groups")

    choice = choose_features(table, rows, args, roles=roles)
    features = [  # in the file's own units, in which the noise is given
        replace(feature, center=0.0, scale=1.0) if isinstance(feature, NumberFeature) else feature
        for feature in choice.learn(rows)
    ]
    numbers = [feature.column for feature in features if isinstance(feature, NumberFeature)]
    design = encode_features(features, table, rows)
    remarks = describe_file(table) + skipped + choice.describe() + design.remarks
    console.tell(remarks)
    console.announce(
        f"Auditing {count(len(rows), 'row')} by {count(len(design.names), 'input')}.",
        is_long=len(rows) * len(design.names) ** 2 * args.n_resamples > _LONG_JOB,
    )

    result = noise.audit(
        pandas.DataFrame(design.X, columns=design.names),
        y[rows],
        groups,
        reliability=_by_feature(args.reliability, "--reliability", table, numbers),
        noise_covariance=_by_feature(args.noise_variance, "--noise-variance", table, numbers),
        repeats=[pandas.DataFrame(t) for t in _repeat_tables(repeats, rows, numbers)] or None,
        pair=args.pair and (_find_group(args.pair[0], groups), _find_group(args.pair[1], groups)),
        max_noise_share=args.max_noise_share,
        n_resamples=args.n_resamples,
        confidence_level=args.confidence_level,
        random_state=args.seed,
    )
    console.say(f"\n{result}")
    if args.report:
        title = f"Gaps in predicting {target.name}, by {' and '.join(labels)}"
        write_audit_report(args.report, result, title, remarks)
        console.say(f"\nWrote {args.report}.")
    return {
        "n_rows": len(rows),
        **result.to_dict(),
        "left_out": choice.left_out,
        "remarks": remarks,
    }


def _outcomes(target: Column) -> FloatArray:
    if target.is_flag:
        return target.flags(blank_is_no=target.has_ticks)
    return target.numbers("The audit needs a target of numbers, or of yes and no.")


def _find_group(name: str, groups: Sequence[str]) -> str:
    return next((group for group in set(groups) if label_key(group) == label_key(name)), name)


def _number_feature(column: Column, numbers: Sequence[str], option: str) -> str:
    if column.name not in numbers:
        raise ValueError(
            f"{option} names {column.name!r}, but only features read as numbers can have noise. "
            f"They are {listing(numbers) or 'none of the columns'}."
        )
    return column.name


def _by_feature(
    settings: Sequence[str] | None, option: str, table: Table, numbers: Sequence[str]
) -> dict[str, float] | None:
    """Read settings such as "0.9 exam=0.8", in which a named column overrides the rest."""
    if settings is None:
        return None
    values: dict[str, float] = {}
    for setting in sorted(settings, key=lambda setting: "=" in setting):
        name, _, text = setting.rpartition("=")
        if math.isnan(value := parse_number(text, "," if "," in text else ".")):
            raise ValueError(f"{option} {setting!r} is neither a number nor COLUMN=NUMBER.")
        names = (
            [_number_feature(c, numbers, option) for c in table.select([name])] if name else numbers
        )
        values |= dict.fromkeys(names, value)
    return values


def _repeat(table: Table, setting: str) -> tuple[Column, Column]:
    feature, equals, again = setting.partition("=")
    if not equals:
        raise ValueError(f"--repeat {setting!r} must name two columns, as in exam=exam_retake.")
    return table[feature], table[again]


def _repeat_tables(
    repeats: Sequence[tuple[Column, Column]], rows: IndexArray, numbers: Sequence[str]
) -> list[dict[str, FloatArray]]:
    """The first repeat of every feature, then the second, and so on."""
    tables: list[dict[str, FloatArray]] = []
    for feature, again in repeats:
        name = _number_feature(feature, numbers, "--repeat")
        if all(name in table for table in tables):
            tables.append({})
        # A filled-in value differs from its repeat by more than noise.
        values = np.where(feature.missing, np.nan, again.numbers())
        next(table for table in tables if name not in table)[name] = values[rows]
    return tables
