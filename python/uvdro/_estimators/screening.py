"""Annotations that would lead the worst case to something other than a subpopulation.

Distances that the caller built are taken as given. The checks of annotations look at a sample of
the rows, and fit a plain model only once there is a suspicion, so most fits pay next to nothing.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial

import numpy as np
from scipy import stats

from uvdro._annotations import Variable
from uvdro._estimators.data import TrainingData
from uvdro._held_out import HeldOut
from uvdro._held_out.echoes import EchoTest, forecast_outcome, vectors_echo_outcome
from uvdro._held_out.selection import marks_hard_rows
from uvdro._inputs import Rows
from uvdro._inputs.matrices import sample_rows
from uvdro._solver.distances import RowDistances
from uvdro._solver.distances.duplicates import joint_codes, representatives, row_codes
from uvdro._solver.distances.rows import coincident_groups, zero_distances
from uvdro._solver.training.settings import Settings
from uvdro._utils.messages import InputError, RobustnessWarning, warn
from uvdro._utils.typing import BoolArray, FloatArray, IndexArray

_MIN_ROWS, _MAX_ROWS = 40, 1000
_MIN_ECHO_ROWS = 100  # on fewer, a real group's trace in the features is too often missed
_N_LANDMARKS = 32
_ROWS_A_LABEL, _LEVEL = 10, 0.01
_L2 = 0.01
_ROUGH = 0.4  # von Neumann's ratio, over its value where there is no order


def is_screened(data: TrainingData, settings: Settings) -> bool:
    return settings.uses_distances and any(v.kind != "precomputed" for v in data.variables)


def screen_annotations(data: TrainingData) -> TrainingData:
    """Refuse a variable that only marks hard rows, and blank out one that restates the outcome."""
    return data._replace(variables=[_screened(variable, data.rows) for variable in data.variables])


def _screened(variable: Variable, rows: Rows) -> Variable:
    is_present = rows.weights > 0
    strata = [np.flatnonzero(is_present & side) for side in (~variable.missing, variable.missing)]
    if not strata[0].size:
        fault = "is missing in every row. Check how it was joined to the data"
        return _left_out(variable, fault + ", and that any embedder knows its words.")
    if variable.kind == "precomputed" or is_present.sum() < _MIN_ROWS:
        return variable
    if variable.kind == "categorical":
        variable = _pool_rare_labels(variable, rows)
    sample, part = rows, variable
    if len(rows) > _MAX_ROWS or not is_present.all():
        drawn = [sample_rows(stratum, _MAX_ROWS, np.random.default_rng(0)) for stratum in strata]
        sample, part = rows.take(chosen := np.concatenate(drawn)), variable.take(chosen)
        # Each row stands for those of its kind that were not drawn.
        shares = [len(all_) / max(len(some), 1) for all_, some in zip(strata, drawn, strict=True)]
        sample = replace(sample, weights=sample.weights * np.where(part.missing, *shares[::-1]))
    plain = cache(partial(_plain, sample))
    for among in [~part.missing, np.ones_like(part.missing)][: 1 + part.missing.any()]:
        if _restates_outcome(part, sample, among, plain):
            return _left_out(
                variable,
                "would only give the outcome away, and group rows by it. Annotate the "
                "circumstances of a row instead. To use it all the same, pass it as distances.",
            )
    if part.missing.any() and marks_hard_rows(plain(), ~part.missing):
        raise InputError(
            f"Only the highest-loss rows have a value of {variable.name!r}, so having one just "
            "means being hard, and the worst case would chase noise. Annotate some easy rows too, "
            "such as those that uvdro.sheets.choose_rows draws. If a blank means 'none of these', "
            "fill it in with a label that says so."
        )
    return variable


def _left_out(variable: Variable, fault: str) -> Variable:
    warn(f"The fit leaves out {variable.name!r}, which {fault}", RobustnessWarning)
    return replace(variable, distances=zero_distances(len(variable.missing)))


def _plain(rows: Rows) -> HeldOut:
    return HeldOut(None, replace(rows, clusters=None), np.random.default_rng(0), l2=_L2)


def _mean_errors(rows: Rows, codes: IndexArray) -> tuple[FloatArray, IndexArray]:
    """For each code but -1, in order: the mean of the standardised plain errors, and its rows."""
    codes = codes[rows.weights > 0]
    errors = np.sqrt(_plain(rows).losses[codes >= 0])
    _, places, counts = np.unique(codes[codes >= 0], return_inverse=True, return_counts=True)
    return np.bincount(places, errors - errors.mean()) / counts / (errors.std() or 1), counts


def losses_lack_order(rows: Rows, ranks: IndexArray) -> bool:
    """Whether values differ in their losses, and neighbouring ones nearly as much as any two.

    That tells sites that are numbered in turn from ages, as in von Neumann's ratio.
    """
    if ranks.max() < 3 or np.count_nonzero(rows.weights[ranks >= 0]) < _MIN_ROWS:
        return False
    means, counts = _mean_errors(rows, ranks)
    between, by_chance = counts @ means**2, len(means) - 1
    successive = np.sum(np.diff(means) ** 2 / (1 / counts[1:] + 1 / counts[:-1]))
    differ = between > stats.chi2.isf(_LEVEL, by_chance)
    return bool(differ and successive - by_chance > _ROUGH * (between - by_chance))


def _pool_rare_labels(variable: Variable, rows: Rows) -> Variable:
    """Among many tiny groups some are hard by chance, so they stay apart only if losses differ."""
    codes, is_present = coincident_groups(variable.distances), rows.weights > 0
    sizes = np.bincount(codes, is_present)
    if sizes.sum() >= _ROWS_A_LABEL * np.count_nonzero(sizes):
        return variable
    is_rare = (sizes < _ROWS_A_LABEL)[codes]
    means, counts = _mean_errors(rows, np.where(is_rare, codes, -1))
    if counts @ means**2 > stats.chi2.isf(_LEVEL, len(means) - 1):  # analysis of variance
        return variable
    warn(
        f"{variable.name!r} has {len(means):,} categories of under {_ROWS_A_LABEL} rows, whose "
        "losses differ no more than by chance. The fit counts them as one, or the worst case "
        "would chase noise.",
        RobustnessWarning,
    )
    return replace(
        variable, distances=RowDistances(np.where(is_rare, -1, codes), metric="categorical")
    )


def _restates_outcome(
    variable: Variable, rows: Rows, among: BoolArray, plain: Callable[[], HeldOut]
) -> bool:
    kinds, used = coincident_groups(variable.distances), np.flatnonzero(among)
    if len(used) < _MIN_ECHO_ROWS or np.ptp(rows.y[used]) == 0 or np.ptp(kinds[used]) == 0:
        return False
    # Any kind of annotation becomes a vector, of its distances to the commonest values.
    commonest = np.argsort(-np.bincount(kinds[used]), kind="stable")[:_N_LANDMARKS]
    points = variable.distances.pairs(used[:, None], representatives(kinds)[commonest])
    if forecast_outcome(points, rows, used) is None:
        return False
    if variable.kind == "categorical":
        return EchoTest.of(plain(), np.where(among, kinds, -1)).is_echo()
    codes = [kinds[used], row_codes(1.0 * rows.y[used, None]), row_codes(rows.X[used])]
    distinct = representatives(joint_codes(codes, len(used)))  # copies would forecast each other
    if len(distinct) < _MIN_ECHO_ROWS:
        return False
    return vectors_echo_outcome(plain(), used[distinct], points[distinct])
