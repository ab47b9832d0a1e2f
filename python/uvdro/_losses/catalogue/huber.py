"""Huber's loss: the squared error up to a threshold, and a straight line beyond it."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.optimize import brentq

from uvdro._losses.protocols import Expansion
from uvdro._losses.regression import RegressionLoss
from uvdro._utils.messages import InputError, arg
from uvdro._utils.typing import FloatArray

_DEVIATIONS = 1.345  # Huber's choice, which is 95% efficient under normal errors
_NORMAL_MAD = 0.6745
_DAMPING = 0.02  # much less overshoots the kinks, and much more converges slowly


@dataclass(frozen=True)
class Huber(RegressionLoss):
    """``error**2`` within the threshold t, and ``2 * t * |error| - t**2`` outside it."""

    threshold: float = math.nan  # until it is given or settled

    title = "Huber loss"

    @property
    def name(self) -> str:
        return "huber" if math.isnan(self.threshold) else f"huber:{self.threshold!r}"

    def with_parameter(self, text: str) -> Self:
        try:
            threshold = float(text)
        except ValueError:
            threshold = math.nan
        if not 0 < threshold < math.inf:
            raise InputError(
                f"The threshold in {arg.loss} must be a finite number > 0, as in 'huber:0.5'; got "
                f"{text!r}."
            )
        return replace(self, threshold=threshold)

    def settled(self, y: FloatArray, weights: FloatArray) -> Self:
        """Go by the targets' spread, not by a model's errors, so that models can be compared."""
        if not math.isnan(self.threshold):
            return self
        deviations = np.abs(y - _median(y, weights))
        spread = _median(deviations, weights)
        if spread == 0:  # most targets are equal, as claims or sales often are
            others = weights * (deviations > 0)
            spread = _median(deviations, others) if others.any() else 1.0
        return replace(self, threshold=float(f"{_DEVIATIONS * spread / _NORMAL_MAD:.3g}"))

    def expand(self, scores: FloatArray, targets: FloatArray) -> Expansion:
        return _HuberExpansion(scores, targets, self.threshold)

    def best_constant(self, targets: FloatArray, masses: FloatArray) -> float:
        def slope(constant: float) -> float:
            return float(masses @ np.clip(constant - targets, -self.threshold, self.threshold))

        ends = targets.min(), targets.max()
        return float(brentq(slope, *ends, xtol=1e-12 * self.threshold, maxiter=500, disp=False))


def _median(values: FloatArray, weights: FloatArray) -> float:
    """The lower one, whatever the rounding of the weights' sum."""
    return float(np.quantile(values, 0.5 - 1e-10, weights=weights, method="inverted_cdf"))


class _HuberExpansion:
    """Lends the straight parts a little curvature, or Newton's step would be unbounded there.

    It is a share of the curvature that iteratively reweighted least squares would use.
    """

    def __init__(self, scores: FloatArray, targets: FloatArray, threshold: float) -> None:
        errors = scores - targets
        clipped = np.clip(errors, -threshold, threshold)
        self.values, self.slopes = (clipped * (2 * errors - clipped))[0], 2 * clipped
        self._targets, self._threshold, self._excess = targets, threshold, errors - clipped
        lent = _DAMPING * threshold / np.maximum(np.abs(errors), threshold)
        self._curvatures = 2 * np.where(self._excess == 0, 1, lent)

    def bend(self, change: FloatArray) -> FloatArray:
        return np.asarray(self._curvatures * change)

    def tangent_drop(self, change: FloatArray) -> FloatArray:
        turns = self.bend(change)[0]
        slopes = self.slopes[0] + turns
        drops = turns * (turns / 4 - self._excess[0])
        # Lent curvature can make a slope steeper than any tangent. All the slopes, shrunk by one
        # factor, are then tangents that still cancel, and their bound is lower by at most this.
        shrinkage = 1 - 2 * self._threshold / max(np.abs(slopes).max(), 2 * self._threshold)
        return np.asarray(drops - shrinkage * slopes * self._targets)


LOSS = Huber()
