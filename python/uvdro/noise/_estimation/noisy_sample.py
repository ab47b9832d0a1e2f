"""A data set together with what is known of its noise, reduced to full-rank moments."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from uvdro._utils.messages import InputError
from uvdro._utils.typing import BoolArray, FloatArray, IndexArray
from uvdro._utils.wording import listing
from uvdro.noise._estimation import sample_moments as moments
from uvdro.noise._estimation.noise_forms import read_noise_covariance, read_reliability
from uvdro.noise._estimation.repeats import Repeats, as_tables, read_repeats
from uvdro.noise._gaps.bootstrap import resampled_sums
from uvdro.noise._people import People, members
from uvdro.noise._theory.least_squares import JointMoments, solve_identified

_MIN_PEOPLE_REPEATED = 10  # in every group, for the noise to be estimated group by group


class NoisySample:
    """Validated rows, and the noise on them as given by `source`, the name of audit's argument."""

    def __init__(
        self,
        x: FloatArray,
        names: tuple[str, ...],
        y: FloatArray,
        people: People,
        source: str | None,
        value: Any,
        categories: Sequence[int] = (),
    ) -> None:
        """`categories` lists the columns of `x` that stand for something other than a quantity."""
        self.groups, self.weights, self.members = (
            people.groups,
            people.weights,
            members(people.groups),
        )
        self.all_names, self.outcomes, self.source = names, y, source
        self.notes: list[str] = []

        shape = (len(self.groups.labels), x.shape[1], x.shape[1])
        known, unreliability = np.zeros(shape), np.zeros(x.shape[1])
        self._repeats: Repeats | None = None
        if source == "noise_covariance":
            known = read_noise_covariance(value, self.all_names, self.groups)
        elif source == "reliability":
            unreliability = 1 - read_reliability(value, self.all_names)
        elif source == "repeats":
            self._repeats = read_repeats(as_tables(value, people), x, self.all_names)
        noisy = known.any(axis=(0, 1)) | (unreliability > 0)
        if self._repeats is not None:
            noisy |= self._repeats.deviations.any(axis=(0, 1))

        varying = moments.varying_columns(x)
        continuous = varying & ~((x == x.min(axis=0)) | (x == x.max(axis=0))).all(axis=0)
        continuous[list(categories)] = False
        self._note(
            np.union1d(
                np.flatnonzero(varying & ~continuous & (noisy | (source is None))), categories
            ),
            "Categories and two-valued columns are taken as exact, as their errors do not add",
        )
        self._note(
            np.setdiff1d(np.flatnonzero(~varying), categories), "Constant columns play no part"
        )
        candidates = np.flatnonzero(varying)
        if not len(candidates):
            raise InputError("Every column of X is constant, so there is no model to audit.")
        # Noisy columns go first, so that of two copies the one with stated noise is kept.
        order = np.argsort(~(noisy & continuous)[candidates], kind="stable")
        covariance = np.atleast_2d(np.cov(x[:, candidates], rowvar=False))
        self.columns = kept = candidates[moments.independent_columns(covariance, order)]
        self._note(
            np.setdiff1d(candidates, kept),
            "Columns that are combinations of others share their noise and their attribution",
        )
        self._covariance, self._candidates = covariance, candidates
        self._dependent = np.setdiff1d(np.flatnonzero(continuous), kept)
        self.names = tuple(self.all_names[j] for j in kept)
        self.continuous = mask = continuous[kept]
        self.noisy = noisy[kept] & mask
        self._known = known[:, kept[:, None], kept] * np.outer(mask, mask)
        self._unreliability = unreliability[kept] * mask
        self._pool_repeats = False
        if self._repeats is not None:
            self._adopt(self._repeats)

        self.table = np.column_stack([x[:, kept], y])
        self.table -= self.table.mean(axis=0)
        self.observed = moments.sample_moments(self.table, self.groups, self.weights)

    def _note(self, columns: IndexArray, text: str) -> None:
        if len(columns):
            self.notes.append(f"{text}: {listing(self.all_names[int(j)] for j in columns)}.")

    def _adopt(self, repeats: Repeats) -> None:
        deviations = repeats.deviations[..., self.columns] * self.continuous
        self._repeats = replace(repeats, deviations=deviations)
        fewest = min((repeats.counts[rows] > 1).sum() for rows in self.members)
        self._pool_repeats = fewest < _MIN_PEOPLE_REPEATED
        role = "the mean of each person's repeats" if repeats.x_is_mean else "a single measurement"
        scope = (
            f"over all groups, as one has under {_MIN_PEOPLE_REPEATED} people with repeats"
            if self._pool_repeats
            else "in each group"
        )
        self.notes.append(f"X is read as {role}, and the noise is estimated {scope}.")

    def check_identified(self) -> None:
        """Refuse data to which least squares with the group has no single fit."""
        n_rows, n_parameters = len(self.table), len(self.names) + len(self.groups.labels)
        if n_rows <= n_parameters:
            raise InputError(
                f"X has {n_rows} rows, but the model with the group has {n_parameters} free "
                "coefficients and would fit them exactly. Use more rows or fewer features."
            )
        solve_identified(self.observed, use_group=True, names=self.names)

    def spread(self, features: IndexArray) -> tuple[IndexArray, FloatArray]:
        """Return the columns of X that share the noise of some kept `features`, and by how much."""
        kept, dependent = (
            np.searchsorted(self._candidates, c) for c in (self.columns, self._dependent)
        )
        units = np.sqrt(np.diagonal(self._covariance))
        correlations = (self._covariance / np.outer(units, units))[kept]
        slopes = np.linalg.solve(correlations[:, kept], correlations[:, dependent])[features]
        shared = np.abs(slopes).max(axis=0, initial=0) > 1e-6
        slopes *= units[dependent] / units[kept[features], None]
        columns = np.append(self.columns[features], self._dependent[shared])
        return columns, np.hstack([np.eye(len(features)), slopes[:, shared]])

    def estimate(self, kept: BoolArray | None = None) -> tuple[JointMoments, FloatArray]:
        """Return the moments of the observed (x, y) and of the noise, from the `kept` rows."""
        weights, observed, sums = self.weights, self.observed, np.empty(0)
        if kept is not None:
            weights = weights * kept
            observed = moments.sample_moments(self.table, self.groups, weights)
        if self._repeats is not None:
            sums = np.array([self._repeats.sums(rows, weights) for rows in self.members])
        return observed, self._noise(observed, sums, self.groups.sums(weights))

    def noise_terms(self, noise: FloatArray, vector: FloatArray) -> FloatArray:
        """Return each row's term in the estimate of ``noise @ vector``, if there is one group."""
        if self._repeats is not None:
            return self._repeats.terms(noise @ vector, vector, self.weights)
        squares = (self.table - self.observed.means)[:, :-1] ** 2
        terms: FloatArray = self._known[0] @ vector + squares * self._unreliability * vector
        return terms

    def resample(
        self, n_resamples: int, rng: np.random.Generator
    ) -> tuple[JointMoments, FloatArray]:
        """Do as `estimate` on resamples, which keep the groups' shares and a person's repeats."""
        centres, width = self.observed.means, self.table.shape[1]

        def terms(rows: IndexArray) -> FloatArray:
            centred = self.table[rows] - centres[self.groups.codes[rows[0]]]
            extra = [] if self._repeats is None else [self._repeats.statistics(rows)]
            parts = [np.ones((len(rows), 1)), centred, moments.packed_products(centred), *extra]
            return np.hstack(parts) * self.weights[rows, None]

        sums = np.stack([resampled_sums(terms, r, n_resamples, rng) for r in self.members], axis=1)
        totals, drift, second, repeats = np.split(
            sums, [1, 1 + width, 1 + width * (width + 3) // 2], -1
        )
        drift /= totals
        covariances = moments.unpack_symmetric(second / totals, width)
        covariances -= np.einsum("...i,...j->...ij", drift, drift)
        observed = replace(self.observed, means=centres + drift, covariances=covariances)
        return observed, self._noise(observed, repeats, totals[..., 0])

    def _noise(
        self, observed: JointMoments, repeat_sums: FloatArray, totals: FloatArray
    ) -> FloatArray:
        if self._repeats is not None:
            return self._repeats.covariances(repeat_sums, totals, pooled=self._pool_repeats)
        if not self._unreliability.any():
            return self._known
        total = observed.covariance(within=False)[..., None, :-1, :-1]
        noise: FloatArray = self._known + total * np.diag(self._unreliability)
        return noise
