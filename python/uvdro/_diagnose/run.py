"""From a table and a model to confirmed groups."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.stats import rankdata

from uvdro._diagnose.bins import MIN_ROWS, BinnedColumn
from uvdro._diagnose.columns import Columns
from uvdro._diagnose.errors import Errors
from uvdro._diagnose.findings import Finding, confirm
from uvdro._diagnose.inference import detectable_ratios
from uvdro._diagnose.result import GIVEAWAY, Diagnosis
from uvdro._diagnose.search import MIN_CLUSTERS, Conditions, Rule, Search
from uvdro._held_out import HeldOut, Predictions
from uvdro._held_out.copies import find_clusters
from uvdro._held_out.echoes import GIVEN_AWAY, unexplained_share
from uvdro._held_out.folds import draw_share
from uvdro._held_out.predictions import smooth_chances
from uvdro._inputs import Rows, read_rows
from uvdro._inputs.features import check_magnitude
from uvdro._inputs.matrices import sample_rows
from uvdro._inputs.predictions import predicts_opposite, read_predictions, task_of
from uvdro._solver.distances.duplicates import representatives
from uvdro._utils.labels import label_codes
from uvdro._utils.messages import InputError, arg, count, listing
from uvdro._utils.typing import IndexArray, Seed
from uvdro._utils.validation import as_vector, make_rng

_COPIES_AGREE, _MIN_PATTERNS = 0.25, 200  # with fewer distinct rows, each is a kind of row
_NEARLY_GIVEN_AWAY = 0.05  # the share of the outcome that a column leaves unexplained


def diagnose(
    X: Any,
    y: Any,
    annotations: Any = None,
    *,
    estimator: Any = None,
    predictions: Any = None,
    clusters: Any = None,
    time: Any = None,
    sample_weight: Any = None,
    task: str = "auto",
    n_jobs: int | None = None,
    random_state: Seed = None,
) -> Diagnosis:
    """Find and name the groups of rows on which a model fails.

    Half of the rows are searched for up to three conditions on categories, ranges, blanks, dates
    and words. The other half tests what was found and measures it, so that the chance of listing
    any group that is no worse than the rest is at most 5%.

    Parameters
    ----------
    X : table of shape (n_samples, n_features)
        What the model sees: an array, a sparse matrix or any data frame, with columns of any
        type. It may be None if there are `predictions` and `annotations`.
    y : array-like of shape (n_samples,)
        The outcomes. A row with None or NaN is not judged, but is still placed in the groups.
    annotations : array-like or table with n_samples rows, optional
        Notes and other columns to search, which the model does not see.
    estimator : estimator, optional
        It is cross-fitted in three folds. Wrap a fitted model that never saw these rows in
        ``FrozenEstimator``. By default, a linear model.
    predictions : array-like of shape (n_samples,) or (n_samples, n_classes), optional
        In place of `estimator`, what a model that did not train on each row said of it: a number,
        a decision, a chance for each class in sorted order, or the chance of the second of two.
    clusters : array-like of shape (n_samples,), optional
        Rows with one label, such as one patient's visits, stay on one side of every split and
        count as one piece of evidence. So do exact copies of a row, without being named.
    time : array-like of shape (n_samples,), optional
        Dates or numbers. The model is then judged on rows later than those that trained it, and
        rows close in time count as a cluster.
    sample_weight : array-like of shape (n_samples,), optional
        Weights for fitting and for every mean. A row of weight 0 is not judged.
    task : {"auto", "regression", "classification"}, default="auto"
        By default the estimator, the predictions and `y` decide.
    n_jobs : int, optional
        The number of folds to fit at once.
    random_state : int, Generator or RandomState, optional
        Seeds the folds and the two halves.

    Returns
    -------
    Diagnosis
        Its `findings` are the groups, and its `labels` can serve as annotations.
    """
    if predictions is not None and estimator is not None:
        raise InputError(f"Pass {arg.predictions} or {arg.estimator}, but not both.")
    if y is None or (X is None and (predictions is None or annotations is None)):
        raise InputError(
            f"There is nothing to diagnose. That takes {arg.y} and {arg.X}, for which annotations "
            f"can stand in if you give {arg.predictions}."
        )
    if predictions is not None and task == "auto":
        task = task_of(y, predictions)
    by_row = {"clusters": clusters, "time": time, "sample_weight": sample_weight}
    rows = read_rows(
        X, y, annotations=annotations, task=task, estimator=estimator, allow_missing=True, **by_row
    )
    rng, rows = make_rng(random_state), replace(rows, weights=rows.weights * rows.has_outcome)
    if predictions is not None:
        given = _given(rows.match(predictions, "predictions"), rows)
        is_known = ~np.isnan(given.values.reshape(len(rows), -1)[:, 0])
        rows = replace(rows, weights=rows.weights * is_known)
    if not rows.weights.any():
        raise InputError(f"No row has both an outcome in {arg.y} and a prediction.")
    columns = Columns(X, rows.annotations, len(rows))
    if predictions is None:
        return _examine(columns, *_scored(HeldOut(estimator, rows, rng, n_jobs=n_jobs)), rng)
    rows, given = replace(rows, X=None).weighted(), given.take(rows.weights > 0)
    found = _examine(columns, rows, given, rng)
    return replace(found, remarks=found.remarks + _reversal(rows, given))


def failing_groups(held_out: HeldOut, annotations: Any, rng: np.random.Generator) -> list[Finding]:
    """The confirmed groups among `annotations` alone, which has all of the caller's rows."""
    return _examine(Columns(None, annotations), *_scored(held_out), rng).findings


