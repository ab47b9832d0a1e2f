"""Plots of annotations and fitted models. They need the ``plot`` extra.

Each function draws on `ax`, or on a new figure without one, and returns the axes.
"""

from __future__ import annotations

import textwrap
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.typing import ArrayLike

from uvdro._annotations import EncodedAnnotations
from uvdro._annotations.combined import training_distances
from uvdro._estimators.fitted import fitted_model, read_worst_case
from uvdro._inputs import Groups, align
from uvdro._inputs.frames import first_index
from uvdro._results.axes import get_axes, tick_label
from uvdro._solver.distances import RowDistances
from uvdro._utils.messages import InputError
from uvdro._utils.typing import FloatArray, IndexArray
from uvdro._utils.validation import check_count
from uvdro.explain import ShuffleTest

if TYPE_CHECKING:
    from matplotlib.axes import Axes

__all__ = ["convergence", "distance_matrix", "shuffle_curve", "tradeoff", "weights_against_loss"]

_LABEL_SIZE = 0.07  # as a share of an axis
_MAX_COLOURS = 10
_LINE = 40  # characters


def distance_matrix(
    annotations: Any,
    groups: ArrayLike | None = None,
    *,
    max_rows: int = 600,
    ax: Axes | None = None,
) -> Axes:
    """Show the annotation distances with the rows ordered by group.

    Annotations that capture the groups give dark blocks on the diagonal.

    Parameters
    ----------
    annotations : fitted estimator, RowDistances, or annotations as for `fit`
        A UV-DRO model shows the scaled distances that it was trained on, and a ShiftRobust one
        those between its rows' memberships. Wrap a square matrix as
        ``RowDistances(matrix, metric="precomputed")``.
    groups : array-like of shape (n_rows,), optional
        A known label for each row. Without it the rows keep their order.
    max_rows : int, default=600
        Larger data are thinned to this many evenly spaced rows, keeping one of every group.
    ax : matplotlib Axes, optional
    """
    check_count(max_rows, "max_rows")
    distances, index = _annotation_distances(annotations)
    n_rows = len(distances)
    names, codes = _named_groups(groups, index, n_rows)
    order = np.argsort(codes, kind="stable")
    spaced = np.linspace(0, n_rows - 1, min(n_rows, max_rows)).round().astype(np.int64)
    firsts = np.unique(codes[order], return_index=True)[1][:max_rows]
    rows = order[np.union1d(spaced, firsts)]

    ax = get_axes(ax)
    matrix = distances[rows].toarray()
    # Notes are mostly far apart, so a scale from 0 would leave the blocks little contrast.
    floor = float(np.quantile(matrix, 0.02))
    image = ax.imshow(matrix, vmin=floor, cmap="viridis")
    extend = "min" if floor > 0 else "neither"
    ax.figure.colorbar(image, ax=ax, label="Annotation distance", extend=extend)
    if groups is None:
        label = "Rows" if len(rows) == n_rows else f"{len(rows)} of {n_rows} rows"
        ax.set(xticks=[], yticks=[], xlabel=label)
        return ax
    shown, sizes = np.unique(codes[rows], return_counts=True)
    ends = np.cumsum(sizes) - 0.5
    ticks, labels = _group_ticks([names[code] for code in shown], ends - sizes / 2, len(rows))
    ax.set_xticks(ticks, labels, rotation=45, ha="right", rotation_mode="anchor")
    ax.set_yticks(ticks, labels)
    for end in ends[:-1]:
        ax.axhline(end, color="white", linewidth=0.8)
        ax.axvline(end, color="white", linewidth=0.8)
    return ax


def weights_against_loss(
    model: Any, groups: ArrayLike | None = None, *, ax: Axes | None = None
) -> Axes:
    """Plot each training row's worst-case weight against its loss.

    Weights that follow the loss alone are chasing noise. Bands of weight that span many losses
    are subpopulations.

    Parameters
    ----------
    model : fitted UV-DRO or ShiftRobust estimator, or a pipeline or search that ends in one
        A ShiftRobust model's losses are plain training's, held out.
    groups : array-like of shape (n_rows,), optional
        A known label for each training row, shown by colour. The default is any subpopulations.
        Of more than ten, the nine with the largest mean weight are named.
    ax : matplotlib Axes, optional
    """
    weights, shares, losses, index, _, own = read_worst_case(model)
    groups = np.array(own.names)[own.codes] if own and groups is None else groups
    names, codes = _named_groups(groups, index, len(losses))
    ax = get_axes(ax)
    ax.axhline(1, color="grey", linewidth=0.8, linestyle="--")
    if len(names) > _MAX_COLOURS:
        order = np.argsort(-Groups(tuple(names), codes).means(weights, shares))
        codes = np.minimum(np.argsort(order), _MAX_COLOURS - 1)[codes]
        names = [*(names[code] for code in order[: _MAX_COLOURS - 1]), "(other groups)"]
    members = [(codes == code) & (shares > 0) for code in range(len(names))]
    dots = [ax.scatter(losses[k], weights[k], s=12, alpha=0.6, linewidths=0) for k in members]
    ax.set(xlabel="Training loss", ylabel="Worst-case weight (1 is average)")
    ax.update_datalim([(losses.min(), 0)])  # or equal weights would show their rounding errors
    ax.autoscale_view()
    if groups is not None:
        ax.legend(
            dots, names, markerscale=2, loc="upper left", bbox_to_anchor=(1, 1), frameon=False
        )
    return ax


