"""A data set together with what is known of its noise, reduced to full-rank moments."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from uvdro._utils.messages import InputError
from uvdro._utils.pandas import is_pandas
from uvdro._utils.typing import FloatArray, IndexArray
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
    as_groups,
    as_vector,
    check_aligned,
    find_feature,
    listed,
)
from uvdro.noise._theory.least_squares import JointMoments, solve_identified

_MIN_PEOPLE_REPEATED = 10  # in every group, for the noise to be estimated group by group


class NoisySample:
    """Validated rows, and the noise on them as given by `source`, the name of audit's argument."""

    def __init__(self, X: Any, y: Any, groups: Any, source: str | None, value: Any) -> None:
        check_aligned(X=X, y=y, groups=groups)
        self.groups = as_groups(groups)
        x, self.all_names = as_features(X)
        outcome = as_vector(y, "y")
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
        self._note(np.flatnonzero(~varying), "Constant columns play no part")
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
        self.names = tuple(self.all_names[j] for j in kept)
        self.continuous = mask = continuous[kept]
        self.noisy = noisy[kept] & mask
        self._known = known[:, kept[:, None], kept] * np.outer(mask, mask)
        self._unreliability = unreliability[kept] * mask
        self._pool_repeats = False
        if self._repeats is not None:
            self._adopt(self._repeats)

        self._table = np.column_stack([x[:, kept], outcome])
        self._table -= self._table.mean(axis=0)
        self.observed = sample_moments(self._table, self.groups)
        self._check_identified()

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

    def _check_identified(self) -> None:
        n_rows, n_parameters = len(self._table), len(self.names) + len(self.groups.labels)
        if n_rows <= n_parameters:
            raise ValueError(
                f"X has {n_rows} rows, but the model with the group has {n_parameters} free "
                "coefficients and would fit them exactly. Use more rows or fewer features."
            )
        solve_identified(self.observed, use_group=True, names=self.names)

    def estimate(self) -> tuple[JointMoments, FloatArray]:
        """Return the moments of the observed (x, y), and the noise covariance of each group."""
        sums = np.empty(0)
        if self._repeats is not None:
            sums = np.vstack([row_sums(self._repeats.statistics, r) for r in self.groups.rows])
        return self.observed, self._noise(self.observed, sums)

    def resample(
        self, n_resamples: int, rng: np.random.Generator
    ) -> tuple[JointMoments, FloatArray]:
        """Do as `estimate` on resamples within groups, which keep a person's repeats together."""
        centres = self.observed.means

        def statistics(rows: IndexArray) -> FloatArray:
            centred = self._table[rows] - centres[self.groups.codes[rows[0]]]
            extra = [] if self._repeats is None else [self._repeats.statistics(rows)]
            return np.hstack([centred, packed_products(centred), *extra])

        sums = np.stack([row_sums(statistics, r, rng, n_resamples) for r in self.groups.rows], 1)
        width, sizes = self._table.shape[1], self.groups.sizes[:, None]
        first, second, repeat_sums = np.split(sums, [width, width * (width + 3) // 2], axis=-1)
        drift = first / sizes
        products = unpack_symmetric(second / sizes, width)
        observed = replace(
            self.observed,
            means=centres + drift,
            covariances=products - drift[..., :, None] * drift[..., None, :],
        )
        return observed, self._noise(observed, repeat_sums)

    def _noise(self, observed: JointMoments, repeat_sums: FloatArray) -> FloatArray:
        if self._repeats is not None:
            sizes = self.groups.sizes
            return self._repeats.covariances(repeat_sums, sizes, pooled=self._pool_repeats)
        total = observed.covariance(within=False)[..., None, :-1, :-1]
        noise: FloatArray = self._known + total * np.diag(self._unreliability)
        return noise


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
