"""The search's kernel against a count of every group, row by row."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from uvdro import _core
from uvdro._solver.backend import resolve_backend

LEVELS, WORDS = 4, 3


def problem(seed, n_rows, n_columns):
    rng = np.random.default_rng(seed)
    bins = rng.integers(LEVELS, size=(n_rows, n_columns)) + LEVELS * np.arange(n_columns)
    has_word, base = rng.random((n_rows, WORDS)) < 0.4, LEVELS * n_columns
    starts, terms = np.append(0, has_word.sum(axis=1).cumsum()), base + np.nonzero(has_word)[1]
    tallies = rng.integers(
        [1, 0, -3, -3], [2, 3, 4, 4], size=(n_rows, 4)
    )  # small, so that some tie
    runs = [
        (LEVELS * j + first, LEVELS * j + stop, j)
        for j in range(n_columns)
        for stop in range(LEVELS + 1)
        for first in range(stop)
    ]
    runs += [(base + k, base + k + 1, n_columns + k) for k in range(WORDS - 1)]  # one is unused
    parents = [np.flatnonzero(rng.random(n_rows) < share) for share in (1, 0.6, 0.3, 0)]
    return bins.astype(np.int32), starts, terms.astype(np.int32), tallies, np.array(runs), parents


def brute_force(bins, starts, terms, tallies, runs, parent, limits):
    least, most, total, skew = limits
    found = []
    for c, (first, stop, family) in enumerate(runs):
        own = ([*bins[i], *terms[starts[i] : starts[i + 1]]] for i in parent)
        inside = parent[[any(first <= b < stop for b in row) for row in own]]
        count, variance, hardness, lean = tallies[inside].sum(axis=0).tolist()
        if least <= count <= most and count < len(parent) and 0 < variance < total:
            gain = hardness**2 + min(lean**2, 4 * hardness**2) if hardness > 0 else -(hardness**2)
            if (u := skew * hardness / np.sqrt(variance * count)) > 0.01 and hardness > 0:
                gain *= 2 * ((1 + u) * np.log(1 + u) - u) / u**2
            found.append((-gain / (variance * (1 - variance / total)), c, family))
    best = {}
    for cost, c, family in sorted(found):
        best.setdefault(family, (c, -cost))
    return list(best.values())


@pytest.mark.parametrize("name", ["cpp", "numba"])
@given(
    seed=st.integers(0, 2**31),
    n_rows=st.integers(1, 40),
    n_columns=st.integers(0, 3),
    sizes=st.tuples(st.integers(0, 5), st.integers(1, 40)),
    skew=st.sampled_from([-2.0, 0.0, 0.7, 5.0]),
    keep=st.integers(1, 7),
    n_threads=st.integers(1, 3),
)
def test_the_best_conditions_are_those_of_brute_force(
    name, seed, n_rows, n_columns, sizes, skew, keep, n_threads
):
    *data, parents = problem(seed, n_rows, n_columns)
    limits = (*sizes, int(data[3][:, 1].sum()), skew)
    kernels = resolve_backend(name, None).kernels
    chosen, scores = kernels.best_conditions(*data, parents, limits, keep, n_threads)
    for p, parent in enumerate(parents):
        expected = (brute_force(*data, parent, limits) + [(-1, -np.inf)] * keep)[:keep]
        assert_array_equal(chosen[p], [c for c, _ in expected])
        assert_allclose(scores[p], [score for _, score in expected], rtol=1e-9)


@pytest.mark.parametrize(
    ("place", "spoil"),
    [
        (1, lambda starts: starts[::-1]),
        (1, lambda starts: starts + 1),
        (3, lambda tallies: tallies[1:]),
        (4, lambda runs: -runs),
        (5, lambda parents: [parents[0] + 1]),
    ],
)
def test_arrays_that_point_outside_memory_are_refused(place, spoil):
    arguments = list(problem(0, 20, 2))
    arguments[place] = spoil(arguments[place])
    with pytest.raises(ValueError, match=r"must not fall|out of range|tallies|run of bins"):
        _core.best_conditions(*arguments, (1, 20, 100, 0.0), 2, 1)
