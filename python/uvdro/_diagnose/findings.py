"""Confirming the groups that the search proposed, and saying what is wrong with each."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import rel_entr

from uvdro._diagnose.bins import MIN_ROWS
from uvdro._diagnose.errors import Errors
from uvdro._diagnose.inference import LEVEL, holm, p_harder
from uvdro._diagnose.search import Conditions, Rule
from uvdro._inputs.groups import spell
from uvdro._results import Estimate
from uvdro._results.means import GroupMeans
from uvdro._utils.messages import listing
from uvdro._utils.typing import BoolArray, IndexArray

_MIN_RATIO = 1.1  # enough rows confirm any difference, however idle
_MAX_OVERLAP = 1 / 3  # of a group's rows, with the groups listed above it
_MATERIAL = 0.25  # the share of a group's extra loss that a cause must explain
_ADVICE = {  # what is wrong, and what to do if the model can see which rows these are
    "biased": (
        "{subject} too {side}, which can be mended.",
        "Give the model this group as a feature, or use a more flexible model.",
    ),
    "overconfident": (
        "The model is surer than it should be.",
        "Check these rows' outcomes, then calibrate its chances on this group or regularise it.",
    ),
    "noisy": (
        "The errors are larger, but not clearly in one direction.",
        "Check these rows' outcomes, seek a feature that explains them, or trust the model less.",
    ),
    "unsure": (
        "These rows are hard, and the model's chances say so.",
        "Seek a feature that tells the classes apart here, or send these rows to a person.",
    ),
}


@dataclass(frozen=True, kw_only=True, eq=False)
class Finding:
    """A group of rows whose loss is higher than that of the rest.

    The losses and the bias are measured on rows that the search did not see. Intervals are 95%.

    Attributes
    ----------
    name : str
        The conditions that define it, such as ``age >= 65 and note has "fell"``.
    rows : ndarray of bool, shape (n_samples,)
        Which of the given rows meet them.
    n_rows : int
        How many do.
    share : float
        Their share of the rows that were judged, by weight.
    loss, rest_loss : float
        The mean loss in the group, and on all other rows.
    ratio : Estimate
        `loss` over `rest_loss`, as ``(value, low, high)``.
    bias : Estimate
        The mean of the prediction less the outcome: positive if the model predicts too much.
    bias_class : label or None
        For a classifier, the class whose chance `bias` is about.
    kind : {"biased", "overconfident", "noisy", "unsure"}
        The model errs in one direction; or is surer than it should be; or errs both ways; or
        gives middling chances that come true as stated.
    advice : str
        What to do next.
    p_value : float
        Corrected for every group that was tested.
    """

    name: str
    rows: BoolArray = field(repr=False)
    n_rows: int
    share: float
    loss: float
    rest_loss: float
    ratio: Estimate
    bias: Estimate
    bias_class: Any
    kind: str
    advice: str = field(repr=False)
    p_value: float


def confirm(
    rules: Mapping[Rule, float],
    conditions: Conditions,
    errors: Errors,
    places: IndexArray,
    is_unseen: BoolArray,
    classes: NDArray[Any] | None,
) -> list[Finding]:
    """`errors` are those of the rows at `places`, of which the search saw all but `is_unseen`."""
    unseen, masks = errors.take(is_unseen), [conditions.holds(rule) for rule in rules]
    p_values = np.array([p_harder(unseen, mask[places[is_unseen]]) for mask in masks])
    findings, p_values = [], holm(p_values, np.square(list(rules.values())))
    for rule, mask, p_value in zip(rules, masks, p_values, strict=True):
        if p_value > LEVEL or mask.sum() < MIN_ROWS:
            continue
        member = mask[places]
        inside = member[is_unseen]
        means = GroupMeans(1 * inside, unseen.weights, [unseen.clusters], floor=0)
        rest, loss = (mean.value for mean in means.signed(unseen.losses))
        if loss < _MIN_RATIO * rest:
            continue
        ratio = (
            means.ratio(unseen.losses) if rest > 1e-12 * loss else Estimate(math.inf, 1, math.inf)
        )
        place = _leaning_class(errors.take(member & ~is_unseen))
        bias = means.signed(unseen.overshoot(place))[1]
        kind = _kind(unseen, means, bias, place, loss - rest)
        label = None if classes is None else classes.tolist()[place or 0]
        hidden = {c.name for c in (conditions.owners[own[0]] for own in rule) if not c.is_feature}
        advice = _advice(kind, bias.value, label, sorted(hidden), errors.has_chances)
        findings.append(
            Finding(
                name=conditions.name(rule),
                rows=mask,
                n_rows=int(mask.sum()),
                share=float(np.average(member, weights=errors.weights)),
                loss=loss,
                rest_loss=rest,
                ratio=ratio,
                bias=bias,
                bias_class=label,
                kind=kind,
                advice=advice,
                p_value=float(p_value),
            )
        )
    return _distinct(sorted(findings, key=_importance, reverse=True), unseen, places[is_unseen])


def _importance(finding: Finding) -> tuple[bool, float]:
    """Failures first, by how much of the variation in the size of the errors they explain."""
    spread = math.sqrt(finding.share * (1 - finding.share))
    return finding.kind != "unsure", (finding.loss**0.5 - finding.rest_loss**0.5) * spread


def _distinct(findings: list[Finding], unseen: Errors, places: IndexArray) -> list[Finding]:
    """Those that are mostly new rows, and hard not only where they meet an earlier group."""
    listed = findings[:1]
    for finding in findings[1:]:
        is_new = ~np.any([earlier.rows for earlier in listed], axis=0)
        left = is_new[places]
        if np.mean(is_new[finding.rows]) >= 1 - _MAX_OVERLAP and (
            p_harder(unseen.take(left), finding.rows[places][left]) <= LEVEL
        ):
            listed.append(finding)
    return listed


def _leaning_class(group: Errors) -> int | None:
    """The second of two classes, or the one whose chance is most amiss."""
    if (classes := group.predictions.classes) is None:
        return None
    gaps = np.abs(group.weights @ group.predictions.residuals)
    return 1 if len(classes) == 2 else int(gaps.argmax())


def _kind(
    errors: Errors, means: GroupMeans, bias: Estimate, place: int | None, extra: float
) -> str:
    gain = bias.value**2  # the loss that a shift of the group's predictions would save
    if place is not None and errors.has_chances:
        stated = means.signed(errors.predictions.values[:, place])[1].value
        actual = np.clip(stated - bias.value, 0, 1)
        gain = rel_entr([actual, 1 - actual], [stated, 1 - stated]).sum()
    is_lopsided = abs(bias.value) >= means.signed(np.abs(errors.overshoot(place)))[1].value / 2
    if bias.low * bias.high > 0 and (is_lopsided or gain >= _MATERIAL * extra):
        return "biased"
    if not errors.has_chances:
        return "noisy"
    surprise = means.signed(errors.surprise)[1]
    if surprise.value < _MATERIAL * extra:
        return "unsure"
    return "overconfident" if surprise.low > 0 else "noisy"


def _advice(kind: str, bias: float, label: Any, hidden: Sequence[str], has_chances: bool) -> str:
    fault, remedy = _ADVICE[kind]
    subject = "Predictions are"
    if label is not None:
        subject = f'The {"chance of" if has_chances else "rate of predicting"} "{spell(label)}" is'
    if hidden:
        remedy = (
            f"The model does not see {listing(hidden)}. Make the group a feature if it is known "
            "when predicting. If not, give the labels to compare, which tries guarding it."
        )
    return f"{fault.format(subject=subject, side='high' if bias > 0 else 'low')} {remedy}"
