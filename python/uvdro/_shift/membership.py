"""Every row's chance of belonging to each subpopulation."""

import numpy as np

from uvdro._held_out import HeldOut, Predictions
from uvdro._inputs.matrices import components
from uvdro._inputs.words import MIN_SHARED_ROWS
from uvdro._shift.bayes import MembershipModel, fit_membership, match_shift
from uvdro._shift.evidence import Evidence
from uvdro._shift.neighbours import neighbours_votes
from uvdro._shift.routes import Route, note_components
from uvdro._utils.labels import one_hot
from uvdro._utils.typing import BoolArray, FloatArray, IndexArray

_FEATURE_COMPONENTS, _NOTE_COMPONENTS = 64, 40
_MAX_ROWS = 50_000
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
        rows, codes = held_out.rows, route.groups.codes
        self.is_outlier = find_outliers(held_out.predictions)
        self._model: MembershipModel | None = None
        # Bands of a forecast are noisy themselves, so a model of them is too unsure.
        self._sharpness = 2 if route.name == "notes" else 1
        if route.name != "words" and route.groups.is_known.all():
            self.groups = route.groups.memberships
        else:
            blocks = [_outcomes(held_out.predictions, self.is_outlier)]
            blocks.append(components(features, _FEATURE_COMPONENTS, rng))
            if route.name == "words":
                self.groups = _matches(route, evidence, blocks, rows.weights, rng)
            else:
                if rows.classes is not None and len(rows.classes) > 2:
                    votes = neighbours_votes(blocks[1], rows.y, codes, rng)
                    blocks.append(components(votes, votes.shape[1], rng))
                if evidence.is_described[codes < 0].any():
                    blocks.append(note_components(evidence, _NOTE_COMPONENTS, rng))
                self._model = fit_membership(blocks, codes, rng)
                self.groups = self._sharpened(self._model.chances(slice(None)))

        names, self.pairs, self._y = route.groups.names, None, rows.y
        if by_class and rows.classes is not None:
            self._n_classes = len(rows.classes)
            sizes = self.groups.T @ one_hot(rows.y, self._n_classes)
            self.pairs = np.flatnonzero(sizes >= 0.5)  # one needs about a row
            crossed = [f"{name}, class {label}" for name in names for label in rows.classes]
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


def find_outliers(plain: Predictions) -> BoolArray:
    """The few rows, if any, whose error is far beyond all others', as a mistyped row's is.

    They say nothing of their group. The log loss of held-out chances is bounded, so it has none.
    """
    losses = plain.losses
    if plain.classes is not None or len(losses) < 4 * MIN_SHARED_ROWS:
        return np.zeros(len(losses), dtype=bool)
    return np.asarray(losses > _OUTLYING * np.partition(losses, -MIN_SHARED_ROWS)[-MIN_SHARED_ROWS])


def _matches(
    route: Route,
    evidence: Evidence,
    blocks: list[FloatArray],
    weights: FloatArray,
    rng: np.random.Generator,
) -> FloatArray:
    """A column of chances for each shift, and one for belonging to none."""
    shifts = np.column_stack(
        [
            match_shift(blocks, similarities, weights, share, rng)
            for similarities, share in zip(evidence.similarities.T, route.shares, strict=True)
        ]
    )
    chances = np.column_stack([shifts, np.prod(1 - shifts, axis=1)])
    return np.asarray(chances / chances.sum(axis=1, keepdims=True))


def _outcomes(plain: Predictions, is_outlier: BoolArray) -> FloatArray:
    """The outcome is a fair input, since memberships are used in training only."""
    values, residuals = plain.values, plain.residuals
    if plain.classes is None:
        columns = np.column_stack([residuals, np.abs(residuals), values])
    else:
        parts = [residuals + values, residuals]
        if len(plain.classes) == 2:
            parts = [plain.y, residuals[:, 1], np.log(values[:, 1] / values[:, 0])]
        columns = np.column_stack([*parts, np.sqrt(plain.losses)])
    columns = (columns - columns[~is_outlier].mean(axis=0)) * ~is_outlier[:, None]
    return np.asarray(columns / np.maximum(columns.std(axis=0), 1e-300))
