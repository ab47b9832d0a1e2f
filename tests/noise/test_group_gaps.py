import json

import numpy as np
import pandas as pd
import pytest
from fairlearn.metrics import MetricFrame
from sklearn.metrics import mean_squared_error

from uvdro.noise import group_gaps


def test_point_estimates_agree_with_fairlearn():
    rng = np.random.default_rng(0)
    y, predictions = rng.normal(size=(2, 600))
    groups = pd.DataFrame(
        {"sex": rng.choice(["f", "m"], 600), "site": rng.choice(list("abc"), 600)}
    )
    for labels in (groups["site"], groups):
        frame = MetricFrame(
            metrics=mean_squared_error, y_true=y, y_pred=predictions, sensitive_features=labels
        )
        gaps = group_gaps((y - predictions) ** 2, labels)
        assert gaps.means == pytest.approx(frame.by_group.to_dict())
        assert gaps.largest_gap == pytest.approx(frame.difference())
        for (first, second), gap in gaps.pairwise.items():
            assert gap.value == pytest.approx(frame.by_group[second] - frame.by_group[first])


@pytest.mark.parametrize("spread", [0, 1])
def test_twenty_groups_are_covered(spread):
    rng, groups = np.random.default_rng(0), np.repeat(range(20), 50)
    means = np.linspace(0, spread, 20)[groups]
    results = [
        group_gaps(rng.normal(means), groups, n_resamples=99, random_state=rng) for _ in range(300)
    ]
    assert np.mean([r.interval[0] <= spread <= r.interval[1] for r in results]) >= 0.92
    every_pair = [
        all(gap.low <= spread * (k - j) / 19 <= gap.high for (j, k), gap in r.pairwise.items())
        for r in results
    ]
    assert 0.92 <= np.mean(every_pair) <= 0.98


def test_two_large_groups_get_the_normal_interval():
    rng, groups = np.random.default_rng(0), np.repeat([False, True], [3000, 1000])
    gaps = group_gaps(rng.normal(groups, 1 + groups), groups, n_resamples=4000, random_state=0)
    margin = 1.96 * np.sqrt(1 / 3000 + 4 / 1000)
    assert np.ptp(gaps.interval) / 2 == pytest.approx(margin, rel=0.06)
    assert gaps.largest_pair == (False, True)


def test_a_small_group_without_errors_is_not_certain():
    losses = np.r_[np.arange(1000) % 10 == 0, np.zeros(8)]
    assert group_gaps(losses, [0] * 1000 + [1] * 8, random_state=0).interval[0] == 0


def test_constant_losses_and_mixed_labels():
    gaps = group_gaps([2, 2, 5, 5], ["1", "1", 1, 1], random_state=np.random.RandomState(0))
    assert (gaps.largest_gap, gaps.interval, gaps.largest_pair) == (3, (3, 3), ("1", 1))
    assert json.loads(json.dumps(gaps.to_dict()))["largest_gap"] == 3
    assert gaps.to_frame()["gap_low"].tolist() == [3]
    assert "3 [3, 3]" in str(gaps)


def test_bad_input():
    with pytest.raises(ValueError, match="losses has 1 missing"):
        group_gaps([1, np.nan, 2, 3], [0, 0, 1, 1])
    with pytest.raises(ValueError, match="missing label"):
        group_gaps([1, 1, 2, 3], np.array([0, 0, np.nan, np.nan]))
    with pytest.raises(ValueError, match="index of groups differs"):
        group_gaps(pd.Series([1, 2, 3, 4]), pd.Series([0, 0, 1, 1], index=[3, 2, 1, 0]))
