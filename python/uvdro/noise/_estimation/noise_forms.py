"""The forms in which a noise covariance or a reliability may be stated."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from uvdro._inputs import Groups, is_pandas
from uvdro._utils.messages import Argument, InputError
from uvdro._utils.typing import FloatArray
from uvdro._utils.wording import listing
from uvdro.noise._arguments import as_covariances, as_finite, find_feature


def choose_source(noise_covariance: Any, reliability: Any, repeats: Any) -> tuple[str | None, Any]:
    """Return the name and the value of the one argument that states the noise, if any does."""
    offered = {"noise_covariance": noise_covariance, "reliability": reliability, "repeats": repeats}
    given = {name: value for name, value in offered.items() if value is not None}
    if len(given) > 1:
        first, second, *_ = map(Argument, given)
        message = "{first} and {second} each describe the noise. Pass only one of them."
        raise InputError(message, first=first, second=second)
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