def convergence(model: Any, *, label: str | None = None, ax: Axes | None = None) -> Axes:
    """Plot the certified duality gap of a fit against time.

    A fit that found no lower bound, as can happen with ``l2=0``, shows its objective instead.

    Parameters
    ----------
    model : fitted UV-DRO estimator, or a pipeline or search that ends in one
    label : str, optional
        Legend entry, for several fits on one axes.
    ax : matplotlib Axes, optional
    """
    history = fitted_model(model, "history_").history_
    seconds, gaps = np.asarray(history["seconds"]), np.asarray(history["duality_gap"])
    known, label = np.isfinite(gaps), label and textwrap.fill(label, _LINE)
    ax = get_axes(ax)
    if known.any():
        floored = np.maximum(gaps[known], np.finfo(np.float64).eps)  # a log scale has no 0
        ax.semilogy(seconds[known], floored, marker="o", markersize=4, label=label)
        ax.set_ylabel("Relative duality gap")
    else:
        ax.plot(seconds, history["objective"], marker="o", markevery=[-1], label=label)
        ax.set_ylabel("Objective")
    ax.set_xlabel("Seconds")
    if label is not None:
        ax.legend()
    return ax


def tradeoff(
    average_loss: ArrayLike,
    worst_case_loss: ArrayLike,
    *,
    values: ArrayLike | None = None,
    parameter: str = "lipschitz",
    label: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot worst-case against average loss along a path of models.

    Parameters
    ----------
    average_loss, worst_case_loss : array-like of shape (n_models,)
        In path order. Measure every model's worst case in one way, such as its worst group.
    values : array-like of shape (n_models,), optional
        The parameter's value for each model, written beside its point.
    parameter : str, default="lipschitz"
        The parameter's name.
    label : str, optional
        Legend entry, for several paths on one axes.
    ax : matplotlib Axes, optional
    """
    average = np.asarray(average_loss, dtype=np.float64)
    worst = np.asarray(worst_case_loss, dtype=np.float64)
    shapes = [average.shape, worst.shape] + ([] if values is None else [np.shape(values)])
    if average.ndim != 1 or not average.size or len(set(shapes)) > 1:
        raise InputError(
            f"average_loss, worst_case_loss and values have shapes {shapes}. Give each one number "
            "for every model on the path."
        )
    if not np.isfinite([average, worst]).all():
        raise InputError("average_loss or worst_case_loss is not finite. Leave those models out.")

    ax = get_axes(ax)
    ax.plot(average, worst, marker="o", label=label and textwrap.fill(label, _LINE))
    if values is not None:
        texts = [
            f"{v:.3g}" if isinstance(v, float) else str(v) for v in np.asarray(values).tolist()
        ]
        texts[0] = f"{parameter} = {texts[0]}"
        _label_path(ax, np.column_stack([average, worst]), texts)
    ax.set(xlabel="Average loss", ylabel="Worst-case loss")
    if label is not None:
        ax.legend()
    return ax


def shuffle_curve(result: ShuffleTest, *, ax: Axes | None = None) -> Axes:
    """Plot the statistic of a shuffle test against the share shuffled: ``result.plot(ax=ax)``."""
    if not isinstance(result, ShuffleTest):
        raise InputError(
            f"result is a {type(result).__name__}. Pass what uvdro.explain.shuffle_test returned."
        )
    return cast("Axes", result.plot(ax=ax))


def _label_path(ax: Axes, points: FloatArray, texts: list[str]) -> None:
    """Write beside the line, and leave out a label that would print over an earlier one."""
    spans = np.ptp(points, axis=0)
    scaled = points / np.where(spans > 0, spans, 1)
    written: list[int] = []
    for k, text in enumerate(texts):
        if (abs(scaled[written] - scaled[k]) <= _LABEL_SIZE).all(axis=1).any():
            continue
        step = scaled[min(k + 1, len(texts) - 1)] - scaled[max(k - 1, 0)]
        offset, side = ((5, -5), "top") if step[0] * step[1] > 0 else ((5, 5), "bottom")
        text = textwrap.fill(text, _LINE)
        ax.annotate(text, points[k], offset, textcoords="offset points", va=side, size="small")
        written.append(k)
    ax.margins(0.12)


def _group_ticks(names: list[str], centres: FloatArray, span: int) -> tuple[list[float], list[str]]:
    """Give neighbouring groups one tick where their labels would collide."""
    ticks: dict[float, list[str]] = {}
    tick = -np.inf
    for name, centre in zip(names, centres.tolist(), strict=True):
        tick = tick if centre - tick < _LABEL_SIZE * span else centre
        ticks.setdefault(tick, []).append(name)
    return list(ticks), [
        ", ".join(shared) if len(shared) <= 2 else f"{shared[0]} and {len(shared) - 1} more"
        for shared in ticks.values()
    ]


def _named_groups(groups: Any, index: Any, n_rows: int) -> tuple[list[str], IndexArray]:
    """Name the groups, with the rows that have none as a last group."""
    groups = align(groups, "groups", index)
    found = Groups.whole(n_rows) if groups is None else Groups.read(groups, n_rows)
    names = [*map(tick_label, found.names), *["(no group)"] * (not found.is_known.all())]
    return names, np.where(found.is_known, found.codes, len(found.labels))


def _annotation_distances(source: Any) -> tuple[RowDistances, Any]:
    """The distances, and the index of their rows."""
    if not hasattr(source, "get_params"):
        encoded = EncodedAnnotations(source)
        return encoded.distances(normalize=len(encoded.variables) > 1), first_index(source)
    _, shares, _, index, variables, groups = read_worst_case(source)
    if groups is not None:
        return RowDistances(groups.memberships), index
    model = fitted_model(source, "training_losses_")
    if not (variables and hasattr(model, "normalize_distances")):
        raise InputError(
            "The model holds no distances: it was pickled, was fitted without annotations, or "
            "found no subpopulations. Pass the annotations instead."
        )
    return training_distances(variables, shares, normalize=model.normalize_distances).total, index
