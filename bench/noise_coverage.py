"""How often the 95% intervals of uvdro.noise cover the truth, in simulation.

python -m bench.noise_coverage [--only STUDY] [--draws N] [--seed N] [--quick]

A hit needs every group or pair of a measure covered at once. Each cell is the lowest coverage
among the measures of its kind. A declined figure is left out; the last column counts data sets.
"""

import argparse
from collections.abc import Iterable
from functools import cache
from itertools import groupby
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import expit
from sklearn import config_context
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, clone, is_classifier
from sklearn.tree import DecisionTreeRegressor

from uvdro._utils.typing import FloatArray
from uvdro.noise import Population, audit, decision_gaps, group_gaps

Rng = np.random.Generator
N_RESAMPLES = 199
NOISE = np.array([0.5, 0.4, 0.0])
GAP_KINDS = ("Means", "Their gaps", "Rates", "Differences", "Ratios")
PARTS = ("observed", "at_zero_noise", "due_to_noise")
AUDIT_KINDS = ("Observed", "At zero noise", "Due to noise", "By feature")


def print_row(cells: Iterable[Any]) -> None:
    words = (f"{cell:.0%}" if isinstance(cell, float) else str(cell) for cell in cells)
    print("|", " | ".join(words), "|", flush=True)


def print_header(*cells: str) -> None:
    print()
    print_row(cells)
    print_row(["---"] * len(cells))


def covers(estimates: Iterable[Any], truths: Iterable[float]) -> float:
    (_, low, high), truth = np.transpose(list(estimates)), np.array(list(truths))
    return np.nan if np.isinf(low).any() else float(not ((truth < low) | (truth > high)).any())


def print_coverage(name: str, draws: list[dict[str, list[float]]], *more: str) -> None:
    """A draw has the hits of each kind's measures, or nothing if the audit refused its noise."""
    tables = [
        np.array([hits[kind] for hits in draws if hits]) for kind in next(filter(None, draws))
    ]
    lowest = (float(np.ma.masked_invalid(table).mean(axis=0).min()) for table in tables)
    n_whole = np.sum(~np.isnan(np.hstack(tables)).any(axis=1))
    print_row([name, *lowest, *more, len(draws) - n_whole])


def gaps_between(
    truth: FloatArray, pairs: Iterable[Any], combine: Any = np.subtract
) -> list[float]:
    return [combine(truth[second], truth[first]) for first, second in pairs]


def gap_hits(groups: Any, rng: Rng) -> dict[str, list[float]]:
    rank = np.arange(groups.max() + 1) / groups.max()
    by_row = rank[groups]
    hits: dict[str, list[float]] = {kind: [] for kind in GAP_KINDS}
    for losses, truth in [
        (rng.normal(by_row, 1 + 3 * by_row), rank),
        (rng.normal(0, np.sqrt(1 + by_row)) ** 2, 1 + rank),
        (1.0 * (rng.random(len(groups)) < 0.05 + 0.1 * by_row), 0.05 + 0.1 * rank),
    ]:
        found = group_gaps(losses, groups, n_resamples=N_RESAMPLES, random_state=rng)
        hits["Means"] += [covers(found.by_group.values(), truth)]
        hits["Their gaps"] += [covers(found.pairwise.values(), gaps_between(truth, found.pairwise))]

    def rates_of(rank: FloatArray) -> Any:
        chances = rng.random(len(rank)) * (0.7 + 0.3 * rank)  # uniform, and calibrated
        return decision_gaps(rng.random(len(rank)) < chances, chances, groups, pos_label=True)

    rates, top = rates_of(by_row), 0.7 + 0.3 * rank
    selected, base, both = 1 - 0.5 / top, top / 2, (top - 0.25 / top) / 2
    truths = selected, (selected - both) / (1 - base), 1 - both / base, both / selected, top**0
    for name, truth in zip(rates.by_group, truths, strict=True):
        gaps, ratios = rates.differences[name], rates.ratios[name]
        hits["Rates"] += [covers(rates.by_group[name].values(), truth)]
        hits["Differences"] += [covers(gaps.values(), gaps_between(truth, gaps))]
        hits["Ratios"] += [covers(ratios.values(), gaps_between(truth, ratios, np.divide))]
    return hits | {"No false finding": [str(rates_of(0 * by_row)).startswith("No gap")]}


