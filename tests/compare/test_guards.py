"""Echoes of the outcome, and annotations on hard rows only, where the truth is known."""

import numpy as np
import pytest

from uvdro._held_out import Predictions
from uvdro._held_out.echoes import EchoTest, forecast_errors
from uvdro._held_out.selection import only_hard_rows, sampling_rates


def examine(plain, labels):
    return EchoTest(plain, labels, plain.values.reshape(len(labels), -1))


def quantity(rng, shift=0.0, n_rows=1000):
    """A tenth of the rows lie higher by `shift`."""
    score, is_rare = rng.normal(size=n_rows), rng.random(n_rows) < 0.1
    y = score + shift * is_rare + rng.normal(size=n_rows)
    return Predictions(y, score + shift / 10), is_rare.astype(int)


@pytest.mark.parametrize("noise", [0, 0.5, 1.5])
def test_an_echo_of_a_quantity_is_seldom_cleared_however_noisy(noise):
    rng, found = np.random.default_rng(0), []
    for _ in range(50):
        plain, _ = quantity(rng)
        echo = plain.y + noise * plain.y.std() * rng.normal(size=1000)
        labels = (echo > np.quantile(echo, 0.85)).astype(int)
        found.append([examine(plain, labels).may_be_echo(), examine(plain, labels).is_echo()])
    suspected, evident = np.sum(found, axis=0)
    assert suspected >= 48  # a test at 1%
    assert evident >= 48 or noise > 0.5


@pytest.mark.parametrize("shift", [0, 1.5, 4])
def test_a_real_group_that_moves_the_outcome_is_no_echo(shift):
    rng = np.random.default_rng(0)
    assert sum(examine(*quantity(rng, shift)).may_be_echo() for _ in range(20)) <= 1


def test_a_spurious_attribute_is_no_echo_though_it_mostly_equals_the_class():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=400)
    attribute, *noisy = y ^ (rng.random((51, 400)) < 0.1)
    chance = 0.2 + 0.5 * attribute + 0.1 * rng.random(400)
    plain = Predictions(y, np.column_stack([1 - chance, chance]), np.arange(2))
    assert not examine(plain, attribute).may_be_echo()
    assert examine(plain, y).is_echo()
    assert sum(examine(plain, echo).is_echo() for echo in noisy) >= 48


def test_notes_echo_when_they_forecast_the_error():
    rng = np.random.default_rng(0)
    (plain, _), vectors = quantity(rng), rng.normal(size=(1000, 30))
    assert not forecast_errors(plain, vectors)
    assert not forecast_errors(plain, vectors + plain.values[:, None])
    assert forecast_errors(plain, vectors + 0.1 * plain.y[:, None])
    copies = np.repeat(np.arange(40), 10)
    assert not forecast_errors(plain.take(copies), vectors[copies])


@pytest.mark.parametrize("n_annotated", [20, 200, 800])
def test_only_the_hardest_rows_are_told_from_those_drawn_by_their_loss(n_annotated):
    rng = np.random.default_rng(0)
    plain, _ = quantity(rng)
    assert only_hard_rows(plain, plain.losses >= np.sort(plain.losses)[-n_annotated])
    for arrivals in rng.exponential(size=(50, 1000)) / sampling_rates(plain.losses):
        assert not only_hard_rows(plain, arrivals < np.sort(arrivals)[n_annotated])
