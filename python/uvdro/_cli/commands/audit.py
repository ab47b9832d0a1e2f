"""``uvdro audit``: the gaps between groups, and the part of them that feature noise explains."""

import argparse
from collections import defaultdict
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn import ensemble

from uvdro import noise
from uvdro._cli import columns
from uvdro._cli import parser as options
from uvdro._cli.console import Console
from uvdro._cli.files import add_file, read_file
from uvdro._cli.outputs import REPORT, add_output
from uvdro._cli.parser import COLUMNS, whole_number
from uvdro._cli.predictions import AuditTarget, read_audit_target, read_audited
from uvdro._cli.problem import TASKS
from uvdro._held_out.linear import LogisticRegression
from uvdro._inputs.groups import spell
from uvdro._inputs.targets import MAX_INTEGER_CLASSES
from uvdro._io.features import encode_features
from uvdro._io.features.matrix import as_frame
from uvdro._io.features.outcomes import read_quantity
from uvdro._io.tables import Column, Table
from uvdro._io.tables.cells import parse_number
from uvdro._io.tables.limits import check_limit
from uvdro._results import Result
from uvdro._results.result import summary_of
from uvdro._utils.messages import InputError, count, listing
from uvdro._utils.typing import IndexArray

_LONG_JOB, _REFITS = 10**10, 10**5  # in multiplications; the second is for each cell
_OF_A_MODEL = ["max_noise_share", "n_half_samples", "n_jobs"]
_NEED_A_MODEL = ["reliability", "noise_variance", "repeat", "features", *_OF_A_MODEL]
_TREES = {"max_iter": 50, "learning_rate": 0.15, "max_depth": 4, "early_stopping": False}


def register(commands: options.Commands) -> None:
    example = "uvdro audit loans.csv --target repaid --group sex age --predictions approved"
    parser = options.add_command(commands, "audit", run, example=example)
    add_file(parser)
    parser.add_argument("--group", required=True, **COLUMNS, help="each alone, and all crossed")
    parser.add_argument("--target", metavar="COL", help="the outcome, which may have gaps")
    parser.add_argument("--positive", metavar="WORD", help="the target's value that counts as yes")
    add_output(parser, "--report", REPORT, "write a page with plots")
    group = parser.add_argument_group("what to audit")
    subject = group.add_mutually_exclusive_group()
    subject.add_argument("--predictions", metavar="COL", help="your decisions, scores or numbers")
    models = ["linear", "logistic", "trees"]
    subject.add_argument("--model", choices=models, help="(logistic, or linear for a quantity)")
    group.add_argument("--threshold", type=float, metavar="T", help="the lowest score that is yes")
    many: dict[str, Any] = {"nargs": "+", "action": "extend"}
    group.add_argument("--reliability", **many, metavar="[COL=]R", help="signal / total variance")
    columns.add_feature_options(parser)

    group = parser.add_advanced_group("other ways to state noise")
    group.add_argument("--noise-variance", **many, metavar="[COL=]V", help="in the column's units")
    group.add_argument("--repeat", **many, metavar="COL=AGAIN", help="a second measurement of COL")
    group.add_argument("--max-noise-share", type=float, metavar="S", help="clip the noise to this")
    group = parser.add_advanced_group("outcomes, weights and intervals")
    group.add_argument("--task", choices=TASKS, help="of the target")
    group.add_argument("--selected", metavar="WORD", help="the value of --predictions that is yes")
    group.add_argument("--pair", nargs=2, metavar=("A", "B"), help="report on B against A")
    group.add_argument("--weight", metavar="COL", help="each row's sampling weight")
    group.add_argument("--confidence-level", type=float, default=0.95, metavar="P", help="(0.95)")
    group.add_argument("--n-resamples", type=whole_number(1), default=1000, help="(1000)")
    group.add_argument("--n-half-samples", type=whole_number(4), help="for refitted models (20)")
    group.add_argument("--n-jobs", type=int, metavar="N", help="processes for the refits")
    options.add_seed(group, "draws the resamples and the added noise")


