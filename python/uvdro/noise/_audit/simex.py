"""The audit of any estimator, by simulation and extrapolation (SIMEX; Cook and Stefanski, 1994).

Every figure comes from cross-validated refits at several levels of added noise. Its standard error
comes from half-samples, which vary about the whole as the whole does about the truth. Each costs
one refit a level, on half the rows, and that includes the variation of the fit and of the noise's
estimate. There are few of them, so the intervals use t quantiles.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import stdtrit

from uvdro._utils.messages import InputError, InputWarning
from uvdro._utils.parallel import progress_bar, run_jobs
from uvdro._utils.typing import BoolArray, FloatArray, IndexArray
from uvdro._utils.wording import count
from uvdro.noise._audit.extrapolation import (
    GRID,
    Extrapolation,
    extrapolate,
    features_in_play,
    least_squares_curves,
    noise_shares_in_play,
)
from uvdro.noise._audit.refits import LEVELS, Refitter
from uvdro.noise._audit.rows import CurvePoint, FeatureEffect, Gap, SensitivityPoint
from uvdro.noise._bootstrap import Estimate
from uvdro.noise._estimation.limits import Limits, differences, skewed_limits, too_small
from uvdro.noise._inputs import Groups, Pair
from uvdro.noise._theory import least_squares as ls

MEASURES = ("residual_gap", "squared_gap")
N_FOLDS = 5
_FAR_SHARE = 0.75
_LARGE_BEND = 0.25


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Simulation:
    """Mean losses by group for each split: first cross-validation, and then the half-samples."""

    means: FloatArray  # (splits, settings, measures, groups)
    linear: FloatArray  # (splits, grid, measures, groups), from `least_squares_curves`
    shares: FloatArray  # (splits, 1 + features), from `noise_shares_in_play`
    losses: FloatArray  # (measures, rows), held out and with no noise added
    groups: Groups

    def limits(self, values: FloatArray, level: float, doubt: FloatArray | float = 0.0) -> Limits:
        """Return intervals for (splits, columns) that hold for all columns at once."""
        critical = stdtrit(len(values) - 2, (1 + level ** (1 / values.shape[1])) / 2)
        margins = critical * np.hypot(values[1:].std(axis=0, ddof=1), doubt)
        return Limits(values[0], values[0] - margins, values[0] + margins)

    def curves(self, measure: int, pairs: IndexArray) -> FloatArray:
        return ls.pair_gaps(self.means[:, : len(LEVELS), measure], pairs)

    def extrapolated(self, measure: int, pairs: IndexArray) -> Extrapolation:
        curves = self.curves(measure, pairs)
        if curves.shape[1] == 1:  # there was no noise to add
            curves = np.zeros((len(curves), len(LEVELS), len(pairs)))
        return extrapolate(
            curves, ls.pair_gaps(self.linear[:, :, measure], pairs), self.shares[:, 0]
        )


def simulate(
    refitter: Refitter,
    estimate: Callable[[BoolArray | None], tuple[ls.JointMoments, FloatArray]],
    noisy: IndexArray,
    *,
    n_half_samples: int,
    rng: np.random.Generator,
    n_jobs: int | None,
    verbose: bool | None,
) -> Simulation:
    """Run the refits. `estimate` gives the moments and the noise from some rows, or from all."""
    groups, classifies = refitter.groups, refitter.pos_label is not None
    order = np.lexsort([rng.random(len(groups.codes)), refitter.outcomes, groups.codes])
    folds = [np.argsort(order) % N_FOLDS == fold for fold in range(N_FOLDS)]
    halves = [_half(groups, rng) for _ in range(n_half_samples)]
    if classifies and not all(np.ptp(refitter.outcomes[~held]) for held in folds + halves):
        raise InputError(
            "The rarer outcome has only {n}, so some half-samples have none to learn from. "
            "Use more rows.",
            n=count(np.bincount(refitter.outcomes.astype(np.int64)).min(), "row"),
        )
    estimates = [estimate(rows) for rows in (None, *(~held for held in halves))]
    noises = [noise[:, noisy[:, None], noisy] for _, noise in estimates]

    seeds = iter(rng.integers(2**31, size=N_FOLDS + n_half_samples).tolist())
    jobs = [partial(refitter.losses, held, noises[0], next(seeds)) for held in folds]
    for held, noise in zip(halves, noises[1:], strict=True):
        jobs.append(partial(_held_out_means, refitter, held, noise, next(seeds)))
    with progress_bar("Refitting with added noise", len(jobs), verbose=verbose) as bar:
        results = run_jobs(jobs, n_jobs=n_jobs, bar=bar)

    losses = np.empty((*results[0].shape[:2], len(order)))
    for held, found in zip(folds, results, strict=False):
        losses[..., held] = found
    means = [np.apply_along_axis(groups.means, -1, losses)]
    for held, found in zip(halves, results[N_FOLDS:], strict=True):
        # A half moves a gap through its own rows' losses, and through the fit. The second shows
        # on the other half, as the change from the cross-validated losses there.
        own, other = (np.apply_along_axis(groups.among(k).means, -1, losses) for k in (~held, held))
        means.append(own + found - other)
    kept = features_in_play(estimates[0][0], groups.means(losses[0, 0]))
    shares = np.array([noise_shares_in_play(*split, kept) for split in estimates])
    return Simulation(
        means=np.array(means),
        linear=np.array([least_squares_curves(*split, kept) for split in estimates]),
        shares=shares[:, np.append(0, 1 + noisy)],
        losses=losses[0],
        groups=groups,
    )


def _half(groups: Groups, rng: np.random.Generator) -> BoolArray:
    held = np.empty(len(groups.codes), dtype=bool)
    for rows in groups.rows:
        held[rows] = (rng.permutation(len(rows)) + rng.integers(2)) % 2
    return held


def _held_out_means(
    refitter: Refitter, held: BoolArray, noise: FloatArray, seed: int
) -> FloatArray:
    found = refitter.losses(held, noise, seed)
    losses = np.zeros((*found.shape[:2], len(held)))
    losses[..., held] = found
    return np.apply_along_axis(refitter.groups.among(held).means, -1, losses)


def gap_rows(
    simulation: Simulation, pairs: IndexArray, level: float, *, noise_is_known: bool
) -> Iterator[Gap]:
    """Yield a row for each measure and pair, and one without a pair for each largest gap."""
    groups = simulation.groups
    named: list[Pair | None] = [(groups.labels[j], groups.labels[k]) for j, k in pairs]
    critical = stdtrit(len(simulation.means) - 2, (1 + level ** (1 / len(pairs))) / 2)
    for index, (name, losses) in enumerate(zip(MEASURES, simulation.losses, strict=True)):
        seen, fit = simulation.curves(index, pairs)[:, 0], simulation.extrapolated(index, pairs)
        change = fit.changes[:, 0]
        parts = [simulation.limits(seen, level)]
        if noise_is_known:
            parts += [simulation.limits(v, level, fit.doubt) for v in (seen + change, -change)]
        # Half-samples of a small group miss the rare losses that it did not draw.
        skewed = differences(skewed_limits(losses, groups, critical), pairs)
        small = too_small(losses, groups)[pairs].any(axis=1)
        for k, part in enumerate(parts[:2]):
            parts[k] = part.hull(Limits(*(part.value + small * (np.array(skewed) - skewed.value))))
        columns = [[*part.estimates(), part.largest()] for part in parts]
        for pair, *estimates in zip([*named, None], *columns, strict=True):
            yield Gap(False, name, pair, *estimates)


def feature_rows(
    simulation: Simulation,
    pair: IndexArray,
    names: tuple[str, ...],
    noisy: IndexArray,
    level: float,
) -> Iterator[FeatureEffect]:
    """Yield a row for each of `names`, of which those at `noisy` were simulated."""
    fit = simulation.extrapolated(0, pair)
    changes = total = fit.changes[:, 0]
    if len(noisy) > 1:
        gaps = ls.pair_gaps(simulation.means[:, :, 0], pair)[..., 0]
        shares = simulation.shares[:, 1:]
        changes = (gaps[:, :1] - gaps[:, len(LEVELS) :]) * (1 + shares) / (1 - shares)
    # What the features change only together is shared out by what each changes alone.
    sizes = np.abs(changes[0]) if changes[0].any() else np.ones(changes.shape[1])
    portions = sizes / sizes.sum()
    terms = -changes - (total - changes.sum(axis=1, keepdims=True)) * portions
    none = Estimate(0.0, 0.0, 0.0)
    effects = [FeatureEffect(False, name, none, None, none) for name in names]
    for k, j in enumerate(noisy):
        term, change = (
            simulation.limits(values[:, [k]], level, fit.doubt * portions[k]).estimates()[0]
            for values in (terms, changes)
        )
        effects[j] = FeatureEffect(False, names[j], term, None, change)
    yield from effects


def curve_rows(simulation: Simulation, pair: IndexArray) -> Iterator[CurvePoint]:
    for index, name in enumerate(MEASURES):
        gaps = simulation.curves(index, pair)[0, :, 0]
        measured = dict(zip(LEVELS.tolist(), gaps.tolist(), strict=True))
        fitted = gaps[0] + simulation.extrapolated(index, pair).changes[0, :, 0]
        for added, value in zip(GRID.tolist(), fitted.tolist(), strict=True):
            yield CurvePoint(name, added, value, measured.get(added))


def sensitivity_rows(
    simulation: Simulation, pair: IndexArray, unreliability: float
) -> Iterator[SensitivityPoint]:
    """Read the curve for an assumed noise at every smaller noise too."""
    levels = GRID[GRID <= 0]
    for index, name in enumerate(MEASURES):
        seen = float(simulation.curves(index, pair)[0, 0, 0])
        changes = simulation.extrapolated(index, pair).changes[0, : len(levels), 0]
        for added, change in zip(levels[::-1].tolist(), changes[::-1].tolist(), strict=True):
            yield SensitivityPoint(
                False, name, 1 + added * unreliability, seen + change, 0 - change
            )


def instability(simulation: Simulation, pair: IndexArray, level: float) -> list[InputWarning]:
    """Return a caution if the gap in mean residual at zero noise hangs on the extrapolant."""
    curves, fit = simulation.curves(0, pair), simulation.extrapolated(0, pair)
    change = simulation.limits(fit.changes[:, 0], level, fit.doubt)
    rise = simulation.limits(curves[:, -1] - curves[:, 0], 1 - (1 - level) / 10)
    share, moves = simulation.shares[0, 0], rise.sizes().low > 0
    if share > _FAR_SHARE:
        reason = f"the noise is {share:.0%} of the variance that matters, so zero noise is far away"
    elif np.abs(fit.trust * fit.bend[0, 0]) > _LARGE_BEND * change.sizes().high:
        reason = "the gap does not follow the curve that noise usually gives"
    elif moves and change.sizes().low == 0:
        reason = "added noise moves the gap, but the refits vary too much to say how far"
    else:
        return []
    return [
        InputWarning(
            "The extrapolation to zero noise is unstable: {reason}. Look at the plot of the curve "
            "before you rely on the part due to noise.",
            reason=reason,
        )
    ]
