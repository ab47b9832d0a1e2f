"""Checks on user input. Each error names the argument, the cause and the fix."""

import math
from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from uvdro._utils.labels import is_null
from uvdro._utils.memory import require_memory
from uvdro._utils.messages import Argument, InputError
from uvdro._utils.typing import FloatArray, Matrix, Seed


def _error(name: str, predicate: str) -> InputError:
    """An error about an argument, or about what a phrase such as "A divisor" describes."""
    return InputError(f"{Argument(name) if name.isidentifier() else name} {predicate}")


def _must_be(name: str, wanted: str, value: object, hint: str = "") -> InputError:
    return _error(name, f"must be {wanted}; got {value!r}. {hint}")


def check_choice(value: object, name: str, choices: Sequence[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise _must_be(name, f"one of {', '.join(map(repr, choices))}", value)


def check_flag(value: object, name: str) -> None:
    if not isinstance(value, bool | np.bool_):
        raise _must_be(name, "True or False", value)


def check_count(value: object, name: str, *, minimum: int = 1, hint: str = "") -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < minimum:
        raise _must_be(name, f"a whole number >= {minimum}", value, hint)


def check_share(value: object, name: str, *, strict: bool = False) -> None:
    """Require a number from 0 to 1, or strictly between them."""
    if not (isinstance(value, Real) and 0 <= float(value) <= 1) or (strict and value in (0, 1)):
        span = "strictly between 0 and 1" if strict else "from 0 to 1"
        raise _must_be(name, f"a number {span}", value)


def check_length(found: int, name: str, n_rows: int, hint: str = "") -> None:
    if found != n_rows:
        fix = f"Give one entry for each row, in the same order. {hint}"
        raise _error(name, f"has {found:,} rows, but there are {n_rows:,} rows of data. {fix}")


def make_rng(random_state: Seed) -> np.random.Generator:
    if isinstance(random_state, np.random.RandomState):  # default_rng refuses it before NumPy 2.2
        return np.random.default_rng(random_state.randint(2**31 - 1, size=4))
    try:
        return np.random.default_rng(random_state)
    except (TypeError, ValueError):
        wanted = "None, a whole number >= 0, or a NumPy Generator or RandomState"
        raise _must_be("random_state", wanted, random_state) from None


def check_number(value: Any, name: str, *, positive: bool = False, hint: str = "") -> float:
    """Return a finite number that is at least zero, or above it."""
    if not (isinstance(value, Real) and 0 <= float(value) < math.inf and (value or not positive)):
        raise _must_be(name, f"a finite number {'>' if positive else '>='} 0", value, hint)
    return float(value)


def check_alpha(alpha: Any) -> float:
    if not (isinstance(alpha, Real) and 0 < float(alpha) <= 1):
        hint = "It sets how small a subpopulation to guard against: 0.2 is usual."
        raise _must_be("alpha", "in (0, 1]", alpha, hint)
    return float(alpha)


def check_lipschitz(lipschitz: Any) -> float:
    if not (isinstance(lipschitz, Real) and float(lipschitz) >= 0):
        hint = "Use 0 for the plain mean, and inf for no smoothness at all."
        raise _must_be("lipschitz", "a number >= 0", lipschitz, hint)
    return float(lipschitz)


def as_floats(values: Any, name: str) -> FloatArray:
    """Convert to a C-ordered float64 array, copying only if need be."""
    if np.ma.isMaskedArray(values) and np.ma.is_masked(values):
        raise _error(name, "has masked entries. Fill them in, or leave those rows out.")
    try:
        array = np.asarray(values)
        if array.dtype.kind not in "biufO":
            raise TypeError(f"its dtype is {array.dtype}")
        if array.dtype == object:
            array = np.where(np.vectorize(is_null, [bool])(array), np.nan, array)
        if array.dtype != np.float64 or not array.flags.c_contiguous:
            require_memory(
                8 * array.size,
                purpose=f"A float64 copy of {name}",
                fix="Pass a C-ordered float64 array, or fewer rows.",
            )
        return np.asarray(array, dtype=np.float64, order="C")
    except (TypeError, ValueError, OverflowError) as error:
        raise _error(name, f"must be a rectangular array of real numbers: {error}.") from None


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
        found = f"{values.flat[entry]} at {_locate(array, entry)}"
        raise _error(name, f"must be finite, but has {found}. Remove or replace such values.")
    if if_negative is not None and lowest < 0:
        found = f"{lowest} at {_locate(array, values.argmin())}"
        raise _error(name, f"must not be negative, but has {found}. {if_negative}")


def as_finite(value: Any, name: str, *, allow_nan: bool = False) -> FloatArray:
    array = as_floats(value, name)
    check_entries(np.where(np.isnan(array), 0, array) if allow_nan else array, name)
    return array


def as_vector(value: Any, name: str, *, allow_nan: bool = False) -> FloatArray:
    array = as_finite(value, name, allow_nan=allow_nan)
    if not array.ndim or array.size != len(array):
        raise _error(name, f"must hold one number a row, but has shape {array.shape}.")
    return array.ravel()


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
        raise _error(
            name,
            f"must have shape (n_rows, n_features) with at least one row; got {matrix.shape}. For "
            "a single feature, use reshape(-1, 1).",
        )
    check_entries(matrix, name)
    return matrix


def _check_vector(values: ArrayLike, name: str, n_rows: int, if_negative: str) -> FloatArray:
    vector = as_floats(values, name)
    if vector.shape != (n_rows,):
        fix = f"Pass one value a row, in shape ({n_rows},)."
        raise _error(name, f"has shape {vector.shape}, but there are {n_rows} rows. {fix}")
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
        raise _error("sample_weight", "is zero for all rows. Give at least one a positive weight.")
    return np.asarray(np.ldexp(weights, -np.frexp(weights.max())[1]))


def row_shares(sample_weight: ArrayLike | None, n_rows: int) -> FloatArray:
    """Return each row's share of the total weight."""
    weights = check_sample_weight(sample_weight, n_rows)
    return weights / float(weights.sum())
