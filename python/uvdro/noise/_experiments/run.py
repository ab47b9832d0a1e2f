"""Adding noise, omitting features and shifting the groups, in steps."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from uvdro._utils.messages import InputError
from uvdro._utils.typing import FloatArray, Seed
from uvdro.noise._arguments import Pair, as_finite
from uvdro.noise._experiments.result import Experiment
from uvdro.noise._experiments.study import Standardised

_MAX_OMISSION_STEPS = 16


@dataclass(frozen=True, slots=True, kw_only=True)
class GroupMoments:
    """How two groups differ once every feature and the outcome are standardised.

    Attributes
    ----------
    pair : tuple of two labels
        The groups compared.
    n_samples, n_features : int
        Size of the data.
    share : float
        The second group's share of the rows.
    outcome_mean_gap, outcome_variance_gap : float
        Absolute differences in the mean and the variance of y.
    feature_mean_gap, feature_covariance_gap : float
        Euclidean norm of the difference in feature means, and Frobenius norm of that in their
        covariances.
    """

    pair: Pair
    n_samples: int
    n_features: int
    share: float
    outcome_mean_gap: float
    outcome_variance_gap: float
    feature_mean_gap: float
    feature_covariance_gap: float


def group_moments(X: Any, y: Any, groups: Any, *, pair: Pair | None = None) -> GroupMoments:
    """Summarise the group differences that feature noise turns into loss discrepancy.

    Parameters
    ----------
    X : array-like or DataFrame of shape (n_samples, n_features)
        Numeric features, without the group.
    y, groups : array-like of shape (n_samples,)
        Outcomes and group labels.
    pair : tuple of two labels, optional
        The groups to compare; needed if there are more than two.

    Returns
    -------
    GroupMoments
        A list of these converts with ``pandas.DataFrame``.
    """
    study = Standardised((X, y, groups, pair))
    moments, (first, second) = study.moments(study.table, 0.0), study.pair
    means = moments.means[second] - moments.means[first]
    covariances = moments.covariances[second] - moments.covariances[first]
    return GroupMoments(
        pair=study.labels,
        n_samples=study.n_rows,
        n_features=study.n_features,
        share=float(moments.weights[second]),
        outcome_mean_gap=float(abs(means[-1])),
        outcome_variance_gap=float(abs(covariances[-1, -1])),
        feature_mean_gap=float(np.linalg.norm(means[:-1])),
        feature_covariance_gap=float(np.linalg.norm(covariances[:-1, :-1])),
    )


def equal_noise_experiment(
    X: Any,
    y: Any,
    groups: Any,
    *,
    noise_variances: ArrayLike = (0, 0.25, 0.5, 1, 2, 3, 4, 6, 8, 10),
    pair: Pair | None = None,
    linear_outcome: bool = False,
    n_repeats: int = 10,
    random_state: Seed = None,
) -> Experiment:
    """Add the same Gaussian noise to everybody's features, in steps.

    The data are standardised and the features taken as the true ones. Least squares, without and
    with the group, is measured by 10-fold cross-validation and predicted from the data's moments.

    Parameters
    ----------
    X, y, groups, pair
        As in `group_moments`.
    noise_variances : array-like of shape (n_steps,), default=(0, 0.25, ..., 10)
        Variance of the noise on each feature.
    linear_outcome : bool, default=False
        Replace y by its least-squares fit on X, so that every gap is due to noise.
    n_repeats : int, default=10
        Runs, each with its own noise and folds.
    random_state : int, Generator or RandomState, optional
        Seeds the runs.

    Returns
    -------
    Experiment
    """
    variances = _steps(noise_variances, "noise_variances")
    study = Standardised((X, y, groups, pair), linear_outcome, n_repeats, random_state)
    populations = [study.moments(study.table, variance) for variance in variances]
    predicted = [study.predict(moments, moments) for moments in populations]

    def run(variance: float) -> FloatArray:
        folds, noisy = study.draw_folds(), study.add_noise(study.table, variance)
        return study.measure(study.cross_products(noisy, folds), folds, noisy, study.table)

    measured = [[run(variance) for variance in variances] for _ in range(n_repeats)]
    return study.report("noise_variance", variances, measured, [predicted] * n_repeats)


def omitted_features_experiment(
    X: Any,
    y: Any,
    groups: Any,
    *,
    n_omitted: ArrayLike | None = None,
    pair: Pair | None = None,
    linear_outcome: bool = False,
    n_repeats: int = 10,
    random_state: Seed = None,
) -> Experiment:
    """Leave out more and more features, in random orders.

    Parameters
    ----------
    X, y, groups, pair, linear_outcome, random_state
        As in `equal_noise_experiment`.
    n_omitted : array-like of int, optional
        How many features to leave out at each step. The default is up to 16 steps, none to all.
    n_repeats : int, default=10
        Random orders. Each has its own prediction.

    Returns
    -------
    Experiment
    """
    study = Standardised((X, y, groups, pair), linear_outcome, n_repeats, random_state)
    if n_omitted is None:
        n_omitted = np.unique(np.linspace(0, study.n_features, _MAX_OMISSION_STEPS).round())
    counts = _steps(n_omitted, "n_omitted", whole=True)
    if counts.max() > study.n_features:
        raise InputError(f"n_omitted reaches {counts.max():g}, of {study.n_features} features.")
    table, moments = study.table, study.moments(study.table, 0.0)
    measured, predicted = [], []
    for _ in range(n_repeats):
        masks = study.rng.permutation(study.n_features) >= counts[:, None]
        folds = study.draw_folds()
        products = study.cross_products(table, folds)
        predicted.append([study.predict(moments, moments, kept) for kept in masks])
        measured.append([study.measure(products, folds, table, table, kept) for kept in masks])
    return study.report("n_omitted", counts, measured, predicted)


def shift_experiment(
    X: Any,
    y: Any,
    groups: Any,
    *,
    n_new_batches: ArrayLike = (0, 1, 2, 3, 4, 6, 8, 10),
    noise_variance: float = 1.0,
    pair: Pair | None = None,
    linear_outcome: bool = False,
    n_repeats: int = 10,
    random_state: Seed = None,
) -> Experiment:
    """Remove the groups' differences in mean, and watch old data keep a gap alive.

    The new population is the old one with every group's features and outcomes moved to the
    overall mean. The model trains on one batch of old rows and several of new ones, each batch
    with its own noise, and is scored on new rows of held-out people.

    Parameters
    ----------
    X, y, groups, pair, linear_outcome, n_repeats, random_state
        As in `equal_noise_experiment`.
    n_new_batches : array-like of int, default=(0, 1, 2, 3, 4, 6, 8, 10)
        Batches of new data at each step.
    noise_variance : float, default=1
        Variance of the noise on each standardised feature, before and after.

    Returns
    -------
    Experiment
    """
    counts = _steps(n_new_batches, "n_new_batches", whole=True)
    variance = _steps(float(noise_variance), "noise_variance").item()
    study = Standardised((X, y, groups, pair), linear_outcome, n_repeats, random_state)
    old = study.moments(study.table, variance)
    moved = study.table - old.means[study.groups.codes]
    new = study.moments(moved, variance)
    predicted = [study.predict(old.mix(new, 1 / (1 + count)), new) for count in counts]

    measured = []
    for _ in range(n_repeats):
        folds, test = study.draw_folds(), study.add_noise(moved, variance)
        products = study.cross_products(study.add_noise(study.table, variance), folds)
        found = {}
        for count in range(int(counts.max()) + 1):
            if count:
                products += study.cross_products(study.add_noise(moved, variance), folds)
            if count in counts:
                found[count] = study.measure(products, folds, test, moved)
        measured.append([found[int(count)] for count in counts])
    return study.report("n_new_batches", counts, measured, [predicted] * n_repeats)


def _steps(value: ArrayLike, name: str, *, whole: bool = False) -> FloatArray:
    steps = as_finite(value, name).flatten()
    if not len(steps) or (steps < 0).any() or (whole and (steps % 1).any()):
        kind = "whole numbers" if whole else "numbers"
        raise InputError(f"{name} must hold {kind} that are not negative, got {value!r}.")
    return steps
