"""Checks on user input. Each error names the argument, the cause and the fix."""

import math
from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from uvdro._utils.memory import require_memory
from uvdro._utils.typing import FloatArray, Matrix, Seed


def check_choice(value: object, name: str, choices: Sequence[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}.")


def check_flag(value: object, name: str) -> None:
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True or False; got {value!r}.")


def check_count(value: object, name: str, *, minimum: int = 1, hint: str = "") -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < minimum:
        message = f"{name} must be a whole number >= {minimum}; got {value!r}. {hint}"
        raise ValueError(message.strip())


def check_share(value: object, name: str, *, strict: bool = False) -> None:
    """Require a number from 0 to 1, or strictly between them."""
    if not (isinstance(value, Real) and 0 <= float(value) <= 1) or (strict and value in (0, 1)):
        span = "strictly between 0 and 1" if strict else "from 0 to 1"
        raise ValueError(f"{name} must be a number {span}; got {value!r}.")


def make_rng(random_state: Seed) -> np.random.Generator:
    if isinstance(random_state, np.random.RandomState):  # default_rng refuses it before NumPy 2.2
        return np.random.default_rng(random_state.randint(2**31 - 1, size=4))
    try:
        return np.random.default_rng(random_state)
    except (TypeError, ValueError):
        raise ValueError(
            "random_state must be None, a whole number >= 0, or a NumPy Generator or RandomState; "
            f"got {random_state!r}."
        ) from None


def check_number(value: Any, name: str, *, positive: bool = False, hint: str = "") -> float:
    """Return a finite number that is at least zero, or above it."""
    if not (isinstance(value, Real) and 0 <= float(value) < math.inf and (value or not positive)):
        bound = "> 0" if positive else ">= 0"
        raise ValueError(f"{name} must be a finite number {bound}; got {value!r}. {hint}".strip())
    return float(value)


def check_alpha(alpha: Any) -> float:
    if not (isinstance(alpha, Real) and 0 < float(alpha) <= 1):
        raise ValueError(
            f"alpha must be in (0, 1]; got {alpha!r}. It sets how small a subpopulation to "
            "guard against: 0.2 is usual."
        )
    return float(alpha)


def check_lipschitz(lipschitz: Any) -> float:
    if not (isinstance(lipschitz, Real) and float(lipschitz) >= 0):
        raise ValueError(
            f"lipschitz must be a number >= 0; got {lipschitz!r}. Use 0 for the plain mean, and "
            "float('inf') for no smoothness at all."
        )
    return float(lipschitz)


def as_floats(values: Any, name: str) -> FloatArray:
    """Convert to a C-ordered float64 array, copying only if need be."""
    if np.ma.isMaskedArray(values) and np.ma.is_masked(values):
        raise ValueError(f"{name} has masked entries. Fill them in, or leave those rows out.")
    try:
        array = np.asarray(values)
        if array.dtype.kind not in "biufO":
            raise TypeError(f"its dtype is {array.dtype}")
        if array.dtype != np.float64 or not array.flags.c_contiguous:
            require_memory(
                8 * array.size,
                purpose=f"A float64 copy of {name}",
                fix="Pass a C-ordered float64 array, or fewer rows.",
            )
        return np.asarray(array, dtype=np.float64, order="C")
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"{name} must be a rectangular array of real numbers: {error}.") from None


def _locate(array: Matrix, entry: np.integer[Any]) -> list[int]:
    """The position of a stored entry, counting in C order."""
    if sparse.issparse(array):
        return [int(axis[entry]) for axis in array.tocoo().coords]
    return [int(k) for k in np.unravel_index(entry, array.shape)]


def check_entries(array: Matrix, name: str, *, if_negative: str | None = None) -> None:
    """Refuse NaN and infinity, and negative entries too if given the advice for them."""
    values = array.data if sparse.issparse(array) else array
    if values.size == 0:
        return
    lowest, highest = values.min(), values.max()  # these carry NaN, and need no temporary
    if not (np.isfinite(lowest) and np.isfinite(highest)):
        entry = np.isfinite(values).argmin()
        raise ValueError(
            f"{name} must be finite, but has {values.flat[entry]} at {_locate(array, entry)}. "
            "Remove or replace the NaN and infinite values."
        )
    if if_negative is not None and lowest < 0:
        where = _locate(array, values.argmin())
        raise ValueError(f"{name} must not be negative, but has {lowest} at {where}. {if_negative}")


def as_canonical_csr(matrix: Any, name: str) -> Matrix:
    """Copy to float64 CSR with sorted columns, no duplicates and no stored zeros."""
    result = sparse.csr_array(matrix, copy=True)
    result.data = as_floats(result.data, name)
    result.sum_duplicates()
    result.eliminate_zeros()
    return result


def check_points(points: Any, name: str) -> Matrix:
    """Return a finite dense or CSR float64 matrix with at least one row."""
    matrix = as_canonical_csr(points, name) if sparse.issparse(points) else as_floats(points, name)
    if matrix.ndim != 2 or matrix.shape[0] == 0:
        raise ValueError(
            f"{name} must have shape (n_rows, n_features) with at least one row; got "
            f"{matrix.shape}. For a single feature, use reshape(-1, 1)."
        )
    check_entries(matrix, name)
    return matrix


def _check_vector(values: ArrayLike, name: str, n_rows: int, if_negative: str) -> FloatArray:
    vector = as_floats(values, name)
    if vector.shape != (n_rows,):
        raise ValueError(
            f"{name} has shape {vector.shape}, but there are {n_rows} rows. Pass one value a row, "
            f"in shape ({n_rows},)."
        )
    check_entries(vector, name, if_negative=if_negative)
    return vector


def check_losses(losses: ArrayLike, n_rows: int) -> FloatArray:
    advice = "The risk is defined for losses >= 0: add a constant to them, or clip them."
    return _check_vector(losses, "losses", n_rows, advice)


def check_weights(weights: ArrayLike, n_rows: int) -> FloatArray:
    return _check_vector(weights, "weights", n_rows, "Pass the last step's result, or None.")


def check_sample_weight(sample_weight: ArrayLike | None, n_rows: int) -> FloatArray:
    """Return the weights as given, with at least one positive and a sum that cannot overflow."""
    if sample_weight is None:
        return np.ones(n_rows)
    if isinstance(sample_weight, Real):
        sample_weight = np.full(n_rows, sample_weight)
    weights = _check_vector(sample_weight, "sample_weight", n_rows, "Use 0 to leave a row out.")
    if not weights.any():
        raise ValueError("sample_weight is zero for all rows. Give at least one a positive weight.")
    return np.asarray(np.ldexp(weights, -np.frexp(weights.max())[1]))


def row_shares(sample_weight: ArrayLike | None, n_rows: int) -> FloatArray:
    """Return each row's share of the total weight."""
    weights = check_sample_weight(sample_weight, n_rows)
    return weights / float(weights.sum())
