"""Splits notes into words, in any script."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import chain

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer

from uvdro._utils.labels import positions
from uvdro._utils.typing import FloatArray, Matrix

MIN_SHARED_ROWS = 5  # a word or a label that fewer rows use is never stored or shown
_N_TYPICAL, _MIN_Z, _MIN_LIFT = 5, 3.0, 1.5

# Kana and Han, which are written without spaces.
_UNSPACED = re.compile("([\u3040-\u30ff\u3400-\u9fff]+)")


class _Blanking(dict[int, str]):
    """A table for `str.translate` that turns whatever is not part of a word into a space.

    The regular expression \\w would break words at the vowel signs of Indic scripts.
    """

    def __missing__(self, code: int) -> str:
        character = chr(code)
        category = unicodedata.category(character)
        is_in_word = category[0] in "LMN" or category == "So" or character == "'"
        return self.setdefault(code, character if is_in_word else " ")


_BLANKING = _Blanking()


def fold_case(text: str) -> str:
    """Remove the differences of case and of Unicode form."""
    text = text.encode(errors="replace").decode()  # a lone surrogate cannot be hashed
    return unicodedata.normalize("NFKC", text).casefold()


def split_words(note: str) -> list[str]:
    """Return the words of a note; Chinese and Japanese give pairs of characters."""
    if note.isascii() and "'" not in note:
        return note.lower().translate(_BLANKING).split()
    words = []
    for k, run in enumerate(_UNSPACED.split(fold_case(note).translate(_BLANKING))):
        if k % 2:
            words += [run[i : i + 2] for i in range(max(len(run) - 1, 1))]
        elif "'" in run:
            words += filter(None, (word.strip("'") for word in run.split()))
        else:
            words += run.split()
    return words


def word_presence(notes: Sequence[Iterable[str]]) -> tuple[list[str], Matrix]:
    """Return the vocabulary, and a 0/1 matrix of the words that each row's notes use."""
    words_of = cache(split_words)
    rows = [set(chain.from_iterable(map(words_of, row))) for row in notes]
    vocabulary = sorted(set(chain.from_iterable(rows)))
    columns = positions(chain.from_iterable(rows), vocabulary)
    starts = np.cumsum([0, *map(len, rows)])
    presence = sparse.csr_array(
        (np.ones(len(columns)), columns, starts), shape=(len(rows), len(vocabulary))
    )
    presence.sort_indices()
    return vocabulary, presence


def weighted_words(presence: Matrix) -> Matrix:
    """TF-IDF over the words that two or more rows share."""
    shared = presence[:, presence.sum(axis=0) > 1]
    return sparse.csr_array(TfidfTransformer().fit_transform(shared)) if shared.nnz else shared


def typical_words(
    presence: Matrix, vocabulary: Sequence[str], memberships: FloatArray
) -> tuple[tuple[str, ...], ...]:
    """For each group, the words that its notes use most clearly more often than all notes do."""
    has_words = np.diff(presence.indptr) > 0
    rates = presence.sum(axis=0) / max(int(has_words.sum()), 1)
    found, expected = presence.T @ memberships, np.outer(rates, has_words @ memberships)
    scores = (found - expected) / np.sqrt(np.maximum(expected, 1))
    scores[(found < MIN_SHARED_ROWS) | (found < _MIN_LIFT * expected)] = 0
    best = np.argsort(-scores, axis=0, kind="stable")[:_N_TYPICAL]
    return tuple(
        tuple(vocabulary[word] for word in words if scores[word, k] >= _MIN_Z)
        for k, words in enumerate(best.T)
    )
