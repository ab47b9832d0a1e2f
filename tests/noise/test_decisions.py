import json

import numpy as np
import pandas as pd
import pytest
from fairlearn import metrics
from scipy import stats
from sklearn.metrics import precision_score

from uvdro.noise import decision_gaps

RNG = np.random.default_rng(0)
GROUPS = RNG.choice(list("abc"), 900)
SCORES = RNG.beta(2 + (GROUPS == "a"), 3)
Y = (RNG.random(900) < SCORES).astype(int)
PEERS = {
    "selection_rate": metrics.selection_rate,
    "false_positive_rate": metrics.false_positive_rate,
    "false_negative_rate": metrics.false_negative_rate,
    "precision": precision_score,
}


@pytest.mark.parametrize("weights", [None, RNG.exponential(size=900) * (RNG.random(900) < 0.9)])
def test_values_agree_with_fairlearn(weights):
    found = decision_gaps(Y, SCORES, GROUPS, sample_weight=weights)
    shared = {
        "y_true": Y,
        "sensitive_features": GROUPS,
        "sample_params": {"sample_weight": weights},
    }
    frames = {
        name: metrics.MetricFrame(metrics=peer, y_pred=1 * (SCORES >= 0.5), **shared)
        for name, peer in PEERS.items()
    }
    frames["calibration"] = metrics.MetricFrame(
        metrics=lambda y, p, sample_weight=None: (
            np.average(y, weights=sample_weight) / np.average(p, weights=sample_weight)
        ),
        y_pred=SCORES,
        **shared,
    )
    for name, frame in frames.items():
        rates = frame.by_group
        assert [rate.value for rate in found.by_group[name].values()] == pytest.approx(list(rates))
        assert found.largest_difference[name].value == pytest.approx(frame.difference())
        assert found.smallest_ratio[name].value == pytest.approx(frame.ratio())
        assert found.differences[name]["a", "c"].value == pytest.approx(rates["c"] - rates["a"])
        assert found.ratios[name]["a", "c"].value == pytest.approx(rates["c"] / rates["a"])


def test_a_groups_interval_is_the_exact_binomial_one():
    rate = decision_gaps(Y, SCORES, GROUPS).by_group["selection_rate"]["b"]
    chosen = SCORES[GROUPS == "b"] >= 0.5
    exact = stats.binomtest(chosen.sum(), len(chosen)).proportion_ci(0.95 ** (1 / 3))
    assert rate[1:] == pytest.approx(tuple(exact))


@pytest.mark.parametrize("weighted", [False, True])
def test_alike_groups_are_covered_all_at_once(weighted):
    rng, groups = np.random.default_rng(1), np.repeat(range(6), [600, 300, 100, 40, 20, 20])
    alarms = []
    for _ in range(100):
        scores = rng.beta(1, 3, len(groups))
        y = rng.random(len(groups)) < scores
        weights = rng.lognormal(0, 0.7, len(groups)) if weighted else None
        found = decision_gaps(y, scores, groups, sample_weight=weights)
        by_difference = [gap.low > 0 for gap in found.largest_difference.values()]
        assert by_difference == [ratio.high < 1 for ratio in found.smallest_ratio.values()]
        alarms.append(by_difference)
    assert np.mean(alarms, axis=0).max() <= 0.06


def test_every_form_of_the_same_decisions_agrees():
    words, chosen = np.array(["refused", "granted"]), SCORES >= 0.5
    expected = decision_gaps(Y, chosen, GROUPS)
    assert "calibration" not in expected.by_group
    for found in (
        decision_gaps(words[Y], words[1 * chosen], GROUPS, pos_label="granted"),
        decision_gaps(pd.Series(words[Y]), chosen, GROUPS, pos_label="granted"),
        decision_gaps(Y + 1, chosen + 1, GROUPS),
        decision_gaps(1 - Y, 1 - chosen, GROUPS, pos_label=0),
        decision_gaps(Y, 800 * SCORES, GROUPS, threshold=400),
    ):
        assert found.ratios == expected.ratios


def test_a_rate_with_nothing_to_count_is_undefined(ax):
    found = decision_gaps(Y, np.where(GROUPS == "b", 0, SCORES), GROUPS)
    assert np.isnan(found.by_group["precision"]["b"]).all()
    assert found.small_groups["precision"] == ("b",)
    assert found.largest_difference["precision"].value == abs(
        found.differences["precision"]["a", "c"].value
    )
    assert found.smallest_ratio["selection_rate"][:2] == (0, 0)
    assert "undefined" in str(found)
    assert len(json.loads(found.to_json())["pairs"]) == len(found.to_frame("pairs")) == 15
    assert "b (small)" in [t.get_text() for t in found.plot("precision", ax=ax).get_yticklabels()]
    assert np.isnan(decision_gaps(Y, 0 * Y, GROUPS).smallest_ratio["precision"].value)


@pytest.mark.parametrize(
    ("y", "predictions", "message"),
    [
        (Y, 800 * SCORES, "Pass threshold"),
        (Y, np.where(Y, "yes", "no"), "but the classes of y are"),
        (Y, 1 - SCORES, "predicts the opposite"),
        (np.arange(900) % 3 == 0, SCORES[1:], "899 rows"),
        (GROUPS, SCORES, "pos_label"),
        (Y, np.nan * SCORES, "missing in every row"),
    ],
)
def test_bad_input(y, predictions, message):
    with pytest.raises(ValueError, match=message):
        decision_gaps(y, predictions, GROUPS)
