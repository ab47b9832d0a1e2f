"""The three regression data sets of Khani and Liang (2020), each with two groups."""

import re
from pathlib import Path
from typing import Any, Literal

from sklearn.utils import Bunch

from uvdro._utils.messages import warn
from uvdro._utils.validation import check_choice
from uvdro.datasets._files import DataFolder, DataHome, RemoteFile, import_pandas

_UCI = "https://archive.ics.uci.edu/ml/machine-learning-databases"

COMMUNITIES = RemoteFile(
    "communities/communities.data",
    f"{_UCI}/communities/communities.data",
    "sha256:09e0b5c07eae24c1efab19b2edee05e160e7f5743b6f31e31eec3d73624da2ea",
)
COMMUNITIES_NAMES = RemoteFile(
    "communities/communities.names", f"{_UCI}/communities/communities.names"
)
LAW_SCHOOL = RemoteFile(
    "law/lsac.sas7bdat",
    "https://github.com/jkomiyama/fairregresion/raw/master/dataset/law/lsac.sas7bdat",
)
STUDENTS = RemoteFile(
    "students/student-por.csv",
    f"{_UCI}/00320/student.zip",
    "sha256:a7594a11d7771c0efe1a740824e0e833da9c4cad07c39a9766a874575563fb3f",
    zipped=True,
)

_COMMUNITY_IDENTIFIERS = ["state", "county", "community", "communityname", "fold"]
_COMMUNITY_RACE_SHARES = ["racepctblack", "racePctWhite", "racePctAsian", "racePctHisp"]
_COMMUNITY_RACE_INCOMES = [f"{x}PerCap" for x in ("white", "black", "indian", "Asian", "Hisp")]

_LAW_EXTRACT = "law/lsac_20798.csv.gz"
_LAW_N_STUDENTS = 20_798
_LAW_SCORES = ["decile1b", "decile3", "lsat", "ugpa", "zfygpa"]
_LAW_CODES = ["cluster", "fam_inc", "fulltime"]
_LAW_COLUMNS = [*_LAW_SCORES, *_LAW_CODES, "bar1", "race", "gender", "zgpa"]
_LAW_GROUP_VALUES: dict[str, set[Any]] = {"race": set(range(1, 9)), "gender": {"female", "male"}}


def load_communities(*, data_home: DataHome = None) -> Bunch:
    """Load Communities and Crime (Redmond and Baveja, 2002; UCI Machine Learning Repository).

    Identifiers, nine columns about race and the 22 columns that are mostly missing are dropped.
    The one remaining gap is filled with its column's mean.

    Parameters
    ----------
    data_home : path-like, optional
        Folder to read. The default is ``UVDRO_DATA``, or else a cache filled by downloading.

    Returns
    -------
    Bunch
        ``data``, a DataFrame of shape (1994, 91); ``target``, the rate of violent crime; and
        ``group``, 1 where ``racePctWhite`` is at least 0.85, its median.
    """
    pd = import_pandas()
    folder = DataFolder(data_home)
    names = folder.read(COMMUNITIES_NAMES, _read_attribute_names)

    def read(path: Path) -> Bunch:
        table = pd.read_csv(path, header=None, na_values="?").set_axis(names, axis=1)
        target = table.pop("ViolentCrimesPerPop")
        group = (table["racePctWhite"].astype(float) >= 0.85).rename("mostly_white")
        dropped = _COMMUNITY_IDENTIFIERS + _COMMUNITY_RACE_SHARES + _COMMUNITY_RACE_INCOMES
        data = table.drop(columns=dropped).astype(float)
        data = data.loc[:, data.isna().mean() < 0.5]
        return _bunch(data.fillna(data.mean()), target, group)

    return folder.read(COMMUNITIES, read)


