from functools import partial

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from uvdro import UVDRORegressor
from uvdro.noise import empirical_cld, empirical_sld

VARIANCES = np.array([0.5, 0.4, 0, 0])  # the last column is the group


def add_noise(X, label, rng):
    return X + rng.normal(size=X.shape) * np.sqrt(VARIANCES * (1 + (label == "noisier")))


@pytest.fixture(scope="module")
def rows(population):
    X, y, groups, Z = population.sample(20_000, random_state=0)
    return np.column_stack([X, groups]), y, groups, np.column_stack([Z, groups])


@pytest.fixture(scope="module")
def model(population):
    fit = population.fit(use_group=True)
    return lambda X: X[:, :3] @ fit.coef + fit.intercepts[X[:, 3].astype(int)]


@pytest.fixture(scope="module")
def truth(population):
    return population.discrepancy(use_group=True)


def test_sld_matches_the_formula(rows, model, truth):
    for loss, expected in [("squared_error", truth.sld_squared), ("residual", 0)]:
        low, high = empirical_sld(
            model, *rows[:3], loss=loss, n_resamples=200, random_state=0
        ).interval
        assert low <= expected <= high


def test_true_features_and_a_sampler_identify_cld(rows, model):
    _, y, groups, Z = (part[:4000] for part in rows)
    as_first, as_second = (model(np.column_stack([Z[:, :3], np.full(len(y), g)])) for g in (0, 1))
    exact = np.abs((y - as_second) ** 2 - (y - as_first) ** 2).mean()
    options = {"group_columns": 3, "add_noise": add_noise, "random_state": 0}
    few, many = (empirical_cld(model, Z, y, groups, n_draws=n, **options) for n in (2, 200))
    assert many.value == pytest.approx(exact, rel=0.005)
    assert few.bounds[0] < many.bounds[0] < exact < few.value


def test_a_blind_model_has_cld_only_if_the_noise_differs(rows):
    X, y, groups, Z = (part[:4000] for part in rows)
    labels = np.array(["cleaner", "noisier"])[groups]

    def blind(X):
        return 1.5 * X[:, 0]

    assert empirical_cld(blind, X, y, labels, group_columns=None).value == 0
    drawn = empirical_cld(
        blind, Z, y, labels, group_columns=None, add_noise=add_noise, random_state=0
    )
    stated = {"cleaner": [0.1, 0, 0, 0], "noisier": [0.6, 0, 0, 0]}
    exact = empirical_cld(blind, X, y, labels, group_columns=None, noise_covariance=stated)
    assert exact.value == pytest.approx(1.5**2 * 0.5)
    assert drawn.value == pytest.approx(exact.value, rel=0.02)


def test_noisy_features_only_bound_cld(rows, model, truth):
    X, y, groups, Z = rows
    rng = np.random.default_rng(1)
    once = empirical_cld(model, X, y, groups, group_columns=3)
    repeats = [add_noise(Z, 0, rng) for _ in range(3)]
    tighter = empirical_cld(model, X, y, groups, group_columns=3, repeats=repeats)
    assert once.value is None
    assert "only bounded" in str(once)
    assert 0 < once.bounds[0] < truth.cld_squared < tighter.bounds[1] < once.bounds[1]


def test_a_linear_pipeline_with_a_text_group_is_identified(rows):
    X, y, groups, Z = rows
    frame, clean = (
        pd.DataFrame(table[:, :3], columns=list("abc")).assign(site=np.array(["n", "s"])[groups])
        for table in (X, Z)
    )
    encoder = make_column_transformer(
        (OneHotEncoder(drop="first"), ["site"]), remainder="passthrough"
    )
    model = make_pipeline(encoder, LinearRegression()).fit(frame, y)
    data, original = (model, frame, y, frame["site"]), frame.copy()
    residual = empirical_cld(*data, group_columns="site", loss="residual")
    assert (residual.method, residual.value) == ("additive", pytest.approx(abs(model[-1].coef_[0])))
    squared = empirical_cld(*data, group_columns="site", noise_covariance={"a": 0.5, "b": 0.4})
    as_n, as_s = ((y - model.predict(clean.assign(site=site))) ** 2 for site in "ns")
    assert squared.value == pytest.approx(np.abs(as_s - as_n).mean(), rel=0.02)
    pd.testing.assert_frame_equal(frame, original)


