"""Recognising held-out rows: without metadata routing, a scorer sees only their X and y."""

from collections.abc import Iterator
from hashlib import blake2b
from typing import Any

import numpy as np
from scipy import sparse

from uvdro._pandas import is_pandas
from uvdro._typing import IndexArray
from uvdro._validation import as_canonical_csr


def _contents(data: Any) -> Iterator[bytes]:
    if sparse.issparse(data):
        matrix = as_canonical_csr(data, "X")
        for row in map(slice, matrix.indptr[:-1], matrix.indptr[1:]):
            yield matrix.indices[row].astype(np.int64).tobytes() + matrix.data[row].tobytes()
        return
    # A list's dtype would depend on which of its rows were held out.
    array = np.asarray(data, dtype=None if hasattr(data, "shape") else object)
    for row in array.reshape(len(array), -1):
        yield row.tobytes() if array.dtype.kind in "biuf" else repr(row.tolist()).encode()


def _fingerprints(X: Any, y: Any) -> list[bytes]:
    parts = [X, y, *(data.index for data in (X, y) if is_pandas(data))]
    columns = [[blake2b(row, digest_size=12).digest() for row in _contents(p)] for p in parts]
    if len(columns[0]) != len(columns[1]):
        raise ValueError(
            f"X has {len(columns[0])} rows, but y has {len(columns[1])}. Pass one target a row."
        )
    return [b"".join(row) for row in zip(*columns, strict=True)]


class RowFinder:
    """Finds rows of (X, y) again by their values and their pandas index, if they have one.

    Rows that look alike may stand in for each other only if their `codes`, which number the
    distinct values of the argument `name`, are equal.
    """

    def __init__(self, X: Any, y: Any, codes: IndexArray, name: str) -> None:
        fingerprints = _fingerprints(X, y)
        if len(codes) != len(fingerprints):
            raise ValueError(
                f"{name} has {len(codes)} rows, but X has {len(fingerprints)}. Give one entry for "
                "each row, in the same order."
            )
        self._positions: dict[bytes, int] = {}
        for row, fingerprint in enumerate(fingerprints):
            twin = self._positions.setdefault(fingerprint, row)
            if codes[twin] != codes[row]:
                raise ValueError(
                    f"Rows {twin} and {row} have the same X and y but different {name}, so the "
                    "scorer cannot tell which of them is held out. Give y a unique index, with "
                    "y = pandas.Series(numpy.asarray(y)) both here and in the search. Or enable "
                    f"metadata routing, make the scorer without data, and pass {name} to fit."
                )

    def find(self, X: Any, y: Any) -> IndexArray:
        rows = np.array([self._positions.get(key, -1) for key in _fingerprints(X, y)], np.int64)
        if (rows < 0).any():
            raise ValueError(
                f"{np.sum(rows < 0)} of the {len(rows)} rows to score are not among those that the "
                "scorer was made with. Give it the very X and y that the search gets, with the "
                "same types and index. To score other rows, pass their annotations or groups in "
                "the call."
            )
        return rows
