"""A data set together with what is known of its noise, reduced to full-rank moments."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np

from uvdro._results.pairs import resampled_sums
from uvdro._utils.messages import Argument, InputError, InputWarning, listing, warn
from uvdro._utils.typing import FloatArray, IndexArray
from uvdro.noise._estimation import sample_moments as moments
from uvdro.noise._estimation.stated_noise import (
    Repeats,
    as_tables,
    read_noise_covariance,
    read_reliability,
    read_repeats,
)
from uvdro.noise._people import People
from uvdro.noise._theory.least_squares import JointMoments, solve_identified

_MIN_REPEATED = 10  # people in every group, for the noise to be estimated group by group
_MOST_VALUES, _BATCHES = 2**23, 12  # resampled at once, and then read in batches that fit a cache
_SURELY_NEGATIVE = 3  # standard errors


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
        self.groups, self.weights, self.outcomes = people.groups, people.weights, y
        self.members, self.all_names, self.source = people.groups.members, names, source
        self.notes: list[str] = []
        self._limit: float | None = None

        known = np.zeros((len(self.members), len(names), len(names)))
        unreliability, self._repeats = np.zeros(len(names)), None
        if source == "noise_covariance":
            known = read_noise_covariance(value, names, self.groups)
        elif source == "reliability":
            unreliability = 1 - read_reliability(value, names)
        elif source == "repeats":
            self._repeats = read_repeats(as_tables(value, people), x, names)
        noisy = known.any(axis=(0, 1)) | (unreliability > 0)
        if self._repeats is not None:
            noisy |= self._repeats.deviations.any(axis=(0, 1))

        varying = moments.varying_columns(x)
        continuous = varying & ~((x == x.min(axis=0)) | (x == x.max(axis=0))).all(axis=0)
        continuous[list(categories)] = False
        if not len(candidates := np.flatnonzero(varying)):
            raise InputError("Every column of X is constant, so there is no model to audit.")
        # Noisy columns go first, so that of two copies the one with stated noise is kept.
        order = np.argsort(~(noisy & continuous)[candidates], kind="stable")
        self._covariance = np.atleast_2d(np.cov(x, rowvar=False))
        self.columns = kept = moments.independent_columns(self._covariance, candidates[order])
        self._dependent = np.setdiff1d(np.flatnonzero(continuous), kept)

        text = "Categories and two-valued columns are taken as exact, as their errors do not add"
        two_valued = np.flatnonzero(varying & ~continuous & (noisy | (source is None)))
        self._note(text, np.union1d(two_valued, categories))
        text = "Constant columns play no part"
        self._note(text, np.setdiff1d(np.flatnonzero(~varying), categories))
        text = "Columns that are combinations of others share their noise and their attribution"
        self._note(text, np.setdiff1d(candidates, kept))

        self.names = tuple(names[j] for j in kept)
        self.continuous = mask = continuous[kept]
        self.noisy = noisy[kept] & mask
        self._known = known[:, kept[:, None], kept] * np.outer(mask, mask)
        self._unreliability = unreliability[kept] * mask
        self._repeats = self._repeats and self._adopt(self._repeats)
        self.table = np.column_stack([x[:, kept], y])
        self.table -= self.table.mean(axis=0)
        self.observed, self.noise = self.estimate(self.weights)

    def _note(self, text: str, columns: IndexArray) -> None:
        if len(columns):
            self.notes.append(f"{text}: {listing(self.all_names[int(j)] for j in columns)}.")

    def _adopt(self, repeats: Repeats) -> Repeats:
        pooled = min((repeats.counts[rows] > 1).sum() for rows in self.members) < _MIN_REPEATED
        role = "the mean of each person's repeats" if repeats.x_is_mean else "a single measurement"
        scope = f"over all groups, as one has under {_MIN_REPEATED} people with repeats"
        self.notes.append(
            f"X is read as {role}, and the noise is estimated {scope if pooled else 'by group'}."
        )
        deviations = repeats.deviations[..., self.columns] * self.continuous
        return replace(repeats, deviations=deviations, is_pooled=pooled)

    def admit_noise(self, limit: float | None = None) -> None:
        """Clip the noise to `limit`, or refuse it if the features or the outcome rule it out."""
        observed, noise = self.observed, self.noise
        shares, directions = moments.noise_shares(observed, noise)
        if limit is not None and shares[-1] > limit:
            caution = InputWarning(
                f"The noise was clipped from a share of {shares[-1]:.3g} to {limit:g}, which now "
                "sets the gaps at zero noise."
            )
            self.notes.append(str(caution))
            warn(caution)
        elif shares[-1] >= 1 - 1e-9:
            loadings = np.abs(directions[:, -1]) * observed.scale * self.noisy
            along = listing(compress(self.names, loadings > 0.3 * loadings.max()))
            self._refuse(f"it is {shares[-1]:.3g} times the within-group variance along {along}")
        elif shares[-1] > 0 and (error := moments.exact_error(observed, noise)) < 0:
            batches = self.resample(100, np.random.default_rng(0))
            errors = np.concatenate([moments.exact_error(*batch) for batch in batches]) - error
            if error < -_SURELY_NEGATIVE * np.quantile(np.abs(errors), 0.68) or shares[-1] >= 0.9:
                self._refuse("the features predict the outcome better than such noisy ones could")
        self._limit = limit
        self.noise = noise if limit is None else moments.clip_noise(observed, noise, limit)

    def _refuse(self, finding: str) -> None:
        scale = moments.largest_scale(self.observed, self.noise, 1 - 1e-9)
        scaled = "1 - reliability" if self.source == "reliability" else "the noise covariance"
        raise InputError(
            f"The noise from {Argument(str(self.source))} is larger than the data allow: "
            f"{finding}. The largest admissible scale is {scale:.3g}: multiply {scaled} by less "
            "than that."
        )

    def assume_noise(self, largest_share: float) -> float:
        """Give all quantities the lowest common reliability that the data allow, and return it."""
        unit = np.diag(self.observed.scale**2 * self.continuous) + 0 * self._known
        most = moments.largest_scale(self.observed, unit, largest_share)
        self.noisy, self.noise, self._known = self.continuous, most * unit, most * unit
        return 1 - most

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
        kept, dependent = self.columns, self._dependent
        units = np.sqrt(np.diagonal(self._covariance))
        correlations = self._covariance[kept] / np.outer(units[kept], np.where(units, units, 1))
        slopes = np.linalg.solve(correlations[:, kept], correlations[:, dependent])[features]
        shared = np.abs(slopes).max(axis=0, initial=0) > 1e-6
        slopes *= units[dependent] / units[kept[features], None]
        columns = np.append(kept[features], dependent[shared])
        return columns, np.hstack([np.eye(len(features)), slopes[:, shared]])

    def estimate(self, weights: FloatArray) -> tuple[JointMoments, FloatArray]:
        """Return the moments of the observed (x, y) and of the noise, under other row weights."""
        observed, sums = moments.sample_moments(self.table, self.groups, weights), np.empty(0)
        if self._repeats is not None:
            sums = np.array([self._repeats.sums(rows, weights) for rows in self.members])
        return observed, self._noise(observed, sums, self.groups.sums(weights))

    def noise_terms(self, vector: FloatArray) -> FloatArray:
        """Each row's term in the estimate of ``noise[0] @ vector``, if there is one group."""
        if self._repeats is not None:
            return self._repeats.terms(self.noise[0] @ vector, vector, self.weights)
        squares = (self.table - self.observed.means)[:, :-1] ** 2
        return np.asarray(self._known[0] @ vector + squares * self._unreliability * vector)

    def resample(self, n: int, rng: Any) -> Iterator[tuple[JointMoments, FloatArray]]:
        """Batches of `estimate` on resamples, which keep groups' shares and people's repeats."""
        centres, width = self.observed.means, self.table.shape[1]

        def terms(rows: IndexArray) -> FloatArray:
            centred = self.table[rows] - centres[self.groups.codes[rows[0]]]
            extra = [] if self._repeats is None else [self._repeats.statistics(rows)]
            parts = [np.ones((len(rows), 1)), centred, moments.packed_products(centred), *extra]
            return np.hstack(parts) * self.weights[rows, None]

        ends = [1, 1 + width, 1 + width * (width + 3) // 2]
        most = max(_MOST_VALUES // self.observed.covariances.size, 1)
        for size in np.diff([*range(0, n, most), n]).tolist():
            sums = [resampled_sums(terms, rows, size, rng) for rows in self.members]
            for start in range(0, size, step := max(most // _BATCHES, 16)):
                batch = np.stack([group[start : start + step] for group in sums], axis=1)
                _, drift, second, repeats = np.split(batch / batch[..., :1], ends, axis=-1)
                second -= moments.packed_products(drift)
                covariances = moments.unpack_symmetric(second, width)
                observed = replace(self.observed, means=centres + drift, covariances=covariances)
                yield observed, self._noise(observed, repeats * batch[..., :1], batch[..., 0])

    def _noise(self, observed: JointMoments, sums: FloatArray, totals: FloatArray) -> FloatArray:
        noise = self._known
        if self._repeats is not None:
            noise = self._repeats.covariances(sums, totals)
            if np.isnan(noise).any():  # a half-sample with no repeat in some group
                noise = np.where(np.isnan(noise), self.noise, noise)
        elif self._unreliability.any():
            total = observed.covariance(within=False)[..., None, :-1, :-1]
            noise = noise + total * np.diag(self._unreliability)
        return noise if self._limit is None else moments.clip_noise(observed, noise, self._limit)
