"""Limits of cgroups, whose files are made up here."""

import pytest

from uvdro._utils import memory

MB = 10**6
V1, V2 = "/sys/fs/cgroup/memory", "/sys/fs/cgroup"


@pytest.mark.parametrize(
    ("place", "files", "fits"),
    [
        ("0::/", {f"{V2}/memory.max": "max"}, True),
        ("0::/", {f"{V2}/memory.max": 200 * MB, f"{V2}/memory.current": 150 * MB}, False),
        ("0::/a/b", {f"{V2}/a/b/memory.max": "max", f"{V2}/a/memory.max": 90 * MB}, False),
        ("0::/other", {f"{V2}/a/memory.max": 90 * MB}, True),
        ("4:cpu,memory:/job\n0::/", {f"{V1}/job/memory.limit_in_bytes": 90 * MB}, False),
        ("4:memory:/docker/hidden", {f"{V1}/memory.limit_in_bytes": 90 * MB}, False),
        (
            "0::/",
            {
                f"{V2}/memory.max": 200 * MB,
                f"{V2}/memory.current": 190 * MB,
                f"{V2}/memory.stat": f"active_file {70 * MB}\ninactive_file {70 * MB}",
            },
            True,
        ),
    ],
    ids=["none", "nearly used", "above", "beside", "v1", "v1 container", "file cache"],
)
def test_a_job_must_fit_in_the_room_of_every_cgroup(monkeypatch, place, files, fits):
    files = files | {"/proc/self/cgroup": place}
    monkeypatch.setattr(memory, "_read", lambda path: str(files.get(path.as_posix(), "")))
    if fits:
        memory.require_memory(100 * MB, purpose="A job", fix="")
    else:
        with pytest.raises(MemoryError, match=r"A job needs 0\.1 GB"):
            memory.require_memory(100 * MB, purpose="A job", fix="")
