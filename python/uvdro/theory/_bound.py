"""Proposition 2: what training on annotations can cost, against training on the truth."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from uvdro._annotations.encode import Metric
from uvdro._inputs import Groups
from uvdro._inputs.frames import align, first_index
from uvdro._utils.messages import InputError
from uvdro._utils.typing import IndexArray
from uvdro._utils.validation import check_flag, check_number
from uvdro.theory._spaces import Space, joint_space, lipschitz_constant
from uvdro.theory._transport import wasserstein

_MAX_ARCS = 25_000_000  # about 3 GB in OR-Tools


@dataclass(frozen=True, slots=True, kw_only=True)
class ExcessRiskBound:
    """An estimate of the bound of proposition 2, and its parts.

    Attributes
    ----------
    value : float
        ``best_risk * (k_f * k_g - 1) + lipschitz * max_loss * (a_f * k_g + a_g)``.
    k_f, k_g : float
        The most that each map stretches a pair of rows, and at least 1. A constant is infinite,
        and the bound with it, if its map sends rows at distance 0 to different values.
    a_f, a_g : float
        The mean over cells of W1 between the annotations and f(c), and between c and
        g(annotations).
    paired_share : float
        The share of rows alone in their cell. They add their own paired distance, which can only
        overstate W1.
    """

    value: float
    k_f: float
    k_g: float
    a_f: float
    a_g: float
    paired_share: float


def estimate_excess_risk_bound(
    c: Any,
    annotations: Any,
    *,
    f: Callable[[Any], Any],
    g: Callable[[Any], Any],
    best_risk: float,
    max_loss: float,
    lipschitz: float,
    cells: ArrayLike | None = None,
    c_metric: Metric = "auto",
    annotation_metric: Metric = "auto",
    normalize_distances: bool = True,
    embedder: Any = None,
    replicate_distance: str = "mean_embedding",
) -> ExcessRiskBound:
    """Estimate how much more true robust risk a model trained on annotations can have.

    This is an estimate and not a guarantee: the constants are measured on a sample, and the proof
    assumes that the maps preserve the bound on the norm of the weights.

    Parameters
    ----------
    c, annotations : array-like or DataFrame of n_samples rows
        The true unmeasured variable and its annotations, in any form that `fit` takes except
        precomputed distances and sparse matrices. Text columns count as replicates.
    f, g : callable
        ``f(c)`` gives an annotation for every row, and ``g(annotations)`` a value of c.
    best_risk : float
        The least robust risk that any model has under the true c.
    max_loss : float
        An upper bound on the loss of a row.
    lipschitz : float
        As in the estimators. It is the L / alpha of the paper's appendix, so alpha is not needed.
    cells : array-like of shape (n_samples,) or (n_samples, n_columns), optional
        Equal entries mark rows with the same features and label, for example
        ``np.column_stack([X, y])``. W1 is exact within each cell. By default no rows share one.
    c_metric, annotation_metric : str or mapping, default="auto"
        The `annotation_metric` for each of the two.
    normalize_distances, embedder, replicate_distance
        As in the estimators. The embedder is for the annotations.

    Returns
    -------
    ExcessRiskBound
    """
    best_risk = check_number(best_risk, "best_risk")
    max_loss = check_number(max_loss, "max_loss")
    lipschitz = check_number(lipschitz, "lipschitz")
    check_flag(normalize_distances, "normalize_distances")
    for name, function in (("f", f), ("g", g)):
        if not callable(function):
            raise InputError(f"{name} must be a function of the whole sample; got {function!r}.")
    index = first_index(c, annotations)
    annotations, cells = align(annotations, "annotations", index), align(cells, "cells", index)

    truth = joint_space(
        c,
        g(annotations),
        names=("c", "g(annotations)"),
        normalize=normalize_distances,
        metric=c_metric,
    )
    annotated = joint_space(
        annotations,
        f(c),
        names=("annotations", "f(c)"),
        normalize=normalize_distances,
        metric=annotation_metric,
        embedder=embedder,
        replicate_distance=replicate_distance,
    )
    n_rows = len(truth.sample)
    if len(annotated.sample) != n_rows:
        raise InputError(
            f"c has {n_rows} rows and annotations has {len(annotated.sample)}. Give both for the "
            "same rows."
        )
    cell_of_row = _cell_codes(cells, n_rows)

    # The maps leave x alone, so on (x, c) neither constant can be below 1.
    k_f = max(1.0, lipschitz_constant(truth, annotated))
    k_g = max(1.0, lipschitz_constant(annotated, truth))
    a_f, a_g = _mean_wasserstein(annotated, cell_of_row), _mean_wasserstein(truth, cell_of_row)
    value = math.inf
    if math.isfinite(k_f * k_g):
        value = best_risk * (k_f * k_g - 1) + lipschitz * max_loss * (a_f * k_g + a_g)
    paired_share = float(np.mean(np.bincount(cell_of_row)[cell_of_row] == 1))
    return ExcessRiskBound(
        value=float(value), k_f=k_f, k_g=k_g, a_f=a_f, a_g=a_g, paired_share=paired_share
    )


def _cell_codes(cells: ArrayLike | None, n_rows: int) -> IndexArray:
    if cells is None:
        return np.arange(n_rows)
    codes = Groups.read(np.asarray(cells), n_rows, name="cells").codes
    if (codes < 0).any():
        raise InputError("cells has missing values. Give every row a cell.")
    return codes


def _mean_wasserstein(space: Space, cell_of_row: IndexArray) -> float:
    """Return W1 between the sample and the mapped values within a cell, averaged over rows."""
    sizes = np.bincount(cell_of_row)
    alone = sizes[cell_of_row] == 1
    total = float(space.distances.pairs(space.sample[alone], space.mapped[alone]).sum())

    order, ends = np.argsort(cell_of_row, kind="stable"), np.cumsum(sizes)
    for cell in np.flatnonzero(sizes > 1):
        rows = order[ends[cell] - sizes[cell] : ends[cell]]
        sources, supplies = np.unique(space.sample[rows], return_counts=True)
        sinks, demands = np.unique(space.mapped[rows], return_counts=True)
        if len(sources) * len(sinks) > _MAX_ARCS:
            raise InputError(
                f"cells has a cell with {len(sources)} by {len(sinks)} distinct values, too many "
                "for exact W1. Use finer cells or a smaller sample."
            )
        total += len(rows) * wasserstein(space.between(sources, sinks), supplies, demands)
    return total / len(cell_of_row)
