"""``uvdro compare``: whether robust training helps on a table, and the model to use."""

import argparse
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from joblib import cpu_count

from uvdro import compare, save
from uvdro._cli.console import Console
from uvdro._cli.files import read_file
from uvdro._cli.model_options import make_trees
from uvdro._cli.notes import add_annotation_options
from uvdro._cli.outputs import MODEL, REPORT, add_output
from uvdro._cli.parser import COLUMNS, Commands, add_command, add_seed, given_options, whole_number
from uvdro._cli.problem import (
    TableProblem,
    add_table_options,
    read_clusters,
    read_held_out,
    read_problem,
)
from uvdro._compare import baselines
from uvdro._compare.arguments import WithTextOptions
from uvdro._io.features import Feature, encode_features
from uvdro._io.tables import Table
from uvdro._results.result import summary_of
from uvdro._utils.messages import InputError, count
from uvdro._utils.typing import IndexArray

_PARALLEL_ROWS = 5_000  # on fewer, starting the workers costs more than they save


def register(commands: Commands) -> None:
    example = "uvdro compare train.csv --target price --category room --output model.json"
    parser = add_command(commands, "compare", run, example=example)
    add_table_options(parser)
    add_annotation_options(parser, default_embedder="MiniLM for --shift, else none")
    parser.add_argument(
        "--model", choices=["linear", "trees"], default="linear", help="trees are LightGBM's"
    )
    add_output(parser, "--output", MODEL, "save the recommended model")
    add_output(parser, "--report", REPORT, "write a page with plots")

    group = parser.add_advanced_group("naming the shift")
    group.add_argument(
        "--shift", action="append", metavar="WORDS", help="what might grow common; may be repeated"
    )
    group.add_argument(
        "--shift-share", type=float, nargs="+", metavar="SHARE", help="of rows today (default: 0.1)"
    )
    group.add_argument("--by-class", action="store_true", help="cross the groups with the class")

    group = parser.add_advanced_group("groups, test rows, folds and baselines")
    group.add_argument("--group", **COLUMNS, help="what to judge on (default: the annotations)")
    rows = group.add_mutually_exclusive_group()
    rows.add_argument("--test", type=Path, metavar="FILE", help="judge on these rows, not on folds")
    rows.add_argument("--folds", dest="cv", type=whole_number(2), metavar="N", help="(default: 5)")
    group.add_argument(
        "--baselines",
        nargs="*",
        choices=baselines.NAMES,
        metavar="NAME",
        help=f"any or none of {', '.join(baselines.NAMES)} (default: the first three)",
    )
    group.add_argument(
        "--n-jobs",
        type=whole_number(1),
        metavar="N",
        help=f"folds to run at once (default: one a core, from {_PARALLEL_ROWS:,} rows)",
    )
    add_seed(group, "draws the folds")

    group = parser.add_advanced_group("saving")
    group.add_argument(
        "--save", choices=["plain", "robust"], help="save this model, whatever the verdict"
    )


def run(args: argparse.Namespace, console: Console) -> dict[str, Any]:
    if args.save and not args.output:
        raise InputError("--save chooses the model for --output. Add --output.")
    if args.shift_share and not args.shift:
        raise InputError("--shift-share is the share of --shift. Add --shift.")
    table = read_file(args, [args.target, *args.text, *args.category, *args.numeric])
    # With --test the groups are that file's, and the training table need not have them.
    groups = table.select([name for name in args.group if name in table or not args.test])
    problem = read_problem(table, args, groups=groups)
    table, has_trees = problem.table, args.model == "trees"
    features = problem.choice.learn(problem.rows, trees=has_trees)
    design = encode_features(features, table, problem.rows)
    test, test_remarks = _read_test(problem, features, args) if args.test else (None, [])
    problem.choice.show(console, problem.remarks + design.describe() + test_remarks)
    if args.dry_run:
        return {}
    n_rows, n_inputs = design.X.shape
    is_long = n_rows >= _PARALLEL_ROWS
    console.announce(f"Comparing {n_rows:,} rows by {count(n_inputs, 'input')}.", is_long=is_long)

    start = time.perf_counter()
    result = compare(
        design.X,
        problem.y,
        WithTextOptions(problem.columns or None, problem.text_options),
        groups=None if args.test else _labels(table, args.group, problem.rows),
        clusters=problem.clusters,
        time=problem.times,
        estimator=make_trees(problem.task) if has_trees else None,
        annotation_metric=problem.metrics,
        sample_weight=problem.weights,
        task=problem.task,
        test=test,
        n_jobs=args.n_jobs or (min(cpu_count(), args.cv or 5) if is_long else 1),
        random_state=args.seed,
        verbose=None if console.shows_progress else False,
        **given_options(args, ["shift", "shift_share", "by_class", "embedder", "cv", "baselines"]),
    )
    seconds = time.perf_counter() - start
    title = f"Does robust training help to predict {problem.target}?"
    console.show(summary := replace(summary_of(result), title=title))

    saved = args.output and (args.save or result.recommended)
    if saved:
        model = result.models[saved].set_params(annotation_metric="auto")  # it names no columns now
        save(problem.as_model(model, features), args.output)
        console.say(f"Wrote {args.output}: the {saved} model, refitted on all {n_rows:,} rows.")
    console.report(summary)
    job = {"task": problem.task, "target": problem.target, "seconds": seconds, "saved": saved}
    return result.to_dict() | job


def _labels(table: Table, names: list[str], rows: IndexArray) -> Any:
    return np.column_stack([c.labels()[rows] for c in table.select(names)]) if names else None


def _read_test(
    problem: TableProblem, features: list[Feature], args: argparse.Namespace
) -> tuple[tuple[Any, ...], list[str]]:
    """Without --group, a test file that has the labels' columns filled in is judged on those."""
    table = read_file(args, [problem.target, *args.group], args.test)
    rows, y, weights, remarks = read_held_out(problem, table)
    design = encode_features(features, table, rows)
    names = [name for name, metric in problem.metrics.items() if metric == "categorical"]
    labels = [name for name in names if name in table and any(table[name].labels()[rows])]
    groups = _labels(table, args.group or labels, rows)
    clusters = read_clusters(table, problem.choice.cluster, rows)
    return (design.X, y, groups, weights, clusters), remarks + design.describe()
