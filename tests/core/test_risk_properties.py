from dataclasses import dataclass, replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from uvdro import pairwise_distances, robust_risk

from .reference import assert_certified

SLACK = 1 + 2e-8  # each value is within 1e-8 of the truth


@dataclass(frozen=True)
class Problem:
    losses: np.ndarray
    distances: np.ndarray
    alpha: float
    lipschitz: float

    def solve(self, **options):
        return robust_risk(**vars(self), **options)

    def value(self, **changes):
        return replace(self, **changes).solve().value

    def take(self, rows):
        return replace(self, losses=self.losses[rows], distances=self.distances[np.ix_(rows, rows)])


@st.composite
def problems(draw):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    n_rows, decimals = draw(st.integers(1, 40)), st.sampled_from([8, 0])  # 0 makes ties
    points = rng.normal(size=(n_rows, draw(st.integers(1, 4)))).round(draw(decimals))
    metric = draw(st.sampled_from(["euclidean", "cosine", "manhattan"]))
    return Problem(
        losses=rng.exponential(size=n_rows).round(draw(decimals)),
        distances=pairwise_distances(points, metric=metric),
        alpha=draw(st.floats(0.01, 1)),
        lipschitz=draw(st.floats(0.01, 30) | st.sampled_from([0, np.inf])),
    )


generators = st.integers(0, 2**32).map(np.random.default_rng)


@given(problems())
def test_both_bounds_can_be_recomputed(problem):
    assert_certified(problem.solve(), **vars(problem))


@given(problems())
def test_the_risk_lies_between_the_mean_and_the_maximum(problem):
    assert problem.losses.mean() / SLACK <= problem.value() <= problem.losses.max() * SLACK


@given(problems(), st.floats(0.1, 1))
def test_the_risk_rises_with_lipschitz_and_falls_with_alpha(problem, factor):
    value = problem.value()
    assert problem.value(lipschitz=problem.lipschitz * factor) <= value * SLACK
    assert problem.value(alpha=problem.alpha * factor) >= value / SLACK


@given(problems(), generators, st.floats(0, 1))
def test_the_risk_is_convex(problem, rng, part):
    other = rng.exponential(size=len(problem.losses))
    chord = part * problem.value() + (1 - part) * problem.value(losses=other)
    assert problem.value(losses=part * problem.losses + (1 - part) * other) <= chord * SLACK


@given(problems())
def test_the_risk_is_positively_homogeneous(problem):
    value = problem.value()
    for scale in [1e-12, 1e-3, 1e12]:
        scaled = replace(problem, losses=scale * problem.losses)
        risk = scaled.solve()
        assert risk.value / scale == pytest.approx(value, rel=2e-8)
        assert_certified(risk, **vars(scaled))


@given(problems(), generators)
def test_row_order_does_not_matter(problem, rng):
    shuffled = problem.take(rng.permutation(len(problem.losses)))
    assert shuffled.value() == pytest.approx(problem.value(), rel=2e-8)


@given(problems(), generators)
def test_integer_weights_equal_repeated_rows(problem, rng):
    counts = rng.integers(4, size=len(problem.losses))
    counts[0] += 1
    weighted = problem.solve(sample_weight=counts)
    assert_certified(weighted, sample_weight=counts, **vars(problem))
    repeated = problem.take(np.repeat(np.arange(len(counts)), counts))
    assert weighted.value == pytest.approx(repeated.value(), rel=2e-8)


@given(problems(), generators, st.sampled_from([1, 1e-3]))
def test_the_weights_are_a_subgradient(problem, rng, step):
    risk = problem.solve()
    change = step * (rng.exponential(size=len(problem.losses)) - problem.losses)
    tangent = risk.value + np.mean(risk.weights * change)
    assert problem.value(losses=problem.losses + change) >= tangent - 2e-8 * risk.value


@given(problems())
def test_numba_agrees_with_cpp(problem):
    risk = problem.solve(backend="numba")
    assert_certified(risk, **vars(problem))
    assert risk.value == pytest.approx(problem.solve(backend="cpp").value, rel=2e-8)
