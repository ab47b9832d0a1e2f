"""The audit of least squares, from the moments of the data and of their resamples."""

from collections.abc import Iterator
from itertools import compress

import numpy as np

from uvdro._results.intervals import Limits, resampled_margins
from uvdro._results.pairs import GroupPairs
from uvdro._utils.messages import listing
from uvdro._utils.typing import FloatArray, IndexArray
from uvdro.noise._audit.rows import NOISE_REMOVED, AuditTables, FeatureEffect, SensitivityPoint
from uvdro.noise._estimation.noisy_sample import NoisySample
from uvdro.noise._theory import least_squares as ls

_MODELS = (False, True)  # use_group
_FEW_GROUPS, _SENSITIVITY_POINTS, _MOST_ASSUMED_SHARE = 16, 11, 0.9


def audit_least_squares(
    sample: NoisySample,
    compared: GroupPairs,
    pair: tuple[int, int] | None,
    n_resamples: int,
    rng: np.random.Generator,
) -> AuditTables:
    fits = [_fit_both(sample.observed.deconvolve(sample.noise), g) for g in _MODELS]
    residuals = np.array([[_residuals(sample, fit) for fit in both] for both in fits])
    pair = pair or compared.clearest(residuals[0, 0])

    def analyse(observed: ls.JointMoments, noise: FloatArray) -> list[FloatArray]:
        moments, units = observed.deconvolve(noise), np.outer(observed.scale, observed.scale)
        signal = moments.covariance(within=True)[..., :-1, :-1] / units
        failed = np.linalg.eigvalsh(signal)[..., 0] < -ls.RANK_TOLERANCE
        tables = [table for g in _MODELS for table in _decompose(moments, g, pair)]
        for losses, effects in (tables[:2], tables[2:]):
            losses[failed, 1] = effects[failed] = np.nan
        return tables

    batches = [[table[None] for table in analyse(sample.observed, sample.noise)]]
    batches += [analyse(*batch) for batch in sample.resample(n_resamples, rng)]
    # The last axis now has the estimate, and then its resamples.
    tables = [np.moveaxis(np.vstack(parts), 0, -1).copy() for parts in zip(*batches, strict=True)]

    n_failed = int(np.isnan(tables[1][0, 0]).sum())
    found = AuditTables(pair, sample.outcomes - residuals[0, 0], n_failed=n_failed)
    if n_failed > (1 - compared.level) * n_resamples:
        sample.notes.append(
            f"The part due to noise is declined: {n_failed:,} of {n_resamples:,} resamples "
            "contradict the noise, which is too large for these data or for so few rows a feature."
        )
    for g, losses, effects in zip(_MODELS, tables[::2], tables[1::2], strict=True):
        gaps = _gaps(sample, compared, g, [ls.Losses(*part) for part in losses], residuals[int(g)])
        found.gaps |= {(g, measure): parts for measure, parts in gaps}
        found.features += _feature_rows(sample, compared, g, effects, pair) if sample.source else ()
    noise = np.diagonal(sample.noise, axis1=1, axis2=2)
    variances = np.diagonal(sample.observed.covariances, axis1=1, axis2=2)[:, :-1]
    is_narrow = variances < noise * (1 - 3 * np.sqrt(2 / sample.groups.sizes))[:, None]
    if narrow := listing(compress(sample.groups.names, is_narrow.any(axis=1))):
        sample.notes.append(
            f"The squared errors' parts are declined: the noise exceeds the variance of a feature "
            f"within {narrow}. State the noise by group."
        )
        for parts in (found.gaps[g, m] for g in _MODELS for m in ("squared_gap", "cld_squared")):
            parts[1:] = [Limits.around(part.value, np.inf) for part in parts[1:]]
    if not sample.source and sample.continuous.any():
        found.sensitivity += _sensitivity(sample, pair)
    return found


def _fit_both(moments: ls.JointMoments, use_group: bool) -> list[ls.LinearPredictor]:
    return [ls.solve(m, use_group=use_group) for m in (moments, moments.without_noise())]


def _residuals(sample: NoisySample, fit: ls.LinearPredictor) -> FloatArray:
    return np.asarray(sample.table @ np.append(-fit.coef, 1) - fit.intercepts[sample.groups.codes])


def _decompose(
    moments: ls.JointMoments, use_group: bool, pair: tuple[int, int]
) -> tuple[FloatArray, FloatArray]:
    """The fields of `Losses` with the noise and without, and those of `FeatureEffect`."""
    (fit, ideal), gap = _fit_both(moments, use_group), moments.mean_gap(pair)
    seen = ls.evaluate(moments, fit.coef, fit.intercepts)
    clean = ls.evaluate(moments.without_noise(), ideal.coef, ideal.intercepts)
    terms = ls.attribute(moments, fit, ideal.coef, use_group=use_group, gap=gap)
    changes = (ls.change_if_better(moments, fit, gap, removed) for removed in NOISE_REMOVED)
    return np.stack([np.stack(seen, -2), np.stack(clean, -2)], -3), np.stack([*terms, *changes], -2)


