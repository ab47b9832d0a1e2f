"""Reasons to distrust the rows that a shift's words have matched.

An embedder matches a topic more readily than a meaning: "friendly staff" finds the rude staff too.
Training for such a mixture can harm the very rows that were meant.
"""

import numpy as np

from uvdro._shift.evidence import Evidence
from uvdro._shift.learner import Learner
from uvdro._shift.routes import Grouping
from uvdro._shift.search import Weighting

_MIN_EXCESS = 0.4  # by which the matches' held-out loss must exceed the other rows'
_BEST_PART = 0.25  # of the matches


def too_little_harder(grouping: Grouping, learner: Learner, *, by_class: bool) -> str | None:
    rows = np.flatnonzero(grouping.codes >= 0)
    cells, weights = grouping.codes[rows], learner.weights[rows]
    if by_class:
        cells = cells * (learner.y.max() + 1) + learner.y[rows]
    masses, totals = (np.bincount(cells, weights * v) for v in (1, learner.plain_losses[rows]))
    with np.errstate(divide="ignore", invalid="ignore"):
        ratios = totals / masses / ((totals.sum() - totals) / (masses.sum() - masses))
    ratio = np.max(ratios, initial=0, where=~np.isnan(ratios))
    if ratio >= 1 + _MIN_EXCESS:
        return None
    return (
        f"The rows that the shift's words match differ from the rest in held-out loss by only "
        f"{max(ratio - 1, 0):.0%}, too little to act on from words alone."
    )


def no_gain_for_matches(
    grouping: Grouping, evidence: Evidence, learner: Learner, weighting: Weighting
) -> str | None:
    """The surest matches of a shift that was upweighted must gain by it."""
    if (weighting.weights == 1).all():
        return "No reweighting helps: the rows that the words match may be the easier ones."
    scored = learner.folds.scored
    for k, shift in enumerate(evidence.shifts):
        matches = np.flatnonzero(grouping.codes[scored] == k)
        if weighting.weights[k] <= 1 or not matches.size:
            continue
        similarities = evidence.similarities[scored[matches], k]
        best = matches[similarities >= np.quantile(similarities, 1 - _BEST_PART)]
        if weighting.changes[best].mean() >= 0:
            return (
                f"The notes most like {shift!r} do not gain from what suits the looser matches, so "
                "the words may be matching several things, or their opposite."
            )
    return None
