"""Measure ShiftRobustClassifier's time and memory on large simulated tables.

Each size runs in a process of its own, beside scikit-learn's logistic regression on the same rows.
"""

import argparse
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
from sklearn.linear_model import LogisticRegression

from uvdro import ShiftRobustClassifier
from uvdro._results.formatting import format_table
from uvdro.datasets import simulate_notes


def measure(kind: str, n_rows: int) -> list[str]:
    """The first of 20 features points the wrong way in a tenth of the rows."""
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(n_rows, 20)), rng.integers(2, size=n_rows)
    is_rare = rng.random(n_rows) < 0.1
    X[:, 0] += np.where(is_rare, -2, 2) * (y - 0.5)
    X[:, 1:4] += (y - 0.5)[:, None]
    if kind == "embeddings":
        annotations = rng.normal(size=(n_rows, 16)) + is_rare[:, None]
    else:  # a serial number makes every note distinct
        notes = simulate_notes(
            np.where(is_rare, "rotated", "upright"), n_replicates=1, random_state=0
        )
        annotations = [f"{note} case {k}" for k, (note,) in enumerate(notes)]

    def seconds(model: object, **arguments: object) -> float:
        start = time.perf_counter()
        model.fit(X, y, **arguments)
        return time.perf_counter() - start

    plain = min(seconds(LogisticRegression()) for _ in range(3))
    model = ShiftRobustClassifier(random_state=0)
    robust = seconds(model, annotations=annotations)
    if model.route_ != "notes" or not model.converged_:
        raise RuntimeError(f"The fit did not do the work to be timed:\n{model.subpopulations_}")
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20  # Linux counts KiB
    times = f"{robust:.1f} s", f"{plain:.2f} s", f"{robust / plain:.1f}"
    return [kind, f"{n_rows:,}", *times, f"{peak:.2f} GiB"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="2,000 rows of notes only")
    sizes = [("embeddings", 10**6), ("notes", 250_000), ("notes", 500_000), ("notes", 10**6)]
    rows = [["Annotations", "Rows", "Fit", "Logistic regression", "Ratio", "Peak memory"]]
    for kind, n_rows in [("notes", 2000)] if parser.parse_args().quick else sizes:
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            rows.append(pool.submit(measure, kind, n_rows).result())
    print(format_table(rows, style="pipe"))


if __name__ == "__main__":
    main()
