"""The arguments that only the noise analysis takes: features by name, covariances and pairs."""

import difflib
from collections.abc import Hashable, Sequence
from numbers import Integral
from typing import Any

import numpy as np

from uvdro._inputs.groups import spell
from uvdro._utils.messages import Argument, InputError, listing
from uvdro._utils.typing import FloatArray
from uvdro._utils.validation import as_finite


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
            f"{Argument(name)} must be two different groups of {listing(map(spell, labels), 8)}, "
            f"got {pair!r}."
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
                f"{Argument(name)}{which} is not positive semi-definite. Look for a negative "
                "variance, or covariances too large for theirs."
            )
    return np.broadcast_to((array + array.mT) / 2, shape)
