"""One method's measures on the held-out rows, in all and by group."""

from dataclasses import dataclass, replace

from uvdro._compare.grounds import Grounds, Partition
from uvdro._compare.intervals import GroupMeans, Interval
from uvdro._held_out import Predictions

_NEGLIGIBLE = 1e-10  # of a constant prediction's loss

TITLES = {
    "plain": "Plain training",
    "robust": "ShiftRobust",
    "uvdro": "UV-DRO (the paper's)",
    "intercept": "Intercept moved",
    "jtt": "Errors upweighted (JTT)",
    "balanced": "Balanced weights",
    "group_dro": "Group DRO",
}


@dataclass(frozen=True, slots=True, kw_only=True)
class MethodScores:
    """A change is relative: -0.2 is a fifth below plain training, or below the robust model."""

    average_loss: float
    metrics: dict[str, float]
    group_losses: list[Interval]
    group_metrics: list[dict[str, float]]
    average_change: Interval
    worst_group_change: Interval
    against_robust: Interval

    @property
    def worst_group_loss(self) -> float:
        return max(loss.value for loss in self.group_losses)


def score_methods(held_out: dict[str, Predictions], grounds: Grounds) -> dict[str, MethodScores]:
    plain, robust, codes = held_out["plain"], held_out["robust"], grounds.partition.codes
    floor = _NEGLIGIBLE * ((plain.classes is None and float(plain.y.var())) or 1.0)
    by_group = GroupMeans(codes, grounds.weights, floor)
    overall = GroupMeans(Partition.whole(len(codes)).codes, plain.weights, floor)
    return {
        name: MethodScores(
            average_loss=found.average_loss,
            metrics=found.metrics(),
            group_losses=by_group.intervals(found.losses),
            group_metrics=[
                replace(found, weights=grounds.weights).take(codes == group).metrics()
                for group in range(len(grounds.partition.sizes))
            ],
            average_change=overall.worst_change(plain.losses, found.losses),
            worst_group_change=by_group.worst_change(plain.losses, found.losses),
            against_robust=by_group.worst_change(robust.losses, found.losses),
        )
        for name, found in held_out.items()
    }
