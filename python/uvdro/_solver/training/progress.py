"""The history of a fit, and its progress bar."""

import time
from typing import Any

import numpy as np

from uvdro._utils.typing import FloatArray


class Progress:
    def __init__(self, *, verbose: bool, total: int | None = None) -> None:
        self._start = time.perf_counter()
        self._records: list[tuple[float, float, float, float]] = []
        self._bar: Any = None
        if verbose:
            from tqdm.auto import tqdm

            self._bar = tqdm(desc="UV-DRO", total=total, unit=" steps")

    def record(self, iteration: int, objective: float, gap: float) -> None:
        self._records.append((iteration, objective, gap, time.perf_counter() - self._start))
        if self._bar is not None:
            self._bar.set_postfix(objective=f"{objective:.6g}", gap=f"{gap:.1e}", refresh=False)
            self._bar.update(iteration - self._bar.n)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()

    def history(self) -> dict[str, FloatArray]:
        names = ["iteration", "objective", "duality_gap", "seconds"]
        return dict(zip(names, np.array(self._records).T, strict=True))
