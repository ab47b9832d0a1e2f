import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Ridge

import uvdro
from uvdro import UVDRORegressor, UVDRORegressorCV
from uvdro.model_selection import RobustRiskScorer, WorstGroupScorer


def heavy_tailed(n_rows=60, n_features=3):
    rng = np.random.default_rng(0)
    X, c = rng.normal(size=(n_rows, n_features)), np.arange(n_rows) % 5 == 0
    return X, 4 + X[:, 1] + np.where(c, -1, 1) * X[:, 0] + rng.standard_t(2, n_rows) / 2, c


X, y, c = heavy_tailed()


def optimum_by_cvxpy(model, X, y, c):
    """Minimise equation 8 over the model and a plan between the two groups."""
    cp = pytest.importorskip("cvxpy")
    threshold, shares = float(model.loss_.partition(":")[2]), np.array([1 - c.mean(), c.mean()])
    coef, intercept = cp.Variable(X.shape[1]), cp.Variable()
    outflow, eta = cp.Variable(), cp.Variable(nonneg=True)
    losses = cp.huber(X @ coef + model.fit_intercept * intercept - y, threshold) / threshold
    sums = cp.hstack([cp.sum(losses[~c]), cp.sum(losses[c])]) / len(y)
    excess = cp.pos((sums - cp.hstack([-outflow, outflow])) / shares - eta)
    risk = cp.norm(cp.multiply(np.sqrt(shares), excess)) / model.alpha + eta
    transport = model.lipschitz * cp.abs(outflow) / model.annotation_scales_[0]
    penalty = model.l2 / threshold / 2 * cp.sum_squares(coef)
    return threshold * cp.Problem(cp.Minimize(risk + transport + penalty)).solve(cp.CLARABEL)


@pytest.mark.parametrize("loss", ["huber", "huber:0.2", "huber:0.001"])
@pytest.mark.parametrize(
    "settings", [{"lipschitz": 0}, {}, {"l2": 0.01}, {"l2": 0.01, "fit_intercept": False}]
)
def test_the_certificate_brackets_cvxpys_optimum(loss, settings):
    model = UVDRORegressor(loss=loss, feature_weight=0, lipschitz=1).set_params(**settings)
    model.fit(X, y, c)
    optimum = optimum_by_cvxpy(model, X, y, c)
    assert model.duality_gap_ <= 1e-4
    assert model.objective_ * (1 - model.duality_gap_) <= optimum * (1 + 1e-6)
    assert optimum <= model.objective_ * (1 + 1e-6)


@pytest.mark.parametrize("l2", [0, 0.01])
def test_the_bound_holds_far_from_the_optimum_too(l2):
    model = UVDRORegressor(loss="huber:0.05", lipschitz=1, feature_weight=0, l2=l2, tol=1e-12)
    optimum, bounds = optimum_by_cvxpy(model.fit(X, y, c), X, y, c), []
    for max_iter in range(1, 13):
        with pytest.warns(ConvergenceWarning):
            model.set_params(max_iter=max_iter).fit(X, y, c)
        bounds.append(model.objective_ * (1 - model.duality_gap_))
    assert 0.9 * optimum < max(bounds) <= optimum * (1 + 1e-6)


# The counts are those at the optimum. The wide case is solved by conjugate gradients.
@pytest.mark.parametrize(("n_features", "n_beyond"), [(20, 139), (110, 90)])
def test_it_converges_when_most_errors_are_beyond_the_threshold(n_features, n_beyond):
    X, y, c = heavy_tailed(150, n_features)
    model = UVDRORegressor(loss="huber:1e-4", l2=1e-4, lipschitz=0.3).fit(sparse.csr_array(X), y, c)
    assert model.converged_
    assert np.sum(np.abs(model.predict(X) - y) > 1e-3) >= n_beyond


@pytest.mark.parametrize("lipschitz", [3, np.inf])
def test_it_converges_between_two_groups_with_no_error_within_the_threshold(lipschitz):
    model = UVDRORegressor(loss="huber:0.01", lipschitz=lipschitz, l2=1e-3)
    with pytest.warns(uvdro.RobustnessWarning, match="collapsed"):
        model.fit(0 * X, 2.0 * c, c)
    assert model.converged_
    assert model.intercept_ == pytest.approx(1, abs=0.01)


