"""What must hold of every loss in the catalogue, including any that is added later."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression, Ridge

from uvdro._losses import LOSS_NAMES, find_loss, prediction_losses, regression_losses, row_losses

RNG = np.random.default_rng(0)
X, Y, MASSES = RNG.normal(size=(50, 2)), RNG.standard_t(2, 50), RNG.random(50)
LABELS = np.array(["b", "c", "a"])[np.digitize(Y, [-0.5, 0.5])]


@pytest.mark.parametrize("name", LOSS_NAMES)
def test_stored_predictions_give_the_models_losses(name):
    if find_loss(name).classifies:
        model = LogisticRegression().fit(X, LABELS)
        expected, probabilities = row_losses(name, model, X, LABELS), model.predict_proba(X)
        assert_allclose(prediction_losses(name, LABELS, probabilities, model.classes_), expected)
        codes = np.searchsorted(model.classes_, LABELS)
        assert_allclose(prediction_losses(name, codes, probabilities), expected)
    else:
        model = Ridge().fit(X, Y)
        assert_allclose(prediction_losses(name, Y, model.predict(X)), row_losses(name, model, X, Y))


@pytest.mark.parametrize("name", regression_losses())
def test_slopes_and_the_best_constant_agree_with_the_values(name):
    loss, scores = find_loss(name).settled(Y, MASSES), 2 * X[:, 0]
    differences = (loss.values(Y, scores + 1e-6) - loss.values(Y, scores - 1e-6)) / 2e-6
    assert_allclose(loss.expand(scores[None], Y).slopes[0], differences, atol=1e-5)
    constant = np.full((1, len(Y)), loss.best_constant(Y, MASSES))
    assert loss.expand(constant, Y).slopes[0] @ MASSES == pytest.approx(0, abs=1e-8)
    assert find_loss(loss.name).name == loss.name


def test_predictions_that_do_not_suit_the_loss_are_refused():
    with pytest.raises(ValueError, match="y has 50 rows, but there are 49 rows"):
        prediction_losses("auto", Y, Y[1:])
