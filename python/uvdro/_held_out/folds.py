"""Which rows are held out, and which train the model that predicts them."""

from numbers import Integral
from typing import Any, TypeAlias

import numpy as np
from sklearn.model_selection import check_cv
from sklearn.utils.metadata_routing import get_routing_for_object

from uvdro._inputs import Rows
from uvdro._solver.distances.duplicates import representatives
from uvdro._utils.labels import quantile_bins
from uvdro._utils.messages import InputError, arg
from uvdro._utils.typing import IndexArray
from uvdro._utils.validation import check_count

Split: TypeAlias = tuple[IndexArray, IndexArray]


def make_splits(cv: Any, rows: Rows, clusters: IndexArray, rng: np.random.Generator) -> list[Split]:
    """Split the rows that have weight; `clusters` and the result count those rows only.

    A number gives shuffled, stratified folds or, if the rows have times, folds in time order.
    Whatever `cv` is, no split trains on a row from the cluster of one that it holds out.
    """
    present = np.flatnonzero(rows.weights)
    if len(present) < 2:
        raise InputError("Holding rows out needs two or more of them, but there is 1 sample.")
    if isinstance(cv, Integral):
        check_count(cv, "cv", minimum=2)
    if not isinstance(cv, Integral):
        splits = _given_splits(cv, rows)
    elif rows.times is None:
        strata = np.zeros(len(present)) if rows.classes is None else rows.y[present]
        fold = _deal(clusters, strata, rng) % int(cv)
        splits = [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in range(int(cv))]
    else:
        splits = _forward_splits(int(cv), rows.times[present], clusters, rng)

    splits = [(train[~np.isin(clusters[train], clusters[test])], test) for train, test in splits]
    if usable := [(train, test) for train, test in splits if train.size and test.size]:
        return usable
    raise InputError(
        f"{arg.cv} gave no split with rows of positive weight on both sides, once related rows are "
        "kept together. Pass a number of folds, a splitter, or a list of (train, test) pairs, and "
        "two or more clusters or times if any."
    )


def draw_share(
    share: float, rows: Rows, clusters: IndexArray, rng: np.random.Generator
) -> IndexArray:
    """Hold out about this share of the clusters of each class, but never all of one."""
    strata = np.zeros(len(rows), dtype=np.int64) if rows.classes is None else rows.y
    turns = _deal(clusters, strata, rng)
    first = np.full(strata.max() + 1, turns.max())
    np.minimum.at(first, strata, turns)
    turns = turns - first[strata[representatives(clusters)][clusters]]
    return np.flatnonzero(np.floor((turns + 1) * share) > np.floor(turns * share))


def split_share(share: float, rows: Rows, clusters: IndexArray, rng: np.random.Generator) -> Split:
    """One split. With times the latest rows are held out, but of a panel only some clusters'."""
    is_held = np.isin(np.arange(len(rows)), draw_share(share, rows, clusters, rng))
    is_early = ~is_held
    if rows.times is not None:
        is_early = rows.times <= np.quantile(rows.times, 1 - share)
        is_held = ~is_early & (is_held | ~np.isin(clusters, clusters[is_early]))
    return np.flatnonzero(is_early & ~np.isin(clusters, clusters[is_held])), np.flatnonzero(is_held)


def splits_by_groups(cv: Any) -> bool:
    return hasattr(cv, "split") and bool(get_routing_for_object(cv).consumes("split", ["groups"]))


def _deal(clusters: IndexArray, strata: Any, rng: np.random.Generator) -> IndexArray:
    """Each row's turn, when the clusters are dealt out class by class, the largest first."""
    sizes = np.bincount(clusters)
    order = np.lexsort((rng.permutation(len(sizes)), -sizes, strata[representatives(clusters)]))
    return np.argsort(order)[clusters]


def _forward_splits(
    n_folds: int, times: IndexArray, clusters: IndexArray, rng: np.random.Generator
) -> list[Split]:
    """Hold out each block of time, and train on those before it.

    A held-out cluster's past is not trained on. So clusters that have one take turns to be held
    out, or else a panel would leave nothing to train on.
    """
    block = quantile_bins(times, n_folds + 1)
    first = np.full(clusters.max() + 1, n_folds)
    np.minimum.at(first, clusters, block)
    turn = _deal(clusters, np.zeros(len(times)), rng) % n_folds + 1
    is_held = (first[clusters] == block) | (turn == block)
    return [
        (np.flatnonzero(block < k), np.flatnonzero(is_held & (block == k)))
        for k in np.unique(block)
    ]


def _given_splits(cv: Any, rows: Rows) -> list[Split]:
    splitter = check_cv(cv, rows.y, classifier=rows.classes is not None)
    groups = rows.clusters if splits_by_groups(splitter) else None
    place = np.where(rows.weights > 0, np.cumsum(rows.weights > 0) - 1, -1)
    splits = [(place[train], place[test]) for train, test in splitter.split(rows.X, rows.y, groups)]
    return [(train[train >= 0], test[test >= 0]) for train, test in splits]
