"""Every method's predictions for rows that it was not trained on. A fold is one joblib job."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone

from uvdro._compare.baselines import Baselines
from uvdro._compare.scores import TITLES
from uvdro._compare.training import Trained, train
from uvdro._held_out import Predictions
from uvdro._held_out.estimators import estimator_outputs
from uvdro._held_out.folds import Split
from uvdro._held_out.trials import trial_warnings
from uvdro._inputs import Groups, Rows, take_rows
from uvdro._shift import Evidence, Parts
from uvdro._utils.labels import positions
from uvdro._utils.messages import InputError
from uvdro._utils.parallel import run_jobs
from uvdro._utils.typing import BoolArray, FloatArray, IndexArray


@dataclass(frozen=True, kw_only=True, eq=False)
class Trial:
    """All that the folds share, which a worker is sent once."""

    rows: Rows  # with the groups to judge on
    evidence: Evidence
    model: Any  # unfitted
    l2: float | None  # of the linear model on all rows
    baselines: Sequence[str]
    labels: Groups | None  # to try as a feature
    encoded: Any  # the annotations, for the paper's UV-DRO
    encode: Callable[[IndexArray], Any] | None  # X, as the rows at these positions would have it


@dataclass(frozen=True, eq=False)
class Fold:
    """Chances are for the classes that it trained on."""

    outputs: dict[str, FloatArray]  # by method
    classes: NDArray[Any] | None
    parts: Parts
    mixes: dict[str, FloatArray]  # of the model's subpopulations, within each judged group
    left_out: dict[str, str]  # baselines, and why
    warnings: list[Warning]  # a worker cannot show them

    def towards(self, group: str, fraction: float) -> FloatArray:
        """The outputs, with this fraction of the training mix replaced by the group's own."""
        shares = self.parts.shares
        mix = np.maximum(shares + fraction * (self.mixes.get(group, shares) - shares), 0)
        return self.parts.at(mix / mix.sum())


class Pooled(NamedTuple):
    """The folds' held-out rows, end to end."""

    folds: Sequence[Fold]
    rows: Rows
    is_judged: BoolArray  # which of the folds' rows are among `rows`

    def methods(self) -> dict[str, Predictions]:
        names = [k for k in self.folds[0].outputs if all(k in fold.outputs for fold in self.folds)]
        return {name: self._join([fold.outputs[name] for fold in self.folds]) for name in names}

    def towards(self, group: str, fraction: float) -> Predictions | None:
        if not any(group in fold.mixes for fold in self.folds):
            return None
        return self._join([fold.towards(group, fraction) for fold in self.folds])

    def _join(self, outputs: list[FloatArray]) -> Predictions:
        rows, codes = self.rows, None
        if rows.classes is not None:
            codes = np.arange(len(rows.classes))
            for k, fold in enumerate(self.folds):
                chances = np.zeros((len(outputs[k]), len(codes)))
                chances[:, np.isin(rows.classes, fold.classes)] = outputs[k]  # type: ignore[arg-type]
                outputs[k] = chances
        return Predictions(rows.y, np.concatenate(outputs)[self.is_judged], codes, rows.weights)


def hold_out(
    trial: Trial, rows: Rows, splits: Sequence[Split], *, n_jobs: int | None, bar: Any
) -> Pooled:
    """A row whose class its fold never saw is dropped: its chance of 0 would swamp its group."""
    folds = run_jobs([partial(_run_fold, trial, split) for split in splits], n_jobs=n_jobs, bar=bar)
    y, is_quantity = rows.y, rows.classes is None
    is_judged = np.concatenate([is_quantity | np.isin(y[b], y[a]) for a, b in splits])
    return Pooled(folds, rows.take(np.concatenate([b for _, b in splits])[is_judged]), is_judged)


def predict_test(trial: Trial, trained: Trained, test: Rows) -> Pooled:
    old, groups, labels = trial.labels, test.groups, None
    if old is not None and groups is not None and set(groups.names) <= set(old.names):
        codes = np.append(positions(groups.names, old.names), -1)[groups.codes]
        labels = old, replace(old, codes=codes)
    fold = _predict_methods(trial, trained, test.X, trial.rows.groups, labels, [])
    return Pooled([fold], test, np.ones(len(test), dtype=bool))


def _run_fold(trial: Trial, split: Split) -> Fold:
    (inside, held), rows = split, trial.rows
    if trial.encode is not None:
        rows = replace(rows, X=take_rows(trial.encode(rows.positions[inside]), rows.positions))
    own, caught = rows.take(inside), list[Warning]()
    if own.classes is not None:
        seen, y = np.unique(own.y, return_inverse=True)
        own = replace(own, y=y, classes=own.classes[seen])
    # A penalty is worth a number of rows, so it is stronger on a fold than on all of them.
    l2 = trial.l2 and trial.l2 * rows.weights.sum() / own.weights.sum()
    with trial_warnings("ShiftRobust", caught):
        trained = train([clone(trial.model)], own, trial.evidence, l2)
    labels = trial.labels and (trial.labels.take(inside), trial.labels.take(held))
    return _predict_methods(trial, trained, take_rows(rows.X, held), own.groups, labels, caught)


def _predict_methods(
    trial: Trial,
    trained: Trained,
    X_new: Any,
    groups: Groups | None,
    labels: tuple[Groups, Groups] | None,
    caught: list[Warning],
) -> Fold:
    """`groups` are the training rows', and `labels` those and the new rows'."""
    (held_out, model), rows = trained, trained.held_out.rows
    robust = estimator_outputs(model, X_new, rows.classes)  # first, since it checks the columns
    parts, memberships = model._mixture.parts(X_new), model.memberships_
    outputs = {"plain": parts.plain, "robust": parts.plain if trained.is_plain else robust}

    distances = None if trial.encoded is None else trial.encoded[rows.positions].distances()
    baselines = Baselines(held_out, memberships, X_new, parts.plain, labels, distances)
    left_out, mixes = {}, {}
    for name in trial.baselines:
        try:
            with trial_warnings(TITLES[name], caught):
                outputs[name] = getattr(baselines, name)()
        except InputError as error:
            left_out[name] = str(error).rstrip(".")
    if groups is not None and len(parts.shares) > 1:
        means = np.transpose([groups.means(column, rows.weights) for column in memberships.T])
        mixes = {name: mix for name, mix in zip(groups.names, means, strict=True) if mix.sum() > 0}
        mixes |= dict(zip(model.mix_, np.eye(len(parts.shares)), strict=True))
    return Fold(outputs, rows.classes, parts, mixes, left_out, caught)
