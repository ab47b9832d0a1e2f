"""Every row's chance of belonging to each subpopulation."""

import numpy as np

from uvdro._held_out import HeldOut, Predictions
from uvdro._inputs.matrices import components, within_classes
from uvdro._inputs.words import MIN_SHARED_ROWS
from uvdro._shift.bayes import MembershipModel, fit_membership, match_shift
from uvdro._shift.evidence import Evidence
from uvdro._shift.routes import Route
from uvdro._utils.labels import one_hot
from uvdro._utils.typing import BoolArray, FloatArray, IndexArray

_FEATURE_COMPONENTS, _OTHER_COMPONENTS = 64, 40
_MAX_ROWS = 20_000
_OUTLYING = 4.0  # times a loss that several rows reach


class Memberships:
    """A route's groups, extended to the rows that it leaves out, and crossed with the class."""

    def __init__(
        self,
        route: Route,
        evidence: Evidence,
        held_out: HeldOut,
        features: FloatArray,
        rng: np.random.Generator,
        *,
        by_class: bool,
    ) -> None:
        rows, plain, codes = held_out.rows, held_out.predictions, route.groups.codes
        self.is_outlier = _find_outliers(plain)
        self._model: MembershipModel | None = None
        # Bands of a forecast are noisy themselves, so a model of them is too unsure.
        self._sharpness = 2 if route.name == "notes" else 1
        if route.name == "words":
            blocks = _inputs(plain, features, self.is_outlier, rng)
            each = zip(evidence.similarities.T, route.shares, strict=True)
            shifts = np.transpose([match_shift(blocks, *pair, rows.weights, rng) for pair in each])
            self.groups = self._sharpened(np.column_stack([shifts, np.prod(1 - shifts, axis=1)]))
        elif route.groups.is_known.all():
            self.groups = route.groups.memberships
        else:
            blocks = _inputs(plain, features, self.is_outlier, rng)
            if evidence.is_described[codes < 0].any():
                blocks.append(evidence.components(_OTHER_COMPONENTS, rng))
            self._model = fit_membership(blocks, codes, rng)
            self.groups = self._sharpened(self._model.chances(slice(None)))

        names, self.pairs, self._y = route.groups.names, None, rows.y
        if by_class and rows.classes is not None:
            self._n_classes = len(rows.classes)
            sizes = self.groups.T @ one_hot(rows.y, self._n_classes)
            self.pairs = np.flatnonzero(sizes >= 0.5)  # one needs about a row
            crossed = route.groups.by_class(rows.classes, rows.y).names
            names = [crossed[k] for k in self.pairs]
        self.names, self.chances = tuple(names), self._crossed(self.groups, rows.y)
        self.shares: FloatArray = rows.weights @ self.chances / rows.weights.sum()

    def draw(self, rows: IndexArray, rng: np.random.Generator) -> FloatArray:
        """Chances of `rows` that fit the annotations about as well as `chances` do."""
        if self._model is None:
            return self.chances[rows]
        return self._crossed(self._sharpened(self._model.chances(rows, rng)), self._y[rows])

    def sample(self, weights: FloatArray, rng: np.random.Generator) -> FloatArray:
        """Weights of about 1 or, for a large table, those of a sample that keeps its rare rows."""
        weights = weights / weights.mean() * ~self.is_outlier
        if len(weights) <= _MAX_ROWS:
            return np.asarray(weights)
        rates = weights * (self.chances @ (1 / self.shares))
        chances = np.clip(rates * _MAX_ROWS / rates.sum(), 1e-300, 1)
        return np.asarray(weights * (rng.random(len(weights)) < chances) / chances)

    def _sharpened(self, chances: FloatArray) -> FloatArray:
        chances = chances**self._sharpness
        return np.asarray(chances / chances.sum(axis=1, keepdims=True))

    def _crossed(self, groups: FloatArray, y: IndexArray) -> FloatArray:
        if self.pairs is None:
            return groups
        group, label = np.divmod(self.pairs, self._n_classes)
        chances = groups[:, group] * (y[:, None] == label) + 1e-300
        return np.asarray(chances / chances.sum(axis=1, keepdims=True))


def _find_outliers(plain: Predictions) -> BoolArray:
    """The few rows, if any, whose error is far beyond all others', as a mistyped row's is.

    They say nothing of their group. The log loss of held-out chances is bounded, so it has none.
    """
    losses = plain.losses
    if plain.classes is not None or len(losses) < 4 * MIN_SHARED_ROWS:
        return np.zeros(len(losses), dtype=bool)
    return np.asarray(losses > _OUTLYING * np.partition(losses, -MIN_SHARED_ROWS)[-MIN_SHARED_ROWS])


def _inputs(
    plain: Predictions, features: FloatArray, is_outlier: BoolArray, rng: np.random.Generator
) -> list[FloatArray]:
    """The outcome is a fair input, since memberships are used in training only."""
    values, residuals = plain.values, plain.residuals
    features = components(features, _FEATURE_COMPONENTS, rng)
    if plain.classes is None:
        blocks = [[residuals, np.abs(residuals), values]]
    elif len(plain.classes) == 2:
        blocks = [[plain.y, residuals[:, 1], np.diff(np.log(values)), np.sqrt(plain.losses)]]
    else:
        # A group may look different in each class, but its rows are unusual for theirs in all.
        deviations = within_classes(features, plain.y)
        unusual = [np.linalg.norm(deviations, axis=1), np.vecdot(deviations, features - deviations)]
        outcomes = components(np.hstack([residuals + values, residuals]), _OTHER_COMPONENTS, rng)
        blocks = [[outcomes, np.sqrt(plain.losses)], unusual]
    columns = [np.column_stack(block) for block in blocks]
    columns = [(part - part[~is_outlier].mean(axis=0)) * ~is_outlier[:, None] for part in columns]
    return [*(part / np.maximum(part.std(axis=0), 1e-300) for part in columns), features]