def _gaps(
    sample: NoisySample,
    compared: GroupPairs,
    use_group: bool,
    both: list[ls.Losses],
    residuals: FloatArray,
) -> Iterator[tuple[str, list[Limits]]]:
    """Each measure's parts, from the losses and the rows' residuals with the noise and without."""

    def parts(seen: FloatArray, clean: FloatArray) -> list[FloatArray]:
        return [seen, clean, seen - clean] if sample.source else [seen]

    def gaps(name: str, by_row: FloatArray) -> list[Limits]:
        means = parts(*(getattr(losses, name) for losses in both))
        return list(map(compared.resampled_gaps, means, parts(*by_row)))

    zeros = [Limits(*np.zeros((3, len(compared.pairs))))] * len(parts(*residuals))
    yield "residual_gap", zeros if use_group else gaps("mean_residual", residuals)
    yield "squared_gap", gaps("mean_squared_error", residuals**2)
    yield "group_coefficient", gaps("intercepts", residuals) if use_group else zeros
    if sample.source:
        moves = [use_group and compared.allowance(part).max(axis=0) for part in parts(*residuals)]
        yield "cld_squared", _cld_limits(both, compared, np.reshape(moves, (3, -1)))


def _cld_limits(both: list[ls.Losses], compared: GroupPairs, moves: FloatArray) -> list[Limits]:
    """`moves` are how much further than in the resamples each part's group coefficient may be off.

    The exact CLD sums over the groups for every pair, which is too slow to resample for many. Its
    resamples then vary as the CLD of one Gaussian with the moments of all groups does.
    """
    shares, pairs = compared.groups.shares(compared.weights), compared.pairs
    points = [ls.Losses(*(part[:, 0] for part in losses)) for losses in both]
    exact = np.array([ls.squared_cld(losses, shares, pairs)[0] for losses in points])
    a, residuals, variances, noise = stacked = np.stack(both, axis=1)  # (2, groups, resamples)
    mean = (shares @ (residuals + a))[:, None]
    deviation = np.sqrt(8 / np.pi * shares @ (variances.clip(0) + (residuals + a - mean) ** 2))
    # A switch changes the loss by a Gaussian whose mean and deviation are gaps in these two.
    centres, slopes = noise + (a - mean) ** 2, a * deviation[:, None]

    def errors(block: IndexArray) -> FloatArray:
        first, second = pairs[block].T
        sizes = centres[:, second] - centres[:, first]  # signed, so as not to fold at 0
        if use_group and len(shares) <= _FEW_GROUPS:
            sizes = ls.squared_cld(ls.Losses(*stacked.mT), shares, pairs[block])[0].mT
        elif use_group:
            sizes = np.sqrt(sizes**2 + np.square(slopes[:, second] - slopes[:, first]))
        scale = exact[:, block, None] / np.where(sizes[..., :1], sizes[..., :1], 1)
        seen, clean = (sizes[..., 1:] - sizes[..., :1]) * np.where(sizes[..., :1], scale, 1)
        return np.stack([seen, clean, seen - clean])

    spread = np.sqrt(shares @ points[0].mean_squared_error) + np.ptp(points[0].intercepts)
    reach = np.zeros((3, 1))
    if (use_group := np.ptp(a, axis=1).any()) or np.ptp(noise, axis=1).any():
        reach = compared.margins(errors) + moves * (2 * spread + moves)
        # Where a size may be 0 it folds, and resamples miss how far its difference can be off.
        reach[2] = np.where((exact < reach[:2]).any(axis=0), reach[0] + reach[1], reach[2])
    seen, clean, due = map(Limits.around, [*exact, exact[0] - exact[1]], reach)
    return [seen.sizes(), clean.sizes(), due]


def _feature_rows(
    sample: NoisySample,
    compared: GroupPairs,
    use_group: bool,
    effects: FloatArray,
    pair: tuple[int, int],
) -> Iterator[FeatureEffect]:
    errors = (effects[..., 1:] - effects[..., :1])[..., None, :]
    reach = resampled_margins([errors], compared.level)[..., 0]
    reach[reach > 0] *= compared.stretch(pair)
    table = np.zeros((3, len(effects), len(sample.all_names)))
    table[..., sample.columns] = Limits.around(effects[..., 0], reach)
    exact = np.setdiff1d(np.arange(table.shape[-1]), sample.columns[sample.noisy])
    table[:, :1, exact] = table[:, 2:, exact] = 0  # no source of noise, whatever the resample
    for j, name in enumerate(sample.all_names):
        yield FeatureEffect(use_group, name, *Limits(*table[..., j]).estimates())


def _sensitivity(sample: NoisySample, pair: tuple[int, int]) -> Iterator[SensitivityPoint]:
    """Trace the gaps over one common reliability, from 1 to the lowest that the data allow."""
    most = 1 - sample.assume_noise(_MOST_ASSUMED_SHARE)
    steps = np.linspace(0, 1, _SENSITIVITY_POINTS if most else 1)
    moments = sample.observed.deconvolve(np.multiply.outer(steps, sample.noise))
    for g, main in zip(_MODELS, ["residual_gap", "group_coefficient"], strict=True):
        losses = ls.Losses(*np.moveaxis(_decompose(moments, g, pair)[0], -2, 0))
        means = losses.intercepts if g else losses.mean_residual
        for name, values in (main, means), ("squared_gap", losses.mean_squared_error):
            seen, clean = (values[..., pair[1]] - values[..., pair[0]]).T
            rows = np.column_stack([1 - most * steps, clean, seen - clean])
            yield from (SensitivityPoint(g, name, *row) for row in rows.tolist())
