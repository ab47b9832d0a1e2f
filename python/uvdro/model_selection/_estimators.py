"""Estimators that choose `lipschitz` and `l2` by cross-validation."""

from collections.abc import Mapping
from typing import Any

from numpy.typing import ArrayLike

from uvdro._estimators import UVDROClassifier, UVDRORegressor
from uvdro.model_selection._search import LIPSCHITZ_GRID, BaseSearch


class UVDRORegressorCV(BaseSearch, UVDRORegressor):
    """`UVDRORegressor`, with `lipschitz` and `l2` chosen by the held-out worst case.

    Each fold builds its distances once and walks the grid with the exact solver, starting every
    fit from its neighbour's. The best point is refitted on all rows. Ties go to the smaller
    `lipschitz`, and then to the larger `l2`. A default grid suits the units of X, and grows
    while its best value is at an edge. Any other grid is kept as given, and warns of such an edge.

    Parameters
    ----------
    lipschitz_grid : array-like, default=(0, 0.3, 1, 3, 10)
        The values to try. 0 is ERM, and ``float("inf")`` is baseline DRO.
    l2_grid : array-like, default=(0, 0.01, 0.1)
    cv : int, splitter or iterable of (train, test), default=5
        A number gives shuffled folds, stratified for a classifier, that do not depend on the order
        of the rows. They keep together the `groups` of `fit`, and exact copies of a row.
    scoring : scorer or str, optional
        The default is ``RobustRiskScorer(alpha=alpha)``, which also gets `feature_weight` if there
        are no annotations. A `RobustRiskScorer` or `WorstGroupScorer` made without data gets the
        `annotations` or `groups` of `fit`. Any scikit-learn scorer works too.
    n_jobs : int, optional
        How many folds joblib runs at once, on any of its back ends.
    loss : str, default="squared_error"
        As for `UVDRORegressor`. The default scorer uses it too, and a threshold that is left out
        is chosen once, from all rows.
    alpha, feature_weight, normalize_distances, fit_intercept, tol, max_iter, backend, n_threads
        As for `UVDRORegressor`.
    annotation_metric, embedder, text_columns, replicate_distance
        As for `UVDRORegressor`.
    verbose : int, default=0
        Show a progress bar.

    Attributes
    ----------
    lipschitz_, l2_ : float
        The chosen values.
    best_estimator_ : UVDRORegressor
        The refitted model. Its attributes, `coef_` and the rest, are on this estimator too.
    best_score_ : float
        The chosen point's mean score. Having been selected, it is optimistic.
    cv_results_ : dict of ndarray
        One entry a grid point, ready for a DataFrame: "param_l2", "param_lipschitz",
        "mean_test_score", "std_test_score", "split0_test_score" and so on; the held-out
        "average_loss" and "worst_case_loss"; and the fits' "max_duality_gap" and "mean_n_iter".
        The worst case is that of `scoring` if it measures one, and else that of the default.
    path_ : dict of ndarray
        "lipschitz", "average_loss" and "worst_case_loss" at `l2_`, for `uvdro.plot.tradeoff`.

    Examples
    --------
    >>> from uvdro.datasets import make_medical
    >>> X, y, c = make_medical(random_state=0)
    >>> UVDRORegressorCV(l2_grid=[0]).fit(X, y, c).lipschitz_ > 0
    True
    """

    _model_class, _default_l2_grid = UVDRORegressor, (0.0, 0.01, 0.1)

    def __init__(
        self,
        *,
        lipschitz_grid: ArrayLike = LIPSCHITZ_GRID,
        l2_grid: ArrayLike = _default_l2_grid,
        cv: Any = 5,
        scoring: Any = None,
        n_jobs: int | None = None,
        alpha: float = 0.2,
        feature_weight: float = 0.03,
        normalize_distances: bool = True,
        annotation_metric: str | Mapping[Any, str] = "auto",
        embedder: Any = None,
        text_columns: str = "replicates",
        replicate_distance: str = "mean_embedding",
        loss: str = "squared_error",
        fit_intercept: bool = True,
        tol: float = 1e-4,
        max_iter: int | None = None,
        backend: str = "auto",
        n_threads: int | None = None,
        verbose: int = 0,
    ) -> None:
        self._store_parameters(locals())


class UVDROClassifierCV(BaseSearch, UVDROClassifier):
    """`UVDROClassifier`, with `lipschitz` and `l2` chosen by the held-out worst case.

    The parameters and attributes are those of `UVDRORegressorCV`, apart from these and `loss`.

    Parameters
    ----------
    l2_grid : array-like, default=(0.001, 0.01, 0.1)
    class_weight : "balanced" or mapping from class to float, optional
        As for `UVDROClassifier`, worked out once from all rows. The default scorer is weighted by
        it too; one given as `scoring` sees `sample_weight` alone, as in ``GridSearchCV``.

    Attributes
    ----------
    best_estimator_ : UVDROClassifier
    classes_ : ndarray of shape (n_classes,)
    """

    _model_class, _default_l2_grid = UVDROClassifier, (0.001, 0.01, 0.1)

    def __init__(
        self,
        *,
        lipschitz_grid: ArrayLike = LIPSCHITZ_GRID,
        l2_grid: ArrayLike = _default_l2_grid,
        cv: Any = 5,
        scoring: Any = None,
        n_jobs: int | None = None,
        alpha: float = 0.2,
        feature_weight: float = 0.03,
        normalize_distances: bool = True,
        annotation_metric: str | Mapping[Any, str] = "auto",
        embedder: Any = None,
        text_columns: str = "replicates",
        replicate_distance: str = "mean_embedding",
        class_weight: str | Mapping[Any, float] | None = None,
        fit_intercept: bool = True,
        tol: float = 1e-4,
        max_iter: int | None = None,
        backend: str = "auto",
        n_threads: int | None = None,
        verbose: int = 0,
    ) -> None:
        self._store_parameters(locals())
