"""The audit of any estimator, by simulation and extrapolation (SIMEX; Cook and Stefanski, 1994).

Every figure comes from cross-validated refits at several levels of added noise. Its standard error
comes from half-samples, which vary about the whole as the whole does about the truth. Each costs
one refit a level, on half the rows, and that includes the variation of the fit and of the noise's
estimate. There are few of them, so the intervals use t quantiles.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy.special import ndtr, stdtrit

from uvdro._held_out.copies import find_clusters
from uvdro._held_out.folds import make_splits
from uvdro._results import Estimate
from uvdro._utils.messages import InputError
from uvdro._utils.parallel import progress_bar, run_jobs
from uvdro._utils.typing import BoolArray, FloatArray, IndexArray
from uvdro._utils.wording import count
from uvdro.noise._audit import extrapolation as ex
from uvdro.noise._audit.refits import LEVELS, Refitter, refit_losses
from uvdro.noise._audit.rows import (
    NOISE_REMOVED,
    AuditTables,
    CurvePoint,
    FeatureEffect,
    SensitivityPoint,
)
from uvdro.noise._estimation.admissible import assumed_noise, clip_noise
from uvdro.noise._estimation.noisy_sample import NoisySample
from uvdro.noise._gaps.limits import Limits, clearest_pair, critical_value, small_group_allowance
from uvdro.noise._theory import least_squares as ls

_MEASURES = ("residual_gap", "squared_gap")
_N_FOLDS = 5
_ASSUMED_SHARE = 0.5  # the most noise that the curve over reliabilities reaches
_FAR_SHARE = 0.75


@dataclass(frozen=True, eq=False)
class _Simulation:
    """Mean losses by group for each split: first cross-validation, and then the half-samples."""

    means: FloatArray  # (splits, settings, measures, groups)
    linear: FloatArray  # (splits, grid, measures, groups), from `least_squares_curves`
    shares: FloatArray  # (splits, 1 + noisy features), from `noise_shares_in_play`
    level: float

    def limits(self, values: FloatArray, doubt: Any = 0.0, further: Any = 0.0) -> Limits:
        """Intervals for (splits, columns) that hold for all columns at once."""
        t = stdtrit(len(values) - 2, ndtr(critical_value(values.shape[1], self.level)))
        return Limits.around(
            values[0], t * np.hypot(values[1:].std(axis=0, ddof=1), doubt) + further
        )

    def gaps(self, measure: int, pairs: IndexArray) -> FloatArray:
        return ls.pair_gaps(self.means[:, :, measure], pairs)

    def extrapolated(self, measure: int, pairs: IndexArray) -> ex.Extrapolation:
        curves = self.gaps(measure, pairs)[:, : len(LEVELS)]
        if curves.shape[1] == 1:  # there was no noise to add
            curves = np.zeros((len(curves), len(LEVELS), len(pairs)))
        return ex.extrapolate(
            curves, ls.pair_gaps(self.linear[:, :, measure], pairs), self.shares[:, 0]
        )


def audit_estimator(
    refitter: Refitter,
    sample: NoisySample,
    pair: tuple[int, int] | None,
    limit: float | None,
    level: float,
    n_half_samples: int,
    rng: np.random.Generator,
    n_jobs: int | None,
    verbose: bool | None,
) -> tuple[AuditTables, FloatArray]:
    """The tables, and a classifier's held-out decisions."""
    groups, weights = sample.groups, sample.weights
    noisy = np.flatnonzero(sample.noisy if sample.source else sample.continuous)
    stated, unreliability = sample.estimate()[1], 0.0
    if not sample.source and len(noisy):
        unit, unreliability = assumed_noise(sample, _ASSUMED_SHARE)
        stated = unreliability * unit

    def estimate(kept: BoolArray | None) -> tuple[ls.JointMoments, FloatArray]:
        moments, noise = sample.estimate(kept)
        noise = np.where(np.isnan(noise), stated, noise) if sample.source else stated
        return moments, noise if limit is None else clip_noise(moments, noise, limit)

    folds, halves = _hold_out(refitter, sample, n_half_samples, rng)
    estimates = [estimate(kept) for kept in (None, *(~held for held in halves))]
    noises = [noise[:, noisy[:, None], noisy] for _, noise in estimates]
    seeds, data = (
        iter(rng.integers(2**31, size=len(folds + halves)).tolist()),
        (refitter, sample, noisy),
    )
    jobs: list[Any] = [partial(refit_losses, *data, held, noises[0], next(seeds)) for held in folds]
    jobs += [
        partial(_half_means, *data, *h, next(seeds)) for h in zip(halves, noises[1:], strict=True)
    ]
    with progress_bar("Refitting with added noise", len(jobs), verbose=verbose) as bar:
        results = run_jobs(jobs, n_jobs=n_jobs, bar=bar)

    losses, decisions = np.empty((*results[0][0].shape[:2], len(weights))), np.empty(len(weights))
    for held, result in zip(folds, results, strict=False):
        losses[..., held], decisions[held] = result
    means = [_means(losses, sample, True)]
    for held, refitted in zip(halves, results[len(folds) :], strict=True):
        # A half moves a gap through its own rows' losses, and through the fit. The second shows
        # on the other half, as the change from the cross-validated losses there.
        moved = _means(losses, sample, ~held) + refitted - _means(losses, sample, held)
        means.append(np.where(np.isnan(moved), means[0], moved))  # a group on one side only
    kept = ex.features_in_play(sample.observed, means[0][0, 0])
    linear = np.array([ex.least_squares_curves(*split, kept) for split in estimates])
    shares = np.array([ex.noise_shares_in_play(*split, kept) for split in estimates])
    simulation = _Simulation(np.array(means), linear, shares[:, np.append(0, 1 + noisy)], level)

    pair = pair or clearest_pair(losses[0, 0], groups, weights, level)
    found, one = AuditTables(pair, sample.outcomes - losses[0, 0], {}), np.array([pair])
    declined = np.inf if sample.source and shares[0, 0] > _FAR_SHARE else 0.0
    if declined:
        sample.notes.append(
            f"The part due to noise is declined: the noise is {shares[0, 0]:.0%} of the variance "
            "that matters, so zero noise is too far away to extrapolate to."
        )
    for index, name in enumerate(_MEASURES):
        found.gaps[False, name] = _parts(simulation, sample, index, losses[:, index], declined)
        gaps, changes = (
            simulation.gaps(index, one)[0, :, 0],
            simulation.extrapolated(index, one).changes[0, :, 0],
        )
        refitted = dict(zip(LEVELS.tolist(), gaps.tolist(), strict=False))
        curve = (
            list(zip(ex.GRID.tolist(), (gaps[0] + changes).tolist(), strict=True))
            if len(noisy)
            else []
        )
        if sample.source:
            found.curve += [CurvePoint(name, x, gap, refitted.get(x)) for x, gap in curve]
        else:  # the curve for an assumed noise is read at every smaller noise too
            found.sensitivity += [
                SensitivityPoint(False, name, 1 + x * unreliability, gap, refitted[0] - gap)
                for x, gap in curve[::-1]
                if x <= 0
            ]
    if sample.source:
        found.features += _feature_rows(simulation, sample, noisy, one, declined)
    return found, decisions


