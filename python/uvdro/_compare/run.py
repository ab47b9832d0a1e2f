"""`compare`: from its arguments to held-out predictions, and from those to a result."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone

from uvdro._annotations import EncodedAnnotations
from uvdro._compare import arguments
from uvdro._compare.decision import decide, explain
from uvdro._compare.folds import Pooled, Trained, Trial, hold_out, predict_test, train
from uvdro._compare.judging import Source, choose_groups, crossed
from uvdro._compare.result import Comparison
from uvdro._compare.scores import along_mix, score_methods
from uvdro._losses import default_loss, find_loss
from uvdro._shift import check_labels, read_evidence
from uvdro._utils.messages import trial_warnings, warn
from uvdro._utils.parallel import progress_bar
from uvdro._utils.typing import Seed
from uvdro._utils.validation import make_rng


def compare(
    X: Any,
    y: ArrayLike,
    annotations: Any = None,
    *,
    groups: Any = None,
    clusters: Any = None,
    time: Any = None,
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
    learn from the other rows.

    Parameters
    ----------
    X, y, annotations, sample_weight
        As for `ShiftRobustRegressor.fit`.
    groups : array-like of shape (n_rows,), optional
        What to judge on; no model sees it. Several columns give their intersections, and some
        rows may have none. The default is the annotations' labels or, failing those, the
        subpopulations that the notes suggest.
    clusters : array-like of shape (n_rows,), optional
        Names rows that belong together, such as one patient's visits. They stay on one side of
        every split, and count as one observation. Copies of a row always do.
    time : array-like of shape (n_rows,), optional
        Dates or numbers. Each fold is then predicted from earlier rows only.
    estimator : estimator or list of estimators, optional
        The model to train; the default is linear. One is used as it is. Of a list, the one with
        the least cross-validated loss is.
    shift, shift_share, by_class, embedder, annotation_metric
        As for `ShiftRobustClassifier`. `by_class` crosses the judged groups with the class too.
    task : {"auto", "classification", "regression"}, default="auto"
        "auto" goes by `estimator`, or else by `y`.
    test : tuple, optional
        ``(X, y, groups, sample_weight, clusters)`` of rows to judge on, in place of the folds. All
        after `y` may be left off. Without groups, the rows count as one group. Copies of training
        rows are not judged.
    cv : int, splitter or iterable of (train, test), default=5
        A number gives shuffled folds. No row may be held out twice.
    baselines : list of str, optional
        Any of "intercept", "balanced", "feature", "jtt", "group_dro" and "uvdro". The default is
        those of the first three that apply. The verdict needs none.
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
    rng, asked = make_rng(random_state), arguments.read_baselines(baselines)
    has_options = isinstance(annotations, arguments.WithTextOptions)
    annotations, text_options = annotations if has_options else (annotations, {})
    estimators = list(estimator) if isinstance(estimator, list | tuple) else [estimator]
    by_row = {"groups": groups, "clusters": clusters, "time": time, "sample_weight": sample_weight}
    rows = arguments.read_training(X, y, estimators, annotations=annotations, task=task, **by_row)
    reading = {"embedder": embedder, "annotation_metric": annotation_metric}
    options = {"shift": shift, "shift_share": shift_share, "by_class": by_class, **reading}
    seed = int(rng.integers(2**31))
    candidates = arguments.make_candidates(estimators, rows, **options, random_state=seed)
    test_rows = None if test is None else arguments.read_test(test, rows)
    splits = arguments.read_splits(cv, rows, rng) if test_rows is None else []
    evidence = read_evidence(rows.annotations, len(rows), shift=shift, **reading)
    check_labels(evidence[np.flatnonzero(rows.weights)])
    encoded = None
    if "uvdro" in asked:
        with trial_warnings("UV-DRO", []):  # they were given when the annotations were read
            encoded = EncodedAnnotations(rows.annotations, **reading, **text_options)

    caught: list[Warning] = []
    with closing(progress_bar("Comparing", len(splits) + 1, verbose=verbose)) as bar:
        with trial_warnings("ShiftRobust", caught):
            final = train(candidates, replace(rows, annotations=None), evidence, None)
        bar.update()
        held_out, robust, annotated = final
        rows = replace(held_out.rows, groups=held_out.rows.groups or annotated)
        trial = Trial(
            rows=replace(rows, groups=crossed(rows)) if by_class else rows,
            evidence=evidence,
            model=clone(robust),
            l2=held_out.l2 if robust.estimator is None else None,
            baselines=asked if annotated or baselines is not None else ["intercept"],
            labels=None if robust.route_ == "notes" else annotated,
            encoded=encoded,
        )
        if test_rows is None:
            rows = replace(rows, clusters=held_out.clusters)
            pooled = hold_out(trial, rows, splits, n_jobs=n_jobs, bar=bar)
        else:
            pooled = predict_test(trial, final, test_rows)

    caught += [warning for fold in pooled.folds for warning in fold.warnings]
    for warning in {str(warning): warning for warning in caught}.values():
        warn(warning)
    left_out = {k: why for fold in pooled.folds for k, why in fold.left_out.items() if baselines}
    remarks = [f"Left out the baseline {name!r}: {why}." for name, why in left_out.items()]
    if evidence.shifts and evidence.groups.is_known.all():
        remarks.append("The shift's words were not used, because every row has a label.")
    if test_rows is not None and (n_copies := len(test_rows) - len(pooled.rows)):
        remarks.append(f"Test rows that are copies of training rows were not judged: {n_copies:,}.")
    source: Source = "labels" if evidence.groups.labels else "subpopulations"
    names = pooled.rows.groups.names if pooled.rows.groups else []
    if groups is not None or (test is not None and not set(names) <= set(evidence.groups.labels)):
        source = "groups"
    return _conclude(final, pooled, source, remarks, is_test=test is not None)


def _conclude(
    final: Trained, pooled: Pooled, source: Source, remarks: list[str], *, is_test: bool
) -> Comparison:
    models = {"plain": final.robust.for_mix("training"), "robust": final.robust}
    held_out, fallback = pooled.methods(), final.robust.subpopulations_ if final.is_plain else None
    if final.is_plain:  # whatever the folds did, the model on offer is the plain one
        held_out["robust"] = held_out["plain"]
    options = {"by_class": final.robust.by_class, "is_test": is_test}
    rows = replace(pooled.rows, X=final.held_out.view(pooled.rows.X))
    judged = choose_groups(rows, source, held_out["plain"], held_out["robust"], **options)
    scores = score_methods(held_out, judged)
    mix = along_mix(scores, judged, models["plain"].mix_, pooled.towards)
    verdict = decide(scores["robust"].worst_group_change, judged)
    loss = find_loss(default_loss(pooled.rows.classes is not None)).title
    return Comparison(
        verdict=verdict,
        summary=explain(verdict, scores, judged, mix, loss, fallback) + remarks,
        judged_on=judged.source,
        group_sizes=dict(zip(judged.groups.names, judged.groups.sizes.tolist(), strict=True)),
        loss=loss,
        models=models,
        _scores=scores,
        _mix=mix,
    )
