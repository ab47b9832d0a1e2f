"""Speed of the noise audit beside fairlearn's bootstrap, and its growth with rows and groups.

python -m bench.noise_audit peer       # needs the law school data; see uvdro.datasets
python -m bench.noise_audit rows
python -m bench.noise_audit groups [--baseline FOLDER]   # a folder that holds another uvdro
"""

import argparse
import os
import resource
import subprocess
import sys
import time
import tracemalloc
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from sklearn.linear_model import LinearRegression
from threadpoolctl import threadpool_limits

from uvdro.datasets import load_law_school
from uvdro.noise import Population, audit, group_gaps

N_FEATURES = 20


def seconds(job: Callable[[], object]) -> float:
    start = time.process_time()
    job()
    return time.process_time() - start


def peak_megabytes(job: Callable[[], object]) -> float:
    tracemalloc.start()
    job()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def compare_with_peer(n_resamples: int) -> None:
    from fairlearn.metrics import MetricFrame  # kept out of the processes that measure memory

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


def measure_rows(n_resamples: int, sizes: list[int]) -> None:
    identity, ones = np.eye(N_FEATURES), np.ones(N_FEATURES)
    population = Population(
        [0.3, 0.7], [0 * ones, ones / 4], identity, identity / 4, ones, outcome_variances=4
    )
    print(f"{N_FEATURES} features, {n_resamples:,} resamples, one thread")
    print(f"{'rows':>9}  {'CPU s':>7}  {'X, MB':>6}  {'peak beyond the input, MB':>25}")
    for n_rows in sizes:
        X, y, groups, _ = population.sample(n_rows, random_state=0)
        job = partial(
            audit, X, y, groups, noise_covariance=0.25, n_resamples=n_resamples, random_state=0
        )
        print(
            f"{n_rows:9,}  {seconds(job):7.2f}  {X.nbytes / 1e6:6.0f}  {peak_megabytes(job):25.0f}"
        )


def audit_groups(n_groups: int, n_resamples: int) -> None:
    """Print the least CPU seconds of three audits with their reports, and the peak megabytes."""
    rng = np.random.default_rng(0)
    groups = rng.integers(n_groups, size=20_000)
    Z = rng.normal(size=(len(groups), 10)) + rng.normal(0, 0.3, (n_groups, 10))[groups]
    X, y = Z + rng.normal(0, 0.5, Z.shape), Z.sum(axis=1) + rng.normal(0, 2, len(Z))
    options: dict[str, Any] = {"noise_covariance": 0.25, "n_resamples": n_resamples}
    least = min(seconds(lambda: str(audit(X, y, groups, **options))) for _ in range(3))
    unit = 1e6 if sys.platform == "darwin" else 1e6 / 1024
    print(least, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / unit)


def measure_groups(n_resamples: int, sizes: list[int], baseline: str | None) -> None:
    def measure(size: int, **environment: str) -> list[float]:
        command = [
            sys.executable,
            __file__,
            "groups",
            f"--one={size}",
            f"--resamples={n_resamples}",
        ]
        output = subprocess.check_output(command, env=os.environ | environment, text=True)
        return list(map(float, output.split()))

    print(f"20,000 rows, 10 features, {n_resamples:,} resamples, one thread, a process each")
    for size in sizes:
        cpu, peak = measure(size)
        print(f"{size:3} groups  {cpu:5.2f} CPU s  {peak:4.0f} MB", flush=True)
        if baseline and size == sizes[0]:
            theirs, peak = measure(size, PYTHONPATH=baseline)
            print(
                f"  baseline  {theirs:5.2f} CPU s  {peak:4.0f} MB  {theirs / cpu:.1f} times as long"
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("benchmark", choices=["peer", "rows", "groups"])
    parser.add_argument("--resamples", type=int, help="(default: 1000 for groups, or else 200)")
    parser.add_argument("--baseline", metavar="FOLDER", help="holds another version of uvdro")
    parser.add_argument("--quick", action="store_true", help="small sizes, to check that it runs")
    parser.add_argument("--one", type=int, help=argparse.SUPPRESS)
    args = parser.parse_args()
    n_resamples = (
        40 if args.quick else args.resamples or (1000 if args.benchmark == "groups" else 200)
    )
    with threadpool_limits(1):
        if args.one:
            audit_groups(args.one, n_resamples)
        elif args.benchmark == "peer":
            compare_with_peer(n_resamples)
        elif args.benchmark == "rows":
            measure_rows(n_resamples, [10_000] if args.quick else [10_000, 100_000, 1_000_000])
        else:
            measure_groups(n_resamples, [25] if args.quick else [60, 100], args.baseline)


if __name__ == "__main__":
    main()
