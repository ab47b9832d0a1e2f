import runpy
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest

HERE = Path(__file__).parent


@pytest.fixture(scope="session")
def record():
    """The functions that recorded the releases."""
    return SimpleNamespace(**runpy.run_path(str(HERE / "record.py")))


@pytest.fixture(autouse=True, params=sorted(path.parent.name for path in HERE.glob("*/names.json")))
def release(request, tmp_path, monkeypatch):
    """Work in a copy of the files that a release wrote."""
    monkeypatch.chdir(shutil.copytree(HERE / request.param, tmp_path / "release"))