def study_gaps(n_draws: int, rng: Rng) -> None:
    print_header("Groups", *GAP_KINDS, "No false finding", "Declined")
    for name, sizes in {
        "2 of 200": [200] * 2,
        "300 and 4": [300, 4],
        "10 of 50": [50] * 10,
        "10, from 500 down to 10": np.geomspace(500, 10, 10).astype(int).tolist(),
    }.items():
        groups = np.repeat(range(len(sizes)), sizes)
        print_coverage(name, [gap_hits(groups, rng) for _ in range(n_draws)])


class Linear(NamedTuple):
    sizes: tuple[int, ...] = (1000, 1000)
    distance: float = 1.0
    n_more: int = 0  # further noisy features
    source: str = "noise_covariance"
    is_skewed: bool = False


LINEAR = {
    "2,000 rows": Linear(),
    "Reliability": Linear(source="reliability"),
    "One repeat": Linear(source="repeats"),
    "Skewed features": Linear(is_skewed=True),
    "200 rows": Linear((100, 100)),
    "20 rows a feature": Linear((250, 250), n_more=22),
    "Groups of 300 and 4": Linear((300, 4)),
    "5 identical groups": Linear((200,) * 5, distance=0),
    "17 groups": Linear((100,) * 17),
}


@cache
def linear_truths(setting: Linear) -> tuple[Population, dict[bool, Any], dict[str, float]]:
    """The population, each model's gaps with the noise and without, and a feature's figures."""
    position, more = setting.distance * np.linspace(0, 1, len(setting.sizes)), setting.n_more
    noise, sizes = np.append(NOISE, [0.5] * more), np.array(setting.sizes)
    population = Population(
        sizes / sizes.sum(),
        np.outer(position, [1.5, -0.8, 0.5, *[0.3] * more]),
        np.eye(len(noise)),
        np.diag(noise),
        [2.0, -1.0, 0.5, *[0.5] * more],
        group_offsets=-0.3 * position,
        outcome_variances=1 + position / 2,
    )
    both = population, population.with_noise(np.diag(0 * noise))
    gaps = {g: [p.pairwise(use_group=g).pairs for p in both] for g in (False, True)}
    halved = population.with_noise(np.diag(noise / (1 + (np.arange(len(noise)) == 0))))
    twice = halved.discrepancy(use_group=False).residual_gap - gaps[False][0][0, 1].residual_gap
    terms, names = population.attribution(use_group=False), ("by_noise_source", "by_mean_gap")
    effects = {name: getattr(terms, name)[0] for name in (*names, "change_if_exact")}
    return population, gaps, effects | {"change_if_two": twice}


def linear_hits(setting: Linear, rng: Rng) -> dict[str, list[float]]:
    population, truths, effects = linear_truths(setting)
    noise = np.diagonal(population.noise_covariances[0])
    groups = np.repeat(range(len(setting.sizes)), setting.sizes)
    shape = len(groups), len(noise)
    Z = rng.exponential(size=shape) - 1 if setting.is_skewed else rng.normal(size=shape)
    Z += population.means[groups]
    errors = rng.normal(
        population.group_offsets[groups], population.outcome_variances[groups] ** 0.5
    )
    y = Z @ population.beta + errors
    X, again = Z + rng.normal(size=(2, *shape)) * np.sqrt(noise)
    centred = population.means - population.weights @ population.means
    signal = 1 + population.weights @ centred**2
    stated = {"noise_covariance": noise, "reliability": signal / (signal + noise), "repeats": again}
    options: dict[str, Any] = {setting.source: stated[setting.source], "n_resamples": N_RESAMPLES}
    try:
        result = audit(X, y, groups, pair=(0, 1), random_state=rng, **options)
    except ValueError:  # the rows contradict the noise by chance
        return {}

    hits: dict[str, list[float]] = {kind: [] for kind in PARTS}
    for (g, measure), group in groupby(result.gaps, lambda gap: (gap.use_group, gap.measure)):
        rows: list[Any] = list(group)
        seen, clean = np.array([[getattr(t[row.pair], measure) for row in rows] for t in truths[g]])
        for part, truth in zip(PARTS, np.round([seen, clean, seen - clean], 12), strict=True):
            hits[part].append(covers((getattr(row, part) for row in rows), truth))
    features = [covers([getattr(result.features[0], k)], [truth]) for k, truth in effects.items()]
    return hits | {"features": features}


