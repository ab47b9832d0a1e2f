"""Instruction sets, threads, forks and signals."""

import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from threadpoolctl import threadpool_info, threadpool_limits

import uvdro
from uvdro import RiskSolver, RowDistances, UVDRORegressor, _core
from uvdro._solver.backend import limit_blas, resolve_backend, selection, threads

from .reference import assert_certified, distance_matrix, medical

PROBLEM = {"alpha": 0.2, "lipschitz": 1}
needs_openmp = pytest.mark.skipif(not _core.openmp_threads(), reason="built without OpenMP")


def run_every_kernel(n_threads=None):
    """Results by name, at a size that leaves a remainder in every tile and vector."""
    X, y, c = medical(203)
    options, results = {"n_threads": n_threads, "backend": "cpp"}, {}
    for metric in ["euclidean", "cosine", "manhattan"]:
        for layout in [np.asarray, sparse.csr_array]:
            D = RowDistances(layout(np.hstack([X, np.maximum(X, 0)])), metric=metric)
            results[metric, layout, "matrix"] = D.toarray(**options)
            results[metric, layout, "mean"] = D.mean(**options)
    D = RowDistances(X) + RowDistances(c, metric="categorical")
    objective = uvdro.dual_objective(y**2, distance_matrix(X) / 1000, D, **PROBLEM, **options)
    results["objective"], results["gradient"] = objective.value, objective.grad_plan
    risk = uvdro.robust_risk(y**2, D, tol=1e-11, **PROBLEM, **options)
    assert_certified(risk, y**2, D.toarray(), **PROBLEM)
    results["risk"] = risk.value
    results["fit"] = UVDRORegressor(tol=1e-11, **options).fit(X, y, c).objective_
    for dtype in ["float64", "float32"]:
        model = UVDRORegressor(solver="adagrad", max_iter=5, tol=0.9, **options)
        results[dtype] = model.fit(X.astype(dtype), y, c).history_["objective"][:-1]
    return results


@pytest.fixture
def restored_target():
    before = _core.current_target()
    yield
    _core.use_target(before)
    selection._extension.cache_clear()


@pytest.mark.usefixtures("restored_target")
@pytest.mark.parametrize("target", _core.supported_targets())
def test_each_instruction_set_agrees_with_the_default(target):
    expected = run_every_kernel()
    _core.use_target(target)
    assert _core.current_target() == target
    for name, found in run_every_kernel().items():
        rtol = 1e-5 if name == "float32" else 1e-10
        assert_allclose(found, expected[name], rtol=rtol, atol=1e-15, err_msg=str(name))


@pytest.mark.usefixtures("restored_target")
def test_the_environment_chooses_the_instruction_set(monkeypatch, capsys):
    for target in _core.supported_targets():
        monkeypatch.setenv("UVDRO_SIMD", target)
        selection._extension.cache_clear()
        uvdro.show_config()
        assert ["simd", target] in map(str.split, capsys.readouterr().out.splitlines())

    monkeypatch.setenv("UVDRO_SIMD", "mmx")
    selection._extension.cache_clear()
    with pytest.raises(ValueError, match=r"UVDRO_SIMD must be one of.*'baseline'"):
        uvdro.pairwise_distances([[0]])


@pytest.fixture
def many_cores(monkeypatch):
    monkeypatch.setattr(threads, "_usable_cpus", lambda: 8)


@needs_openmp
@pytest.mark.usefixtures("many_cores")
@pytest.mark.parametrize("n_threads", [2, 3])
def test_no_bit_depends_on_the_thread_count(n_threads):
    expected = run_every_kernel(1)
    for name, found in run_every_kernel(n_threads).items():
        assert_array_equal(found, expected[name], err_msg=str(name))


@needs_openmp
@pytest.mark.usefixtures("many_cores")
def test_the_thread_count_follows_threadpoolctl_unless_it_is_given():
    for limit in [1, 3]:
        with threadpool_limits(limit, user_api="openmp"):
            counts = [resolve_backend("cpp", asked).n_threads for asked in [None, -1, 2, 10**6]]
        assert counts == [limit, limit, 2, 8]


