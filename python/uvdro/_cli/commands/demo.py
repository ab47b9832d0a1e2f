"""``uvdro demo``: diagnose, label, compare and adapt, on digits. It needs no extra."""

import argparse
import shlex
import time
from typing import Any

import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from uvdro import UVDROClassifier, compare, diagnose
from uvdro._cli.console import Console
from uvdro._cli.outputs import OutputKind, add_output, read_end
from uvdro._cli.parser import Commands, add_command, add_seed
from uvdro._held_out import Predictions
from uvdro._io.tables import write_csv
from uvdro._results.formatting import format_table
from uvdro._results.result import summary_of
from uvdro._solver.backend import describe_config
from uvdro._utils.messages import count
from uvdro.datasets import make_confounded_digits, simulate_notes
from uvdro.sheets import choose_rows

_N_LABELS = 200
_TITLES = {
    "plain": "Plain training, tuned",
    "robust": f"ShiftRobust, given {_N_LABELS} labels",
    "adapted": "The same, adapted",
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
    parser = add_command(commands, "demo", run, example="uvdro demo --write-data digits.csv")
    add_output(parser, "--write-data", _DIGITS, "save the training rows and their notes")
    add_seed(parser, "draws the split, the rotations and the notes")


def run(args: argparse.Namespace, console: Console) -> dict[str, Any]:
    pixels, digits = load_digits(return_X_y=True)
    train, test, train_digits, test_digits = train_test_split(
        pixels / 16, digits, test_size=0.3, stratify=digits, random_state=args.seed
    )
    X, y, c = make_confounded_digits(train, train_digits, rotated=0.1, random_state=args.seed)
    X_new, y_new, _ = make_confounded_digits(test, test_digits, rotated=1, random_state=args.seed)
    notes = simulate_notes(c, random_state=args.seed)
    rotated = c == "rotated"
    config = describe_config()

    def step(*sentences: str) -> None:
        console.tell([*sentences, ""])

    step(
        f"A tenth of these {len(X):,} digits of scikit-learn's are upside down. No pixel says "
        f"which, but their simulated notes may. Back end: {_describe_backend(config)}."
    )
    diagnosis = diagnose(X, y, notes, random_state=args.seed)
    step("1. Diagnose a plain model.", *summary_of(diagnosis).findings)

    chosen = choose_rows(X, y, _N_LABELS, random_state=args.seed)
    labels = np.full(len(X), None, dtype=object)
    labels[chosen] = np.where(rotated[chosen], "upside down", "upright")
    step(
        f"2. Label {_N_LABELS} rows, chosen to favour those that it finds hard.",
        f"The simulation answers here: {rotated[chosen].sum()} are upside down.",
    )

    shown = None if console.shows_progress else False
    result = compare(X, y, labels, baselines=[], random_state=args.seed, verbose=shown)
    step("3. Compare plain training with guarding that group.", *summary_of(result).findings)

    adapted = result.model.adapt(X_new)
    step(
        f"4. Adapt to {len(X_new)} new digits, with no notes or outcomes. All are upside down.",
        summary_of(adapted.change_).findings[0],
    )

    compared = {**result.models, "adapted": adapted}
    compared = {name: _score(model, X_new, y_new) for name, model in compared.items()}
    papers = {}
    for name, model, annotations in [
        ("erm", UVDROClassifier(lipschitz=0), None),
        ("erm_light", UVDROClassifier(lipschitz=0, l2=1e-4), None),
        ("uvdro", UVDROClassifier(verbose=console.shows_progress), rotated),
        ("uvdro_notes", UVDROClassifier(verbose=console.shows_progress), notes),
    ]:
        start = time.perf_counter()
        model.fit(X, y, annotations=annotations)
        papers[name] = {"seconds": time.perf_counter() - start} | _score(model, X_new, y_new)
    _show_scores(compared | papers, console)

    if args.write_data:
        columns: dict[str, Any] = {"id": range(1, len(X) + 1), "digit": y}
        columns |= {f"note_{k + 1}": cells for k, cells in enumerate(zip(*notes, strict=True))}
        columns |= {f"pixel_{j // 8}_{j % 8}": X[:, j] for j in range(X.shape[1])}
        write_csv(args.write_data, columns)
        console.say(
            f"\nWrote {args.write_data}, with simulated notes. Try:\n  uvdro diagnose "
            f"{shlex.quote(str(args.write_data))} --target digit --text note_1 note_2"
        )
    return {
        "n_train": len(X),
        "n_test": len(X_new),
        "backend": config["backend"],
        "models": papers,
        "compared_models": compared,
        "verdict": result.verdict,
        "diagnosis": diagnosis.to_dict(),
        "comparison": result.to_dict(),
        "change": adapted.change_.to_dict(),
    }


def _score(model: Any, X: Any, y: Any) -> dict[str, float | None]:
    found = Predictions.of(model, X, y)
    return {
        "accuracy": found.metric("accuracy"),
        "log_loss": found.average_loss,
        "duality_gap": getattr(model, "duality_gap_", None),
    }


def _show_scores(scores: dict[str, dict[str, Any]], console: Console) -> None:
    rows = [["On the new digits", "accuracy", "log loss", "certified gap"]]
    for name, score in scores.items():
        gap = "" if score["duality_gap"] is None else f"{score['duality_gap']:.1e}"
        rows.append([_TITLES[name], f"{score['accuracy']:.1%}", f"{score['log_loss']:.2f}", gap])
    console.say(format_table(rows))
    console.say("\nNo model has a training objective lower by more than the certified share.")


def _describe_backend(config: dict[str, str]) -> str:
    threads = count(int(config["threads"]), "thread")
    if config["backend"] != "cpp":
        return f"Numba, {threads}"
    openmp = "with" if config["openmp"] == "yes" else "without"
    return f"C++ {openmp} OpenMP, {config['simd']}, {threads}"
