"""From the annotations to a group for each annotated row: one function a route."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from uvdro._held_out import HeldOut
from uvdro._held_out.echoes import echoes_outcome, notes_echo_outcome
from uvdro._held_out.selection import only_hard_rows
from uvdro._inputs import Groups
from uvdro._inputs.matrices import components
from uvdro._inputs.words import MIN_SHARED_ROWS, weighted_words
from uvdro._shift.evidence import Evidence
from uvdro._shift.hardness import (
    Forecaster,
    natural_breaks,
    quantile_bands,
    with_bands,
    within_classes,
)
from uvdro._utils.messages import InputError
from uvdro._utils.typing import BoolArray, FloatArray, IndexArray
from uvdro._utils.wording import count

MIN_LABELS = 20
MIN_NOTES = 40
_N_COMPONENTS = 64
_N_BANDS, _MIN_BAND_SHARE = 4, 0.04
_SIGNIFICANCE = 0.01
_ECHO = "give the outcome away, so guarding against them would only lean towards the rarer outcome."


@dataclass(frozen=True, eq=False)
class Route:
    """On the "plain" route the groups are not to be trained on, and `reason` says why."""

    name: Literal["labels", "words", "notes", "plain"]
    reason: str
    groups: Groups
    shares: tuple[float, ...] = ()  # of the shifts, on the "words" route

    def declined(self, reason: str) -> "Route":
        return replace(self, name="plain", reason=reason)


def find_route(
    evidence: Evidence, held_out: HeldOut, shares: FloatArray, rng: np.random.Generator
) -> Route:
    """Take the route of the strongest evidence. `shares` has one for each shift."""
    if evidence.label_names:
        route = _from_labels(evidence)
    elif evidence.shifts:
        route = _from_words(evidence, held_out.rows.weights, shares)
    else:
        route = _from_notes(evidence, held_out, rng)
    if route.name == "plain":
        return route
    plain, groups = held_out.predictions, route.groups
    if only_hard_rows(plain, groups.is_known):
        return route.declined(
            "Only the highest-loss rows are annotated, so having an annotation just means being "
            "hard. uvdro.sheets.choose_rows draws some easy rows too."
        )
    if route.name != "notes" and _is_echo(groups.codes, held_out):
        subject = "labels" if route.name == "labels" else "rows that the words match"
        return route.declined(f"The {subject} {_ECHO}")
    return route


def _is_echo(codes: IndexArray, held_out: HeldOut) -> bool:
    return echoes_outcome(held_out.predictions, codes, held_out.matrix, held_out.clusters)


def _no_groups(reason: str, n_rows: int) -> Route:
    return Route("plain", reason, Groups((), np.full(n_rows, -1)))


def _named(names: list[str], codes: IndexArray, is_kept: BoolArray) -> Groups:
    """The rows of the other groups count as unannotated."""
    places = np.append(np.where(is_kept, np.cumsum(is_kept) - 1, -1), -1)
    return Groups(tuple(names[k] for k in np.flatnonzero(is_kept)), places[codes])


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


def _from_labels(evidence: Evidence) -> Route:
    """A label on a few rows may be a slip or a private remark, and its loss would be noise."""
    sizes = Groups(tuple(evidence.label_names), evidence.labels).sizes
    is_common = sizes >= MIN_SHARED_ROWS
    if is_common.sum() < 2:
        reason = f"Fewer than two labels are each on {MIN_SHARED_ROWS} rows or more."
        return _no_groups(reason, len(evidence.labels))
    groups = _named(evidence.label_names, evidence.labels, is_common)
    known, reason = groups.is_known, "Every row has a label."
    if not known.all():
        reason = (
            f"{known.sum():,} of {len(known):,} rows have a label, and the others' are inferred."
        )
        if n_rare := np.count_nonzero(sizes[~is_common]):
            rare = count(n_rare, "label", "labels")
            reason += f" That leaves out {rare} on under {MIN_SHARED_ROWS} rows."
        if evidence.shifts:
            reason += " The shift's words help only with that."
    return Route("labels", reason, groups)


def _from_words(evidence: Evidence, weights: FloatArray, shares: FloatArray) -> Route:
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
        return _no_groups("The notes are all equally like the shift.", len(codes))
    reason = "The rows whose notes are most like the shift's words stand for it."
    return Route("words", reason, Groups((*evidence.shifts, "the rest"), codes), tuple(shares))


def _depths(similarities: FloatArray, weights: FloatArray) -> FloatArray:
    """The share of rows that are more similar than each. Equal notes stay together."""
    _, ranks = np.unique(-similarities, return_inverse=True)
    masses = np.bincount(ranks, weights) / weights.sum()
    depths = np.cumsum(masses) - masses / 2
    depths[0] = 0  # however common the best match is, it is the shift
    return np.asarray(depths[ranks])


def _from_notes(evidence: Evidence, held_out: HeldOut, rng: np.random.Generator) -> Route:
    """Forecast each row's held-out loss from its annotations, and cut the forecast into bands."""
    rows, codes = np.flatnonzero(evidence.is_described), np.full(len(held_out.rows), -1)
    if len(rows) < MIN_NOTES:
        found = count(len(rows), "row has", "rows have")
        reason = f"Only {found} an annotation, and learning from them takes {MIN_NOTES}."
        return _no_groups(reason if rows.size else "No row has an annotation.", len(codes))
    plain, inputs = held_out.predictions.take(rows), note_components(evidence, _N_COMPONENTS, rng)
    inputs = inputs[rows]
    if inputs.shape[1] == evidence.quantities.shape[1]:
        # A quantity was measured on purpose, and may well move the outcome, as a label may.
        levels = np.full((inputs.shape[1], len(codes)), -1)
        levels[:, rows] = quantile_bands(inputs)
        is_echo = any(_is_echo(column, held_out) for column in levels)
        inputs = with_bands(inputs)
    else:
        is_echo = notes_echo_outcome(plain, inputs)
    if is_echo and plain.classes is None:
        return _no_groups(f"The annotations {_ECHO}", len(codes))

    subject = "The annotations"
    hardness = np.sqrt(plain.losses)  # so that a few rows do not decide
    if plain.classes is not None:
        subject += " give the outcome away. Within each class, they" if is_echo else ""
        inputs, hardness = (within_classes(part, plain.y) for part in (inputs, hardness))
    if np.ptp(inputs, axis=0).max(initial=0) < 1e-6:
        return _no_groups(f"{subject} are all alike.", len(codes))

    forecaster = Forecaster(inputs)
    min_rows = max(10, round(_MIN_BAND_SHARE * len(rows)))
    codes[rows] = natural_breaks(forecaster.forecast(hardness), _N_BANDS, min_rows)
    names = tuple(f"hardness {k + 1} of {codes.max() + 1}" for k in range(codes.max() + 1))
    if (p_value := forecaster.p_value(hardness, rng)) > _SIGNIFICANCE or len(names) < 2:
        reason = f"{subject} forecast the loss no better than shuffled ones (p = {p_value:.2f})."
        return _no_groups(reason, len(codes))
    reason = f"{subject} forecast which rows are hard (p = {p_value:.3f} against shuffling)."
    return Route("notes", reason, Groups(names, codes))
