"""The mix of a batch, from its features alone.

Under a mix m, the batch's mean of anything is m times the groups' training means. The gate's
outputs give m. The features then test it: what is left of their movement is drift that no mix
explains. Such drift moves the gate too, so it counts as noise there, as overdispersion does in a
random-effects model. A batch that has changed in other ways therefore gets a cautious estimate.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy import linalg, stats
from scipy.special import expit, logit, softmax

from uvdro._shift.adapt.drift import count_effective
from uvdro._shift.mixture import Parts
from uvdro._utils.typing import FloatArray

_PRIOR_DEVIATION = 1.5  # of the log of each share's growth, if the mix changes at all
_MAX_STEPS, _TOLERANCE = 200, 1e-4
_Z = 1.96


@dataclass(frozen=True, eq=False)
class GroupMoments:
    """How the training rows of each subpopulation look to a gate that never saw them."""

    shares: FloatArray
    sizes: FloatArray  # effective numbers of rows
    chances: FloatArray  # (n_groups, n_groups): a row of means for each
    within: FloatArray  # the covariance of the chances within a group, on average
    features: FloatArray  # (n_groups, n_features)
    variances: FloatArray  # of the features, over all rows

    @classmethod
    def learn(cls, parts: Parts, memberships: FloatArray, weights: FloatArray) -> Self:
        masses = memberships * weights[:, None]
        shares, chances = masses.sum(axis=0) / masses.sum(), parts.chances
        masses /= masses.sum(axis=0)
        means = masses.T @ chances
        within = (chances.T * masses.mean(axis=1)) @ chances - means.T @ means / len(means)
        variances = _variances(parts.features, weights)
        sizes = 1 / np.sum(masses**2, axis=0)
        return cls(shares, sizes, means, within, masses.T @ parts.features, variances)


class MixEstimate(NamedTuple):
    shares: FloatArray
    lows: FloatArray
    highs: FloatArray
    is_visible: bool  # the features say more about the mix than was known before
    is_explained: bool  # some mix accounts for how they moved


def estimate_mix(known: GroupMoments, parts: Parts, weights: FloatArray) -> MixEstimate:
    """The average of "the mix is as it was" and "it changed", each weighted by its evidence."""
    training, n_rows = known.shares, count_effective(weights)
    chances = np.average(parts.chances, axis=0, weights=weights)
    features = np.average(parts.features, axis=0, weights=weights)
    variances = (known.variances + _variances(parts.features, weights)) / 2
    varies = variances > 1e-12
    spread = np.cov(parts.chances.T, aweights=weights, ddof=0)

    def sampling(mix: FloatArray) -> float:
        return float(1 / n_rows + np.sum(mix**2 / known.sizes))

    def misfit(mix: FloatArray) -> float:
        """The mean square of the features' standardised residuals."""
        residuals = (features - mix @ known.features)[varies]
        return float(np.sum(residuals**2 / variances[varies]) / max(varies.sum() - 1, 1))

    def covariance(mix: FloatArray) -> FloatArray:
        noise = max(misfit(mix), sampling(mix)) - 1 / n_rows
        return np.asarray(spread / n_rows + noise * known.within + 1e-9 * np.eye(len(mix)))

    changed = training
    for _ in range(3):  # the drift depends on the mix, and the mix on the drift
        noise = covariance(changed)
        changed, posterior, evidence = _fit(known.chances, chances, noise, training)
    unchanged = chances - training @ known.chances
    belief = expit(evidence + unchanged @ linalg.solve(noise, unchanged, assume_a="pos") / 2)
    shares = belief * changed + (1 - belief) * training

    slopes = (np.eye(len(changed)) - changed) / np.maximum(1 - changed, 1e-12)[:, None]
    deviations = np.sqrt(np.sum(slopes @ posterior * slopes, axis=1))
    lows, highs = expit(logit(changed) + _Z * np.outer([-1, 1], deviations))
    before = _PRIOR_DEVIATION * np.linalg.norm(slopes, axis=1)
    degrees = max(varies.sum() - 1, 1)
    chance = sampling(changed) * stats.chi2.isf(0.001, degrees) / degrees
    return MixEstimate(
        shares,
        np.minimum(lows, shares),
        np.maximum(highs, shares),
        is_visible=bool(np.min(deviations / before) < 0.7),
        is_explained=bool(misfit(changed) <= chance + 0.05**2),
    )


def _fit(
    means: FloatArray, observed: FloatArray, noise: FloatArray, training: FloatArray
) -> tuple[FloatArray, FloatArray, float]:
    """The likeliest mix, the covariance of its logs, and its log evidence, by Gauss-Newton."""
    factor, prior = linalg.cholesky(noise, lower=True), np.eye(len(training)) / _PRIOR_DEVIATION**2
    design = linalg.solve_triangular(factor, (means - observed).T, lower=True)

    def energy(growth: FloatArray) -> float:
        residuals = design @ softmax(np.log(training) + growth)
        return float(residuals @ residuals + growth @ prior @ growth) / 2

    growth = np.zeros(len(training))
    for _ in range(_MAX_STEPS):
        mix = softmax(np.log(training) + growth)
        jacobian = (design - (design @ mix)[:, None]) * mix
        precision = jacobian.T @ jacobian + prior
        step = -np.linalg.solve(precision, jacobian.T @ (design @ mix) + prior @ growth)
        step /= max(np.abs(step).max(), 1)
        while np.abs(step).max() >= _TOLERANCE and energy(growth + step) > energy(growth):
            step /= 2
        if np.abs(step).max() < _TOLERANCE:
            break
        growth += step
    evidence = -energy(growth) - np.linalg.slogdet(precision * _PRIOR_DEVIATION**2)[1] / 2
    return mix, np.linalg.inv(precision), evidence


def _variances(values: FloatArray, weights: FloatArray) -> FloatArray:
    deviations = values - np.average(values, axis=0, weights=weights)
    return np.asarray(np.average(deviations**2, axis=0, weights=weights))
