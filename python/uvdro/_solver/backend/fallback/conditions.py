"""The conditions that best narrow each group, as `cpp/search/conditions.hpp` sets out."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from uvdro._solver.backend.fallback.runtime import kernel, read_only, run_tasks
from uvdro._utils.typing import FloatArray, IndexArray


@kernel()
def _add_rows(
    bins: NDArray[Any],
    term_starts: IndexArray,
    terms: NDArray[Any],
    tallies: IndexArray,
    parent: IndexArray,
    histogram: IndexArray,
) -> None:
    for i in parent:
        for own in (bins[i], terms[term_starts[i] : term_starts[i + 1]]):
            for place in own:
                if 0 <= place < len(histogram):
                    for k in range(4):
                        histogram[place, k] += tallies[i, k]


def best_conditions(
    bins: NDArray[Any],
    term_starts: IndexArray,
    terms: NDArray[Any],
    tallies: IndexArray,
    conditions: IndexArray,
    parents: Sequence[IndexArray],
    settings: tuple[int, int, int, float],
    keep: int,
    n_threads: int,
) -> tuple[IndexArray, FloatArray]:
    rows = read_only(bins, np.int32), read_only(term_starts, np.int64), read_only(terms, np.int32)
    tallies, (first, stop, family) = read_only(tallies, np.int64), conditions.T
    min_count, max_count, total, skew = settings
    chosen = np.full((len(parents), keep), -1, dtype=np.int64)
    scores = np.full(chosen.shape, -np.inf)

    def narrow(p: int) -> Iterator[None]:
        below = np.zeros((stop.max(initial=0) + 1, 4), dtype=np.int64)
        _add_rows(*rows, tallies, read_only(parents[p], np.int64), below[1:])
        below = below.cumsum(axis=0)
        count, variance, *_ = sums = (below[stop] - below[first]).T
        most = min(max_count, tallies[parents[p], 0].sum() - 1)
        is_allowed = (min_count <= count) & (count <= most) & (variance > 0) & (variance < total)
        count, variance, hardness, lean = sums[:, is_allowed].astype(np.float64)
        hard, spread = hardness * np.abs(hardness), variance * (1 - variance / total)
        u = skew * np.maximum(hardness, 0) / np.sqrt(variance * count)
        bennett = 2 * ((1 + u) * np.log(1 + np.abs(u)) - u) / np.maximum(u * u, 1e-4)
        score = (
            np.where(u > 0.01, bennett, 1)
            * (hard + np.minimum(lean * lean, 4 * np.maximum(hard, 0)))
            / spread
        )
        order = np.argsort(-score, kind="stable")
        best = order[np.sort(np.unique(family[is_allowed][order], return_index=True)[1])[:keep]]
        chosen[p, : len(best)] = np.flatnonzero(is_allowed)[best]
        scores[p, : len(best)] = score[best]
        yield

    run_tasks(range(len(parents)), n_threads, lambda: narrow)
    return chosen, scores
