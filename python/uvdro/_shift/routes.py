"""From the annotations to a group for each annotated row: one function a route."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from uvdro._inputs.matrices import components, sample_rows
from uvdro._inputs.words import weighted_words
from uvdro._shift.evidence import Evidence
from uvdro._shift.folds import MAX_FOLD_ROWS
from uvdro._shift.hardness import Forecaster, bands, natural_breaks, within_classes
from uvdro._shift.learner import Learner
from uvdro._utils.labels import one_hot
from uvdro._utils.messages import InputError
from uvdro._utils.typing import FloatArray, IndexArray
from uvdro._utils.wording import count

Route: TypeAlias = Literal["labels", "words", "notes", "plain"]

MIN_LABELS = 20
MIN_NOTES = 40
_MAX_WORDS_A_NAME = 4
_N_COMPONENTS = 64
_N_CELLS, _MIN_CELL_SHARE = 4, 0.04
_SIGNIFICANCE = 0.01
# The share of the signed residual's variance above which annotations carry the outcome. A quantity
# was measured on purpose, and may well move the outcome, so it only must not be the outcome.
_LEAK_OF_NOTES, _LEAK_OF_QUANTITIES = 0.02, 0.5


@dataclass(frozen=True, slots=True, eq=False)
class Grouping:
    """On the "plain" route the groups are not to be trained on, and `reason` says why."""

    route: Route
    reason: str
    names: list[str]
    codes: IndexArray  # -1 for a row without an annotation
    shares: tuple[float, ...] = ()  # of the shifts, on the "words" route


def find_grouping(
    evidence: Evidence, learner: Learner, shares: FloatArray, rng: np.random.Generator
) -> Grouping:
    """Take the route of the strongest evidence. `shares` has one for each shift."""
    if evidence.label_names:
        return _from_labels(evidence)
    if evidence.shifts:
        return _from_words(evidence, learner.weights, shares)
    return _from_notes(evidence, learner, rng)


def check_labels(evidence: Evidence) -> None:
    if not evidence.label_names:
        return
    known = evidence.labels[evidence.labels >= 0]
    if len(known) < min(MIN_LABELS, len(evidence.labels)):
        raise InputError(
            "{readings} Only {rows} a label, too few to infer those of the others. Label at least "
            "{minimum}, and about 200 for most of the gain; uvdro.sheets.choose_rows says which.",
            readings=" ".join(evidence.readings),
            rows=count(len(known), "row has", "rows have"),
            minimum=MIN_LABELS,
        )
    if known.min() == known.max():
        raise InputError(
            "{readings} Every label is {label!r}, and one label value makes no groups. A blank "
            "means unknown: label some rows of the other kind too, or leave the column out.",
            readings=" ".join(evidence.readings),
            label=evidence.label_names[known[0]],
        )


def note_components(evidence: Evidence, width: int, rng: np.random.Generator) -> FloatArray:
    """All but the labels as a few columns of about unit size, which are 0 where there is none."""
    rows = np.flatnonzero(evidence.is_described)
    notes = evidence.embeddings if evidence.embeddings.shape[1] else weighted_words(evidence.words)
    parts = [notes, evidence.vectors, evidence.quantities, np.nan_to_num(evidence.similarities)]
    blocks = [components(part, width, rng, rows) for part in parts if part.shape[1] and rows.size]
    joined = np.hstack([np.empty((len(evidence.labels), 0)), *blocks])
    joined[~evidence.is_described] = 0
    return joined


def _from_labels(evidence: Evidence) -> Grouping:
    known = evidence.labels >= 0
    used, places = np.unique(evidence.labels[known], return_inverse=True)
    codes = np.full(len(known), -1)
    codes[known] = places
    reason = "Every row has a label."
    if not known.all():
        reason = (
            f"{known.sum():,} of {len(known):,} rows have a label, and the others' are inferred."
        )
        if evidence.shifts:
            reason += " The shift's words help only with that."
    return Grouping("labels", reason, _short_names([evidence.label_names[k] for k in used]), codes)


def _short_names(labels: list[str]) -> list[str]:
    """A repeated sentence is read as a label, but a fitted model must not keep it."""
    return [
        label
        if len(words := label.split()) <= _MAX_WORDS_A_NAME or " & " in label
        else f"{k + 1}: {' '.join(words[: _MAX_WORDS_A_NAME - 1])}..."
        for k, label in enumerate(labels)
    ]


def _from_words(evidence: Evidence, weights: FloatArray, shares: FloatArray) -> Grouping:
    """Each shift takes its share of the notes, those most like it; the keener claim wins a row."""
    rows = np.flatnonzero(~np.isnan(evidence.similarities[:, 0]))
    if len(rows) < min(MIN_LABELS, len(weights)):
        raise InputError(
            "Only {rows} a note, too few to find {arg.shift} in. Give at least {minimum}.",
            rows=count(len(rows), "row has", "rows have"),
            minimum=MIN_LABELS,
        )
    depths = [_depths(column, weights[rows]) for column in evidence.similarities[rows].T]
    claims = np.transpose(depths) / shares
    codes = np.full(len(weights), -1)
    codes[rows] = np.where(claims.min(axis=1) <= 1, claims.argmin(axis=1), len(shares))
    if np.ptp(evidence.similarities[rows], axis=0).max() < 1e-9:
        return Grouping("plain", "The notes are all equally like the shift.", [], codes)
    reason = "The rows whose notes are most like the shift's words stand for it."
    return Grouping("words", reason, [*evidence.shifts, "the rest"], codes, tuple(shares))


def _depths(similarities: FloatArray, weights: FloatArray) -> FloatArray:
    """The share of rows that are more similar than each. Equal notes stay together."""
    _, ranks = np.unique(-similarities, return_inverse=True)
    masses = np.bincount(ranks, weights) / weights.sum()
    depths = np.cumsum(masses) - masses / 2
    depths[0] = 0  # however common the best match is, it is the shift
    return np.asarray(depths[ranks])


def _from_notes(evidence: Evidence, learner: Learner, rng: np.random.Generator) -> Grouping:
    """Forecast each row's held-out loss from its annotations, and cut the forecast into cells."""
    rows, codes = np.flatnonzero(evidence.is_described), np.full(len(learner.y), -1)
    if len(rows) < MIN_NOTES:
        found = count(len(rows), "row has", "rows have")
        reason = f"Only {found} an annotation, and learning from them takes {MIN_NOTES}."
        return Grouping("plain", reason if rows.size else "No row has an annotation.", [], codes)
    inputs = note_components(evidence, _N_COMPONENTS, rng)[rows]
    is_quantities = inputs.shape[1] == evidence.quantities.shape[1]
    inputs = bands(inputs) if is_quantities else inputs
    sample = sample_rows(np.arange(len(rows)), MAX_FOLD_ROWS, rng)
    leak = _leak(Forecaster(inputs[sample]), learner, rows[sample])
    leaks = leak > (_LEAK_OF_QUANTITIES if is_quantities else _LEAK_OF_NOTES)
    remark = ""
    if leaks:
        remark = (
            f"The annotations give the outcome away: they forecast {leak:.0%} of what the features "
            "miss. "
        )
    hardness = np.sqrt(learner.plain_losses[rows])  # so that a few rows do not decide
    if learner.classes is not None:
        inputs, hardness = (within_classes(part, learner.y[rows]) for part in (inputs, hardness))
    if np.ptp(inputs, axis=0).max(initial=0) < 1e-6:
        reason = f"{remark}They say nothing else." if leaks else "The annotations are all alike."
        return Grouping("plain", reason, [], codes)

    forecaster = Forecaster(inputs)
    forecast = forecaster.forecast(hardness)
    min_rows = max(10, round(_MIN_CELL_SHARE * len(rows)))
    codes[rows] = natural_breaks(forecast.values, _N_CELLS, min_rows)
    names = [f"hardness {k + 1} of {codes.max() + 1}" for k in range(codes.max() + 1)]

    if leaks and learner.classes is None:
        reason = f"{remark}The rows that they call hard are then only the highest or the lowest."
        return Grouping("plain", reason, names, codes)
    subject = f"{remark}Within each class, they" if leaks else "The annotations"
    if (p_value := forecaster.p_value(hardness, rng)) > _SIGNIFICANCE or len(names) < 2:
        reason = f"{subject} forecast the loss no better than shuffled ones (p = {p_value:.2f})."
        return Grouping("plain", reason, names, codes)
    reason = f"{subject} forecast which rows are hard (p = {p_value:.3f} against shuffling)."
    return Grouping("notes", reason, names, codes)


def _leak(forecaster: Forecaster, learner: Learner, rows: IndexArray) -> float:
    """The share of the held-out residuals, with their signs, that the annotations forecast."""
    y = learner.y[rows]
    outcomes = y if learner.classes is None else one_hot(y, len(learner.classes))
    residuals = (outcomes - learner.plain[rows]).reshape(len(rows), -1)
    return float(np.mean([forecaster.forecast(column).explained for column in residuals.T]))
