"""Putting subpopulations into words, and suggesting some when the notes name none."""

import numpy as np

from uvdro._diagnose import failing_groups
from uvdro._held_out import HeldOut
from uvdro._inputs.words import MIN_SHARED_ROWS
from uvdro._shift.evidence import Evidence
from uvdro._utils.typing import FloatArray

_N_WORDS, _MIN_SCORE, _MIN_LIFT = 5, 3.0, 1.5


def typical_words(evidence: Evidence, memberships: FloatArray) -> tuple[tuple[str, ...], ...]:
    """For each group, the words that its notes use most clearly more often than all notes do."""
    has_words = np.diff(evidence.words.indptr) > 0
    counts, n_notes = evidence.words.sum(axis=0), max(int(has_words.sum()), 1)
    expected = np.outer(counts / n_notes, has_words @ memberships)
    found = evidence.words.T @ memberships
    scores = (found - expected) / np.sqrt(np.maximum(expected, 1))
    scores[(found < MIN_SHARED_ROWS) | (found < _MIN_LIFT * expected)] = 0
    best = np.argsort(-scores, axis=0, kind="stable")[:_N_WORDS]
    return tuple(
        tuple(evidence.vocabulary[word] for word in words if scores[word, k] >= _MIN_SCORE)
        for k, words in enumerate(best.T)
    )


def list_candidates(
    evidence: Evidence, held_out: HeldOut, rng: np.random.Generator
) -> tuple[tuple[str, ...], FloatArray]:
    """The groups in the annotations on which the plain model fails, and a column of their rows."""
    positions = held_out.rows.positions
    found = failing_groups(held_out, *evidence.source, rng) if evidence.readings else []
    found = [finding for finding in found if finding.kind != "unsure"]
    columns = [np.empty((len(positions), 0)), *(finding.rows[positions] for finding in found)]
    return tuple(finding.name for finding in found), np.column_stack(columns)
