import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.exceptions import NotFittedError

from uvdro import (
    RiskSolver,
    RowDistances,
    UVDROClassifier,
    UVDRORegressor,
    dual_objective,
    pairwise_distances,
    robust_risk,
)

from .reference import medical

NAN, INF = np.nan, np.inf
X, Y, C = medical(40)
RISK = {"losses": [1, 2], "distances": [[0, 1], [1, 0]], "alpha": 0.2, "lipschitz": 1}

BAD_SHARED = [
    *(("alpha", value, r"alpha must be in \(0, 1\]") for value in [0, 1.1, -1, NAN, "0.2", None]),
    *(("lipschitz", value, "lipschitz must be a number >= 0") for value in [-1, NAN, "inf", None]),
    *(("n_threads", value, "n_threads must be a whole number") for value in [0, -2, 1.5]),
    ("backend", "gpu", "backend must be one of 'auto', 'cpp', 'numba'"),
]


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        *BAD_SHARED,
        ("losses", [1, NAN], r"losses must be finite, but has nan at \[1\]"),
        ("losses", [INF, 1], r"losses must be finite, but has inf at \[0\]"),
        ("losses", [1, -1], "losses must not be negative.*add a constant"),
        ("losses", [1, 2, 3], r"losses has shape \(3,\), but there are 2 rows"),
        ("losses", [[1], [2]], r"losses has shape \(2, 1\)"),
        ("losses", ["a", "b"], "losses must be a rectangular array of real numbers"),
        ("losses", [1j, 2], "losses must be a rectangular array of real numbers"),
        ("losses", [10**400, 2], "losses must be a rectangular array of real numbers"),
        ("losses", np.ma.masked_equal([1, 2], 2), "losses has masked entries"),
        ("distances", [[0, -1e-9], [1, 0]], r"distances must not be negative.*np\.maximum"),
        ("distances", [[0, 1], [INF, 0]], r"distances must be finite, but has inf at \[1, 0\]"),
        ("distances", [[0, 1, 2], [1, 0, 2]], "distances must be a square matrix.*RowDistances"),
        ("distances", np.empty((0, 0)), "distances must be a square matrix with at least one row"),
        ("distances", [[0, 1], [1]], "distances must be a rectangular array"),
        ("distances", sparse.eye_array(2), "distances is sparse"),
        ("sample_weight", [1, -1], "sample_weight must not be negative"),
        ("sample_weight", [1, NAN], "sample_weight must be finite"),
        ("sample_weight", [0, 0], "sample_weight is zero for all rows"),
        ("sample_weight", [1], r"sample_weight has shape \(1,\)"),
    ],
)
def test_the_risk_functions(name, value, message):
    with pytest.raises(ValueError, match=message):
        robust_risk(**RISK | {name: value})
    with pytest.raises(ValueError, match=message):
        dual_objective(plan=np.zeros((2, 2)), **RISK | {name: value})


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"plan": [[0, -1], [0, 0]]}, "plan must not be negative"),
        ({"plan": sparse.coo_array([[0, 1], [NAN, 0]])}, r"plan must be finite.*\[1, 0\]"),
        ({"plan": np.zeros((3, 3))}, r"plan has shape \(3, 3\).*must be \(2, 2\)"),
        ({"plan": np.full((2, 2), 1e308)}, "plan is so large.*overflows"),
        ({"sample_weight": [1, 0]}, "plan moves loss to or from a row whose sample_weight is 0"),
        ({"eta": -1}, "eta must be a finite number >= 0"),
        ({"eta": "exact"}, "eta must be.*Pass None"),
    ],
)
def test_plans_and_thresholds(arguments, message):
    with pytest.raises(ValueError, match=message):
        dual_objective(**RISK | {"plan": [[0, 1], [0, 0]]} | arguments)


