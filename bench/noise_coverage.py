"""How often the 95% intervals of uvdro.noise cover the truth, in simulation.

python -m bench.noise_coverage [--only STUDY] [--draws N] [--resamples 199] [--quick]
"""

import argparse
import warnings
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import binom

from uvdro._utils.typing import FloatArray
from uvdro.noise import Population, audit, group_gaps

N_GROUPS = 20
SIZES = {
    "2 of 200": [200] * 2,
    "20 of 50": [50] * N_GROUPS,
    "20 of 200": [200] * N_GROUPS,
    "20, from 500 down to 10": np.geomspace(500, 10, N_GROUPS).astype(int).tolist(),
}
# How to draw each row's loss from its group's rank in [0, 1], and the true largest gap.
LOSSES: dict[str, tuple[Callable[[np.random.Generator, FloatArray], FloatArray], float]] = {
    "normal": (lambda rng, rank: rng.normal(0 * rank), 0),
    "unequal variances": (lambda rng, rank: rng.normal(0, 1 + 3 * rank), 0),
    "squared normal": (lambda rng, rank: rng.normal(0 * rank) ** 2, 0),
    "10% errors": (lambda rng, rank: (rng.random(len(rank)) < 0.1).astype(float), 0),
    "squared, true gap 1": (lambda rng, rank: (1 + rank) * rng.normal(0 * rank) ** 2, 1),
}
NOISE = np.array([0.5, 0.4, 0.0])


class Setting(NamedTuple):
    n_rows: int = 2000
    n_groups: int = 2
    distance: float = 1.0
    n_irrelevant: int = 0
    source: str = "noise_covariance"


NOISE_SOURCES = {
    "Known covariance": Setting(),
    "Reliability": Setting(source="reliability"),
    "One repeat": Setting(source="repeats"),
    "200 rows": Setting(n_rows=200),
}
MANY_FEATURES = {"500 rows, 25 features": Setting(n_rows=500, n_irrelevant=22)}
NO_GAP = {
    "Identical groups": Setting(distance=0),
    "20 identical groups": Setting(n_groups=N_GROUPS, distance=0),
}


def print_row(cells: Iterable[Any]) -> None:
    print(
        "|", " | ".join(f"{c:.1%}" if isinstance(c, float) else c for c in cells), "|", flush=True
    )


def print_header(*cells: str) -> None:
    print()
    print_row(cells)
    print_row(["---"] * len(cells))


def study_group_gaps(n_draws: int, n_resamples: int) -> None:
    rng = np.random.default_rng(0)
    print_header("Groups", *LOSSES)
    for name, sizes in SIZES.items():
        groups = np.repeat(range(len(sizes)), sizes)
        coverage = []
        for draw, truth in LOSSES.values():
            losses = (draw(rng, groups / groups.max()) for _ in range(n_draws))
            found = (
                group_gaps(x, groups, n_resamples=n_resamples, random_state=rng) for x in losses
            )
            coverage.append(np.mean([g.interval[0] <= truth <= g.interval[1] for g in found]))
        print_row([name, *coverage])


