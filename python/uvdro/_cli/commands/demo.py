"""``uvdro demo``: ERM against UV-DRO on rotated digits. It needs no optional dependency."""

import argparse
import shlex
import time
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from uvdro import UVDROClassifier
from uvdro._backend import describe_config
from uvdro._cli.console import Console
from uvdro._cli.parser import Commands, add_command, add_seed, check_outputs
from uvdro._evaluation import Predictions
from uvdro._io.tables import write_csv
from uvdro._utils.wording import count, listing
from uvdro.datasets import make_confounded_digits, simulate_notes

_TITLES = {
    "erm": "ERM",
    "uvdro": "UV-DRO, told which are rotated",
    "uvdro_notes": "UV-DRO, given simulated notes",
    "erm_light": "ERM, with a hundredth of the penalty",
}


def register(commands: Commands) -> None:
    parser = add_command(
        commands,
        "demo",
        run,
        summary="train ERM and UV-DRO on digits, and test them after a shift",
        example="uvdro demo --write-data digits.csv",
    )
    parser.add_argument(
        "--write-data", type=Path, metavar="CSV", help="save the training rows and their notes"
    )
    add_seed(parser, "draws the split, the rotations and the notes")


def run(args: argparse.Namespace, console: Console) -> dict[str, Any]:
    check_outputs([args.write_data])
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
            f"Training on {len(X):,} of scikit-learn's digits, a tenth of them rotated by 180 "
            f"degrees. All {len(X_test)} test digits are rotated. No model sees an annotation at "
            "test time.",
            "Each digit also gets two simulated notes, of which a tenth are wrong. On a rotated "
            f"digit they read like {listing(notes[np.flatnonzero(rotated)[-1]])}.",
            f"Back end: {_describe_backend(config)}.",
            "",
        ]
    )

    models = {}
    erm: dict[str, Any] = {"lipschitz": 0}
    robust: dict[str, Any] = {"verbose": console.shows_progress}
    runs = [(erm, None), (robust, rotated), (robust, notes), ({**erm, "l2": 1e-4}, None)]
    for name, (settings, annotations) in zip(_TITLES, runs, strict=True):
        start = time.perf_counter()
        model = UVDROClassifier(**settings).fit(X, y, annotations=annotations)
        models[name] = {
            "seconds": time.perf_counter() - start,
            "accuracy": Predictions.of(model, X_test, y_test).metric("accuracy"),
            "duality_gap": model.duality_gap_,
        }
    console.table(
        [["", "test accuracy", "time", "certified gap"]]
        + [
            [_TITLES[k], f"{m['accuracy']:.1%}", f"{m['seconds']:.2f} s", f"{m['duality_gap']:.1e}"]
            for k, m in models.items()
        ]
    )
    console.say(
        "\nNo model has a training objective lower by more than the share in the last column.\n"
        "The first three share the default penalty. The last shows what tuning that does for ERM."
    )

    if args.write_data:
        columns: dict[str, Any] = {"id": range(1, len(X) + 1), "digit": y}
        columns |= {f"note_{k + 1}": cells for k, cells in enumerate(zip(*notes, strict=True))}
        columns |= {f"pixel_{j // 8}_{j % 8}": X[:, j] for j in range(X.shape[1])}
        write_csv(args.write_data, columns)
        console.say(
            f"\nWrote {args.write_data}, with simulated notes. Try:\n  uvdro fit "
            f"{shlex.quote(str(args.write_data))} --target digit --text note_1 note_2 "
            "--output model.json"
        )
    return {
        "n_train": len(X),
        "n_test": len(X_test),
        "backend": config["backend"],
        "models": models,
    }


def _describe_backend(config: dict[str, str]) -> str:
    threads = count(int(config["threads"]), "thread")
    if config["backend"] != "cpp":
        return f"Numba, {threads}"
    openmp = "with" if config["openmp"] == "yes" else "without"
    return f"C++ {openmp} OpenMP, {config['simd']}, {threads}"
