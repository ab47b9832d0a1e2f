"""The New York City Police Department's Stop, Question and Frisk records."""

import io
from pathlib import Path
from typing import Any

from sklearn.utils import Bunch

from uvdro._utils.messages import InputError
from uvdro.datasets._files import DataFolder, DataHome, RemoteFile, import_pandas, read_member

BASE_URL = (
    "https://www1.nyc.gov/assets/nypd/downloads/zip/analysis_and_planning/stop-question-frisk"
)

_OBSERVATIONS = {
    "cs": "objcs descr casng lkout cloth drgtr furtv vcrim bulge",  # reasons for the stop
    "ac": "rept inves proxm evasv assoc cgdir incid time stsnd",  # additional circumstances
    "rf": "vcrim othsw attir vcact rfcmp verbl knowl furt bulg",  # reasons for a frisk
}
_FLAGS = [f"{kind}_{name}" for kind, names in _OBSERVATIONS.items() for name in names.split()]
_FURTHER_FLAGS = ["cs_other", "ac_other", "sb_hdobj", "sb_outln", "sb_admis", "sb_other"]
_TEXT = {"borough": "city", "suspected_crime": "crimsusp", "sex": "sex", "race": "race"}
_COLUMNS = ["arstmade", *_FLAGS, *_FURTHER_FLAGS, *_TEXT.values()]
# One file can mix two codings: Y and N, or 1 and a blank.
_FLAG_VALUES = {"Y": 1, "1": 1, "N": 0, "0": 0, "": 0}


def load_police_stops(
    *, year: int = 2014, all_flags: bool = False, data_home: DataHome = None
) -> Bunch:
    """Load a year of police stops, as published by the New York City Police Department.

    Parameters
    ----------
    year : int, default=2014
        From 2003 to 2014.
    all_flags : bool, default=False
        By default the features are the 27 named reasons for the stop or frisk and circumstances.
        True adds the two "other" flags and the four grounds for a search, which leak the label.
    data_home : path-like, optional
        Folder to read. The default is ``UVDRO_DATA``, or else a cache filled by downloading.

    Returns
    -------
    Bunch
        ``data``, a DataFrame of 0/1 flags; ``target``, a Series that is 1 for an arrest; and the
        Series of strings ``borough``, ``suspected_crime`` (free text), ``sex`` and ``race``, in
        which a missing value is empty.
    """
    if year not in range(2003, 2015):
        raise InputError(f"year is {year!r}, but the records in this form run from 2003 to 2014.")
    name = f"sqf-{int(year)}-csv.zip"
    stops = DataFolder(data_home).read(RemoteFile(f"sqf/{name}", f"{BASE_URL}/{name}"), _read_stops)
    return Bunch(
        data=stops[_FLAGS + _FURTHER_FLAGS if all_flags else _FLAGS].astype(float),
        target=stops["arstmade"],
        **{key: stops[column] for key, column in _TEXT.items()},
    )


def _read_stops(path: Path) -> Any:
    stops = import_pandas().read_csv(
        io.BytesIO(read_member(path, ".csv")),
        usecols=lambda column: column.strip().lower() in _COLUMNS,
        dtype=str,
        na_filter=False,
        encoding_errors="replace",
    )
    stops = stops.rename(columns=lambda column: column.strip().lower())
    if "crimsusp" not in stops:
        stops["crimsusp"] = ""
    stops = stops[_COLUMNS].apply(lambda column: column.str.strip())
    stops = stops[(stops != "").any(axis=1)].reset_index(drop=True)  # an empty row is no stop
    for column in ["arstmade", *_FLAGS, *_FURTHER_FLAGS]:
        if unknown := set(stops[column].unique()) - _FLAG_VALUES.keys():
            raise ValueError(f"the flag {column} holds {sorted(unknown)[:5]}")
        stops[column] = stops[column].map(_FLAG_VALUES).astype("int64")
    return stops
