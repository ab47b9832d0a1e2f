"""The audit of least squares, from the moments of the data and of their resamples."""

from collections.abc import Iterator
from dataclasses import fields

import numpy as np

from uvdro._utils.messages import Argument, InputWarning
from uvdro._utils.typing import FloatArray, IndexArray
from uvdro.noise._audit.decomposition import MEASURES, Decomposition, decompose, measure
from uvdro.noise._audit.rows import AuditTables, FeatureEffect, Gap, SensitivityPoint
from uvdro.noise._bootstrap import percentile_intervals, simultaneous_intervals
from uvdro.noise._estimation.admissible import (
    UNSTABLE_SHARE,
    assumed_noise,
    clip_noise,
    noise_shares,
)
from uvdro.noise._estimation.limits import FEWEST_ROWS, Limits
from uvdro.noise._estimation.noisy_sample import NoisySample
from uvdro.noise._inputs import Pair, listed
from uvdro.noise._theory import least_squares as ls

_MODELS = (False, True)  # use_group
_FEW_ROWS_A_FEATURE = 50
_BATCH_VALUES = 2**21
_SENSITIVITY_POINTS = 11


def audit_least_squares(
    sample: NoisySample,
    *,
    pair: Pair | None,
    limit: float | None,
    level: float,
    n_resamples: int,
    rng: np.random.Generator,
) -> AuditTables:
    observed, noise = sample.estimate()
    fit = ls.solve(observed, use_group=False)
    residuals = ls.evaluate(observed, fit.coef, fit.intercepts).mean_residual
    pairs, featured = ls.order_pairs(
        residuals, None if pair is None else sample.groups.locate(pair)
    )

    def analyse(observed: ls.JointMoments, noise: FloatArray) -> list[Decomposition]:
        estimated = ~np.isnan(noise).any(axis=(-3, -2, -1))
        noise = np.nan_to_num(noise)
        if limit is not None:
            noise = clip_noise(observed, noise, limit)
        admissible = estimated & (noise_shares(observed, noise)[0][..., -1] < 1)
        moments = observed.deconvolve(noise)
        return [
            decompose(moments, admissible, use_group=use_group, pair=featured)
            for use_group in _MODELS
        ]

    step = max(1, _BATCH_VALUES // observed.covariances.size)
    batches = [
        analyse(*sample.resample(min(step, n_resamples - start), rng))
        for start in range(0, n_resamples, step)
    ]
    resampled = [_concatenate(parts) for parts in zip(*batches, strict=True)]
    points = analyse(observed, noise)

    found = AuditTables(featured, [], n_failed=int((~resampled[1].determined[:, 1]).sum()))
    if found.n_failed:
        sample.notes.append(
            f"{found.n_failed} of {n_resamples} resamples contradict the noise or do not determine "
            "the fit. They count as infinitely far out, on both sides of an interval."
        )
    if sample.source and (resampled[1].error_at_zero_noise < 0).all():
        found.cautions.append(
            InputWarning(
                "With this {source}, exact features would explain more than all the variance of y. "
                "The noise is probably overstated, and with it the part of each gap due to noise.",
                source=Argument(sample.source),
            )
        )
    for use_group, point, draws in zip(_MODELS, points, resampled, strict=True):
        for name in MEASURES if sample.source else MEASURES[:-1]:
            found.gaps += _gap_rows(use_group, name, point, draws, sample, pairs, level)
        if sample.source:
            found.features += _feature_rows(use_group, point, draws, sample, level)
    if not sample.source:
        found.sensitivity += _sensitivity(sample, featured)
    sample.notes += _notes(sample, noise)
    return found


def _notes(sample: NoisySample, noise: FloatArray) -> Iterator[str]:
    labels, observed = sample.groups.labels, sample.observed
    if small := sample.groups.named(sample.groups.effective_sizes < FEWEST_ROWS):
        yield f"Intervals run too narrow for groups of under {FEWEST_ROWS} rows: {listed(small)}."
    if sample.noisy.any() and sample.groups.sizes.sum() < _FEW_ROWS_A_FEATURE * len(sample.names):
        yield (
            f"With under {_FEW_ROWS_A_FEATURE} rows a feature, the correction for noise can be "
            "biased, and its intervals cover less often than stated."
        )
    signal = (observed.covariances[:, :-1, :-1] - noise) / np.outer(observed.scale, observed.scale)
    indefinite = [labels[k] for k in np.flatnonzero(np.linalg.eigvalsh(signal)[:, 0] < -1e-9)]
    if indefinite:
        yield (
            f"The noise exceeds the variance of some features within {listed(indefinite)}, so the "
            "squared CLD and the squared gap at zero noise are doubtful there."
        )
    if len(np.unique(sample.outcomes)) == 2:
        yield (
            "The outcome has two values, but these are the gaps of least squares, and a "
            "classifier's can be quite different. Audit one with estimator=LogisticRegression(), "
            "or with --model logistic in the command."
        )


def _concatenate(parts: tuple[Decomposition, ...]) -> Decomposition:
    names = [field.name for field in fields(Decomposition)]
    return Decomposition(**{n: np.concatenate([getattr(p, n) for p in parts]) for n in names})


def _gap_rows(
    use_group: bool,
    name: str,
    point: Decomposition,
    draws: Decomposition,
    sample: NoisySample,
    pairs: IndexArray,
    level: float,
) -> Iterator[Gap]:
    """Yield a row for each pair, and one without a pair for the largest gap."""
    shares, labels = sample.groups.shares, sample.groups.labels
    unsigned = name == "cld_squared"

    def gaps(clean: bool) -> FloatArray:
        """Row 0 is the estimate and the rest are its resamples."""
        if name == ("residual_gap" if use_group else "group_coefficient"):
            return np.zeros((2, len(pairs)))  # by construction
        value = measure(name, ls.Losses(*point.losses[int(clean)]), shares, pairs)
        value = np.where(point.determined[int(clean)], value, np.nan)
        return np.vstack([value, draws.gaps(name, shares, pairs, clean=clean)])

    def limits(values: FloatArray) -> Limits:
        return Limits(values[0].copy(), *simultaneous_intervals(values[1:], level))

    seen = gaps(clean=False)
    parts = [limits(seen)]
    if sample.source:
        clean = gaps(clean=True)
        parts.append(limits(clean))
        if unsigned:
            parts = [part.sizes() for part in parts]
            np.abs(seen, out=seen)
            np.abs(clean, out=clean)
        due = limits(np.subtract(seen, clean, out=seen))
        # No resampled size is 0, yet if the observed one may be, noise may add nothing.
        may_vanish = unsigned & (parts[0].low == 0)
        parts.append(due._replace(low=np.where(may_vanish, np.minimum(due.low, 0), due.low)))
    named: list[Pair | None] = [(labels[j], labels[k]) for j, k in pairs]
    columns = [[*part.estimates(), part.largest()] for part in parts]
    for pair, *estimates in zip([*named, None], *columns, strict=True):
        yield Gap(use_group, name, pair, *estimates)


def _feature_rows(
    use_group: bool, point: Decomposition, draws: Decomposition, sample: NoisySample, level: float
) -> Iterator[FeatureEffect]:
    table = np.zeros((3, 3, len(sample.all_names)))  # (value, low, high) by effect by feature
    table[..., sample.columns] = point.features, *percentile_intervals(draws.features, level)
    exact = np.setdiff1d(np.arange(table.shape[-1]), sample.columns[sample.noisy])
    table[:, ::2, exact] = 0  # an exact feature is no source of noise, whatever the resample
    for j, name in enumerate(sample.all_names):
        yield FeatureEffect(use_group, name, *Limits(*table[..., j]).estimates())


def _sensitivity(sample: NoisySample, pair: tuple[int, int]) -> Iterator[SensitivityPoint]:
    """Trace the gaps over one common reliability, from 1 to the lowest that the data allow."""
    if not sample.continuous.any():
        sample.notes.append("No feature has more than two values, so the curve is empty.")
        return
    unit, most = assumed_noise(sample, UNSTABLE_SHARE)
    amounts = np.unique(np.linspace(0, most, _SENSITIVITY_POINTS))
    moments = sample.observed.deconvolve(amounts[:, None, None, None] * unit)
    for use_group in _MODELS:
        curve = decompose(moments, np.array(True), use_group=use_group, pair=pair)
        for name in ("group_coefficient" if use_group else "residual_gap", "squared_gap"):
            seen, clean = (
                curve.gaps(name, moments.weights, np.array([pair]), clean=clean)
                for clean in (False, True)
            )
            for row in np.column_stack([1 - amounts, clean, seen - clean]).tolist():
                yield SensitivityPoint(use_group, name, *row)
