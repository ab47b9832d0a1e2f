"""Every method's predictions for rows that it was not trained on. A fold is one joblib job."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from uvdro._compare.baselines import Baselines
from uvdro._compare.judging import MIN_GROUP_ROWS
from uvdro._compare.scores import TITLES
from uvdro._held_out import HeldOut, Predictions
from uvdro._held_out.copies import copies_of_training
from uvdro._held_out.estimators import estimator_outputs
from uvdro._held_out.folds import Split
from uvdro._inputs import Groups, Rows, take_rows
from uvdro._inputs.features import read_features
from uvdro._inputs.targets import frozen_classes
from uvdro._shift import Evidence, Parts, fit_held_out
from uvdro._utils.labels import positions
from uvdro._utils.messages import InputError, arg, trial_warnings
from uvdro._utils.parallel import run_jobs
from uvdro._utils.typing import BoolArray, FloatArray
from uvdro._utils.validation import make_rng


class Trained(NamedTuple):
    held_out: HeldOut
    robust: Any
    groups: Groups | None  # from the annotations alone

    @property
    def is_plain(self) -> bool:
        return bool(self.robust.mix_ == self.robust.for_mix("training").mix_)


class Trial(NamedTuple):
    """All that the folds share, which a worker is sent once."""

    rows: Rows  # with the groups to judge on
    evidence: Evidence
    model: Any  # unfitted
    l2: float | None  # of the linear model on all rows
    baselines: Sequence[str]
    labels: Groups | None  # to try as a feature
    encoded: Any  # the annotations, for the paper's UV-DRO


class Fold(NamedTuple):
    outputs: dict[str, FloatArray]  # by method
    classes: Any  # those that it trained on, and has chances for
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
        rows = self.rows
        if rows.classes is not None:
            for k, fold in enumerate(self.folds):
                chances = np.zeros((len(outputs[k]), rows.n_classes))
                chances[:, np.isin(rows.classes, fold.classes)] = outputs[k]
                outputs[k] = chances
        return Predictions.for_rows(rows, np.concatenate(outputs)[self.is_judged])


def train(models: Sequence[Any], rows: Rows, evidence: Evidence, l2: float | None) -> Trained:
    """Fit the ShiftRobust model whose plain part has the least held-out loss."""

    def start(model: Any) -> tuple[HeldOut, Any, np.random.Generator]:
        X = read_features(rows.X, model) if model.estimator is None else rows.X
        rng = make_rng(model.random_state)
        return HeldOut(model.estimator, replace(rows, X=X), rng, l2=l2, n_jobs=1), model, rng

    held_out, model, rng = min(map(start, models), key=lambda s: s[0].predictions.average_loss)
    evidence = evidence[held_out.rows.positions]
    groups = fit_held_out(model, held_out, evidence, rng)
    if evidence.groups.labels:  # even those that the model declined
        groups = evidence.groups
    return Trained(held_out, model, groups if groups and groups.is_known.any() else None)


def hold_out(trial: Trial, rows: Rows, splits: Sequence[Split], **options: Any) -> Pooled:
    """A row whose class its fold never saw is dropped: its chance of 0 would swamp its group."""
    folds = run_jobs([partial(_run_fold, trial, split) for split in splits], **options)
    y, is_quantity = rows.y, rows.classes is None
    is_judged = np.concatenate([is_quantity | np.isin(y[b], y[a]) for a, b in splits])
    return Pooled(folds, rows.take(np.concatenate([b for _, b in splits])[is_judged]), is_judged)


def predict_test(trial: Trial, trained: Trained, test: Rows) -> Pooled:
    old, groups, labels = trial.labels, test.groups, None
    if old is not None and groups is not None and set(groups.names) <= set(old.names):
        codes = np.append(positions(groups.names, old.names), -1)[groups.codes]
        labels = old, replace(old, codes=codes)
    fold = _predict(trial, trained, test.X, labels, [])
    X, X_new = trained.held_out.matrix, trained.held_out.view(test.X)
    is_fresh = ~copies_of_training(X, trial.rows.y, X_new, test.y)
    if (n_fresh := is_fresh.sum()) < MIN_GROUP_ROWS:
        raise InputError(
            f"{arg.test} has {n_fresh} rows that are no copies of training rows, but needs "
            f"{MIN_GROUP_ROWS}."
        )
    return Pooled([fold], test.take(np.flatnonzero(is_fresh)), is_fresh)


def _run_fold(trial: Trial, split: Split) -> Fold:
    (inside, held), rows, caught = split, trial.rows.take(split[0]), list[Warning]()
    if rows.classes is not None and frozen_classes(trial.model.estimator) is None:
        seen, y = np.unique(rows.y, return_inverse=True)
        rows = replace(rows, y=y, classes=rows.classes[seen])
    # A penalty is worth a number of rows, so it is stronger on a fold than on all of them.
    l2 = trial.l2 and trial.l2 * trial.rows.weights.sum() / rows.weights.sum()
    with trial_warnings("ShiftRobust", caught):
        trained = train([clone(trial.model)], rows, trial.evidence, l2)
    labels = (trial.labels.take(inside), trial.labels.take(held)) if trial.labels else None
    return _predict(trial, trained, take_rows(trial.rows.X, held), labels, caught)


def _predict(
    trial: Trial,
    trained: Trained,
    X_new: Any,
    labels: tuple[Groups, Groups] | None,  # of the training rows and the new ones
    caught: list[Warning],
) -> Fold:
    model, rows = trained.robust, trained.held_out.rows
    robust = estimator_outputs(model, X_new, rows.classes)  # first, since it checks the columns
    parts, memberships = model._mixture.parts(X_new), model.memberships_
    outputs = {"plain": parts.plain, "robust": parts.plain if trained.is_plain else robust}

    distances = None if trial.encoded is None else trial.encoded[rows.positions].distances()
    baselines = Baselines(trained.held_out, memberships, X_new, parts.plain, labels, distances)
    left_out, mixes = {}, {}
    for name in trial.baselines:
        try:
            with trial_warnings(TITLES[name], caught):
                outputs[name] = getattr(baselines, name)()
        except InputError as error:
            left_out[name] = str(error).rstrip(".")
    if len(parts.shares) > 1:
        if (groups := rows.groups) is not None:
            means = np.transpose([groups.means(column, rows.weights) for column in memberships.T])
            mixes = {k: mix for k, mix in zip(groups.names, means, strict=True) if mix.sum() > 0}
        mixes |= dict(zip(model.mix_, np.eye(len(parts.shares)), strict=True))
    return Fold(outputs, rows.classes, parts, mixes, left_out, caught)
