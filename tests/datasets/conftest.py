import io
import zipfile

import pytest
import requests


@pytest.fixture(autouse=True)
def loopback_only(monkeypatch):
    """Fail a test that would reach a publisher."""
    get = requests.get

    def guarded(url, **options):
        assert url.startswith("http://127.0.0.1:")
        return get(url, **options)

    monkeypatch.setattr(requests, "get", guarded)
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture
def zipped():
    def archive(name, content):
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w") as opened:
            opened.writestr(name, content)
        return buffer.getvalue()

    return archive
