"""One model for every mix: a plain model, a gate, and an expert for each group.

The gate gives each group's chance, given the features, and each expert corrects the plain score
for its group. If the groups keep their distributions and only their shares move, Bayes' rule then
gives the prediction for any mix, with no refit.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax
from sklearn.utils import gen_batches

from uvdro._held_out import HeldOut, Predictions
from uvdro._held_out.estimators import estimator_outputs
from uvdro._held_out.folds import Split
from uvdro._held_out.linear import PlainFit
from uvdro._held_out.predictions import smooth_chances, to_outputs, to_scores
from uvdro._shift.features import Features
from uvdro._shift.glm import Glm, GlmProblem
from uvdro._utils.labels import one_hot
from uvdro._utils.typing import BoolArray, FloatArray, IndexArray, Matrix

_TINY, _BATCH_ROWS = 1e-12, 20_000


def is_same_mix(first: FloatArray, second: FloatArray) -> bool:
    return bool(np.allclose(first, second, rtol=1e-9, atol=0))


@dataclass(frozen=True, eq=False)
class Parts:
    """All that it takes to predict some rows for any mix."""

    matrix: Matrix  # X as numbers
    features: FloatArray
    plain: FloatArray
    gate: FloatArray  # (n_rows, n_groups)
    experts: FloatArray  # (n_rows, n_groups), or (n_rows, n_groups, n_classes)
    shares: FloatArray  # of the subpopulations in training
    pairs: IndexArray | None  # if those are groups crossed with classes: group * n_classes + class

    @property
    def chances(self) -> FloatArray:
        """Each row's chance of each subpopulation, under the training mix."""
        if self.pairs is None:
            return self.gate
        joint = (self.gate[:, :, None] * self.experts).reshape(len(self.gate), -1)[:, self.pairs]
        return np.asarray(joint / joint.sum(axis=1, keepdims=True))

    def at(self, mix: FloatArray) -> FloatArray:
        if is_same_mix(mix, self.shares):
            return self.plain
        ratios = np.maximum(mix / self.shares, _TINY)
        if self.plain.ndim == 1:
            return np.asarray((self.gate * self.experts) @ ratios / (self.gate @ ratios))
        table = np.ones(self.experts.shape[1:])
        if self.pairs is None:
            table *= ratios[:, None]
        else:
            table.flat[self.pairs] = ratios
        joint = np.einsum("ig,igk,gk->ik", self.gate, self.experts, table)
        return np.asarray(joint / joint.sum(axis=1, keepdims=True))

    def take(self, rows: IndexArray | BoolArray) -> Self:
        by_row = ("matrix", "features", "plain", "gate", "experts")
        return replace(self, **{name: getattr(self, name)[rows] for name in by_row})


@dataclass(frozen=True, eq=False)
class Corrections:
    """The gate and the experts. They see a quantity's scores less `centre`, over `scale`."""

    centre: float
    scale: float
    n_rows: int  # in training, which says how far to trust a chance near 0
    gate: Glm
    trend: FloatArray | None  # the score as a linear function, by which the gate's inputs vary
    experts: tuple[Glm, ...]

    def __call__(self, features: FloatArray, plain: FloatArray) -> tuple[FloatArray, FloatArray]:
        scores = (to_scores(smooth_chances(plain, self.n_rows)) - self.centre) / self.scale
        gate = self.gate.scores(_gate_inputs(features, scores, self.trend))
        inputs = _with_constant(features)
        experts = [expert.scores(inputs, scores) for expert in self.experts]
        return self._outputs(gate, experts, plain.ndim == 2)

    def _outputs(
        self, gate: FloatArray, experts: list[FloatArray], classifies: bool
    ) -> tuple[FloatArray, FloatArray]:
        outputs = [to_outputs(self.centre + self.scale * each, classifies) for each in experts]
        return np.maximum(to_outputs(gate, True), _TINY), np.stack(outputs, axis=1)