def test_classification_losses(rows):
    X, y, groups, _ = (part[:1000] for part in rows)
    labels = np.where(y > 1, "high", "low")
    model, first = LogisticRegression().fit(X, labels), groups == 0
    expected = {
        "zero_one": 1 - model.score(X[first], labels[first]),
        "auto": log_loss(labels[first], model.predict_proba(X[first])),
        "log_loss": log_loss(labels[first], model.predict_proba(X[first])),
        lambda model, X, y: model.predict(X) == y: model.score(X[first], labels[first]),
    }
    for loss, value in expected.items():
        assert empirical_sld(model, X, labels, groups, loss=loss).means[0] == pytest.approx(value)
    low, high = empirical_cld(model, X, labels, groups, group_columns=-1, loss="log_loss").bounds
    assert 0 < low <= high
    with pytest.raises(ValueError, match="not a class of the model"):
        empirical_sld(model, X, y > 1, groups, loss="zero_one")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"group_columns": 0}, "'x0', which varies within a group"),
        ({"loss": "hinge"}, "loss must be one of"),
        ({"model": lambda X: X}, "one a row"),
        ({"model": lambda X: X[:, 0] ** 2, "noise_covariance": 0.1}, "linear in X"),
        (
            {"model": lambda X: X[:, 0] ** 2, "noise_covariance": 0.1, "loss": "residual"},
            "linear in X",
        ),
        ({"noise_covariance": 9}, "largest admissible scale"),
        ({"groups": np.arange(20_000) % 3}, "which two groups to compare"),
        ({"repeats": np.zeros((20_000, 2))}, "laid out like X"),
    ],
)
def test_bad_input(rows, model, options, message):
    arguments = {"model": model, "X": rows[0], "y": rows[1], "groups": rows[2], "group_columns": 3}
    with pytest.raises(ValueError, match=message):
        empirical_cld(**arguments | options)


def test_a_uvdro_model(rows):
    X, y, groups, _ = rows
    model = UVDRORegressor(annotation_metric="categorical")
    model.fit(X[:150], y[:150], annotations=groups[:150])
    X, y, groups = X[150:2000], y[150:2000], groups[150:2000]
    errors = (y - model.predict(X)) ** 2
    expected = abs(errors[groups == 1].mean() - errors[groups == 0].mean())
    assert empirical_sld(model, X, y, groups).largest_gap == pytest.approx(expected)
    residual = empirical_cld(model, X, y, groups, group_columns=3, loss="residual")
    assert residual.value == pytest.approx(abs(model.coef_[3]))
    low, high = empirical_cld(model, X, y, groups, group_columns=3).bounds
    stated = empirical_cld(model, X, y, groups, group_columns=3, noise_covariance=VARIANCES)
    assert low < stated.value < high


def test_whole_weights_give_the_values_of_repeated_rows(population):
    X, y, groups, _ = population.sample(150, random_state=0)
    X, weights = np.column_stack([X, groups]), np.arange(150) % 3
    rows = np.repeat(range(150), weights)

    def figures(*data, **options):
        cld = partial(
            empirical_cld, lambda X: X @ [1, -1, 0.5, 0.7], *data, group_columns=3, **options
        )
        sld = empirical_sld(lambda X: X[:, 0], *data, n_resamples=40, **options)
        return [sld.largest_gap, *cld().bounds, cld(noise_covariance=[0.2, 0.2, 0, 0]).value]

    assert figures(X, y, groups, sample_weight=weights) == pytest.approx(
        figures(X[rows], y[rows], groups[rows])
    )
