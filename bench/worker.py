"""The process that times one job: ``python -m bench.worker JOB_JSON BUDGET OUTPUT``."""

import json
import os
import re
import sys
import time
import warnings
from dataclasses import asdict
from importlib import import_module
from pathlib import Path
from typing import Any

import uvdro
from bench import problems
from bench.jobs import Job, Measurement
from bench.trial import Trial, UnavailableError, WrongAnswerError

WARM_UP_ROWS = 100
MAX_RUNS = 20
TOLERATED_CPUS = 0.15
CPU_CLOCK_ERROR = 0.05  # seconds; the kernel counts in hundredths
PEER_PACKAGES = {"cvxpy", "numba", "ortools", "torch"}


def run_job(job: Job, budget: float) -> Measurement:
    if job.baseline and not Path(uvdro.__file__).is_relative_to(job.baseline):
        return Measurement(
            "failed", f"{uvdro.__file__} hides the baseline; an editable install does"
        )
    try:
        with warnings.catch_warnings(action="ignore"):
            _prepare(job, WARM_UP_ROWS).run()  # imports, compilation and thread pools
        trial = _prepare(job, job.n)
    except UnavailableError as error:
        return Measurement("skipped", str(error))
    except ModuleNotFoundError as error:
        if (package := str(error.name).partition(".")[0]) not in PEER_PACKAGES:
            raise
        return Measurement("skipped", f'{package} is missing: pip install ".[bench]"')

    start, others_before = time.perf_counter(), _cpu_seconds_of_others()
    with warnings.catch_warnings(record=True, action="always") as caught:
        runs, result = _time(trial, budget)
    spare_cpus = max(0, (os.cpu_count() or 1) - job.n_threads) + TOLERATED_CPUS
    allowed = spare_cpus * (time.perf_counter() - start) + CPU_CLOCK_ERROR
    disturbed = _cpu_seconds_of_others() - others_before > allowed
    peak = _peak_bytes()
    messages = sorted({str(warning.message) for warning in caught or []})
    try:
        answer = trial.review(result)
    except WrongAnswerError as error:
        return Measurement("wrong", str(error), runs, peak, warnings=messages)
    return Measurement("ok", answer.check, runs, peak, answer.value, messages, disturbed)


def _prepare(job: Job, n: int) -> Trial:
    module, _, function = job.contender.partition(".")
    contender = getattr(import_module(f"bench.contenders.{module}"), function)
    problem = problems.BY_NAME[job.problem](n, **job.problem_options)
    trial: Trial = contender(problem, job.n_threads, **job.options)
    return trial


def _time(trial: Trial, budget: float) -> tuple[list[float], Any]:
    runs: list[float] = []
    deadline = time.perf_counter() + budget
    while True:
        start = time.perf_counter()
        result = trial.run()
        end = time.perf_counter()
        runs.append(trial.seconds(result) if trial.seconds else end - start)
        if end >= deadline or len(runs) == MAX_RUNS:
            return runs, result
        del result  # two results alive at once would inflate the peak


def _cpu_seconds_of_others() -> float:
    """A running total for the rest of the machine, which only Linux reports."""
    if sys.platform != "linux":
        return 0.0
    user, nice, system = map(int, Path("/proc/stat").read_text().split()[1:4])
    return (user + nice + system) / os.sysconf("SC_CLK_TCK") - time.process_time()


def _peak_bytes() -> int | None:
    if sys.platform == "win32":
        return None
    if sys.platform == "linux":  # there, ru_maxrss starts from the parent's peak
        return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


if __name__ == "__main__":
    specification, seconds, output = sys.argv[1:]
    measurement = run_job(Job(**json.loads(specification)), float(seconds))
    Path(output).write_text(json.dumps(asdict(measurement)))