def _hold_out(
    refitter: Refitter, sample: NoisySample, n_halves: int, rng: np.random.Generator
) -> tuple[list[BoolArray], list[BoolArray]]:
    """Folds, balanced by group and class, and halves, in which a group's outcomes vary freely."""
    rows, codes, clusters = refitter.rows, sample.groups.codes, find_clusters(refitter.rows)

    def held(n_folds: int, strata: IndexArray) -> list[BoolArray]:
        splits = make_splits(n_folds, replace(rows, y=strata, classes=strata), clusters, rng)
        return [np.bincount(test, minlength=len(rows)) > 0 for _, test in splits]

    folds = held(_N_FOLDS, codes if rows.classes is None else codes * len(rows.classes) + rows.y)
    halves = [held(2, codes)[k % 2] for k in range(n_halves)]
    if rows.classes is not None and not all(np.ptp(sample.outcomes[~h]) for h in folds + halves):
        rarer = count(np.bincount(sample.outcomes.astype(np.int64), minlength=2).min(), "row")
        raise InputError(f"The rarer outcome has only {rarer}, too few to learn from half of them.")
    return folds, halves


def _means(losses: FloatArray, sample: NoisySample, among: Any) -> FloatArray:
    return np.apply_along_axis(sample.groups.means, -1, losses, sample.weights * among)


