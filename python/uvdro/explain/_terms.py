"""The words and categories that describe the worst case, or a known group."""

from typing import Any

import numpy as np
from scipy import sparse

from uvdro._annotations import EncodedAnnotations, Variable, encode_annotations
from uvdro._estimators.fitted import read_worst_case
from uvdro._held_out.linear import fit_linear
from uvdro._inputs import Groups, align, read_rows
from uvdro._inputs.features import read_features
from uvdro._inputs.frames import first_index
from uvdro._inputs.words import word_presence
from uvdro._utils.labels import label_codes
from uvdro._utils.messages import InputError, arg
from uvdro._utils.optional import require
from uvdro._utils.typing import Matrix
from uvdro._utils.validation import check_count

_UNANNOTATED = "(no annotation)"


def overrepresented(
    model: Any, *, top: int | None = 10, min_count: int = 5, annotations: Any = None
) -> Any:
    """Find the words and categories that are more common in the worst case than in the data.

    Parameters
    ----------
    model, annotations
        As for `worst_case_rows`. A ShiftRobust model's subpopulations are terms too.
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
    weights, shares, _, _, variables, groups = read_worst_case(model, annotations)
    if top is not None:
        check_count(top, "top")
    check_count(min_count, "min_count")
    pandas = require("pandas", extra="pandas", purpose="overrepresented")
    found = [(v.name, *_term_presence(v)) for v in variables if v.kind in ("text", "categorical")]
    if groups is not None:
        found.append(("subpopulation", groups.names, groups.memberships))
    if not found:
        raise InputError(
            f"{arg.model} was fitted without text or categorical annotations, or pickled, which "
            f"leaves them out. Pass them as {arg.annotations}."
        )
    tables = []
    for name, terms, presence in found:
        columns = {
            "variable": name,
            "term": pandas.Series(terms, dtype=object),
            "count": ((shares > 0) @ presence).round().astype(np.int64),
            "share": shares @ presence,
            "worst_case_share": (shares * weights) @ presence,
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
    notes : fitted estimator, or notes in any form that `fit` takes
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
    if hasattr(notes, "get_params"):
        *_, index, variables, _ = read_worst_case(notes)
    else:
        index = first_index(notes, groups, X)
        metric = "auto" if isinstance(notes, EncodedAnnotations) else "text"
        variables = encode_annotations(notes, metric=metric, embed_notes=False)
    if not (texts := [_phrases(v) for v in variables if v.kind in ("text", "categorical")]):
        raise InputError(f"{arg.notes} holds no text annotations. Pass the notes themselves.")
    vocabulary, presence = word_presence([sum(row, ()) for row in zip(*texts, strict=True)])
    found = Groups.read(align(groups, "groups", index), n_rows := presence.shape[0])
    if len(found.labels) < 2:
        raise InputError(f"{arg.groups} holds one label. Pass rows from at least two groups.")

    counts = (found.is_known @ presence).astype(np.int64)
    kept = np.flatnonzero(counts >= min_count)
    if not kept.size:
        raise InputError(f"No word is used in min_count={min_count} rows or more. Lower min_count.")
    design = presence[:, kept]
    if X is not None:
        X = read_features(align(X, "X", index, n_rows))
        design = sparse.hstack([design, sparse.csr_array(X, dtype=np.float64)], format="csr")

    rows = read_rows(design, found.codes, sample_weight=found.is_known, task="classification")
    scales = np.ones(design.shape[1])
    coef = fit_linear(design, rows, 1 / found.sizes.sum(), scales=scales, certify=True).model.coef
    coefficients = np.vstack([-coef, coef]) if len(found.labels) == 2 else coef
    records = [
        (name, vocabulary[kept[k]], row[k], counts[kept[k]])
        for name, row in zip(found.labels, coefficients[:, : len(kept)], strict=True)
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


def _phrases(variable: Variable) -> Any:
    """Each row's notes. A few repeated ones were read as labels."""
    if variable.kind == "text":
        return variable.values
    return [(label,) * isinstance(label, str) for label in variable.values]
