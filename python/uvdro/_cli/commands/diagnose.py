"""``uvdro diagnose``: the groups of a table's rows on which a model fails."""

import argparse
import shlex
from typing import Any

from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from uvdro import diagnose
from uvdro._cli.console import Console
from uvdro._cli.files import read_file
from uvdro._cli.model_options import make_trees
from uvdro._cli.outputs import REPORT, OutputKind, add_output, read_end
from uvdro._cli.parser import COLUMNS, Commands, add_command, add_seed
from uvdro._cli.predictions import implied_task, read_outputs
from uvdro._cli.problem import TableProblem, add_table_options, read_problem
from uvdro._io.features import encode_features
from uvdro._io.features.outcomes import read_quantity
from uvdro._io.tables.write import write_csv
from uvdro._results.result import summary_of
from uvdro._utils.messages import count, listing

_GROUP = "failing_group"
_GROUPED = OutputKind(  # it starts with that column
    "a table of groups", "CSV", [".csv", ".tsv"], lambda p: _GROUP.encode() in read_end(p)[:20]
)


def register(commands: Commands) -> None:
    example = "uvdro diagnose listings.csv --target price --text note --report groups.html"
    parser = add_command(commands, "diagnose", run, example=example)
    add_table_options(parser)
    add_output(parser, "--report", REPORT, "write a page with a plot")
    add_output(parser, "--output", _GROUPED, f"the table, with {_GROUP}")
    add_seed(parser, "draws the folds and the halves")
    model = parser.add_argument_group("the model").add_mutually_exclusive_group()
    model.add_argument("--predictions", **COLUMNS, help="held-out numbers, decisions or chances")
    model.add_argument("--model", choices=["linear", "trees"], help="or fit one (default: linear)")
    group = parser.add_argument_group("annotations (searched, but not shown to the model)")
    group.add_argument("--text", **COLUMNS, help="notes (free text is searched even if not named)")
    group.add_argument("--category", **COLUMNS, help="labels, such as a site")
    group.add_argument("--numeric", **COLUMNS, help="quantities")


def run(args: argparse.Namespace, console: Console) -> dict[str, Any]:
    annotated = [*args.text, *args.category, *args.numeric]
    file = read_file(args, [args.target, *args.predictions, *annotated])
    given = file.select(args.predictions)
    args.task = args.task or implied_task(file[args.target], given)
    problem = read_problem(
        file,
        args,
        groups=[file[_GROUP]] if _GROUP in file else [],
        others={"the predictions": given},
        needs_features=None if given else True,
    )
    table, choice, rows = problem.table, problem.choice, problem.rows
    predictions, read = read_outputs(problem, args.predictions)
    annotations = problem.columns | {name: table[name].notes()[rows] for name in choice.free_text}
    annotations |= {c.name: read_quantity(c)[rows] for c in table.select(args.numeric)}  # unscaled
    read += [f"The words of {listing(choice.free_text)} are searched."] * bool(choice.free_text)
    choice.show(console, remarks := [*problem.remarks, *read])
    if args.dry_run:
        return {}

    console.announce(f"Diagnosing {count(len(rows), 'row')}.", is_long=len(rows) > 100_000)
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
    console.show(summary := summary_of(result))
    if args.output:  # without the predictions, which compare would take for a feature
        dropped = {_GROUP, *(column.name for column in given)}
        cells = {column.name: column.text()[rows] for column in table if column.name not in dropped}
        write_csv(args.output, {_GROUP: result.labels, **cells}, for_excel=True)
        unseen = [*(column.name for column in table.select(annotated)), *args.exclude]
        options = shlex.join(["--category", _GROUP, *["--exclude"] * bool(unseen), *unseen])
        advice = f" Give it to uvdro compare, with {options} and your other options."
        console.say(f"Wrote {args.output}.{advice * bool(result.findings)}")
    console.report(summary)
    found = result.to_dict() | {"task": problem.task, "target": problem.target}
    return found | {
        "left_out": choice.left_out | result.left_out,
        "remarks": remarks + result.remarks,
    }


def _trees(problem: TableProblem) -> Any:
    """The search reads the columns as the file has them, and LightGBM reads its own coding."""
    features = problem.choice.learn(problem.rows, trees=True)
    coded = encode_features(features, problem.table, problem.rows).X
    return make_pipeline(
        FunctionTransformer(lambda X: coded.loc[X.index]), make_trees(problem.task)[1]
    )
