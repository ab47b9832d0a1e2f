"""Categorical annotations: distance 0 within a category and 1 between categories."""

import numpy as np

from uvdro._annotations.columns import AnnotationColumn
from uvdro._annotations.variable import Variable
from uvdro._distances import RowDistances
from uvdro._utils.labels import label_codes, object_array


def categorical_variable(column: AnnotationColumn) -> Variable:
    """Read a column as labels; the rows without one form a category of their own."""
    labels = column.cells
    try:
        if column.is_matrix:
            labels = object_array([tuple(row) for row in labels.tolist()])
        codes, missing = label_codes(labels)
    except (TypeError, AttributeError) as error:
        raise ValueError(
            f"{column.label} cannot be read as categorical ({error}). Give one label a row, "
            "such as a string, an integer or a tuple."
        ) from error
    if column.masked is not None:
        missing = missing | column.masked
    return Variable(
        name=column.name,
        kind="categorical",
        distances=RowDistances(np.where(missing, -1, codes), metric="categorical"),
        missing=missing,
        values=labels.copy(),
    )
