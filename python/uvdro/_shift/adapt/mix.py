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
from scipy.special import expit, softmax

from uvdro._shift.adapt.drift import count_effective, moments
from uvdro._shift.mixture import Parts
from uvdro._utils.typing import FloatArray

_PRIOR_DEVIATION = 1.5  # of the log of each share's growth, if the mix changes at all
_MAX_STEPS, _TOLERANCE = 200, 1e-4
_MAX_MARGIN = 0.35  # an interval any wider on each side says nothing of a share
_LEVEL, _SLIGHT = 0.001, 0.05  # other drift is named if beyond chance by this many deviations
_ROUNDING = 1e-10


@dataclass(frozen=True, eq=False)
class GroupMoments:
    """How the training rows of each subpopulation look to a gate that never saw them."""

    shares: FloatArray
    sizes: FloatArray  # effective numbers of rows
    chances: FloatArray  # (n_groups, n_groups): a row of means for each
    within: FloatArray  # the covariance of the chances within a group, on average
    spreads: FloatArray  # each group's own, as a multiple of that
    features: FloatArray  # (n_groups, n_features)
    variances: FloatArray  # of the features, over all rows

    @classmethod
    def learn(cls, parts: Parts, memberships: FloatArray, weights: FloatArray) -> Self:
        masses, chances = memberships * weights[:, None], parts.chances
        shares = masses.sum(axis=0) / masses.sum()
        masses /= masses.sum(axis=0)
        means = masses.T @ chances
        spreads = np.sum(chances**2, axis=1) @ masses - np.sum(means**2, axis=1) + _ROUNDING
        return cls(
            shares=shares,
            sizes=1 / np.sum(masses**2, axis=0),
            chances=means,
            within=(chances.T * masses.mean(axis=1)) @ chances - means.T @ means / len(means),
            spreads=spreads / spreads.mean(),
            features=masses.T @ parts.features,
            variances=moments(parts.features, weights)[1],
        )


class MixEstimate(NamedTuple):
    shares: FloatArray
    lows: FloatArray
    highs: FloatArray
    is_visible: bool  # or else the shares are those of training
    is_explained: bool  # some mix accounts for how the features moved


def estimate_mix(
    known: GroupMoments, parts: Parts, unclipped: FloatArray, weights: FloatArray
) -> MixEstimate:
    """The average of "nothing changed" and the likeliest new mix, weighted by their evidence.

    Clipping would pass off values far outside the training range as those of a group at its edge.
    So `unclipped` features count in full, unless only a few rows have them.
    """
    training, n_rows = known.shares, count_effective(weights)
    excess = unclipped - parts.features
    reach = np.quantile(np.abs(excess), 0.9, axis=0, method="lower")
    features, variances = moments(parts.features + np.clip(excess, -reach, reach), weights)
    chances = moments(parts.chances, weights)[0]
    variances = (variances + known.variances) / 2
    varies = variances > _ROUNDING
    degrees = max(varies.sum() - 1, 1)
    sampling = np.cov(parts.chances.T, aweights=weights, ddof=0) / n_rows

    def misfit(mix: FloatArray) -> tuple[float, float]:
        """The mean square of the features' standardised residuals, and what chance would give."""
        residuals = (features - mix @ known.features)[varies] ** 2 / variances[varies]
        return float(residuals.sum() / degrees), float(1 / n_rows + np.sum(mix**2 / known.sizes))

    def whiten(mix: FloatArray, drift: float) -> FloatArray:
        noise = (drift + np.sum(mix**2 * known.spreads / known.sizes)) * known.within
        factor = linalg.cholesky(sampling + noise + _ROUNDING * np.eye(len(mix)), lower=True)
        return np.asarray(linalg.solve_triangular(factor, (known.chances - chances).T, lower=True))

    design = whiten(training, 0.0)
    centres, margins = _least_squares(design, training)
    is_visible = np.any((margins < _MAX_MARGIN) | (np.abs(centres - training) > margins))
    shares, evidence = _fit(design, training)
    belief = expit(evidence + np.sum((design @ training) ** 2) / 2) if is_visible else 0.0
    for _ in range(3):  # the drift depends on the mix, and the mix on the drift
        found, expected = misfit(shares)
        design = whiten(shares, max(found - expected, 0))
        shares = _fit(design, training)[0]

    found, expected = misfit(shares)
    is_explained = found <= expected * stats.chi2.isf(_LEVEL, degrees) / degrees + _SLIGHT**2
    shares = training + belief * (shares - training)
    centres, margins = _least_squares(design, training)
    centres = np.clip(centres, 0, 1)
    lows, highs = np.clip(centres - margins, 0, shares), np.clip(centres + margins, shares, 1)
    return MixEstimate(shares, lows, highs, bool(is_visible), bool(is_explained))


def _least_squares(design: FloatArray, training: FloatArray) -> tuple[FloatArray, FloatArray]:
    """The shares that fit best, with all but no prior, and their 95% margins."""
    centring = np.eye(len(training)) - 1 / len(training)
    moves = design @ centring
    covariance = centring @ np.linalg.solve(moves.T @ moves + np.eye(len(training)) / 100, centring)
    centres = training - covariance @ moves.T @ (design @ training)
    return centres, 1.96 * np.sqrt(np.maximum(np.diag(covariance), 0))


def _fit(design: FloatArray, training: FloatArray) -> tuple[FloatArray, float]:
    """The likeliest mix, by Gauss-Newton, and the log of the evidence for a change.

    `design` maps a mix to its misfit, in deviations of the noise.
    """
    prior = np.eye(len(training)) / _PRIOR_DEVIATION**2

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
    return mix, evidence
