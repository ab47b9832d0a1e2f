"""One contender on one problem, timed in a process of its own."""

import json
import os
import subprocess
import sys
import tempfile
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
N_THREADS = 2
THREAD_VARIABLES = [f"{pool}_NUM_THREADS" for pool in ("OMP", "OPENBLAS", "MKL", "NUMBA")]


@dataclass(frozen=True, slots=True)
class Job:
    contender: str  # "module.function" under bench.contenders
    problem: str  # a key of problems.BY_NAME
    n: int
    problem_options: dict[str, Any] = field(default_factory=dict)
    options: dict[str, Any] = field(default_factory=dict)
    n_threads: int = N_THREADS
    time_limit: float = 120.0  # for the whole process, checks included
    baseline: str | None = None  # a folder with another version of uvdro, to import instead

    @property
    def key(self) -> str:
        """The job's name in a result file. Rows that share a job share its measurement."""
        problem = {"n": self.n, **self.problem_options}
        contender = {**self.options, "threads": self.n_threads}
        contender |= {"version": "baseline"} if self.baseline else {}
        return f"{_call(self.contender, contender)} on {_call(self.problem, problem)}"


@dataclass(frozen=True, slots=True)
class Measurement:
    status: str  # "ok", "skipped", "timed out", "wrong" or "failed"
    detail: str  # the check that passed, or what went wrong
    runs: list[float] = field(default_factory=list)  # seconds
    peak_bytes: int | None = None  # of the whole process, before the check
    value: float | None = None
    warnings: list[str] = field(default_factory=list)
    disturbed: bool = False  # other processes took CPU time that the job needed

    @property
    def ok(self) -> bool:
        return self.status == "ok"

    @property
    def seconds(self) -> float:
        """The best run: interference from the rest of the machine only ever adds time."""
        return min(self.runs)


def measure(job: Job, *, budget: float, patience: float = 1.0) -> Measurement:
    """Run a job in a new process, which repeats the timed call for about `budget` seconds."""
    limit = patience * job.time_limit
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder) / "measurement.json"
        try:
            process = subprocess.run(
                [
                    sys.executable,
                    "-m",
                    "bench.worker",
                    json.dumps(asdict(job)),
                    str(budget),
                    output,
                ],
                cwd=ROOT,
                env=_environment(job.n_threads, job.baseline),
                capture_output=True,
                text=True,
                timeout=limit,
            )
        except subprocess.TimeoutExpired:
            return Measurement("timed out", f"stopped after {limit:g} s")
        if process.returncode != 0:
            sys.stderr.write(process.stderr)
            last_line = process.stderr.strip().rpartition("\n")[2]
            return Measurement("failed", f"exit status {process.returncode}: {last_line}")
        return Measurement(**json.loads(output.read_text()))


def describe_build() -> str:
    """What `uvdro.show_config` prints in a job's process."""
    command = [sys.executable, "-c", "import uvdro; uvdro.show_config()"]
    return subprocess.check_output(command, env=_environment(N_THREADS), text=True).strip()


def _environment(n_threads: int, baseline: str | None = None) -> dict[str, str]:
    environment = os.environ | dict.fromkeys(THREAD_VARIABLES, str(n_threads))
    return environment | ({"PYTHONPATH": baseline} if baseline else {})


def _call(name: str, options: dict[str, Any]) -> str:
    return f"{name}({', '.join(f'{key}={value}' for key, value in sorted(options.items()))})"
