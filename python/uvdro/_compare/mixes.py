"""The average loss as plain training's worst group grows, and the others keep their proportions."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from uvdro._compare.judging import JudgedRows
from uvdro._compare.scores import MethodScores
from uvdro._held_out import Predictions

_SHARES = (0.0, 0.1, 0.25, 0.5, 0.75, 0.9, 1.0)


class AlongMix(NamedTuple):
    """A fixed model's loss is linear in the share. One that is set to each mix has a curve."""

    group: str
    share: float  # today
    ends: dict[str, tuple[float, float]]  # each method's loss at the shares 0 and 1
    curve: tuple[tuple[float, float], ...] = ()  # shares, with the loss of the model set to each

    def loss(self, method: str, share: float) -> float:
        return float(np.interp(share, (0, 1), self.ends[method]))

    @property
    def break_even(self) -> float | None:
        """The share above which the robust model has the lower average loss, if there is one."""
        cost, change = np.subtract(self.ends["robust"], self.ends["plain"])
        return None if change >= 0 else float(max(cost, 0) / (max(cost, 0) - change))


def along_mix(
    scores: dict[str, MethodScores],
    judged: JudgedRows,
    towards: Callable[[str, float], Predictions | None],
) -> AlongMix | None:
    """`towards` predicts with a fraction of the mix given over to a group, if the model can."""
    groups = judged.groups
    if len(groups.labels) < 2:
        return None
    losses = {name: [loss.value for loss in found.group_losses] for name, found in scores.items()}
    worst, today = int(np.argmax(losses["plain"])), groups.shares(judged.weights)
    others = np.where(np.arange(len(today)) == worst, 0, today)

    def ends(means: Sequence[float]) -> tuple[float, float]:
        return float(np.average(means, weights=others)), means[worst]

    name, now, curve = groups.names[worst], float(today[worst]), []
    for share in sorted([now, *(share for share in _SHARES if abs(share - now) > 0.03)]):
        if (found := towards(name, (share - now) / (1 - now))) is not None:
            means = groups.means(found.losses, judged.weights).tolist()
            curve.append((share, float(np.interp(share, (0, 1), ends(means)))))
    return AlongMix(name, now, {k: ends(means) for k, means in losses.items()}, tuple(curve))