def run(args: argparse.Namespace, console: Console) -> dict[str, Any]:
    if not (args.target or args.predictions):
        raise InputError("Name the outcome with --target, or the decisions with --predictions.")
    for name in _NEED_A_MODEL if args.predictions else ["selected"]:
        if getattr(args, name) not in (None, []):
            purpose = "a model that the audit fits, not " * bool(args.predictions) + "--predictions"
            raise InputError(f"{options.option_name(name)} is for {purpose}. Leave it out.")
    table = read_file(args, [args.target, *args.group, args.weight, args.predictions])
    table, _, remarks = columns.drop_weightless(table, args.weight)
    named = {columns.TARGET: args.target, "the weight": args.weight}
    named["the predictions"] = args.predictions
    by, repeats = table.select(args.group), [_repeat(table, text) for text in args.repeat or ()]
    roles = {role: [table[name]] for role, name in named.items() if name}
    roles |= {"a group": by, "a repeat": [again for _, again in repeats]}
    groups = {column.name: _group_labels(column) for column in by}
    lacking = np.all([labels == np.array(None) for labels in groups.values()], axis=0)
    weight = table[args.weight] if args.weight else None
    rows, weights, skipped = columns.counted_rows(table, {" or ".join(groups): lacking}, weight)
    taken = columns.assign_roles(roles)
    choice = columns.choose_features(table, rows, args, roles=taken, needed=not args.predictions)
    target = read_audit_target(table[args.target], args) if args.target else AuditTarget(None)
    remarks += [*skipped, *target.remarks, *choice.describe()]
    choice.show(console, remarks)
    if args.dry_run:
        return {"positive": target.yes}

    shared = {"groups": {name: labels[rows] for name, labels in groups.items()}, "pair": args.pair}
    shared |= {"sample_weight": weights, "confidence_level": args.confidence_level}
    if args.predictions:
        result = _audit_predictions(table[args.predictions], rows, target, args, shared)
    else:
        result = _audit_model(choice, target, args, shared, console)
    subject = f"predicting {args.target}" if args.target else args.predictions
    subject += f" = {target.yes}" if target.yes else ""
    summary = replace(summary_of(result), title=f"Gaps by {' and '.join(groups)} in {subject}")
    console.show(summary)
    console.report(summary)
    found = _spell_labels(result.to_dict())
    found = {"decisions": found} if isinstance(result, noise.DecisionGaps) else found
    return {"positive": target.yes, **found}


def _group_labels(column: Column) -> Any:
    """Text, or many numbers as numbers, which the audit may cut into ranges."""
    labels = column.labels()
    n_labels = len(set(labels) - {None})
    if column.is_numeric and column.forced != "category" and n_labels > MAX_INTEGER_CLASSES:
        values = read_quantity(column, "If these are codes, pass --as-category.")
        return np.where(np.isnan(values), np.array(None), values)
    check_limit(str(column), n_labels, "groups")
    return labels


def _spell_labels(value: Any, key: str = "") -> Any:
    """The command's JSON has every group as text, such as "F & east"."""
    if isinstance(value, dict):
        return {name: _spell_labels(entry, name) for name, entry in value.items()}
    if key == "group":
        return spell(tuple(value) if isinstance(value, list) else value)
    inner = "group" if key.endswith(("pair", "groups")) else ""
    return [_spell_labels(entry, inner) for entry in value] if isinstance(value, list) else value


def _audit_predictions(
    column: Column, rows: IndexArray, target: AuditTarget, args: argparse.Namespace, shared: Any
) -> Result:
    predictions = as_frame({column.name: read_audited(column, target, args)[rows]})[column.name]
    y, yes = None if target.values is None else target.values[rows], target.yes
    if y is not None and yes is None:
        if args.threshold is None:
            draws = {"n_resamples": args.n_resamples, "random_state": args.seed}
            return noise.error_gaps(y, predictions, **draws, **shared)
        yes = f"{args.threshold:g} or more"
        y = np.where(np.isnan(y), np.array(None), np.where(y >= args.threshold, yes, "less"))
    return noise.decision_gaps(y, predictions, pos_label=yes, threshold=args.threshold, **shared)


