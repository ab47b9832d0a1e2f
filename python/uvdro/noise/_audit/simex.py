"""The audit of any estimator, by simulation and extrapolation (SIMEX; Cook and Stefanski, 1994).

Every figure comes from cross-validated refits at several levels of added noise. Its standard error
comes from half-samples, which vary about the whole as the whole does about the truth. Each costs
one refit a level, on half the rows, and that includes the variation of the fit and of the noise's
estimate. There are few of them, so the intervals use t quantiles.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy.special import ndtr, stdtrit

from uvdro._held_out.copies import find_clusters
from uvdro._held_out.folds import make_splits
from uvdro._results import Estimate
from uvdro._results.intervals import Limits, critical_value
from uvdro._results.pairs import GroupPairs
from uvdro._utils.messages import InputError, count
from uvdro._utils.parallel import progress_bar, run_jobs
from uvdro._utils.typing import BoolArray, FloatArray, IndexArray
from uvdro.noise._audit import extrapolation as ex
from uvdro.noise._audit import rows as tables
from uvdro.noise._audit.refits import LEVELS, Refitter, refit_losses
from uvdro.noise._estimation.noisy_sample import NoisySample
from uvdro.noise._theory.least_squares import pair_gaps

_N_FOLDS = 5
_ASSUMED_SHARE = 0.5  # the most noise that the curve over reliabilities reaches
_FAR_SHARE, _DOUBT_PER_BEND = 0.75, 0.75


class Simulation:
    """The refits, and what follows from them. Split 0 is cross-validation, and the rest halves."""

    def __init__(self, sample: NoisySample, compared: GroupPairs) -> None:
        self.sample, self.compared = sample, compared
        is_assumed = not sample.source and sample.continuous.any()
        self.reliability = sample.assume_noise(_ASSUMED_SHARE) if is_assumed else 1.0

    def run(self, refitter: Refitter, n_halves: int, rng: Any, n_jobs: Any, verbose: Any) -> None:
        sample = self.sample
        folds, halves = _hold_out(refitter, sample, n_halves, rng)
        estimates = [sample.estimate(sample.weights * ~held) for held in halves]
        estimates.insert(0, (sample.observed, sample.noise))
        noises = [sample.noise] * (len(folds) - 1) + [noise for _, noise in estimates]
        seeds = rng.integers(2**31, size=len(noises)).tolist()
        tasks: list[Any] = [refit_losses] * len(folds) + [_half_means] * n_halves
        splits = zip(tasks, folds + halves, noises, seeds, strict=True)
        jobs = [partial(task, refitter, sample, *split) for task, *split in splits]
        with progress_bar("Refitting with added noise", len(jobs), verbose=verbose) as bar:
            results = run_jobs(jobs, n_jobs=n_jobs, bar=bar)

        self.decisions = np.empty(len(sample.weights))
        self.losses = losses = np.empty((*results[0][0].shape[:2], len(self.decisions)))
        for held, result in zip(folds, results, strict=False):
            losses[..., held], self.decisions[held] = result
        means = [_means(losses, sample, True)]
        for held, refitted in zip(halves, results[len(folds) :], strict=True):
            # A half moves a gap through its own rows' losses, and through the fit. The second
            # shows on the other half, as the change from the cross-validated losses there.
            moved = _means(losses, sample, ~held) + refitted - _means(losses, sample, held)
            means.append(np.where(np.isnan(moved), means[0], moved))  # a group on one side only
        kept = ex.features_in_play(sample.observed, means[0][0, 0])
        self.means = np.array(means)  # (splits, settings, measures, groups)
        self.linear = np.array([ex.least_squares_curves(*split, kept) for split in estimates])
        shares = np.array([ex.noise_shares_in_play(*split, kept) for split in estimates])
        self.shares = shares[:, np.append(True, sample.noisy)]

    def tabulate(self, pair: tuple[int, int] | None) -> tables.AuditTables:
        sample, pair = self.sample, pair or self.compared.clearest(self.losses[0, 0])
        found = tables.AuditTables(pair, sample.outcomes - self.losses[0, 0])
        declined, one = 0.0, np.array([pair])
        if sample.source and (reason := self._objection()):
            sample.notes.append(f"The part due to noise is declined: {reason}.")
            declined = np.inf
        for index, name in enumerate(["residual_gap", "squared_gap"]):
            found.gaps[False, name] = self._parts(index, declined)
            gaps, fit = self._gaps(index, one)
            refitted = dict(zip(LEVELS.tolist(), gaps[0, :, 0].tolist(), strict=False))
            fitted = (refitted[0] + fit.changes[0, :, 0]).tolist() if sample.noisy.any() else []
            for x, gap in zip(ex.GRID.tolist(), fitted, strict=False):
                if sample.source:
                    found.curve.append(tables.CurvePoint(name, x, gap, refitted.get(x)))
                elif x <= 0:  # the curve for an assumed noise is read at every smaller noise too
                    point = 1 + x * (1 - self.reliability), gap, refitted[0] - gap
                    found.sensitivity.append(tables.SensitivityPoint(False, name, *point))
        found.sensitivity.sort(key=lambda point: (point.measure, -point.reliability))
        if sample.source:
            found.features += self._features(*self._gaps(0, one), declined)
        return found

    def _limits(self, values: FloatArray, doubt: Any = 0.0, further: Any = 0.0) -> Limits:
        """Intervals for (splits, columns) that hold for all columns at once."""
        t = stdtrit(len(values) - 2, ndtr(critical_value(values.shape[1], self.compared.level)))
        return Limits.around(values[0], t * np.hypot(values[1:].std(0, ddof=1), doubt) + further)

    def _extrapolate(self, measure: int, contrast: Any) -> tuple[FloatArray, ex.Extrapolation]:
        """Some `contrast` of the groups' means, as (splits, settings, columns), and its curves."""
        values, linear = (contrast(means[:, :, measure]) for means in (self.means, self.linear))
        levels = np.arange(len(LEVELS)) % values.shape[1]  # all one, if there was no noise to add
        return values, ex.extrapolate(values[:, levels], linear, self.shares[:, 0])

    def _gaps(self, measure: int, pairs: IndexArray) -> tuple[FloatArray, ex.Extrapolation]:
        """Two groups' bends may cancel where the terms after them do not, so both add doubt."""
        gaps, fit = self._extrapolate(measure, partial(pair_gaps, pairs=pairs))
        bends = np.hypot(*self._extrapolate(measure, np.asarray)[1].bend[0, 0][pairs.T])
        return gaps, replace(fit, doubt=np.hypot(fit.doubt, _DOUBT_PER_BEND * bends))

    def _objection(self) -> str:
        if self.shares[0, 0] > _FAR_SHARE:
            share = f"{self.shares[0, 0]:.0%} of the variance that matters"
            return f"the noise is {share}, so zero noise is too far away to extrapolate to"
        errors, fit = self._extrapolate(1, lambda m: m @ self.sample.observed.weights[:, None])
        is_impossible = self._limits(errors[:, 0] + fit.changes[:, 0], fit.doubt).high[0] < 0
        return "the model predicts better than so much noise would allow" if is_impossible else ""

    def _parts(self, measure: int, declined: float) -> list[Limits]:
        """Every pair's gap: observed, at zero noise and due to noise."""
        gaps, fit = self._gaps(measure, self.compared.pairs)
        losses, allow, share = self.losses[:, measure], self.compared.allowance, self.shares[0, 0]
        seen, change, further = gaps[:, 0], fit.changes[:, 0], fit.truncation + declined
        by_row = (losses[0] - losses[min(2, len(losses) - 1)]) * (1 + share) / (1 - share)
        parts = [self._limits(seen, 0, allow(losses[0]))]
        if self.sample.source:
            parts += [self._limits(seen + change, fit.doubt, further + allow(losses[0] + by_row))]
            further = further[::-1] + (allow(-by_row) if by_row.any() else 0)
            parts += [self._limits(-change, fit.doubt, further)]
        return parts

    def _features(self, gaps: FloatArray, fit: ex.Extrapolation, declined: float) -> Iterator[Any]:
        shares, noisy = self.shares[:, 1:], self.sample.columns[self.sample.noisy].tolist()
        changes = total = fit.changes[:, 0]
        if len(noisy) > 1:
            changes = (gaps[:, 0] - gaps[:, len(LEVELS) :, 0]) * (1 + shares) / (1 - shares)
        # The bend, and what the features change only together, go by what each changes alone.
        sizes = np.abs(changes[0]) if changes[0].any() else np.ones(changes.shape[1])
        portions, tail = sizes / sizes.sum(), fit.truncation.max()
        terms = -changes - (total - changes.sum(axis=1, keepdims=True)) * portions
        for j, name in enumerate(self.sample.all_names):
            found = [Estimate(0.0, 0.0, 0.0)] * 4
            if j in noisy:
                k = [noisy.index(j)]
                # Removing part of the noise moves along the same curve, a + b / (c + x).
                share = shares[:, k]
                parts = [t * (1 - share) / (1 - t * share) for t in tables.NOISE_REMOVED]
                figures = [(terms[:, k], portions[k])]
                figures += [(changes[:, k] * part, portions[k] * part[0]) for part in parts]
                limits = (self._limits(v, fit.doubt * p, tail * p + declined) for v, p in figures)
                found = [each.estimates()[0] for each in limits]
            yield tables.FeatureEffect(False, name, found[0], None, *found[1:])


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


def _half_means(refitter: Refitter, sample: NoisySample, held: BoolArray, *rest: Any) -> FloatArray:
    losses, groups = refit_losses(refitter, sample, held, *rest)[0], sample.groups.take(held)
    return np.apply_along_axis(groups.means, -1, losses, sample.weights[held])
