"""Adding noise, omitting features and shifting the groups, in steps.

Measurement here fits rows and scores rows. It shares no formula with the predictions it checks.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import lstsq

from uvdro._inputs.features import as_features
from uvdro._results.pairs import Pair
from uvdro._utils.labels import one_hot
from uvdro._utils.messages import InputError
from uvdro._utils.typing import BoolArray, FloatArray, IndexArray, Seed
from uvdro._utils.validation import as_finite, as_vector, check_count, check_flag, make_rng
from uvdro.noise._estimation.sample_moments import sample_moments, varying_columns
from uvdro.noise._experiments.result import Experiment
from uvdro.noise._people import People
from uvdro.noise._theory import least_squares as ls
from uvdro.noise._theory.results import MEASURES, discrepancies

_MAX_OMISSION_STEPS = 16
_N_FOLDS = 10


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
    study = _Standardised((X, y, groups, pair))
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
    study = _Standardised((X, y, groups, pair), linear_outcome, n_repeats, random_state)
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
    study = _Standardised((X, y, groups, pair), linear_outcome, n_repeats, random_state)
    if n_omitted is None:
        n_omitted = np.unique(np.linspace(0, study.n_features, _MAX_OMISSION_STEPS).round())
    counts = _steps(n_omitted, "n_omitted", whole=True)
    if counts.max() > study.n_features:
        raise InputError(
            f"n_omitted reaches {counts.max():g}, but X has {study.n_features} features."
        )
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
    study = _Standardised((X, y, groups, pair), linear_outcome, n_repeats, random_state)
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


class _Standardised:
    """Rows of (z, y) with mean 0 and variance 1, whose features are taken as the true ones."""

    def __init__(
        self, data: Any, linear_outcome: bool = False, n_repeats: int = 2, random_state: Seed = None
    ) -> None:
        """`data` is X, y, the groups and the pair."""
        check_flag(linear_outcome, "linear_outcome")
        check_count(n_repeats, "n_repeats", minimum=2)
        (X, y, groups, pair), self.rng = data, make_rng(random_state)
        people = People.read(X, y, groups, None, pair)
        self.groups, self.pair = people.groups, people.places()
        self.members = self.groups.members
        self.labels = self.groups.labels[self.pair[0]], self.groups.labels[self.pair[1]]
        features, self.names = as_features(X)
        table = np.column_stack([features, as_vector(people.rows.match(y, "y"), "y")])
        scale = np.where(varying_columns(table), table.std(axis=0), np.inf)
        self.table = (table - table.mean(axis=0)) / scale
        self.n_rows, self.n_features = features.shape
        if linear_outcome:
            z, outcome = self.table[:, :-1], self.table[:, -1]
            self.table[:, -1] = z @ np.linalg.lstsq(z, outcome, rcond=1e-10)[0]

    def moments(self, table: FloatArray, noise_variance: float) -> ls.JointMoments:
        exact = sample_moments(table, self.groups, np.ones(self.n_rows))
        noise = exact.noise + noise_variance * np.eye(self.n_features)
        scale = np.full(self.n_features, np.sqrt(1 + noise_variance))
        return replace(exact, noise=noise, scale=scale)

    def predict(
        self, training: ls.JointMoments, test: ls.JointMoments, kept: BoolArray | None = None
    ) -> FloatArray:
        """Return `MEASURES` by the formulas, without the group and with it."""
        fits = (ls.solve_identified(training, g, kept, self.names) for g in (False, True))
        found = (discrepancies(fit, test, [self.pair])[0] for fit in fits)
        return np.array([[getattr(row, measure) for measure in MEASURES] for row in found])

    def draw_folds(self) -> list[IndexArray]:
        """Deal each group's rows evenly over the folds, so that every fit sees every group."""
        order = np.concatenate([self.rng.permutation(rows) for rows in self.members])
        return [order[fold::_N_FOLDS] for fold in range(_N_FOLDS)]

    def cross_products(self, table: FloatArray, folds: list[IndexArray]) -> FloatArray:
        """Return the products of the columns (x, 1, group indicators, y) outside each fold."""
        constants = np.ones(len(table)), one_hot(self.groups.codes, len(self.members))
        design = np.column_stack([table[:, :-1], *constants, table[:, -1]])
        inside = np.array([block.T @ block for block in map(design.__getitem__, folds)])
        outside: FloatArray = inside.sum(axis=0) - inside
        return outside

    def measure(
        self,
        products: FloatArray,
        folds: list[IndexArray],
        noisy: FloatArray,
        clean: FloatArray,
        kept: BoolArray | None = None,
    ) -> FloatArray:
        """Return `MEASURES` on held-out rows, without the group and with it."""
        p, codes, (first, second) = self.n_features, self.groups.codes, self.pair
        features = np.arange(p) if kept is None else np.flatnonzero(kept)
        results = []
        for constants in ([p], p + 1 + np.arange(len(self.groups.labels))):
            used = np.concatenate([features, constants])
            residuals, switched = np.empty(self.n_rows), np.empty((2, self.n_rows))
            for rows, gram in zip(folds, products, strict=True):
                weights, system = np.zeros(len(gram) - 1), gram[np.ix_(used, used)]
                weights[used] = lstsq(system, gram[used, -1], 1e-11, lapack_driver="gelsy")[0]
                contrast, intercepts = np.append(-weights[:p], 1), weights[p] + weights[p + 1 :]
                residuals[rows] = noisy[rows] @ contrast - intercepts[codes[rows]]
                # With equal noise, a person's expected loss changes as their noise-free loss does.
                switched[:, rows] = clean[rows] @ contrast - intercepts[[first, second], None]
            a, b = (residuals[self.members[group]] for group in self.pair)
            sld = [abs((b**power).mean() - (a**power).mean()) for power in (1, 2)]
            cld = [np.abs(np.diff(switched**power, axis=0)).mean() for power in (1, 2)]
            results.append(sld + cld)
        return np.array(results)

    def add_noise(self, table: FloatArray, variance: float) -> FloatArray:
        noisy = table.copy()
        noisy[:, :-1] += np.sqrt(variance) * self.rng.standard_normal(table[:, :-1].shape)
        return noisy

    def report(
        self, parameter: str, values: FloatArray, measured: Any, predicted: Any
    ) -> Experiment:
        """Arrange results given by repeat and then by step."""
        tables = {
            name: {(bool(g), MEASURES[m]): np.array(runs)[..., g, m] for g, m in np.ndindex(2, 4)}
            for name, runs in [("measured", measured), ("predicted", predicted)]
        }
        return Experiment(parameter=parameter, values=values, pair=self.labels, **tables)
