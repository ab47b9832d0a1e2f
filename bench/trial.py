"""What a contender hands to the clock."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


class WrongAnswerError(Exception):
    """The timed call gave a result that failed its check."""


class UnavailableError(Exception):
    """The job cannot run here."""


@dataclass(frozen=True, slots=True)
class Answer:
    """A checked result."""

    check: str  # what was verified, in words
    value: float | None = None  # the number that contenders on one problem can be compared by


@dataclass(frozen=True, slots=True)
class Trial:
    """A call to time, and the check of its result, which is not timed."""

    run: Callable[[], Any]
    review: Callable[[Any], Answer]
    seconds: Callable[[Any], float] | None = None  # for a run that reports its own time


def expect(condition: object, failure: str) -> None:
    if not condition:
        raise WrongAnswerError(failure)
