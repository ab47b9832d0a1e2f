"""Soft subpopulations: every row's chance of belonging to each of a few cells."""

import numpy as np
from sklearn.preprocessing import normalize

from uvdro._inputs.matrices import column_scales, components, divide_columns
from uvdro._inputs.view import as_numbers
from uvdro._shift.evidence import Evidence
from uvdro._shift.learner import Learner
from uvdro._shift.membership import MembershipModel, fit_membership, match_shift
from uvdro._shift.neighbours import neighbours_votes
from uvdro._shift.routes import Grouping, note_components
from uvdro._utils.labels import one_hot
from uvdro._utils.typing import FloatArray, IndexArray

_FEATURE_COMPONENTS, _NOTE_COMPONENTS = 64, 40


class Cells:
    """A grouping, extended to the rows that it leaves out, and crossed with the class if asked."""

    def __init__(
        self,
        grouping: Grouping,
        evidence: Evidence,
        learner: Learner,
        rng: np.random.Generator,
        *,
        by_class: bool,
    ) -> None:
        self._model: MembershipModel | None = None
        # Bands of a forecast are noisy themselves, so a model of them is too unsure.
        self._sharpness = 2 if grouping.route == "notes" else 1
        if grouping.route == "words":
            self._fixed = _matches(grouping, evidence, learner, rng)
        elif (grouping.codes >= 0).all():
            self._fixed = one_hot(grouping.codes, len(grouping.names))
        else:
            blocks = [_outcomes(learner), _features(learner, rng)]
            if learner.classes is not None and len(learner.classes) > 2:
                votes = neighbours_votes(blocks[1], learner.y, grouping.codes, rng)
                blocks.append(components(votes, votes.shape[1], rng))
            if evidence.is_described[grouping.codes < 0].any():
                blocks.append(note_components(evidence, _NOTE_COMPONENTS, rng))
            self._model = fit_membership(blocks, grouping.codes, rng)
        names, self._classes = grouping.names, None
        if by_class and learner.classes is not None:
            self._classes = one_hot(learner.y, len(learner.classes))
            names = [f"{name}, class {label}" for name in names for label in learner.classes]

        chances = self._chances(slice(None), None)
        self._kept = np.flatnonzero(chances.sum(axis=0) >= 0.5)  # a cell needs about one row
        self.names = [names[k] for k in self._kept]
        self.memberships: FloatArray = normalize(chances[:, self._kept], norm="l1")

    def row_factors(self, weights: FloatArray) -> FloatArray | float:
        """From the cells' weights to a factor on each row's."""
        return 1.0 if (weights == 1).all() else self.memberships @ weights

    def draw(self, rows: IndexArray, rng: np.random.Generator) -> FloatArray:
        """Memberships of `rows` that fit the annotations about as well as `memberships` do."""
        return self._chances(rows, rng)[:, self._kept]

    def _chances(self, rows: IndexArray | slice, rng: np.random.Generator | None) -> FloatArray:
        if self._model is None:
            chances = self._fixed[rows]
        else:
            chances = self._model.chances(rows, rng) ** self._sharpness
            chances /= chances.sum(axis=1, keepdims=True)
        if self._classes is None:
            return chances
        return (chances[:, :, None] * self._classes[rows, None, :]).reshape(len(chances), -1)


def _matches(
    grouping: Grouping, evidence: Evidence, learner: Learner, rng: np.random.Generator
) -> FloatArray:
    """A column of chances for each shift, and one for belonging to none."""
    blocks = [_outcomes(learner), _features(learner, rng)]
    shifts = np.column_stack(
        [
            match_shift(blocks, similarities, learner.weights, share, rng)
            for similarities, share in zip(evidence.similarities.T, grouping.shares, strict=True)
        ]
    )
    chances = np.column_stack([shifts, np.prod(1 - shifts, axis=1)])
    return np.asarray(chances / chances.sum(axis=1, keepdims=True))


def _outcomes(learner: Learner) -> FloatArray:
    """The outcome is a fair input, since memberships are used in training only."""
    plain = learner.plain
    if learner.classes is None:
        columns = np.column_stack([learner.y - plain, np.abs(learner.y - plain), plain])
    else:
        classes = one_hot(learner.y, len(learner.classes))
        parts = [classes, classes - plain]
        if len(learner.classes) == 2:
            parts = [classes[:, 1], (classes - plain)[:, 1], np.log(plain[:, 1] / plain[:, 0])]
        columns = np.column_stack([*parts, np.sqrt(learner.plain_losses)])
    columns = columns - columns.mean(axis=0)
    return np.asarray(columns / np.maximum(columns.std(axis=0), 1e-300))


def _features(learner: Learner, rng: np.random.Generator) -> FloatArray:
    numbers = as_numbers(learner.X)
    scaled = divide_columns(numbers, column_scales(numbers, learner.weights))
    return components(scaled, _FEATURE_COMPONENTS, rng)