def study_least_squares(n_draws: int, rng: Rng) -> None:
    print_header("Least squares", *AUDIT_KINDS, "Declined")
    for name, setting in LINEAR.items():
        print_coverage(name, [linear_hits(setting, rng) for _ in range(n_draws)])


class _Newton(BaseEstimator):  # type: ignore[misc]
    """Ridge regression with a penalty for each row, and without scikit-learn's slow checks."""

    def __init__(self, l2: float = 0.0) -> None:
        self.l2 = l2

    def __sklearn_clone__(self) -> Self:
        return type(self)(self.l2)

    def fit(self, X: FloatArray, y: FloatArray) -> Self:
        A, self.coef_ = np.column_stack([np.ones(len(X)), X]), np.zeros(X.shape[1] + 1)
        penalty = self.l2 * len(X) * np.diag(np.arange(A.shape[1]) > 0)
        for _ in range(20):
            mean, slope = self._link(A @ self.coef_)
            step = np.linalg.solve(
                (A.T * slope) @ A + penalty, A.T @ (y - mean) - penalty @ self.coef_
            )
            self.coef_ += step
            if np.abs(step).max() < 1e-3:
                break
        return self

    def _link(self, scores: FloatArray) -> tuple[FloatArray, Any]:
        return scores, 1

    def predict(self, X: FloatArray) -> Any:
        return self.coef_[0] + X @ self.coef_[1:]


class Line(RegressorMixin, _Newton):  # type: ignore[misc]
    pass


class Logistic(ClassifierMixin, _Newton):  # type: ignore[misc]
    classes_ = np.array([0, 1])

    def _link(self, scores: FloatArray) -> tuple[FloatArray, Any]:
        return (chances := expit(scores)), chances * (1 - chances)

    def predict_proba(self, X: FloatArray) -> Any:
        return expit(np.outer(super().predict(X), [-1, 1]))

    def predict(self, X: FloatArray) -> Any:
        return 1 * (super().predict(X) > 0)


class Refitted(NamedTuple):
    model: Any
    noise: tuple[float, ...]
    sizes: tuple[int, int] = (800, 1200)
    skew: float = 0.0  # of lognormal features
    n_repeated: int = 0  # people whose second measurement gives the noise; 0 if it is known


REFITTED = {
    "Logistic": Refitted(Logistic(), (0.5,)),
    "Logistic, two noisy features": Refitted(Logistic(), (0.8, 0.3)),
    "Logistic, 200 repeats": Refitted(Logistic(), (0.5,), n_repeated=200),
    "Logistic, skewed feature": Refitted(Logistic(), (0.4,), skew=0.7),
    "Logistic, skewed and noisier, 1,000 rows": Refitted(Logistic(), (1.0,), (400, 600), 0.7),
    "Logistic, very skewed, 5,000 rows": Refitted(Logistic(), (1.0,), (2000, 3000), 1.0),
    "Heavy ridge, 10,000 rows": Refitted(Line(0.5), (0.5,), (4000, 6000)),
    "Very heavy ridge": Refitted(Line(3.0), (0.5,)),
    "Least squares, 20 rows a feature": Refitted(Line(), (0.5, 0.5, *[0.0] * 8), (80, 120)),
    "Least squares, groups of 300 and 4": Refitted(Line(), (0.5,), (300, 4)),
    "Tree of depth 4": Refitted(DecisionTreeRegressor(max_depth=4), (0.5,), (400, 600)),
}


