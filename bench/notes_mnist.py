"""Measure what simulated notes gain on MNIST, with a tenth rotated and a tenth erased.

Every test digit is rotated. Each line of output is a method's accuracy over the same draws.
"""

import argparse

import numpy as np

from uvdro import UVDROClassifier
from uvdro.datasets import load_mnist, make_confounded_digits, simulate_notes


def keep_share(notes, share, rng):
    return [row if rng.random() < share else None for row in notes]


# Each method gives the estimator's parameters and the annotations, from c and the notes.
METHODS = {
    "erm": lambda c, notes, rng: ({"lipschitz": 0}, None),
    "notes": lambda c, notes, rng: ({}, notes),
    "shuffled": lambda c, notes, rng: ({}, rng.permutation(notes)),
    "oracle": lambda c, notes, rng: ({"annotation_metric": "categorical"}, c),
    "one-note": lambda c, notes, rng: ({}, [row[0] for row in notes]),
    "mean-distance": lambda c, notes, rng: ({"replicate_distance": "mean_distance"}, notes),
    "minilm": lambda c, notes, rng: ({"embedder": "sentence-transformers/all-MiniLM-L6-v2"}, notes),
    "half-annotated": lambda c, notes, rng: ({}, keep_share(notes, 0.5, rng)),
    "fifth-annotated": lambda c, notes, rng: ({}, keep_share(notes, 0.2, rng)),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument("--draws", type=int, default=5)
    parser.add_argument("--rows", type=int, default=4000)
    options = parser.parse_args()

    train = load_mnist("train")
    X_test, y_test, _ = make_confounded_digits(*load_mnist("test"), rotated=1, random_state=0)
    for method in options.methods:
        accuracies = []
        for seed in range(options.draws):
            rng = np.random.default_rng(seed)
            X, y, c = make_confounded_digits(
                *train, n_samples=options.rows, rotated=0.1, erased=0.1, random_state=rng
            )
            parameters, annotations = METHODS[method](c, simulate_notes(c, random_state=rng), rng)
            model = UVDROClassifier(l2=0.01, **parameters).fit(X, y, annotations=annotations)
            accuracies.append(100 * model.score(X_test, y_test))
        draws = " ".join(f"{accuracy:.1f}" for accuracy in accuracies)
        print(f"{method:16} {np.mean(accuracies):.1f}%  ({draws})", flush=True)


if __name__ == "__main__":
    main()
