"""From the scores to one word, and the sentences that explain it."""

import math
from typing import Any, Literal, TypeAlias

from uvdro._compare.judging import JudgedRows
from uvdro._compare.scores import TITLES, AlongMix, MethodScores
from uvdro._results import Estimate

Verdict: TypeAlias = Literal["helps", "unclear", "harms"]

# The intervals allow for which rows were held out, not for which were trained on. Two models that
# nearly coincide can differ "significantly" by the luck of training alone.
_LEAST_CHANGE = 0.01
_POWER_MARGIN = 2  # twice the rows that put the bound at zero settle it four times in five


def decide(change: Estimate, judged: JudgedRows) -> Verdict:
    if judged.doubt or abs(change.value) < _LEAST_CHANGE:
        return "unclear"
    if change.low > 0:  # with no groups, a higher average may be just the usual price
        return "unclear" if judged.source == "all rows" else "harms"
    return "helps" if change.high < 0 else "unclear"


def format_loss(loss: float, scores: dict[str, MethodScores]) -> str:
    """To the precision that gives plain training's worst group three digits."""
    decimals = 2 - math.floor(math.log10(scores["plain"].worst_group_loss))
    return f"{round(loss, decimals):,.{max(decimals, 0)}f}" if abs(decimals) < 12 else f"{loss:.2e}"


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
    loss: str,
    fallback: Any,  # the subpopulations of a robust model that is the plain one
) -> list[str]:
    plain, robust, sentences = scores["plain"], scores["robust"], []
    if fallback is not None:
        sentences.append(f"The robust model fell back to plain training. {fallback.reason}")
        if fallback.route == "plain" and fallback.names and judged.source != "labels":
            sentences.append(f"Label about 200 rows, or name one of: {'; '.join(fallback.names)}.")
    if judged.doubt:
        return [*sentences, judged.doubt, *judged.remarks]
    if fallback is None and not any(robust.average_change):
        sentences.append("Every fold fell back to plain training. Add labels, rows or folds.")
    elif fallback is None:
        before, after = (format_loss(found.worst_group_loss, scores) for found in (plain, robust))
        change = format_change(robust.worst_group_change)
        worst = (
            f"Robust training takes the worst group's {loss} from {before} to {after}: {change}."
        )
        sentences += [worst] * bool(mix) + [_price(plain, robust, mix)]
        if verdict == "unclear":
            sentences.append(_remedy(robust.worst_group_change, judged))
    return [*sentences, *_rivals(scores, verdict), *judged.remarks]


def _price(plain: MethodScores, robust: MethodScores, mix: AlongMix | None) -> str:
    text = f"The average loss changes by {format_change(robust.average_change)}"
    if not math.isnan(plain.metrics.get("roc_auc", math.nan)):
        text += f", and AUC from {plain.metrics['roc_auc']:.3f} to {robust.metrics['roc_auc']:.3f}"
    if mix and mix.break_even is None:
        text += f". More rows of {mix.group!r} would not favour the robust model"
    elif mix and (mix.break_even or 0) > mix.share and robust.average_change.value > 0:
        text += f". The robust model wins once {mix.group!r} grows from {mix.share:.0%} of the rows"
        text += f" to about {mix.break_even:.0%}"
    return text + "."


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
    return f"If the estimate is right, about {needed} rows would settle it, not {n_judged:,}."


def _rivals(scores: dict[str, MethodScores], verdict: Verdict) -> list[str]:
    """Name the baselines that are surely ahead of both models, or a simpler way to the gain."""
    ranked, leads, sentences = sorted(scores, key=lambda k: scores[k].worst_group_loss), {}, []
    better = min("plain", "robust", key=ranked.index)
    for name in ranked[: ranked.index(better)]:
        found = scores[name]
        change = found.against_robust if better == "robust" else found.worst_group_change
        if change.value <= -_LEAST_CHANGE and change.high < 0:
            leads[name] = f"{format_change(change)} on the worst group, against the {better} model"
    moved = scores.get("intercept") if verdict == "helps" else None
    if best := next((name for name in leads if name != "feature"), None):
        sentences.append(f"A baseline wins. {TITLES[best]}: {leads[best]}.")
    elif moved and moved.against_robust.low <= 0 and (change := moved.worst_group_change).high < 0:
        sentences.append(f"Moving the plain intercept does about as well: {format_change(change)}.")
    if lead := leads.get("feature"):
        sentences.append(f"If you know the annotation when you predict, make it a feature: {lead}.")
    return sentences
