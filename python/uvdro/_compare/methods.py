"""Training every method on some rows, and predicting others."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.utils import _safe_indexing  # public, in spite of its name

from uvdro._annotations import EncodedAnnotations
from uvdro._held_out.trials import trial_warnings
from uvdro._inputs.features import read_features
from uvdro._inputs.targets import Targets
from uvdro._losses import predict
from uvdro._shift.arguments import make_learner
from uvdro._shift.evidence import Evidence
from uvdro._shift.learner import Learner, spread_chances
from uvdro._utils.labels import positions
from uvdro._utils.messages import InputError
from uvdro._utils.typing import FloatArray, IndexArray, Matrix


def as_matrix(X: Any) -> Matrix:
    return read_features(X)


@dataclass(frozen=True, slots=True, eq=False)
class TrainingSet:
    """X is as the user gave it. Only the paper's UV-DRO needs the `encoded` annotations."""

    X: Any
    targets: Targets
    evidence: Evidence
    encoded: EncodedAnnotations | None

    @property
    def y(self) -> Any:
        values, _, classes = self.targets
        return values if classes is None else classes[values]

    def take(self, rows: IndexArray) -> "TrainingSet":
        values, weights, classes = self.targets
        return TrainingSet(
            _safe_indexing(self.X, rows),
            Targets(values[rows], weights[rows], classes),
            self.evidence[rows],
            None if self.encoded is None else self.encoded[rows],
        )

    def learner(self, model: Any, **options: Any) -> Learner:
        """With the inner folds that the ShiftRobust `model` draws for itself."""
        rng = np.random.default_rng(model.random_state)
        X = as_matrix(self.X) if model.estimator is None else self.X
        return make_learner(model.estimator, X, self.targets, rng, **options)

    def predict(self, model: Any, X: Any) -> FloatArray:
        """Numbers, or a chance for every class, even one that the model never saw."""
        if (classes := self.targets.classes) is None:
            return np.asarray(predict(model, X), dtype=np.float64)
        seen = positions(model.classes_.tolist(), classes.tolist())
        return spread_chances(model.predict_proba(X), seen, len(classes))


class ModelPair(NamedTuple):
    plain: Any
    robust: Any

    @property
    def fell_back(self) -> bool:
        """Whether the robust model weights every row as the plain one does."""
        return self.robust.route_ == "plain" or not np.ptp(self.robust.subpopulations_.weights)


def fit_pair(
    candidates: Sequence[Any], rows: TrainingSet, found: list[Warning], *, is_fold: bool
) -> ModelPair:
    """Fit the ShiftRobust candidate that cross-validates best, with and without the annotations."""

    def held_out_loss(candidate: Any) -> float:
        return float(rows.targets.weights @ rows.learner(candidate).plain_losses)

    with trial_warnings("plain training", found):
        chosen = candidates[0] if len(candidates) == 1 else min(candidates, key=held_out_loss)
        plain = clone(chosen).set_params(shift=None, embedder=None, by_class=False)
        plain.fit(rows.X, rows.y, sample_weight=rows.targets.weights)
    try:
        with trial_warnings("ShiftRobust", found):
            robust = clone(chosen).fit(rows.X, rows.y, rows.evidence, rows.targets.weights)
    except InputError:
        if not is_fold:
            raise
        robust = plain  # all rows were accepted, so this fold is just short of annotations
    return ModelPair(plain, robust)
