"""`compare`: from its arguments to held-out predictions, and from those to a result."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import _safe_indexing

from uvdro._compare import arguments
from uvdro._compare.arguments import Refitted
from uvdro._compare.baselines import predict_methods
from uvdro._compare.grounds import Grounds, Partition, weigh_grounds
from uvdro._compare.methods import ModelPair, TrainingSet, fit_pair
from uvdro._compare.result import Comparison
from uvdro._compare.scores import score_methods
from uvdro._compare.verdict import decide, explain, shifting_mix
from uvdro._evaluation import Predictions
from uvdro._losses import default_loss, find_loss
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
    if isinstance(X, Refitted):
        X, encode = X
    options = {"shift": shift, "embedder": embedder, "annotation_metric": annotation_metric}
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
    held_out = None if test is None else arguments.read_test(test, rows, groups)
    splits = arguments.read_splits(cv, rows, rng) if held_out is None else []
    rows, baselines, remarks = arguments.choose_baselines(baselines, rows, annotations, options)
    present = np.flatnonzero(rows.targets.weights)
    rows, partition = rows.take(present), partition and partition.take(present)

    found: list[Warning] = []
    with closing(progress_bar("Comparing", len(splits) + 1, verbose=verbose)) as bar:
        models = fit_pair(candidates, rows, found, is_fold=False)  # first, to refuse bad input
        bar.update()
        if held_out is None:
            jobs = []
            for train, held in splits:
                fold = rows if encode is None else replace(rows, X=encode(present[train])[present])
                X_held = _safe_indexing(fold.X, held)
                jobs.append(partial(_run_fold, candidates, fold.take(train), X_held, baselines))
            folds, warnings = zip(*run_jobs(jobs, n_jobs=n_jobs, bar=bar), strict=True)
            found += [warning for fold_warnings in warnings for warning in fold_warnings]
            order = np.concatenate([held for _, held in splits])
            predictions, order = _pooled(rows, folds, order)
            partition = (partition or _annotated_groups(rows, models)).take(order)
        else:
            values = predict_methods(rows, models, held_out.X, baselines, found)
            classes, partition = rows.targets.classes, held_out.partition
            predictions = {
                name: Predictions(held_out.y, found_values, classes, held_out.weights)
                for name, found_values in values.items()
            }
    for warning in {str(warning): warning for warning in found}.values():
        warn(warning)

    plain, robust = predictions["plain"], predictions["robust"]
    grounds = weigh_grounds(partition, plain, robust, by_class=by_class, is_test=test is not None)
    return _conclude(predictions, grounds, models, remarks)


def _run_fold(
    candidates: Sequence[Any], rows: TrainingSet, X_held: Any, baselines: Sequence[str]
) -> tuple[dict[str, FloatArray], list[Warning]]:
    found: list[Warning] = []
    models = fit_pair(candidates, rows, found, is_fold=True)
    return predict_methods(rows, models, X_held, baselines, found), found


def _pooled(
    rows: TrainingSet, folds: Sequence[dict[str, FloatArray]], order: IndexArray
) -> tuple[dict[str, Predictions], IndexArray]:
    """Join the folds' predictions of the rows in `order`, and say which rows they are."""
    targets, weights, classes = rows.targets
    # The only row of its class gets a chance of 0 from every method, which would swamp its group.
    is_fair = (
        np.full(len(order), True) if classes is None else np.bincount(targets)[targets[order]] > 1
    )
    return {
        name: Predictions(
            rows.y[order], np.concatenate([fold[name] for fold in folds]), classes, weights[order]
        ).take(is_fair)
        for name in folds[0]
    }, order[is_fair]


def _annotated_groups(rows: TrainingSet, models: ModelPair) -> Partition:
    """Groups from the annotations alone: no row's own outcome has a say in where it goes."""
    robust = models.robust
    if robust.route_ == "plain":
        return Partition.whole(len(rows.y))
    shares = np.resize(np.asarray(robust.shift_share, dtype=np.float64), len(rows.evidence.shifts))
    learner = rows.learner(robust, l2=getattr(robust, "l2_", None))
    found = find_grouping(rows.evidence, learner, shares, make_rng(robust.random_state))
    source = "labels" if found.route == "labels" else "subpopulations"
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
