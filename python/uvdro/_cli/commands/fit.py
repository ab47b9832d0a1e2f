"""``uvdro fit``: from a table with annotations to a saved, certified model."""

import argparse
import math
import time
import warnings
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from uvdro import save
from uvdro._cli.console import Console
from uvdro._cli.files import read_file
from uvdro._cli.fit_report import describe_certificate, main_settings, summarize_fit
from uvdro._cli.holdout import erm_twin, measure_holdout
from uvdro._cli.model_options import add_model_options, count_fits, make_estimator
from uvdro._cli.options import add_problem_options
from uvdro._cli.outputs import (
    MODEL,
    REPORT,
    add_force,
    check_outputs,
    write_report,
)
from uvdro._cli.parser import Commands, add_command, add_seed, given_options
from uvdro._cli.problem import TEXT_OPTIONS, TableProblem, read_problem
from uvdro._held_out.copies import find_clusters
from uvdro._held_out.folds import draw_share
from uvdro._inputs import read_rows
from uvdro._io.features import encode_features
from uvdro._results import Summary
from uvdro._results.render import as_text
from uvdro._utils.messages import OutlierWarning
from uvdro._utils.typing import FloatArray
from uvdro._utils.wording import count

_MIN_HELD_ROWS = 10
_LONG_JOB_ROWS = 5_000
_LONG_JOB_CELLS = 1_000_000


def register(commands: Commands) -> None:
    parser = add_command(
        commands,
        "fit",
        run,
        example="uvdro fit data.csv --target outcome --text notes --output model.json",
    )
    add_problem_options(parser, default_embedder="n-gram TF-IDF")
    parser.add_argument("--output", type=Path, required=True, metavar="JSON", help="the model")
    parser.add_argument("--report", type=Path, metavar="HTML", help="write a page with plots")
    add_force(parser)
    group = parser.add_advanced_group("measuring")
    group.add_argument(
        "--holdout",
        type=_share,
        default=0.2,
        metavar="SHARE",
        help="rows on which to measure it beside ERM; 0 skips that (default: 0.2)",
    )
    add_seed(group, "draws the held-out rows and the folds")
    add_model_options(parser)


def _share(text: str) -> float:
    try:
        if 0 <= (share := float(text)) <= 0.9:
            return share
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not a share from 0 to 0.9")


def run(args: argparse.Namespace, console: Console) -> dict[str, Any]:
    check_outputs(
        args, [(args.output, MODEL), (args.report, REPORT)], inputs=[args.file, *(args.notes or ())]
    )
    table = read_file(args, [args.target, *args.text, *args.category, *args.numeric])
    problem = read_problem(table, args)
    table = problem.table
    features = problem.choice.learn(problem.rows)
    design = encode_features(features, table, problem.rows)
    fitted = make_estimator(problem, args, verbose=console.shows_progress)
    rows = read_rows(
        design.X,
        problem.y,
        annotations=problem.annotations,
        sample_weight=problem.weights,
        clusters=problem.clusters,
        time=problem.times,
        task=problem.task,
    )
    present, rng = rows.weighted(), np.random.default_rng(args.seed)
    held = present.positions[draw_share(args.holdout, present, find_clusters(present), rng)]
    if problem.times is not None:  # the latest rows
        held = np.flatnonzero(problem.times > np.quantile(problem.times, 1 - args.holdout))
    is_measured, remarks = len(held) >= _MIN_HELD_ROWS, problem.remarks + design.remarks
    if args.holdout and not is_measured:
        remarks.append(
            f"Skipped the comparison with ERM: under {_MIN_HELD_ROWS} rows would be held out."
        )
    problem.choice.show(console, remarks)
    if args.dry_run:
        return problem.choice.to_dict() | {"task": problem.task, "remarks": remarks}

    n_rows, n_inputs = design.X.shape
    n_fits = sum(map(count_fits, [erm_twin(fitted), fitted, fitted] if is_measured else [fitted]))
    console.announce(
        f"The job is {count(n_fits, 'fit')} on up to {count(n_rows, 'row')} by "
        f"{count(n_inputs, 'input')}, with {math.comb(n_rows, 2):,} pairs of rows to check.",
        is_long=args.tune or n_rows > _LONG_JOB_ROWS or design.X.size > _LONG_JOB_CELLS,
    )
    start = time.perf_counter()
    holdout = None
    if is_measured:  # the encoding, too, is learnt without those rows
        X = encode_features(
            problem.choice.learn(np.delete(problem.rows, held)), table, problem.rows
        ).X
        holdout = measure_holdout(fitted, replace(rows, X=X), held)
        console.say("\n" + as_text(Summary("", [], [holdout.section()])))

    _fit(fitted, design.X, problem)
    estimator = fitted.best_estimator_ if args.tune else fitted
    estimator.set_params(verbose=0, **given_options(args, TEXT_OPTIONS))  # as the file records them
    seconds = time.perf_counter() - start
    model = problem.as_model(estimator, features)
    save(model, args.output)
    console.say()
    console.tell(describe_certificate(estimator))
    console.say(f"Wrote {args.output} after {seconds:.1f} s.")
    if args.report:
        summary = summarize_fit(fitted, model, table, problem.rows, holdout)
        write_report(args.report, summary, console, problem.choice.role_table(), remarks)

    return {
        **problem.choice.to_dict(),
        "objective": estimator.objective_,
        "duality_gap": estimator.duality_gap_,
        "converged": estimator.converged_,
        "task": problem.task,
        "target": problem.target,
        "classes": getattr(estimator, "classes_", None),
        "settings": main_settings(estimator),
        "annotations": {v.name: v.kind for v in estimator.annotation_variables_},
        "n_unannotated": estimator.n_unannotated_,
        "n_rows_without_target": problem.n_rows_without_target,
        "filled": design.filled,
        "holdout": holdout and asdict(holdout),
        "seconds": seconds,
        "output": args.output,
        "report": args.report,
        "remarks": remarks,
    }


def _fit(estimator: Any, X: FloatArray, problem: TableProblem) -> None:
    """Fit on all rows. A warning about one of them gives its number in the file."""
    with warnings.catch_warnings(record=True) as caught:
        estimator.fit(X, problem.y, problem.annotations, problem.weights)
    for message in (warning.message for warning in caught):
        if isinstance(message, OutlierWarning):
            message.facts["row"] = problem.table.rows[problem.rows[message.facts["row"]]]
        warnings.warn(message, stacklevel=1)
