"""``uvdro fit``: from a table with annotations to a saved, certified model."""

import argparse
import time
import warnings
from contextlib import suppress
from dataclasses import replace
from typing import Any

from uvdro import EncodedAnnotations, save
from uvdro._cli.console import Console
from uvdro._cli.files import read_file
from uvdro._cli.fit_report import SETTINGS, describe_certificate, summarize_fit
from uvdro._cli.holdout import fit_rows, measure_holdout
from uvdro._cli.model_options import add_model_options, make_estimator
from uvdro._cli.notes import add_annotation_options
from uvdro._cli.outputs import MODEL, REPORT, add_output
from uvdro._cli.parser import Commands, add_command, add_seed
from uvdro._cli.problem import TableProblem, add_table_options, read_problem
from uvdro._held_out.copies import find_clusters
from uvdro._held_out.folds import split_share
from uvdro._inputs import Rows, read_rows
from uvdro._io.features import encode_features
from uvdro._results import Section, Summary
from uvdro._utils.messages import OutlierWarning, count
from uvdro._utils.validation import make_rng

_MIN_HELD_ROWS = 10
_LONG_JOB_ROWS = 5_000
_RESULTS = ("objective", "duality_gap", "converged", "classes", "n_unannotated")


def register(commands: Commands) -> None:
    example = "uvdro fit data.csv --target outcome --text notes --output model.json"
    parser = add_command(commands, "fit", run, example=example)
    add_table_options(parser)
    add_annotation_options(parser, default_embedder="n-gram TF-IDF")
    add_output(parser, "--output", MODEL, "the model", required=True)
    add_output(parser, "--report", REPORT, "write a page with plots")
    group = parser.add_advanced_group("measuring")
    purpose = "rows on which to measure it beside ERM; 0 skips that (default: 0.2)"
    group.add_argument("--holdout", type=_share, default=0.2, metavar="SHARE", help=purpose)
    add_seed(group, "draws those rows")
    add_model_options(parser)


def _share(text: str) -> float:
    with suppress(ValueError):
        if 0 <= (share := float(text)) <= 0.9:
            return share
    raise argparse.ArgumentTypeError(f"{text!r} is not a share from 0 to 0.9")


def run(args: argparse.Namespace, console: Console) -> dict[str, Any]:
    file = read_file(args, [args.target, *args.text, *args.category, *args.numeric])
    problem = read_problem(file, args)
    table, choice = problem.table, problem.choice
    design = encode_features(choice.features, table, problem.rows)
    fitted = make_estimator(problem.task, args, verbose=console.shows_progress)
    together: dict[str, Any] = {"clusters": problem.clusters, "time": problem.times}
    rows = read_rows(
        design.X, problem.y, sample_weight=problem.weights, task=problem.task, **together
    )
    train, held = split_share(args.holdout, rows, find_clusters(rows), make_rng(args.seed))
    is_measured = min(len(train), len(held)) >= _MIN_HELD_ROWS
    remarks = problem.remarks + design.describe()
    if args.holdout and not is_measured:
        remarks.append("Skipped the comparison with ERM: too few rows would be held out.")
    choice.show(console, remarks)
    result = {"task": problem.task, "target": problem.target}
    if args.dry_run:
        return result

    job = f"The job is to fit {count(len(rows), 'row')} by {count(len(design.names), 'input')}."
    console.announce(job, is_long=args.tune or len(rows) > _LONG_JOB_ROWS)
    start, holdout, sections = time.perf_counter(), None, list[Section]()
    if problem.columns:  # embedded once, for every fit
        options = {"annotation_metric": problem.metrics, **problem.text_options}
        notes = EncodedAnnotations(problem.columns, sample_weight=problem.weights, **options)
        rows = replace(rows, annotations=notes)
    if is_measured:  # the encoding, too, is learnt without those rows
        X = encode_features(choice.learn(problem.rows[train]), table, problem.rows).X
        holdout, *sections = measure_holdout(fitted, replace(rows, X=X), (train, held))
        console.show(Summary("", [], sections))
    _fit(fitted, rows, problem)
    estimator = fitted.best_estimator_ if args.tune else fitted
    estimator.set_params(verbose=0, **problem.text_options)  # as the file records them
    seconds = time.perf_counter() - start
    save(model := problem.as_model(estimator, choice.features), args.output)
    wrote = f"Wrote {args.output} after {seconds:.1f} s."
    console.tell([*describe_certificate(estimator), wrote])
    if args.report:
        console.report(summarize_fit(fitted, model, table.take(problem.rows), sections))
    return result | {
        **{name: getattr(estimator, f"{name}_", None) for name in _RESULTS},
        "settings": {name: getattr(estimator, name) for name in SETTINGS},
        "annotations": {v.name: v.kind for v in estimator.annotation_variables_},
        "n_rows_without_target": len(table) - len(rows),
        "filled": design.filled,
        "holdout": holdout,
        "seconds": seconds,
    }


def _fit(estimator: Any, rows: Rows, problem: TableProblem) -> None:
    """Fit on all rows. A warning about one of them gives its number in the file."""
    with warnings.catch_warnings(record=True) as caught:
        fit_rows(estimator, rows)
    for message in (warning.message for warning in caught):
        if isinstance(message, OutlierWarning):
            _, row, rest = message.text.split(" ", 2)
            message = OutlierWarning(f"Row {problem.table.rows[problem.rows[int(row)]]} {rest}")
        warnings.warn(message, stacklevel=1)
