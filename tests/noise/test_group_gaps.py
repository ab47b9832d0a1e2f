import json

import numpy as np
import pandas as pd
import pytest
from fairlearn.metrics import MetricFrame
from scipy import stats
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


def test_two_values_in_tiny_groups_are_not_certain():
    gaps = group_gaps([2, 2, 5, 5], ["a", "a", 1, 1], random_state=np.random.RandomState(0))
    assert (gaps.largest_gap, gaps.interval[0], gaps.largest_pair) == (3, 0, ("a", 1))
    assert json.loads(json.dumps(gaps.to_dict()))["largest_gap"] == 3
    assert gaps.to_frame()["gap"].abs().tolist() == [3]


def test_losses_must_be_finite_and_rows_with_no_group_are_left_out():
    with pytest.raises(ValueError, match="losses must be finite"):
        group_gaps([1, np.nan, 2, 3], [0, 0, 1, 1])
    gaps = group_gaps(pd.Series([9, 1, 2, 3, 5]), pd.Series([1, 1, 0, 0, np.nan], [4, 3, 2, 1, 0]))
    assert gaps.means == {0: 1.5, 1: 4}
    assert "1 row with none" in gaps.notes[0]


@pytest.mark.parametrize("size", [20, 27, 40])
@pytest.mark.parametrize("rate", [0.01, 0.1, 0.5])
def test_false_alarms_with_a_small_group_and_zero_one_errors(size, rate):
    """Sum over every count of errors in the small group, so that nothing is left to chance."""
    groups, large = np.repeat([0, 1], [2000, size]), np.arange(2000) < 2000 * rate
    results = [group_gaps(np.r_[large, np.arange(size) < k], groups) for k in range(size + 1)]
    alarms = [result.interval[0] > 0 for result in results]
    assert stats.binom.pmf(range(size + 1), size, rate) @ alarms <= 0.05
    assert alarms[-1]


def test_false_alarms_with_a_small_group_and_rare_large_losses():
    rng, groups = np.random.default_rng(0), np.repeat([0, 1], [400, 20])
    draws = (rng.random((200, 420)) < 0.1) * 3 + rng.exponential(0.1, (200, 420))
    results = [group_gaps(losses, groups, n_resamples=99, random_state=rng) for losses in draws]
    assert np.mean([result.interval[0] > 0 for result in results]) <= 0.06


def test_large_groups_keep_their_power_and_small_ones_are_named():
    groups, errors = np.repeat(["a", "b"], 2000), np.arange(4000) % 10 == 0
    gaps = group_gaps(errors, groups)
    assert gaps.interval[1] == pytest.approx(1.96 * np.sqrt(2 * 0.09 / 2000), rel=0.03)
    assert group_gaps(5 + 100 * errors, groups).interval[1] == pytest.approx(100 * gaps.interval[1])
    assert not gaps.small_groups
    groups[:20] = "c"
    assert "Too small to judge: 'c'." in str(group_gaps(errors, groups))


@pytest.mark.parametrize("binary", [False, True])
def test_weights_give_the_survey_interval_whatever_their_scale(binary):
    rng, groups = np.random.default_rng(0), np.repeat([0, 1], 3000)
    losses = rng.normal(groups / 4) if not binary else 1.0 * (rng.random(6000) < 0.3)
    weights = rng.exponential(1 + (losses > 0)) * (rng.random(6000) < 0.9)
    means, variances = [], []
    for w, x in zip(weights.reshape(2, -1), losses.reshape(2, -1), strict=True):
        means.append(np.average(x, weights=w))
        variances.append(np.sum((w * (x - means[-1])) ** 2) / w.sum() ** 2)
    losses[weights == 0] = np.nan
    gap = group_gaps(losses, groups, sample_weight=1e9 * weights, random_state=0).pairwise[0, 1]
    assert gap.value == pytest.approx(means[1] - means[0])
    assert (gap.high - gap.low) / 2 == pytest.approx(1.96 * np.sqrt(sum(variances)), rel=0.08)
