"""What the population formulas return."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from uvdro._utils.typing import FloatArray, IndexArray
from uvdro.noise._theory import least_squares as ls

SIGNED = ("residual_gap", "squared_gap", "group_coefficient")
MEASURES = ("sld_residual", "sld_squared", "cld_residual", "cld_squared")


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class LinearFit:
    """The predictor ``coef @ x + intercepts[group]`` and its losses.

    Attributes
    ----------
    coef : ndarray of shape (n_features,)
        The attenuated coefficients; 0 for omitted features.
    intercepts : ndarray of shape (n_groups,)
        All equal for the model without the group.
    mean_residual, mean_squared_error : ndarray of shape (n_groups,)
        Means of ``y - prediction`` and of its square.
    """

    coef: FloatArray
    intercepts: FloatArray
    mean_residual: FloatArray
    mean_squared_error: FloatArray


@dataclass(frozen=True, slots=True, kw_only=True)
class Discrepancy:
    """Loss discrepancies between two groups.

    Attributes
    ----------
    groups : tuple of two int
        Signed values are the second group minus the first.
    residual_gap, squared_gap : float
        Signed gaps in mean residual and mean squared error.
    group_coefficient : float
        Signed gap in intercepts.
    sld_residual, sld_squared, cld_residual : float
        The sizes of those three, which hold for any distribution with these moments.
    cld_squared : float
        Counterfactual discrepancy in squared error if the true features are Gaussian in each group.
    cld_squared_bounds : tuple of two float
        Its lower and upper bound for any distribution.
    """

    groups: tuple[int, int]
    residual_gap: float
    squared_gap: float
    group_coefficient: float
    sld_residual: float
    sld_squared: float
    cld_residual: float
    cld_squared: float
    cld_squared_bounds: tuple[float, float]


@dataclass(frozen=True, slots=True, kw_only=True)
class PairwiseDiscrepancy:
    """Loss discrepancies among any number of groups.

    Attributes
    ----------
    pairs : dict from (j, k) to Discrepancy
        Every pair of groups with j < k.
    sld_residual, sld_squared, cld_residual, cld_squared : float
        The largest of each over the pairs.
    """

    pairs: dict[tuple[int, int], Discrepancy]
    sld_residual: float
    sld_squared: float
    cld_residual: float
    cld_squared: float


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Attribution:
    """The features' parts in the residual gap (without the group) or group coefficient (with it).

    Terms are signed and can cancel, so they are not percentages.

    Attributes
    ----------
    due_to_noise : float
        The part of the gap to be split: all of it, unless the population has `group_offsets`.
    by_noise_source : ndarray of shape (n_features,)
        The term of each feature's noise; 0 for an exact feature. Sums to `due_to_noise`.
    by_mean_gap : ndarray of shape (n_features,)
        The part of each feature's group difference that the model misses. It has the same sum.
    change_if_exact : ndarray of shape (n_features,)
        What would be added to the gap if that feature alone were kept and measured exactly; NaN
        if it would then determine the group.
    derivative : ndarray of shape (n_features,)
        Of the gap, in each feature's noise variance.
    """

    due_to_noise: float
    by_noise_source: FloatArray
    by_mean_gap: FloatArray
    change_if_exact: FloatArray
    derivative: FloatArray


class Sample(NamedTuple):
    """Rows drawn from a population: noisy features, outcomes, groups and true features."""

    X: FloatArray
    y: FloatArray
    groups: IndexArray
    Z: FloatArray


def linear_fit(solution: ls.LinearPredictor, scored_on: ls.JointMoments) -> LinearFit:
    losses = ls.evaluate(scored_on, solution.coef, solution.intercepts)
    means = {name: getattr(losses, name) for name in ("mean_residual", "mean_squared_error")}
    return LinearFit(coef=solution.coef, intercepts=solution.intercepts, **means)


def discrepancies(
    fit: ls.LinearPredictor, scored_on: ls.JointMoments, pairs: Any
) -> list[Discrepancy]:
    losses, pairs = ls.evaluate(scored_on, fit.coef, fit.intercepts), np.array(pairs)
    by_group = np.array([losses.mean_residual, losses.mean_squared_error, losses.intercepts])
    clds = ls.squared_cld(losses, scored_on.weights, pairs)
    table, found = np.vstack([ls.pair_gaps(by_group, pairs), clds]).T.tolist(), []
    for (j, k), (*signed, gaussian, low, high) in zip(pairs.tolist(), table, strict=True):
        figures = dict(zip(SIGNED + MEASURES, [*signed, *map(abs, signed), gaussian], strict=True))
        found.append(Discrepancy(groups=(j, k), **figures, cld_squared_bounds=(low, high)))
    return found
