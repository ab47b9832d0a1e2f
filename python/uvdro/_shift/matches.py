"""Reasons to distrust the rows that a shift's words have matched.

An embedder matches a topic more readily than a meaning: "friendly staff" finds the rude staff too.
Training for such a mixture can harm the very rows that were meant.
"""

import numpy as np

from uvdro._inputs.matrices import components
from uvdro._shift.evidence import Evidence
from uvdro._shift.hardness import Forecaster
from uvdro._shift.learner import Learner
from uvdro._shift.routes import Grouping
from uvdro._shift.search import Weighting

_MIN_EXCESS = 0.15  # by which the matches' held-out loss must exceed the other rows'
_N_COMPONENTS = 64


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


def no_gain_for_phrases(
    evidence: Evidence, learner: Learner, weighting: Weighting, rng: np.random.Generator
) -> str | None:
    """A row whose note was the very phrase must be forecast to gain from its upweighting.

    The notes teach what the embedder blurs: praise and complaint move the loss opposite ways.
    """
    if (weighting.weights == 1).all():
        return "No reweighting helps: the rows that the words match may be the easier ones."
    has_note = ~np.isnan(evidence.similarities[learner.folds.scored, 0])
    rows, gains = learner.folds.scored[has_note], -weighting.changes[has_note]
    if not rows.size:
        return "No row with a note is ever held out, so nothing checks what the words match."
    notes = evidence.embeddings[rows]
    forecaster = Forecaster(components(notes, _N_COMPONENTS, rng))
    overlaps = evidence.similarities[rows].T - notes @ notes.mean(axis=0)
    for shift, overlap, weight in zip(evidence.shifts, overlaps, weighting.weights, strict=False):
        if weight > 1 and not forecaster.forecasts_above_mean(overlap, gains):
            return (
                f"A note that says just {shift!r} is not forecast to gain from what suits its "
                "matches, so the words may be matching several things, or their opposite."
            )
    return None
