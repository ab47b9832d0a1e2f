"""Which rows are held out when a fit checks itself."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np
from sklearn.model_selection import check_cv
from sklearn.utils.metadata_routing import get_routing_for_object

from uvdro._inputs.matrices import sample_rows
from uvdro._inputs.targets import Targets
from uvdro._utils.labels import read_groups
from uvdro._utils.messages import InputError, InputWarning, warn
from uvdro._utils.typing import IndexArray
from uvdro._utils.validation import check_count

Split: TypeAlias = tuple[IndexArray, IndexArray]

MAX_FOLD_ROWS = 30_000  # more would not change a choice of a few weights


@dataclass(frozen=True, slots=True, eq=False)
class Folds:
    splits: list[Split]
    scored: IndexArray  # the rows that some split holds out


def make_folds(cv: Any, X: Any, targets: Targets, groups: Any, rng: np.random.Generator) -> Folds:
    """Split the rows that have weight. Positions count those rows only."""
    is_present = targets.weights > 0
    if is_present.sum() < 2:
        raise InputError("Holding rows out needs two or more of them, but there is 1 sample.")
    if groups is not None and np.shape(groups)[:1] != is_present.shape:
        raise InputError(
            "{arg.groups} has shape {shape}, but there are {n} rows. Pass one label a row.",
            shape=np.shape(groups),
            n=len(is_present),
        )
    if isinstance(cv, Integral):
        check_count(cv, "cv", minimum=2)
        splits = _shuffled_splits(int(cv), targets, groups, rng)
    else:
        splitter = check_cv(cv, targets.values, classifier=targets.classes is not None)
        if groups is not None and not get_routing_for_object(splitter).consumes(
            "split", ["groups"]
        ):
            warn(InputWarning("{arg.groups} is ignored, because {arg.cv} does not use groups."))
            groups = None
        splits = list(splitter.split(X, targets.values, groups))

    place = np.where(is_present, np.cumsum(is_present) - 1, -1)
    usable = []
    for split in splits:
        train, test = (rows[rows >= 0] for rows in (place[part] for part in split))
        if train.size and test.size:
            usable.append((train, sample_rows(test, MAX_FOLD_ROWS, rng)))
    if not usable:
        raise InputError(
            "{arg.cv} gave no split with rows of positive weight on both sides. Pass a number of "
            "folds, a splitter, or a list of (train, test) pairs, and two or more groups if any."
        )
    return Folds(usable, np.unique(np.concatenate([test for _, test in usable])))


def _shuffled_splits(
    n_folds: int, targets: Targets, groups: Any, rng: np.random.Generator
) -> list[Split]:
    """Deal out whole groups, or else each class's rows, however few it has."""
    rows = rng.permutation(np.flatnonzero(targets.weights))
    if groups is not None:
        _, codes = read_groups(groups)
        turn = rng.permutation(codes.max() + 2)[codes[rows]]
    else:
        if targets.classes is not None:
            rows = rows[np.argsort(targets.values[rows], kind="stable")]
        turn = np.arange(len(rows))
    fold = np.full(len(targets.weights), -1)
    fold[rows] = turn % n_folds
    return [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in range(n_folds)]
