import csv
import errno
import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from uvdro._io.tables.write import escape_formula, unescape_formula, write_csv
from uvdro._utils.atomic import write_atomically


@pytest.mark.parametrize("fault", [OSError(errno.ENOSPC, "No space left"), KeyboardInterrupt()])
def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path, monkeypatch, fault):
    def fail(_):
        raise fault

    path = tmp_path / "model.json"
    path.write_text("old")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(type(fault)):
        write_atomically(path, "new")
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


def test_a_link_and_the_permissions_survive(tmp_path):
    path, link = tmp_path / "model.json", tmp_path / "latest.json"
    path.write_text("old")
    path.chmod(0o600)
    link.symlink_to(path)
    write_atomically(link, "new")
    assert (link.is_symlink(), path.read_text()) == (True, "new")
    assert path.stat().st_mode & 0o777 == 0o600


def test_formulas_become_text_and_numbers_stay_numbers(tmp_path):
    write_csv(tmp_path / "out.csv", {"=h": ["=1+1", "@SUM(A1)", "-2+3", " +x", -2.5, "-", "a=b"]})
    with (tmp_path / "out.csv").open(newline="") as stream:
        cells = [row[0] for row in csv.reader(stream)]
    assert cells == ["'=h", "'=1+1", "'@SUM(A1)", "'-2+3", "' +x", "-2.5", "-", "a=b"]


@given(st.text(alphabet="'=+-@\t 1a", max_size=5))
def test_escaping_can_be_undone(cell):
    assert unescape_formula(escape_formula(cell)) == cell