def test_a_threshold_beyond_every_error_gives_least_squares():
    huber, squared = (
        UVDRORegressor(loss=loss, l2=0.1, tol=1e-9).fit(X, y, c)
        for loss in ("huber:1e6", "squared_error")
    )
    assert_allclose(huber.coef_, squared.coef_, atol=1e-6)


def test_a_wild_target_barely_moves_the_fit():
    wild = np.where(np.arange(len(y)) == 7, 1e4, y)

    def change(loss):
        model = UVDRORegressor(loss=loss, lipschitz=0)
        return np.abs(model.fit(X, wild).coef_ - model.fit(X, y).coef_).max()

    assert change("huber") < 0.2 < 10 < change("squared_error")


def test_the_default_threshold_follows_the_units_and_the_weights():
    def fitted(X, y, weights=None):
        return UVDRORegressor(loss="huber", lipschitz=0, tol=1e-10).fit(X, y, None, weights)

    normal = special.ndtri(np.linspace(0.0005, 0.9995, 1000))
    assert float(fitted(normal[:, None], 3 * normal).loss_[6:]) == pytest.approx(4.03, abs=0.01)
    assert_allclose(fitted(X, 1000 * y - 5).coef_, 1000 * fitted(X, y).coef_, rtol=1e-4)
    counts = np.arange(len(y)) % 4
    assert fitted(X, y, counts).loss_ == fitted(X.repeat(counts, 0), y.repeat(counts)).loss_
    assert fitted(X, 10.0 * c).loss_ == "huber:19.9"  # most targets are 0
    assert fitted(X, 0 * y + 2).predict(X) == pytest.approx(2)


def test_training_and_scoring_share_the_definition():
    model = UVDRORegressor(loss="huber:0.5").fit(X, y, c)
    expected = 2 * special.huber(0.5, model.predict(X) - y)
    assert_allclose(model.training_losses_, expected, atol=1e-12)
    score = WorstGroupScorer(loss=model.loss_)(model, X, y, groups=c)
    assert -score == pytest.approx(max(expected[c].mean(), expected[~c].mean()))

    ridge, settled = Ridge().fit(X, y), UVDRORegressor(loss="huber").fit(X, y, c).loss_
    scores = [RobustRiskScorer(X, y, c, loss=loss)(ridge, X, y) for loss in ("huber", settled)]
    assert scores[0] == scores[1]


def test_a_search_trains_and_scores_every_fold_at_one_threshold():
    grid = {"lipschitz_grid": [1], "l2_grid": [0], "cv": 2}
    search = UVDRORegressorCV(**grid, loss="huber").fit(X, y, c)
    assert_array_equal(search.coef_, UVDRORegressor(loss="huber", lipschitz=1).fit(X, y, c).coef_)
    explicit = UVDRORegressorCV(
        **grid, loss=search.loss_, scoring=RobustRiskScorer(loss=search.loss_)
    )
    assert search.best_score_ == explicit.fit(X, y, c).best_score_


def test_it_saves_and_loads(tmp_path):
    model = UVDRORegressor(loss="huber:0.5").fit(X, y, c)
    uvdro.save(model, tmp_path / "model.json")
    loaded = uvdro.load(tmp_path / "model.json")
    assert loaded.get_params() == model.get_params()
    assert_array_equal(loaded.predict(X), model.predict(X))


@pytest.mark.parametrize(
    ("loss", "message"),
    [
        *((f"huber:{text}", "threshold in loss") for text in ["", "0", "-1", "inf", "nan", "x"]),
        *((loss, "loss must be one of 'huber', 'squ") for loss in ["log_loss", "auto", None]),
        ("squared_error:2", "'squared_error' takes no parameter"),
    ],
)
def test_a_bad_loss_is_refused(loss, message):
    with pytest.raises(ValueError, match=message):
        UVDRORegressor(loss=loss).fit(X, y, c)
