"""The two public estimators, and their ways to predict."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_softmax
from sklearn.base import ClassifierMixin, RegressorMixin

from uvdro._held_out.introspection import choose_classes
from uvdro._held_out.predictions import to_scores
from uvdro._inputs.frames import AlignedScore
from uvdro._shift.base import BaseShiftRobust
from uvdro._utils.typing import FloatArray, Seed


class ShiftRobustRegressor(AlignedScore, RegressorMixin, BaseShiftRobust):  # type: ignore[misc]
    """A regressor that holds up when a subpopulation becomes more common.

    It learns a few soft subpopulations from the annotations, and a correction of the plain model
    for each. `fit` sets it to their worst mix, by the UV-DRO risk of the held-out squared error.
    `for_mix` and `adapt` then set it to another, with no refit. The first of these routes that
    applies is taken:

    - "labels": a column of labels, on some rows or all. The others' are inferred.
    - "words": `shift` is given. The rows whose notes are most like it stand for it.
    - "notes": the notes, numbers or embeddings forecast which rows are hard.
    - "plain": there are no annotations, or they give nothing that can be trusted. In that case the
      fit warns with the reason, and lists candidates.

    Parameters
    ----------
    estimator : estimator, optional
        Any regressor. It is fitted plainly, on a copy of X: once for each fold, and once on all
        rows. A ``FrozenEstimator`` is never fitted, so give it rows that it has not seen. The
        default is one linear model, whose fit is certified.
    shift : str or list of str, optional
        What might become more common, in words, such as "elderly patient".
    shift_share : float in (0, 1), or one for each shift, default=0.1
        Roughly how much of the annotated rows it makes up.
    by_class : bool, default=False
        For the classifier only.
    embedder : str, path, transformer or callable, optional
        As for `UVDRORegressor`. With a `shift`, the default is the pretrained
        "sentence-transformers/all-MiniLM-L6-v2", which needs the ``embeddings`` extra and one
        download. Otherwise the default is TF-IDF of words.
    annotation_metric : str or mapping from column to str, default="auto"
        As for `UVDRORegressor`, but "auto" reads a column of a few repeated values as labels.
    alpha : float in (0, 1], default=0.2
        A subpopulation with less than ``alpha**2`` of the rows is guarded only in part.
    l2 : "auto" or float, default="auto"
        The linear model's penalty, on columns brought to one scale. "auto" cross-validates it.
    cv : int, splitter or iterable of (train, test), default=3
        A number gives shuffled folds, which keep any `groups` whole and otherwise keep the mix of
        classes. For rows in time order, pass ``TimeSeriesSplit()``.
    n_jobs : int, optional
        How many folds joblib runs at once, on any of its back ends.
    random_state : int, Generator or RandomState, optional
        It also seeds an `estimator` that has no seed of its own.
    verbose : bool, optional
        By default, progress shows in a terminal or notebook once a fit has taken two seconds.

    Attributes
    ----------
    mix_ : dict
        The mix that the model predicts for, from each subpopulation's name to its share.
    change_ : Change
        After `adapt`: how the new rows differ from the training rows. Print it, or plot it.
    route_ : {"labels", "words", "notes", "plain"}
    subpopulations_ : Subpopulations
        The route and its reason, and each subpopulation's size, words, weight and held-out loss.
    memberships_ : ndarray of shape (n_rows, n_subpopulations)
        Each training row's chance of belonging to each. On the "plain" route it has one column.
    sample_weight_ : ndarray of shape (n_rows,)
        The weights under which the training rows have `mix_`, any that were given included.
    held_out_risks_ : ndarray of shape (n_steps,)
        The held-out robust risk at each step towards the worst mix, starting with plain training.
    plain_estimator_ : estimator
        The fitted clone of any `estimator`, with no correction.
    coef_, intercept_, objective_, duality_gap_, converged_
        For the linear model, as in `UVDRORegressor`. The gap certifies the fit under
        `sample_weight_`, not the choice of those weights, which held-out rows made. Only the worst
        mix and the training mix have them: for any other, the model is a mixture of linear ones.
    l2_ : float
        The linear model's penalty.
    n_features_in_ : int
    feature_names_in_ : ndarray of str

    Examples
    --------
    >>> from uvdro.datasets import make_medical
    >>> X, y, c = make_medical(random_state=0)
    >>> model = ShiftRobustRegressor(random_state=0).fit(X, y, annotations=c)
    >>> model.route_, model.converged_
    ('labels', True)
    >>> model.for_mix({-1: 0.8, 1: 0.2}).mix_
    {'-1': 0.8, '1': 0.2}
    """

    def predict(self, X: Any) -> FloatArray:
        """Predict a target for each row of X."""
        return self._outputs(X)


class ShiftRobustClassifier(AlignedScore, ClassifierMixin, BaseShiftRobust):  # type: ignore[misc]
    """A classifier that holds up when a subpopulation becomes more common.

    It is `ShiftRobustRegressor` with the log loss, so an `estimator` needs `predict_proba`. The
    parameters and attributes are the same, apart from these.

    Parameters
    ----------
    by_class : bool, default=False
        Cross the groups with the class. Use it when the fear is that the label goes with the class
        in training, and will not later: a spurious correlation.
    class_weight : dict or "balanced", optional
        Multiplies the sample weights, as in scikit-learn.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    """

    def __init__(
        self,
        estimator: Any = None,
        *,
        shift: str | Sequence[str] | None = None,
        shift_share: float | Sequence[float] = 0.1,
        by_class: bool = False,
        embedder: Any = None,
        annotation_metric: str | Mapping[Any, str] = "auto",
        alpha: float = 0.2,
        l2: float | str = "auto",
        class_weight: Mapping[Any, float] | str | None = None,
        cv: Any = 3,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: bool | None = None,
    ) -> None:
        self._store_parameters(locals())

    def predict(self, X: Any) -> NDArray[Any]:
        """Predict the most probable class for each row of X, or by the estimator's threshold."""
        chances = self.predict_proba(X)
        return np.asarray(self.classes_[choose_classes(self._wrapped, chances)])

    def predict_proba(self, X: Any) -> FloatArray:
        """Give each row's probabilities, in the order of `classes_`."""
        return self._outputs(X)

    def predict_log_proba(self, X: Any) -> FloatArray:
        """Give the logarithm of `predict_proba`."""
        if hasattr(self, "coef_"):  # without its underflow
            scores = self._linear_scores(self._read_features(X))
            logits = np.hstack([0 * scores, scores]) if scores.shape[1] == 1 else scores
            return np.asarray(log_softmax(logits, axis=1))
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def decision_function(self, X: Any) -> FloatArray:
        """Give the log-odds of the second class, or a score for each of more classes."""
        if hasattr(self, "coef_"):
            scores = self._linear_scores(self._read_features(X))
        elif self._state is None and hasattr(self._sole_estimator, "decision_function"):
            return np.asarray(self._sole_estimator.decision_function(self._read_features(X)))
        else:
            scores = to_scores(self.predict_proba(X))
        return scores[:, 0] if scores.shape[1] == 1 else scores
