"""Robust training round any model, over subpopulations that are learned from annotations."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from numpy.typing import NDArray
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.metaestimators import available_if

from uvdro._shift.base import BaseShiftRobust
from uvdro._utils.typing import FloatArray, Seed


class ShiftRobustRegressor(RegressorMixin, BaseShiftRobust):  # type: ignore[misc]
    """A regressor that holds up when a subpopulation becomes more common.

    It learns a few soft subpopulations from the annotations, and trains against the UV-DRO risk of
    the squared error over them. Held-out rows decide how far to go, down to plain training. The
    first of these routes that applies is taken:

    - "labels": a column of labels, on some rows or all. The others' are inferred.
    - "words": `shift` is given. The rows whose notes are most like it stand for it.
    - "notes": the notes, numbers or embeddings forecast which rows are hard.
    - "plain": the words or notes give nothing that can be trusted. The fit warns with the reason,
      and lists candidates.

    Parameters
    ----------
    estimator : estimator, optional
        Anything whose `fit` takes `sample_weight`, or a Pipeline that ends in one. X reaches it
        untouched, and it is fitted at most 16 times with three folds. Such a fit has no
        certificate. The default is a linear model, whose fit is certified.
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
    route_ : {"labels", "words", "notes", "plain"}
    subpopulations_ : Subpopulations
        The route and its reason, and each subpopulation's size, words, weight and held-out loss.
    memberships_ : ndarray of shape (n_rows, n_subpopulations)
        Each training row's chance of belonging to each. On the "plain" route it has one column.
    sample_weight_ : ndarray of shape (n_rows,)
        The final row weights, any that were given included.
    held_out_risks_ : ndarray of shape (n_rounds,)
        The held-out robust risk of each round, starting with plain training.
    estimator_ : estimator
        The fitted clone, if there is an `estimator`.
    coef_, intercept_, objective_, duality_gap_, converged_
        For the linear model, as in `UVDRORegressor`. The gap certifies the fit under
        `sample_weight_`, not the choice of those weights, which held-out rows made.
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
    """

    def predict(self, X: Any) -> FloatArray:
        """Predict a target for each row of X."""
        predictions: FloatArray = self._call("predict", X)
        return predictions


def _model_has(method: str) -> Callable[[Any], bool]:
    def check(self: Any) -> bool:
        model = getattr(self, "estimator_", self.estimator)
        return model is None or hasattr(model, method)

    return check


class ShiftRobustClassifier(ClassifierMixin, BaseShiftRobust):  # type: ignore[misc]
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
        super().__init__(
            estimator,
            shift=shift,
            shift_share=shift_share,
            by_class=by_class,
            embedder=embedder,
            annotation_metric=annotation_metric,
            alpha=alpha,
            l2=l2,
            cv=cv,
            n_jobs=n_jobs,
            random_state=random_state,
            verbose=verbose,
        )
        self.class_weight = class_weight

    def predict(self, X: Any) -> NDArray[Any]:
        """Predict the most probable class for each row of X."""
        labels: NDArray[Any] = self._call("predict", X)
        return labels

    def predict_proba(self, X: Any) -> FloatArray:
        """Give each row's probabilities, in the order of `classes_`."""
        probabilities: FloatArray = self._call("predict_proba", X)
        return probabilities

    @available_if(_model_has("predict_log_proba"))  # type: ignore[untyped-decorator]
    def predict_log_proba(self, X: Any) -> FloatArray:
        """Give the logarithm of `predict_proba`, if the estimator does."""
        logarithms: FloatArray = self._call("predict_log_proba", X)
        return logarithms

    @available_if(_model_has("decision_function"))  # type: ignore[untyped-decorator]
    def decision_function(self, X: Any) -> FloatArray:
        """Give the model's scores, if the estimator has them."""
        scores: FloatArray = self._call("decision_function", X)
        return scores
