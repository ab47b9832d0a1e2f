"""Speed of the noise audit beside fairlearn's bootstrap, and its growth with the number of rows.

python bench/noise_audit.py peer       # needs the law school data; see uvdro.datasets
python bench/noise_audit.py scaling --resamples 200
"""

import argparse
import time
import tracemalloc
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from fairlearn.metrics import MetricFrame
from sklearn.linear_model import LinearRegression
from threadpoolctl import threadpool_limits

from uvdro.datasets import load_law_school
from uvdro.noise import Population, audit, group_gaps

N_FEATURES = 20


def seconds(job: Callable[[], object]) -> float:
    start = time.perf_counter()
    job()
    return time.perf_counter() - start


def peak_megabytes(job: Callable[[], object]) -> float:
    tracemalloc.start()
    job()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def compare_with_peer(n_resamples: int) -> None:
    law = load_law_school()
    X, y, groups = law.data, law.target, law.group
    predictions = LinearRegression().fit(X, y).predict(X)
    settings: dict[str, Any] = {"n_resamples": n_resamples, "random_state": 0}
    ours: dict[str, Callable[[], object]] = {
        "audit": partial(audit, X, y, groups, reliability={"lsat": 0.9, "ugpa": 0.85}, **settings),
        "group_gaps": partial(group_gaps, (y - predictions) ** 2, groups, **settings),
    }
    # The peer has the lighter job: one plain NumPy metric of predictions that are never refitted.
    peer = seconds(
        lambda: MetricFrame(
            metrics=lambda truth, predicted: np.mean((truth - predicted) ** 2),
            y_true=y,
            y_pred=predictions,
            sensitive_features=groups,
            n_boot=n_resamples,
            ci_quantiles=[0.025, 0.975],
            random_state=0,
        ).difference_ci()
    )
    print(f"{len(y):,} rows, {X.shape[1]} features, {n_resamples:,} resamples, one thread")
    print(f"MetricFrame  {peer:7.2f} s")
    for name, job in ours.items():
        median = np.median([seconds(job) for _ in range(3)])
        print(f"{name:11}  {median:7.2f} s  {peer / median:5.0f} times as fast")


def measure_scaling(n_resamples: int) -> None:
    identity, ones = np.eye(N_FEATURES), np.ones(N_FEATURES)
    population = Population(
        [0.3, 0.7], [0 * ones, ones / 4], identity, identity / 4, ones, outcome_variances=4
    )
    print(f"{N_FEATURES} features, {n_resamples:,} resamples, one thread")
    print(f"{'rows':>9}  {'seconds':>7}  {'X, MB':>6}  {'peak beyond the input, MB':>25}")
    for n_rows in (10_000, 100_000, 1_000_000):
        X, y, groups, _ = population.sample(n_rows, random_state=0)
        job = partial(
            audit, X, y, groups, noise_covariance=0.25, n_resamples=n_resamples, random_state=0
        )
        print(
            f"{n_rows:9,}  {seconds(job):7.2f}  {X.nbytes / 1e6:6.0f}  {peak_megabytes(job):25.0f}"
        )


def main() -> None:
    benchmarks = {"peer": compare_with_peer, "scaling": measure_scaling}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("benchmark", choices=benchmarks)
    parser.add_argument("--resamples", type=int, default=1000)
    arguments = parser.parse_args()
    with threadpool_limits(1):
        benchmarks[arguments.benchmark](arguments.resamples)


if __name__ == "__main__":
    main()
