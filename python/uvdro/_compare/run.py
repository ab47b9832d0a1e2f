"""`compare`: from its arguments to held-out predictions, and from those to a result."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import _safe_indexing

from uvdro._compare import arguments
from uvdro._compare.arguments import JudgedRows, TableInputs
from uvdro._compare.baselines import predict_methods
from uvdro._compare.grounds import Grounds, Partition, Source, weigh_grounds
from uvdro._compare.methods import ModelPair, TrainingSet, fit_pair
from uvdro._compare.result import Comparison
from uvdro._compare.scores import score_methods
from uvdro._compare.verdict import decide, explain, shifting_mix
from uvdro._held_out import Predictions
from uvdro._losses import default_loss, find_loss
from uvdro._shift.folds import Split
from uvdro._shift.routes import find_grouping
from uvdro._utils.messages import warn
from uvdro._utils.parallel import progress_bar, run_jobs
from uvdro._utils.typing import FloatArray, IndexArray, Seed
from uvdro._utils.validation import make_rng


def compare(
    X: Any,
    y: ArrayLike,
    annotations: Any = None,
    *,
    groups: Any = None,
    estimator: Any = None,
    shift: str | Sequence[str] | None = None,
    shift_share: float | Sequence[float] = 0.1,
    by_class: bool = False,
    embedder: Any = None,
    annotation_metric: Any = "auto",
    sample_weight: ArrayLike | None = None,
    task: str = "auto",
    test: tuple[Any, ...] | None = None,
    cv: Any = 5,
    baselines: Sequence[str] | None = None,
    n_jobs: int | None = None,
    random_state: Seed = None,
    verbose: bool | None = None,
) -> Comparison:
    """Find out whether robust training lowers the worst group's loss, and at what price.

    Every row is held out in turn. The ShiftRobust model, plain training and the baselines each
    learn everything from the other rows, their penalty included.

    Parameters
    ----------
    X, y, annotations, sample_weight
        As for `ShiftRobustRegressor.fit`.
    groups : array-like of shape (n_rows,), optional
        What to judge on; no model sees it. Several columns give their intersections, and some
        rows may have none. The default is the annotations' labels or, failing those, the
        subpopulations that the notes suggest.
    estimator : estimator or list of estimators, optional
        The model to train; the default is linear. One is used as it is. Of a list, each fold
        takes the one with the least cross-validated loss.
    shift, shift_share, by_class, embedder, annotation_metric
        As for `ShiftRobustClassifier`. `by_class` crosses the judged groups with the class too.
    task : {"auto", "classification", "regression"}, default="auto"
        "auto" goes by `estimator`, or else takes strings, booleans, any two values and up to 20
        distinct integers for classes.
    test : tuple, optional
        ``(X, y)``, ``(X, y, groups)`` or ``(X, y, groups, sample_weight)`` of rows to judge on, in
        place of the folds. Without groups they count as one.
    cv : int, splitter or iterable of (train, test), default=5
        A number gives shuffled folds. No row may be held out twice.
    baselines : list of str, optional
        Any of "uvdro", "intercept", "jtt", "balanced" and "group_dro"; the default is all that
        apply. The last two need labels, and "uvdro" a numeric X. The verdict needs none.
    n_jobs : int, optional
        How many folds joblib runs at once.
    random_state : int, Generator or RandomState, optional
    verbose : bool, optional
        Whether to show progress. By default, a long job does in a terminal or notebook.

    Returns
    -------
    Comparison
        With the `verdict`, the evidence, and the recommended `model`.

    Examples
    --------
    >>> from uvdro.datasets import make_medical
    >>> X, y, c = make_medical(q=0.1, random_state=0)
    >>> compare(X, y, annotations=c < 0, baselines=[], random_state=0).verdict
    'helps'
    """
    rng, encode = make_rng(random_state), None
    encoding = {"embedder": embedder, "annotation_metric": annotation_metric}
    options = encoding | {"shift": shift}
    if isinstance(X, TableInputs):
        X, encode, encoding = X.X, X.encode, encoding | X.text_options
    candidates = arguments.make_candidates(
        estimator,
        y,
        task,
        **options,
        shift_share=shift_share,
        by_class=by_class,
        random_state=int(rng.integers(2**31)),
    )
    rows, partition = arguments.read_rows(
        candidates[0], X, y, annotations, groups, sample_weight, **options
    )
    test_rows = None if test is None else arguments.read_test(test, rows, groups)
    splits = arguments.read_splits(cv, rows, rng) if test_rows is None else []
    rows, baselines, remarks = arguments.choose_baselines(baselines, rows, annotations, encoding)
    if rows.evidence.shifts and (rows.evidence.labels >= 0).all():
        remarks.append("The shift's words were not used, because every row has a label.")
    present = np.flatnonzero(rows.targets.weights)
    rows, partition = rows.take(present), partition and partition.take(present)

    def fold_job(train: IndexArray, held: IndexArray) -> Callable[[], _Fold]:
        fold = rows if encode is None else replace(rows, X=encode(present[train])[present])
        X_held = _safe_indexing(fold.X, held)
        return partial(_run_fold, candidates, fold.take(train), X_held, baselines)

    found: list[Warning] = []
    with closing(progress_bar("Comparing", len(splits) + 1, verbose=verbose)) as bar:
        models = fit_pair(candidates, rows, found, is_fold=False)  # first, to refuse bad input
        bar.update()
        if test_rows is None:
            folds = run_jobs([fold_job(*split) for split in splits], n_jobs=n_jobs, bar=bar)
            found += [warning for fold in folds for warning in fold.warnings]
            partition = partition or _annotated_groups(rows, models)
            values, judged = _pooled(rows, partition, splits, folds)
        else:
            values, judged = predict_methods(rows, models, test_rows.X, baselines, found), test_rows
    for warning in {str(warning): warning for warning in found}.values():
        warn(warning)

    predictions = {
        name: Predictions(judged.y, predicted, rows.targets.classes, judged.weights)
        for name, predicted in values.items()
    }
    plain, robust, is_test = predictions["plain"], predictions["robust"], test is not None
    grounds = weigh_grounds(judged.partition, plain, robust, by_class=by_class, is_test=is_test)
    return _conclude(predictions, grounds, models, remarks)


class _Fold(NamedTuple):
    values: dict[str, FloatArray]  # each method's predictions
    warnings: list[Warning]  # a worker cannot show them


def _run_fold(
    candidates: Sequence[Any], rows: TrainingSet, X_held: Any, baselines: Sequence[str]
) -> _Fold:
    found: list[Warning] = []
    models = fit_pair(candidates, rows, found, is_fold=True)
    return _Fold(predict_methods(rows, models, X_held, baselines, found), found)


def _pooled(
    rows: TrainingSet, partition: Partition, splits: Sequence[Split], folds: Sequence[_Fold]
) -> tuple[dict[str, FloatArray], JudgedRows]:
    """Join the folds' predictions.

    A row whose class its fold never saw is dropped: every method gives it a chance of 0, which
    would swamp its group.
    """
    targets, weights, classes = rows.targets
    order = np.concatenate([held for _, held in splits])
    is_seen = np.concatenate(
        [np.isin(targets[held], targets[train]) | (classes is None) for train, held in splits]
    )
    order = order[is_seen]
    values = {
        k: np.concatenate([fold.values[k] for fold in folds])[is_seen] for k in folds[0].values
    }
    return values, JudgedRows(None, rows.y[order], weights[order], partition.take(order))


def _annotated_groups(rows: TrainingSet, models: ModelPair) -> Partition:
    """Groups from the annotations alone: no row's own outcome has a say in where it goes."""
    robust = models.robust
    if robust.route_ == "plain":
        return Partition.whole(len(rows.y))
    shares = np.resize(np.asarray(robust.shift_share, dtype=np.float64), len(rows.evidence.shifts))
    learner = rows.learner(robust, l2=getattr(robust, "l2_", None))
    found = find_grouping(rows.evidence, learner, shares, make_rng(robust.random_state))
    source: Source = "labels" if found.route == "labels" else "subpopulations"
    return Partition(source, found.names, found.codes)


def _conclude(
    predictions: dict[str, Predictions], grounds: Grounds, models: ModelPair, remarks: list[str]
) -> Comparison:
    scores = score_methods(predictions, grounds)
    mix = shifting_mix(scores, grounds)
    verdict = decide(scores["robust"].worst_group_change, grounds, fell_back=models.fell_back)
    loss = find_loss(default_loss(predictions["plain"].classes is not None)).title
    fallback = models.robust.subpopulations_ if models.fell_back else None
    return Comparison(
        verdict=verdict,
        summary=explain(verdict, scores, grounds, mix, loss=loss, fallback=fallback) + remarks,
        judged_on=grounds.partition.source,
        group_sizes=dict(
            zip(grounds.partition.names, grounds.partition.sizes.tolist(), strict=True)
        ),
        loss=loss,
        models=models._asdict(),
        _scores=scores,
        _mix=mix,
    )
