"""The warnings of fits that only serve a comparison."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from uvdro._utils.messages import Message, RobustnessWarning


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
            template = "For {method} in the comparison: {cause}"
            found.append(type(message)(template, method=method, cause=message))
        elif isinstance(message, Warning) and not isinstance(message, Message):
            found.append(message)
