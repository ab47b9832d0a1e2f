"""``uvdro adapt``: a saved model, updated from a new batch of rows."""

import argparse
from pathlib import Path
from typing import Any

from uvdro import load, save
from uvdro._cli.columns import DRY_RUN, TARGET, FeatureChoice, drop_weightless
from uvdro._cli.console import Console
from uvdro._cli.files import add_file, read_file
from uvdro._cli.outputs import MODEL, REPORT, add_output
from uvdro._cli.parser import Commands, add_command
from uvdro._io.table_model import TableModel, as_table_model
from uvdro._results.result import summary_of
from uvdro._shift.adapt import Change


def register(commands: Commands) -> None:
    example = "uvdro adapt model.json new.csv --output new-model.json"
    parser = add_command(commands, "adapt", run, example=example)
    parser.add_argument("model", type=Path, metavar="MODEL", help="from compare, adapt or Python")
    add_file(parser)
    add_output(parser, "--output", MODEL, "where to save the new model")
    add_output(parser, "--report", REPORT, "a page on what changed")
    parser.add_argument(
        "--target",
        metavar="COL",
        help="the outcomes, blank where unknown (default: training's column, if FILE has it)",
    )
    parser.add_argument(
        "--weight", metavar="COL", help="row weights (default: training's column, if FILE has it)"
    )
    parser.add_argument("--dry-run", **DRY_RUN)


def run(args: argparse.Namespace, console: Console) -> dict[str, Any]:
    saved = load(args.model)
    model = as_table_model(saved, args.model)
    model.for_mix("training")  # one that cannot adapt says so before a long read
    table = read_file(args, [*model.columns, args.target, args.weight], model=model)
    weight = args.weight or model.weight_in(table)
    table, kept, remarks = drop_weightless(table, weight)
    named = {args.target or model.target: TARGET, weight: "the weight"}
    roles = {table[name].name: role for name, role in named.items() if name and name in table}
    choice = FeatureChoice(table, kept, model._features, roles, {})
    if not (args.target or model.target):
        remarks.append("The model was saved from Python, so only --target can name any outcomes.")
    elif not (args.target or model.target in table):
        remarks.append(f"There is no column {model.target!r}; --target names other outcomes.")
    choice.show(console, remarks)
    if args.dry_run:
        return {}

    adapted, readings = model.adapt_to(table, args.target, weight)
    console.tell(readings)
    remarks += readings
    change: Change = adapted.estimator.change_
    console.show(summary_of(change))
    if args.output:
        save(adapted if isinstance(saved, TableModel) else adapted.estimator, args.output)
        console.say(f"Wrote {args.output}.")
    else:
        console.say("Nothing was saved: --output keeps the adapted model.")
    console.report(summary_of(change))
    return change.to_dict()
