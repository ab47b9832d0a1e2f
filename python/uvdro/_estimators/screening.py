"""Annotations that would lead the worst case to something other than a subpopulation.

Distances that the caller built are taken as given. The checks of annotations look at a sample of
the rows, and fit a plain model only once there is a suspicion, so most fits pay next to nothing.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np
from scipy import stats

from uvdro._annotations import Variable
from uvdro._estimators.data import TrainingData
from uvdro._held_out import HeldOut
from uvdro._held_out.echoes import echoes_outcome, says_more_than_outcome
from uvdro._held_out.linear import fit_linear
from uvdro._held_out.predictions import Predictions
from uvdro._held_out.selection import only_hard_rows
from uvdro._inputs import Rows
from uvdro._inputs.matrices import sample_rows
from uvdro._solver.distances import RowDistances
from uvdro._solver.distances.duplicates import joint_codes, representatives, row_codes
from uvdro._solver.distances.rows import coincident_groups, zero_distances
from uvdro._solver.training.settings import Settings
from uvdro._utils.labels import one_hot
from uvdro._utils.messages import InputError, RobustnessWarning, warn
from uvdro._utils.typing import BoolArray, FloatArray, IndexArray

_MIN_ROWS, _MAX_ROWS = 40, 1000
_MIN_ECHO_ROWS = 100  # on fewer, a real group's trace in the features is too often missed
_N_LANDMARKS, _N_THEMES = 32, (2, 8)
_SUSPICIOUS_SHARE = 0.05  # of the outcome's variance, forecast by an annotation alone
_ROWS_A_LABEL, _LEVEL = 10, 0.01
_L2 = 0.01
_HARDER = 1.2  # times the other rows' mean loss, below which annotated rows are not suspected
_ROUGH = 0.4  # von Neumann's ratio, over its value where there is no order
_OWN_PATTERN = 0.95  # times the loss of the plain predictions, recalibrated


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
    if part.missing.any() and _marks_hard_rows(~part.missing, plain()):
        raise InputError(
            "Only the highest-loss rows have a value of {name!r}, so having one just means being "
            "hard, and the worst case would chase noise. Annotate some easy rows too, such as "
            "those that uvdro.sheets.choose_rows draws. If a blank means 'none of these', fill it "
            "in with a label that says so.",
            name=variable.name,
        )
    return variable


def _left_out(variable: Variable, fault: str) -> Variable:
    warn(RobustnessWarning("The fit leaves out {name!r}, which " + fault, name=variable.name))
    return replace(variable, distances=zero_distances(len(variable.missing)))


def _marks_hard_rows(is_annotated: BoolArray, plain: HeldOut) -> bool:
    """A rare group that alone is labelled is hard too, but its rows follow a model of their own."""
    rows = plain.rows
    classes = None if rows.classes is None else np.arange(len(rows.classes))
    fit = fit_linear(rows.X, rows.y, rows.weights, 0 if classes is None else len(classes), _L2)
    in_sample = Predictions(rows.y, fit.outputs(rows.X), classes, rows.weights)
    if in_sample.losses[is_annotated].mean() < _HARDER * in_sample.losses[~is_annotated].mean():
        return False
    if not any(only_hard_rows(ranking, is_annotated) for ranking in (plain.predictions, in_sample)):
        return False
    totals = np.bincount(is_annotated, rows.weights)
    balanced = replace(rows, weights=rows.weights / totals[1 * is_annotated])
    values = plain.predictions.values
    scores = values[:, None] if rows.classes is None else np.log(values)
    refitted, recalibrated = (
        _plain(replace(balanced, X=X)).predictions.average_loss for X in (rows.X, scores)
    )
    return refitted > _OWN_PATTERN * recalibrated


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
        RobustnessWarning(
            "{name!r} has {n:,} categories of under {least} rows, whose losses differ no more "
            "than by chance. The fit counts them as one, or the worst case would chase noise.",
            name=variable.name,
            n=len(means),
            least=_ROWS_A_LABEL,
        )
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
    classifies = rows.classes is not None
    if _forecast(points, rows.y[used], classifies=classifies)[1] < _SUSPICIOUS_SHARE:
        return False

    def given(test: Callable[..., bool], labels: IndexArray) -> bool:
        return test(plain().predictions.take(used), labels, rows.X[used], plain().clusters[used])

    if variable.kind == "categorical":
        return given(echoes_outcome, kinds[used])
    codes = [kinds[used], row_codes(1.0 * rows.y[used, None]), row_codes(rows.X[used])]
    distinct = representatives(joint_codes(codes, len(used)))  # copies would forecast each other
    if len(distinct) < _MIN_ECHO_ROWS:
        return False
    used, points = used[distinct], points[distinct]
    forecast, share = _forecast(points, rows.y[used], classifies=classifies)
    if share < _SUSPICIOUS_SHARE:
        return False
    levels = _cluster(forecast, max(2, forecast.shape[1]))
    themes = (_cluster(points, size) for size in _N_THEMES)
    return given(echoes_outcome, levels) and not any(
        given(says_more_than_outcome, labels) for labels in themes
    )


def _forecast(points: FloatArray, y: Any, *, classifies: bool) -> tuple[FloatArray, float]:
    """Ridge's leave-one-out forecasts of the classes, or of y or its size, and their R²."""
    if classifies:
        outcomes = one_hot(y, int(y.max()) + 1)
    else:
        sizes = np.abs(y - np.median(y))  # both as ranks, on which outliers have no hold
        outcomes = np.column_stack([np.sort(v).searchsorted(v) for v in (y, sizes)])
    outcomes, points = outcomes - outcomes.mean(axis=0), points - points.mean(axis=0)
    gram = points.T @ points
    solved = np.linalg.solve(gram + (1e-4 * gram.trace() or 1) * np.eye(len(gram)), points.T)
    leverages = np.einsum("ij,ji->i", points, solved)[:, None] + 1 / len(points)
    errors = (outcomes - points @ (solved @ outcomes)) / (1 - leverages)
    shares = 1 - np.sum(errors**2, axis=0) / np.maximum(np.sum(outcomes**2, axis=0), 1e-300)
    shares[np.ptp(outcomes, axis=0) == 0] = 0
    return (outcomes - errors)[:, slice(None) if classifies else [shares.argmax()]], shares.max()


def _cluster(points: FloatArray, n_clusters: int) -> IndexArray:
    from sklearn.cluster import k_means  # slow to import, and few fits come this far

    n_distinct = len(np.unique(points.round(9), axis=0))
    return np.asarray(k_means(points, min(n_clusters, n_distinct), n_init=3, random_state=0)[1])
