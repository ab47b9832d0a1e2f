"""Reading the columns to break figures down by: each alone, binned if need be, and crossed."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from uvdro._inputs.frames import align, is_categorical
from uvdro._inputs.groups import Groups, spell
from uvdro._inputs.rows import Rows
from uvdro._inputs.targets import MAX_INTEGER_CLASSES
from uvdro._utils.messages import InputError
from uvdro._utils.wording import count

_N_BINS = 4
_CODE_WORDS = {"id", "code", "zip", "postcode", "site", "group"}


def read_breakdowns(groups: Any, rows: Rows, n_given: int) -> tuple[dict[str, Groups], list[str]]:
    """The groups of `rows` by each column, after those by all the columns crossed, and notes."""
    breakdowns, notes = {}, []
    for name, column in named_columns(groups).items():
        found = Groups.read(align(column, "groups", rows.index), n_given).among(rows.positions)
        title = repr(name) if name else "the group"
        if len(found.labels) < 2:
            message = "{arg.groups} has a single group, {label!r}, but a gap needs two."
            raise InputError(message, label=found.labels[0])
        if _is_quantity(found, name, column):
            found = _binned(found)
            notes.append(f"Cut {title} into ranges, as it reads as a quantity, not as codes.")
        if n_lacking := np.count_nonzero(~found.is_known):
            notes.append(f"Not in the figures by {title}: {count(n_lacking, 'row')} with none.")
        breakdowns[name] = found
    if len(breakdowns) > 1:
        breakdowns = {" & ".join(breakdowns): _crossed(*breakdowns.values()), **breakdowns}
    return breakdowns, notes


def named_columns(groups: Any) -> dict[str, Any]:
    if isinstance(groups, Mapping) or hasattr(groups, "columns"):
        names = getattr(groups, "column_names", getattr(groups, "columns", groups))
        return {str(name): groups[name] for name in names}
    if isinstance(groups, np.ndarray) and groups.ndim == 2:
        return {f"column {j}": column for j, column in enumerate(groups.T)}
    return {str(getattr(groups, "name", None) or ""): groups}


def _is_quantity(groups: Groups, name: str, column: Any) -> bool:
    """Many numbers are a quantity, unless they are named as codes or count up from 0 or 1."""
    are_numbers = all(isinstance(label, int | float) for label in groups.labels)
    if is_categorical(column) or not are_numbers or len(groups.labels) <= MAX_INTEGER_CLASSES:
        return False
    values, words = np.array(groups.labels, float), set(re.findall("[a-z]+", name.lower()))
    if (values % 1).any() or words & {"age", "years"}:
        return True
    return not (words & _CODE_WORDS or (values[0] in (0, 1) and values[-1] < 2 * len(values)))


def _binned(groups: Groups) -> Groups:
    """Quartiles, each named by its lowest and its highest value."""
    middles = (groups.sizes.cumsum() - groups.sizes / 2) / groups.sizes.sum()
    _, starts, bins = np.unique(np.floor(middles * _N_BINS), return_index=True, return_inverse=True)
    values, labels = np.array(groups.labels, float), []
    for part in np.split(values, starts[1:]):
        ends = [spell(float(v if v % 1 == 0 else f"{v:.6g}")) for v in (part[0], part[-1])]
        labels.append(" to ".join(dict.fromkeys(ends)))
    return Groups(tuple(labels), np.append(bins, -1)[groups.codes])


def _crossed(*columns: Groups) -> Groups:
    joint = Groups.read(np.ma.masked_less(np.column_stack([c.codes for c in columns]), 0))
    places: Any = joint.labels
    labels = (tuple(c.labels[k] for c, k in zip(columns, at, strict=True)) for at in places)
    return Groups(tuple(labels), joint.codes)
