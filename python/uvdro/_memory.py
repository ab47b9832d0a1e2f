"""Refusing dense jobs that cannot fit, before the operating system kills them."""

import os
from functools import cache
from pathlib import Path

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
_ALWAYS_FITS = 2**26


def _read(path: str) -> str:
    try:
        return Path(path).read_text()
    except OSError:
        return ""


@cache
def total_memory() -> float:
    """Bytes of memory in the machine or container; infinite where that cannot be found."""
    limits = [float(text) for path in _CONTAINER_LIMITS if (text := _read(path).strip()).isdigit()]
    if hasattr(os, "sysconf"):
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    return min(limits, default=float("inf"))


def available_memory() -> float:
    for line in _read("/proc/meminfo").splitlines():
        if line.startswith("MemAvailable:"):
            return min(1024.0 * int(line.split()[1]), total_memory())
    return total_memory()


def require_memory(n_bytes: int, *, purpose: str, fix: str) -> None:
    if n_bytes > _ALWAYS_FITS and n_bytes > (available := available_memory()):
        raise MemoryError(
            f"{purpose} needs {n_bytes / 1e9:,.1f} GB, but {available / 1e9:,.1f} GB of memory "
            f"is available. {fix}"
        )
