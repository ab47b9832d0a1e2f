"""Each method's measures on the held-out rows: in all, by group, and as the mix moves."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from uvdro._compare.judging import JudgedRows
from uvdro._held_out import Predictions
from uvdro._results import Estimate

TITLES = {
    "plain": "Plain training",
    "robust": "ShiftRobust",
    "intercept": "Intercept moved",
    "balanced": "Balanced weights",
    "feature": "Annotation as a feature*",
    "jtt": "Errors upweighted (JTT)",
    "group_dro": "Group DRO",
    "uvdro": "UV-DRO (the paper's)",
}
_SHARES = (0.0, 0.1, 0.25, 0.5, 0.75, 0.9, 1.0)


@dataclass(frozen=True, slots=True, kw_only=True)
class MethodScores:
    """A change is relative: -0.2 is a fifth below plain training, or below the robust model."""

    average_loss: float
    metrics: dict[str, float]
    group_losses: list[Estimate]
    group_metrics: list[dict[str, float]]
    average_change: Estimate
    worst_group_change: Estimate
    against_robust: Estimate

    @property
    def worst_group_loss(self) -> float:
        return max(loss.value for loss in self.group_losses)


def score_methods(held_out: dict[str, Predictions], judged: JudgedRows) -> dict[str, MethodScores]:
    plain, robust, groups = held_out["plain"], held_out["robust"], judged.groups
    by_group, overall = judged.means(by_group=True), judged.means(by_group=False)
    return {
        name: MethodScores(
            average_loss=found.average_loss,
            metrics=found.metrics(),
            group_losses=by_group.estimates(found.losses),
            group_metrics=[
                replace(found, weights=judged.weights).take(groups.codes == group).metrics()
                for group in range(len(groups.labels))
            ],
            average_change=overall.worst_change(plain.losses, found.losses),
            worst_group_change=by_group.worst_change(plain.losses, found.losses),
            against_robust=by_group.worst_change(robust.losses, found.losses),
        )
        for name, found in held_out.items()
    }


class AlongMix(NamedTuple):
    """The average loss as plain training's worst group grows, and the rest keep their proportions.

    A fixed model's is linear in the group's share. One that is set to each mix has a curve.
    """

    group: str
    share: float  # today
    ends: dict[str, tuple[float, float]]  # each method's loss at the shares 0 and 1
    curve: tuple[tuple[float, float], ...] = ()  # shares, with the loss of the model set to each

    @property
    def break_even(self) -> float | None:
        """The share above which the robust model has the lower average loss, if there is one."""
        cost, change = np.subtract(self.ends["robust"], self.ends["plain"])
        return None if change >= 0 else float(max(cost, 0) / (max(cost, 0) - change))


def along_mix(
    scores: dict[str, MethodScores],
    judged: JudgedRows,
    training_mix: Mapping[str, float],
    towards: Callable[[str, float], Predictions | None],
) -> AlongMix | None:
    """`towards` predicts with a fraction of the mix given over to a group, if the model can."""
    groups = judged.groups
    if len(groups.labels) < 2:
        return None
    losses = {name: [loss.value for loss in found.group_losses] for name, found in scores.items()}
    worst, today = int(np.argmax(losses["plain"])), groups.shares(judged.weights)
    if judged.source == "labels" and set(training_mix) == set(groups.names):
        today = np.array([training_mix[name] for name in groups.names])  # it used unlabelled rows
    others = np.where(np.arange(len(today)) == worst, 0, today)

    def ends(means: Sequence[float]) -> tuple[float, float]:
        return float(np.average(means, weights=others)), means[worst]

    name, now, curve = groups.names[worst], float(today[worst]), []
    for share in sorted([now, *(share for share in _SHARES if abs(share - now) > 0.03)]):
        if (found := towards(name, (share - now) / (1 - now))) is not None:
            means = groups.means(found.losses, judged.weights).tolist()
            curve.append((share, float(np.interp(share, (0, 1), ends(means)))))
    return AlongMix(name, now, {k: ends(means) for k, means in losses.items()}, tuple(curve))