def _audit_model(
    choice: columns.FeatureChoice, target: AuditTarget, args: Any, shared: Any, console: Console
) -> Result:
    table, rows, y = choice.table, choice.rows, np.asarray(target.values)[choice.rows]
    is_native = args.model == "trees" and not args.repeat  # blanks and categories, as they are
    features = choice.learn(rows, trees=is_native, standardise=False)  # in the noise's own units
    numbers = {feature.column: feature for feature in features if feature.kind == "number"}
    console.tell((design := encode_features(features, table, rows)).describe())
    estimator = None  # for least squares
    if target.yes is not None:
        y = np.where(y.astype(bool) & (y != target.yes), f"not {target.yes}", y)
    if args.model == "trees":
        kind = "Classifier" if target.yes else "Regressor"
        estimator = getattr(ensemble, f"HistGradientBoosting{kind}")(**_TREES)
    elif target.yes and args.model != "linear":
        estimator = LogisticRegression()
    work = design.X.size * (design.X.shape[1] * args.n_resamples if estimator is None else _REFITS)
    job = f"Auditing {count(len(rows), 'row')} by {count(len(design.names), 'input')}."
    console.announce(job, is_long=work > _LONG_JOB)
    return noise.audit(
        as_frame(design.X).set_axis(design.names, axis=1),
        y,
        estimator=estimator,
        reliability=_by_feature(args.reliability, table, numbers),
        noise_covariance=_by_feature(args.noise_variance, table, numbers),
        repeats=_repeat_tables(args.repeat or (), table, rows, numbers) or None,
        random_state=args.seed,
        pos_label=target.yes,
        **options.given_options(args, ["threshold", "n_resamples", *_OF_A_MODEL]),
        **shared,
    )


def _noisy(column: Column, numbers: Any) -> str:
    if column.name not in numbers:
        raise InputError(
            f"Noise is stated for {column.name!r}, but only features read as numbers can have any. "
            f"They are {listing(numbers) or 'none of the columns'}."
        )
    return column.name


def _by_feature(settings: list[str] | None, table: Table, numbers: Any) -> dict[str, float] | None:
    """Read settings such as "0.9 exam=0.8", in which a named column overrides the rest."""
    values: dict[str, float] = {}
    for setting in sorted(settings or (), key=lambda setting: "=" in setting):
        name, _, text = setting.rpartition("=")
        if np.isnan(value := parse_number(text, "," if "," in text else ".")):
            raise InputError(f"The noise {setting!r} is neither a number nor COLUMN=NUMBER.")
        names = [_noisy(column, numbers) for column in table.select([name])] if name else numbers
        values |= dict.fromkeys(names, value)
    return values if settings else None


def _repeat(table: Table, setting: str) -> list[Column]:
    if "=" not in setting:
        raise InputError(f"--repeat {setting!r} must name two columns, as in exam=exam_retake.")
    return [table[name] for name in setting.split("=", 1)]


def _repeat_tables(settings: Any, table: Table, rows: IndexArray, numbers: Any) -> list[Any]:
    """The first repeat of every feature, then the second, and so on."""
    repeats = defaultdict(list)
    for feature, again in (_repeat(table, setting) for setting in settings):
        codes = numbers[_noisy(feature, numbers)].codes
        is_filled = feature.missing | np.isin(feature.numbers(), codes)  # so not a measurement
        repeats[feature.name].append(np.where(is_filled, np.nan, again.numbers())[rows])
    turns = range(max(map(len, repeats.values()), default=0))
    return [as_frame({k: v[t] for k, v in repeats.items() if t < len(v)}) for t in turns]
