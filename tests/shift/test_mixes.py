"""One fit, set to any mix of its subpopulations."""

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMRegressor
from scipy.optimize import approx_fprime
from scipy.special import logsumexp
from sklearn.linear_model import LogisticRegression

from uvdro import ShiftRobustClassifier, ShiftRobustRegressor
from uvdro._losses.catalogue.log_loss import LogisticLoss
from uvdro._shift.glm import GlmProblem
from uvdro.datasets import make_medical


@pytest.fixture(scope="module", params=["linear", "trees"])
def model(request, medical):
    trees = LGBMRegressor(n_estimators=30, num_leaves=8, verbose=-1, n_jobs=1)
    model = ShiftRobustRegressor(trees if request.param == "trees" else None, random_state=0)
    return model.fit(medical.X, medical.y, medical.labels)


def test_the_training_mix_is_plain_training(medical, model):
    plain = ShiftRobustRegressor(model.estimator, random_state=0).fit(medical.X, medical.y)
    training = model.for_mix("training")
    np.testing.assert_allclose(training.predict(medical.X), plain.predict(medical.X))
    assert training.mix_["lying"] == pytest.approx(np.mean(medical.c == -1))


def test_each_mix_suits_its_own_rows_best(model):
    shares = (0.02, 0.5, 0.98)
    models = [model.for_mix({"lying": share, "truthful": 1 - share}) for share in shares]
    for k, share in enumerate(shares):
        X, y, _ = make_medical(3000, q=share, random_state=2)
        assert np.argmax([each.score(X, y) for each in models]) == k


def test_the_original_is_unchanged_and_the_worst_mix_comes_back(medical, model):
    before, mix = model.predict(medical.X), dict(model.mix_)
    other = model.for_mix(pd.Series({"lying": 1.0}))
    assert (other.mix_, model.mix_) == ({"lying": 1, "truthful": 0}, mix)
    assert not hasattr(other, "coef_")
    np.testing.assert_array_equal(other.sample_weight_ > 0, medical.c == -1)
    for same in (model, other.for_mix("worst"), other.for_mix(mix)):
        np.testing.assert_allclose(same.predict(medical.X), before)


@pytest.mark.parametrize(
    ("mix", "message"),
    [
        ({"liar": 1}, r"names 'liar', but.*'lying', 'truthful'"),
        ({"lying": 0.9}, "sum to 0.9, not 1"),
        ({"lying": 90, "truthful": 10}, "from 0 to 1"),
        ({"lying": np.nan, "truthful": 1}, "from 0 to 1"),
        ([0.9, 0.1], "a share for each of"),
        ("best", '"training", "worst"'),
    ],
)
def test_a_bad_mix_is_named(model, mix, message):
    with pytest.raises(ValueError, match=message):
        model.for_mix(mix)


def test_crossed_groups_follow_bayes_rule(spurious):
    """Where the attribute is independent of the class, the log-odds are 2 * signal - 2."""
    model = ShiftRobustClassifier(LogisticRegression(), by_class=True, random_state=0)
    model.fit(spurious.X, spurious.y, spurious.attribute)
    X = spurious.test[0]
    log_odds = model.for_mix(dict.fromkeys(model.mix_, 0.25)).decision_function(X)
    assert np.mean(np.abs(log_odds - (2 * X[:, 1] - 2))) < 0.6


def test_many_classes_with_some_labels():
    def draw(n_rows, share):
        y, is_rare = rng.integers(30, size=n_rows), rng.random(n_rows) < share
        X = centres[y] + rng.normal(size=(n_rows, 10)) + 3 * is_rare[:, None] * centres[0]
        return X, y, is_rare

    rng = np.random.default_rng(0)
    centres = 1.5 * rng.normal(size=(30, 10))
    (X, y, is_rare), test = draw(1500, 0.08), draw(1000, 1)[:2]
    model = ShiftRobustClassifier(random_state=0)
    model.fit(X, y, np.where(np.arange(1500) < 300, is_rare, None))
    assert model.score(*test) > model.for_mix("training").score(*test) + 0.03


def test_an_expert_is_at_its_optimum():
    rng = np.random.default_rng(0)
    inputs, offsets = (
        np.column_stack([np.ones(300), rng.normal(size=300)]),
        rng.normal(size=(300, 3)),
    )
    targets = np.eye(3)[
        np.argmax(offsets + inputs[:, 1:] * [1, 0, 0] + rng.gumbel(size=(300, 3)), 1)
    ]
    rows = np.arange(300)
    problem = GlmProblem(inputs, offsets, targets, np.ones(300), True)
    found = problem.tune([(rows[::2], rows[1::2]), (rows[1::2], rows[::2])]).model

    def loss(intercepts):
        scores = found.scores(inputs, offsets) + intercepts
        return np.mean(logsumexp(scores, axis=1) - np.sum(scores * targets, axis=1))

    np.testing.assert_allclose(approx_fprime(np.zeros(3), loss), 0, atol=2e-3)
    assert found.coef[1, 0] - found.coef[1, 1:].mean() == pytest.approx(1, abs=0.4)


def test_the_basis_of_many_classes_is_applied_by_running_sums():
    loss, logits = LogisticLoss(np.arange(150), 150), np.random.default_rng(0).normal(size=(150, 4))
    np.testing.assert_allclose(loss.to_scores(logits), loss.basis @ logits, atol=1e-12)
    np.testing.assert_allclose(loss.to_logits(logits[1:]), loss.basis.T @ logits[1:], atol=1e-12)
    expansion, masses = LogisticLoss(np.arange(4), 150).expand(logits[1:]), np.arange(4.0)
    rows = [expansion.bend(unit[:, None]) @ masses for unit in np.eye(149)]
    np.testing.assert_allclose(expansion.total_hessian(masses), rows, atol=1e-12)
