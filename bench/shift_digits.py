"""Measure ShiftRobustClassifier on MNIST with a tenth rotated, given simulated notes.

Every test digit is rotated. Each line of output is a method's accuracy over the same draws.
"""

import argparse
import time
import warnings

import numpy as np
from sklearn.decomposition import PCA
from sklearn.preprocessing import FunctionTransformer

import uvdro
from uvdro.datasets import load_mnist, make_confounded_digits, simulate_notes
from uvdro.sheets import choose_rows

NAMES = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
METHODS = ("plain", "true groups", "notes", "naming notes", "chosen tenth", "shuffled")


def annotate(method: str, X: np.ndarray, y: np.ndarray, c: np.ndarray, seed: int) -> object:
    rng = np.random.default_rng(seed)
    if method in ("plain", "true groups"):
        return None if method == "plain" else c == "rotated"
    notes = simulate_notes(c, random_state=rng)
    if method == "shuffled":
        return [notes[row] for row in rng.permutation(len(notes))]
    if method == "notes":
        return notes
    notes = [
        [f"{note} a {NAMES[digit]}" if rng.random() < 0.5 else note for note in row]
        for row, digit in zip(notes, y, strict=True)
    ]
    if method == "naming notes":
        return notes
    chosen = set(choose_rows(X, y, len(y) // 10, random_state=seed).tolist())
    return [row if k in chosen else None for k, row in enumerate(notes)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=METHODS)
    parser.add_argument("--seeds", nargs="+", type=int, default=range(7, 12))
    parser.add_argument("--components", type=int, help="principal ones, in place of the pixels")
    parser.add_argument("--quick", action="store_true", help="one draw of 100 coarse images")
    options = parser.parse_args()
    n_rows, pixels = (100, slice(None, None, 25)) if options.quick else (4000, slice(None))

    images = load_mnist("train")
    X_test, y_test, _ = make_confounded_digits(*load_mnist("test"), rotated=1, random_state=0)
    for method in options.methods:
        accuracies, start = [], time.process_time()
        for seed in options.seeds[: 1 if options.quick else None]:
            X, y, c = make_confounded_digits(
                *images, n_samples=n_rows, rotated=0.1, random_state=seed
            )
            pca = PCA(options.components, random_state=0)
            reduction = pca if options.components and not options.quick else FunctionTransformer()
            X = reduction.fit(X[:, pixels]).transform(X[:, pixels])
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", uvdro.RobustnessWarning)
                model = uvdro.ShiftRobustClassifier(random_state=seed)
                model.fit(X, y, annotations=annotate(method, X, y, c, seed))
            accuracies.append(100 * model.score(reduction.transform(X_test[:, pixels]), y_test))
        draws = " ".join(f"{accuracy:.1f}" for accuracy in accuracies)
        seconds = (time.process_time() - start) / len(accuracies)
        print(f"{method:14} {np.mean(accuracies):.1f}%  ({draws})  {seconds:.0f} s of CPU a draw")


if __name__ == "__main__":
    main()
