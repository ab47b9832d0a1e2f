"""From the scores to one word, and the sentences that explain it."""

import math
from typing import Literal, TypeAlias

from uvdro._compare.judging import JudgedRows
from uvdro._compare.mixes import AlongMix
from uvdro._compare.scores import TITLES, MethodScores
from uvdro._results import Estimate
from uvdro._results.formatting import format_number

Verdict: TypeAlias = Literal["helps", "unclear", "harms"]

# The intervals allow for which rows were held out, not for which were trained on. Two models that
# nearly coincide can differ "significantly" by the luck of training alone.
_LEAST_CHANGE = 0.01
_SMALL_GROUP_ROWS = 30
_POWER_MARGIN = 2  # twice the rows that put the bound at zero settle it four times in five


def decide(change: Estimate, judged: JudgedRows) -> Verdict:
    if judged.doubt or abs(change.value) < _LEAST_CHANGE:
        return "unclear"
    if change.low > 0:  # with no groups, a higher average may be just the usual price
        return "unclear" if judged.source == "all rows" else "harms"
    return "helps" if change.high < 0 else "unclear"


def format_change(change: Estimate) -> str:
    """In per cent, with enough decimals to show on which side of zero each end lies."""

    def percent(part: float) -> str:
        if math.isinf(part):
            return "no bound"
        least = int(abs(change.value) < 0.095)
        needed = -math.floor(math.log10(200 * abs(part))) if abs(part) > 1e-6 else 0
        return f"{part:+z,.{max(least, needed)}%}"

    value, low, high = map(percent, change)
    return f"{value} [{low}, {high}]" if any(change) else "none"


def explain(
    verdict: Verdict,
    scores: dict[str, MethodScores],
    judged: JudgedRows,
    mix: AlongMix | None,
    *,
    loss: str,
    fallback: list[str],
) -> list[str]:
    """`fallback` says why the robust model is the plain one, if it is."""
    if judged.doubt:
        return [*fallback, judged.doubt, *judged.remarks]
    plain, robust, sentences = scores["plain"], scores["robust"], list(fallback)
    if not fallback:
        before, after = (format_number(found.worst_group_loss, 4) for found in (plain, robust))
        worst = (
            f"Robust training takes the worst group's {loss} from {before} to {after}, a change "
            f"of {format_change(robust.worst_group_change)}."
        )
        sentences += [worst] * bool(mix) + [_price(plain, robust, mix)]
        if verdict == "unclear":
            sentences.append(_remedy(robust.worst_group_change, judged))
    return [*sentences, *_rivals(scores, verdict), *_feature(scores), *judged.remarks]


def _price(plain: MethodScores, robust: MethodScores, mix: AlongMix | None) -> str:
    text = f"The average loss changes by {format_change(robust.average_change)}"
    if not math.isnan(plain.metrics.get("roc_auc", math.nan)):
        text += f", and AUC from {plain.metrics['roc_auc']:.3f} to {robust.metrics['roc_auc']:.3f}"
    if mix is None:
        return text + "."
    if mix.break_even is None:
        return f"{text}. More rows of {mix.group!r} would not favour the robust model."
    if mix.break_even <= mix.share or robust.average_change.value <= 0:
        return text + "."
    return (
        f"{text}. By these estimates, the robust model wins once {mix.group!r} grows from "
        f"{mix.share:.0%} of the rows to {mix.break_even:.0%}."
    )


def _remedy(change: Estimate, judged: JudgedRows) -> str:
    if judged.source == "all rows" and change.value > 0:
        return (
            "A higher average is the usual price of robustness. To see what it buys, name the "
            "test rows' groups, or compare without test rows."
        )
    if math.isinf(change.high):
        return "A group lies in too few clusters or periods for its loss to be bounded. Add more."
    if max(-change.low, change.high) < 5 * _LEAST_CHANGE:
        return "The two models differ too little for more data to matter."
    size = math.log1p(change.value)
    margin = math.log1p(max(change.high if size < 0 else change.low, -0.999)) - size
    factor = _POWER_MARGIN * (margin / max(abs(size), _LEAST_CHANGE)) ** 2
    n_judged, n_rows = int(judged.groups.sizes.sum()), len(judged.rows)
    needed = f"{float(f'{factor * n_judged:.2g}'):,.0f}"
    if factor * n_judged <= n_rows:
        return f"If the estimate is right, labels on about {needed} rows in all would settle it."
    if n_judged < n_rows / 2:
        return "More labels would narrow the interval, but a change this small may stay unclear."
    remedy = f"If the estimate is right, about {needed} rows would settle it, not {n_judged:,}."
    if (least := judged.groups.sizes.min()) < _SMALL_GROUP_ROWS:
        remedy += f" So might fewer, larger groups: the smallest has {least} rows."
    return remedy


def _rivals(scores: dict[str, MethodScores], verdict: Verdict) -> list[str]:
    """Name a baseline that is surely ahead of both models, or a simpler way to the same gain."""
    best = min((name for name in scores if name != "feature"), key=lambda k: _worst(scores[k]))
    if best not in ("plain", "robust") and (lead := _lead(scores, best)):
        return [f"A baseline wins: {TITLES[best]} has {lead}."]
    moved = scores.get("intercept")
    if verdict != "helps" or moved is None:
        return []
    change = moved.worst_group_change
    text = f"Moving plain training's intercept does about as well: {format_change(change)}."
    return [text] * (moved.against_robust.low <= 0 and change.high < 0)


def _feature(scores: dict[str, MethodScores]) -> list[str]:
    lead = "feature" in scores and _lead(scores, "feature")
    text = f"If the annotation is known when you predict, make it a feature: that gives {lead}."
    return [text] * bool(lead)


def _lead(scores: dict[str, MethodScores], name: str) -> str:
    """How far the method is ahead of the better of the two models, if it surely is."""
    found, better = scores[name], min("plain", "robust", key=lambda k: _worst(scores[k]))
    change = found.against_robust if better == "robust" else found.worst_group_change
    if change.value > -_LEAST_CHANGE or change.high >= 0:
        return ""
    loss = format_number(found.worst_group_loss, 4)
    return f"a worst group of {loss}, or {format_change(change)} against the {better} model"


def _worst(scores: MethodScores) -> float:
    return scores.worst_group_loss
