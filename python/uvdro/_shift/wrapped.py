"""A user's estimator as a learner. X reaches it as it was given."""

import inspect
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.utils import _safe_indexing  # public, in spite of its name

from uvdro._inputs.targets import Targets
from uvdro._losses import predict
from uvdro._shift.folds import Folds, Split
from uvdro._shift.learner import Learner, spread_chances
from uvdro._utils.messages import InputError
from uvdro._utils.pipelines import last_step
from uvdro._utils.typing import FloatArray


def check_estimator(estimator: Any, *, classifies: bool) -> None:
    """Refuse, before any work, an estimator that cannot be reweighted or scored."""
    kind = "classifier" if classifies else "regressor"
    is_estimator = not isinstance(estimator, type) and hasattr(estimator, "__sklearn_tags__")
    if not is_estimator or (is_regressor if classifies else is_classifier)(estimator):
        raise InputError(
            "{arg.estimator} must be an instance of a scikit-learn {kind}, or None for the linear "
            "model; got {value!r}.",
            kind=kind,
            value=estimator,
        )
    _weight_keyword(estimator)
    if classifies and not hasattr(estimator, "predict_proba"):
        raise InputError(
            "This {name} has no predict_proba, and the robust risk is of the log loss, which "
            "needs probabilities. Wrap it in CalibratedClassifierCV, or choose another.",
            name=type(estimator).__name__,
        )


def _weight_keyword(estimator: Any) -> str:
    """The name under which `fit` takes the weights while metadata routing is off."""
    prefix, estimator = last_step(estimator)
    parameters = inspect.signature(getattr(estimator, "fit", lambda: None)).parameters
    if "sample_weight" in parameters:
        return f"{prefix}sample_weight"
    inner = getattr(estimator, "estimator", getattr(estimator, "regressor", None))
    if inner is not None and any(p.kind is p.VAR_KEYWORD for p in parameters.values()):
        return prefix + _weight_keyword(inner)  # a search, say, hands its keywords on
    raise InputError(
        "The fit method of {name} takes no sample_weight, which is how robust training steers an "
        "estimator. Choose one that does, such as HistGradientBoostingClassifier or Ridge.",
        name=type(estimator).__name__,
    )


class WrappedLearner(Learner):
    """The weights must be on the scale that the estimator expects: 1 for an ordinary row."""

    max_rounds = 5  # with three folds and the last fit, that makes 16
    is_smooth = False

    def __init__(
        self,
        estimator: Any,
        X: Any,
        targets: Targets,
        folds: Folds,
        rng: np.random.Generator,
        **execution: Any,
    ) -> None:
        super().__init__(X, targets, folds, **execution)
        # One seed for all rounds, so that they differ by their weights alone.
        seed, parameters = int(rng.integers(2**31)), estimator.get_params()
        unseeded = [k for k, v in parameters.items() if k.endswith("random_state") and v is None]
        self._estimator = clone(estimator).set_params(**dict.fromkeys(unseeded, seed))
        self._given_y = self.y if self.classes is None else self.classes[self.y]

    def _predict_splits(self, splits: Sequence[Split], weights: FloatArray) -> list[FloatArray]:
        fold = partial(_predict_fold, self._estimator, self.X, self._given_y, weights, self.classes)
        return self._run([partial(fold, split) for split in splits])

    def fit(self, factors: FloatArray | float) -> Any:
        return _fit(self._estimator, self.X, self._given_y, self.weights * factors)


def _fit(estimator: Any, X: Any, y: Any, weights: FloatArray) -> Any:
    weighting = {} if (weights == 1).all() else {_weight_keyword(estimator): weights}
    # Under routing, every step of a pipeline would have to say whether it wants our weights.
    with config_context(enable_metadata_routing=False):
        return clone(estimator).fit(X, y, **weighting)


def _predict_fold(
    estimator: Any, X: Any, y: Any, weights: FloatArray, classes: Any, split: Split
) -> FloatArray:
    train, test = split
    X_train, X_test = _safe_indexing(X, train), _safe_indexing(X, test)
    if classes is None:
        model = _fit(estimator, X_train, y[train], weights[train])
        return np.asarray(predict(model, X_test), dtype=np.float64)
    seen, codes = np.unique(y[train], return_inverse=True)
    chances = np.ones((len(test), 1))
    if len(seen) > 1:
        has_gaps = len(seen) < len(classes) and y.dtype.kind in "iu"  # XGBoost refuses those
        model = _fit(estimator, X_train, codes if has_gaps else y[train], weights[train])
        chances = model.predict_proba(X_test)
    return spread_chances(chances, np.searchsorted(classes, seen), len(classes))
