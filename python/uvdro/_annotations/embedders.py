"""Turns strings into unit vectors with the default embedder or the user's."""

import os
import re
from collections.abc import Callable
from functools import lru_cache, partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import HashingVectorizer, TfidfTransformer
from sklearn.preprocessing import normalize
from sklearn.utils.validation import check_is_fitted

from uvdro._annotations.cache import EMBEDDINGS
from uvdro._inputs.words import fold_case
from uvdro._utils.labels import factorize, positions
from uvdro._utils.messages import InputError, arg
from uvdro._utils.optional import require
from uvdro._utils.parallel import progress_bar
from uvdro._utils.typing import IndexArray, Matrix

NGRAM_RANGE = (2, 4)  # from 2, because most Chinese words have two characters
_NOTES_A_STEP = 256  # of the progress bar
_ENDS = [re.compile(end) for end in (r"[.!?]\s|[\n\u3002]", r"\s", ".")]


def check_embedder(embedder: Any) -> None:
    """Raise unless `embedder` is of a kind that `embed` can use."""
    usable = (
        embedder is None
        or isinstance(embedder, str | os.PathLike)
        or callable(embedder)
        or hasattr(embedder, "transform")
        or hasattr(embedder, "encode")
    )
    if not usable or isinstance(embedder, type) or (isinstance(embedder, str) and not embedder):
        raise InputError(
            f"{arg.embedder:{repr(embedder)}} cannot embed text. Give the name or folder of a "
            "sentence-transformers model or, in Python, a transformer instance or a function from "
            "a list of strings to an array with a row for each."
        )


def embed(strings: list[str], embedder: Any, corpus: list[str] | None = None) -> Matrix:
    """Return a unit row for each distinct string, or a zero row if the embedder has none.

    An embedder that learns from the notes sees only those in `corpus`, which defaults to all.
    """
    corpus = corpus or strings
    if embedder is None:
        return _tfidf(
            EMBEDDINGS.rows("n-grams", strings, _count_ngrams), positions(corpus, strings)
        )

    if isinstance(embedder, str | os.PathLike):
        name = _locate_model(os.fspath(embedder))
        return EMBEDDINGS.rows(name, strings, lambda new: _encode(_load(name), new))
    if _needs_fit(embedder):
        return _unit_rows(partial(_fit_transform, embedder, corpus), strings)
    function = getattr(embedder, "encode", None) or getattr(embedder, "transform", embedder)
    return _read_whole(getattr(function, "__self__", embedder), function, strings)


def _count_ngrams(strings: list[str]) -> Matrix:
    # Hashing needs no vocabulary, so a string's counts serve every fold of a search.
    vectorizer = HashingVectorizer(
        analyzer="char_wb",
        ngram_range=NGRAM_RANGE,
        preprocessor=fold_case,
        n_features=2**30,
        alternate_sign=False,
        norm=None,
    )
    return sparse.csr_array(vectorizer.transform(strings))


def _tfidf(counts: Matrix, corpus: IndexArray) -> Matrix:
    seen, columns = np.unique(counts.indices, return_inverse=True)
    compact = sparse.csr_array(
        (counts.data, columns, counts.indptr), shape=(counts.shape[0], max(len(seen), 1))
    )
    weighting = TfidfTransformer(sublinear_tf=True).fit(compact[corpus])
    return sparse.csr_array(weighting.transform(compact))


def _locate_model(name: str) -> tuple[str, int]:
    """Return the model's name or absolute folder, and when that folder last changed."""
    folder = Path(name).expanduser()
    if not folder.is_dir():
        return name, 0
    changed = max((file.stat().st_mtime_ns for file in folder.rglob("*")), default=0)
    return str(folder.resolve()), changed


@lru_cache(maxsize=1)
def _load(model: tuple[str, int]) -> Any:
    name = model[0]
    library = require("sentence_transformers", extra="embeddings", purpose=f"The embedder {name!r}")
    try:
        return library.SentenceTransformer(name)
    except (OSError, ValueError) as error:
        raise InputError(
            f"{arg.embedder:{name!r}} could not be loaded as a sentence-transformers model. Check "
            f"the name or folder. Cause: {error}"
        ) from error


def _encode(model: Any, strings: list[str]) -> Matrix:
    by_length = sorted(strings, key=len)  # a batch is padded to its longest note
    parts = []
    with progress_bar("Embedding notes", len(strings)) as bar:
        for start in range(0, len(strings), _NOTES_A_STEP):
            step = by_length[start : start + _NOTES_A_STEP]
            parts.append(_read_whole(model, partial(model.encode, show_progress_bar=False), step))
            bar.update(len(step))
    return np.vstack(parts)[positions(strings, by_length)]


