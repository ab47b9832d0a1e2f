"""``uvdro predict``: one prediction for each row of a file."""

import argparse
from pathlib import Path
from typing import Any

from sklearn.base import is_classifier

from uvdro import load
from uvdro._cli.columns import describe_file
from uvdro._cli.console import Console
from uvdro._cli.files import add_file, read_file
from uvdro._cli.outputs import (
    OutputKind,
    add_force,
    check_outputs,
    read_end,
)
from uvdro._cli.parser import COLUMNS, Commands, add_command
from uvdro._io.table_model import TableModel, features_of, with_features
from uvdro._io.tables import write_csv
from uvdro._io.tables.features import NumberFeature, encode_features
from uvdro._utils.wording import count

_PREDICTIONS = OutputKind(
    "a file of predictions",
    "CSV",
    [".csv", ".txt"],
    lambda path: b"prediction" in read_end(path).partition(b"\n")[0],
)


def register(commands: Commands) -> None:
    parser = add_command(
        commands,
        "predict",
        run,
        example="uvdro predict model.json new.csv --output predictions.csv",
    )
    parser.add_argument("model", type=Path, metavar="MODEL", help="from uvdro fit or uvdro.save")
    add_file(parser)
    parser.add_argument("--output", type=Path, required=True, metavar="CSV", help="where to write")
    parser.add_argument("--keep", **COLUMNS, help="copy these to the output, besides any ids")
    add_force(parser)


def run(args: argparse.Namespace, console: Console) -> dict[str, Any]:
    check_outputs(args, [(args.output, _PREDICTIONS)], inputs=[args.model, args.file])
    model = _with_columns(load(args.model), args.model)
    features = features_of(model)
    table = read_file(args, [feature.column for feature in features])
    design = encode_features(features, table)

    estimator = model.estimator
    results = {"prediction": estimator.predict(design.X)}
    if is_classifier(estimator):
        names = [f"probability_{label}" for label in estimator.classes_]
        results |= zip(names, estimator.predict_proba(design.X).T, strict=True)
    kept = table.select([*(name for name in model.id_columns if name in table), *args.keep])
    copies = {("input_" if c.name in results else "") + c.name: c.text() for c in kept}
    write_csv(args.output, copies | results)

    remarks = describe_file(table) + design.remarks
    console.tell([*remarks, f"Wrote {count(len(table), 'prediction')} to {args.output}."])
    return {
        "n_rows": len(table),
        "output": args.output,
        "filled": design.filled,
        "unseen": design.unseen,
        "remarks": remarks,
    }


def _with_columns(model: Any, path: Path) -> TableModel:
    """Give an estimator saved from Python its named columns, unscaled and never filled in."""
    if isinstance(model, TableModel):
        return model
    if not hasattr(model, "feature_names_in_"):
        raise ValueError(
            f"{path} was fitted on an array, so its columns have no names to match. Fit it on a "
            "DataFrame, or predict in Python with uvdro.load."
        )
    names = model.feature_names_in_
    del model.feature_names_in_  # the columns are matched here, and it gets an array
    return with_features(model, [NumberFeature(name, None, 0.0, 1.0) for name in names], "", [])
