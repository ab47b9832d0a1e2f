"""Accuracy and coverage of `audit(estimator=...)`, in simulations where exact features are known.

python -m bench.noise_simex [--model logistic|linear|trees] [--runs N] [--quick]
"""

import argparse
import time
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit
from sklearn.base import clone, is_classifier
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from threadpoolctl import threadpool_limits

from uvdro._results.formatting import format_table
from uvdro._utils.typing import FloatArray
from uvdro.noise import Population, Sample, audit

N_ROWS = 4000
N_FOLDS = 5
BETA = np.array([1.2, 0.6, -0.5])
MEANS = np.array([[0.0, 0.0, 0.0], [1.0, 0.5, 0.3]])
SHARES = np.array([0.35, 0.65])
COVARIANCE = np.array([[1.0, 0.3, 0.1], [0.3, 1.0, 0.0], [0.1, 0.0, 1.0]])


class Study(NamedTuple):
    make: Callable[[], Any]
    reliabilities: list[tuple[float, ...]]
    n_runs: int


ONE_NOISY = [(0.8, 1.0, 1.0), (0.65, 1.0, 1.0), (0.5, 1.0, 1.0)]
TWO_NOISY = [(0.6, 0.8, 1.0)]
STUDIES = {
    "logistic": Study(LogisticRegression, ONE_NOISY + TWO_NOISY, 50),
    "linear": Study(LinearRegression, ONE_NOISY[2:] + TWO_NOISY, 20),
    "trees": Study(
        partial(HistGradientBoostingClassifier, max_iter=30, learning_rate=0.2, max_depth=3),
        ONE_NOISY[::2],
        15,
    ),
}


def draw(model: Any, noise: FloatArray, n_rows: int, rng: np.random.Generator) -> Sample:
    """Draw rows whose outcome has a gap between the groups even at zero noise."""
    population = Population(
        SHARES, MEANS, COVARIANCE, np.diag(noise), BETA, -0.8, group_offsets=[0, -0.2]
    )
    sample = population.sample(n_rows, random_state=rng)
    if is_classifier(model):
        return sample._replace(y=1.0 * (rng.random(n_rows) < expit(sample.y)))
    return sample._replace(y=sample.y + rng.normal(size=n_rows))


def true_gaps(model: Any, noise: FloatArray, n_draws: int, rng: np.random.Generator) -> FloatArray:
    """Return the gap as observed, with exact features, and with only the first one exact.

    The model is fitted on as many rows as in the audit's folds, and scored on fresh ones.
    """
    gaps = np.empty((n_draws, 3))
    for row in gaps:
        train = draw(model, noise, N_ROWS - N_ROWS // N_FOLDS, rng)
        test = draw(model, noise, 10 * N_ROWS, rng)
        for k, exact in enumerate([[False] * 3, [True] * 3, [True, False, False]]):
            fitted = clone(model).fit(np.where(exact, train.Z, train.X), train.y)
            X = np.where(exact, test.Z, test.X)
            errors = test.y - (
                fitted.predict_proba(X)[:, 1] if is_classifier(model) else fitted.predict(X)
            )
            row[k] = errors[test.groups == 1].mean() - errors[test.groups == 0].mean()
    means: FloatArray = gaps.mean(axis=0)
    return means


def run(name: str, reliability: tuple[float, ...], n_runs: int, seed: int) -> list[str]:
    model, rng = STUDIES[name].make(), np.random.default_rng(seed)
    signal = np.diagonal(COVARIANCE) + SHARES.prod() * MEANS[1] ** 2
    noise = signal * (1 / np.array(reliability) - 1)
    seen, clean, better = true_gaps(model, noise, min(3 * n_runs, 100), rng)
    truths = np.array([seen, clean, seen - clean, better - seen])
    found, agrees, n_warned, start = [], [], 0, time.process_time()
    for _ in range(n_runs):
        data = draw(model, noise, N_ROWS, rng)[:3]
        with warnings.catch_warnings(record=True, action="always") as cautions:
            result = audit(*data, estimator=model, reliability=reliability, random_state=rng)
        n_warned += bool(cautions)
        gap, first = result.gap(), result.features[0]
        found.append([gap.observed, gap.at_zero_noise, gap.due_to_noise, first.change_if_exact])
        if name == "linear":
            exact: Any = audit(*data, reliability=reliability, n_resamples=40).gap().due_to_noise
            due: Any = gap.due_to_noise
            agrees.append(due.low <= exact.value <= due.high)
    values, low, high = np.moveaxis(np.array(found), -1, 0)
    errors = values[:, 2] / truths[2] - 1
    return [
        name,
        ", ".join(f"{r:g}" for r in reliability if r < 1),
        str(n_runs),
        f"{truths[2]:.3f}",
        f"{errors.mean():+.1%}",
        f"{errors.std(ddof=1):.1%}",
        f"{np.median(high - low, axis=0)[2] / 2 / truths[2]:.0%}",
        *(f"{share:.0%}" for share in ((low <= truths) & (truths <= high)).mean(axis=0)),
        str(n_warned),
        f"{np.mean(agrees):.0%}" if agrees else "",
        f"{(time.process_time() - start) / n_runs:.1f}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", choices=STUDIES, help="study one model")
    parser.add_argument("--runs", type=int, help="data sets for each row")
    parser.add_argument("--seed", type=int, default=1000, help="seeds under 100 chose the settings")
    parser.add_argument("--quick", action="store_true", help="two runs of one row")
    args = parser.parse_args()
    rows = [
        [
            *("Model", "Reliability", "Runs", "True part due to noise", "Bias", "SD", "Margin"),
            *("Covers observed", "at zero noise", "due to noise", "one feature"),
            *("Warned", "Holds closed form", "CPU s"),
        ]
    ]
    jobs = [
        (name, reliability, args.runs or study.n_runs, args.seed + k)
        for name, study in STUDIES.items()
        for k, reliability in enumerate(study.reliabilities)
        if args.model in (None, name)
    ]
    with threadpool_limits(1):
        rows += [run(*jobs[0][:2], 2, args.seed)] if args.quick else [run(*job) for job in jobs]
    print(format_table(rows, style="pipe"))


if __name__ == "__main__":
    main()
