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