def draw(setting: Refitted, sizes: Any, rng: Rng) -> tuple[Any, ...]:
    groups, slopes = np.repeat([0, 1], sizes), 2 / np.arange(1, len(setting.noise) + 1)
    Z = rng.normal(size=(len(groups), len(slopes)))
    Z = (
        np.exp(setting.skew * Z + 0.6 * groups[:, None])
        if setting.skew
        else Z + np.outer(groups, 0.7 * slopes)
    )
    y = Z @ slopes - 2 - 0.2 * groups
    y = 1 * (y + rng.logistic(size=len(y)) > 0) if is_classifier(setting.model) else rng.normal(y)
    return Z + rng.normal(size=Z.shape) * np.sqrt(setting.noise), Z, y, groups


def true_gaps(setting: Refitted, n_draws: int, rng: Rng) -> FloatArray:
    """Both gaps with the noise, without, and with the first feature measured twice, on new rows."""
    gaps = np.empty((n_draws, 3, 2))
    first_halved = np.where(np.arange(len(setting.noise)) == 0, 0.5**0.5, 1)
    for row in gaps:
        (X, Z, y, _), test = (
            draw(setting, [n * 4 // 5 for n in setting.sizes], rng),
            draw(setting, [10_000] * 2, rng),
        )
        for k, scale in enumerate([1, 0, first_halved]):
            model, A = (
                clone(setting.model).fit(Z + scale * (X - Z), y),
                test[1] + scale * (test[0] - test[1]),
            )
            errors = test[2] - (
                model.predict_proba(A)[:, 1] if is_classifier(model) else model.predict(A)
            )
            row[k] = [np.diff((errors**power).reshape(2, -1).mean(axis=1))[0] for power in (1, 2)]
    return np.asarray(gaps.mean(axis=0))


def study_refits(n_draws: int, rng: Rng) -> None:
    print_header("Refitted model", *AUDIT_KINDS, "Error", "Reach", "Declined")
    for name, setting in REFITTED.items():
        (seen, clean, halved), parts = true_gaps(setting, 2 * n_draws + 20, rng), []
        draws: list[dict[str, list[float]]] = []
        for _ in range(n_draws):
            X, Z, y, groups = draw(setting, setting.sizes, rng)
            noise: dict[str, Any] = {"noise_covariance": setting.noise}
            if setting.n_repeated:
                noise = {"repeats": rng.normal(Z, np.sqrt(setting.noise))}
                noise["repeats"][rng.permutation(len(Z))[setting.n_repeated :]] = np.nan
            try:
                result = audit(X, y, groups, estimator=setting.model, random_state=rng, **noise)
            except ValueError:  # the rows contradict the noise by chance
                draws.append({})
                continue
            hits = {
                part: [
                    covers([getattr(gap, part)], [t])
                    for gap, t in zip(result.gaps, truth, strict=True)
                ]
                for part, truth in zip(PARTS, [seen, clean, seen - clean], strict=True)
            }
            twice = covers([result.features[0].change_if_two], [halved[0] - seen[0]])
            draws.append(hits | {"features": [twice]})
            parts.append(np.array(result.gap().due_to_noise) / (seen - clean)[0])
        value, low, high = np.transpose(parts)
        sizes = f"{np.median(value) - 1:+.0%}", f"±{np.median(np.abs(high - low)) / 2:.0%}"
        print_coverage(name, draws, *sizes)


def main() -> None:
    studies = {
        "gaps": (study_gaps, 300),
        "least_squares": (study_least_squares, 300),
        "refits": (study_refits, 80),
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=studies, help="run one study")
    parser.add_argument("--draws", type=int, help="data sets for each setting")
    parser.add_argument("--seed", type=int, default=1, help="(default: 1; 0 settled the methods)")
    parser.add_argument("--quick", action="store_true", help="one data set for each setting")
    args = parser.parse_args()
    for name, (study, n_draws) in studies.items():
        if args.only in (None, name):
            with config_context(skip_parameter_validation=True):
                study(1 if args.quick else args.draws or n_draws, np.random.default_rng(args.seed))


if __name__ == "__main__":
    main()
