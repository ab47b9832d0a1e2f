"""Splits notes into words, in any script."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import chain

import numpy as np
from scipy import sparse

from uvdro._annotations.embedders import fold_case
from uvdro._utils.labels import positions
from uvdro._utils.typing import Matrix

# Kana and Han, which are written without spaces.
_UNSPACED = re.compile("([\u3040-\u30ff\u3400-\u9fff]+)")


def split_words(note: str) -> list[str]:
    """Return the words of a note; Chinese and Japanese give pairs of characters."""
    # The regular expression \w would break words at the vowel signs of Indic scripts.
    text = "".join(character if _is_in_word(character) else " " for character in fold_case(note))
    words = []
    for k, run in enumerate(_UNSPACED.split(text)):
        if k % 2:
            words += [run[i : i + 2] for i in range(max(len(run) - 1, 1))]
        else:
            words += [word.strip("'") for word in run.split() if word.strip("'")]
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


@cache
def _is_in_word(character: str) -> bool:
    category = unicodedata.category(character)
    return category[0] in "LMN" or category == "So" or character == "'"
