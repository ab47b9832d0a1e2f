"""Downloads, against a server on loopback."""

import gc
import hashlib
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pooch
import pytest

from uvdro.datasets import _files, _police, _regression, load_police_stops, load_students

STUDENTS = b'sex;school;G1;G3\n"F";"GP";"3";11\n"M";"MS";"9";12\n'


class Publisher(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        server.n_requests += 1
        if server.fault == "stall":
            server.finished.wait()
            return
        self.send_response(404 if server.fault == "missing" else 200)
        self.send_header("Content-Length", str(len(server.content)))
        self.end_headers()
        self.wfile.write(server.content[:20] if server.fault == "cut" else server.content)

    def log_message(self, *_):
        pass


@pytest.fixture
def publisher(monkeypatch, tmp_path, zipped):
    """A server that stands in for the publishers, with `tmp_path` as the cache."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), Publisher)
    server.content, server.fault = zipped("student-por.csv", STUDENTS), None
    server.n_requests, server.finished = 0, threading.Event()
    thread = threading.Thread(target=server.serve_forever, args=(0.01,))
    thread.start()

    url = f"http://127.0.0.1:{server.server_port}"
    checksum = f"sha256:{hashlib.sha256(STUDENTS).hexdigest()}"
    students = replace(_regression.STUDENTS, url=f"{url}/student.zip", checksum=checksum)
    monkeypatch.setattr(_regression, "STUDENTS", students)
    monkeypatch.setattr(_police, "BASE_URL", url)
    monkeypatch.setattr(pooch, "os_cache", lambda _: tmp_path)
    monkeypatch.delenv("UVDRO_DATA", raising=False)
    yield server
    server.finished.set()
    server.shutdown()
    server.server_close()
    thread.join()
    gc.collect()  # so that a leaked socket warns in the test that leaked it


def files_in(folder):
    return [path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()]


def test_a_file_is_downloaded_once(publisher, tmp_path):
    for _ in range(2):
        assert load_students().target.tolist() == [11, 12]
    assert publisher.n_requests == 1
    assert files_in(tmp_path) == ["students/student-por.csv"]


def test_a_spoilt_file_in_the_cache_is_downloaded_again_and_never_used(publisher, tmp_path):
    load_students()
    (tmp_path / "students" / "student-por.csv").write_bytes(STUDENTS.replace(b"12", b"19"))
    publisher.fault = "missing"
    with pytest.raises(OSError, match="Could not download"):
        load_students()
    publisher.fault = None
    assert load_students().target.tolist() == [11, 12]


@pytest.mark.parametrize("fault", ["missing", "cut", "stall", "altered", "not a zip"])
def test_a_failed_download_leaves_nothing_and_says_what_to_do(
    publisher, tmp_path, monkeypatch, zipped, fault
):
    good = publisher.content
    wrong = {"altered": zipped("student-por.csv", STUDENTS + b"\n"), "not a zip": b"<html>"}
    publisher.fault, publisher.content = fault, wrong.get(fault, good)
    with monkeypatch.context() as patch:
        patch.setattr(_files, "TIMEOUT_SECONDS", 0.2 if fault == "stall" else 30)
        with pytest.raises(OSError, match=r"Could not download .*student\.zip") as caught:
            load_students()
    assert str(tmp_path / "students" / "student-por.csv") in str(caught.value)
    assert files_in(tmp_path) == []

    publisher.fault, publisher.content = None, good
    assert len(load_students().data) == 2


def test_a_file_without_a_checksum_must_parse_to_be_cached(publisher, tmp_path, zipped):
    publisher.content = b"<html>Sign in to continue</html>"
    with pytest.raises(OSError, match="Could not download"):
        load_police_stops()
    assert files_in(tmp_path) == []

    columns = _police._COLUMNS
    publisher.content = zipped("2014.csv", f"{','.join(columns)}\n{','.join('Y' * len(columns))}")
    assert load_police_stops().data.shape == (1, 27)
    assert files_in(tmp_path) == ["sqf/sqf-2014-csv.zip"]


def test_a_named_folder_is_never_downloaded_into(publisher, tmp_path, monkeypatch):
    monkeypatch.setenv("UVDRO_DATA", str(tmp_path / "variable"))
    with pytest.raises(FileNotFoundError, match=r"variable.students.student-por\.csv"):
        load_students()
    with pytest.raises(FileNotFoundError, match=r"argument.students.student-por\.csv"):
        load_students(data_home=tmp_path / "argument")
    assert publisher.n_requests == 0
