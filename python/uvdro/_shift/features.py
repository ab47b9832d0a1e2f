"""The inputs of the gate and the experts: any X as a few dense columns of about unit size."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from uvdro._inputs.matrices import (
    column_scales,
    divide_columns,
    principal_axes,
    sample_rows,
    to_dense,
)
from uvdro._inputs.view import NumericView
from uvdro._inputs.words import MIN_SHARED_ROWS
from uvdro._utils.typing import FloatArray, IndexArray, Matrix

_MAX_WIDTH, _MAX_COLUMNS, _MAX_ROWS = 100, 2000, 20_000
_MARGIN = 0.25  # of a column's range, by which a value may lie beyond it


@dataclass(frozen=True, eq=False)
class Features:
    """Values are clipped, so a mistyped one cannot carry a linear correction away with it."""

    view: NumericView
    columns: IndexArray | None  # those of a wide view that `axes` reduce
    axes: FloatArray | None
    lows: FloatArray
    highs: FloatArray
    centres: FloatArray
    scales: FloatArray

    @classmethod
    def learn(cls, view: NumericView, matrix: Matrix, rng: np.random.Generator) -> Self:
        matrix = matrix[sample_rows(np.arange(matrix.shape[0]), _MAX_ROWS, rng)]
        columns, axes, equal = None, None, np.ones(matrix.shape[0])
        if matrix.shape[1] > _MAX_WIDTH:
            counts = np.ravel((matrix != 0).sum(axis=0))
            columns = np.sort(np.argsort(-counts, kind="stable")[:_MAX_COLUMNS])
            scales = column_scales(matrix[:, columns], equal)
            scaled = divide_columns(matrix[:, columns], scales)
            axes = principal_axes(scaled, _MAX_WIDTH, rng) / scales[:, None]
        values = _reduce(matrix, columns, axes)
        lows, highs = _bounds(values)
        values = np.clip(values, lows, highs)
        scales = column_scales(values, equal)
        if axes is not None:  # the lesser components stay small, and so are penalised more
            scales[:] = np.sqrt(values.var(axis=0).mean()) or 1.0
        return cls(view, columns, axes, lows, highs, values.mean(axis=0), scales)

    def __call__(self, matrix: Matrix) -> FloatArray:
        values = np.clip(_reduce(matrix, self.columns, self.axes), self.lows, self.highs)
        return np.asarray((values - self.centres) / self.scales)


def _reduce(matrix: Any, columns: IndexArray | None, axes: FloatArray | None) -> FloatArray:
    return to_dense(matrix if axes is None else matrix[:, columns] @ axes).astype(np.float64)


def _bounds(values: FloatArray) -> tuple[FloatArray, FloatArray]:
    """From the means of several rows near each end, so that no one row decides or shows."""
    ordered, skipped = np.sort(values, axis=0), min(MIN_SHARED_ROWS - 1, len(values) // 10)
    ends = slice(skipped, skipped + MIN_SHARED_ROWS)
    lows, highs = ordered[ends].mean(axis=0), ordered[::-1][ends].mean(axis=0)
    margins = _MARGIN * (highs - lows)
    return lows - margins, highs + margins
