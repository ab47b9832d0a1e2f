"""``uvdro audit``: the gaps between groups, and the part of them that feature noise explains."""

import argparse
import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from uvdro import noise
from uvdro._cli.columns import (
    add_feature_options,
    assign_roles,
    choose_features,
    counted_rows,
    drop_weightless,
)
from uvdro._cli.console import Console
from uvdro._cli.files import add_file, read_file
from uvdro._cli.outcomes import AuditTarget, read_audit_target, read_predictions
from uvdro._cli.outputs import (
    REPORT,
    add_force,
    check_outputs,
)
from uvdro._cli.parser import (
    COLUMNS,
    Commands,
    add_command,
    add_seed,
    given_options,
    option_name,
    whole_number,
)
from uvdro._io.tables import Column, Table
from uvdro._io.tables.cells import label_key, parse_number
from uvdro._io.tables.features import NumberFeature, encode_features
from uvdro._io.tables.limits import check_limit
from uvdro._reports.audit import write_audit_report, write_predictions_report
from uvdro._reports.page import require_plots
from uvdro._utils.optional import require
from uvdro._utils.typing import FloatArray, IndexArray
from uvdro._utils.wording import count, listing

_LONG_JOB = 10**10  # rows * inputs**2 * resamples
_LONG_REFITS = 10**5  # rows * inputs
_OF_A_MODEL = (
    "reliability",
    "noise_variance",
    "repeat",
    "max_noise_share",
    "pair",
    "features",
    "exclude",
    "as_category",
    "n_half_samples",
    "n_jobs",
)


class AuditedRows(NamedTuple):
    """The rows that have all that the audit needs. The lists and arrays have an entry for each."""

    table: Table
    rows: IndexArray
    target: AuditTarget
    groups: list[str]
    weights: FloatArray | None
    title: str
    remarks: list[str]

    @property
    def y(self) -> FloatArray:
        return self.target.values[self.rows]

    @property
    def labels(self) -> Any:
        return np.where(self.y, str(self.target.yes), f"not {self.target.yes}")


def register(commands: Commands) -> None:
    parser = add_command(
        commands,
        "audit",
        run,
        example="uvdro audit students.csv --target grade --group sex --reliability exam=0.85",
    )
    add_file(parser)
    parser.add_argument("--target", required=True, metavar="COL", help="a number, or two words")
    parser.add_argument("--positive", metavar="WORD", help="the target's value that counts as yes")
    parser.add_argument("--group", required=True, **COLUMNS, help="several give intersections")
    parser.add_argument("--report", type=Path, metavar="HTML", help="write a page with plots")
    parser.add_argument("--weight", metavar="COL", help="each row's sampling weight")
    add_force(parser)

    group = parser.add_argument_group("what to audit")
    subject = group.add_mutually_exclusive_group()
    subject.add_argument(
        "--model", choices=["linear", "logistic", "trees"], help="fitted to FILE (default: linear)"
    )
    subject.add_argument(
        "--predictions", metavar="COL", help="decisions, scores or numbers from your own model"
    )
    group.add_argument(
        "--threshold",
        type=float,
        metavar="T",
        help="the lowest score in --predictions that is a yes",
    )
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
    group.add_argument(
        "--n-half-samples",
        type=whole_number(4),
        metavar="N",
        help="for logistic and trees, in place of resamples (default: 20)",
    )
    group.add_argument("--n-jobs", type=int, metavar="N", help="processes for their refits")
    add_seed(group, "draws the resamples and the added noise")


def run(args: argparse.Namespace, console: Console) -> dict[str, Any]:
    check_outputs(args, [(args.report, REPORT)], inputs=[args.file])
    if args.report:
        require_plots()
    _refuse_idle_options(args)
    table = read_file(args, [args.target, *args.group, args.weight, args.predictions])
    table, _, read = drop_weightless(table, args.weight)
    group_columns = table.select(args.group)
    weight, predicted = (table[name] if name else None for name in (args.weight, args.predictions))
    repeats = [_repeat(table, setting) for setting in args.repeat or ()]
    roles = assign_roles(
        {
            "the target": [table[args.target]],
            "a group": group_columns,
            "a repeat": [again for _, again in repeats],
            "the weight": [weight] if weight else [],
            "the predictions": [predicted] if predicted else [],
        }
    )
    classify = args.model in ("logistic", "trees") or predicted is not None
    target = read_audit_target(table[args.target], args.positive, classify=classify)
    if target.yes is None and (args.model == "logistic" or args.threshold is not None):
        raise ValueError(
            f"{'--model logistic' if args.model else '--threshold'} is for a target of two values, "
            f"which {target.column} is not. Leave it out, or name the yes with --positive."
        )
    labels = {column.name: column.labels() for column in group_columns}
    lacking = {target.column.name: np.isnan(target.values)}
    lacking |= {name: np.array([c is None for c in cells]) for name, cells in labels.items()}
    if predicted:
        predictions = read_predictions(predicted, target, as_scores=args.threshold is not None)
        lacking[predicted.name] = np.isnan(predictions)
    rows, weights, skipped = counted_rows(table, lacking, weight)
    groups = [" & ".join(row) for row in zip(*(v[rows] for v in labels.values()), strict=True)]
    check_limit(f"{table.source}, grouped by {listing(labels)},", len(set(groups)), "groups")
    data = AuditedRows(
        table,
        rows,
        target,
        groups,
        None if weights is None else weights / weights.mean(),  # a penalty feels their scale
        f"Gaps in predicting {target.column.name}, by {' and '.join(labels)}",
        [*read, *skipped, *target.remarks],
    )
    if predicted:
        result = _audit_predictions(data, predictions[rows], args, console)
    else:
        result = _audit_model(data, repeats, roles, args, console)
    if args.report:
        console.say(f"\nWrote {args.report}.")
    return {"n_rows": len(rows), "positive": target.yes, **result}


