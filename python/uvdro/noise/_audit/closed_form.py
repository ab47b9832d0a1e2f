"""The audit of least squares, from the moments of the data and of their resamples."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from uvdro._utils.typing import FloatArray, IndexArray
from uvdro._utils.wording import listing
from uvdro.noise._audit.rows import NOISE_REMOVED, AuditTables, FeatureEffect, SensitivityPoint
from uvdro.noise._estimation.admissible import assumed_noise, clip_noise, noise_shares
from uvdro.noise._estimation.noisy_sample import NoisySample
from uvdro.noise._gaps.bootstrap import in_blocks, margins, pair_margins
from uvdro.noise._gaps.limits import (
    Limits,
    clearest_pair,
    small_group_allowance,
    small_group_factor,
)
from uvdro.noise._theory import least_squares as ls

_MODELS = (False, True)  # use_group
_BATCH_VALUES = 2**21
_SENSITIVITY_POINTS, _MOST_ASSUMED_SHARE = 11, 0.9


def audit_least_squares(
    sample: NoisySample,
    pair: tuple[int, int] | None,
    limit: float | None,
    level: float,
    n_resamples: int,
    rng: np.random.Generator,
) -> AuditTables:
    observed, noise = sample.estimate()
    noise = noise if limit is None else clip_noise(observed, noise, limit)
    fits = [_fit_both(observed.deconvolve(noise), use_group) for use_group in _MODELS]
    residuals = [[_residuals(sample, fit) for fit in both] for both in fits]
    pair = pair or clearest_pair(residuals[0][0], sample.groups, sample.weights, level)

    def analyse(observed: ls.JointMoments, noise: FloatArray) -> list[FloatArray]:
        noise = noise if limit is None else clip_noise(observed, noise, limit)
        admissible, moments = (
            noise_shares(observed, noise)[0][..., -1] < 1,
            observed.deconvolve(noise),
        )
        tables = [table for g in _MODELS for table in _decompose(moments, g, pair)]
        for losses, effects in (tables[:2], tables[2:]):
            losses[~admissible, 1] = effects[~admissible] = np.nan
        return tables

    step = max(1, _BATCH_VALUES // observed.covariances.size)
    batches = [[table[None] for table in analyse(observed, noise)]]
    for start in range(0, n_resamples, step):
        batches.append(analyse(*sample.resample(min(step, n_resamples - start), rng)))
    # The last axis now has the estimate, and then its resamples.
    tables = [
        np.moveaxis(np.concatenate(parts), 0, -1).copy() for parts in zip(*batches, strict=True)
    ]

    found = AuditTables(pair, sample.outcomes - residuals[0][0], {})
    found.n_failed = int(np.isnan(tables[1][0, 0]).sum())
    if found.n_failed > (1 - level) * n_resamples:
        sample.notes.append(
            f"The part due to noise is declined: {found.n_failed:,} of {n_resamples:,} resamples "
            "contradict the noise. It is near the most that the data allow, or there are too few "
            "rows a feature."
        )
    for g, losses, effects in zip(_MODELS, tables[::2], tables[1::2], strict=True):
        gaps = _gaps(sample, g, [ls.Losses(*part) for part in losses], residuals[g], level)
        found.gaps |= {(g, measure): parts for measure, parts in gaps}
        found.features += _feature_rows(sample, g, effects, pair, level) if sample.source else ()
    if not sample.source and sample.continuous.any():
        found.sensitivity += _sensitivity(sample, pair)
    signal = np.diagonal(observed.covariances[:, :-1, :-1] - noise, axis1=1, axis2=2)
    slack = 3 * np.sqrt(2 / sample.groups.sizes)[:, None] * np.diagonal(noise, axis1=1, axis2=2)
    if narrow := [sample.groups.names[k] for k in np.flatnonzero((signal < -slack).any(axis=1))]:
        sample.notes.append(
            f"The noise exceeds the variance of some features within {listing(narrow)}. State it "
            "by group, or do not rely on their squared errors at zero noise."
        )
    return found


def _fit_both(moments: ls.JointMoments, use_group: bool) -> list[ls.LinearPredictor]:
    return [ls.solve(m, use_group=use_group) for m in (moments, moments.without_noise())]


def _residuals(sample: NoisySample, fit: ls.LinearPredictor) -> FloatArray:
    return sample.table @ np.append(-fit.coef, 1) - fit.intercepts[sample.groups.codes]


def _decompose(
    moments: ls.JointMoments, use_group: bool, pair: tuple[int, int]
) -> tuple[FloatArray, FloatArray]:
    """The fields of `Losses` with the noise and without, and those of `FeatureEffect`."""
    (fit, ideal), gap = _fit_both(moments, use_group), moments.mean_gap(pair)
    both = (
        ls.evaluate(moments, fit.coef, fit.intercepts),
        ls.evaluate(moments.without_noise(), ideal.coef, ideal.intercepts),
    )
    effects = (
        *ls.attribute(moments, fit, ideal.coef, use_group=use_group, gap=gap),
        *(ls.change_if_better(moments, fit, gap, removed) for removed in NOISE_REMOVED),
    )
    return np.stack([np.stack(losses, -2) for losses in both], -3), np.stack(effects, -2)


def _gaps(
    sample: NoisySample,
    use_group: bool,
    both: list[ls.Losses],
    residuals: list[FloatArray],
    level: float,
) -> Iterator[tuple[str, list[Limits]]]:
    """Each measure's parts, from the losses and the rows' residuals with the noise and without."""
    pairs, n_parts = ls.all_pairs(len(sample.groups.labels)), 3 if sample.source else 1

    def parts(seen: FloatArray, clean: FloatArray) -> list[FloatArray]:
        return [seen, clean, seen - clean][:n_parts]

    def gaps(name: str, allowances: list[FloatArray]) -> list[Limits]:
        each = zip(parts(*(getattr(losses, name) for losses in both)), allowances, strict=True)
        return [
            Limits.around(
                ls.pair_gaps(v[:, 0], pairs), pair_margins(v[:, 1:] - v[:, :1], pairs, level) + more
            )
            for v, more in each
        ]

    linear, squared = (
        [small_group_allowance(v, sample.groups, sample.weights, level) for v in parts(*values)]
        for values in (residuals, np.square(residuals))
    )
    zeros = [Limits(*np.zeros((3, len(pairs))))] * n_parts  # by construction
    yield "residual_gap", zeros if use_group else gaps("mean_residual", linear)
    yield "squared_gap", gaps("mean_squared_error", squared)
    yield "group_coefficient", gaps("intercepts", linear) if use_group else zeros
    if sample.source:
        moves = (
            [np.max(allowance, axis=0) * use_group for allowance in linear] if use_group else None
        )
        yield "cld_squared", _cld_limits(both, sample.observed.weights, pairs, moves, level)


def _cld_limits(
    both: list[ls.Losses],
    shares: FloatArray,
    pairs: IndexArray,
    moves: list[FloatArray] | None,
    level: float,
) -> list[Limits]:
    """`moves` are how much further than in the resamples each part's group coefficient may be off.

    The exact CLD sums over the groups for every pair, which is too slow to resample. Its resamples
    vary as the CLD of one Gaussian with the moments of all the groups does, scaled to match.
    """
    points = [ls.Losses(*(part[:, 0] for part in losses)) for losses in both]
    seen, clean = (ls.squared_cld(losses, shares, pairs)[0] for losses in points)
    rough = [partial(_rough_cld, losses, *_mixture(losses, shares)) for losses in both]

    def errors(block: IndexArray, *exact: FloatArray) -> FloatArray:
        found = np.empty((3, len(block), both[0].intercepts.shape[1] - 1))
        for out, cld, value in zip(found, rough, exact, strict=False):
            sizes = cld(block)
            scale = np.divide(value, sizes[:, 0], out=np.ones(len(block)), where=sizes[:, 0] > 0)
            np.multiply(sizes[:, 1:] - sizes[:, :1], scale[:, None], out=out)
        np.subtract(found[0], found[1], out=found[2])
        return found

    reach = np.zeros((3, len(pairs)))
    if seen.any() or moves:
        reach = margins(map(errors, *map(in_blocks, (pairs, seen, clean))), level)
    if moves:
        spread = np.sqrt(shares @ points[0].mean_squared_error) + np.ptp(points[0].intercepts)
        reach += np.array(moves) * (2 * spread + np.array(moves))
    found = [Limits.around(*part) for part in zip((seen, clean, seen - clean), reach, strict=True)]
    return [found[0].sizes(), found[1].sizes(), found[2]]


def _mixture(losses: ls.Losses, shares: FloatArray) -> tuple[FloatArray, FloatArray]:
    """The mean and the variance of y - coef @ z over all groups."""
    centres = losses.mean_residual + losses.intercepts
    mean = shares @ centres
    return mean, shares @ (np.maximum(losses.clean_variance, 0) + (centres - mean) ** 2)


def _rough_cld(
    losses: ls.Losses, mean: FloatArray, variance: FloatArray, pairs: IndexArray
) -> FloatArray:
    (a, b), (m, n) = losses.intercepts[pairs.T], losses.noise_variance[pairs.T]
    c = b - a
    size: FloatArray = np.sqrt(
        (n - m + c * (a + b - 2 * mean)) ** 2 + c**2 * (8 / np.pi * variance)
    )
    return size


def _feature_rows(
    sample: NoisySample, use_group: bool, effects: FloatArray, pair: tuple[int, int], level: float
) -> Iterator[FeatureEffect]:
    reach = margins([(effects[..., 1:] - effects[..., :1])[..., None, :]], level)[..., 0]
    reach[reach > 0] *= small_group_factor(sample.groups.sizes[list(pair)].min(), level)
    table = np.zeros((3, len(effects), len(sample.all_names)))
    table[..., sample.columns] = Limits.around(effects[..., 0], reach)
    exact = np.setdiff1d(np.arange(table.shape[-1]), sample.columns[sample.noisy])
    table[:, :1, exact] = table[:, 2:, exact] = 0  # no source of noise, whatever the resample
    for j, name in enumerate(sample.all_names):
        yield FeatureEffect(use_group, name, *Limits(*table[..., j]).estimates())


def _sensitivity(sample: NoisySample, pair: tuple[int, int]) -> Iterator[SensitivityPoint]:
    """Trace the gaps over one common reliability, from 1 to the lowest that the data allow."""
    unit, most = assumed_noise(sample, _MOST_ASSUMED_SHARE)
    amounts = np.unique(np.linspace(0, most, _SENSITIVITY_POINTS))
    moments = sample.observed.deconvolve(np.multiply.outer(amounts, unit))
    for use_group in _MODELS:
        losses = ls.Losses(*np.moveaxis(_decompose(moments, use_group, pair)[0], -2, 0))
        main = (
            ("group_coefficient", losses.intercepts)
            if use_group
            else ("residual_gap", losses.mean_residual)
        )
        for name, values in (main, ("squared_gap", losses.mean_squared_error)):
            seen, clean = (values[..., pair[1]] - values[..., pair[0]]).T
            for row in np.column_stack([1 - amounts, clean, seen - clean]).tolist():
                yield SensitivityPoint(use_group, name, *row)
