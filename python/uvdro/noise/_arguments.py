"""The arguments that only the noise analysis takes: features by name, covariances and pairs."""

import difflib
from collections.abc import Hashable, Sequence
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from uvdro._inputs import is_pandas
from uvdro._inputs.groups import spell
from uvdro._utils.messages import Argument, InputError
from uvdro._utils.typing import FloatArray
from uvdro._utils.validation import as_floats, check_entries
from uvdro._utils.wording import listing

Pair: TypeAlias = tuple[Hashable, Hashable]


def as_finite(value: Any, name: str, *, allow_nan: bool = False) -> FloatArray:
    if is_pandas(value) and any(not isinstance(t, np.dtype) for t in np.ravel([value.dtypes])):
        value = value.to_numpy(dtype=object, na_value=np.nan)
    array = as_floats(value, name)
    check_entries(np.where(np.isnan(array), 0, array) if allow_nan else array, name)
    return array


def as_vector(value: Any, name: str, *, allow_nan: bool = False) -> FloatArray:
    array = as_finite(value, name, allow_nan=allow_nan)
    if not array.ndim or array.size != len(array):
        raise InputError(f"{name} must hold one number a row, but has shape {array.shape}.")
    return array.ravel()


def as_table(X: Any) -> Any:
    """A dense array, or a DataFrame, since a model may select its columns by name."""
    X = X.to_pandas() if hasattr(X, "to_pandas") else X
    table = X if is_pandas(X) else np.asarray(X.toarray() if sparse.issparse(X) else X)
    if table.ndim != 2 or not table.shape[1]:
        raise InputError(f"X must have shape (n_samples, n_features), got {table.shape}.")
    return table


def as_features(X: Any) -> tuple[FloatArray, tuple[str, ...]]:
    """The feature matrix, and a name for each column."""
    if hasattr(X, "columns") and not is_pandas(X):
        return as_finite(X, "X"), column_names(X)
    names = column_names(X := as_table(X))
    if not is_pandas(X):
        return as_finite(X, "X"), names
    columns = [as_finite(X.iloc[:, j], f"Column {name!r} of X") for j, name in enumerate(names)]
    return np.column_stack(columns), names


def column_names(X: Any) -> tuple[str, ...]:
    return tuple(map(str, getattr(X, "columns", [f"x{j}" for j in range(X.shape[1])])))


def find_feature(key: Any, names: Sequence[str], argument: str) -> list[int]:
    """The columns that a name, or failing that a position, refers to."""
    if matches := [j for j, name in enumerate(names) if name == str(key)]:
        return matches
    if isinstance(key, Integral) and -len(names) <= int(key) < len(names):
        return [int(key) % len(names)]
    close = difflib.get_close_matches(str(key), names, n=1)
    hint = f"Did you mean {close[0]!r}?" if close else f"The columns are {listing(names)}."
    raise InputError(f"{argument} names {key!r}, which is not a column of X. {hint}")


def find_pair(pair: Any, labels: Sequence[Hashable]) -> list[int]:
    """The places of two groups, given by their labels or as those print, in any case; or -1."""
    places: dict[Hashable, int] = {spell(label).casefold(): k for k, label in enumerate(labels)}
    places |= {label: k for k, label in enumerate(labels)}
    chosen = list(pair) if np.iterable(pair) and not isinstance(pair, str) else []
    return [places.get(label, places.get(spell(label).casefold(), -1)) for label in chosen] or [-1]


def locate_pair(pair: Any, labels: Sequence[Hashable], name: str = "pair") -> tuple[int, int]:
    if len(found := find_pair(pair, labels)) != 2 or found[0] == found[1] or -1 in found:
        raise InputError(
            "{name} must be two different groups of {labels}, got {pair!r}.",
            name=Argument(name),
            labels=listing(map(spell, labels), 8),
            pair=pair,
        )
    return found[0], found[1]


def as_covariances(value: Any, name: str, n_groups: int, n_features: int) -> FloatArray:
    """One positive semi-definite matrix a group, from one each or one for all."""
    array = as_finite(value, name)
    shape = (n_groups, n_features, n_features)
    if array.shape not in (shape, shape[1:]):
        raise InputError(
            f"{name} has shape {array.shape}, but there are {n_features} features and {n_groups} "
            f"groups, so it must be {shape[1:]}, or {shape} for one matrix a group."
        )
    for group, matrix in enumerate(array.reshape(-1, n_features, n_features)):
        which = f"[{group}]" if array.ndim == 3 else ""
        deviations = np.sqrt(np.abs(np.diagonal(matrix)))
        deviations[deviations == 0] = deviations.max() or 1.0
        correlation = matrix / np.outer(deviations, deviations)
        if not np.allclose(correlation, correlation.T, rtol=0, atol=1e-6):
            raise InputError(f"{name}{which} is not symmetric, so it is not a covariance matrix.")
        if np.linalg.eigvalsh(correlation)[0] < -1e-8:
            raise InputError(
                "{name}{which} is not positive semi-definite. Look for a negative variance, or "
                "covariances too large for theirs.",
                name=Argument(name),
                which=which,
            )
    return np.broadcast_to((array + array.mT) / 2, shape)
