"""``uvdro diagnose``: the groups of a table's rows on which a model fails."""

import argparse
import re
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from uvdro import diagnose
from uvdro._cli.commands.compare import make_trees
from uvdro._cli.console import Console
from uvdro._cli.files import read_file
from uvdro._cli.options import add_table_options
from uvdro._cli.outputs import REPORT, OutputKind, add_force, check_outputs, read_end, write_report
from uvdro._cli.parser import COLUMNS, Commands, add_command, add_seed
from uvdro._cli.problem import TableProblem, read_problem
from uvdro._io.features import encode_features
from uvdro._io.features.outcomes import read_target_again
from uvdro._io.tables import Column, Table
from uvdro._io.tables.roles import is_id
from uvdro._io.tables.target import read_quantity
from uvdro._io.tables.write import write_csv
from uvdro._results.result import summary_of
from uvdro._utils.wording import count, listing

_GROUP = "failing_group"
_GROUPED = OutputKind(
    "a table of groups",
    "CSV",
    [".csv", ".tsv"],
    lambda path: read_end(path).removeprefix(b"\xef\xbb\xbf").startswith(_GROUP.encode()),
)
_LONG_JOB_ROWS = 100_000


def register(commands: Commands) -> None:
    parser = add_command(
        commands,
        "diagnose",
        run,
        example="uvdro diagnose listings.csv --target price --text note --report groups.html",
    )
    add_table_options(parser)
    parser.add_argument("--report", type=Path, metavar="HTML", help="write a page with a plot")
    parser.add_argument(
        "--output", type=Path, metavar="CSV", help=f"write the table with a column {_GROUP}"
    )
    add_force(parser)
    add_seed(parser, "draws the folds and the halves")

    model = parser.add_argument_group("the model").add_mutually_exclusive_group()
    model.add_argument(
        "--predictions",
        **COLUMNS,
        help="your model's, from rows that it did not train on: numbers, decisions or chances",
    )
    model.add_argument(
        "--model", choices=["linear", "trees"], help="or else fit one in folds (default: linear)"
    )
    group = parser.add_argument_group("annotations (searched, but not shown to the model)")
    group.add_argument("--text", **COLUMNS, help="notes (free text is searched even if not named)")
    group.add_argument("--category", **COLUMNS, help="labels, such as a site")
    group.add_argument("--numeric", **COLUMNS, help="quantities")


def run(args: argparse.Namespace, console: Console) -> dict[str, Any]:
    check_outputs(args, [(args.output, _GROUPED), (args.report, REPORT)], inputs=[args.file])
    annotated = [*args.text, *args.category, *args.numeric]
    file = read_file(args, [args.target, *args.predictions, *annotated])
    given = file.select(args.predictions)
    if len(given) == 1 and _has_fractions(given[0]) and _has_many_values(file[args.target]):
        args.task = args.task or "regression"  # ratings, predicted as a quantity
    problem = read_problem(
        file,
        args,
        groups=[file[_GROUP]] if _GROUP in file else [],
        others={"the predictions": given},
        needs_features=not (given and annotated) or _has_other_columns(file, args),
    )
    table, choice, rows = problem.table, problem.choice, problem.rows
    predictions, read = _read_predictions(problem, [table[column.name] for column in given])
    annotations = problem.columns | {name: table[name].notes()[rows] for name in choice.free_text}
    annotations |= {c.name: read_quantity(c)[rows] for c in table.select(args.numeric)}  # unscaled
    remarks = [*problem.remarks, *read]
    if choice.free_text:
        remarks.append(f"The words of {listing(choice.free_text)} are searched.")
    choice.show(console, remarks)
    if args.dry_run:
        return choice.to_dict() | {"remarks": remarks}

    console.announce(f"Diagnosing {count(len(rows), 'row')}.", is_long=len(rows) > _LONG_JOB_ROWS)
    result = diagnose(
        choice.frame() if choice.kinds else None,
        problem.y,
        annotations or None,
        estimator=_trees(problem) if args.model == "trees" else None,
        predictions=predictions,
        clusters=problem.clusters,
        time=problem.times,
        sample_weight=problem.weights,
        task=problem.task,
        random_state=args.seed,
    )
    console.say(f"\n{result}\n")
    if args.output:
        cells = {column.name: column.text()[rows] for column in table if column.name != _GROUP}
        write_csv(args.output, {_GROUP: result.labels, **cells}, for_excel=True)
        console.say(f"Wrote {args.output}. Give it to uvdro compare, with --category {_GROUP}.")
    if args.report:
        write_report(args.report, summary_of(result), console, choice.role_table(), remarks)
    return {
        **choice.to_dict(),
        **result.to_dict(),
        "left_out": choice.left_out | result.left_out,
        "task": problem.task,
        "target": problem.target,
        "output": args.output,
        "report": args.report,
        "remarks": remarks + result.remarks,
    }


def _has_other_columns(file: Table, args: argparse.Namespace) -> bool:
    named = [args.target, *args.predictions, *args.text, *args.category, *args.numeric]
    named += filter(None, [args.weight, args.id, args.cluster, args.time])
    return any(not is_id(column) for column in set(file) - set(file.select(named + args.exclude)))


def _has_fractions(column: Column) -> bool:
    return column.is_numeric and bool(np.nansum(column.numbers() % 1))


def _has_many_values(column: Column) -> bool:
    return column.is_numeric and len(set(column.labels()) - {None}) > 2


def _read_predictions(
    problem: TableProblem, columns: list[Column]
) -> tuple[NDArray[Any] | None, list[str]]:
    """A column of chances is that of the class which ends its name, or else goes by its place."""
    if not columns:
        return None, []
    rows, first = problem.rows, columns[0]
    if problem.task == "regression":
        return np.column_stack([read_quantity(column) for column in columns])[rows], []
    classes = np.unique(problem.y)
    if len(columns) == 1 and not _has_fractions(first):
        decisions, lacking, _ = read_target_again(first, problem.target_reading, classes)
        return np.where(lacking, None, decisions)[rows], [f"Read {first.name!r} as decisions."]
    chances = np.column_stack([column.numbers()[rows] for column in columns])
    named = [_class_named(column.name, classes) for column in columns]
    if None in named or len(set(named)) < len(named):
        named = list(range(len(classes)))[-len(columns) :]
    if len(columns) == 1 and len(classes) == 2:
        chances = chances if named == [1] else 1 - chances
    elif len(columns) == len(classes):
        chances = chances[:, np.argsort(np.array(named))]
    whose = listing(classes[np.array(named)])
    return chances, [f"Read {listing(c.name for c in columns)} as the chance of {whose}."]


def _class_named(name: str, classes: NDArray[Any]) -> int | None:
    ending = r"(?:^|[\W_]){}\W*$"
    found = [
        k for k, c in enumerate(classes) if re.search(ending.format(re.escape(str(c))), name, re.I)
    ]
    return max(found, key=lambda k: len(str(classes[k])), default=None)


def _trees(problem: TableProblem) -> Any:
    """The search reads the columns as the file has them, and LightGBM reads its own coding."""
    features = problem.choice.learn(problem.rows, trees=True)
    coded = encode_features(features, problem.table, problem.rows).X
    trees = make_trees(problem)[1]
    return make_pipeline(FunctionTransformer(lambda frame: coded.loc[frame.index]), trees)