def _refuse_idle_options(args: argparse.Namespace) -> None:
    idle = {"threshold": "--predictions"}
    if args.predictions:
        idle = dict.fromkeys(_OF_A_MODEL, "a model that the audit fits, not --predictions")
    elif args.model in (None, "linear"):
        idle |= dict.fromkeys(("n_half_samples", "n_jobs"), "--model logistic or trees")
    for name, purpose in idle.items():
        if getattr(args, name) not in (None, []):
            raise ValueError(f"{option_name(name)} is for {purpose}. Leave it out.")


def _audit_predictions(
    data: AuditedRows, predictions: FloatArray, args: argparse.Namespace, console: Console
) -> dict[str, Any]:
    console.tell(data.remarks)
    shared = {"sample_weight": data.weights, "confidence_level": args.confidence_level}
    results: dict[str, noise.DecisionGaps | noise.GroupGaps] = {}
    if data.target.yes is None:
        shared |= {"n_resamples": args.n_resamples, "random_state": args.seed}
        for name, power in {"residual": 1, "squared_error": 2}.items():
            results[name] = noise.group_gaps((data.y - predictions) ** power, data.groups, **shared)
            console.say(f"\n{name.replace('_', ' ').capitalize()}\n{results[name]}")
    else:
        shared |= {"pos_label": data.target.yes, "threshold": args.threshold}
        results["decisions"] = noise.decision_gaps(data.labels, predictions, data.groups, **shared)
        console.say(f"\n{results['decisions']}")
    if args.report:
        write_predictions_report(args.report, results, data.title, data.remarks)
    return {name: result.to_dict() for name, result in results.items()} | {"remarks": data.remarks}


def _audit_model(
    data: AuditedRows,
    repeats: Sequence[tuple[Column, Column]],
    roles: dict[str, str],
    args: argparse.Namespace,
    console: Console,
) -> dict[str, Any]:
    pandas = require("pandas", extra="cli", purpose="uvdro audit")
    table, rows, groups = data.table, data.rows, data.groups
    choice = choose_features(table, rows, args, roles=roles)
    features = [  # in the file's own units, in which the noise is given
        replace(feature, center=0.0, scale=1.0) if isinstance(feature, NumberFeature) else feature
        for feature in choice.learn(rows)
    ]
    numbers = [feature.column for feature in features if isinstance(feature, NumberFeature)]
    design = encode_features(features, table, rows)
    remarks = data.remarks + choice.describe() + design.remarks
    console.tell(remarks)
    estimator = _estimator(args.model, classifies=data.target.yes is not None)
    size = len(rows) * len(design.names)
    console.announce(
        f"Auditing {count(len(rows), 'row')} by {count(len(design.names), 'input')}.",
        is_long=size * len(design.names) * args.n_resamples > _LONG_JOB
        or (estimator is not None and size > _LONG_REFITS),
    )

    pos_label = None if estimator is None else data.target.yes
    result = noise.audit(
        pandas.DataFrame(design.X, columns=design.names),
        data.y if pos_label is None else data.labels,
        groups,
        estimator=estimator,
        reliability=_by_feature(args.reliability, "--reliability", table, numbers),
        noise_covariance=_by_feature(args.noise_variance, "--noise-variance", table, numbers),
        repeats=[pandas.DataFrame(t) for t in _repeat_tables(repeats, rows, numbers)] or None,
        sample_weight=data.weights,
        pair=args.pair and (_find_group(args.pair[0], groups), _find_group(args.pair[1], groups)),
        max_noise_share=args.max_noise_share,
        n_resamples=args.n_resamples,
        confidence_level=args.confidence_level,
        random_state=args.seed,
        pos_label=pos_label,
        **given_options(args, ["n_half_samples", "n_jobs"]),
    )
    console.say(f"\n{result}")
    if args.report:
        write_audit_report(args.report, result, data.title, remarks)
    return {**result.to_dict(), "left_out": choice.left_out, "remarks": remarks}


def _estimator(model: str | None, *, classifies: bool) -> Any:
    """The estimator to refit; None for least squares, whose audit has a closed form."""
    if model == "logistic":
        return make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
    if model == "trees":
        from sklearn import ensemble  # slow to import, and only this option needs it

        booster = (
            ensemble.HistGradientBoostingClassifier
            if classifies
            else ensemble.HistGradientBoostingRegressor
        )
        return booster(max_iter=50, learning_rate=0.15, max_depth=4, early_stopping=False)
    return None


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
