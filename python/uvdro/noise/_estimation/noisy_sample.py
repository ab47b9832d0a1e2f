"""A data set together with what is known of its noise, reduced to full-rank moments."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from uvdro._inputs.frames import is_pandas
from uvdro._utils.messages import InputError
from uvdro._utils.typing import BoolArray, FloatArray, IndexArray
from uvdro.noise._bootstrap import row_sums
from uvdro.noise._estimation.repeats import Repeats, read_repeats
from uvdro.noise._estimation.sample_moments import (
    independent_columns,
    packed_products,
    sample_moments,
    unpack_symmetric,
    varying_columns,
)
from uvdro.noise._inputs import (
    Groups,
    as_covariances,
    as_features,
    as_floats,
    as_vector,
    find_feature,
    listed,
)
from uvdro.noise._theory.least_squares import JointMoments, solve_identified

_MIN_PEOPLE_REPEATED = 10  # in every group, for the noise to be estimated group by group


class NoisySample:
    """Validated rows, and the noise on them as given by `source`, the name of audit's argument."""

    def __init__(
        self,
        X: Any,
        y: Any,
        groups: Groups,
        source: str | None,
        value: Any,
        *,
        text: Sequence[int] = (),
    ) -> None:
        """`text` lists the columns of X that are zeros in the place of something but numbers."""
        self.groups, self.source = groups, source
        x, self.all_names = as_features(X)
        self.outcomes = as_vector(y, "y")
        self.notes: list[str] = []

        shape = (len(self.groups.labels), x.shape[1], x.shape[1])
        known, unreliability = np.zeros(shape), np.zeros(x.shape[1])
        self._repeats: Repeats | None = None
        if source == "noise_covariance":
            known = read_noise_covariance(value, self.all_names, self.groups)
        elif source == "reliability":
            unreliability = 1 - _read_reliability(value, self.all_names)
        elif source == "repeats":
            self._repeats = read_repeats(value, X, x, self.all_names)
        noisy = known.any(axis=(0, 1)) | (unreliability > 0)
        if self._repeats is not None:
            noisy |= self._repeats.deviations.any(axis=(0, 1))

        varying = varying_columns(x)
        continuous = varying & ~((x == x.min(axis=0)) | (x == x.max(axis=0))).all(axis=0)
        self._note(
            np.flatnonzero(varying & ~continuous & (noisy | (source is None))),
            "Two-valued columns are taken as exact, as misclassification is not additive noise",
        )
        self._note(np.setdiff1d(np.flatnonzero(~varying), text), "Constant columns play no part")
        self._note(np.array(text), "Columns that do not hold numbers are taken as exact")
        candidates = np.flatnonzero(varying)
        if not len(candidates):
            raise ValueError("Every column of X is constant, so there is no model to audit.")
        # Noisy columns go first, so that of two copies the one with stated noise is kept.
        order = np.argsort(~(noisy & continuous)[candidates], kind="stable")
        covariance = np.atleast_2d(np.cov(x[:, candidates], rowvar=False))
        self.columns = kept = candidates[independent_columns(covariance, order)]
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

        self._table = np.column_stack([x[:, kept], self.outcomes])
        self._table -= self._table.mean(axis=0)
        self.observed = sample_moments(self._table, self.groups)

    def _note(self, columns: IndexArray, text: str) -> None:
        if len(columns):
            self.notes.append(f"{text}: {listed([self.all_names[j] for j in columns])}.")

    def _adopt(self, repeats: Repeats) -> None:
        deviations = repeats.deviations[..., self.columns] * self.continuous
        self._repeats = replace(repeats, deviations=deviations)
        fewest = min((repeats.counts[rows] > 1).sum() for rows in self.groups.rows)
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
        n_rows, n_parameters = len(self._table), len(self.names) + len(self.groups.labels)
        if n_rows <= n_parameters:
            raise ValueError(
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
        groups = self.groups if kept is None else self.groups.among(kept)
        observed = self.observed if kept is None else sample_moments(self._table, groups)
        sums = np.empty(0)
        if (repeats := self._repeats) is not None:

            def statistics(rows: IndexArray) -> FloatArray:
                return repeats.statistics(rows) * groups.weights[rows, None]

            sums = np.vstack([row_sums(statistics, rows) for rows in groups.rows])
        return observed, self._noise(observed, sums, groups.totals)

    def noise_terms(self, noise: FloatArray, vector: FloatArray) -> FloatArray:
        """Return each row's term in the estimate of ``noise @ vector``, if there is one group."""
        if self._repeats is not None:
            return self._repeats.terms(noise @ vector, vector, self.groups.weights)
        squares = (self._table - self.observed.means)[:, :-1] ** 2
        terms: FloatArray = self._known[0] @ vector + squares * self._unreliability * vector
        return terms

    def resample(
        self, n_resamples: int, rng: np.random.Generator
    ) -> tuple[JointMoments, FloatArray]:
        """Do as `estimate` on resamples within groups, which keep a person's repeats together."""
        centres, weights = self.observed.means, self.groups.weights
        weighted = bool(np.ptp(weights))

        def statistics(rows: IndexArray) -> FloatArray:
            centred = self._table[rows] - centres[self.groups.codes[rows[0]]]
            extra = [] if self._repeats is None else [self._repeats.statistics(rows)]
            terms = np.hstack([centred, packed_products(centred), *extra])
            return np.insert(terms, 0, 1, axis=1) * weights[rows, None] if weighted else terms

        sums = np.stack([row_sums(statistics, r, rng, n_resamples) for r in self.groups.rows], 1)
        totals, sums = (sums[..., 0], sums[..., 1:]) if weighted else (self.groups.totals, sums)
        width = self._table.shape[1]
        first, second, repeat_sums = np.split(sums, [width, width * (width + 3) // 2], axis=-1)
        drift = first / totals[..., None]
        products = unpack_symmetric(second / totals[..., None], width)
        observed = replace(
            self.observed,
            means=centres + drift,
            covariances=products - drift[..., :, None] * drift[..., None, :],
        )
        return observed, self._noise(observed, repeat_sums, totals)

    def _noise(
        self, observed: JointMoments, repeat_sums: FloatArray, totals: FloatArray
    ) -> FloatArray:
        if self._repeats is not None:
            return self._repeats.covariances(repeat_sums, totals, pooled=self._pool_repeats)
        total = observed.covariance(within=False)[..., None, :-1, :-1]
        noise: FloatArray = self._known + total * np.diag(self._unreliability)
        return noise


def choose_source(noise_covariance: Any, reliability: Any, repeats: Any) -> tuple[str | None, Any]:
    """Return the name and the value of the one argument that states the noise, if any does."""
    offered = {"noise_covariance": noise_covariance, "reliability": reliability, "repeats": repeats}
    given = {name: value for name, value in offered.items() if value is not None}
    if len(given) > 1:
        raise ValueError(f"{' and '.join(given)} each describe the noise. Pass only one of them.")
    return next(iter(given.items()), (None, None))


def read_noise_covariance(value: Any, names: Sequence[str], groups: Groups) -> FloatArray:
    """Return one noise covariance a group from any of the forms that `audit` accepts."""
    if isinstance(value, Mapping) and _is_by_group(value, names, groups):
        if set(value) != set(groups.labels):
            raise ValueError(
                f"noise_covariance has the keys {listed(list(value))}, but to differ by group it "
                f"needs exactly the labels {listed(groups.labels)}."
            )
        value = [_read_matrix(value[label], names) for label in groups.labels]
    else:
        value = _read_matrix(value, names)
    return as_covariances(
        value, "noise_covariance", n_groups=len(groups.labels), n_features=len(names)
    )


def _is_by_group(value: Mapping[Any, Any], names: Sequence[str], groups: Groups) -> bool:
    """Whether the keys are group labels and not features."""
    if any(np.ndim(entry) or _is_named(entry) for entry in value.values()):
        return True
    if set(value) != set(groups.labels):
        return False
    if all(str(key) in names or key in range(len(names)) for key in value):
        raise ValueError(
            f"The keys of noise_covariance, {listed(list(value))}, could name groups or features. "
            "For groups, map each to a list with a variance for every feature; for features, pass "
            "one such list."
        )
    return True


def _read_matrix(value: Any, names: Sequence[str]) -> FloatArray:
    if is_pandas(value) and value.ndim == 2:
        if set(value.index) != set(value.columns):
            raise ValueError("noise_covariance must name the same features in rows and columns.")
        at = [find_feature(key, names, "noise_covariance")[0] for key in value.columns]
        matrix = np.zeros((len(names), len(names)))
        matrix[np.ix_(at, at)] = as_floats(value.loc[value.columns], "noise_covariance")
        return matrix
    if _is_named(value) or as_floats(value, "noise_covariance").ndim < 2:
        return np.diag(_per_feature(value, names, "noise_covariance", default=0.0))
    return as_floats(value, "noise_covariance")


def _read_reliability(value: Any, names: Sequence[str]) -> FloatArray:
    reliability = _per_feature(value, names, "reliability", default=1.0)
    for name, share in zip(names, reliability, strict=True):
        if not 0 < share <= 1:
            raise InputError(
                "{arg.reliability} is {share:g} for {name!r}, but it is the share of a feature's "
                "variance that is signal, so it must be above 0 and at most 1.",
                share=share,
                name=name,
            )
    return reliability


def _is_named(value: Any) -> bool:
    return isinstance(value, Mapping) or is_pandas(value)


def _per_feature(value: Any, names: Sequence[str], argument: str, *, default: float) -> FloatArray:
    if _is_named(value):
        values = np.full(len(names), default)
        for key, entry in value.items():
            number = as_floats(entry, f"{argument}[{key!r}]")
            if number.ndim:
                raise ValueError(f"{argument}[{key!r}] must be one number, got {entry!r}.")
            values[find_feature(key, names, argument)] = number
        return values
    values = as_floats(value, argument)
    if values.shape not in ((), (len(names),)):
        raise ValueError(
            f"{argument} has shape {values.shape}, but X has {len(names)} features. Give one "
            "value for all, one for each, or a dict by feature name."
        )
    return np.broadcast_to(values, len(names))
