"""Refusing dense jobs that cannot fit, before the operating system kills them."""

from contextlib import suppress
from functools import cache
from pathlib import Path

import psutil

from uvdro._utils.messages import Message

# psutil reports the host's memory, even inside a container.
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
_ALWAYS_FITS = 2**26


@cache
def total_memory() -> float:
    """Bytes of memory in the machine or container."""
    limits = [float(psutil.virtual_memory().total)]
    for path in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):  # absent, or "max"
            limits.append(float(Path(path).read_text()))
    return min(limits)


def available_memory() -> float:
    return min(float(psutil.virtual_memory().available), total_memory())


class TooLargeError(Message, MemoryError):
    """A job was refused before it could run out of memory."""


def require_memory(n_bytes: int, *, purpose: str | Message, fix: str | Message) -> None:
    if n_bytes > _ALWAYS_FITS and n_bytes > (available := available_memory()):
        raise TooLargeError(
            "{purpose} needs {needed:,.1f} GB, but {free:,.1f} GB of memory is available. {fix}",
            purpose=purpose,
            needed=n_bytes / 1e9,
            free=available / 1e9,
            fix=fix,
        )
