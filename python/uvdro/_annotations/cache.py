"""Remembers embeddings from one fit to the next, so that a search embeds each note once.

A search clones its estimator for every fit, so the cache belongs to the process. It serves only
embedders that have a name: a function or a transformer may have changed since it was last called.
"""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable

import numpy as np
from scipy import sparse

from uvdro._utils.labels import positions
from uvdro._utils.typing import Matrix


class EmbeddingCache:
    """The embedded strings of the most recently used embedders, within a memory budget."""

    def __init__(self, *, max_embedders: int = 16, max_bytes: int = 2**29) -> None:
        self._max_embedders = max_embedders
        self._max_bytes = max_bytes
        self._tables: OrderedDict[Hashable, tuple[list[str], Matrix]] = OrderedDict()
        self._lock = threading.Lock()

    def rows(
        self, key: Hashable, strings: list[str], compute: Callable[[list[str]], Matrix]
    ) -> Matrix:
        """Return a row for each string, calling `compute` on those not yet seen under `key`."""
        with self._lock:
            known, table = self._tables.get(key, ([], None))
        if new := sorted(set(strings).difference(known)):
            known, table = known + new, _append(table, compute(new))
        rows = table[positions(strings, known)]
        if _size(table) > self._max_bytes:
            known, table = list(strings), rows.copy()
        with self._lock:
            self._tables[key] = known, table
            self._tables.move_to_end(key)
            while len(self._tables) > self._max_embedders or self._total() > self._max_bytes:
                self._tables.popitem(last=False)
        return rows

    def _total(self) -> int:
        return sum(_size(table) for _, table in self._tables.values())


EMBEDDINGS = EmbeddingCache()


def _size(table: Matrix) -> int:
    return int(table.data.nbytes + table.indices.nbytes if sparse.issparse(table) else table.nbytes)


def _append(table: Matrix | None, rows: Matrix) -> Matrix:
    if table is None:
        return rows
    return sparse.vstack([table, rows]) if sparse.issparse(rows) else np.vstack([table, rows])
