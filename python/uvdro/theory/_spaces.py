"""A sample and the image of another, measured with one distance."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from uvdro._annotations import Variable, encode_annotations
from uvdro._annotations.combined import training_distances
from uvdro._annotations.encode import Metric
from uvdro._annotations.notes import read_notes
from uvdro._inputs.columns import split_columns
from uvdro._solver.distances import RowDistances
from uvdro._utils.labels import factorize, label_codes
from uvdro._utils.messages import InputError
from uvdro._utils.typing import FloatArray, IndexArray

_PAIRS_AT_ONCE = 2**20


@dataclass(frozen=True, slots=True, eq=False)
class Space:
    """The distinct points among a sample's values and the values mapped onto them."""

    distances: RowDistances
    sample: IndexArray  # the point of each row's own value
    mapped: IndexArray  # the point of the value that the map gave it

    def between(self, first: IndexArray, second: IndexArray) -> FloatArray:
        """Return the matrix of distances from one list of points to another."""
        flat = self.distances.pairs(np.repeat(first, len(second)), np.tile(second, len(first)))
        return np.reshape(flat, (len(first), len(second)))


def joint_space(
    sample: Any, mapped: Any, *, names: tuple[str, str], normalize: bool, **encoding: Any
) -> Space:
    """Encode both together, and scale the distances as a fit on `sample` would."""
    try:
        stacked, metric = _stack(sample, mapped, encoding.pop("metric"))
        variables = encode_annotations(stacked, metric=metric, **encoding)
    except ValueError as error:
        raise InputError(f"{names[0]} and {names[1]} cannot be compared: {error}") from error
    n_rows = len(variables[0].missing) // 2
    shares = np.repeat([1 / n_rows, 0], n_rows)
    distances = training_distances(variables, shares, normalize=normalize).total
    codes = np.column_stack([_value_codes(variable) for variable in variables])
    _, first, points = np.unique(codes, axis=0, return_index=True, return_inverse=True)
    points = points.ravel()
    return Space(distances[first], points[:n_rows], points[n_rows:])


def lipschitz_constant(source: Space, target: Space) -> float:
    """Return the most that the map into `target` stretches a pair of `source`'s rows."""
    inputs, outputs = np.unique([source.sample, target.mapped], axis=1)
    step = max(1, _PAIRS_AT_ONCE // len(inputs))
    largest = 0.0
    for start in range(0, len(inputs), step):
        block = slice(start, start + step)
        before = source.between(inputs[block], inputs)
        after = target.between(outputs[block], outputs)
        moved = after > 0
        with np.errstate(divide="ignore"):
            largest = max(largest, float((after[moved] / before[moved]).max(initial=0)))
    return largest


def _stack(sample: Any, mapped: Any, metric: Metric) -> tuple[Any, Metric]:
    """Put the rows of `mapped` under those of `sample`, and keep its categories categorical."""
    upper, lower = (split_columns(part, keep_matrix=True) for part in (sample, mapped))
    columns = upper + lower
    if not (upper and lower and all(isinstance(column.cells, np.ndarray) for column in columns)):
        raise InputError("each must hold notes, labels, numbers or dense vectors.")
    if len(lengths := {len(column.cells) for column in columns}) > 1:
        raise InputError(f"they have {sorted(lengths)} rows. Return one value for each row.")
    if len(upper) != len(lower):  # different numbers of replicates
        return read_notes(upper) + read_notes(lower), metric

    by_key = {column.key: column for column in lower}
    if by_key.keys() == {column.key for column in upper}:
        lower = [by_key[column.key] for column in upper]
    stacked = {
        above.key: above.cells.tolist() + below.cells.tolist()
        for above, below in zip(upper, lower, strict=True)
    }
    if isinstance(metric, str) and metric != "auto":
        return stacked, metric
    categories = {column.key: "categorical" for column in upper if column.is_category}
    return stacked, {**categories, **({} if isinstance(metric, str) else metric)}


def _value_codes(variable: Variable) -> IndexArray:
    """Number the rows so that equal values get equal numbers."""
    if variable.kind == "text":
        return factorize(variable.values.tolist())[1]
    if variable.kind == "categorical":
        return label_codes(variable.values)[0]
    return np.unique(variable.values, axis=0, return_inverse=True)[1].ravel().astype(np.int64)
