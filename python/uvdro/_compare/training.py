"""Training the robust model on some rows. The plain one, and its held-out scores, come with it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from uvdro._held_out import HeldOut
from uvdro._inputs import Groups, Rows
from uvdro._inputs.features import read_features
from uvdro._shift import Evidence, find_route, fit_held_out
from uvdro._utils.validation import make_rng


class Trained(NamedTuple):
    held_out: HeldOut
    robust: Any

    @property
    def plain(self) -> Any:
        return self.robust.for_mix("training")

    @property
    def is_plain(self) -> bool:
        """Whether the robust model kept the training mix."""
        return bool(self.robust.mix_ == self.plain.mix_)


def train(
    candidates: Sequence[Any], rows: Rows, evidence: Evidence, l2: float | None = None
) -> Trained:
    """Fit the ShiftRobust candidate whose plain model has the least held-out loss."""

    def hold_out(model: Any) -> tuple[HeldOut, Any, np.random.Generator]:
        X = read_features(rows.X, model) if model.estimator is None else rows.X
        rng = make_rng(model.random_state)
        return HeldOut(model.estimator, replace(rows, X=X), rng, l2=l2, n_jobs=1), model, rng

    trials = map(hold_out, candidates)
    held_out, model, rng = min(trials, key=lambda trial: trial[0].predictions.average_loss)
    return Trained(held_out, fit_held_out(model, held_out, evidence[held_out.rows.positions], rng))


def annotated_groups(trained: Trained, evidence: Evidence) -> Groups | None:
    """Groups from the annotations alone: no row's own outcome has a say in where it goes."""
    held_out, model = trained
    evidence = evidence[held_out.rows.positions]
    if evidence.label_names:
        return Groups(tuple(evidence.label_names), evidence.labels)
    if model.route_ == "plain":
        return None
    route = find_route(evidence, held_out, model._read_options().shares, make_rng(0))
    return route.groups if route.groups.is_known.any() else None
