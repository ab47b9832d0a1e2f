"""Records what a release offers and saves.

Run it once for each release, with that release installed: ``python record.py FOLDER``. The tests
use the same functions to describe the current code. All data are made up.
"""

import argparse
import contextlib
import dataclasses
import inspect
import io
import json
import shlex
import sys
from importlib import import_module
from pathlib import Path
from unittest import mock

import joblib
import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import uvdro
from uvdro._cli import main

MODULES = ["datasets", "explain", "model_selection", "noise", "plot", "sheets", "theory", "torch"]
FIT = "fit table.csv --target severity --id id"
COMPARE = "compare table.csv --target severity --id id --text note --group city --baselines"
COMMANDS = {
    "compare": f"{COMPARE} intercept --save robust --output compared-linear.json",
    "compare trees": f"{COMPARE} --model trees --save robust --output compared-trees.json",
    "fit": f"{FIT} --text note --output table-model.json",
    "predict": "predict table-model.json table.csv --output predictions.csv",
    "audit": "audit table.csv --target severity --group city --features report test "
    "--reliability 0.9",
    "export": "annotate export table.csv --target severity --display note --output blank.csv",
    "import": "annotate import table.csv filled-sheet.csv --output notes.csv",
    "fit with a sheet": f"{FIT} --exclude note --notes filled-sheet.csv --output sheet-model.json",
}


def parameters(function):
    """Each parameter's name and kind, and its default if it has one."""
    return [
        [p.name, p.kind.name, *([] if p.default is p.empty else [repr(p.default)])]
        for p in inspect.signature(function).parameters.values()
    ]


def describe_module(path):
    """Map each public name and member to its parameters, or to None if it is not called."""
    module, found = import_module(path), {}
    for name in module.__all__:
        value = getattr(module, name)
        is_message = inspect.isclass(value) and issubclass(value, Exception)
        found[name] = parameters(value) if callable(value) and not is_message else None
        if is_message or not inspect.isclass(value):
            continue
        own = [base for base in value.__mro__ if base.__module__.startswith("uvdro")]
        members = {member for base in own for member in vars(base)}
        if dataclasses.is_dataclass(value):
            members |= {field.name for field in dataclasses.fields(value)}
        for member in sorted(members):
            is_method = inspect.isfunction(inspect.getattr_static(value, member, None))
            if member in ("__call__", "__getitem__", "__len__") or not member.startswith("_"):
                found[f"{name}.{member}"] = (
                    parameters(getattr(value, member)) if is_method else None
                )
    return found


def describe_command(command="uvdro", *, deep=True):
    """Map a command, and each one under it, to its options and positional arguments."""
    with (
        mock.patch.object(argparse.ArgumentParser, "print_help", autospec=True) as print_help,
        contextlib.suppress(SystemExit),
    ):
        main([*command.split()[1:], "--help"])
    found, n_positional = {command: {}}, 0
    for action in print_help.call_args.args[0]._actions:
        if action.nargs == argparse.PARSER:
            for name in action.choices if deep else ():
                found |= describe_command(f"{command} {name}")
            continue
        n_positional += not action.option_strings
        for name in action.option_strings or [f"argument {n_positional}"]:
            found[command][name] = {
                "nargs": action.nargs,
                "default": str(action.default),
                "required": action.required,
                "choices": action.choices and [str(choice) for choice in action.choices],
            }
    return found


def json_keys(line):
    """Run a command, and list the paths to the values in its JSON."""

    def paths(value):
        if isinstance(value, list):
            return {path for item in value for path in paths(item)}
        if isinstance(value, dict):
            return {f"{key}/{path}" for key in value for path in paths(value[key]) | {""}}
        return set()

    with contextlib.redirect_stdout(io.StringIO()) as output:
        assert main([*shlex.split(line), "--json"]) == 0
    return sorted(paths(json.loads(output.getvalue())))


def make_table(n_rows=80):
    rng = np.random.default_rng(0)
    honest = rng.random(n_rows) < 0.75
    severity = rng.normal(0, 2, n_rows)
    reasons = {True: ["an honest report", "a true account"], False: ["a false story", "a cover-up"]}
    endings = ["", " of the pain", ", it seems", " again", " on the form", " at the desk"]
    return pd.DataFrame(
        {
            "id": [f"p{row}" for row in range(n_rows)],
            "report": np.where(honest, severity, -severity).round(2),
            "test": (severity + rng.normal(0, 2, n_rows)).round(2),
            "smoker": rng.choice(["yes", "no"], n_rows),
            "city": rng.choice(["Hull", "York", "Leeds"], n_rows),
            "severity": severity.round(2),
            "note": [rng.choice(reasons[row]) + rng.choice(endings) for row in honest.tolist()],
        }
    )


def training_data(table, name):
    """Arrays and lists, since a pickled pandas index opens only in like versions of pandas."""
    y = table["severity"].to_numpy()
    y = np.where(y > 0, "ill", "well") if "Classifier" in name else y
    notes = [None if row % 10 == 0 else note for row, note in enumerate(table["note"])]
    return table[["report", "test"]].to_numpy(), y, notes


def outputs(model, X):
    methods = [name for name in ("predict", "predict_proba") if hasattr(model, name)]
    return {name: getattr(model, name)(X).tolist() for name in methods}


