"""Putting subpopulations into words, and suggesting some when the notes name none."""

import numpy as np

from uvdro._shift.evidence import Evidence
from uvdro._utils.typing import FloatArray

_MIN_ROWS_A_WORD = 5  # a rarer word could identify a row
_N_WORDS, _MIN_SCORE, _MIN_LIFT = 5, 3.0, 1.5
_N_CANDIDATES, _SHARE_RANGE, _MAX_OVERLAP = 5, (0.02, 0.4), 0.5


def typical_words(evidence: Evidence, memberships: FloatArray) -> tuple[tuple[str, ...], ...]:
    """For each cell, the words that its notes use most clearly more often than all notes do."""
    has_words = np.diff(evidence.words.indptr) > 0
    counts, n_notes = evidence.words.sum(axis=0), max(int(has_words.sum()), 1)
    expected = np.outer(counts / n_notes, has_words @ memberships)
    found = evidence.words.T @ memberships
    scores = (found - expected) / np.sqrt(np.maximum(expected, 1))
    scores[(found < _MIN_ROWS_A_WORD) | (found < _MIN_LIFT * expected)] = 0
    best = np.argsort(-scores, axis=0, kind="stable")[:_N_WORDS]
    return tuple(
        tuple(evidence.vocabulary[word] for word in words if scores[word, cell] >= _MIN_SCORE)
        for cell, words in enumerate(best.T)
    )


def hard_words(evidence: Evidence, losses: FloatArray) -> tuple[list[str], FloatArray]:
    """The words whose rows are most clearly harder than the rest, and a column of those rows."""
    has_words = np.diff(evidence.words.indptr) > 0
    counts = evidence.words.sum(axis=0)
    low, high = np.multiply(_SHARE_RANGE, has_words.sum())
    common = np.flatnonzero((counts >= max(low, _MIN_ROWS_A_WORD)) & (counts <= high))
    names: list[str] = []
    columns = np.empty((len(losses), 0))
    if not common.size:
        return names, columns
    words, hardness = evidence.words[:, common].tocsc(), np.sqrt(losses)
    scores = (hardness - hardness[has_words].mean()) @ words / np.sqrt(counts[common])
    for k in np.argsort(-scores, kind="stable"):
        if scores[k] <= 0 or len(names) == _N_CANDIDATES:
            break
        rows = words[:, [k]].toarray()
        if np.max(rows.T @ columns, initial=0) <= _MAX_OVERLAP * rows.sum():
            names.append(f'notes with "{evidence.vocabulary[common[k]]}"')
            columns = np.hstack([columns, rows])
    return names, columns
