import numpy as np
import pytest
from sklearn import metrics

from uvdro._held_out import Predictions
from uvdro._inputs import Groups


def chances_of(p):
    return np.column_stack([1 - p, p])


def test_measures_are_scikit_learns_under_weights():
    rng = np.random.default_rng(0)
    p, weights = rng.random((2, 200))
    y = np.where(rng.random(200) < p, "yes", "no")
    found = Predictions(y, chances_of(p), np.array(["no", "yes"]), weights)
    assert found.average_loss == pytest.approx(metrics.log_loss(y, p, sample_weight=weights))
    assert found.metric("roc_auc") == pytest.approx(
        metrics.roc_auc_score(y, p, sample_weight=weights)
    )


@pytest.mark.parametrize("bias", [0, 0.2])
def test_calibration_error_is_the_gap_between_stated_and_true_chances(bias):
    rng = np.random.default_rng(0)
    p = rng.uniform(0.1, 0.7, 50_000)
    found = Predictions(rng.random(len(p)) < p, chances_of(p + bias), np.array([False, True]))
    assert found.metric("calibration_error") == pytest.approx(bias, abs=0.01)


def test_rows_without_a_group_or_a_weight_are_not_the_worst_group():
    found = Predictions(
        np.zeros(5), np.array([9.0, 1, 3, 2, 8]), weights=np.array([1.0, 3, 1, 1, 0])
    )
    assert found.worst_group_loss(Groups.read([None, 0, 0, 1, 2])) == 4
