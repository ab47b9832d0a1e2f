"""Robust least squares and robust logistic regression."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_softmax, softmax
from sklearn.base import ClassifierMixin, RegressorMixin

from uvdro._estimators.base import BaseUVDRO
from uvdro._estimators.data import TrainingData
from uvdro._inputs.frames import AlignedScore
from uvdro._losses import Loss, Model, find_regression_loss
from uvdro._losses.catalogue.log_loss import LogisticLoss
from uvdro._utils.typing import FloatArray


class UVDRORegressor(AlignedScore, RegressorMixin, BaseUVDRO):  # type: ignore[misc]
    """Linear regression that is robust to shifts in an annotated, unmeasured variable.

    Minimises ``R(losses) + l2 / 2 * ||coef||**2``, where R is `robust_risk` under::

        D = feature_weight * Dx / feature_scale_ + sum(Dc[k] / annotation_scales_[k])

    Dx is the Euclidean distance between rows of X, and Dc[k] that between their k-th annotations.
    ``lipschitz=0`` is ERM, ``lipschitz=float("inf")`` is baseline DRO (Hashimoto et al., 2018), and
    fitting without annotations is covariate-shift DRO (Duchi et al., 2019).

    An annotation that only restates y is left out, as are a few rows that would spoil the fit of
    the others, with a warning. Annotations on the hardest rows only are refused. None of this
    applies to annotations that are given as distances.

    Parameters
    ----------
    alpha : float in (0, 1], default=0.2
        Smaller values guard against smaller subpopulations. It is not a penalty: see `l2`.
    lipschitz : float, default=3.0
        How fast the worst-case weights may change with distance. Larger is more robust, up to a
        collapse to the constant predictor.
    feature_weight : float, default=0.03
        The weight of the distance between features, beside that between annotations.
    normalize_distances : bool, default=True
        Divide each distance by its mean over all pairs of rows, but a categorical one by at least
        0.1. With False and ``feature_weight=1`` the objective is the paper's exactly.
    annotation_metric : str or mapping from column to str, default="auto"
        "text", "categorical", "euclidean", "cosine" or "precomputed". "auto" reads booleans,
        category types and a few repeated strings or codes as labels, other strings as text, and
        other numbers as Euclidean. Whole numbers are codes too if the losses show no order in them.
    embedder : str, path, transformer or callable, optional
        For text: a sentence-transformers model's name or folder, a transformer, or a function from
        a list of strings to their vectors. The default is character n-gram TF-IDF.
    text_columns : {"replicates", "separate"}, default="replicates"
        Whether several text columns describe one variable or one variable each.
    replicate_distance : {"mean_embedding", "mean_distance"}, default="mean_embedding"
        The cosine distance between mean embeddings, or the paper's mean over pairs of replicates.
    loss : str, default="squared_error"
        "huber" is the squared error up to a threshold, and linear beyond it, which limits the pull
        of outliers. The threshold is 1.345 robust standard deviations of y; "huber:0.5" sets it.
    l2 : float, default=0.0
        The strength of the penalty. The intercept is not penalised.
    fit_intercept : bool, default=True
    solver : {"exact", "adagrad"}, default="exact"
        "adagrad" is the paper's method. It keeps three n-by-n arrays, in float32 if X is dense
        float32, and rarely reaches `tol`.
    tol : float, default=1e-4
        The relative duality gap to reach. A fit that ends above it warns.
    max_iter : int, optional
        The most Newton steps for "exact" (500), or the number of steps for "adagrad" (3,000).
    learning_rate : float, optional
        For "adagrad" only, where the default is 0.01.
    eta : "exact", float or sequence of floats, default="exact"
        For "adagrad" only: minimise the threshold at each step, fix it, or run once for each value
        and keep the model with the lowest true objective.
    warm_start : bool, default=False
        Start from the last fit, if it had the same features and classes.
    backend : {"auto", "cpp", "numba"}, default="auto"
    n_threads : int, optional
        Defaults to the available cores, within any OpenMP or threadpoolctl limit.
    verbose : int, default=0
        Show a progress bar with the gap.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
    intercept_ : float
    loss_ : str
        `loss`, with any threshold written out. A scorer takes it as its `loss`.
    objective_ : float
        An upper bound on this model's objective.
    duality_gap_ : float
        No model's objective is below ``objective_ * (1 - duality_gap_)``. It is infinite if no
        bound was found, which ``l2=0`` can cause.
    converged_ : bool
        Whether `duality_gap_` is within `tol`.
    worst_case_weights_ : ndarray of shape (n_rows,)
        The worst reweighting of the training rows. It averages at most 1.
    eta_ : float
        The threshold of equation 8 that goes with `objective_`.
    n_iter_ : int
    history_ : dict of ndarray
        "iteration", "objective", "duality_gap" and "seconds". The exact solver's gaps are
        estimates until the last.
    feature_scale_ : float
    annotation_scales_ : ndarray of shape (n_variables,)
        The divisors in D. They are 1 for distances that are unnormalised, unused or all zero.
    training_losses_, training_weights_ : ndarray of shape (n_rows,)
        Each row's loss and share of the sample weight. Both are 0 for a row without weight, or
        one that was left out as an outlier.
    training_index_ : pandas.Index or range
        The index of X, or failing that of y or the annotations. A pickle holds only a range.
    annotation_variables_ : list
        How the annotations were read: each entry has a `name`, a `kind` and its `distances`.
        They hold the notes, so a pickle leaves them out.
    n_unannotated_ : int
        The number of rows that had no annotation at all.
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        Only if X had string column names.

    Examples
    --------
    >>> from uvdro.datasets import make_medical
    >>> X, y, c = make_medical(random_state=0)
    >>> UVDRORegressor().fit(X, y, annotations=c).duality_gap_ <= 1e-4
    True
    """

    def __init__(
        self,
        *,
        alpha: float = 0.2,
        lipschitz: float = 3.0,
        feature_weight: float = 0.03,
        normalize_distances: bool = True,
        annotation_metric: str | Mapping[Any, str] = "auto",
        embedder: Any = None,
        text_columns: str = "replicates",
        replicate_distance: str = "mean_embedding",
        loss: str = "squared_error",
        l2: float = 0.0,
        fit_intercept: bool = True,
        solver: str = "exact",
        tol: float = 1e-4,
        max_iter: int | None = None,
        learning_rate: float | None = None,
        eta: str | float | Sequence[float] = "exact",
        warm_start: bool = False,
        backend: str = "auto",
        n_threads: int | None = None,
        verbose: int = 0,
    ) -> None:
        self._store_parameters(locals())

    def _note_targets(self, data: TrainingData) -> None:
        self.loss_ = find_regression_loss(self.loss).settled(data.rows.y, data.weights).name

    def _make_loss(self, targets: NDArray[Any]) -> Loss:
        return find_regression_loss(self.loss_).for_training(
            targets, fit_intercept=self.fit_intercept
        )

    def _store_model(self, model: Model) -> None:
        self.coef_, self.intercept_ = model.coef[0], float(model.intercept[0])

    def predict(self, X: Any) -> FloatArray:
        """Predict a target for each row of X."""
        return self._linear_scores(X)


class UVDROClassifier(AlignedScore, ClassifierMixin, BaseUVDRO):  # type: ignore[misc]
    """Logistic regression that is robust to shifts in an annotated, unmeasured variable.

    Minimises ``R(log_losses) + l2 / 2 * ||coef||**2``, with the logistic loss for two classes and
    softmax cross-entropy for more. The parameters and attributes are those of `UVDRORegressor`,
    apart from these, and from `loss` and `loss_`, which it lacks.

    Parameters
    ----------
    l2 : float, default=0.01
        scikit-learn's ``C`` is ``1 / (n_rows * l2)``. With 0, separable classes have no optimum.
    class_weight : "balanced" or mapping from class to float, optional
        Multiplies `sample_weight`. "balanced" gives every class the same total, and a class that
        the mapping leaves out gets 1.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels that had any weight.
    coef_ : ndarray of shape (1, n_features) or (n_classes, n_features)
    intercept_ : ndarray of shape (1,) or (n_classes,)
    """

    def __init__(
        self,
        *,
        alpha: float = 0.2,
        lipschitz: float = 3.0,
        feature_weight: float = 0.03,
        normalize_distances: bool = True,
        annotation_metric: str | Mapping[Any, str] = "auto",
        embedder: Any = None,
        text_columns: str = "replicates",
        replicate_distance: str = "mean_embedding",
        l2: float = 0.01,
        class_weight: str | Mapping[Any, float] | None = None,
        fit_intercept: bool = True,
        solver: str = "exact",
        tol: float = 1e-4,
        max_iter: int | None = None,
        learning_rate: float | None = None,
        eta: str | float | Sequence[float] = "exact",
        warm_start: bool = False,
        backend: str = "auto",
        n_threads: int | None = None,
        verbose: int = 0,
    ) -> None:
        self._store_parameters(locals())

    def _note_targets(self, data: TrainingData) -> None:
        assert data.rows.classes is not None
        self.classes_ = data.rows.classes

    def _make_loss(self, targets: NDArray[Any]) -> Loss:
        return LogisticLoss(targets, len(self.classes_))

    def _store_model(self, model: Model) -> None:
        self.coef_, self.intercept_ = model

    def decision_function(self, X: Any) -> FloatArray:
        """Give the log-odds of ``classes_[1]`` for two classes, and a logit a class for more."""
        scores = self._linear_scores(X)
        return scores[:, 0] if len(self.classes_) == 2 else scores

    def _logits(self, X: Any) -> FloatArray:
        scores = self.decision_function(X)
        return np.column_stack([np.zeros_like(scores), scores]) if scores.ndim == 1 else scores

    def predict(self, X: Any) -> NDArray[Any]:
        """Predict the most probable class for each row of X."""
        best = self._logits(X).argmax(axis=1)
        return np.asarray(self.classes_[best])

    def predict_proba(self, X: Any) -> FloatArray:
        """Give each row's probabilities, in the order of `classes_`."""
        return np.asarray(softmax(self._logits(X), axis=1))

    def predict_log_proba(self, X: Any) -> FloatArray:
        """Give the logarithm of `predict_proba`, without its underflow."""
        return np.asarray(log_softmax(self._logits(X), axis=1))
