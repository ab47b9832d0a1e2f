"""From the scores to one word, and the sentences that explain it."""

import math
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from uvdro._compare.grounds import Grounds
from uvdro._compare.intervals import Interval
from uvdro._compare.scores import TITLES, MethodScores
from uvdro._shift import Subpopulations

Verdict: TypeAlias = Literal["helps", "unclear", "harms"]

# The intervals allow for which rows were held out, not for which were trained on. Two models that
# nearly coincide can differ "significantly" by the luck of training alone.
_LEAST_CHANGE = 0.01
_SMALL_GROUP_ROWS = 30
_POWER_MARGIN = 2  # twice the rows that put the bound at zero settle it four times in five


class Mix(NamedTuple):
    """Each method's average loss is linear in the share of plain training's worst group."""

    group: str
    share: float  # today
    ends: dict[str, tuple[float, float]]  # the loss at the shares 0 and 1

    @property
    def break_even(self) -> float | None:
        """The share above which the robust model has the lower average loss, if there is one."""
        cost, change = np.subtract(self.ends["robust"], self.ends["plain"])
        return None if change >= 0 else float(max(cost, 0) / (max(cost, 0) - change))


def shifting_mix(scores: dict[str, MethodScores], grounds: Grounds) -> Mix | None:
    shares = grounds.shares
    if len(shares) < 2:
        return None
    losses = {name: [loss.value for loss in found.group_losses] for name, found in scores.items()}
    worst = int(np.argmax(losses["plain"]))
    others = np.where(np.arange(len(shares)) == worst, 0, shares)
    ends = {k: (float(np.average(v, weights=others)), v[worst]) for k, v in losses.items()}
    return Mix(grounds.partition.names[worst], float(shares[worst]), ends)


def decide(change: Interval, grounds: Grounds, *, fell_back: bool) -> Verdict:
    if grounds.doubt or abs(change.value) < _LEAST_CHANGE:
        return "unclear"
    if change.low > 0:  # with no groups, a higher average may be just the usual price
        return "unclear" if grounds.partition.source == "all rows" else "harms"
    return "helps" if change.high < 0 and not fell_back else "unclear"


def format_change(change: Interval) -> str:
    decimals = int(abs(change.value) < 0.095)
    value, low, high = (f"{part:+z.{decimals}%}" for part in change)
    return f"{value} [{low}, {high}]"


def explain(
    verdict: Verdict,
    scores: dict[str, MethodScores],
    grounds: Grounds,
    mix: Mix | None,
    *,
    loss: str,
    fallback: Subpopulations | None,
) -> list[str]:
    """`fallback` is what the robust model found on all rows, if it then trained plainly."""
    plain, robust = scores["plain"], scores["robust"]
    obstacles = [] if fallback is None else _fallback(fallback)
    if grounds.doubt:
        return [*obstacles, grounds.doubt, *grounds.remarks]
    sentences = []
    if robust.group_losses != plain.group_losses:
        worst = (
            f"Robust training takes the worst group's {loss} from {plain.worst_group_loss:.4g} to "
            f"{robust.worst_group_loss:.4g}, a change of "
            f"{format_change(robust.worst_group_change)}."
        )
        sentences += [worst] * bool(mix) + [_price(plain, robust, mix)]
    if verdict == "unclear" and not obstacles:
        sentences.append(_remedy(robust.worst_group_change, grounds))
    return sentences + obstacles + _rivals(scores) + _intercept(scores, verdict) + grounds.remarks


def _fallback(found: Subpopulations) -> list[str]:
    sentences = [f"The robust model fell back to plain training. {found.reason}"]
    if found.route == "plain":
        candidates = f" Candidates: {'; '.join(found.names)}." * bool(found.names)
        sentences.append(f"Label about 200 rows, or name a shift in the notes' words.{candidates}")
    return sentences


def _price(plain: MethodScores, robust: MethodScores, mix: Mix | None) -> str:
    text = f"The average loss changes by {format_change(robust.average_change)}"
    if not math.isnan(plain.metrics.get("roc_auc", math.nan)):
        text += f", and AUC from {plain.metrics['roc_auc']:.3f} to {robust.metrics['roc_auc']:.3f}"
    if mix is None:
        return text + "."
    if mix.break_even is None:
        return f"{text}. More rows of {mix.group!r} would not favour the robust model."
    if mix.break_even <= mix.share:
        return f"{text}. The robust model is no worse even at today's mix of groups."
    return (
        f"{text}. By these estimates, the robust model wins once {mix.group!r} grows from "
        f"{mix.share:.0%} of the rows to {mix.break_even:.0%}."
    )


def _remedy(change: Interval, grounds: Grounds) -> str:
    if grounds.partition.source == "all rows" and change.value > 0:
        return (
            "A higher average is the usual price of robustness. To see what it buys, name the "
            "test rows' groups, or compare without test rows."
        )
    if max(-change.low, change.high) < 5 * _LEAST_CHANGE:
        return "The two models differ too little for more data to matter."
    size = math.log1p(change.value)
    margin = math.log1p(change.high if size < 0 else change.low) - size
    factor = _POWER_MARGIN * (margin / max(abs(size), _LEAST_CHANGE)) ** 2
    n_judged, n_rows = int(grounds.partition.sizes.sum()), len(grounds.weights)
    needed = f"{float(f'{factor * n_judged:.2g}'):,.0f}"
    if factor * n_judged <= n_rows:
        return f"If the estimate is right, labels on about {needed} rows in all would settle it."
    if n_judged < n_rows / 2:
        return "More labels would narrow the interval, but a change this small may stay unclear."
    remedy = f"If the estimate is right, about {needed} rows would settle it, not {n_judged:,}."
    if (least := grounds.partition.sizes.min()) < _SMALL_GROUP_ROWS:
        remedy += f" So might fewer, larger groups: the smallest has {least} rows."
    return remedy


def _rivals(scores: dict[str, MethodScores]) -> list[str]:
    """Name the best baseline, if it is ahead of the better of the two models."""
    best, *others = sorted(scores, key=lambda name: scores[name].worst_group_loss)
    if best in ("plain", "robust"):
        return []
    beaten = next(name for name in others if name in ("plain", "robust"))
    change = scores[best].against_robust if beaten == "robust" else scores[best].worst_group_change
    if change.value > -_LEAST_CHANGE:
        return []
    standing = "wins" if change.high < 0 else "is ahead, though within chance"
    return [
        f"A baseline {standing}: {TITLES[best]} has a worst group of "
        f"{scores[best].worst_group_loss:.4g}, or {format_change(change)} against the "
        f"{beaten} model."
    ]


def _intercept(scores: dict[str, MethodScores], verdict: Verdict) -> list[str]:
    found = scores.get("intercept")
    if verdict != "helps" or found is None or found.against_robust.low > 0:
        return []
    change = found.worst_group_change
    text = f"Moving plain training's intercept does about as well: {format_change(change)}."
    return [text] * (change.high < 0)
