import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.utils.estimator_checks import parametrize_with_checks

from uvdro.noise import CorrectedLinearRegression, audit

BETA, VARIANCES = np.array([2.0, -1.0]), np.array([0.5, 0.2])


@parametrize_with_checks([CorrectedLinearRegression()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("source", ["noise_covariance", "reliability", "repeats"])
def test_standard_errors_match_the_spread_over_samples(source):
    rng, estimates, errors = np.random.default_rng(0), [], []
    for _ in range(400):
        Z = 1 + rng.normal(size=(500, 2))
        X, again = Z + rng.normal(size=(2, 500, 2)) * VARIANCES**0.5
        again[250:] = np.nan
        y, weights = 0.5 + Z @ BETA + rng.normal(size=500), rng.uniform(0.2, 2, 500)
        stated = {"noise_covariance": VARIANCES, "reliability": 1 / (1 + VARIANCES)}
        model = CorrectedLinearRegression(**{k: v for k, v in stated.items() if k == source})
        model.fit(X, y, weights, repeats=again if source == "repeats" else None)
        estimates.append([*model.coef_, model.intercept_])
        errors.append([*model.coef_stderr_, model.intercept_stderr_])
    assert np.mean(estimates, axis=0) == pytest.approx([*BETA, 0.5], abs=0.04)
    assert np.mean(errors, axis=0) == pytest.approx(np.std(estimates, axis=0), rel=0.15)


def test_it_leaves_the_gap_at_zero_noise_and_predicts_worse(population):
    X, y, groups, _ = population.sample(3000, random_state=0)
    X, stated = pd.DataFrame(X, columns=["a", "b", "c"]), {"a": 0.5, "b": 0.4}
    model = CorrectedLinearRegression(noise_covariance=stated).fit(X, y)
    errors = y - model.predict(X)
    expected = audit(X, y, groups, noise_covariance=stated, n_resamples=40).gap().at_zero_noise
    assert errors[groups == 1].mean() - errors[groups == 0].mean() == pytest.approx(expected.value)
    assert model.score(X, y) < LinearRegression().fit(X, y).score(X, y)


def test_without_noise_it_is_least_squares_and_spare_columns_get_no_error(population):
    X, y, _, _ = population.sample(200, random_state=0)
    model = CorrectedLinearRegression().fit(np.column_stack([X, X[:, 0], np.ones(200)]), y)
    assert model.coef_ == pytest.approx([*LinearRegression().fit(X, y).coef_, 0, 0])
    assert np.isnan(model.coef_stderr_).tolist() == [False] * 3 + [True] * 2
    with pytest.raises(ValueError, match=r"larger than the data allow.*less than that\.$"):
        CorrectedLinearRegression(noise_covariance=9).fit(X, y)


def test_one_row_is_refused():
    with pytest.raises(ValueError, match="two or more rows"):
        CorrectedLinearRegression().fit([[1.0, 2.0]], [3.0])