def _given(predictions: Any, rows: Rows) -> Predictions:
    if rows.classes is None:
        values = as_vector(predictions, "predictions", allow_nan=True)
        check_magnitude(values[~np.isnan(values)], "predictions")
        return Predictions.for_rows(rows, values)
    classes = rows.classes.tolist()
    yes = classes[1] if len(classes) == 2 else None
    advice = f"Convert any scores to chances, or pass {arg.task:'regression'} for a quantity."
    values, are_decisions = read_predictions(predictions, classes, yes, if_scores=advice)
    if are_decisions:
        return Predictions.for_rows(rows, values, "zero_one")
    return Predictions.for_rows(rows, smooth_chances(values, len(rows)))


def _scored(held_out: HeldOut) -> tuple[Rows, Predictions]:
    rows = replace(held_out.rows, X=None, clusters=held_out.clusters)
    return rows.take(held_out.scored), held_out.predictions.take(held_out.scored)


def _examine(
    columns: Columns, rows: Rows, predictions: Predictions, rng: np.random.Generator
) -> Diagnosis:
    errors, places = Errors.of(predictions), rows.positions
    errors = replace(errors, clusters=_related_rows(columns, rows, errors))
    is_unseen = np.zeros(len(rows), dtype=bool)
    is_unseen[draw_share(0.5, rows, errors.clusters, rng)] = True
    sample = sample_rows(np.flatnonzero(~is_unseen), 20_000, rng)
    leaks = _leaks(columns.binned, places[sample], predictions.take(sample))
    binned = [column for column in columns.binned if column.name not in leaks]

    findings, detectable, n_conditions = [], {}, 0
    if binned and is_unseen.sum() >= MIN_ROWS and errors.clusters.max() + 1 >= 2 * MIN_CLUSTERS:
        # Annotations get a search of their own too, since many features would drown a few words.
        binned.sort(key=lambda column: column.is_feature)
        rules, seen = dict[Rule, float](), errors.take(~is_unseen)
        for width in sorted({len(binned), sum(not c.is_feature for c in binned)} - {0}):
            rules |= Search(binned[:width], places[~is_unseen], seen).propose()
        findings = confirm(rules, Conditions(binned), errors, places, is_unseen, rows.classes)
        n_conditions = sum(len(column.runs) for column in binned)
        detectable = detectable_ratios(errors.take(is_unseen), n_conditions)
    loss_name = "log loss" if errors.has_chances else "error rate"
    return Diagnosis(
        findings=findings,
        loss_name="squared error" if rows.classes is None else loss_name,
        loss=float(np.average(errors.losses, weights=errors.weights)),
        n_rows=columns.n_rows,
        n_searched=int(np.sum(~is_unseen)),
        n_confirmed=int(is_unseen.sum()),
        n_clusters=int(errors.clusters.max()) + 1,
        n_conditions=n_conditions,
        detectable=detectable,
        left_out=columns.left_out | dict.fromkeys(leaks, GIVEAWAY),
        remarks=_wild_rows(rows, errors),
    )


