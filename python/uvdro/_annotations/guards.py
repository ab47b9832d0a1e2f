"""Warnings about annotations that lead the worst case to something other than a subpopulation.

Each looks at a fixed sample of the rows, so that its cost does not grow with theirs.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import bdtr
from sklearn.preprocessing import StandardScaler

from uvdro._annotations.variable import Variable
from uvdro._solver.distances import RowDistances
from uvdro._solver.distances.duplicates import joint_codes, row_codes
from uvdro._utils.messages import RobustnessWarning, warn
from uvdro._utils.typing import BoolArray, FloatArray, IndexArray, Matrix

_MIN_ROWS = 40

# On 600 rows, real reviews predict 0.27 or more of their own verdict, and the titles of listings
# about 0.2 of their price. Most notes predict nothing, which a cheaper first look shows.
_FIRST_ROWS, _FIRST_SHARE = 200, 0.05
_LEAK_ROWS, _LEAK_SHARE = 600, 0.22
_MIN_EVIDENCE = 20  # rows times share, which chance does not reach

_PLAIN_FIT_ROWS = 2000
_EVEN_SHARE = 0.3 / 1.3  # of rows drawn in proportion to loss + 0.3 * mean loss, whatever the loss
_LEVEL = 0.005


def warn_if_outcome_leaks(
    variables: Sequence[Variable],
    X: Matrix,
    targets: NDArray[Any],
    weights: FloatArray,
    *,
    is_classifier: bool,
) -> None:
    """Warn of notes, or their embeddings, from which the outcome can be read.

    Labels and quantities are left alone: groups may well be crossed with the class on purpose.
    """
    for variable in variables:
        if variable.kind not in ("text", "cosine"):
            continue
        rows = _sample(~variable.missing & (weights > 0), _LEAK_ROWS)
        if len(rows) < _MIN_ROWS:
            continue
        outcome = _outcome(targets[rows], is_classifier)
        data_codes = joint_codes([row_codes(X[rows]), row_codes(outcome)], len(rows))
        distances, first = variable.distances[rows], slice(_FIRST_ROWS)
        share = _explained_share(distances[first], outcome[first], data_codes[first])
        if share >= _FIRST_SHARE and len(rows) > _FIRST_ROWS:
            share = _explained_share(distances, outcome, data_codes)
        if share >= _LEAK_SHARE:
            warn(
                RobustnessWarning(
                    "The notes in {name!r} give the outcome away: alone they predict {share:.0%} "
                    "of its variation in held-out rows. The worst case will then group rows by "
                    "their outcome, which can make every real group worse. Ask for notes on the "
                    "circumstances of a row, or annotate the shift itself.",
                    name=variable.name,
                    share=share,
                )
            )


def warn_if_only_hard_rows(
    is_annotated: BoolArray,
    X: Matrix,
    targets: NDArray[Any],
    weights: FloatArray,
    *,
    is_classifier: bool,
    plain_losses: FloatArray | None = None,
) -> None:
    """Warn if the annotated rows include far fewer easy ones than `choose_rows` would draw.

    Without `plain_losses`, a quick linear fit says which rows are easy. A robust fit's losses
    will not do: it bends towards the annotated rows until they look easy.
    """
    is_blank, is_present = ~is_annotated, weights > 0
    blank = _sample(is_blank & is_present, _PLAIN_FIT_ROWS)
    annotated = _sample(is_annotated & is_present, _PLAIN_FIT_ROWS)
    if not len(blank) or len(annotated) < _MIN_ROWS:
        return
    rows = np.concatenate([blank, annotated])
    if plain_losses is None:
        train = _sample(is_present, _PLAIN_FIT_ROWS, seed=1)
        outcome = _outcome(targets[np.concatenate([train, rows])], is_classifier)
        losses = _ridge_losses(X[train], X[rows], *np.split(outcome, [len(train)]))
    else:
        losses = plain_losses[rows]
    n_easy = int((losses[len(blank) :] <= np.median(losses[: len(blank)])).sum())
    chance = _EVEN_SHARE * is_blank[is_present].mean() / 2
    if n_easy < chance * len(annotated) * 2 / 3 and bdtr(n_easy, len(annotated), chance) < _LEVEL:
        warn(
            RobustnessWarning(
                "Only the highest-loss rows are annotated: {share:.0%} of them are as easy to "
                "predict as the median of the others. Having an annotation then means being hard, "
                "so the worst case will chase noise. Annotate some easy rows too, such as those "
                "that uvdro.sheets.choose_rows draws.",
                share=n_easy / len(annotated),
            )
        )


def _sample(is_eligible: BoolArray, size: int, seed: int = 0) -> IndexArray:
    rows = np.flatnonzero(is_eligible)
    return np.random.default_rng(seed).choice(rows, min(len(rows), size), replace=False)


def _outcome(targets: NDArray[Any], is_classifier: bool) -> FloatArray:
    """A column for a number, or one for each class."""
    column = targets[:, None]
    return np.asarray(column == np.unique(targets) if is_classifier else column, dtype=np.float64)


def _explained_share(distances: RowDistances, outcome: FloatArray, data_codes: IndexArray) -> float:
    """The leave-one-out R² of kernel ridge regression, or 0 if chance could explain a high one."""
    matrix = distances.toarray(n_threads=1)
    is_copy = (matrix < 1e-9) & (data_codes[:, None] == data_codes)
    kept = ~np.triu(is_copy, k=1).any(axis=0)  # copies of a row would predict each other
    matrix, outcome = matrix[np.ix_(kept, kept)], outcome[kept]
    if not np.ptp(outcome, axis=0).any() or matrix.max() < 1e-9:
        return 0.0
    outcome = outcome - outcome.mean(axis=0)
    similarity = matrix.mean(axis=0) + matrix.mean(axis=1)[:, None] - matrix
    inverse = np.linalg.inv(similarity / matrix.mean() + np.eye(len(matrix)))
    errors = inverse @ outcome / inverse.diagonal()[:, None]
    share = float(1 - (errors**2).sum() / (outcome**2).sum())
    return 0.0 if _LEAK_SHARE <= share < _MIN_EVIDENCE / len(matrix) else share


def _ridge_losses(X: Matrix, X_new: Matrix, y: FloatArray, y_new: FloatArray) -> FloatArray:
    from sklearn.linear_model import Ridge  # slow to import, and few fits come this far

    scaler = StandardScaler(with_mean=False)
    model = Ridge(alpha=0.05 * len(y), solver="lsqr", tol=1e-3).fit(scaler.fit_transform(X), y)
    predictions = model.predict(scaler.transform(X_new)).reshape(y_new.shape)
    return np.asarray(((predictions - y_new) ** 2).sum(axis=1))
