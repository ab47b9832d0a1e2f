import pickle
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from uvdro import RowDistances, pairwise_distances, robust_risk
from uvdro._solver.distances import duplicates

from .reference import distance_matrix

each_metric = pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan"])
each_layout = pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
each_width = pytest.mark.parametrize("width", [3, 130])  # wide rows go through BLAS


def points(n_rows, width, seed=0):
    """Half zeros, but no zero row."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, width))
    X[:, 1:] *= rng.random((n_rows, width - 1)) < 0.5
    return X


@each_metric
@each_layout
@each_width
def test_pairwise_distances_match_scipy(metric, layout, width, backend):
    X, Y = points(70, width), points(37, width, seed=1)
    for first, second in [(X, None), (X, Y), (Y, X), (X[:1], Y), (X, Y[:1])]:
        found = pairwise_distances(layout(first), second, metric=metric, backend=backend)
        assert_allclose(found, distance_matrix(first, second, metric), rtol=1e-11, atol=1e-15)


@each_metric
@each_layout
@each_width
def test_identical_rows_are_at_zero_and_the_matrix_is_symmetric(metric, layout, width, backend):
    rows = np.random.default_rng(0).integers(150, size=400)
    X = layout(points(150, width)[rows] + 100)
    D = pairwise_distances(X, metric=metric, backend=backend)
    assert_array_equal(D == 0, rows[:, None] == rows)
    assert_array_equal(D, D.T)
    across = pairwise_distances(X[:9], X, metric=metric, backend=backend)
    assert_array_equal(across == 0, rows[:9, None] == rows)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
@each_layout
@each_width
def test_near_duplicates_stay_accurate_far_from_the_origin(metric, layout, width, backend):
    X = 1e-4 * points(40, width) + np.repeat([[1e8], [-1e8]], 20, axis=0)
    found = pairwise_distances(layout(X), metric=metric, backend=backend)
    assert_allclose(found, distance_matrix(X, metric=metric), rtol=1e-11)


def test_cosine_keeps_small_angles():
    assert pairwise_distances([[1, 0], [1, 1e-9]], metric="cosine")[0, 1] == pytest.approx(
        5e-19, rel=1e-9, abs=0
    )


@each_layout
def test_cosine_puts_zero_rows_together_and_at_one_from_the_rest(layout):
    D = pairwise_distances(layout([[0.0, 0], [0, 0], [3, 4], [-3, -4]]), metric="cosine")
    assert_allclose(D, [[0, 0, 1, 1], [0, 0, 1, 1], [1, 1, 0, 2], [1, 1, 2, 0]], rtol=1e-15)


@each_metric
@each_layout
@pytest.mark.parametrize("scale", [1e-250, 1e250])
def test_squares_neither_overflow_nor_vanish(metric, layout, scale):
    X = points(9, 8)
    expected = pairwise_distances(X, metric=metric) * (1 if metric == "cosine" else scale)
    assert_allclose(pairwise_distances(layout(X * scale), metric=metric), expected, rtol=1e-12)


def test_sparse_input_need_not_be_canonical_and_is_left_alone():
    X = sparse.csr_matrix(([1.0, 2, 3, 0], [1, 0, 1, 0], [0, 3, 4]), shape=(2, 2))
    assert pairwise_distances(X, metric="manhattan")[0, 1] == 6
    assert X.indices.tolist() == [1, 0, 1, 0]


def lazy_and_dense(metric, layout=np.asarray, width=5):
    X = points(45, width)
    X[7] = X[3]
    if metric == "categorical":
        labels = np.array(list("abcab") * 9)
        return RowDistances(labels, metric=metric), 1.0 * (labels[:, None] != labels)
    if metric == "precomputed":
        table = np.random.default_rng(0).random((45, 45)) * (1 - np.eye(45))
        return RowDistances(table, metric=metric), table
    if metric == "mean_cosine":
        X /= 1.1 * np.linalg.norm(X, axis=1).max()
        return RowDistances(layout(X), metric=metric), (1 - X @ X.T) * (distance_matrix(X) > 0)
    return RowDistances(layout(X), metric=metric), distance_matrix(X, metric=metric)


FORMS = [("categorical",), ("precomputed",)] + [
    (metric, layout, width)
    for metric in ["euclidean", "cosine", "manhattan", "mean_cosine"]
    for layout in [np.asarray, sparse.csr_array]
    for width in [5, 130]
]


@pytest.mark.parametrize("form", FORMS, ids=lambda f: "-".join(map(str, f[::2])))
def test_row_distances_act_as_their_matrix(form, backend):
    rng = np.random.default_rng(1)
    rows, weights = rng.integers(45, size=60), rng.integers(3, size=60)
    lazy, dense = lazy_and_dense(*form)
    assert_allclose(lazy.toarray(backend=backend), dense, rtol=1e-11, atol=1e-15)
    assert lazy.mean(backend=backend) == pytest.approx(dense.mean(), rel=1e-12)

    lazy, dense = 2 * lazy[rows], 2 * dense[np.ix_(rows, rows)]
    assert_allclose(lazy.toarray(backend=backend), dense, rtol=1e-11, atol=1e-15)
    i, j = np.arange(-3, 4)[:, None], np.arange(60)
    assert_allclose(lazy.pairs(i, j, backend=backend), dense[i, j], rtol=1e-11, atol=1e-15)
    assert lazy.mean(weights, backend=backend) == pytest.approx(
        weights @ dense @ weights / weights.sum() ** 2, rel=1e-12
    )
    losses, problem = rng.random(60), {"alpha": 0.3, "lipschitz": 0.5 / dense.mean()}
    assert robust_risk(losses, lazy, **problem, backend=backend).value == pytest.approx(
        robust_risk(losses, dense, **problem, backend=backend).value, rel=2e-8
    )


def test_row_distances_combine_as_matrices_do():
    (A, a), (B, b), (C, c) = map(lazy_and_dense, ["euclidean", "categorical", "precomputed"])
    combined = pickle.loads(pickle.dumps(sum([np.float32(2) * A, B / 4, C * 3, 0 * A])))
    expected, mask = 2 * a + b / 4 + 3 * c, np.arange(45) % 3 == 0
    assert (len(combined), combined.shape) == (45, (45, 45))
    assert_allclose(combined.toarray(), expected)
    assert_allclose(combined[mask].toarray(), expected[np.ix_(mask, mask)])
    assert_allclose(combined[5:20][::-1].toarray(), expected[19:4:-1, 19:4:-1])
    assert combined.pairs([], []).shape == (0,)
    assert not (0 * A).toarray().any()


def test_extreme_factors_keep_zero_distances_at_zero():
    D = RowDistances([[0.0], [0.0]])
    assert not (D * 1e300 * 1e300).toarray().any()
    assert not (D / 1e-320).toarray().any()


@pytest.mark.parametrize(
    ("labels", "codes"),
    [
        ([1, "1", 1.0, None], [0, 1, 0, 2]),
        ([float("nan"), "a", float("nan")], [0, 1, 0]),
        (np.array([np.nan, 2, np.nan]), [0, 1, 0]),
    ],
)
def test_labels_are_compared_as_values(labels, codes):
    found = RowDistances(labels, metric="categorical").toarray()
    assert_array_equal(found, np.not_equal.outer(codes, codes))


@pytest.mark.parametrize("convert", [np.asarray, list])
def test_row_distances_do_not_pass_for_an_empty_array(convert):
    with pytest.raises(TypeError, match="RowDistances"):
        convert(RowDistances([[0.0], [1.0]]))


@pytest.mark.parametrize("index", [0, (0, 1), slice(0), [[0, 1]]])
def test_row_distances_explain_their_indexing(index):
    with pytest.raises(IndexError, match=r"pairs\(i, j\)"):
        RowDistances([[0.0], [1.0]])[index]


def test_row_distances_need_no_matrix():
    rng, n_rows = np.random.default_rng(0), 3000
    X, losses = rng.normal(size=(n_rows, 4)), rng.random(n_rows)
    tracemalloc.start()
    try:
        D = RowDistances(X) + RowDistances(X[:, 0] > 0, metric="categorical")
        risk = robust_risk(losses, D / D.mean(), alpha=0.2, lipschitz=10)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert risk.converged
    assert peak < 1000 * n_rows  # the matrix has 24,000 bytes a row


def test_a_million_rows_in_two_categories_are_a_small_problem():
    labels = np.arange(10**6) % 2
    D = RowDistances(labels, metric="categorical")
    assert robust_risk(1 + 2 * labels, D, alpha=0.2, lipschitz=1).value == pytest.approx(2.5)


@each_layout
def test_a_hash_collision_never_merges_different_rows(layout, monkeypatch):
    monkeypatch.setattr(duplicates, "_hash_rows", lambda X: np.zeros(X.shape[0], np.uint64))
    codes = duplicates.row_codes(layout([[1.0, 0], [0, 1], [1, 0], [2, 2]]))
    assert codes[0] == codes[2]
    assert sorted(codes[[0, 1, 3]]) == [0, 1, 2]
