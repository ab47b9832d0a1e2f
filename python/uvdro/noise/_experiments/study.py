"""Standardised data, and cross-validated least squares on it, for the experiments.

Measurement here fits rows and scores rows. It shares no formula with the predictions it checks.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.linalg import lstsq

from uvdro._utils.labels import one_hot
from uvdro._utils.typing import BoolArray, FloatArray, IndexArray, Seed
from uvdro._utils.validation import check_count, check_flag, make_rng
from uvdro.noise._arguments import as_features, as_vector
from uvdro.noise._estimation.sample_moments import sample_moments, varying_columns
from uvdro.noise._experiments.result import Experiment
from uvdro.noise._people import People, members
from uvdro.noise._theory import least_squares as ls
from uvdro.noise._theory.results import MEASURES, discrepancies

_N_FOLDS = 10


class Standardised:
    """Rows of (z, y) with mean 0 and variance 1, whose features are taken as the true ones."""

    def __init__(
        self, data: Any, linear_outcome: bool = False, n_repeats: int = 2, random_state: Seed = None
    ) -> None:
        """`data` is X, y, the groups and the pair."""
        check_flag(linear_outcome, "linear_outcome")
        check_count(n_repeats, "n_repeats", minimum=2)
        (X, y, groups, pair), self.rng = data, make_rng(random_state)
        people = People.read(X, y, groups, None, pair)
        self.groups, self.pair, self.members = (
            people.groups,
            people.places(),
            members(people.groups),
        )
        self.labels = self.groups.labels[self.pair[0]], self.groups.labels[self.pair[1]]
        features, self.names = as_features(X)
        table = np.column_stack([features, as_vector(people.match(y, "y"), "y")])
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
