import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linear_sum_assignment
from scipy.stats import wasserstein_distance

from uvdro.theory import estimate_excess_risk_bound
from uvdro.theory._transport import wasserstein

LIMITS = {"best_risk": 2.0, "max_loss": 5.0, "lipschitz": 3.0}


def same(values):
    return values


def bound(c, annotations, f=same, g=same, **options):
    return estimate_excess_risk_bound(c, annotations, f=f, g=g, **(LIMITS | options))


@pytest.mark.parametrize("scale", [1e-12, 1.0, 1e12])
@pytest.mark.parametrize("size", [2, 150])
def test_w1_survives_integer_costs_at_any_scale(scale, size):
    costs = scale * (1 + 1e-6 * np.random.default_rng(0).random((size, size)))
    ones = np.ones(size, dtype=np.int64)
    expected = costs[linear_sum_assignment(costs)].mean()
    assert wasserstein(costs, ones, ones) == pytest.approx(expected, rel=1e-12, abs=0)


def test_the_parts_match_a_direct_calculation():
    rng = np.random.default_rng(0)
    cells, c = np.arange(90) % 3, rng.normal(size=90).round(1)
    annotations = 2 * c + rng.normal(size=90)
    result = bound(
        c, annotations, lambda c: 2 * c, lambda a: a / 2, cells=cells, normalize_distances=False
    )
    a_f = np.mean([wasserstein_distance(annotations[k::3], 2 * c[k::3]) for k in range(3)])
    assert (result.k_f, result.k_g, result.a_f, result.a_g) == pytest.approx((2, 1, a_f, a_f / 2))
    assert result.value == pytest.approx(2 * (2 - 1) + 3 * 5 * 1.5 * a_f)
    assert result.paired_share == 0


def test_without_cells_the_paired_distance_stands_in_from_above():
    c, swapped = [True, False, True, False], [False, True, True, False]
    paired, pooled = bound(c, swapped), bound(c, swapped, cells=np.zeros((4, 2)))
    assert (paired.a_f, paired.paired_share) == pytest.approx((0.5 / 0.5, 1))
    assert pooled.value == 0


def test_a_change_of_units_costs_nothing_once_distances_are_normalised():
    c = np.linspace(0, 1, 20)
    assert bound(c, 100 * c, lambda c: 100 * c, lambda a: a / 100).value == pytest.approx(
        0, abs=1e-9
    )


def test_constant_annotations_cannot_give_a_negative_bound():
    result = bound([0.0, 1.0], [0.0, 0.0], np.zeros_like, np.zeros_like, max_loss=0.1)
    assert (result.k_f, result.k_g, result.a_f) == (1, 1, 0)
    assert result.value == pytest.approx(3 * 0.1 * result.a_g)
    assert result.a_g == pytest.approx(1)


def test_a_map_that_splits_equal_values_has_no_constant():
    result = bound([0.0, 1.0], [0.0, 0.0], np.zeros_like, lambda a: [0.0, 1.0])
    assert result.k_g == result.value == np.inf


def test_replicate_notes_compare_with_one_note_a_row():
    c = pd.Categorical(["wet", "dry", "wet", "dry"])
    notes = [["rain", "rain"], ["sun", "sun"], ["rain", "rain"], ["rain", "rain"]]
    result = bound(
        c,
        notes,
        lambda c: [{"wet": "rain", "dry": "sun"}[value] for value in c],
        lambda notes: ["wet" if row[0] == "rain" else "dry" for row in notes],
    )
    # One row in four is wrong; the mean distances are 1/2 for c and 3/8 for the notes.
    assert (result.k_f, result.k_g, result.a_f, result.a_g) == pytest.approx((4 / 3, 1, 2 / 3, 0.5))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lipschitz": np.inf}, "lipschitz must be a finite"),
        ({"max_loss": -1}, "max_loss"),
        ({"f": {0: 1}}, "f must be a function"),
        ({"g": lambda a: a[:1]}, r"c and g\(annotations\) cannot be compared"),
        ({"f": lambda c: ["a", "b"]}, r"annotations and f\(c\) cannot be compared"),
        ({"cells": [0]}, "cells has shape"),
        ({"cells": [0, np.nan]}, "cells has missing"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        bound([0.0, 1.0], [0.0, 1.0], **options)
