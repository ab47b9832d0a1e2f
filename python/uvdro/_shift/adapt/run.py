"""What `fit` keeps of the training rows for later, and the update that stands on it."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from uvdro._held_out import HeldOut, Predictions
from uvdro._held_out.copies import find_clusters
from uvdro._held_out.folds import make_splits
from uvdro._held_out.predictions import smooth_chances
from uvdro._inputs import Rows
from uvdro._inputs.view import NumericView
from uvdro._results import Estimate
from uvdro._results.intervals import count_effective
from uvdro._results.means import GroupMeans
from uvdro._shift.adapt.change import MIN_ROWS, Change, LossChange, Share
from uvdro._shift.adapt.correction import Correction, CorrectionProblem
from uvdro._shift.adapt.drift import ColumnMoments, find_shifts
from uvdro._shift.adapt.mix import GroupProfiles, estimate_mix
from uvdro._shift.mixture import Mixture, Parts
from uvdro._utils.typing import FloatArray, IndexArray

_FOLDS = 5
_MISSED_ROWS = 10  # of other classes, expected and not seen, after which they were left blank


@dataclass(frozen=True, eq=False)
class Reference:
    """The training rows in summary. It has nothing that one of them wrote."""

    n_rows: int
    noise: float  # the held-out loss
    class_weights: FloatArray | None
    groups: GroupProfiles | None
    columns: ColumnMoments

    @classmethod
    def learn(
        cls,
        held_out: HeldOut,
        parts: Parts,
        memberships: FloatArray,
        view: NumericView,
        *,
        weighs_classes: bool,
    ) -> Self:
        """`parts` are held out."""
        rows, losses = held_out.rows, held_out.losses
        weights, class_weights = rows.weights, None
        if weighs_classes:  # which a batch without outcomes cannot be weighted to match
            class_weights = np.bincount(rows.y, weights) / np.maximum(np.bincount(rows.y), 1)
            weights = weights / class_weights[rows.y]
        capped = np.minimum(losses, np.quantile(losses, 0.99, method="lower"))
        noise = float(np.average(capped, weights=weights))
        groups = GroupProfiles.learn(parts, memberships, weights) if len(parts.shares) > 1 else None
        columns = ColumnMoments.learn(view, parts.matrix, weights)
        return cls(len(rows), noise, class_weights, groups, columns)


def adapt(
    mixture: Mixture,
    reference: Reference,
    batch: Rows,
    parts: Parts,
    outputs: FloatArray,
    *,
    mix: FloatArray,
    correction: Correction | None,
    rng: np.random.Generator,
) -> tuple[FloatArray, Correction | None, Change]:
    """Update `mix` and `correction`. They and `outputs` are those of the model so far."""
    known = np.flatnonzero(batch.has_outcome)
    n_rows, n_outcomes = _count(batch.weights), _count(batch.weights[known])
    change = Change(n_rows=n_rows, n_outcomes=n_outcomes, was_corrected=correction is not None)
    if n_rows < MIN_ROWS:
        return mix, correction, change

    names = mixture.features.view.names
    shifts, n_moved = find_shifts(reference.columns, names, parts.matrix, batch.weights)
    change = replace(change, features=shifts, n_features=len(names), n_moved=n_moved)
    if (groups := reference.groups) is not None:
        unbounded = np.full_like(mixture.features.lows, np.inf)
        unclipped = replace(mixture.features, lows=-unbounded, highs=unbounded)(parts.matrix)
        found = estimate_mix(groups, parts, unclipped, batch.weights)
        ratios = found.shares / groups.shares  # not `mixture.shares`, which has any class weights
        mix = mixture.shares * ratios / (mixture.shares @ ratios)
        ends = np.array([groups.shares, *found]).tolist()
        change = replace(change, mix=tuple(map(Share, mixture.names, *ends)))
    if n_outcomes < MIN_ROWS:
        return mix, correction, change

    labelled, outputs = batch.take(known), outputs[known]
    if reference.class_weights is not None:
        labelled = replace(labelled, weights=labelled.weights * reference.class_weights[labelled.y])
    if len(known) < len(batch) and _lacks_other_classes(labelled, outputs):
        return mix, correction, replace(change, has_one_class=True)
    features, uncorrected = parts.features, parts.at(mix)
    start = correction or Correction.identity(features, uncorrected, reference.n_rows)
    problem = CorrectionProblem(start, features, uncorrected, reference.noise)

    def correct(rows: IndexArray) -> Correction:
        return problem.solve(known[rows], labelled.y[rows], labelled.weights[rows])

    clusters, held_out = find_clusters(labelled), outputs.copy()
    for train, test in make_splits(_FOLDS, labelled, clusters, rng) if np.ptp(clusters) else ():
        held_out[test] = correct(train)(features[known[test]], uncorrected[known[test]])
    loss = _compare(labelled, clusters, outputs, held_out, reference)
    return mix, correct(np.arange(len(known))), replace(change, loss=loss)


def _count(weights: FloatArray) -> int:
    worth = round(count_effective(weights)) if len(weights) else 0
    return worth if worth < MIN_ROWS else len(weights)


def _lacks_other_classes(rows: Rows, outputs: FloatArray) -> bool:
    """As when only the events were recorded, and a blank means that nothing happened."""
    if rows.classes is None or np.ptp(rows.y):
        return False
    return bool(np.sum(1 - outputs[:, rows.y[0]]) > _MISSED_ROWS)


def _compare(
    rows: Rows, clusters: IndexArray, before: FloatArray, after: FloatArray, reference: Reference
) -> LossChange:
    old, new = (
        Predictions.for_rows(rows, smooth_chances(outputs, reference.n_rows))
        for outputs in (before, after)
    )
    means = GroupMeans(np.zeros_like(clusters), rows.weights, [clusters], 1e-10 * old.average_loss)
    change = means.worst_change(old.losses, new.losses) if old.average_loss else Estimate(0, 0, 0)
    gain = Estimate(-change.value, -change.high, -change.low)
    name = "squared error" if rows.classes is None else "log loss"
    return LossChange(name, old.average_loss, new.average_loss, gain)
