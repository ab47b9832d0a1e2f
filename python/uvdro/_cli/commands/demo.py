"""``uvdro demo``: choose rows, label them and compare, on digits. It needs no extra."""

import argparse
import shlex
import time
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from uvdro import UVDROClassifier, compare
from uvdro._cli.console import Console
from uvdro._cli.outputs import (
    OutputKind,
    add_force,
    check_outputs,
    read_end,
)
from uvdro._cli.parser import Commands, add_command, add_seed
from uvdro._held_out import Predictions
from uvdro._io.tables import write_csv
from uvdro._solver.backend import describe_config
from uvdro._utils.wording import count
from uvdro.datasets import make_confounded_digits, simulate_notes
from uvdro.sheets import choose_rows

_N_LABELS = 200
_TITLES = {
    "plain": "Plain training, tuned",
    "robust": f"ShiftRobust, given {_N_LABELS} labels",
    "erm": "ERM, at the default penalty",
    "erm_light": "ERM, at a hundredth of it",
    "uvdro": "The paper's UV-DRO, given every label",
    "uvdro_notes": "The paper's UV-DRO, given simulated notes",
}
_DIGITS = OutputKind(
    "the demo's table",
    "CSV",
    [".csv", ".txt"],
    lambda path: b"id,digit,note_1,note_2,pixel_0_0" in read_end(path),
)


def register(commands: Commands) -> None:
    parser = add_command(
        commands,
        "demo",
        run,
        example="uvdro demo --write-data digits.csv",
    )
    parser.add_argument(
        "--write-data", type=Path, metavar="CSV", help="save the training rows and their notes"
    )
    add_force(parser)
    add_seed(parser, "draws the split, the rotations and the notes")


def run(args: argparse.Namespace, console: Console) -> dict[str, Any]:
    check_outputs(args, [(args.write_data, _DIGITS)])
    pixels, digits = load_digits(return_X_y=True)
    train, test, train_digits, test_digits = train_test_split(
        pixels / 16, digits, test_size=0.3, stratify=digits, random_state=args.seed
    )
    X, y, c = make_confounded_digits(train, train_digits, rotated=0.1, random_state=args.seed)
    X_test, y_test, _ = make_confounded_digits(test, test_digits, rotated=1, random_state=args.seed)
    notes = simulate_notes(c, random_state=args.seed)
    rotated = c == "rotated"
    config = describe_config()
    console.tell(
        [
            f"A tenth of these {len(X):,} digits of scikit-learn's are upside down, and no column "
            f"says which. Back end: {_describe_backend(config)}.",
            "",
        ]
    )

    chosen = choose_rows(X, y, _N_LABELS, random_state=args.seed)
    labels = np.full(len(X), None, dtype=object)
    labels[chosen] = np.where(rotated[chosen], "upside down", "upright")
    console.tell(
        [
            f"1. Choose {_N_LABELS} rows, favouring those that a plain model finds hard.",
            f"2. Label them. The simulation answers here: {rotated[chosen].sum()} are upside down.",
            "3. Compare, holding out every row in turn.",
            "",
        ]
    )
    shown = None if console.shows_progress else False
    result = compare(X, y, labels, baselines=[], random_state=args.seed, verbose=shown)
    console.tell([f"Verdict: {result.verdict}.", *result.summary, ""])

    console.tell(
        [f"4. Predict {len(X_test)} new digits, all upside down, with no annotations.", ""]
    )
    fitted = dict(result.models)
    models: dict[str, dict[str, float]] = {name: {} for name in _TITLES}
    for name, model, annotations in [
        ("erm", UVDROClassifier(lipschitz=0), None),
        ("erm_light", UVDROClassifier(lipschitz=0, l2=1e-4), None),
        ("uvdro", UVDROClassifier(verbose=console.shows_progress), rotated),
        ("uvdro_notes", UVDROClassifier(verbose=console.shows_progress), notes),
    ]:
        start = time.perf_counter()
        fitted[name] = model.fit(X, y, annotations=annotations)
        models[name]["seconds"] = time.perf_counter() - start
    rows = [["", "accuracy", "log loss", "certified gap"]]
    for name, model in fitted.items():
        found = Predictions.of(model, X_test, y_test)
        accuracy, loss, gap = found.metric("accuracy"), found.average_loss, model.duality_gap_
        models[name] |= {"accuracy": accuracy, "log_loss": loss, "duality_gap": gap}
        rows.append([_TITLES[name], f"{accuracy:.1%}", f"{loss:.2f}", f"{gap:.1e}"])
    console.table(rows)
    console.say("\nNo model has a training objective lower by more than the certified share.")

    if args.write_data:
        columns: dict[str, Any] = {"id": range(1, len(X) + 1), "digit": y}
        columns |= {f"note_{k + 1}": cells for k, cells in enumerate(zip(*notes, strict=True))}
        columns |= {f"pixel_{j // 8}_{j % 8}": X[:, j] for j in range(X.shape[1])}
        write_csv(args.write_data, columns)
        console.say(
            f"\nWrote {args.write_data}, with simulated notes. Try:\n  uvdro compare "
            f"{shlex.quote(str(args.write_data))} --target digit --text note_1 note_2 "
            "--output model.json"
        )
    return {
        "n_train": len(X),
        "n_test": len(X_test),
        "backend": config["backend"],
        "models": {name: found for name, found in models.items() if name not in result.models},
        "compared_models": {name: models[name] for name in result.models},
        "verdict": result.verdict,
        "comparison": result.to_dict(),
    }


def _describe_backend(config: dict[str, str]) -> str:
    threads = count(int(config["threads"]), "thread")
    if config["backend"] != "cpp":
        return f"Numba, {threads}"
    openmp = "with" if config["openmp"] == "yes" else "without"
    return f"C++ {openmp} OpenMP, {config['simd']}, {threads}"
