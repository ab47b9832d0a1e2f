"""How a model erred on each row, in the several senses that the search and the tests need."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.special import entr

from uvdro._held_out import Predictions
from uvdro._utils.typing import BoolArray, FloatArray, IndexArray

_WILD_ROWS = 5  # at most


@dataclass(frozen=True, eq=False)
class Errors:
    predictions: Predictions
    losses: FloatArray
    hardness: FloatArray  # the root of the loss, with no long tail
    weights: FloatArray
    clusters: IndexArray

    @classmethod
    def of(cls, predictions: Predictions) -> Self:
        losses = predictions.losses
        weights = np.ones(len(losses)) if predictions.weights is None else predictions.weights
        hardness = np.sqrt(losses)
        if predictions.classes is None:
            losses, hardness = np.minimum(losses, _wild_limit(losses)), _capped(hardness, 0.99)
        return cls(predictions, losses, hardness, weights / weights.max(), np.arange(len(losses)))

    def take(self, rows: IndexArray | BoolArray) -> Self:
        by_row = ("losses", "hardness", "weights", "clusters")
        parts = {name: getattr(self, name)[rows] for name in by_row}
        return replace(self, predictions=self.predictions.take(rows), **parts)

    @property
    def has_chances(self) -> bool:
        return self.predictions.loss == "auto" and self.predictions.classes is not None

    @property
    def surprise(self) -> FloatArray:
        """The log loss less what the model's own chances led it to expect."""
        return np.asarray(self.losses - entr(self.predictions.values).sum(axis=1))

    def n_clusters(self, inside: BoolArray) -> int:
        return int(np.count_nonzero(np.bincount(self.clusters[inside])))

    def correlation_within(self, clusters: IndexArray, values: FloatArray) -> float:
        """Between the values of two rows of one cluster."""
        if (sizes := np.bincount(clusters)).max() == 1:
            return 0.0
        values = standardise(values, self.weights, 0 * clusters)
        sums = np.bincount(clusters, values)
        return float(np.clip((sums @ sums - values @ values) / (sizes @ (sizes - 1)), 0, 1))

    def overshoot(self, place: int | None) -> FloatArray:
        """The prediction less the outcome: of a number, or of the class at this place."""
        residuals = self.predictions.residuals
        if place is not None:
            return -residuals[:, place]
        return np.asarray(-np.sign(residuals) * np.sqrt(self.losses))

    def objectives(self) -> list[tuple[FloatArray, FloatArray]]:
        """A hardness and a lean for each pass of the search, the more telling first."""
        classes = self.predictions.classes
        if classes is None:  # the second pass finds groups with a few huge errors
            lean = np.sign(self.overshoot(None)) * self.hardness
            return [(self.hardness, lean), (_capped(self.losses, 0.999), lean)]
        level = np.zeros(len(self.losses))
        lean = self.overshoot(1) if len(classes) == 2 else level
        # Rows on which a classifier is rightly unsure would crowd out those on which it is wrong.
        return [(self.surprise, level)] * self.has_chances + [(self.hardness, lean)]


def standardise(values: FloatArray, weights: FloatArray, strata: IndexArray) -> FloatArray:
    """To a mean of 0 and a variance of 1 in each stratum, unless it is constant."""
    shares = weights / np.bincount(strata, weights)[strata]
    centred = values - np.bincount(strata, shares * values)[strata]
    spreads = np.sqrt(np.bincount(strata, shares * centred**2))
    return centred / np.where(spreads > 1e-9 * np.abs(values).max(), spreads, np.inf)[strata]


def _capped(values: FloatArray, quantile: float) -> FloatArray:
    return np.asarray(np.minimum(values, np.quantile(values, quantile) or np.inf))


def _wild_limit(losses: FloatArray) -> Any:
    """One mistyped outcome would otherwise decide every mean that it enters."""
    bulk = np.sort(losses)[:-_WILD_ROWS]
    return (bulk.mean() if len(bulk) else 0) * max(len(losses) / 10, 100) or np.inf
