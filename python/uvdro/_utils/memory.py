"""Refusing dense jobs that cannot fit, before the operating system kills them."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePosixPath

import psutil

from uvdro._utils.messages import Message

_ALWAYS_FITS = 2**26
# By controller, which version 2 leaves blank: the root, and the files of the limit and the use.
_CGROUPS = {
    "": ("/sys/fs/cgroup", "memory.max", "memory.current"),
    "memory": ("/sys/fs/cgroup/memory", "memory.limit_in_bytes", "memory.usage_in_bytes"),
}


def _read(path: Path) -> str:
    with suppress(OSError):
        return path.read_text()
    return ""


def _cgroup_limits() -> Iterator[tuple[int, int]]:
    """Each limit on this process's cgroup or one above it, and the room left under it.

    psutil reports the host's memory, even inside a container or a batch job.
    """
    lines = (line.split(":", 2) for line in _read(Path("/proc/self/cgroup")).splitlines())
    places = {name: place for _, names, place in lines for name in names.split(",")}
    for controller, (root, limit_file, use_file) in _CGROUPS.items():
        place = PurePosixPath(places.get(controller, "").lstrip("/"))
        for folder in (Path(root, part) for part in (place, *place.parents)):
            if (limit := _read(folder / limit_file).strip()).isdigit():
                stat = dict(map(str.split, _read(folder / "memory.stat").splitlines()))
                cached = sum(  # the kernel gives cached files up before it kills
                    int(stat.get(f"total_{kind}", stat.get(kind, 0)))
                    for kind in ("active_file", "inactive_file")
                )
                used = max(int(_read(folder / use_file) or 0) - cached, 0)
                yield int(limit), max(int(limit) - used, 0)


@cache
def total_memory() -> float:
    """Bytes of memory in the machine or container."""
    return float(min([psutil.virtual_memory().total, *(limit for limit, _ in _cgroup_limits())]))


class TooLargeError(Message, MemoryError):
    """A job was refused before it could run out of memory."""


def require_memory(n_bytes: int, *, purpose: str, fix: str) -> None:
    if n_bytes <= _ALWAYS_FITS:
        return
    free = min([psutil.virtual_memory().available, *(room for _, room in _cgroup_limits())])
    if n_bytes > free:
        raise TooLargeError(
            f"{purpose} needs {n_bytes / 1000000000.0:,.1f} GB, but {free / 1000000000.0:,.1f} GB "
            f"of memory is available. {fix}"
        )
