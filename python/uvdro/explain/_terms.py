"""The words and categories that describe the worst case, or a known group."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.utils import check_array

from uvdro._annotations import EncodedAnnotations, Variable
from uvdro._annotations.notes import Notes, read_notes
from uvdro._estimators.fitted import fitted_model, relative_weights, training_index
from uvdro._inputs.columns import split_columns
from uvdro._inputs.words import word_presence
from uvdro._utils.labels import label_codes, read_groups
from uvdro._utils.optional import require
from uvdro._utils.pandas import warn_if_reordered
from uvdro._utils.typing import Matrix
from uvdro._utils.validation import check_count

_UNANNOTATED = "(no annotation)"


def overrepresented(model: Any, *, top: int | None = 10, min_count: int = 5) -> Any:
    """Find the words and categories that are more common in the worst case than in the data.

    Parameters
    ----------
    model : fitted UV-DRO estimator, or a pipeline or search that ends in one
        It must have been given text or categorical annotations.
    top : int or None, default=10
        Largest number of terms to return; None returns all that are over-represented.
    min_count : int, default=5
        Leave out terms that fewer rows have.

    Returns
    -------
    DataFrame
        For each ``variable`` and ``term``: the ``count`` of rows that have it, their ``share`` of
        the data, their ``worst_case_share``, and the ``ratio`` of the two. Terms are ordered by
        their correlation with the weights, which favours neither rare words nor filler. Rows
        without an annotation appear as the term "(no annotation)".
    """
    model = fitted_model(model)
    if top is not None:
        check_count(top, "top")
    check_count(min_count, "min_count")
    pandas = require("pandas", extra="pandas", purpose="overrepresented")
    variables = [v for v in model.annotation_variables_ if v.kind in ("text", "categorical")]
    if not variables:
        raise ValueError(
            "model was fitted without text or categorical annotations, so it has no terms to "
            "count. Use worst_case_rows(model) to see the rows themselves."
        )

    shares = model.training_weights_
    tables = []
    for variable in variables:
        terms, presence = _term_presence(variable)
        columns = {
            "variable": variable.name,
            "term": pandas.Series(terms, dtype=object),
            "count": ((shares > 0) @ presence).astype(np.int64),
            "share": shares @ presence,
            "worst_case_share": (shares * relative_weights(model)) @ presence,
        }
        tables.append(pandas.DataFrame(columns))
    table = pandas.concat(tables, ignore_index=True)
    table = table[(table["count"] >= min_count) & (table.worst_case_share > table.share + 1e-6)]
    strength = (table.worst_case_share - table.share) / np.sqrt(table.share * (1 - table.share))
    table = table.assign(ratio=table.worst_case_share / table.share)
    return table.iloc[np.argsort(-strength.to_numpy(), kind="stable")[:top]].reset_index(drop=True)


def predictive_words(
    notes: Any, groups: Any, *, X: Any = None, top: int | None = 10, min_count: int = 5
) -> Any:
    """Find the words that predict a known group, as in the paper's table of unigrams.

    A logistic regression with scikit-learn's default penalty predicts the group from the words
    that each row's notes use.

    Parameters
    ----------
    notes : fitted UV-DRO estimator, or notes in any form that `fit` takes
    groups : array-like of shape (n_rows,)
        The group of each row, such as a location. Rows whose group is missing are left out.
    X : array-like of shape (n_rows, n_features), optional
        Features to adjust for, so that a word counts only for what it adds to them. They share
        the words' penalty, so give them on a scale near 1.
    top : int or None, default=10
        Largest number of words for each group; None returns all that point to it.
    min_count : int, default=5
        Leave out words that fewer rows use.

    Returns
    -------
    DataFrame
        For each ``group`` and ``word``: its positive ``coefficient`` in the log-odds, largest
        first, and the ``count`` of rows that use it.
    """
    if top is not None:
        check_count(top, "top")
    check_count(min_count, "min_count")
    pandas = require("pandas", extra="pandas", purpose="predictive_words")
    vocabulary, presence = word_presence(_notes_of(notes))
    warn_if_reordered(groups, "groups", training_index(notes))
    warn_if_reordered(X, "X", training_index(notes))
    names, codes = read_groups(groups, presence.shape[0])
    if len(names) < 2:
        raise ValueError(f"groups holds only {names[0]!r}. Pass rows from at least two groups.")

    known = np.flatnonzero(codes >= 0)
    counts = presence[known].sum(axis=0).astype(np.int64)
    kept = np.flatnonzero(counts >= min_count)
    if not kept.size:
        raise ValueError(f"No word is used in min_count={min_count} rows or more. Lower min_count.")
    design = presence[:, kept]
    if X is not None:
        X = check_array(X, accept_sparse="csr", input_name="X")
        if X.shape[0] != len(codes):
            raise ValueError(f"X has {X.shape[0]} rows, but there are notes for {len(codes)}.")
        design = sparse.hstack([design, sparse.csr_array(X)], format="csr")

    fit = LogisticRegression(max_iter=10_000, tol=1e-6).fit(design[known], codes[known])
    coefficients = np.vstack([-fit.coef_, fit.coef_]) if len(names) == 2 else fit.coef_
    records = [
        (name, vocabulary[kept[k]], row[k], counts[kept[k]])
        for name, row in zip(names, coefficients[:, : len(kept)], strict=True)
        for k in np.argsort(-row, kind="stable")[:top]
        if row[k] > 0
    ]
    return pandas.DataFrame(records, columns=["group", "word", "coefficient", "count"])


def _term_presence(variable: Variable) -> tuple[list[Any], Matrix]:
    """Return a variable's terms, and a 0/1 matrix of the rows that have each."""
    annotated = np.flatnonzero(~variable.missing)
    terms: list[Any]
    if variable.kind == "text":
        terms, presence = word_presence(variable.values)
    else:
        labels = variable.values[annotated]
        _, first, codes = np.unique(label_codes(labels)[0], return_index=True, return_inverse=True)
        terms = labels[first].tolist()
        shape = (len(variable.missing), len(terms))
        presence = sparse.csr_array((np.ones(len(codes)), (annotated, codes)), shape=shape)
    blank = sparse.csr_array(variable.missing[:, None].astype(np.float64))
    return [*terms, _UNANNOTATED], sparse.hstack([presence, blank], format="csr")


def _notes_of(source: Any) -> Sequence[Notes]:
    if isinstance(source, EncodedAnnotations):
        variables = source.variables
    elif hasattr(source, "get_params"):
        variables = fitted_model(source).annotation_variables_
    else:
        return read_notes(split_columns(source, keep_matrix=True))
    texts = [variable.values for variable in variables if variable.kind == "text"]
    if not texts:
        raise ValueError("notes has no text annotations. Pass the notes themselves.")
    return [sum(row, ()) for row in zip(*texts, strict=True)]
