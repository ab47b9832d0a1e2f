"""Recognising held-out rows: without metadata routing, a scorer sees only their X and y."""

from collections.abc import Iterator
from hashlib import blake2b
from typing import Any

import numpy as np
from scipy import sparse

from uvdro._inputs import is_pandas
from uvdro._migrations import Upgraded
from uvdro._utils.messages import InputError
from uvdro._utils.typing import FloatArray, IndexArray
from uvdro._utils.validation import as_canonical_csr, check_length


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
    check_length(len(columns[1]), "y", len(columns[0]))
    # One digest of it all: an id cannot be tried against it without the whole row.
    return [blake2b(b"".join(row), digest_size=16).digest() for row in zip(*columns, strict=True)]


class RowFinder(Upgraded):
    """Finds rows of (X, y) again by their values and their pandas index, if they have one.

    Rows that look alike have equal losses, but their `codes`, which number the distinct values of
    the argument `name`, may differ. The weight of those held out is then spread over them all.
    """

    def __init__(self, X: Any, y: Any, codes: IndexArray, name: str) -> None:
        fingerprints = _fingerprints(X, y)
        check_length(len(codes), name, len(fingerprints))
        self._name = name
        self._rows: dict[bytes, int] = {}
        self._first_twin = np.array(
            [self._rows.setdefault(key, row) for row, key in enumerate(fingerprints)], np.int64
        )
        self._is_ambiguous = np.isin(
            self._first_twin, self._first_twin[codes != codes[self._first_twin]]
        )

    def find(self, X: Any, y: Any, shares: FloatArray) -> tuple[IndexArray, IndexArray, FloatArray]:
        """Held-out rows, the stored rows whose metadata they take, and each such pair's weight."""
        rows = np.array([self._rows.get(key, -1) for key in _fingerprints(X, y)], np.int64)
        if (rows < 0).any():
            raise InputError(
                f"{np.sum(rows < 0)} of the {len(rows)} rows to score are not among those that the "
                "scorer was made with. Give it the very X and y that the search gets, with the "
                "same types and index. To score other rows, pass their annotations or groups in "
                "the call."
            )
        is_vague = self._is_ambiguous[rows]
        sure, vague = np.flatnonzero(~is_vague), np.flatnonzero(is_vague)
        stand_in = np.full(len(self._first_twin), -1)
        stand_in[rows[vague]] = vague
        if (shares[vague] != shares[stand_in[rows[vague]]]).any():
            raise InputError(
                f"Some rows have the same X and y but different {self._name} and weights, so the "
                "scorer cannot tell which weight goes with which. Give y a unique index, with "
                "y = pandas.Series(numpy.asarray(y)) both here and in the search. Or enable "
                f"metadata routing, make the scorer without data, and pass {self._name} to fit."
            )
        twins = np.flatnonzero(stand_in[self._first_twin] >= 0)
        first = self._first_twin[twins]
        spread = np.bincount(rows, shares)[first] / np.bincount(self._first_twin)[first]
        return (
            np.concatenate([sure, stand_in[first]]),
            np.concatenate([rows[sure], twins]),
            np.concatenate([shares[sure], spread]),
        )
