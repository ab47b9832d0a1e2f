"""Warnings that point at the user's line."""

import inspect
import warnings


class RobustnessWarning(UserWarning):
    """The fit is solved correctly, but its settings or annotations defeat their purpose."""


def warn(message: str, category: type[Warning]) -> None:
    """Warn, blaming the first caller outside this package."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith("uvdro."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
