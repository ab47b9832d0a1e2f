import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data_home():
    """The folder of real data sets."""
    folder = os.environ.get("UVDRO_DATA")
    if not folder:
        pytest.skip("set UVDRO_DATA to a folder of the public data sets")
    return Path(folder)


@pytest.fixture(params=["cpp", "numba"])
def backend(request):
    return request.param


@pytest.fixture
def dask_client():
    """Two worker processes, which listen on the loopback address only."""
    distributed = pytest.importorskip("distributed")
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            processes=True,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},  # its health checks: any port
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client
