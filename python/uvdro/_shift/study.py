"""Everything before the last fit: the route, the cells, their weights, and the table of them."""

from dataclasses import dataclass, replace

import numpy as np

from uvdro._shift.candidates import hard_words, typical_words
from uvdro._shift.cells import Cells
from uvdro._shift.evidence import Evidence
from uvdro._shift.learner import Learner
from uvdro._shift.matches import no_gain_for_phrases, too_little_harder
from uvdro._shift.routes import Grouping, find_grouping
from uvdro._shift.search import Weighting, find_weights
from uvdro._shift.summary import Subpopulations
from uvdro._utils.labels import one_hot
from uvdro._utils.typing import FloatArray, IndexArray

# Nobody named the cells of the "notes" route, so a small gain on them is no evidence.
_MIN_GAIN_FROM_NOTES = 0.1


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class StudyResult:
    """On the "plain" route there is one cell."""

    codes: IndexArray  # each row's group by its annotations alone, or -1
    memberships: FloatArray
    factors: FloatArray | float  # on each row's weight
    risks: FloatArray
    table: Subpopulations


def study(
    learner: Learner,
    evidence: Evidence,
    rng: np.random.Generator,
    *,
    shares: FloatArray,
    by_class: bool,
    alpha: float,
) -> StudyResult:
    grouping = find_grouping(evidence, learner, shares, rng)
    if grouping.route == "plain":
        return _declined(grouping.reason, grouping, evidence, learner)
    is_by_words = grouping.route == "words"
    if is_by_words and (doubt := too_little_harder(grouping, learner, by_class=by_class)):
        return _declined(doubt, grouping, evidence, learner)

    cells = Cells(grouping, evidence, learner, rng, by_class=by_class)
    weighting = find_weights(learner, cells, alpha, rng)
    doubt = None
    if is_by_words and cells.names == grouping.names:  # crossed cells have no best matches
        doubt = no_gain_for_phrases(evidence, learner, weighting, rng)
    if grouping.route == "notes" and weighting.gain < _MIN_GAIN_FROM_NOTES:
        doubt = (
            f"{grouping.reason} But reweighting lowers the held-out worst case by only "
            f"{max(weighting.gain, 0):.0%}, too little to act on."
        )
    if doubt:
        return replace(_declined(doubt, grouping, evidence, learner), risks=weighting.risks)

    outcome = f"Reweighting lowers the held-out worst case by {weighting.gain:.0%}."
    if (weighting.weights == 1).all():
        outcome = "No reweighting lowered the held-out worst case, so every weight stays at 1."
    grouping = replace(grouping, reason=f"{grouping.reason} {outcome}")
    return StudyResult(
        codes=grouping.codes,
        memberships=cells.memberships,
        factors=cells.row_factors(weighting.weights),
        risks=weighting.risks,
        table=_table(grouping, evidence, learner, cells.names, cells.memberships, weighting),
    )


def _declined(reason: str, grouping: Grouping, evidence: Evidence, learner: Learner) -> StudyResult:
    """Train plainly, and list what a person might name as the shift."""
    grouping = replace(grouping, route="plain", reason=reason)
    used = np.unique(grouping.codes[grouping.codes >= 0]) if grouping.names else np.empty(0, int)
    names = [grouping.names[k] for k in used]
    members = one_hot(grouping.codes, len(grouping.names))[:, used]
    if evidence.vocabulary:
        by_word = hard_words(evidence, learner.plain_losses)
        names, members = by_word if by_word[0] else (names, members)
    return StudyResult(
        codes=grouping.codes,
        memberships=np.ones((len(learner.y), 1)),
        factors=1.0,
        risks=np.empty(0),
        table=_table(grouping, evidence, learner, names, members, None),
    )


def _table(
    grouping: Grouping,
    evidence: Evidence,
    learner: Learner,
    names: list[str],
    memberships: FloatArray,
    weighting: Weighting | None,
) -> Subpopulations:
    masses = learner.weights @ memberships
    if weighting is None:
        weights = np.ones(len(names))
        before = after = (learner.weights * learner.plain_losses) @ memberships / masses
    else:
        weights, before, after = weighting.weights, weighting.plain_losses, weighting.losses
    return Subpopulations(
        route=grouping.route,
        reason=grouping.reason,
        readings=evidence.readings,
        names=tuple(names),
        words=typical_words(evidence, memberships),
        sizes=memberships.sum(axis=0),
        shares=masses / learner.weights.sum(),
        weights=weights,
        plain_losses=before,
        losses=after,
    )
