"""A run's measurements, its file, and what they mean for each row."""

import json
import os
import platform
import re
import subprocess
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from importlib import metadata
from pathlib import Path
from typing import Any

from bench.jobs import ROOT, Measurement
from bench.rows import Peer, Row, all_rows
from uvdro._utils.atomic import write_atomically

NOT_RUN = Measurement("skipped", "not run")
PACKAGES = (
    "numpy",
    "scipy",
    "scikit-learn",
    "numba",
    "torch",
    "cvxpy",
    "clarabel",
    "ortools",
    "dro",
)


@dataclass(frozen=True, slots=True)
class Ratio:
    """How we stand to one peer."""

    label: str
    peer: Measurement
    speedup: float | None  # peer time / our time
    met: bool | None  # None without a target, or without reliable times
    disagreement: str | None


@dataclass(slots=True)
class Results:
    quick: bool
    hardware: str
    versions: dict[str, str]
    revisions: list[str] = field(default_factory=list)  # several if resumed after a change
    build: str = ""
    baseline: str | None = None
    measurements: dict[str, Measurement] = field(default_factory=dict)

    @classmethod
    def load(cls, path: Path) -> "Results":
        try:
            content = json.loads(path.read_text(encoding="utf-8"))
            content.pop("rows")
            found = {key: Measurement(**m) for key, m in content.pop("measurements").items()}
            return cls(**content, measurements=found)
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise ValueError(
                f"{path} is not a result file of this benchmark ({error!r})."
            ) from None

    def save(self, path: Path, rows: list[Row]) -> None:
        """Replace the file in one step, so that an interruption never leaves half of it."""
        content = asdict(self) | {"rows": [self._summary(row) for row in self.started(rows)]}
        write_atomically(path, json.dumps(content, indent=1))

    def rows(self) -> list[Row]:
        return all_rows(quick=self.quick, baseline=self.baseline)

    def started(self, rows: list[Row]) -> list[Row]:
        return [row for row in rows if row.ours.key in self.measurements]

    def ours(self, row: Row) -> Measurement:
        return self.measurements.get(row.ours.key, NOT_RUN)

    def ratio(self, row: Row, peer: Peer) -> Ratio:
        ours = self.ours(row)
        found = {name: self.measurements.get(job.key, NOT_RUN) for name, job in peer.jobs.items()}
        # A missing contender might have been the fastest, so it voids the ratio.
        if absent := [measurement for measurement in found.values() if not measurement.ok]:
            return Ratio(peer.label, absent[0], None, None, None)
        name = min(found, key=lambda name: found[name].seconds)
        label = f"{peer.label}: {name}" if name else peer.label
        if not ours.ok:
            return Ratio(label, found[name], None, None, None)
        speedup = found[name].seconds / ours.seconds
        reliable = not (self.quick or any(m.disturbed for m in (ours, *found.values())))
        met = speedup >= peer.target if peer.target and reliable else None
        quarrels = (_disagreement(peer, ours.value, other.value) for other in found.values())
        return Ratio(label, found[name], speedup, met, next(filter(None, quarrels), None))

    def within_memory(self, row: Row) -> bool | None:
        peak = self.ours(row).peak_bytes
        if row.max_bytes is None or peak is None or self.quick:
            return None
        return peak <= row.max_bytes

    def faults(self, row: Row) -> list[str]:
        """Wrong answers, crashes and time-outs. A missed target is a finding, not a fault."""
        jobs = [row.ours, *(job for peer in row.peers for job in peer.jobs.values())]
        found = {job.key: self.measurements.get(job.key, NOT_RUN) for job in jobs}
        faults = [
            f"{key}: {m.status}: {m.detail}"
            for key, m in found.items()
            if m.status not in ("ok", "skipped")
        ]
        ratios = (self.ratio(row, peer) for peer in row.peers)
        return faults + [
            f"{row.name}, {r.label}: {r.disagreement}" for r in ratios if r.disagreement
        ]

    def _summary(self, row: Row) -> dict[str, Any]:
        """Derived figures for other readers of the file. `load` ignores them."""
        ours = self.ours(row)
        ratios = [(peer, self.ratio(row, peer)) for peer in row.peers]
        return {
            "name": row.name,
            "title": row.title,
            "seconds": ours.seconds if ours.ok else None,
            "peak_bytes": ours.peak_bytes,
            "peers": [
                {"label": r.label, "speedup": r.speedup, "target": peer.target, "met": r.met}
                for peer, r in ratios
            ],
            "faults": self.faults(row),
        }


def _disagreement(peer: Peer, ours: float | None, theirs: float | None) -> str | None:
    if peer.answer is None:
        return None
    if ours is None or theirs is None:
        return "there is no answer to compare"
    slack = peer.tolerance * abs(ours)
    high_enough = peer.answer == "below" or theirs >= ours - slack
    low_enough = peer.answer == "above" or theirs <= ours + slack
    if high_enough and low_enough:
        return None
    relation = "equal to" if peer.answer == "equal" else peer.answer
    return f"its answer {theirs:.9g} should be {relation} our {ours:.9g}"


def describe_hardware() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    names = re.findall(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else []
    parts = [names[0] if names else platform.processor(), f"{os.cpu_count()} CPUs"]
    if hasattr(os, "sysconf"):
        parts.append(f"{os.sysconf('SC_PHYS_PAGES') * os.sysconf('SC_PAGE_SIZE') / 1e9:.0f} GB")
    return ", ".join([*parts, f"{platform.system()} {platform.machine()}"])


def installed_versions() -> dict[str, str]:
    versions = {"Python": platform.python_version()}
    for package in PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    return versions


def current_revision() -> str:
    try:
        command = ["git", "describe", "--always", "--dirty"]
        return subprocess.check_output(command, cwd=ROOT, text=True, stderr=subprocess.PIPE).strip()
    except (OSError, subprocess.CalledProcessError):
        return "unknown"
