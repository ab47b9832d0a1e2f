"""Errors and warnings that point at the user's line, and the small pieces of English in them.

A message mentions the argument `tol` as ``f"{arg.tol}"``, and with a value as ``f"{arg.l2:0}"``.
Python reads those as "tol" and "l2=0"; the command line words the same message with its options.
"""

import inspect
import re
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple, SupportsInt

from sklearn.exceptions import ConvergenceWarning

_MENTION = re.compile("(?s)\ufdd0(\\w+)=(.*?)\ufdd1")  # between noncharacters, as no text has


def as_python(name: str, value: str) -> str:
    return f"{name}={value}" if value else name


class Argument(NamedTuple):
    """For a message that serves several arguments."""

    name: str

    def __format__(self, value: str) -> str:
        return f"\ufdd0{self.name}={value}\ufdd1"


class _Arguments:
    def __getattr__(self, name: str) -> Argument:
        return Argument(name)


arg = _Arguments()


class Message(Exception):
    """Its `text` still marks the arguments that it mentions, so another message can quote that."""

    def __init__(self, text: str = "") -> None:
        self.text = text.strip()
        super().__init__(self.worded(as_python))

    def worded(self, spell: Callable[[str, str], str]) -> str:
        return _MENTION.sub(lambda mention: spell(*mention.groups()), self.text)


class InputError(Message, ValueError):
    """An argument, or the data in it, cannot be used."""


class InputWarning(Message, UserWarning):
    """An argument was used, but perhaps not as it was meant."""


class UnconvergedWarning(Message, ConvergenceWarning):  # type: ignore[misc]
    """A solver stopped above its tolerance."""


class RobustnessWarning(Message, UserWarning):
    """The fit is solved correctly, but its settings or annotations defeat their purpose."""


class CollapseWarning(RobustnessWarning):
    """A model without features does as well as the fit."""


class GridEdgeWarning(RobustnessWarning):
    """A search chose the smallest or the largest value of a grid."""


class OutlierWarning(RobustnessWarning):
    """One row holds an outsize share of the weight. The text starts with its position."""


def warn(message: str | Warning, category: type[Warning] = UserWarning) -> None:
    """Warn, blaming the first caller outside this package."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith("uvdro."):
        frame, level = frame.f_back, level + 1
    warnings.warn(category(message) if isinstance(message, str) else message, stacklevel=level)


def count(number: SupportsInt, noun: str, plural: str | None = None) -> str:
    """As in "1 row" and "1,200 rows"."""
    return f"{int(number):,} {noun if int(number) == 1 else plural or noun + 's'}"


def listing(items: Iterable[object], limit: int = 6) -> str:
    """The first few items, quoted, and the number of the rest."""
    quoted = [repr(str(item)) for item in items]
    rest = f" and {len(quoted) - limit:,} more" if len(quoted) > limit else ""
    return ", ".join(quoted[:limit]) + rest


@contextmanager
def trial_warnings(method: str, found: list[Warning]) -> Iterator[None]:
    """Add the block's warnings to `found`, naming the method, instead of showing them.

    Advice on robustness is dropped: the fit that the user keeps gives its own.
    """
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        yield
    for message in (warning.message for warning in caught):
        if isinstance(message, Message) and not isinstance(message, RobustnessWarning):
            found.append(type(message)(f"For {method} in the comparison: {message.text}"))
        elif isinstance(message, Warning) and not isinstance(message, Message):
            found.append(message)
