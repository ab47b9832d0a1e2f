"""``uvdro predict``: one prediction for each row of a file."""

import argparse
import csv
import re
from collections.abc import Container
from functools import partial
from pathlib import Path
from typing import Any

from sklearn.base import is_classifier

from uvdro import load
from uvdro._cli.columns import describe_file
from uvdro._cli.console import Console
from uvdro._cli.files import add_file, read_file
from uvdro._cli.outputs import OutputKind, add_output, check_replaceable
from uvdro._cli.parser import COLUMNS, Commands, add_command
from uvdro._io.table_model import as_table_model
from uvdro._io.tables import write_csv
from uvdro._io.tables.write import unescape_formula
from uvdro._utils.messages import InputError, count, listing

_PREDICTIONS = OutputKind("a file of predictions", "CSV", [".csv", ".tsv", ".txt"])
_SHARE = re.compile(r"(.+?)=(-?\d*\.?\d+(?:e-\d+)?)(%?)(?:,\s*|$)")
_MAX_HEADER, _MAX_NAMED = 2**16, 5
_OUTSIDE = "{share:.0%} of {feature!r} lies outside its training range, {low:.10g} to {high:.10g}."


def register(commands: Commands) -> None:
    example = "uvdro predict model.json new.csv --output predictions.csv"
    parser = add_command(commands, "predict", run, example=example)
    parser.add_argument("model", type=Path, metavar="MODEL", help="saved by a command, or Python")
    add_file(parser)
    add_output(parser, "--output", _PREDICTIONS, "where to write", required=True)
    parser.add_argument("--keep", **COLUMNS, help="copy these to the output, besides any ids")
    parser.add_argument(
        "--mix",
        nargs="+",
        action="extend",
        metavar="NAME=SHARE",
        help="predict for these shares of the subpopulations, or for: training, worst",
    )
    parser._negative_number_matcher = re.compile(r"-\.?\d")  # "-1=0.8" is no option, as in 3.14


def run(args: argparse.Namespace, console: Console) -> dict[str, Any]:
    model, remarks = as_table_model(load(args.model), args.model), []
    if args.mix:
        change = getattr(model.estimator, "change_", None)
        model = model.for_mix(_read_mix(args.mix))
        if change is not None and (change.loss or change.was_corrected):
            remarks.append("--mix leaves out the correction that the model learnt from outcomes.")
    table = read_file(args, model.columns, model=model)
    check_replaceable(args, partial(_holds_only_predictions, table))
    kept = table.select([*(name for name in model.id_columns if name in table), *args.keep])

    design = model.encode(table)
    results = {"prediction": model.answer(design, "predict")}
    if is_classifier(model.estimator):
        names = [f"probability_{label}" for label in model.estimator.classes_]
        results |= zip(names, model.answer(design, "predict_proba").T, strict=True)
    copies = {("input_" if c.name in results else "") + c.name: c.text() for c in kept}
    write_csv(args.output, copies | results)

    outside = [
        {"feature": name, "share": share, "low": low, "high": high}
        for name, (share, low, high) in design.outside.items()
        if share > 0.5
    ]
    remarks += map(_OUTSIDE.format_map, outside[:_MAX_NAMED])
    if rest := outside[_MAX_NAMED:]:
        remarks.append(f"So does most of {listing(row['feature'] for row in rest)}.")
    remarks = [*describe_file(table), *design.describe(quoting=True), *remarks]
    console.tell([*remarks, f"Wrote {count(len(table), 'prediction')} to {args.output}."])
    return {
        "n_rows": len(table),
        "mix": getattr(model.estimator, "mix_", None),
        "filled": design.filled,
        "unseen": design.unseen,
        "outside": outside,
        "remarks": remarks,
    }


def _read_mix(words: list[str]) -> str | dict[str, float]:
    if words in (["training"], ["worst"]):
        return words[0]
    mix: dict[str, float] = {}
    for word in words:
        if _SHARE.sub("", word) or not word:
            raise InputError(
                f"--mix takes training, worst, or shares such as north=0.7 south=0.3; got {word!r}."
            )
        for name, share, percent in _SHARE.findall(word):
            if name in mix:
                raise InputError(f"--mix names {name!r} twice. Give each one share.")
            mix[name] = float(share) / (100 if percent else 1)
    return mix


def _holds_only_predictions(columns: Container[str], path: Path) -> bool:
    """Whether its header is one that we write. A column that someone added is their work."""
    with path.open(encoding="utf-8", errors="replace", newline="") as stream:
        lines = stream.read(_MAX_HEADER).splitlines(keepends=True)
    header = next(csv.reader(lines, delimiter="\t" if path.suffix.lower() == ".tsv" else ","))
    if "prediction" not in header:
        return False
    place = header.index("prediction")
    copies = map(unescape_formula, header[:place])
    return all(
        name in columns or name.removeprefix("input_") in columns for name in copies
    ) and all(name.startswith("probability_") for name in header[place + 1 :])
