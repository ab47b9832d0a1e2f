import json

import numpy as np
import pandas as pd
import pytest

from uvdro._cli import main
from uvdro.datasets import make_medical, simulate_notes


class Command:
    """Runs `uvdro` in this process. A line is split at spaces; further arguments are kept whole."""

    def __init__(self, capsys):
        self._capsys = capsys

    def run(self, line, *more):
        try:
            status = main([*line.split(), *map(str, more)])
        except SystemExit as stop:
            status = stop.code
        return status, *self._capsys.readouterr()

    def text(self, line, *more):
        status, out, err = self.run(line, *more)
        assert status == 0, err
        return " ".join(out.split())

    def json(self, line, *more):
        status, out, err = self.run(line, *more, "--json")
        assert status == 0, err
        return json.loads(out, parse_constant=pytest.fail)

    def error(self, line, *more):
        status, _, err = self.run(line, *more)
        assert status == 2
        assert err.startswith("uvdro: error: ")
        assert err.count("\n") == 1
        return err


@pytest.fixture
def uvdro(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Command(capsys)


@pytest.fixture
def patients(tmp_path):
    """The medical simulation as a spreadsheet, saved as data.csv."""
    X, y, c = make_medical(200, q=0.1, random_state=0)
    rng = np.random.default_rng(0)
    phrases = {1: ["an honest report", "a true account"], -1: ["a false story", "a cover-up"]}
    frame = pd.DataFrame(
        {
            "id": [f"p{i}" for i in range(200)],
            "report": X[:, 0].round(2),
            "test": X[:, 1].round(2),
            "smoker": rng.choice(["yes", "no"], 200),
            "city": rng.choice(["Hull", "York", "None"], 200),
            "severity": y.round(2),
            "note": [notes[0] for notes in simulate_notes(c, phrases=phrases, random_state=0)],
        }
    )
    frame.to_csv(tmp_path / "data.csv", index=False)
    frame.attrs["honest"] = tuple(c == 1)
    return frame
