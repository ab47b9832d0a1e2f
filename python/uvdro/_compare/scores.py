"""One method's measures on the held-out rows, in all and by group."""

from dataclasses import dataclass, replace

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
