"""Remembers embeddings from one fit to the next, so that a search embeds each note once.

A search clones its estimator, and with it the embedder, for every fit. So the cache belongs to the
process, and knows an embedder by its state and not by its address.
"""

import dis
import hashlib
import inspect
import pickle
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from types import FunctionType, SimpleNamespace
from typing import Any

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
    # An embedder that knew no word of a batch cannot have shown its width.
    if table.shape[1] != rows.shape[1]:
        if not abs(table).sum():
            table = np.zeros((table.shape[0], rows.shape[1]))
        elif not abs(rows).sum():
            rows = np.zeros((rows.shape[0], table.shape[1]))
        else:
            raise ValueError(
                f"embedder returned vectors of length {rows.shape[1]} after ones of length "
                f"{table.shape[1]}. A function must give a note the same vector in every call. If "
                "it learns from the notes, pass the unfitted transformer itself."
            )
    if sparse.issparse(table) or sparse.issparse(rows):
        return sparse.vstack([sparse.csr_array(table), sparse.csr_array(rows)], format="csr")
    return np.vstack([table, rows])


@dataclass(frozen=True, slots=True)
class _Fingerprint:
    digest: bytes
    # The digest covers these objects by address, which stays theirs only while they live.
    pinned: list[object] = field(compare=False)


class _StatePickler(pickle.Pickler):
    """Writes data by value and code by identity: pickle's names miss a redefined function."""

    def __init__(self, write: Callable[[bytes], None], pinned: list[object]) -> None:
        super().__init__(SimpleNamespace(write=write), protocol=4)
        self._pinned = pinned

    def persistent_id(self, obj: Any) -> Any:
        if isinstance(obj, type):
            referents: list[object] = [obj]
        elif isinstance(obj, FunctionType):
            scope = inspect.getclosurevars(obj)
            names = {**scope.globals, **scope.nonlocals}
            rebound = _assigned_names(obj)
            referents = [obj, *(names[name] for name in sorted(names.keys() - rebound))]
        elif type(obj).__module__.startswith("torch") and hasattr(obj, "detach"):
            return obj.detach().cpu().double().numpy()  # a tensor pickles its address
        else:
            return None
        self._pinned.extend(referents)
        return str([id(referent) for referent in referents])


def _assigned_names(function: FunctionType) -> set[str]:
    """The outer names that a function sets itself: its counters and lazily loaded models."""
    steps = dis.get_instructions(function)
    return {step.argval for step in steps if step.opname in ("STORE_GLOBAL", "STORE_DEREF")}


def fingerprint(embedder: object) -> Hashable:
    """Return a key that copies of `embedder` share, and that changes with its state."""
    digest = hashlib.sha256()
    pinned: list[object] = []
    try:
        _StatePickler(digest.update, pinned).dump(embedder)
    except Exception:  # What cannot be pickled cannot be cloned, so its address will do.
        return _Fingerprint(str(id(embedder)).encode(), [embedder])
    return _Fingerprint(digest.digest(), pinned)