def load_law_school(*, group: Literal["race", "sex"] = "race", data_home: DataHome = None) -> Bunch:
    """Load the LSAC National Longitudinal Bar Passage Study (Wightman, 1998).

    The features are five scores, a column for each level of ``cluster``, ``fam_inc``,
    ``fulltime`` and ``bar1``, and whichever of race and sex is not the group.

    Parameters
    ----------
    group : {"race", "sex"}, default="race"
        Group 1 is the study's race codes 7 (white) and 8 (other), or men.
    data_home : path-like, optional
        Folder to read. The default is ``UVDRO_DATA``, or else a cache filled by downloading.

    Returns
    -------
    Bunch
        ``data``, a DataFrame of shape (20798, 21); ``target``, the standardised final grade
        average; and ``group``, 0 or 1.
    """
    check_choice(group, "group", ["race", "sex"])
    pd = import_pandas()
    folder = DataFolder(data_home)
    if folder.has(_LAW_EXTRACT):
        law = folder.read_local(_LAW_EXTRACT, lambda path: _encode_law(pd.read_csv(path), group))
    else:
        law = folder.read(LAW_SCHOOL, lambda path: _encode_law(_read_law_study(path), group))
    if len(law.data) != _LAW_N_STUDENTS:
        warn(
            f"The law school file in {folder.root / 'law'} gave {len(law.data)} students, not the "
            f"{_LAW_N_STUDENTS} of the published results, so figures will differ from those.",
            UserWarning,
        )
    return law


def load_students(*, data_home: DataHome = None) -> Bunch:
    """Load Student Performance in Portuguese (Cortez and Silva, 2008; UCI repository).

    A field with two levels becomes one 0/1 column, and a field with more gets a column a level.

    Parameters
    ----------
    data_home : path-like, optional
        Folder to read. The default is ``UVDRO_DATA``, or else a cache filled by downloading.

    Returns
    -------
    Bunch
        ``data``, a DataFrame of shape (649, 44) that includes the two earlier grades;
        ``target``, the final grade; and ``group``, 1 for female.
    """
    pd = import_pandas()

    def read(path: Path) -> Bunch:
        table = pd.read_csv(path, sep=";")
        target = table.pop("G3")
        group = (table.pop("sex") == "F").rename("female")
        fields = table.select_dtypes(exclude="number")
        levels = [
            pd.get_dummies(field, prefix=name, drop_first=field.nunique() == 2)
            for name, field in fields.items()
        ]
        return _bunch(pd.concat([table.select_dtypes("number"), *levels], axis=1), target, group)

    return DataFolder(data_home).read(STUDENTS, read)


def _bunch(data: Any, target: Any, group: Any) -> Bunch:
    if data.isna().any(axis=None) or target.isna().any():
        raise ValueError("some rows are incomplete")
    return Bunch(data=data.astype(float), target=target.astype(float), group=group.astype("int64"))


def _read_attribute_names(path: Path) -> list[str]:
    names = re.findall(r"^@attribute (\S+)", path.read_text(encoding="latin-1"), re.MULTILINE)
    if not names:
        raise ValueError("it has no @attribute lines")
    return names


def _read_law_study(path: Path) -> Any:
    """Reduce the publisher's SAS file to the students whose records are complete."""
    table = import_pandas().read_sas(path, format="sas7bdat", encoding="latin-1")
    complete = table.filter([*_LAW_COLUMNS, "age"]).replace("", None).dropna()
    return complete.loc[complete["ugpa"] > 0, _LAW_COLUMNS].reset_index(drop=True)


def _encode_law(table: Any, group: str) -> Bunch:
    pd = import_pandas()
    for column, known in _LAW_GROUP_VALUES.items():
        if unknown := set(table[column].tolist()) - known:  # each would silently join group 0
            raise ValueError(f"{column} holds {sorted(unknown, key=str)[:5]}")
    groups = {
        "race": table["race"].isin([7, 8]).rename("white"),
        "sex": (table["gender"] == "male").rename("male"),
    }
    chosen = groups.pop(group)
    levels = pd.get_dummies(table[_LAW_CODES].astype(int).astype(str).join(table["bar1"]))
    data = pd.concat([table[_LAW_SCORES], levels, *groups.values()], axis=1)
    return _bunch(data, table["zgpa"], chosen)
