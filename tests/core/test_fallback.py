"""The Numba kernels against the C++ ones, and under threads, forks and interrupts."""

import importlib
import os
import pkgutil
import signal
import subprocess
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from threadpoolctl import threadpool_limits

from uvdro import RowDistances, _core, pairwise_distances, robust_risk
from uvdro._solver.backend import Term, fallback
from uvdro._solver.backend.fallback.pricing import violated_edges
from uvdro._solver.backend.fallback.runtime import run_tasks

N = 1200  # more than one tile each way, and no multiple of a tile's sides
KINDS = [
    "euclidean",
    "sqeuclidean",
    "manhattan",
    "sparse euclidean",
    "sparse sqeuclidean",
    "sparse manhattan",
    "table",
    "labels",
    "all",
    "none",
]
each_kind = pytest.mark.parametrize("kind", KINDS)


def make_terms(kind, n=N):
    """Items repeat, and some nearly coincide."""
    if kind in ("all", "none"):
        return [make_terms(part, n)[0] for part in KINDS[:-2] if kind == "all"]
    rng, n_items = np.random.default_rng(KINDS.index(kind)), max(2, n // 2)
    if kind == "labels":
        return [Term(kind, rng.random(5), rng.integers(5, size=n), 0.7)]
    items = rng.random((n_items, n_items if kind == "table" else 7))
    if kind.startswith("sparse"):
        items *= rng.random(items.shape) < 0.4
    items[1] = items[0] * (1 + 1e-9)
    items = sparse.csr_array(items) if kind.startswith("sparse") else items
    return [Term(kind.split()[-1], items, rng.integers(n_items, size=n), 0.7)]


def matrix(kernels, terms, n=N, *, n_threads=2):
    out = np.empty((n, n))
    kernels.fill_distances(kernels.Distances(n, terms), 0, out, n_threads)
    return out


def small_risk(seed=0, n=300, **options):
    rng = np.random.default_rng(seed)
    distances = RowDistances(rng.normal(size=(n, 2)))
    return robust_risk(rng.exponential(size=n), distances, alpha=0.2, lipschitz=2, **options)


@each_kind
def test_distances_agree(kind):
    terms = make_terms(kind)
    distances, expected = fallback.Distances(N, terms), matrix(_core, terms)
    actual = matrix(fallback, terms)
    assert_allclose(actual, expected, rtol=1e-12)
    assert_array_equal(matrix(fallback, terms, n_threads=1), actual)

    part = np.empty((70, 1100))
    fallback.fill_distances(distances, 90, part, 2)
    assert_array_equal(part, actual[:70, 90:1190])

    # A scan mixes the two at the whim of the threads, so they must agree exactly.
    rows, columns = np.random.default_rng(0).integers(N, size=(2, 50_000))
    assert_array_equal(fallback.paired_distances(distances, rows, columns), actual[rows, columns])

    if kind not in ("table", "all"):
        assert_array_equal(actual, actual.T)
        shares = np.random.default_rng(0).dirichlet(np.ones(N))
        mean = fallback.mean_distance(distances, shares, 2)
        assert mean == pytest.approx(shares @ expected @ shares, rel=1e-12)
        assert mean == fallback.mean_distance(distances, shares, 1)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("n_others", [None, 45])
def test_wide_points_agree(metric, n_others):
    X = 1e6 + np.random.default_rng(0).normal(size=(130, 200))
    X[1], X[2] = X[0], X[0] + 1e-7
    Y = n_others and X[:n_others].copy()
    actual, expected = (
        pairwise_distances(X, Y, metric=metric, backend=name) for name in ("numba", "cpp")
    )
    assert_allclose(actual, expected, rtol=1e-12)


@each_kind
@pytest.mark.parametrize(("spread", "floor"), [(0, -np.inf), (5, 1e-13)])
def test_a_scan_finds_each_rows_worst_edges_whatever_the_threads(kind, spread, floor):
    terms = make_terms(kind)
    weights = spread * np.random.default_rng(1).random(N).round(2)
    excess = weights[:, None] - weights - matrix(fallback, terms)
    np.fill_diagonal(excess, -np.inf)
    edges = [violated_edges(fallback.Distances(N, terms), weights, floor, 3, k) for k in (1, 3)]
    assert_array_equal(*edges)
    worst = np.concatenate([np.sort(excess)[:, -3:], np.sort(excess.T)[:, -3:]])
    assert_array_equal(np.sort(excess[edges[0]]), np.sort(worst[worst >= floor]))


@pytest.mark.parametrize("kind", ["euclidean", "table", "all"])
@pytest.mark.parametrize(("n", "alpha"), [(1, 0.2), (2, 0.2), (200, 0.05), (200, 0.8), (200, 1)])
def test_projections_agree(kind, n, alpha):
    rng, terms = np.random.default_rng(2), make_terms(kind, n)
    shares, all_losses = rng.dirichlet(np.full(n, 5)), rng.exponential(size=(3, n))

    def warm_started_weights(kernels):
        projector = kernels.Projector(kernels.Distances(n, terms), shares, alpha)
        projector.seed(1024, 1)
        for losses, mu in zip(all_losses, [1, 0.01, 0.1], strict=True):
            weights = projector.project(losses, np.ones(n), mu, 0.0, 1)[0]
            while projector.scan(4, 1) > 0:
                weights = projector.project(losses, np.ones(n), mu, 0.0, 1)[0]
            yield weights

    assert_allclose(*(list(warm_started_weights(k)) for k in (fallback, _core)), atol=1e-9)


@pytest.mark.parametrize("eta", [None, 0.0, 0.5, 1.0, 9.0])
@pytest.mark.parametrize("alpha", [0.01, 0.6, 1.0])
@pytest.mark.parametrize(
    "residuals", [[1, 1, 0.2, -3], [0, 0, 0, 0], [-1, -2, -1, -1], [2, 1, 4, 3]]
)
def test_tail_risks_agree(residuals, alpha, eta):
    arguments = np.array(residuals, float), np.array([0.1, 0.2, 0.3, 0.4]), alpha, eta
    actual, expected = (np.hstack(k.tail_risk(*arguments)) for k in (fallback, _core))
    assert_allclose(actual, expected, rtol=1e-12)


def test_plan_sums_agree():
    rng, terms = np.random.default_rng(3), make_terms("table")
    plan = rng.random((N, N))

    def results(kernels):
        return kernels.plan_sums(kernels.Distances(N, terms), plan, 2)

    for actual, expected in zip(results(fallback), results(_core), strict=True):
        assert_allclose(actual, expected, rtol=1e-12, atol=1e-12 * np.abs(expected).max())


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_adagrad_steps_agree(dtype):
    n, rng = 600, np.random.default_rng(4)
    # Sixteenths make the slopes exact, since a first step has the sign of even a tiny one.
    distances = (rng.integers(16, size=(n, n)) / 16).astype(dtype)
    all_weights = rng.integers(48, size=(3, n)) / 16

    def results(kernels, n_threads):
        plan, squares = np.zeros((2, n, n), dtype)
        for weights in all_weights:
            sums = kernels.adagrad_step(distances, weights, 2, 0.1, 1e-10, plan, squares, n_threads)
        return *sums, plan, squares

    for actual, serial, expected in zip(
        results(fallback, 2), results(fallback, 1), results(_core, 2), strict=True
    ):
        assert_array_equal(actual, serial)
        assert_allclose(actual, expected, atol=100 * np.finfo(dtype).eps * np.abs(expected).max())


def test_no_input_layout_compiles_a_kernel_twice():
    points = np.random.default_rng(5).random((40, 3))
    frozen, long_indices = points.copy(), sparse.csr_array(points)
    frozen.flags.writeable = False
    long_indices.indices = long_indices.indices.astype(np.int64)
    long_indices.indptr = long_indices.indptr.astype(np.int64)
    for data in (points, frozen, points.astype("f4", "F"), sparse.csr_array(points), long_indices):
        for distances in (RowDistances(data), pairwise_distances(data, backend="numba")):
            robust_risk(frozen[:, 0], distances, alpha=1, lipschitz=1, backend="numba")
    counts = {
        name: len(function.signatures)
        for module in pkgutil.iter_modules(fallback.__path__, f"{fallback.__name__}.")
        for name, function in vars(importlib.import_module(module.name)).items()
        if hasattr(function, "signatures") and name != "_adagrad_rows"  # that has two precisions
    }
    assert max(counts.values()) == 1, counts


def test_memory_is_linear():
    small_risk(backend="numba")  # compiles
    n = 4000
    tracemalloc.start()
    try:
        assert small_risk(n=n, tol=1e-2, backend="numba", n_threads=2).converged
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < n * n  # an eighth of the matrix


def test_concurrent_solves_match_serial_ones():
    def weights(seed):
        return small_risk(seed, backend="numba", n_threads=2).weights

    with ThreadPoolExecutor(4) as pool:
        assert_array_equal(list(pool.map(weights, range(4))), [weights(k) for k in range(4)])


def test_threadpoolctl_limits_the_default_threads():
    with threadpool_limits(1):
        assert fallback.openmp_threads() == 1


@pytest.mark.parametrize("fails_in_caller", [True, False])
def test_a_failing_task_is_raised_and_leaves_no_thread(fails_in_caller):
    both_started, before = threading.Barrier(2, timeout=60), threading.active_count()

    def worker(task):
        both_started.wait()
        if (threading.current_thread() is threading.main_thread()) == fails_in_caller:
            raise MemoryError
        while True:  # only cancelling ends this
            yield

    with pytest.raises(MemoryError):
        run_tasks(range(2), 2, lambda: worker)
    assert threading.active_count() == before


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork and POSIX signals")
def test_a_forked_child_can_solve_and_ctrl_c_stops_a_long_solve():
    script = """if True:
        import os, signal, threading, numpy as np, uvdro
        signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
        def solve(n):
            points = np.random.default_rng(0).random((n, 8))
            distances = uvdro.RowDistances(points)
            return uvdro.robust_risk(
                points[:, 0], distances, alpha=0.2, lipschitz=9, backend="numba"
            ).value
        value = solve(300)
        if (child := os.fork()) == 0:
            os._exit(solve(300) != value)
        print(os.waitpid(child, 0)[1], flush=True)
        threading.Timer(1, os.kill, [os.getpid(), signal.SIGINT]).start()
        solve(400_000)  # would take hours
    """
    result = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, timeout=120
    )
    assert result.stdout.split() == ["0"], result.stderr
    assert result.returncode == -signal.SIGINT
    assert "robust_risk" in result.stderr  # the traceback of the interrupted solve
