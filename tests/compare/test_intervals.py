"""The statistics behind the verdict, on losses whose truth is known."""

import numpy as np
import pytest
from scipy import stats

from uvdro._compare.decision import format_change
from uvdro._compare.judging import choose_groups
from uvdro._held_out import Predictions
from uvdro._inputs import read_rows
from uvdro._results import Estimate
from uvdro._results.means import GroupMeans


def with_losses(losses):
    return Predictions(np.sqrt(losses), np.zeros(len(losses)))


def judge(labels, plain, robust):
    rows = read_rows(np.zeros((len(labels), 1)), plain.y, groups=labels, task="regression")
    return choose_groups(rows, "groups", plain, robust)


def test_one_group_gets_students_interval_on_the_log_scale():
    """With Satterthwaite's degrees of freedom, which a long tail lowers."""
    losses = np.random.default_rng(0).exponential(size=40)
    ((mean, low, high),) = GroupMeans(np.zeros(40, int), np.ones(40)).estimates(losses)
    squares = (losses - losses.mean()) ** 2
    freedom = 2 * squares.sum() ** 2 / (squares @ squares)
    student = stats.t.interval(0.95, freedom, scale=stats.sem(losses))
    assert 5 < freedom < 20
    assert mean == pytest.approx(losses.mean())
    assert mean * np.log([low / mean, high / mean]) == pytest.approx(student)


def test_tied_groups_do_not_make_the_noisier_model_look_worse():
    rng, codes = np.random.default_rng(0), np.repeat(np.arange(8), 30)
    means = GroupMeans(codes, np.ones(240))
    changes = np.array(
        [means.worst_change(rng.chisquare(1, 240), np.ones(240)) for _ in range(400)]
    )
    assert np.median(changes[:, 0]) < -0.2  # the winner's curse: every true mean is 1
    assert np.mean(changes[:, 2] < 0) <= 0.025


@pytest.mark.parametrize("after", [(1.0, 1.5), (1.6, 1.6), (2.4, 1.0)])
def test_the_interval_covers_the_true_change_whichever_group_ends_worst(after):
    rng, codes = np.random.default_rng(0), np.repeat([0, 1], [300, 60])
    means, covered = GroupMeans(codes, np.ones(360)), 0
    for _ in range(300):
        shared, own = rng.exponential(size=(2, 360))
        losses = np.take([1.0, 2.0], codes) * shared, np.take(after, codes) * (shared + own) / 2
        _, low, high = means.worst_change(*losses)
        covered += low <= max(after) / 2 - 1 <= high
    assert covered >= 0.94 * 300


def test_pairing_finds_a_small_steady_gain():
    losses, codes = np.random.default_rng(0).exponential(size=400), np.arange(400) % 2
    losses[codes == 1] *= 3
    change = GroupMeans(codes, np.ones(400)).worst_change(losses, 0.97 * losses)
    assert change == pytest.approx([-0.03] * 3)


def test_rows_chosen_by_loss_are_weighted_back_to_all_rows():
    rng, estimates = np.random.default_rng(0), []
    for _ in range(20):
        is_rare = rng.random(20_000) < 0.1
        losses = rng.exponential(1 + 2 * is_rare)
        is_labelled = rng.random(len(losses)) < 0.1 * (losses / losses.mean() + 0.3)
        plain, robust = with_losses(losses), with_losses(np.log1p(losses))
        judged = judge(np.where(is_labelled, is_rare, np.nan), plain, robust)
        usual, rare = judged.means(by_group=True).estimates(losses)
        estimates.append([usual.value, rare.value, judged.groups.shares(judged.weights)[1]])
        assert losses[is_labelled & ~is_rare].mean() > 1.5
        assert "Only hard rows" not in judged.doubt
    assert np.mean(estimates, axis=0) == pytest.approx([1, 3, 0.1], rel=0.04)


@pytest.mark.parametrize(
    ("sizes", "judged", "remark"),
    [
        ([50, 50, 6, 5], {"a": 50, "b": 50, "(small groups)": 11}, "judged together"),
        ([50, 50, 1, 6], {"a": 50, "b": 50}, "not judged: 'd', and 1 label on under 5."),
    ],
)
def test_small_groups_are_pooled_or_named(sizes, judged, remark):
    plain = with_losses(np.ones(sum(sizes)))
    found = judge(np.repeat(list("abcd"), sizes), plain, plain)
    assert dict(zip(found.groups.names, found.groups.sizes, strict=True)) == judged
    assert remark in found.remarks[-1]


def test_the_interval_covers_when_a_cluster_shares_its_losses():
    rng, clusters = np.random.default_rng(0), np.repeat(np.arange(30), 20)
    codes, covered = np.zeros(600, int), np.zeros(2)
    for _ in range(300):
        before, after = rng.gamma(4, size=(2, 30))[:, clusters] * rng.exponential(size=(2, 600))
        for k, clusterings in enumerate([[], [np.arange(600), clusters]]):
            _, low, high = GroupMeans(codes, np.ones(600), clusterings).worst_change(before, after)
            covered[k] += low <= 0 <= high
    assert covered[0] < 0.8 * 300 < 0.93 * 300 <= covered[1]


def test_a_group_of_one_cluster_has_no_bound():
    losses, codes = np.random.default_rng(0).exponential(size=100), np.arange(100) // 50
    change = GroupMeans(codes, np.ones(100), [codes]).worst_change(losses, losses / 2)
    assert format_change(change) == "-50% [-100%, no bound]"


@pytest.mark.parametrize(
    ("high", "text"), [(-0.003, "-0.3%"), (-0.0004, "-0.04%"), (0.0049, "+0.5%"), (-0.006, "-1%")]
)
def test_a_bound_near_zero_keeps_its_sign(high, text):
    assert format_change(Estimate(-0.1, -0.19, high)) == f"-10% [-19%, {text}]"


def test_one_huge_loss_does_not_make_its_own_change_certain():
    before = np.append(np.random.default_rng(0).exponential(size=99), 3600)
    after = before * np.append(np.full(99, 1.1), 0.96)
    change = GroupMeans(np.zeros(100, int), np.ones(100)).worst_change(before, after)
    assert change.value < -0.03
    assert change.high > 0.1