def blas_threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def test_blas_is_limited_never_raised_and_restored():
    threads._blas.cache_clear()  # other tests may have loaded another BLAS
    with threadpool_limits(2, user_api="blas"):
        before = blas_threads()
        with limit_blas(1):
            UVDRORegressor().fit(*medical())
            assert blas_threads() <= {1}
        assert blas_threads() == before
        with limit_blas(8):
            assert blas_threads() == before


def test_blas_is_restored_when_the_first_thread_in_is_not_the_last_out():
    before, first, second = blas_threads(), limit_blas(1), limit_blas(1)
    with ThreadPoolExecutor(1) as one, ThreadPoolExecutor(1) as other:
        one.submit(first.__enter__).result()
        other.submit(second.__enter__).result()
        one.submit(first.__exit__, None, None, None).result()
        other.submit(second.__exit__, None, None, None).result()
        assert blas_threads() == before


def test_concurrent_fits_equal_serial_ones(backend):
    def fit(seed):
        return UVDRORegressor(backend=backend).fit(*medical(200, seed)).coef_

    before = blas_threads()
    with ThreadPoolExecutor(4) as pool:
        assert_array_equal(list(pool.map(fit, range(8))), list(map(fit, range(8))))
    assert blas_threads() == before


def test_threads_can_share_a_solver():
    D, all_losses = distance_matrix(medical()[0]), np.random.default_rng(0).random((8, 120))
    with ThreadPoolExecutor(4) as pool:
        risks = list(pool.map(RiskSolver(D, **PROBLEM).solve, all_losses))
    for risk, losses in zip(risks, all_losses, strict=True):
        assert_certified(risk, losses, D, **PROBLEM)


FORK = """
import os, signal, sys
import uvdro
from uvdro.datasets import make_medical

X, y, c = make_medical(400, random_state=0)
solver = uvdro.RiskSolver(uvdro.RowDistances(X), alpha=0.2, lipschitz=1, n_threads=2)
def work():
    return uvdro.UVDRORegressor(n_threads=2).fit(X, y, c).objective_, solver.solve(y**2).converged

expected = work()
if os.fork() == 0:
    signal.alarm(120)  # a child that hangs must not outlive the test
    os._exit(work() != expected)
sys.exit(os.wait()[1] != 0)
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_child_forked_after_a_fit_can_fit():
    subprocess.run([sys.executable, "-c", FORK], check=True)


def seconds_to_stop(job, after=0.3):
    """Interrupt `job` as Ctrl-C does. Times are CPU times, so a busy machine changes nothing."""
    previous = signal.signal(signal.SIGPROF, signal.default_int_handler)
    start = time.process_time()
    try:
        signal.setitimer(signal.ITIMER_PROF, after)
        with pytest.raises(KeyboardInterrupt):
            job()
        return time.process_time() - start - after
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, previous)


LONG_JOBS = {
    "mean": lambda X, y, c: RowDistances(X).mean(),
    "risk": lambda X, y, c: uvdro.robust_risk(y**2, RowDistances(X), **PROBLEM),
    "fit": lambda X, y, c: UVDRORegressor(normalize_distances=False).fit(X, y, c),
    "adagrad": lambda X, y, c: UVDRORegressor(solver="adagrad", max_iter=10**6).fit(
        X[:200], y[:200], c[:200]
    ),
}


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs interval timers")
@pytest.mark.filterwarnings("ignore:This fit compares all pairs")
@pytest.mark.parametrize("name", LONG_JOBS)
def test_ctrl_c_stops_a_long_job_within_a_second(name):
    data = medical(150_000)
    with threadpool_limits(1):
        assert seconds_to_stop(lambda: LONG_JOBS[name](*data)) < 1


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs interval timers")
def test_an_interrupted_solver_can_go_on():
    D, rng = distance_matrix(medical(400)[0]), np.random.default_rng(0)
    solver = RiskSolver(D, **PROBLEM)
    for _ in range(3):
        seconds_to_stop(lambda: [solver.solve(rng.random(400)) for _ in range(10**4)], after=0.1)
        losses = rng.random(400)
        assert_certified(solver.solve(losses), losses, D, **PROBLEM)
