"""Measure ShiftRobustClassifier's time and memory on simulated tables, beside plain fits.

Everything runs on one thread, and times are CPU times. Each case has a process of its own.
"""

import argparse
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
from lightgbm import LGBMClassifier
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

from uvdro import ShiftRobustClassifier
from uvdro._results.formatting import format_table
from uvdro.datasets import simulate_notes

# The model, the annotations, the rows and the classes.
SUITES = {
    "trees": [("LightGBM", kind, 30_000, 2) for kind in ("every label", "200 labels", "notes")],
    "classes": [("linear", "200 labels", 3000, n_classes) for n_classes in (50, 500)],
    "rows": [
        ("linear", "embeddings", 10**6, 2),
        ("linear", "notes", 250_000, 2),
    ],
}


def annotate(kind: str, is_rare: np.ndarray, rng: np.random.Generator) -> object:
    if kind == "embeddings":
        return rng.normal(size=(len(is_rare), 16)) + is_rare[:, None]
    if kind == "notes":  # a serial number makes every note distinct
        turns = np.where(is_rare, "rotated", "upright")
        notes = simulate_notes(turns, n_replicates=1, random_state=0)
        return [f"{note} case {k}" for k, (note,) in enumerate(notes)]
    return (
        is_rare if kind == "every label" else np.append(is_rare[:200], [None] * len(is_rare[200:]))
    )


def measure(name: str, kind: str, n_rows: int, n_classes: int) -> list[str]:
    """Some of 20 features point the wrong way in a tenth of the rows."""
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(n_rows, 20)), rng.integers(n_classes, size=n_rows)
    is_rare = rng.random(n_rows) < 0.1
    if n_classes == 2:
        X[:, 0] += np.where(is_rare, -2, 2) * (y - 0.5)
        X[:, 1:4] += (y - 0.5)[:, None]
    else:
        X += rng.normal(size=(n_classes, 20))[y] * np.where(
            np.outer(is_rare, range(20)) > 14, -1, 1
        )
    annotations = annotate(kind, is_rare, rng)

    def seconds(model: object, **arguments: object) -> float:
        with threadpool_limits(1):
            start = time.process_time()
            model.fit(X, y, **arguments)
            return time.process_time() - start

    trees = LGBMClassifier(n_jobs=1, verbose=-1) if name == "LightGBM" else None
    plain = min(seconds(LogisticRegression() if trees is None else trees) for _ in range(2))
    model = ShiftRobustClassifier(trees, random_state=0)
    robust = seconds(model, annotations=annotations)
    if model.route_ == "plain" or not getattr(model, "converged_", True):
        raise RuntimeError(f"The fit did not do the work to be timed:\n{model.subpopulations_}")
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20  # Linux counts KiB
    times = f"{robust:.1f} s", f"{plain:.2f} s", f"{robust / plain:.1f}"
    return [name, kind, f"{n_rows:,}", str(n_classes), *times, f"{peak:.1f} GiB"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--suites", nargs="+", choices=SUITES, default=list(SUITES))
    parser.add_argument("--quick", action="store_true", help="2,000 rows of notes only")
    options = parser.parse_args()
    cases = [case for suite in options.suites for case in SUITES[suite]]
    rows = [["Model", "Annotations", "Rows", "Classes", "Fit", "Plain fit", "Ratio", "Peak memory"]]
    for case in [("linear", "notes", 2000, 2)] if options.quick else cases:
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            rows.append(pool.submit(measure, *case).result())
    print(format_table(rows, style="pipe"))


if __name__ == "__main__":
    main()