def test_a_solver_refuses_bad_input_at_once_and_survives_it():
    with pytest.raises(ValueError, match="tol must be a finite number > 0"):
        RiskSolver(RISK["distances"], alpha=0.2, lipschitz=1, tol=0)
    solver = RiskSolver(RISK["distances"], alpha=0.2, lipschitz=1)
    with pytest.raises(ValueError, match="losses"):
        solver.solve([NAN, 1])
    assert solver.solve([1, 3]).value == pytest.approx(2.5)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: pairwise_distances([1, 2]), r"X must have shape.*reshape\(-1, 1\)"),
        (lambda: pairwise_distances(np.empty((0, 2))), "X must.*at least one row"),
        (lambda: pairwise_distances([[1]], [[NAN]]), "Y must be finite"),
        (lambda: pairwise_distances(sparse.csr_array([[0, 1], [0, INF]])), r"inf at \[1, 1\]"),
        (lambda: pairwise_distances([[1]], [[1, 2]]), "X has 1 features but Y has 2"),
        (lambda: pairwise_distances([[1]], metric="l3"), "metric must be one of"),
        (lambda: RowDistances([[1]], metric="l3"), "metric must be one of"),
        (lambda: RowDistances([[NAN]]), "data must be finite"),
        (lambda: RowDistances([[1, 2]], metric="categorical"), "one label a row"),
        (lambda: RowDistances([[1], [1, 2]], metric="categorical"), "one label a row"),
        (lambda: RowDistances([[1, 2]], metric="precomputed"), "data must be a square matrix"),
        (lambda: RowDistances([[0, 1], [2, 0]], metric="mean_cosine"), "row 1 is longer than 1"),
        (lambda: RowDistances([[1]]) + RowDistances([[1], [2]]), "Build both from the same rows"),
        (lambda: -1 * RowDistances([[1]]), "factor on distances must be a finite number >= 0"),
        (lambda: RowDistances([[1]]) / 0, "divisor of distances must be a finite number > 0"),
    ],
)
def test_distances(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        *BAD_SHARED,
        ("feature_weight", -1, "feature_weight must be a finite number >= 0"),
        ("feature_weight", INF, "feature_weight must be a finite number >= 0"),
        ("l2", NAN, "l2 must be a finite number >= 0"),
        ("tol", 0, "tol must be a finite number > 0"),
        ("max_iter", 0, "max_iter must be a whole number"),
        ("solver", "sgd", "solver must be one of 'exact', 'adagrad'"),
        ("fit_intercept", "no", "fit_intercept must be True or False"),
        ("normalize_distances", None, "normalize_distances must be True or False"),
        ("warm_start", "yes", "warm_start must be True or False"),
        ("annotation_metric", "l3", "annotation_metric must be one of"),
        ("learning_rate", 0, "learning_rate must be a finite number > 0"),
        ("learning_rate", 0.1, "learning_rate=0.1 would be ignored by solver='exact'"),
        ("eta", 0, "eta=0 would be ignored by solver='exact'"),
        *(("eta", value, "eta must be.*non-empty list") for value in [-1, [], [1, NAN], "best"]),
    ],
)
def test_estimator_parameters(name, value, message):
    with pytest.raises(ValueError, match=message):
        UVDRORegressor(**{name: value}).fit(X, Y, annotations=C)


def spoil(array, value):
    array = array.astype(float if isinstance(value, float) else object)
    array[3] = value
    return array


@pytest.mark.parametrize("estimator", [UVDRORegressor, UVDROClassifier])
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"X": spoil(X, NAN)}, "X contains NaN"),
        ({"X": sparse.csr_array(spoil(X, INF))}, "X contains infinity"),
        ({"X": spoil(X, "n/a")}, "X must be a table of finite numbers"),
        ({"X": X[:, 0]}, "X must be a table"),
        ({"X": X[:0], "y": Y[:0], "annotations": C[:0]}, "X must.*at least one row"),
        ({"X": 1e200 * X}, "Rescale X"),
        ({"y": spoil(Y > 0, NAN)}, "y contains NaN"),
        ({"y": spoil(Y > 0, None)}, r"\by (has None|must be finite)"),
        ({"y": Y[:5] > 0}, "y must have one value for each row of X"),
        ({"annotations": C[:5]}, "annotations has 5 rows, but there are 40"),
        ({"annotations": spoil(C, INF)}, "annotations has NaN or infinite values"),
        ({"sample_weight": -C}, "sample_weight must not be negative"),
        ({"sample_weight": 0 * C}, "sample_weight is zero for all rows"),
    ],
)
def test_training_data(estimator, arguments, message):
    model = estimator()
    with pytest.raises(ValueError, match=message):
        model.fit(**{"X": X, "y": Y > 0, "annotations": C} | arguments)
    with pytest.raises(NotFittedError):
        model.predict(X)


@pytest.mark.parametrize(
    ("y", "sample_weight", "message"),
    [
        (["a"] * 40, None, "y has only one class: 'a'"),
        (Y > 0, Y > 0, "only one class among the rows with positive sample_weight"),
        (spoil(Y > 0, "maybe"), None, "y mixes strings and numbers"),
        (Y, None, "continuous"),
    ],
)
def test_labels(y, sample_weight, message):
    with pytest.raises(ValueError, match=message):
        UVDROClassifier().fit(X, y, annotations=C, sample_weight=sample_weight)


def test_a_failed_refit_keeps_the_last_model():
    model = UVDROClassifier(lipschitz=1).fit(X, Y > 0, annotations=C)
    expected = model.predict(X)
    with pytest.raises(ValueError, match="annotations"):
        model.fit(X[:, :2], np.where(Y > 0, "a", "b"), annotations=C[:5])
    assert_array_equal(model.predict(X), expected)


def test_a_matrix_that_cannot_fit_is_refused_with_its_size():
    points = np.zeros((10**6, 1))
    for build in [lambda: pairwise_distances(points), RowDistances(points).toarray]:
        with pytest.raises(MemoryError, match=r"needs 8,000\.0 GB.*RowDistances"):
            build()


def test_a_dense_plan_that_cannot_fit_is_refused_with_its_size():
    rows = np.linspace(0, 1, 500_000)
    model = UVDRORegressor(solver="adagrad")
    with pytest.raises(MemoryError, match=r"needs 6,000\.0 GB.*solver='exact'"):
        model.fit(rows[:, None], rows, annotations=RowDistances(rows[:, None]))