def study_small_groups(n_draws: int, n_resamples: int) -> None:
    """Find how often 0/1 errors show a gap, beside the z test's power on large groups."""
    rng, rates = np.random.default_rng(0), (0.02, 0.1, 0.3, 0.5)

    def alarms(losses: FloatArray, sizes: list[int]) -> bool:
        groups = np.repeat([0, 1], sizes)
        return group_gaps(losses, groups, n_resamples=n_resamples, random_state=rng).interval[0] > 0

    print_header("Rows beside 2,000", *(f"{rate:.0%} errors" for rate in rates))
    for size in (20, 30, 40):
        # Each of the small group's counts is weighted by its chance; the large group's is drawn.
        shares = []
        for rate in rates:
            chances = binom.pmf(range(size + 1), size, rate)
            share = chances[chances <= 1e-4].sum()
            for k in np.flatnonzero(chances > 1e-4):
                draws = (
                    np.r_[rng.random(2000) < rate, np.arange(size) < k]
                    for _ in range(1 + n_draws // 50)
                )
                share += chances[k] * np.mean([alarms(losses, [2000, size]) for losses in draws])
            shares.append(share)
        print_row([str(size), *shares])
    errors = 1.0 * (rng.random((n_draws, 2, 2000)) < [[0.1], [0.13]])
    means = errors.mean(axis=2)
    z = np.diff(means)[:, 0] / np.sqrt((means * (1 - means)).sum(axis=1) / 2000)
    print_header("Power, 10% and 13% errors in 2,000 rows each", "z test")
    print_row([np.mean([alarms(e.ravel(), [2000, 2000]) for e in errors]), np.mean(abs(z) > 1.96)])


def make_population(n_groups: int, distance: float) -> Population:
    """Return groups spread along a line, with a gap at zero noise unless `distance` is 0."""
    position = distance * np.linspace(0, 1, n_groups)
    return Population(
        weights=np.full(n_groups, 1 / n_groups),
        means=np.outer(position, [1.5, -0.8, 0.5]),
        covariances=[[1.2, 0.3, 0.1], [0.3, 1.5, 0.0], [0.1, 0.0, 1.0]],
        noise_covariances=np.diag(NOISE),
        beta=[2.0, -1.0, 0.5],
        group_offsets=-0.3 * position,
        outcome_variances=1 + position / 2,
    )


def audit_covers(setting: Setting, n_resamples: int, rng: np.random.Generator) -> list[bool]:
    """Audit one sample, and say of each column of the table whether all pairs were covered."""
    population, source = make_population(setting.n_groups, setting.distance), setting.source
    X, y, groups, Z = population.sample(setting.n_rows, random_state=rng)
    X = np.hstack([X, rng.normal(size=(len(X), setting.n_irrelevant))])
    centred = population.means - population.weights @ population.means
    signal = np.diagonal(population.covariances[0]) + population.weights @ centred**2
    information = {
        "noise_covariance": dict(enumerate(NOISE)),
        "reliability": signal / (signal + NOISE),
        "repeats": Z + rng.normal(size=Z.shape) * NOISE**0.5,
    }
    options: dict[str, Any] = {source: information[source], "n_resamples": n_resamples}
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        result = audit(X, y, groups, pair=(0, 1), random_state=rng, **options)

    exact = population.with_noise(np.diag(0 * NOISE))
    truths = {
        g: [p.pairwise(use_group=g).pairs for p in (population, exact)] for g in (False, True)
    }

    def covered(use_group: bool, measure: str, part: str) -> bool:
        for gap in result.gaps:
            if (gap.use_group, gap.measure) == (use_group, measure):
                pair: Any = gap.pair
                seen, clean = (getattr(pairs[pair], measure) for pairs in truths[use_group])
                truth = {"observed": seen, "at_zero_noise": clean, "due_to_noise": seen - clean}
                _, low, high = getattr(gap, part)
                if not low <= truth[part] <= high:
                    return False
        return True

    first = result.features[0].by_noise_source
    return [
        covered(False, "residual_gap", "observed"),
        covered(False, "residual_gap", "at_zero_noise"),
        covered(False, "residual_gap", "due_to_noise"),
        covered(False, "squared_gap", "due_to_noise"),
        covered(True, "group_coefficient", "due_to_noise"),
        covered(True, "cld_squared", "observed"),
        first.low <= population.attribution(use_group=False).by_noise_source[0] <= first.high,
    ]


def study_audit(settings: dict[str, Setting], n_draws: int, n_resamples: int) -> None:
    rng = np.random.default_rng(0)
    print_header(
        "Setting",
        "Residual gap, observed",
        "At zero noise",
        "Due to noise",
        "Squared gap due to noise",
        "Group coefficient due to noise",
        "Squared CLD, observed",
        "One feature's term",
    )
    for name, setting in settings.items():
        hits = [audit_covers(setting, n_resamples, rng) for _ in range(n_draws)]
        print_row([name, *np.mean(hits, axis=0)])


def main() -> None:
    studies: dict[str, tuple[Callable[[int, int], None], int]] = {
        "group_gaps": (study_group_gaps, 200),
        "small_groups": (study_small_groups, 1000),
        "audit": (partial(study_audit, NOISE_SOURCES), 500),
        "many_features": (partial(study_audit, MANY_FEATURES), 200),
        "no_gap": (partial(study_audit, NO_GAP), 200),
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=studies, help="run one study")
    parser.add_argument("--draws", type=int, help="data sets for each setting")
    parser.add_argument("--resamples", type=int, default=199, help="resamples of each data set")
    parser.add_argument("--quick", action="store_true", help="two data sets for each setting")
    arguments = parser.parse_args()
    for name, (study, n_draws) in studies.items():
        if arguments.only in (None, name):
            study(2 if arguments.quick else arguments.draws or n_draws, arguments.resamples)


if __name__ == "__main__":
    main()
