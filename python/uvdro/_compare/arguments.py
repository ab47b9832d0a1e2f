"""Reading the arguments of `compare`, before any fit."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.base import is_classifier
from sklearn.utils import _safe_indexing, indexable
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import column_or_1d

from uvdro._annotations import EncodedAnnotations
from uvdro._compare.baselines import BASELINES, NEED_LABELS
from uvdro._compare.grounds import MIN_GROUP_ROWS, Partition
from uvdro._compare.methods import TrainingSet, as_matrix
from uvdro._held_out.trials import trial_warnings
from uvdro._inputs.frames import first_index
from uvdro._inputs.targets import holds_classes
from uvdro._shift import ShiftRobustClassifier, ShiftRobustRegressor
from uvdro._shift.arguments import count_rows, read_weighted_targets
from uvdro._shift.evidence import read_evidence
from uvdro._shift.folds import Split, make_folds
from uvdro._shift.wrapped import check_estimator
from uvdro._utils.messages import InputError
from uvdro._utils.pandas import warn_if_reordered
from uvdro._utils.typing import FloatArray, IndexArray
from uvdro._utils.validation import as_floats, check_choice, check_entries, check_sample_weight
from uvdro._utils.wording import listing

_MIN_ROWS = 30
_MAX_UVDRO_ROWS = 20_000


class TableInputs(NamedTuple):
    """What the command line passes as X, whose encoding must be learnt again in each fold."""

    X: FloatArray
    encode: Callable[[IndexArray], FloatArray]  # all rows, as these would have them encoded
    text_options: dict[str, Any]  # for the paper's UV-DRO


class JudgedRows(NamedTuple):
    X: Any
    y: NDArray[Any]
    weights: FloatArray
    partition: Partition


def make_candidates(estimator: Any, y: Any, task: str, **options: Any) -> list[Any]:
    """An unfitted ShiftRobust model for each of the estimators."""
    check_choice(task, "task", ["auto", "classification", "regression"])
    estimators = list(estimator) if isinstance(estimator, list | tuple) else [estimator]
    if not estimators:
        raise InputError("{arg.estimator} is an empty list. Pass None for the linear model.")
    classifies = task == "classification"
    if task == "auto":
        usable = [e for e in estimators if hasattr(e, "get_params") and not isinstance(e, type)]
        classifies = is_classifier(usable[0]) if usable else holds_classes(y)
    for given in estimators:
        if given is not None:
            check_estimator(given, classifies=classifies)
    kind = ShiftRobustClassifier if classifies else ShiftRobustRegressor
    return [kind(given, **options, verbose=False) for given in estimators]


def read_rows(
    model: Any, X: Any, y: Any, annotations: Any, groups: Any, sample_weight: Any, **options: Any
) -> tuple[TrainingSet, Partition | None]:
    if annotations is None:
        raise InputError(
            "Robust training needs to know what might shift. Pass {arg.annotations}: notes, or "
            "labels on about 200 rows. {arg.groups} only says what to judge on; to train on that "
            "column too, give it as both."
        )
    n_rows = count_rows(X)
    targets = read_weighted_targets(model, y, sample_weight, n_rows)
    if (n_present := np.count_nonzero(targets.weights)) < _MIN_ROWS:
        raise InputError(
            "A comparison needs {least} rows or more, but there are {n}.",
            least=_MIN_ROWS,
            n=n_present,
        )
    for name, value in [("annotations", annotations), ("groups", groups)]:
        warn_if_reordered(value, name, first_index(X, y))
    partition = None if groups is None else _read_groups(groups, n_rows, least=2)
    evidence = read_evidence(annotations, n_rows, **options)
    return TrainingSet(indexable(X)[0], targets, evidence, None), partition


def _read_groups(groups: Any, n_rows: int, *, least: int) -> Partition:
    partition = groups if isinstance(groups, Partition) else Partition.of(groups, n_rows)
    if partition.source == "groups" and (
        len(partition.names) < least or partition.sizes.max() < MIN_GROUP_ROWS
    ):
        raise InputError(
            "{arg.groups} has {n:,} different values, the commonest in {size:,} rows. Judging "
            "takes two or more groups, of at least {least} rows each.",
            n=len(partition.names),
            size=partition.sizes.max(),
            least=MIN_GROUP_ROWS,
        )
    return partition


def read_test(test: Any, rows: TrainingSet, groups: Any) -> JudgedRows:
    if not isinstance(test, tuple | list) or not 2 <= len(test) <= 4:
        raise InputError("{arg.test} must be (X, y), (X, y, groups) or (X, y, groups, weights).")
    if groups is not None:
        raise InputError(
            "{arg.groups} describes the training rows, but only those of {arg.test} are judged. "
            "Pass their groups as {arg.test:(X, y, groups)} instead."
        )
    X, y, groups, weights = (*test, None, None)[:4]
    warn_if_reordered(groups, "groups", first_index(X, y))
    n_rows, y, classes = count_rows(X), column_or_1d(y), rows.targets.classes
    if len(y) != n_rows or n_rows < MIN_GROUP_ROWS:
        raise InputError(
            "{arg.test} has {n} rows and {m} targets. It needs a target a row, and {least} rows.",
            n=n_rows,
            m=len(y),
            least=MIN_GROUP_ROWS,
        )
    if classes is None:
        check_entries(y := as_floats(y, "The test's y"), "The test's y")
    elif unseen := set(y.tolist()) - set(classes.tolist()):
        raise InputError(
            "{arg.test} has classes that no training row has: {unseen}. Leave those rows out.",
            unseen=listing(sorted(unseen, key=str)),
        )
    partition = Partition.whole(n_rows) if groups is None else _read_groups(groups, n_rows, least=1)
    weights = check_sample_weight(weights, n_rows)
    kept = np.flatnonzero(weights)
    return JudgedRows(
        _safe_indexing(*indexable(X), kept), y[kept], weights[kept], partition.take(kept)
    )


def read_splits(cv: Any, rows: TrainingSet, rng: np.random.Generator) -> list[Split]:
    """Positions count the rows of positive weight only."""
    if hasattr(cv, "split") and get_routing_for_object(cv).consumes("split", ["groups"]):
        raise InputError(
            "{arg.cv} splits by groups, but here {arg.groups} says what to judge on. Pass the "
            "splits themselves, as in list(GroupKFold().split(X, y, patients))."
        )
    folds = make_folds(cv, rows.X, rows.targets, None, rng)
    if sum(len(held) for _, held in folds.splits) > len(folds.scored):
        raise InputError(
            "{arg.cv} holds some rows out twice, which would make the intervals too narrow. Use "
            "folds that do not overlap."
        )
    return folds.splits


def choose_baselines(
    names: Sequence[str] | None, rows: TrainingSet, annotations: Any, encoding: dict[str, Any]
) -> tuple[TrainingSet, list[str], list[str]]:
    """The rows, readied for the baselines that can run; their names; and remarks on the others."""
    asked = list(BASELINES) if names is None else [names] if isinstance(names, str) else list(names)
    for name in asked:
        check_choice(name, "baselines", list(BASELINES))
    skipped = {} if rows.evidence.label_names else dict.fromkeys(NEED_LABELS, "it needs labels")
    if names is None:
        asked = [name for name in asked if name not in skipped]
        if len(rows.y) > _MAX_UVDRO_ROWS:
            skipped["uvdro"] = "it weighs every pair of rows. Name it as a baseline to run it"
    if "uvdro" in asked and "uvdro" not in skipped:
        try:
            as_matrix(rows.X)
        except (InputError, TypeError):
            skipped["uvdro"] = "it needs numeric features with no gaps"
        else:
            with trial_warnings("UV-DRO", []):  # they were given when the annotations were read
                rows = replace(rows, encoded=EncodedAnnotations(annotations, **encoding))
    remarks = [f"Left out the baseline {k!r}: {skipped[k]}." for k in asked if k in skipped]
    return rows, [name for name in BASELINES if name in asked and name not in skipped], remarks
