"""Lazy imports of the optional dependencies."""

from importlib import import_module
from typing import Any


def require(module: str, *, extra: str, purpose: str) -> Any:
    """Import `module`, or raise an ImportError that gives the command which installs it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise ImportError(
            f"{purpose} needs {module.partition('.')[0]}, which could not be imported ({error}). "
            f'Install it with: pip install "uvdro[{extra}]" '
            f'(from a clone: pip install ".[{extra}]")'
        ) from error
