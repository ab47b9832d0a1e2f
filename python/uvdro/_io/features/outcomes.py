"""The target of a later file, read by what the model remembers of training's."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from uvdro._io.features.kinds import Feature, FlagFeature, NumberFeature
from uvdro._io.tables.cells import NO, YES, label_key
from uvdro._io.tables.column import Column
from uvdro._io.tables.target import read_quantity
from uvdro._utils.typing import BoolArray
from uvdro._utils.wording import listing


def read_target_again(
    column: Column, trained: Feature | None, classes: NDArray[Any] | None
) -> tuple[NDArray[Any], BoolArray, list[str]]:
    """Read a later file's target as training's was: the values, the rows with none, and remarks."""
    column = column.under(trained.convention) if trained else column
    flags = column.flags(blank_is_no=isinstance(trained, FlagFeature) and trained.blank_is_no)
    if classes is None:
        is_flag = isinstance(trained, FlagFeature) and column.is_flag
        values = flags if is_flag else read_quantity(column)
        remarks = trained.departures(column, values) if isinstance(trained, NumberFeature) else []
        return values, np.isnan(values), remarks
    place = {label_key(str(label)): k for k, label in enumerate(classes)}
    yes, no = ([k for key, k in place.items() if key in words] for words in (YES | {"x"}, NO))
    codes = np.array([place.get(key, -1) for key in column.category_keys()])
    if len(yes) == len(no) == len(place) - 1:
        codes = np.select([flags == 1, flags == 0], [*yes, *no], codes)
    elif column.is_numeric and (codes < 0).any():  # "1,000" for the class 1000
        numbers = column.by_row(column.readings[int(column.decimal == ",")])
        codes = np.where(codes < 0, [place.get(f"{v:.15g}", -1) for v in numbers], codes)
    if (unseen := (codes < 0) & ~column.missing).any():
        raise ValueError(
            f"{column.cite(unseen)} is none of the classes of training, which are "
            f"{listing(classes)}. Correct it, or remove the row."
        )
    return classes[codes], codes < 0, []
