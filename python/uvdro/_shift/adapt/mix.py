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

from uvdro._inputs.matrices import moments
from uvdro._inputs.words import MIN_SHARED_ROWS
from uvdro._results.intervals import count_effective, critical_value
from uvdro._shift.mixture import Parts
from uvdro._utils.typing import FloatArray

NOTABLE, WIDE = 0.05, 0.7  # a distance between mixes, and an interval that says nothing

_PRIOR_DEVIATION = 1.5  # of the log of each share's growth, if the mix changes at all
_SURE, _MIN_SIZE = 0.9, 10
_MAX_STEPS, _TOLERANCE, _ROUNDING = 200, 1e-4, 1e-10


@dataclass(frozen=True, eq=False)
class GroupProfiles:
    """How the training rows of each subpopulation look to a gate that never saw them."""

    shares: FloatArray
    is_visible: bool  # the gate tells some group from the rest, beyond chance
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
        sizes, means = 1 / np.sum(masses**2, axis=0), masses.T @ chances
        spreads = np.sum(chances**2, axis=1) @ masses - np.sum(means**2, axis=1) + _ROUNDING
        overall, variances = moments(chances, weights)
        z = (np.diag(means) - overall) / (np.sqrt(variances * (1 - shares) / sizes) + _ROUNDING)
        return cls(
            shares=shares,
            is_visible=bool(z.max() > stats.norm.isf(0.05 / len(shares))),
            # A row whose label is a guess only repeats what the labelled rows said.
            sizes=np.minimum(sizes, np.maximum(np.sum(memberships > _SURE, axis=0), _MIN_SIZE)),
            chances=means,
            within=(chances.T * masses.mean(axis=1)) @ chances - means.T @ means / len(means),
            spreads=spreads / spreads.mean(),
            features=masses.T @ parts.features * (sizes >= MIN_SHARED_ROWS)[:, None],  # for privacy
            variances=moments(parts.features, weights)[1],
        )


class MixEstimate(NamedTuple):
    shares: FloatArray
    lows: FloatArray
    highs: FloatArray


def estimate_mix(
    known: GroupProfiles, parts: Parts, unclipped: FloatArray, weights: FloatArray
) -> MixEstimate:
    """The average of "nothing changed" and the likeliest new mix, weighted by their evidence."""
    training, n_rows = known.shares, count_effective(weights)
    unknown = MixEstimate(training, np.zeros_like(training), np.ones_like(training))
    if not known.is_visible:
        return unknown
    gaps = known.chances - moments(parts.chances, weights)[0]
    sampling = np.cov(parts.chances.T, aweights=weights, ddof=0) / n_rows
    feature_gaps = _feature_gaps(known, parts.features, unclipped, weights)

    def whiten(mix: FloatArray, drift: float) -> FloatArray:
        noise = (drift + np.sum(mix**2 * known.spreads / known.sizes)) * known.within
        factor = linalg.cholesky(sampling + noise + _ROUNDING * np.eye(len(mix)), lower=True)
        return np.asarray(linalg.solve_triangular(factor, gaps.T, lower=True))

    design = whiten(training, 0.0)
    changed, evidence = _fit(design, training)
    belief = expit(evidence + np.sum((design @ training) ** 2) / 2)
    for _ in range(3):  # the drift depends on the mix, and the mix on the drift
        drift = _drift(feature_gaps, changed, 1 / n_rows + np.sum(changed**2 / known.sizes))
        changed = _fit(whiten(training, drift), training)[0]

    shares = highs = training + belief * (changed - training)
    for _ in range(2):  # as in Fieller's interval, the noise grows with the share in question
        centres, margins = _least_squares(whiten(highs, drift), training)
        lows, highs = np.clip(centres - margins, 0, shares), np.clip(centres + margins, shares, 1)
    is_news = np.any(highs - lows < WIDE) or np.abs(shares - training).sum() / 2 > NOTABLE
    return MixEstimate(shares, lows, highs) if is_news else unknown


def _feature_gaps(
    known: GroupProfiles, clipped: FloatArray, unclipped: FloatArray, weights: FloatArray
) -> FloatArray:
    """From the batch's means to each group's, in deviations."""
    # Clipping would pass off values far beyond training's as those of a group at its edge.
    # So they count in full, unless only a few rows have them.
    reach = np.quantile(np.abs(unclipped - clipped), 0.9, axis=0, method="lower")
    means, variances = moments(np.clip(unclipped, clipped - reach, clipped + reach), weights)
    variances = (variances + known.variances) / 2
    varies = variances > _ROUNDING
    return np.asarray((known.features - means)[:, varies] / np.sqrt(variances[varies]))


def _drift(gaps: FloatArray, mix: FloatArray, chance: float) -> float:
    """The mean square of what `mix` leaves unexplained, beyond what `chance` would give.

    A feature counts as far as it tells the groups apart, so a date may move freely.
    """
    if (width := gaps.shape[1]) < 2:
        return 0.0
    square = np.average((mix @ gaps) ** 2, weights=gaps.var(axis=0) + _ROUNDING)
    return max(float(square) * width / (width - 1) - chance, 0.0)


def _least_squares(design: FloatArray, training: FloatArray) -> tuple[FloatArray, FloatArray]:
    """The shares that fit best, with all but no prior, and their 95% margins."""
    centring = np.eye(len(training)) - 1 / len(training)
    moves = design @ centring
    covariance = centring @ np.linalg.solve(moves.T @ moves + np.eye(len(training)) / 100, centring)
    centres = training - covariance @ moves.T @ (design @ training)
    return np.clip(centres, 0, 1), critical_value(1, 0.95) * np.sqrt(np.diag(covariance).clip(0))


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
