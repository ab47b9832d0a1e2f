"""How much of a data set's group gaps is due to feature noise."""

from collections.abc import Iterator
from dataclasses import fields
from typing import Any

import numpy as np

from uvdro._utils.messages import Argument, InputError, InputWarning, warn
from uvdro._utils.typing import FloatArray, IndexArray, Seed
from uvdro._utils.validation import check_share, make_rng
from uvdro.noise._audit.decomposition import (
    MEASURES,
    Decomposition,
    clip_noise,
    decompose,
    noise_shares,
)
from uvdro.noise._audit.result import Audit
from uvdro.noise._audit.rows import FeatureEffect, Gap, SensitivityPoint
from uvdro.noise._bootstrap import Estimate, fold, percentile_intervals, simultaneous_intervals
from uvdro.noise._estimation.noisy_sample import NoisySample
from uvdro.noise._inputs import Pair, check_resampling, listed
from uvdro.noise._theory import least_squares as ls

_MODELS = (False, True)  # use_group
_UNSTABLE_SHARE = 0.9  # past this share of noise, the correction amplifies errors tenfold
_SMALL_GROUP = 30
_FEW_ROWS_A_FEATURE = 50
_BATCH_VALUES = 2**21
_SENSITIVITY_POINTS = 11


def audit(
    X: Any,
    y: Any,
    groups: Any,
    *,
    noise_covariance: Any = None,
    reliability: Any = None,
    repeats: Any = None,
    pair: Pair | None = None,
    max_noise_share: float | None = None,
    n_resamples: int = 1000,
    confidence_level: float = 0.95,
    random_state: Seed = None,
) -> Audit:
    """Split the group gaps of least squares into a part due to feature noise and the rest.

    Two models are audited: least squares on `X` alone, and on `X` and the group. The data cannot
    reveal their own noise, so give one of `noise_covariance`, `reliability` and `repeats`. With
    none, the result holds the observed gaps and a curve over assumed reliabilities.

    Parameters
    ----------
    X : array-like or DataFrame of shape (n_samples, n_features)
        Numeric features as measured, without the group. Two-valued columns count as exact.
    y : array-like of shape (n_samples,)
        Outcomes.
    groups : array-like of shape (n_samples,) or (n_samples, n_columns)
        Labels of any hashable type. Several columns give their intersections.
    noise_covariance : float, array-like, DataFrame or dict, optional
        The noise in the units of `X`: one variance, a variance for each feature (in order or by
        name), or a matrix. A dict from group label to any of these lets it differ by group.
    reliability : float, array-like or dict, optional
        The share of each feature's variance over all these rows that is signal, with errors
        taken as uncorrelated. Features that a dict leaves out are exact.
    repeats : DataFrame, list of tables or array of shape (n_samples, n_repeats, n_features)
        Repeated measurements, NaN where a person has none. A DataFrame may hold only the noisy
        columns. `X` may be one of them, their mean or a separate measurement.
    pair : tuple of two labels, optional
        The groups whose gap, second minus first, is attributed to features. The default is the
        pair with the largest gap in mean residual.
    max_noise_share : float, optional
        Clip the noise to this share of the within-group variance in every direction, rather than
        refuse noise that the data contradict. The limit then sets the answer.
    n_resamples : int, default=1000
        Bootstrap resamples of people within groups.
    confidence_level : float, default=0.95
        Level of the intervals, which hold for all pairs of groups at once.
    random_state : int, Generator or RandomState, optional
        Seeds the resamples.

    Returns
    -------
    Audit
        Prints as a table, and has `to_frame`, `to_json` and `plot`.

    Raises
    ------
    ValueError
        If the noise is larger than the data allow, or features determine the group.

    Warns
    -----
    UserWarning
        If the noise is so near that limit that the correction is unstable.
    """
    offered = {"noise_covariance": noise_covariance, "reliability": reliability, "repeats": repeats}
    given = [name for name, value in offered.items() if value is not None]
    if len(given) > 1:
        raise ValueError(f"{' and '.join(given)} each describe the noise. Pass only one of them.")
    source = given[0] if given else None
    check_resampling(n_resamples, confidence_level)
    if max_noise_share is not None:
        check_share(max_noise_share, "max_noise_share", strict=True)
        if source is None:
            raise InputError(
                "{arg.max_noise_share} would be ignored, as there is no noise to clip. Pass "
                "{arg.noise_covariance}, {arg.reliability} or {arg.repeats} too, or leave it out."
            )

    sample = NoisySample(X, y, groups, source, offered[source] if source else None)
    observed, noise = sample.estimate()
    cautions = _check_noise(sample, noise, source, max_noise_share)
    pairs, featured = _choose_pairs(sample, pair)

    def analyse(observed: ls.JointMoments, noise: FloatArray) -> list[Decomposition]:
        estimated = ~np.isnan(noise).any(axis=(-3, -2, -1))
        noise = np.nan_to_num(noise)
        if max_noise_share is not None:
            noise = clip_noise(observed, noise, max_noise_share)
        admissible = estimated & (noise_shares(observed, noise)[0][..., -1] < 1)
        moments = observed.deconvolve(noise)
        return [
            decompose(moments, admissible, use_group=use_group, pairs=pairs, pair=featured)
            for use_group in _MODELS
        ]

    rng = make_rng(random_state)
    step = max(1, _BATCH_VALUES // observed.covariances.size)
    batches = [
        analyse(*sample.resample(min(step, n_resamples - start), rng))
        for start in range(0, n_resamples, step)
    ]
    resampled = [_concatenate(parts) for parts in zip(*batches, strict=True)]
    points = analyse(observed, noise)

    n_failed = int(np.isnan(resampled[1].at_zero_noise[:, 0, 0]).sum())
    if n_failed:
        sample.notes.append(
            f"{n_failed} of {n_resamples} resamples contradict the noise or do not determine the "
            "fit. They count as infinitely far out, on both sides of an interval."
        )
    if source and (resampled[1].error_at_zero_noise < 0).all():
        cautions.append(
            InputWarning(
                "With this {source}, exact features would explain more than all the variance of y. "
                "The noise is probably overstated, and with it the part of each gap due to noise.",
                source=Argument(source),
            )
        )
    for caution in cautions:
        warn(caution)

    labels = sample.groups.labels
    named_pairs = [(labels[j], labels[k]) for j, k in pairs]
    gaps: list[Gap] = []
    largest: list[Gap] = []
    effects: list[FeatureEffect] = []
    for use_group, point, draws in zip(_MODELS, points, resampled, strict=True):
        for row in _gap_rows(use_group, point, draws, named_pairs, confidence_level, bool(source)):
            (gaps if row.pair else largest).append(row)
        if source:
            effects += _feature_rows(use_group, point, draws, sample, confidence_level)
    sensitivity = () if source else tuple(_sensitivity(sample, featured))
    return Audit(
        groups=labels,
        group_sizes=tuple(sample.groups.sizes.tolist()),
        feature_names=sample.all_names,
        pair=(labels[featured[0]], labels[featured[1]]),
        noise_source=source,
        gaps=tuple(gaps),
        largest_gaps=tuple(largest),
        features=tuple(effects),
        sensitivity=sensitivity,
        confidence_level=float(confidence_level),
        n_resamples=int(n_resamples),
        n_failed_resamples=n_failed,
        notes=(*map(str, cautions), *sample.notes, *_group_notes(sample, noise)),
    )


def _check_noise(
    sample: NoisySample, noise: FloatArray, source: str | None, limit: float | None
) -> list[InputWarning]:
    """Refuse noise that the data contradict, and return cautions on noise that comes close."""
    shares, directions = noise_shares(sample.observed, noise)
    share = float(shares[-1])
    if limit is not None and share > limit:
        return [
            InputWarning(
                "The noise was clipped from a share of {share:.3g} to {limit:g}, which now sets "
                "the gaps at zero noise.",
                share=share,
                limit=limit,
            )
        ]
    if source and not sample.noisy.any():
        sample.notes.append(f"{source} leaves every feature exact, so nothing is due to noise.")
    if share < _UNSTABLE_SHARE:
        return []
    loadings = np.abs(directions[:, -1]) * sample.observed.scale * sample.noisy
    culprits = listed([sample.names[j] for j in np.flatnonzero(loadings > 0.3 * loadings.max())])
    finding = f"it is {share:.3g} times the within-group variance along {culprits}"
    if share < 1 - 1e-9:
        return [
            InputWarning(
                "The noise is near the most that the data allow: {finding}. The gaps at zero "
                "noise are very sensitive to it.",
                finding=finding,
            )
        ]
    raise InputError(
        "The noise from {source} is larger than the data allow: {finding}. The largest admissible "
        "scale is {scale:.4g}: multiply {scaled} by less than that, or clip the noise with "
        "{arg.max_noise_share}.",
        source=Argument(str(source)),
        finding=finding,
        scale=1 / share,
        scaled="1 - reliability" if source == "reliability" else "the noise covariance",
    )


def _group_notes(sample: NoisySample, noise: FloatArray) -> Iterator[str]:
    labels, observed = sample.groups.labels, sample.observed
    small = [labels[k] for k in np.flatnonzero(sample.groups.sizes < _SMALL_GROUP)]
    if small:
        yield f"Intervals run too narrow for groups of under {_SMALL_GROUP} rows: {listed(small)}."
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


def _choose_pairs(sample: NoisySample, pair: Pair | None) -> tuple[IndexArray, tuple[int, int]]:
    """Return all pairs, and the one to attribute, which keeps the order it was asked for in."""
    pairs = ls.all_pairs(len(sample.groups.labels))
    if pair is None:
        fit = ls.solve(sample.observed, use_group=False)
        residuals = ls.evaluate(sample.observed, fit.coef, fit.intercepts).mean_residual
        first, second = pairs[np.abs(ls.pair_gaps(residuals, pairs)).argmax()].tolist()
        return pairs, (first, second)
    chosen = sample.groups.locate(pair)
    pairs[(pairs == sorted(chosen)).all(axis=1)] = chosen
    return pairs, chosen


def _concatenate(parts: tuple[Decomposition, ...]) -> Decomposition:
    names = [field.name for field in fields(Decomposition)]
    return Decomposition(**{n: np.concatenate([getattr(p, n) for p in parts]) for n in names})


def _estimates(values: FloatArray, low: FloatArray, high: FloatArray) -> list[Estimate]:
    return [Estimate(*row) for row in (np.column_stack([values, low, high]) + 0.0).tolist()]


def _gap_rows(
    use_group: bool,
    point: Decomposition,
    draws: Decomposition,
    pairs: list[Pair],
    level: float,
    noise_is_known: bool,
) -> Iterator[Gap]:
    """Yield a row for each measure and pair, and one without a pair for each largest gap."""
    zero_by_construction = "residual_gap" if use_group else "group_coefficient"
    for index, name in enumerate(MEASURES):
        unsigned = name == "cld_squared"
        if unsigned and not noise_is_known:
            continue
        # Row 0 is the estimate and the rest are its resamples.
        seen = np.vstack([point.observed[index], draws.observed[:, index]])
        clean = np.vstack([point.at_zero_noise[index], draws.at_zero_noise[:, index]])
        due = np.abs(seen) - np.abs(clean) if unsigned else seen - clean
        columns: list[list[Estimate]] = []
        for values in (seen, clean, due) if noise_is_known else (seen,):
            if name == zero_by_construction:
                values = np.zeros_like(values)
            low, high = simultaneous_intervals(values[1:], level)
            if unsigned and values is due:
                # No resampled size is 0, yet if the observed one may be, noise may add nothing.
                may_vanish = [estimate.low == 0 for estimate in columns[0][:-1]]
                low = np.where(may_vanish, np.minimum(low, 0), low)
            signed, sizes = (values[0], low, high), (np.abs(values[0]), *fold(low, high))
            by_pair = _estimates(*(sizes if unsigned and values is not due else signed))
            columns.append([*by_pair, Estimate(*(float(size.max()) for size in sizes))])
        for pair, *parts in zip([*pairs, None], *columns, strict=True):
            yield Gap(use_group, name, pair, *parts)


def _feature_rows(
    use_group: bool, point: Decomposition, draws: Decomposition, sample: NoisySample, level: float
) -> Iterator[FeatureEffect]:
    table = np.zeros((3, 3, len(sample.all_names)))  # (value, low, high) by effect by feature
    table[..., sample.columns] = point.features, *percentile_intervals(draws.features, level)
    exact = np.setdiff1d(np.arange(table.shape[-1]), sample.columns[sample.noisy])
    table[:, ::2, exact] = 0  # an exact feature is no source of noise, whatever the resample
    for j, name in enumerate(sample.all_names):
        yield FeatureEffect(use_group, name, *_estimates(*table[..., j]))


def _sensitivity(sample: NoisySample, pair: tuple[int, int]) -> Iterator[SensitivityPoint]:
    """Trace the gaps over one common reliability, from 1 to the lowest that the data allow."""
    if not sample.continuous.any():
        sample.notes.append("No feature has more than two values, so the curve is empty.")
        return
    observed = sample.observed
    unit = np.diag(observed.scale**2 * sample.continuous)
    unit = np.broadcast_to(unit, observed.noise.shape)
    shares, directions = noise_shares(observed, unit)
    within = observed.covariance(within=True)
    explained = (within[-1, :-1] @ directions) ** 2
    # Past some amount of noise, exact features would explain more than all the variance of y.
    amounts = np.linspace(0, _UNSTABLE_SHARE / shares[-1], 1001)
    possible = (explained / (1 - np.outer(amounts, shares))).sum(axis=1) <= within[-1, -1]
    most = amounts[possible].max(initial=0)
    amounts = np.unique(np.linspace(0, most, _SENSITIVITY_POINTS))
    moments = observed.deconvolve(amounts[:, None, None, None] * unit)
    for use_group in _MODELS:
        curve = decompose(
            moments, np.array(True), use_group=use_group, pairs=np.array([pair]), pair=pair
        )
        for name in ("group_coefficient" if use_group else "residual_gap", "squared_gap"):
            index = MEASURES.index(name)
            seen, clean = curve.observed[:, index, 0], curve.at_zero_noise[:, index, 0]
            for row in np.column_stack([1 - amounts, clean, seen - clean]).tolist():
                yield SensitivityPoint(use_group, name, *row)
