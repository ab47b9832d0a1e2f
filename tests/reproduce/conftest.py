import json
import zipfile

import numpy as np
import pandas as pd
import pytest

from uvdro._cli import main
from uvdro.datasets._police import _COLUMNS


@pytest.fixture
def reproduce(capsys, tmp_path, monkeypatch):
    """Runs `uvdro reproduce --quick --json` in an empty folder, and returns its result."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("UVDRO_DATA", raising=False)

    def run(*arguments):
        status = main(["reproduce", *map(str, arguments), "--quick", "--json"])
        out, err = capsys.readouterr()
        assert status == 0, err
        return json.loads(out, parse_constant=pytest.fail)

    return run


@pytest.fixture
def simulated_stops(tmp_path):
    """A data folder of simulated stops, whose suspected crime gives the borough away."""
    rng = np.random.default_rng(0)
    stops = pd.DataFrame(rng.choice(["Y", "N"], (1500, len(_COLUMNS))), columns=_COLUMNS)
    stops["arstmade"] = stops["cs_objcs"].where(rng.random(1500) < 0.7, stops["arstmade"])
    stops["city"] = rng.choice(["MANHATTAN", "BROOKLYN", "QUEENS"], 1500)
    crimes = {"MANHATTAN": "LARCENY", "BROOKLYN": "BURGLARY", "QUEENS": "FRAUD"}
    stops["crimsusp"] = stops["city"].map(crimes)
    (tmp_path / "data/sqf").mkdir(parents=True)
    with zipfile.ZipFile(tmp_path / "data/sqf/sqf-2014-csv.zip", "w") as archive:
        archive.writestr("2014.csv", stops.to_csv(index=False))
    return tmp_path / "data"