@dataclass(frozen=True, eq=False)
class Mixture:
    estimator: Any  # the plain model, unless it is `linear`
    linear: PlainFit | None
    classes: NDArray[Any] | None
    features: Features
    names: tuple[str, ...]  # of the subpopulations
    shares: FloatArray
    pairs: IndexArray | None = None  # as in `Parts`
    corrections: Corrections | None = None  # one subpopulation needs none

    def parts(self, X: Any) -> Parts:
        if self.linear is None:
            plain = estimator_outputs(self.estimator, X, self.classes)
            return self.parts_from(self.features.view(X), plain)
        matrix = self.features.view(X)
        return self.parts_from(matrix, self.linear.outputs(matrix))

    def parts_from(self, matrix: Matrix, plain: FloatArray) -> Parts:
        features = self.features(matrix)
        gate, experts = np.ones((len(plain), 1)), plain[:, None]
        if self.corrections is not None:
            gate, experts = self.corrections(features, plain)
        return Parts(matrix, features, plain, gate, experts, self.shares, self.pairs)


def fit_corrections(
    held_out: HeldOut, features: FloatArray, memberships: FloatArray, weights: FloatArray
) -> tuple[Corrections, FloatArray, FloatArray]:
    """Also give the held-out outputs of the gate and the experts. `weights` are about 1."""
    plain, splits = held_out.predictions, held_out.all_splits
    if weights.all():
        return _fit_corrections(plain, splits, features, memberships, weights, len(weights))
    # Most rows of a large table have no weight. The last fit never sees them, so it predicts them.
    used, places = np.flatnonzero(weights), np.cumsum(weights > 0) - 1
    splits = [(places[a[weights[a] > 0]], places[b[weights[b] > 0]]) for a, b in splits]
    sample = plain.take(used), splits, features[used], memberships[used], weights[used]
    corrections, *held = _fit_corrections(*sample, len(weights))
    batches = gen_batches(len(weights), _BATCH_ROWS)
    parts = (corrections(features[rows], plain.values[rows]) for rows in batches)
    gate, experts = map(np.concatenate, zip(*parts, strict=True))
    gate[used], experts[used] = held
    return corrections, gate, experts


def _fit_corrections(
    plain: Predictions,
    splits: Sequence[Split],
    features: FloatArray,
    memberships: FloatArray,
    weights: FloatArray,
    n_rows: int,
) -> tuple[Corrections, FloatArray, FloatArray]:
    scores, classifies, centre, scale = to_scores(plain.values), plain.classes is not None, 0.0, 1.0
    if plain.classes is None:
        centre = float(np.average(plain.y, weights=weights))
        scale = float(np.sqrt(np.average((plain.y - centre) ** 2, weights=weights))) or 1.0
        scores, targets = (scores - centre) / scale, (plain.y[:, None] - centre) / scale
    else:
        targets = _as_targets(one_hot(plain.y, len(plain.classes)))

    trends, groups = [None, *_trend(features, scores, weights)], _as_targets(memberships)
    problems = (
        GlmProblem(_gate_inputs(features, scores, trend), 0 * groups, groups, weights, True)
        for trend in trends
    )
    gates = [problem.tune(splits) for problem in problems]
    gate, trend = min(zip(gates, trends, strict=True), key=lambda pair: pair[0].loss)
    inputs = _with_constant(features)
    experts = [
        GlmProblem(inputs, scores, targets, weights * members, classifies).tune(splits)
        for members in memberships.T
    ]
    models = tuple(expert.model for expert in experts)
    corrections = Corrections(centre, scale, n_rows, gate.model, trend, models)
    return corrections, *corrections._outputs(gate.scores, [e.scores for e in experts], classifies)


def _as_targets(chances: FloatArray) -> FloatArray:
    return chances[:, 1:] if chances.shape[1] == 2 else chances


def _with_constant(*blocks: FloatArray) -> FloatArray:
    return np.hstack([np.ones((len(blocks[0]), 1)), *blocks])


def _gate_inputs(features: FloatArray, scores: FloatArray, trend: FloatArray | None) -> FloatArray:
    score = scores if scores.shape[1] == 1 else np.log(softmax(scores, axis=1).max(axis=1))[:, None]
    if trend is None:
        return _with_constant(features, score)
    return _with_constant(features, score, features * (features @ trend)[:, None])


def _trend(features: FloatArray, scores: FloatArray, weights: FloatArray) -> list[FloatArray]:
    """The score's linear part, if there is one score.

    A group shows where a feature disagrees with the prediction. Trees already bend their own score
    there, which hides just that, so the products are taken with its linear part.
    """
    if scores.shape[1] > 1:
        return []
    weighted = features.T * weights
    centred = scores[:, 0] - np.average(scores[:, 0], weights=weights)
    trend = np.linalg.solve(weighted @ features + np.eye(len(weighted)), weighted @ centred)
    return [trend / size] if (size := np.std(features @ trend)) > _TINY else []
