"""Errors and warnings that carry their facts as fields, and point at the user's line.

A message is a `str.format` template and its facts. In the template, ``{arg.tol}`` mentions the
argument `tol`, and ``{arg.l2:0}`` mentions it with a value. Python reads those as "tol" and
"l2=0"; the command line words the same message with its options. Anything that a user wrote goes
in as a fact, never into the template.
"""

import inspect
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, TypeAlias

from sklearn.exceptions import ConvergenceWarning

Spelling: TypeAlias = Callable[[str, str], str]  # from an argument's name and value, or ""


def as_python(name: str, value: str) -> str:
    return f"{name}={value}" if value else name


class Argument(NamedTuple):
    """A fact that mentions an argument, for a template that serves several."""

    name: str
    spell: Spelling = as_python

    def __format__(self, value: str) -> str:
        return self.spell(self.name, value)


class _Arguments(NamedTuple):
    spell: Spelling

    def __getattr__(self, name: str) -> Argument:
        return Argument(name, self.spell)


class Message(Exception):
    """A sentence whose `facts` can be read, or replaced, without parsing it.

    A fact may be another message, such as a piece of advice.
    """

    def __init__(self, template: str = "", /, **facts: Any) -> None:
        self.template, self.facts = template, facts
        super().__init__(self.worded())

    def worded(self, spell: Spelling = as_python) -> str:
        if not self.facts and "{arg." not in self.template:
            return self.template

        def fact(value: Any) -> Any:
            if isinstance(value, Argument):
                return value._replace(spell=spell)
            return value.worded(spell) if isinstance(value, Message) else value

        facts = {name: fact(value) for name, value in self.facts.items()}
        return self.template.format(arg=_Arguments(spell), **facts).strip()

    def __reduce__(self) -> tuple[Any, ...]:  # joblib's workers send errors back by pickle
        return partial(type(self), **self.facts), (self.template,)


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
    """One row, whose position is the fact `row`, holds an outsize share of the weight."""


def warn(message: str | Warning, category: type[Warning] = UserWarning) -> None:
    """Warn, blaming the first caller outside this package."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith("uvdro."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
