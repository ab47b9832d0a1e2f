"""Cells that hold several answers: lists, and the JSON that annotation tools write."""

import ast
import json
import re
import warnings
from contextlib import suppress
from typing import Any

import numpy as np

from uvdro._io.tables.cells import Nested, label_key, spell

# Where a mapping keeps its answers; its other keys are then offsets, ids and the like.
_ANSWER_KEY = re.compile(r"(?i)text|choices|value|result|(note|answer|response|explanation)s?_?\d*")
_OPENING = re.compile(r"""\[\s*["'{\[\]]|\[(null|None)|{\s*["'}]""")
_STRING = re.compile(r"""('(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|None)(\s+(?=['"N]))?""")


def nested_value(cell: str) -> Any:
    """The list or mapping that a cell holds, as JSON or as pandas prints one; else the cell."""
    if isinstance(cell, Nested):
        return cell.value
    if _OPENING.match(cell):
        for parse in (json.loads, _parse_printed):
            with (
                suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError),
                warnings.catch_warnings(action="ignore"),  # about backslashes
            ):
                if isinstance(value := parse(cell), list | dict):
                    return value
    return cell


def _parse_printed(cell: str) -> Any:
    """NumPy prints no commas, and Python would join the strings of ``['a' 'b']`` into one."""
    return ast.literal_eval(_STRING.sub(lambda found: found[1] + "," * bool(found[2]), cell))


def unpack(cell: str) -> list[str]:
    """The answers in a cell. Text that is no list or mapping is one answer."""
    return _answers(nested_value(cell))


def ticked(cell: str) -> frozenset[str]:
    """The keys of the boxes that a cell lists, as ``bus, car`` or ``["car", "bus"]`` does."""
    parts = (part for answer in unpack(cell) for part in re.split("(?<=.)[,;|#](?=.)", answer))
    return frozenset(map(label_key, parts)) - {""}


def _answers(value: Any) -> list[str]:
    if isinstance(value, dict):
        if all(isinstance(entry, bool) for entry in value.values()):  # a group of tick boxes
            return [str(key) for key, ticked in value.items() if ticked]
        named = [entry for key, entry in value.items() if _ANSWER_KEY.fullmatch(str(key))]
        worded = [entry for entry in value.values() if not isinstance(entry, int | float)]
        return _answers(named or worded or list(value.values()))
    if isinstance(value, list | tuple | np.ndarray):
        return [answer for entry in value for answer in _answers(entry)]
    return [text] if (text := spell(value)) else []
