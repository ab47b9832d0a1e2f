"""One run of an experiment: its options, and sweeps that survive an interruption."""

import json
import os
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, TypeAlias

import joblib
from tqdm.auto import tqdm

from uvdro._utils.atomic import write_atomically
from uvdro._version import __version__

Size: TypeAlias = Literal["quick", "default", "full"]
Record: TypeAlias = dict[str, Any]  # plain JSON values


@dataclass(slots=True, kw_only=True)
class Run:
    size: Size
    n_seeds: int
    checkpoints: Path
    data_home: Path | None = None
    n_jobs: int | None = None
    shows_progress: bool = False
    n_resumed: int = field(default=0, init=False)
    _seconds: dict[Path, float] = field(default_factory=dict, init=False)

    @property
    def n_tasks(self) -> int:
        return len(self._seconds)

    @property
    def cpu_seconds(self) -> float:
        """What the tasks so far cost, whichever run paid for them."""
        return sum(self._seconds.values())

    @property
    def uses_stand_ins(self) -> bool:
        """A quick run prefers bundled data to a download."""
        return self.size == "quick" and not (self.data_home or os.environ.get("UVDRO_DATA"))

    def sweep(
        self, title: str, function: Callable[..., Record], data: Any, tasks: Sequence[Record]
    ) -> list[Record]:
        """Return ``function(data, **task)`` for each task, computing only what is not on disk.

        A checkpoint is named after the version, the function, the task and every field of `data`,
        which is a dataclass. So a run never picks up results that answer another question.
        """
        self.checkpoints.mkdir(parents=True, exist_ok=True)
        context = [__version__, function.__name__, [joblib.hash(v) for v in vars(data).values()]]
        paths = [
            self.checkpoints / f"{joblib.hash(json.dumps([context, task], sort_keys=True))}.json"
            for task in tasks
        ]
        task_at = dict(zip(paths, tasks, strict=True))
        done = {path: record for path in task_at if (record := _read(path)) is not None}
        self.n_resumed += len(done.keys() - self._seconds.keys())

        waiting = [path for path in task_at if path not in done]
        if waiting:
            finished = joblib.Parallel(self.n_jobs, return_as="generator_unordered")(
                joblib.delayed(_compute)(function, data, task_at[path], path) for path in waiting
            )
            hidden = not self.shows_progress
            done.update(tqdm(finished, title, len(task_at), initial=len(done), disable=hidden))
        self._seconds |= {path: record["cpu_seconds"] for path, record in done.items()}
        return [done[path] for path in paths]


def _compute(
    function: Callable[..., Record], data: Any, task: Record, path: Path
) -> tuple[Path, Record]:
    start = time.process_time()
    text = json.dumps({**function(data, **task), "cpu_seconds": time.process_time() - start})
    write_atomically(path, text)
    return path, json.loads(text)  # exactly what a resumed run would read


def _read(path: Path) -> Record | None:
    """A checkpoint, or None if it is missing or damaged."""
    try:
        record = json.loads(path.read_bytes())
    except (FileNotFoundError, ValueError):
        return None
    return record if isinstance(record, dict) and "cpu_seconds" in record else None
