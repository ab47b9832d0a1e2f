"""Reading the arguments of `compare`, before any fit."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from uvdro._compare import baselines
from uvdro._compare.judging import MIN_GROUP_ROWS
from uvdro._held_out.copies import find_clusters
from uvdro._held_out.folds import Split, make_splits, splits_by_groups
from uvdro._inputs import Rows, read_rows
from uvdro._shift import ShiftRobustClassifier, ShiftRobustRegressor
from uvdro._utils.messages import InputError, arg
from uvdro._utils.validation import check_choice

_MIN_ROWS = 30


class WithTextOptions(NamedTuple):
    """Annotations from the command line, with options that only the UV-DRO baseline reads."""

    annotations: Any
    options: dict[str, Any]


def read_training(X: Any, y: Any, estimators: Sequence[Any], **arguments: Any) -> Rows:
    if not estimators:
        raise InputError(f"{arg.estimator} is an empty list. Pass None for the linear model.")
    if arguments["annotations"] is None:
        raise InputError(
            f"Robust training needs to know what might shift. Pass {arg.annotations}: notes, or "
            f"labels on about 200 rows. {arg.groups} only says what to judge on; to train on that "
            "column too, give it as both."
        )
    first = next((each for each in estimators if each is not None), None)
    rows = read_rows(X, y, estimator=first, **arguments)
    if (n_present := np.count_nonzero(rows.weights)) < _MIN_ROWS:
        raise InputError(f"A comparison needs {_MIN_ROWS} rows or more, but there are {n_present}.")
    sizes = None if rows.groups is None else rows.groups.sizes
    if sizes is not None and (len(sizes) < 2 or sizes.max() < MIN_GROUP_ROWS):
        raise InputError(
            f"{arg.groups} has {len(sizes):,} different values, the commonest in "
            f"{sizes.max(initial=0):,} rows. Judging takes two or more groups, of at least "
            f"{MIN_GROUP_ROWS} rows each. To keep rows together, such as one patient's, pass "
            f"{arg.clusters}."
        )
    return rows


def make_candidates(estimators: Sequence[Any], rows: Rows, **options: Any) -> list[Any]:
    """An unfitted ShiftRobust model for each of the estimators."""
    kind = ShiftRobustRegressor if rows.classes is None else ShiftRobustClassifier
    candidates = [kind(estimator, **options, verbose=False) for estimator in estimators]
    candidates[0]._read_options()
    return candidates


def read_test(test: Any, rows: Rows) -> Rows:
    if not isinstance(test, tuple | list) or not 2 <= len(test) <= 5:
        raise InputError(
            f"{arg.test} must be (X, y), which groups, weights and clusters may follow."
        )
    if rows.groups is not None:
        raise InputError(
            f"{arg.groups} describes the training rows, but only those of {arg.test} are judged. "
            f"Pass their groups as {arg.test:(X, y, groups)} instead."
        )
    X, y, *others = test
    by_row = dict(zip(["groups", "sample_weight", "clusters"], others, strict=False))
    task = "regression" if rows.classes is None else "classification"
    try:
        found = read_rows(X, y, task=task, classes=rows.classes, **by_row).weighted()
    except ValueError as error:
        raise InputError(f"In {arg.test}: {getattr(error, 'text', error)}") from None
    return replace(found, clusters=find_clusters(found))


def read_splits(cv: Any, rows: Rows, rng: np.random.Generator) -> list[Split]:
    """Positions count the rows of positive weight only."""
    if splits_by_groups(cv) and rows.clusters is None:
        raise InputError(
            f"{arg.cv} keeps groups together, but here {arg.groups} says what to judge on. Name "
            f"the rows that belong together in {arg.clusters}."
        )
    present = rows.weighted()
    splits = make_splits(cv, rows, find_clusters(present), rng)
    if np.bincount(np.concatenate([held for _, held in splits])).max() > 1:
        raise InputError(
            f"{arg.cv} holds some rows out twice, which would make the intervals too narrow. Use "
            "folds that do not overlap."
        )
    times, y = present.times, present.y
    if times is not None and any(times[a].max() > times[b].min() for a, b in splits):
        raise InputError(
            f"{arg.cv} trains on rows later than those it holds out, by {arg.time}. Pass a number "
            "of folds, which then follow the order of time."
        )
    if usable := [(a, b) for a, b in splits if rows.classes is None or np.ptp(y[a])]:
        return usable
    raise InputError(
        f"No fold of {arg.cv} has two classes to train on. Add rows of the rarer ones."
    )


def read_baselines(names: Sequence[str] | None) -> list[str]:
    if names is None:
        return list(baselines.DEFAULTS)
    asked = [names] if isinstance(names, str) else list(names)
    for name in asked:
        check_choice(name, "baselines", list(baselines.NAMES))
    return [name for name in baselines.NAMES if name in asked]