def _wild_rows(rows: Rows, errors: Errors) -> list[str]:
    wild = rows.positions[errors.losses < errors.predictions.losses]
    remark = (
        f"The error is so large in {count(len(wild), 'row')} that a value may be mistyped. It is "
        f"capped in these figures. Counting from 0, see {', '.join(map(str, wild))}."
    )
    return [remark] if len(wild) else []


def _reversal(rows: Rows, given: Predictions) -> list[str]:
    if rows.classes is None or len(rows.classes) > 2 or given.loss != "auto":
        return []
    given = given.take(representatives(find_clusters(rows)))  # independent rows
    first, second = (listing([label]) for label in rows.classes)
    remark = f"What was taken as the chance of {second} fits {first} better. If that is what it is"
    return [f"{remark}, give 1 minus it."] * predicts_opposite(given.values[:, 1], given.y == 1)


def _related_rows(columns: Columns, rows: Rows, errors: Errors) -> IndexArray:
    """The caller's clusters and copies of rows, gathered into spans of time if there are times."""
    n, clusters = len(rows), find_clusters(rows)
    for hashes in columns.hashes.values():
        patterns = np.unique(hashes[rows.positions], return_inverse=True)[1]
        if patterns.max() + 1 == n:
            break
        # With the outcome as a column, copies are found even where other rows share their pattern.
        X = np.column_stack([patterns, rows.y])
        clusters = find_clusters(replace(rows, X=X, clusters=clusters))
        # No one match of coarse rows proves a copy, but errors that agree in most matches do.
        is_mixed = np.bincount(patterns, rows.y != rows.y[representatives(patterns)][patterns]) > 0
        sizes = np.bincount(patterns)
        is_kind = sizes > np.where(is_mixed, 10 * sizes.mean(), n / 20)  # as rows of all zeros are
        patterns = np.where(is_kind[patterns], n + np.arange(n), patterns)
        agreement = errors.correlation_within(patterns, errors.objectives()[0][0])
        if agreement > _COPIES_AGREE and len(sizes) >= _MIN_PATTERNS:
            links = np.ones(n), (clusters, n + patterns)
            clusters = connected_components(coo_array(links, (3 * n, 3 * n)))[1][clusters]
            clusters = np.unique(clusters, return_inverse=True)[1]
    if rows.times is not None:
        spans = rankdata(rows.times, "ordinal").astype(np.int64) // math.isqrt(n)
        clusters = spans[representatives(clusters)][clusters]
    return np.unique(clusters, return_inverse=True)[1]


def _leaks(columns: list[BinnedColumn], places: IndexArray, predictions: Predictions) -> list[str]:
    """The columns that restate the outcome. Their groups would only say that y is hard to predict.

    A column that the model has matched is a good feature, unless it leaves nothing to explain.
    """
    y, classifies = predictions.y, predictions.classes is not None
    if len(y) < MIN_ROWS or not np.ptp(y):
        return []
    left = partial(unexplained_share, y=y, classifies=classifies, is_ordered=True)
    if classifies:
        by_model = np.sum(predictions.residuals**2) / (len(y) - np.bincount(y)[y].mean())
    else:
        by_model = left(label_codes(predictions.values)[0])
    least = max(GIVEN_AWAY, min(_NEARLY_GIVEN_AWAY, by_model / 2))
    # A few labels may all but fix a quantity, as a plan does its price, and still fail in one.
    judged = (c for c in columns if c.is_ordered or (classifies and not c.is_sparse))
    return [column.name for column in judged if left(column.codes[places].astype(int)) < least]
