"""Worker processes: a Dask cluster's, and joblib's own."""

import signal
import sys
from functools import partial

import joblib
import numpy as np
import pytest

import uvdro
from uvdro._utils.parallel import run_jobs
from uvdro.datasets import make_medical

X, y, c = make_medical(300, q=0.15, random_state=0)


def compare():
    found = uvdro.compare(X, y, c < 0, cv=6, baselines=[], n_jobs=-1, random_state=0)
    return found.to_frame("methods").worst_group_loss.to_numpy()


def search():
    grids = {"l2_grid": [0], "lipschitz_grid": [1, 3]}
    model = uvdro.UVDRORegressorCV(**grids, cv=6, n_jobs=-1)
    return model.fit(X, y, c < 0).cv_results_["mean_test_score"]


@pytest.mark.filterwarnings("ignore:The best value in lipschitz_grid")
def test_a_dask_cluster_gives_the_same_results_and_gets_the_table_once(dask_client):
    def watch(dask_worker, mark):
        """Count the messages to this worker that hold `mark`, whatever sent them."""
        from distributed.comm import tcp

        read, dask_worker.n_tables = tcp.from_frames, 0

        async def counted(frames, *args, **kwargs):
            dask_worker.n_tables += b"".join(frames).count(mark)
            return await read(frames, *args, **kwargs)

        tcp.from_frames = counted

    def take_count(dask_worker):
        count, dask_worker.n_tables = dask_worker.n_tables, 0
        return count

    dask_client.run(watch, mark=X.tobytes())
    for work in (compare, search):
        with joblib.parallel_config("sequential"):
            expected = work()
        with joblib.parallel_config("dask"):
            np.testing.assert_allclose(work(), expected)
        assert list(dask_client.run(take_count).values()) == [1, 1]


@pytest.mark.skipif(sys.platform == "win32", reason="it has no signal masks")
def test_workers_are_deaf_to_ctrl_c_from_their_start_but_the_caller_is_not():
    from joblib.externals.loky import get_reusable_executor

    get_reusable_executor().shutdown()  # another test may have started some
    blocked = partial(signal.pthread_sigmask, signal.SIG_BLOCK, ())
    assert all(signal.SIGINT in mask for mask in run_jobs([blocked] * 2, n_jobs=2))
    assert signal.SIGINT not in blocked()