def record_estimators(table):
    grids = {"lipschitz_grid": [0, 1], "l2_grid": [0.01], "cv": 2}
    scorer = uvdro.model_selection.RobustRiskScorer(alpha=0.3)
    expected = {}
    for model in (
        uvdro.UVDRORegressor(alpha=0.3, l2=0.01),
        uvdro.UVDROClassifier(lipschitz=1),
        uvdro.UVDRORegressorCV(scoring=scorer, **grids),
        uvdro.UVDROClassifierCV(**grids),
    ):
        name = type(model).__name__
        X, y, notes = training_data(table, name)
        model.fit(X, y, annotations=notes)
        joblib.dump(model, f"{name}.joblib", compress=9)
        uvdro.save(model, f"{name}.json")
        attributes = sorted(key for key in vars(model) if not key.startswith("_"))
        expected[name] = {"outputs": outputs(model, X), "attributes": attributes}
    return expected


def record_objects(table):
    X, y, notes = training_data(table, "")
    columns = {"note": notes, "city": table["city"].astype("category"), "test": X[:, 1]}
    encoded = uvdro.EncodedAnnotations(columns)
    solver = uvdro.RiskSolver(encoded.distances(), alpha=0.2, lipschitz=1)
    audit = uvdro.noise.audit(
        X, y, table["city"].tolist(), reliability=0.9, n_resamples=100, random_state=0
    )
    model = uvdro.load("table-model.json")
    expected = {
        "EncodedAnnotations": encoded[:8].distances().toarray().tolist(),
        "RiskSolver": solver.solve(abs(y)).value,
        "Audit": audit.to_dict(),
        "TableModel": model.predict("table.csv").tolist(),
    }
    for value in (encoded, solver, audit, model):
        joblib.dump(value, f"{type(value).__name__}.joblib", compress=9)
    return expected


def is_misreported(table):
    return (table["report"] * table["severity"] < 0).to_numpy()


def record_shift_models(table):
    few = {"n_estimators": 5, "min_child_samples": 5, "num_leaves": 4, "verbose": -1}
    models = {
        "ShiftRobustRegressor": uvdro.ShiftRobustRegressor(),
        "ShiftRobustClassifier": uvdro.ShiftRobustClassifier(by_class=True),
        "ShiftRobustRegressor-trees": uvdro.ShiftRobustRegressor(LGBMRegressor(**few)),
        "ShiftRobustClassifier-trees": uvdro.ShiftRobustClassifier(LGBMClassifier(**few)),
        "ShiftRobustRegressor-pipeline": uvdro.ShiftRobustRegressor(
            make_pipeline(StandardScaler(), Ridge())
        ),
    }
    expected = {}
    for name, model in models.items():
        X, y, _ = training_data(table, name)
        model.set_params(random_state=0).fit(X, y, annotations=is_misreported(table))
        joblib.dump(model, f"{name}.joblib", compress=9)
        if "pipeline" not in name:
            uvdro.save(model, f"{name}.json")
        expected[name] = {"outputs": outputs(model, X), "weights": model.sample_weight_.tolist()}
    for name in ("compared-linear", "compared-trees"):
        model = uvdro.load(f"{name}.json")
        joblib.dump(model, f"{name}.joblib", compress=9)
        expected[name] = model.predict("table.csv").tolist()
    return expected


def record_results(table):
    X, y, _ = training_data(table, "")
    cities, options = table["city"].tolist(), {"random_state": 0}
    results = {
        "Comparison": uvdro.compare(
            X, y, is_misreported(table), baselines=["intercept"], **options
        ),
        "Audit-refits": uvdro.noise.audit(
            X, y, cities, estimator=Ridge(), reliability=0.9, n_half_samples=4, **options
        ),
        "DecisionGaps": uvdro.noise.decision_gaps(y > 0, X[:, 0] > 0, cities),
    }
    for name, result in results.items():
        joblib.dump(result, f"{name}.joblib", compress=9)
    return {name: result.to_dict() for name, result in results.items()}


def record_sheets(table):
    """Fill in a sheet that has the table's ids, and one whose ids are hashes of the cells."""
    table.drop(columns="id").to_csv("table-without-ids.csv", index=False)
    for source, name in (("table", "filled-sheet"), ("table-without-ids", "filled-long-sheet")):
        layout = "long" if "long" in name else "wide"
        json_keys(
            f"annotate export {source}.csv --target severity --display note --layout {layout} "
            f"--output {name}.csv"
        )
        sheet = pd.read_csv(f"{name}.csv", dtype=str)
        sheet["note" if layout == "long" else "note_1"] = sheet["display_note"]
        sheet.sample(frac=1, random_state=0).to_csv(f"{name}.csv", index=False)


def write_json(path, content):
    """Write an entry a line, two levels deep."""
    sections = (
        f"{json.dumps(title)}: {{\n"
        + ",\n".join(f"  {json.dumps(key)}: {json.dumps(value)}" for key, value in section.items())
        + "\n}"
        for title, section in content.items()
    )
    Path(path).write_text("{\n" + ",\n".join(sections) + "\n}\n", encoding="utf-8")


def record():
    modules = ["uvdro", *(f"uvdro.{name}" for name in MODULES)]
    write_json("names.json", {path: describe_module(path) for path in modules})
    write_json("flags.json", describe_command())
    table = make_table()
    table.to_csv("table.csv", index=False)
    record_sheets(table)
    keys = {name: json_keys(line) for name, line in COMMANDS.items()}
    for scratch in ("predictions.csv", "blank.csv", "notes.csv", "sheet-model.json"):
        Path(scratch).unlink()
    results = {"estimators": record_estimators(table), "objects": record_objects(table)}
    results |= {"shift models": record_shift_models(table), "results": record_results(table)}
    write_json("expected.json", results | {"keys": keys})


if __name__ == "__main__":
    folder = Path(__file__).with_name(sys.argv[1])
    folder.mkdir()  # a release is recorded once
    with contextlib.chdir(folder):
        record()
