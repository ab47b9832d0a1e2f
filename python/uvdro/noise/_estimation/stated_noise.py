"""The ways to state noise: as a covariance, as a reliability, or by repeated measurements."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from uvdro._inputs import Groups, is_pandas
from uvdro._utils.messages import Argument, InputError, arg, listing
from uvdro._utils.typing import FloatArray, IndexArray
from uvdro._utils.validation import as_finite
from uvdro.noise._arguments import as_covariances, find_feature
from uvdro.noise._estimation.sample_moments import packed_products, unpack_symmetric
from uvdro.noise._people import People


def choose_source(noise_covariance: Any, reliability: Any, repeats: Any) -> tuple[str | None, Any]:
    """Return the name and the value of the one argument that states the noise, if any does."""
    offered = {"noise_covariance": noise_covariance, "reliability": reliability, "repeats": repeats}
    given = {name: value for name, value in offered.items() if value is not None}
    if len(given) > 1:
        first, second, *_ = map(Argument, given)
        raise InputError(f"{first} and {second} each describe the noise. Pass only one of them.")
    return next(iter(given.items()), (None, None))


def read_noise_covariance(value: Any, names: Sequence[str], groups: Groups) -> FloatArray:
    """Return one noise covariance a group from any of the forms that `audit` accepts."""
    if isinstance(value, Mapping) and _is_by_group(value, names, groups):
        if set(value) != set(groups.labels):
            raise InputError(
                f"noise_covariance has the keys {listing(value)}, but to differ by group it "
                f"needs exactly the labels {listing(groups.labels)}."
            )
        value = [_read_matrix(value[label], names) for label in groups.labels]
    else:
        value = _read_matrix(value, names)
    return as_covariances(value, "noise_covariance", len(groups.labels), len(names))


def _is_by_group(value: Mapping[Any, Any], names: Sequence[str], groups: Groups) -> bool:
    """Whether the keys are group labels and not features."""
    if any(np.ndim(entry) or _is_named(entry) for entry in value.values()):
        return True
    if set(value) != set(groups.labels):
        return False
    if all(str(key) in names or key in range(len(names)) for key in value):
        raise InputError(
            f"The keys of noise_covariance, {listing(value)}, could name groups or features. "
            "For groups, map each to a list with a variance for every feature; for features, pass "
            "one such list."
        )
    return True


def _read_matrix(value: Any, names: Sequence[str]) -> FloatArray:
    if is_pandas(value) and value.ndim == 2:
        if set(value.index) != set(value.columns):
            raise InputError("noise_covariance must name the same features in rows and columns.")
        at = [find_feature(key, names, "noise_covariance")[0] for key in value.columns]
        matrix = np.zeros((len(names), len(names)))
        matrix[np.ix_(at, at)] = as_finite(value.loc[value.columns], "noise_covariance")
        return matrix
    if _is_named(value) or as_finite(value, "noise_covariance").ndim < 2:
        return np.diag(_per_feature(value, names, "noise_covariance", default=0.0))
    return as_finite(value, "noise_covariance")


def read_reliability(value: Any, names: Sequence[str]) -> FloatArray:
    reliability = _per_feature(value, names, "reliability", default=1.0)
    for name, share in zip(names, reliability, strict=True):
        if not 0 < share <= 1:
            raise InputError(
                f"{arg.reliability} is {share:g} for {name!r}, but it is the share of a feature's "
                "variance that is signal, so it must be above 0 and at most 1."
            )
    return reliability


def _is_named(value: Any) -> bool:
    return isinstance(value, Mapping) or is_pandas(value)


def _per_feature(value: Any, names: Sequence[str], argument: str, *, default: float) -> FloatArray:
    if _is_named(value):
        values = np.full(len(names), default)
        for key, entry in value.items():
            number = as_finite(entry, f"{argument}[{key!r}]")
            if number.ndim:
                raise InputError(f"{argument}[{key!r}] must be one number, got {entry!r}.")
            values[find_feature(key, names, argument)] = number
        return values
    values = as_finite(value, argument)
    if values.shape not in ((), (len(names),)):
        raise InputError(
            f"{argument} has shape {values.shape}, but X has {len(names)} features. Give one "
            "value for all, one for each, or a dict by feature name."
        )
    return np.broadcast_to(values, len(names))


@dataclass(frozen=True, slots=True, eq=False)
class Repeats:
    """Each person's measurements less their own mean, with 0 where none was taken."""

    deviations: FloatArray  # (people, repeats, features)
    counts: IndexArray  # measurements of each person, at least 1
    x_is_mean: bool
    is_pooled: bool = False  # whether the groups share one estimate

    def statistics(self, rows: IndexArray) -> FloatArray:
        """Return what each of `rows` adds to the sums that `covariances` reads."""
        counts = self.counts[rows]
        squares = packed_products(self.deviations[rows]).sum(axis=1)
        noise_share = 1 / counts if self.x_is_mean else np.ones(len(rows))
        return np.column_stack([counts - 1, noise_share, squares])

    def sums(self, rows: IndexArray, weights: FloatArray) -> FloatArray:
        tiles = np.array_split(rows, 1 + len(rows) // 512)
        return np.asarray(sum(weights[tile] @ self.statistics(tile) for tile in tiles))

    def terms(self, product: FloatArray, vector: FloatArray, weights: FloatArray) -> FloatArray:
        """Linearise `product`, the noise times `vector`, into a term for each person."""
        freedom = (self.counts - 1)[:, None]
        share = (1 / self.counts if self.x_is_mean else np.ones(len(weights)))[:, None]
        mean_freedom, mean_share = (np.average(v[:, 0], weights=weights) for v in (freedom, share))
        own = np.einsum("irj,ir->ij", self.deviations, self.deviations @ vector) * mean_share
        return np.asarray(product * share / mean_share + (own - freedom * product) / mean_freedom)

    def covariances(self, sums: FloatArray, totals: FloatArray) -> FloatArray:
        """Return the noise of X in each group; NaN where a half-sample has no repeat."""
        noise_share = sums[..., 1:2] / np.where(totals > 0, totals, np.nan)[..., None]
        sums = sums.sum(axis=-2, keepdims=True) if self.is_pooled else sums
        freedom = np.where(sums[..., :1] > 0, sums[..., :1], np.nan)
        return unpack_symmetric(noise_share * sums[..., 2:] / freedom, self.deviations.shape[-1])


def read_repeats(tables: Sequence[Any], x: FloatArray, names: Sequence[str]) -> Repeats:
    """Gather the measurements, and work out whether X is their mean, one of them or one more."""
    stack = _stack(tables, len(x), names)
    repeated = ~np.isnan(stack).all(axis=(0, 1))
    stack, seen = stack[..., repeated], x[:, None, repeated]
    taken = np.asarray(~np.isnan(stack).all(axis=2))
    if (partial := np.argwhere(taken & np.isnan(stack).any(axis=2))).size:
        raise InputError(
            f"{arg.repeats} has only some of the repeated features for the row at position "
            f"{partial[0].tolist()[0]} in repeat {partial[0].tolist()[1]}. Set that whole "
            "measurement to NaN to leave it out."
        )

    # Columns that the repeats merely copy from X have no noise and say nothing of X's role.
    differs = (stack != seen) & taken[..., None]
    if not (noisy := differs.any(axis=(0, 1))).any():
        raise InputError(
            f"{arg.repeats} holds no measurement that differs from X, so it says nothing about the "
            "noise. Pass further, independent measurements of the same people."
        )
    stack, seen = stack[..., noisy], seen[..., noisy]
    means, deviations = _centre(stack)
    measured = taken.any(axis=1)
    # A tolerance, since a mean may have been rounded; a fresh measurement is 100 times farther.
    distance = ((seen - means)[measured] ** 2).sum(axis=(0, 1))
    is_mean = distance < 0.01 * (deviations**2).sum(axis=(0, 1))
    if is_mean.any() and not is_mean.all():
        raise InputError("X is the mean of repeats in some columns only. Use it in all or in none.")
    is_copy = (taken & ~differs.any(axis=2))[measured].any(axis=1).all()
    counts = taken.sum(axis=1)
    if not is_mean.all() and not is_copy:
        _, deviations = _centre(np.concatenate([seen, stack], axis=1))
        counts += 1
    padded = np.zeros((*deviations.shape[:2], len(names)))
    padded[..., np.flatnonzero(repeated)[noisy]] = deviations
    return Repeats(padded, np.maximum(counts, 1), bool(is_mean.all()))


def _centre(stack: FloatArray) -> tuple[FloatArray, FloatArray]:
    counts = np.maximum((~np.isnan(stack)).sum(axis=1, keepdims=True), 1)
    means = np.nansum(stack, axis=1, keepdims=True) / counts
    return means, np.nan_to_num(stack - means)


def as_tables(repeats: Any, people: People) -> list[Any]:
    """These people's rows of each repeat, from one table, a list of them or a 3-d array."""
    if not (isinstance(repeats, list | tuple) and repeats and np.ndim(repeats[0]) > 1):
        repeats = np.moveaxis(np.asanyarray(repeats), 1, 0) if np.ndim(repeats) == 3 else [repeats]
    return [people.rows.match(table, "repeats") for table in repeats]


def _stack(tables: Sequence[Any], n_rows: int, names: Sequence[str]) -> FloatArray:
    """Return a (people, repeats, features) array with NaN for what was not measured."""
    stack = np.full((n_rows, len(tables), len(names)), np.nan)
    for position, table in enumerate(tables):
        values = as_finite(table, "repeats", allow_nan=True)
        by_name = is_pandas(table) and values.ndim == 2
        expected = (len(stack), values.shape[1] if by_name else len(names))
        if values.shape != expected:
            raise InputError(
                f"repeats holds a table of shape {values.shape}, not {expected}. Pass a table like "
                "X, a list of them, or an array of shape (n_samples, n_repeats, n_features), "
                "with NaN for people who were not measured again."
            )
        places = [find_feature(k, names, "repeats")[0] for k in table.columns] if by_name else ...
        stack[:, position, places] = values
    return stack