def _read_whole(model: Any, function: Callable[[list[str]], Any], strings: list[str]) -> Matrix:
    """Embed a note that a sentence model would cut short as the mean of its pieces."""
    limit = getattr(model, "max_seq_length", None)
    if not limit or not callable(getattr(model, "tokenizer", None)):
        return _unit_rows(function, strings)
    prompt = getattr(model, "prompts", {}).get(getattr(model, "default_prompt_name", None)) or ""

    def fits(text: str) -> bool:
        if len((prompt + text).encode(errors="replace")) <= limit - 4:
            return True  # a token is at least a byte, and the model adds a few of its own
        return bool(len(model.tokenizer([prompt + text], verbose=False)["input_ids"][0]) <= limit)

    pieces = [_halve_until(fits, string) for string in strings]
    distinct, places = factorize(list(chain.from_iterable(pieces)))
    lengths = np.array([float(len(piece)) for piece in distinct])[places]
    pooling = sparse.csr_array((lengths, places, np.cumsum([0, *map(len, pieces)])))
    return normalize(pooling @ _unit_rows(function, distinct))


def _halve_until(fits: Callable[[str], bool], text: str) -> list[str]:
    """Cut near the middle: after a sentence if one ends there, or else after a word."""
    if fits(text):
        return [text]
    if len(text) < 2:
        raise InputError(
            f"The prompt of {arg.embedder} takes all the tokens that it reads, and would truncate "
            "every note. Shorten the prompt, or raise the model's max_seq_length."
        )
    middle = (len(text) // 3, 2 * len(text) // 3)
    cuts = next(filter(None, ([m.end() for m in end.finditer(text, *middle)] for end in _ENDS)))
    cut = cuts[len(cuts) // 2]
    return _halve_until(fits, text[:cut]) + _halve_until(fits, text[cut:])


def _needs_fit(embedder: Any) -> bool:
    if not (hasattr(embedder, "fit") and hasattr(embedder, "transform")):
        return False
    if not isinstance(embedder, BaseEstimator):
        return not any(name.endswith("_") for name in getattr(embedder, "__dict__", ()))
    try:
        check_is_fitted(embedder)
    except NotFittedError:
        return True
    return False


def _fit_transform(transformer: Any, corpus: list[str], strings: list[str]) -> Any:
    transformer = clone(transformer, safe=False)
    if strings == corpus and hasattr(transformer, "fit_transform"):
        return transformer.fit_transform(strings)
    transformer.fit(corpus)
    return transformer.transform(strings)


def _unit_rows(function: Callable[[list[str]], Any], strings: list[str]) -> Matrix:
    """Call a user's embedder, check what it returns, and scale the rows to unit length."""
    output = function(list(strings))
    if hasattr(output, "detach"):  # a PyTorch tensor
        output = output.detach().cpu().double()
    contract = (
        "It is called with a list of strings and must return one vector for each. Wrap a function "
        "of one string as: lambda notes: [function(note) for note in notes]."
    )
    try:
        if sparse.issparse(output):
            vectors = sparse.csr_array(output, dtype=np.float64, copy=True)
        else:
            vectors = _stack(output) if isinstance(output, list) else np.asarray(output)
            vectors = vectors.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{arg.embedder} did not return a matrix ({error}). {contract}") from error
    if vectors.ndim != 2 or vectors.shape[0] != len(strings) or vectors.shape[1] == 0:
        raise InputError(
            f"embedder returned shape {vectors.shape} for {len(strings)} strings. {contract}"
        )

    # Averaging word vectors gives NaN for a note with no known word.
    if sparse.issparse(vectors):
        vectors.sum_duplicates()
        rows = vectors.tocoo().row
        vectors.data[np.isin(rows, rows[~np.isfinite(vectors.data)])] = 0
    else:
        vectors[~np.isfinite(vectors).all(axis=1)] = 0
    return normalize(normalize(vectors, norm="max"))


def _stack(vectors: list[Any]) -> Any:
    """Stack a list of vectors in which None or a lone NaN stands for an unknown note."""
    unknown = [row is None or (np.ndim(row) == 0 and row != row) for row in vectors]
    width = next((np.size(row) for row, no in zip(vectors, unknown, strict=True) if not no), 1)
    return np.array(
        [np.zeros(width) if no else row for row, no in zip(vectors, unknown, strict=True)]
    )
