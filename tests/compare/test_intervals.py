"""The statistics behind the verdict, on losses whose truth is known."""

import numpy as np
import pytest
from scipy import stats

from uvdro._compare.grounds import Partition, weigh_grounds
from uvdro._compare.intervals import GroupMeans
from uvdro._held_out import Predictions, echoes


def with_losses(losses):
    return Predictions(np.sqrt(losses), np.zeros(len(losses)))


def test_one_group_gets_students_interval_on_the_log_scale():
    losses = np.random.default_rng(0).exponential(size=40)
    ((mean, low, high),) = GroupMeans(np.zeros(40, int), np.ones(40)).intervals(losses)
    student = stats.ttest_1samp(losses, 0).confidence_interval()
    assert mean == pytest.approx(losses.mean())
    assert mean * np.log([low / mean, high / mean]) == pytest.approx(np.subtract(student, mean))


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
        partition = Partition("groups", ["usual", "rare"], np.where(is_labelled, is_rare, -1))
        plain, robust = with_losses(losses), with_losses(np.log1p(losses))
        grounds = weigh_grounds(partition, plain, robust, by_class=False, is_test=False)
        usual, rare = GroupMeans(grounds.partition.codes, grounds.weights).intervals(losses)
        estimates.append([usual.value, rare.value, grounds.shares[1]])
        assert losses[is_labelled & ~is_rare].mean() > 1.5
        assert not grounds.doubt
    assert np.mean(estimates, axis=0) == pytest.approx([1, 3, 0.1], rel=0.04)


@pytest.mark.parametrize(
    ("sizes", "judged", "remark"),
    [
        ([50, 50, 6, 5], {"a": 50, "b": 50, "(small groups)": 11}, "judged together"),
        ([50, 50, 1, 2], {"a": 50, "b": 50}, "not judged: 'c', 'd'"),
    ],
)
def test_small_groups_are_pooled_or_named(sizes, judged, remark):
    partition = Partition("groups", list("abcd"), np.repeat(np.arange(4), sizes))
    plain = with_losses(np.ones(sum(sizes)))
    grounds = weigh_grounds(partition, plain, plain, by_class=False, is_test=False)
    assert dict(zip(grounds.partition.names, grounds.partition.sizes, strict=True)) == judged
    assert remark in grounds.remarks[-1]


def test_a_spurious_attribute_is_no_echo_though_it_mostly_equals_the_class():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=400)
    attribute, *noisy = y ^ (rng.random((51, 400)) < 0.1)
    chance = 0.2 + 0.5 * attribute + 0.1 * rng.random(400)
    plain = Predictions(y, np.column_stack([1 - chance, chance]), np.arange(2))
    assert not echoes.echoes_outcome(plain, attribute)
    assert echoes.echoes_outcome(plain, y)
    assert sum(echoes.echoes_outcome(plain, echo) for echo in noisy) >= 49  # a test at 0.1%
