"""Which rows a shift's words stand for, and when to distrust them.

An embedder matches a topic more readily than a meaning: "friendly staff" finds the rude staff too.
The notes teach what it blurs, since praise and complaint move the outcome opposite ways.
"""

import numpy as np

from uvdro._held_out import Predictions
from uvdro._held_out.forecast import Forecaster
from uvdro._inputs.matrices import components
from uvdro._shift.evidence import Evidence
from uvdro._utils.typing import FloatArray, IndexArray

_MIN_EXCESS = 0.15  # by which the matches' held-out loss must exceed the other rows'
_MIN_Z = 3.0


def best_matches(similarities: FloatArray, weights: FloatArray, shares: FloatArray) -> IndexArray:
    """Each shift takes its share of the notes, those most like it. The rest get the last code."""
    depths = []
    for column in similarities.T:
        _, ranks = np.unique(-column, return_inverse=True)  # so that equal notes stay together
        masses = np.bincount(ranks, weights) / weights.sum()
        # However common the best match is, it is the shift.
        depths.append(np.where(ranks == 0, 0, (np.cumsum(masses) - masses / 2)[ranks]))
    claims = np.transpose(depths) / shares
    return np.where(claims.min(axis=1) <= 1, claims.argmin(axis=1), len(shares))


def too_little_harder(
    plain: Predictions, codes: IndexArray, n_shifts: int, *, by_class: bool
) -> str | None:
    """Of the rows that have notes. Crossed with the class, any group may be the hard one."""
    weights = np.ones(len(codes)) if plain.weights is None else plain.weights
    codes = codes * (plain.y.max() + 1) + plain.y if by_class else codes
    masses, totals = (np.bincount(codes, weights * each) for each in (1, plain.losses))
    with np.errstate(divide="ignore", invalid="ignore"):
        ratios = totals / masses / ((totals.sum() - totals) / (masses.sum() - masses))
    ratio = np.nan_to_num(ratios[: None if by_class else n_shifts]).max()
    if ratio >= 1 + _MIN_EXCESS:
        return None
    return (
        f"The held-out loss of the rows that the shift's words match is {ratio:.2f} times that of "
        "the rest. They are the easier ones, or harder by too little to act on from words alone."
    )


def no_gain_for_phrases(
    evidence: Evidence, ratios: FloatArray, gains: FloatArray, rng: np.random.Generator
) -> str | None:
    """A row whose note was just a phrase must be forecast to gain from a mix that favours it."""
    rows = np.flatnonzero(evidence.is_matched)
    if not rows.size:
        return "No row with a note is ever held out, so nothing checks what the words match."
    notes = evidence.embeddings[rows]
    forecaster = Forecaster(components(notes, 64, rng))
    overlaps = evidence.similarities[rows].T - notes @ notes.mean(axis=0)
    for shift, overlap, ratio in zip(evidence.shifts, overlaps, ratios, strict=False):
        if ratio > 1 and forecaster.z_score(overlap, gains[rows]) <= _MIN_Z:
            return (
                f"A note that says just {shift!r} is not forecast to gain from what suits its "
                "matches, so the words may be matching several things, or their opposite."
            )
    return None