def _half_means(
    refitter: Refitter, sample: NoisySample, noisy: IndexArray, held: BoolArray, *rest: Any
) -> FloatArray:
    found = refit_losses(refitter, sample, noisy, held, *rest)[0]
    losses = np.zeros((*found.shape[:2], len(held)))
    losses[..., held] = found
    return _means(losses, sample, held)


def _parts(
    simulation: _Simulation, sample: NoisySample, measure: int, losses: FloatArray, declined: float
) -> list[Limits]:
    """Every pair's gap: observed, at zero noise and due to noise."""
    pairs = ls.all_pairs(len(sample.groups.labels))
    allow = partial(
        small_group_allowance, groups=sample.groups, weights=sample.weights, level=simulation.level
    )
    seen, fit = simulation.gaps(measure, pairs)[:, 0], simulation.extrapolated(measure, pairs)
    parts = [simulation.limits(seen, further=allow(losses[0]))]
    if sample.source:
        change, further = fit.changes[:, 0], fit.truncation + declined
        share = simulation.shares[0, 0]
        by_row = (losses[0] - losses[min(2, len(losses) - 1)]) * (1 + share) / (1 - share)
        parts.append(
            simulation.limits(seen + change, fit.doubt, further + allow(losses[0] + by_row))
        )
        parts.append(
            simulation.limits(
                -change, fit.doubt, further[::-1] + (allow(-by_row) if by_row.any() else 0)
            )
        )
    return parts


def _feature_rows(
    simulation: _Simulation,
    sample: NoisySample,
    noisy: IndexArray,
    pair: IndexArray,
    declined: float,
) -> Iterator[FeatureEffect]:
    fit, shares = simulation.extrapolated(0, pair), simulation.shares[:, 1:]
    changes = total = fit.changes[:, 0]
    if len(noisy) > 1:
        gaps = simulation.gaps(0, pair)[..., 0]
        changes = (gaps[:, :1] - gaps[:, len(LEVELS) :]) * (1 + shares) / (1 - shares)
    # The bend, and what the features change only together, go by what each changes alone.
    sizes = np.abs(changes[0]) if changes[0].any() else np.ones(changes.shape[1])
    portions = sizes / sizes.sum()
    terms = -changes - (total - changes.sum(axis=1, keepdims=True)) * portions
    none = Estimate(0.0, 0.0, 0.0)
    effects = [
        FeatureEffect(False, name, none, None, none, none, none) for name in sample.all_names
    ]
    bend = (len(noisy) > 1) * np.abs(fit.trust * fit.bend[0, 0])
    for k, j in enumerate(sample.columns[noisy]):
        doubt, further = (
            fit.doubt * portions[k],
            (fit.truncation.max() + bend) * portions[k] + declined,
        )
        # Removing part of the noise moves along the same curve, a + b / (c + x).
        parts = [t * (1 - shares[:, [k]]) / (1 - t * shares[:, [k]]) for t in NOISE_REMOVED]
        term, *better = (
            simulation.limits(values, doubt * part, further * part).estimates()[0]
            for values, part in [(terms[:, [k]], 1), *((changes[:, [k]] * p, p[0]) for p in parts)]
        )
        effects[j] = FeatureEffect(False, sample.all_names[j], term, None, *better)
    yield from effects
