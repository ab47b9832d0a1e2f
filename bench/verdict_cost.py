"""What `uvdro.compare` costs with its default baselines, in fits and in CPU time on one thread.

python -m bench.verdict_cost
PYTHONPATH=another/release/python python -m bench.verdict_cost --linear-only
"""

import argparse
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from tabulate import tabulate
from threadpoolctl import threadpool_limits

from uvdro import compare

N_FEATURES = 20


def make_table(n_rows: int, classifies: bool) -> tuple[Any, Any, Any]:
    """In a tenth of the rows, which are labelled so, the first feature points the other way."""
    rng = np.random.default_rng(0)
    X, is_rare = rng.standard_normal((n_rows, N_FEATURES)), rng.random(n_rows) < 0.1
    y = np.where(is_rare, -1.5, 1.5) * X[:, 0] + X[:, 1:].sum(axis=1) / 3 + rng.normal(size=n_rows)
    return X, y > 0 if classifies else y, np.where(is_rare, "rare", "usual")


def seconds(call: Callable[[], object]) -> float:
    start = time.process_time()
    call()
    return time.process_time() - start


def round_lightgbm(n_rows: int, classifies: bool) -> tuple[int, float]:
    """The number of fits, and the time in plain fits."""
    import lightgbm

    fits = []

    class Counted(lightgbm.LGBMClassifier if classifies else lightgbm.LGBMRegressor):
        def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Any:
            fits.append(len(y))
            return super().fit(X, y, sample_weight=sample_weight)

    (X, y, labels), model = make_table(n_rows, classifies), Counted(n_jobs=1, verbose=-1)
    plain = np.median([seconds(partial(model.fit, X, y)) for _ in range(3)])
    fits.clear()
    taken = seconds(partial(compare, X, y, labels, estimator=model, random_state=0))
    return len(fits), taken / plain


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--linear-only", action="store_true")
    parser.add_argument("--quick", action="store_true", help="only check that it runs")
    args, rows = parser.parse_args(), []
    small, large = (200, 200) if args.quick else (3_000, 30_000)
    with threadpool_limits(1):
        compare(*make_table(200, False), cv=2, baselines=[])  # so that imports are not timed
        for task, classifies in [("numbers", False), ("classes", True)][: 2 - args.quick]:
            linear = partial(compare, *make_table(small, classifies))
            taken = np.mean([seconds(partial(linear, random_state=seed)) for seed in range(3)])
            rows.append(["linear", task, small, "", f"{taken:.2f} s"])
            if not args.linear_only:
                n_fits, ratio = round_lightgbm(large, classifies)
                rows.append(["LightGBM", task, large, n_fits, f"{ratio:.0f} plain fits"])
    print(tabulate(rows, ["Model", "Outcome", "Rows", "Fits", "CPU time"], "pipe"))


if __name__ == "__main__":
    main()
