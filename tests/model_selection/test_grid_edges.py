import numpy as np
import pytest

from uvdro import RobustnessWarning, UVDROClassifierCV, UVDRORegressorCV
from uvdro.datasets import make_medical

X, y, c = make_medical(150, q=0.2, random_state=0)


def test_small_features_are_told_to_lower_the_default_penalties():
    search = UVDROClassifierCV(lipschitz_grid=[0], cv=2)
    advice = r"l2_grid is its smallest, 0\.001.*such as 0\.0001 and 1e-05 to l2_grid"
    with pytest.warns(RobustnessWarning, match=advice):
        narrow = search.fit(X / 100, y > 0, c).best_score_
    assert search.l2_ == 0.001
    search.set_params(l2_grid=[0, 1e-5, 1e-4, 1e-3]).fit(X / 100, y > 0, c)
    assert search.best_score_ > narrow


def test_the_largest_lipschitz_warns():
    with pytest.warns(RobustnessWarning, match=r"lipschitz_grid is its largest, 0\.1.* 0\.3 and"):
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
