"""From the annotations to a group for each annotated row: one function a route."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from sklearn.tree import DecisionTreeRegressor

from uvdro._held_out import HeldOut
from uvdro._held_out.echoes import EchoTest, forecast_errors
from uvdro._held_out.forecast import Forecaster
from uvdro._held_out.selection import only_hard_rows
from uvdro._inputs import Groups
from uvdro._inputs.matrices import within_classes
from uvdro._inputs.words import MIN_SHARED_ROWS
from uvdro._shift.evidence import MIN_LABELS, Evidence
from uvdro._shift.matches import best_matches, too_little_harder
from uvdro._utils.labels import one_hot
from uvdro._utils.messages import InputError, arg, count
from uvdro._utils.typing import FloatArray, IndexArray

_MIN_NOTES, _N_LEVELS = 40, 8
_N_BANDS, _MIN_BAND_SHARE = 4, 0.04
_SIGNIFICANCE = 0.01
_ECHO = "give the outcome away, so guarding against them would only lean towards the rarer outcome."


@dataclass(frozen=True, eq=False)
class Route:
    name: Literal["labels", "words", "notes"]
    reason: str
    groups: Groups  # no row's own outcome has a say in these
    shares: tuple[float, ...] = ()  # of the shifts, on the "words" route


def find_route(
    evidence: Evidence,
    held_out: HeldOut,
    shares: FloatArray,
    rng: np.random.Generator,
    *,
    by_class: bool,
) -> Route | str:
    """The route of the strongest evidence, or why there is none. `shares` are the shifts'."""
    if evidence.groups.labels:
        route = _from_labels(evidence)
    elif evidence.shifts:
        route = _from_words(evidence, held_out, shares, by_class=by_class)
    else:
        route = _from_notes(evidence, held_out, rng)
    if isinstance(route, str):
        return route
    if only_hard_rows(held_out.predictions, route.groups.is_known):
        return (
            "Only the highest-loss rows are annotated, so having an annotation just means being "
            "hard. uvdro.sheets.choose_rows draws some easy rows too."
        )
    if route.name != "notes" and EchoTest.of(held_out, route.groups.codes).is_echo():
        return f"The {'labels' if route.name == 'labels' else 'rows that the words match'} {_ECHO}"
    return route


def _from_labels(evidence: Evidence) -> Route | str:
    """A label on a few rows may be a slip or a private remark, and so counts as none."""
    is_common = (sizes := evidence.groups.sizes) >= MIN_SHARED_ROWS
    if is_common.sum() < 2:
        return f"Fewer than two labels are each on {MIN_SHARED_ROWS} rows or more."
    groups, reason = evidence.groups.only(is_common), "Every row has a label."
    if (n_known := groups.sizes.sum()) < len(codes := groups.codes):
        reason = f"{n_known:,} of {len(codes):,} rows have a label, and the others' are inferred."
        if n_rare := np.count_nonzero(sizes[~is_common]):
            rare = count(n_rare, "label", "labels")
            reason += f" That leaves out {rare} on under {MIN_SHARED_ROWS} rows."
        if evidence.shifts:
            reason += " The shift's words help only with that."
    return Route("labels", reason, groups)


def _from_words(
    evidence: Evidence, held_out: HeldOut, shares: FloatArray, *, by_class: bool
) -> Route | str:
    rows, codes = np.flatnonzero(evidence.is_matched), np.full(len(held_out.rows), -1)
    if len(rows) < min(MIN_LABELS, len(codes)):
        raise InputError(
            f"Only {count(len(rows), 'row has', 'rows have')} a note, too few to find {arg.shift} "
            f"in. Give at least {MIN_LABELS}."
        )
    if np.ptp(evidence.similarities[rows], axis=0).max() < 1e-9:
        return "The notes are all equally like the shift."
    codes[rows] = best_matches(evidence.similarities[rows], held_out.rows.weights[rows], shares)
    plain = held_out.predictions.take(rows)
    doubt = too_little_harder(plain, codes[rows], len(shares), by_class=by_class)
    reason = "The rows whose notes are most like the shift's words stand for it."
    return doubt or Route(
        "words", reason, Groups((*evidence.shifts, "the rest"), codes), (*shares,)
    )


def _from_notes(evidence: Evidence, held_out: HeldOut, rng: np.random.Generator) -> Route | str:
    """Forecast each row's held-out loss from its annotations, and cut the forecast into bands."""
    rows, codes = np.flatnonzero(evidence.is_described), np.full(len(held_out.rows), -1)
    if len(rows) < _MIN_NOTES:
        found = count(len(rows), "row has", "rows have")
        reason = f"Only {found} an annotation, and learning from them takes {_MIN_NOTES}."
        return reason if rows.size else "No row has an annotation."
    plain, inputs = held_out.predictions.take(rows), evidence.components(64, rng)[rows]
    if inputs.shape[1] == evidence.quantities.shape[1]:
        # A quantity may well move the outcome, as a label may, and both of its ends may be hard.
        edges = np.quantile(inputs, np.arange(1, _N_LEVELS) / _N_LEVELS, axis=0)
        levels = np.full((inputs.shape[1], len(codes)), -1)
        levels[:, rows] = list(map(np.searchsorted, edges.T, inputs.T))
        is_echo = any(EchoTest.of(held_out, column).is_echo() for column in levels)
        inputs = np.hstack([inputs, *(2 * one_hot(column[rows], _N_LEVELS) for column in levels)])
    else:
        is_echo = forecast_errors(plain, inputs)
    if is_echo and plain.classes is None:
        return f"The annotations {_ECHO}"

    subject, hardness = "The annotations", np.sqrt(plain.losses)  # so that a few rows do not decide
    if plain.classes is not None:
        subject += " give the outcome away. Within each class, they" if is_echo else ""
        inputs, hardness = (within_classes(part, plain.y) for part in (inputs, hardness))
    if np.ptp(inputs, axis=0).max(initial=0) < 1e-6:
        return f"{subject} are all alike."
    forecaster = Forecaster(inputs)
    p_value = forecaster.p_value(hardness, rng)
    codes[rows] = _natural_breaks(forecaster.forecast(hardness[:, None])[0][:, 0])
    if p_value > _SIGNIFICANCE or not codes.max():
        return f"{subject} forecast the loss no better than shuffled ones (p = {p_value:.2f})."
    names = tuple(f"hardness {k + 1} of {codes.max() + 1}" for k in range(codes.max() + 1))
    reason = f"{subject} forecast which rows are hard (p = {p_value:.3f} against shuffling)."
    return Route("notes", reason, Groups(names, codes))


def _natural_breaks(values: FloatArray) -> IndexArray:
    """Ordered bands of least variance. Equal shares would cut through a small, hard group."""
    least = max(10, round(_MIN_BAND_SHARE * len(values)))
    tree = DecisionTreeRegressor(max_leaf_nodes=_N_BANDS, min_samples_leaf=least, random_state=0)
    column = values[:, None] / (values.std() or 1.0)
    return np.unique(tree.fit(column, column).predict(column), return_inverse=True)[1]
