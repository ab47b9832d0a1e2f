import numpy as np
import pytest
from sklearn.model_selection import KFold

from uvdro import RobustnessWarning, UVDROClassifierCV, UVDRORegressorCV
from uvdro.datasets import make_medical

X, y, c = make_medical(150, q=0.2, random_state=0)


@pytest.mark.parametrize("units", [[0.1, 0.1], [1e-5, 1e-5], [1e-5, 1]])
def test_the_default_penalties_follow_the_units_of_the_features(units):
    search = UVDROClassifierCV(lipschitz_grid=[0], cv=KFold(2), scoring="neg_log_loss")
    expected = search.fit(X, y > 0, c).best_score_
    assert search.fit(X * units, y > 0, c).best_score_ > expected - 0.01


def test_a_given_grid_is_kept():
    search = UVDROClassifierCV(lipschitz_grid=[0], l2_grid=[0.001, 0.1], cv=2)
    with pytest.warns(RobustnessWarning, match=r"l2_grid is its smallest, 0\.001.*as 0\.0001"):
        assert search.fit(X / 100, y > 0, c).l2_ == 0.001


def test_the_largest_lipschitz_warns():
    with pytest.warns(RobustnessWarning, match=r"lipschitz_grid is its largest, 0\.1.* 0\.3"):
        UVDRORegressorCV(lipschitz_grid=[0, 0.1], l2_grid=[0], cv=2).fit(X, y, c)


def peaked_at(lipschitz):
    return lambda model, X, y: float(model.lipschitz == lipschitz)


@pytest.mark.filterwarnings("ignore:The fit collapsed")
@pytest.mark.parametrize(
    ("grid", "scoring", "chosen"),
    [
        ([0, 1], peaked_at(0), 0),
        ([1, np.inf], peaked_at(np.inf), np.inf),
        ([0, 1, 2], peaked_at(1), 1),
        ([1], peaked_at(1), 1),
        ([1, 2], lambda model, X, y: 1 + 5e-4 * model.lipschitz, 2),
    ],
    ids=["zero", "infinity", "inside", "one value", "flat"],
)
def test_there_is_no_warning_when_a_wider_grid_cannot_help(grid, scoring, chosen):
    search = UVDRORegressorCV(lipschitz_grid=grid, l2_grid=[0.01], cv=2, scoring=scoring)
    assert search.fit(X, y, c).lipschitz_ == chosen
