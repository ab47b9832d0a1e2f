"""How often the 95% intervals of uvdro.noise cover the truth, in simulation.

python -m bench.noise_coverage [--only STUDY] [--draws N] [--seed N] [--quick]

A declined figure is left out of its cell, and the last column counts those draws.
"""

import argparse
from collections.abc import Callable, Iterable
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


def print_row(cells: Iterable[Any]) -> None:
    words = (f"{cell:.0%}" if isinstance(cell, float) else str(cell) for cell in cells)
    print("|", " | ".join(words), "|", flush=True)


def print_header(*cells: str) -> None:
    print()
    print_row(cells)
    print_row(["---"] * len(cells))


def covers(estimate: Any, truth: float) -> float:
    return np.nan if np.isinf(estimate.high) else estimate.low <= truth <= estimate.high


def print_coverage(name: str, hits: list[list[float]]) -> None:
    table = np.ma.masked_invalid(hits)
    print_row([name, *map(float, table.mean(axis=0)), int(table.mask.any(axis=1).sum())])


def study_rates(n_draws: int, rng: Rng) -> None:
    """Groups that are alike: how often every interval, or the findings, show no gap."""
    losses: dict[str, Callable[[FloatArray], FloatArray]] = {
        "Normal losses": lambda rank: rng.normal(0 * rank),
        "Unequal variances": lambda rank: rng.normal(0, 1 + 3 * rank),
        "Squared errors": lambda rank: rng.normal(0 * rank) ** 2,
        "10% errors": lambda rank: 1.0 * (rng.random(len(rank)) < 0.1),
    }
    print_header("Groups", *losses, "Findings on decisions")
    for name, sizes in {
        "2 of 200": [200] * 2,
        "300 and 4": [300, 4],
        "20 of 50": [50] * 20,
        "20, from 500 down to 10": np.geomspace(500, 10, 20).astype(int).tolist(),
    }.items():
        groups, hits = np.repeat(range(len(sizes)), sizes), []
        for _ in range(n_draws):
            drawn = (draw(groups / groups.max()) for draw in losses.values())
            found = (
                group_gaps(x, groups, n_resamples=N_RESAMPLES, random_state=rng) for x in drawn
            )
            chances = rng.beta(2, 3, len(groups))
            rates = decision_gaps(rng.random(len(groups)) < chances, chances, groups)
            hits.append([*(gaps.interval[0] == 0 for gaps in found), str(rates).startswith("No")])
        print_row([name, *np.mean(hits, axis=0)])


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
    "10 identical groups": Linear((200,) * 10, distance=0),
}


def linear_covers(setting: Linear, rng: Rng) -> list[float]:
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
    groups = np.repeat(range(len(sizes)), sizes)
    shape = len(groups), len(noise)
    Z = rng.exponential(size=shape) - 1 if setting.is_skewed else rng.normal(size=shape)
    Z += population.means[groups]
    y = (
        Z @ population.beta
        + rng.normal(-0.3 * position, np.sqrt(1 + position / 2), (len(Z), len(sizes)))[
            range(len(Z)), groups
        ]
    )
    X, again = Z + rng.normal(size=(2, *shape)) * np.sqrt(noise)
    signal = (
        1 + population.weights @ (population.means - population.weights @ population.means) ** 2
    )
    stated = {"noise_covariance": noise, "reliability": signal / (signal + noise), "repeats": again}
    options: dict[str, Any] = {setting.source: stated[setting.source], "n_resamples": N_RESAMPLES}
    try:
        result = audit(X, y, groups, pair=(0, 1), random_state=rng, **options)
    except ValueError:  # the rows contradict the noise by chance
        return [np.nan] * 10

    both = population, population.with_noise(np.diag(0 * noise))
    truths = {g: [p.pairwise(use_group=g).pairs for p in both] for g in (False, True)}

    def covered(use_group: bool, measure: str, part: str) -> float:
        hits = []
        for gap in (g for g in result.gaps if (g.use_group, g.measure) == (use_group, measure)):
            pair: Any = gap.pair
            seen, clean = (getattr(pairs[pair], measure) for pairs in truths[use_group])
            truth = {"observed": seen, "at_zero_noise": clean, "due_to_noise": seen - clean}
            hits.append(covers(getattr(gap, part), truth[part]))
        return float(np.min(hits))

    halved = population.with_noise(np.diag(noise / (1 + (np.arange(len(noise)) == 0))))
    change = halved.discrepancy(use_group=False).residual_gap - truths[False][0][0, 1].residual_gap
    return [
        *(covered(False, m, part) for m in ("residual_gap", "squared_gap") for part in PARTS),
        covers(result.features[0].change_if_two, change),
        covered(True, "group_coefficient", "due_to_noise"),
        covered(True, "cld_squared", "observed"),
        covered(True, "cld_squared", "due_to_noise"),
    ]


PARTS = ("observed", "at_zero_noise", "due_to_noise")
COLUMNS = [f"{gap}: {part}" for gap in ("Residual", "Squared") for part in ("seen", "zero", "due")]


def study_least_squares(n_draws: int, rng: Rng) -> None:
    print_header(
        "Setting", *COLUMNS, "Twice", "Coefficient: due", "CLD: seen", "CLD: due", "Declined"
    )
    for name, setting in LINEAR.items():
        print_coverage(name, [linear_covers(setting, rng) for _ in range(n_draws)])


class _Newton(BaseEstimator):  # type: ignore[misc]
    """Ridge regression with a penalty for each row, and without scikit-learn's slow checks."""

    def __init__(self, l2: float = 0.0) -> None:
        self.l2 = l2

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


REFITTED = {
    "Logistic": Refitted(Logistic(), (0.5,)),
    "Logistic, two noisy features": Refitted(Logistic(), (0.8, 0.3)),
    "Logistic, skewed feature": Refitted(Logistic(), (0.4,), skew=0.7),
    "Logistic, very skewed, 10,000 rows": Refitted(Logistic(), (1.0,), (4000, 6000), 1.0),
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
    print_header("Setting", *COLUMNS, "Twice", "Declined", "Error of the residual's part", "Reach")
    for name, setting in REFITTED.items():
        (seen, clean, halved), hits, parts = true_gaps(setting, 2 * n_draws + 50, rng), [], []
        truths = np.column_stack([seen, clean, seen - clean]).ravel()
        for _ in range(n_draws):
            X, _, y, groups = draw(setting, setting.sizes, rng)
            options: dict[str, Any] = {"noise_covariance": setting.noise, "random_state": rng}
            result = audit(X, y, groups, estimator=setting.model, n_resamples=40, **options)
            found = [getattr(gap, part) for gap in result.gaps for part in PARTS]
            hits.append(
                [
                    *map(covers, found, truths),
                    covers(result.features[0].change_if_two, halved[0] - seen[0]),
                ]
            )
            parts.append(np.array(found[2]) / truths[2])
        table, (value, low, high) = np.ma.masked_invalid(hits), np.transpose(parts)
        sizes = f"{np.median(value) - 1:+.0%}", f"±{np.median(np.abs(high - low)) / 2:.0%}"
        print_row(
            [name, *map(float, table.mean(axis=0)), int(table.mask.any(axis=1).sum()), *sizes]
        )


def main() -> None:
    studies = {
        "rates": (study_rates, 200),
        "least_squares": (study_least_squares, 300),
        "refits": (study_refits, 100),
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
