import gzip

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from uvdro import datasets
from uvdro.datasets import _police, _regression


@pytest.fixture
def put(tmp_path):
    def write(path, content):
        (tmp_path / path).parent.mkdir(exist_ok=True)
        (tmp_path / path).write_bytes(content)

    return write


def idx(values):
    header = np.array([0x800 + values.ndim, *values.shape], dtype=">u4")
    return gzip.compress(header.tobytes() + values.astype(np.uint8).tobytes(), mtime=0)


def test_mnist_prefers_the_full_training_files(tmp_path, put):
    put("mnist/mnist_5k.csv.gz", gzip.compress(b"255," * 784 + b"7\n"))
    X, y = datasets.load_mnist(data_home=tmp_path)
    assert (X.tolist(), y.tolist()) == ([[1.0] * 784], [7])

    images = np.random.default_rng(0).integers(256, size=(3, 28, 28))
    put("mnist/train-images-idx3-ubyte.gz", idx(images))
    put("mnist/train-labels-idx1-ubyte.gz", idx(np.array([4, 0, 9])))
    with pytest.warns(UserWarning, match="not the publisher's file"):
        X, y = datasets.load_mnist(data_home=tmp_path)
    assert_array_equal(X, images.reshape(3, 784) / 255)
    assert y.tolist() == [4, 0, 9]


@pytest.mark.parametrize(
    "content", [b"", b"<html>", idx(np.ones(900)), idx(np.ones((1, 28, 28)))[:-9]]
)
def test_a_damaged_file_is_named(tmp_path, put, content):
    put("mnist/t10k-images-idx3-ubyte.gz", content)
    with pytest.raises(ValueError, match=r"t10k-images-idx3-ubyte\.gz is damaged"):
        datasets.load_mnist("test", data_home=tmp_path)


def test_police_flags_are_read_in_both_codings(tmp_path, put, zipped):
    table = pd.DataFrame({name: ["Y", "N", "1", " "] for name in reversed(_police._COLUMNS)})
    table["city"] = ["BRONX", " ", "QUEENS ", "BRONX"]
    table["crimsusp"] = ["NA", "ROBBERY, 1°", " ", "FEL"]
    text = table.to_csv(lineterminator="\r\n") + "," * table.shape[1]  # with an empty last row
    put("sqf/sqf-2014-csv.zip", zipped("2014.csv", text))
    stops = datasets.load_police_stops(data_home=tmp_path)
    assert stops.data.sum(axis=1).tolist() == [27, 0, 27, 0]
    assert stops.borough.tolist() == ["BRONX", "", "QUEENS", "BRONX"]
    assert stops.suspected_crime.tolist() == ["NA", "ROBBERY, 1°", "", "FEL"]
    assert datasets.load_police_stops(all_flags=True, data_home=tmp_path).data.shape == (4, 33)

    table.loc[0, "cs_bulge"] = "T"
    put("sqf/sqf-2014-csv.zip", zipped("2014.csv", table.to_csv()))
    with pytest.raises(ValueError, match=r"cs_bulge holds \['T'\]"):
        datasets.load_police_stops(data_home=tmp_path)


def test_the_law_study_is_reduced_to_complete_records(tmp_path, put, monkeypatch):
    # Nothing in Python writes the SAS format, so the parsed table stands in for the file.
    numbers = ["decile1b", "decile3", "zfygpa", "cluster", "fam_inc", "fulltime", "age"]
    study = pd.DataFrame(dict.fromkeys(numbers, 1.0), index=range(5)).assign(
        lsat=[30, 31, np.nan, 33, 34],
        ugpa=[3, 3, 3, 0, 3],
        gender=["male", "female", "male", "male", ""],
        race=[3.0, 7, 7, 7, 7],
        bar1="P",
        zgpa=np.arange(5.0),
        unused=np.nan,
    )
    monkeypatch.setattr(pd, "read_sas", lambda *_, **__: study)
    put("law/lsac.sas7bdat", b"")
    with pytest.warns(UserWarning, match="gave 2 students"):
        law = datasets.load_law_school(data_home=tmp_path)
    assert law.target.tolist() == law.group.tolist() == [0, 1]
    assert law.data["male"].tolist() == [1, 0]


@pytest.mark.parametrize(
    ("column", "cell", "cause"),
    [
        ("gender", " male", r"gender holds \[' male'\]"),
        ("race", "white", "race holds"),
        ("race", None, r"race holds \[nan\]"),
        ("lsat", "#DIV/0!", "#DIV/0!"),
        ("zgpa", None, "incomplete"),
    ],
)
def test_a_stray_cell_in_the_law_file_is_named(tmp_path, put, column, cell, cause):
    student = dict.fromkeys(_regression._LAW_COLUMNS, 1) | {"gender": "male"}
    table = pd.DataFrame([student, student | {column: cell}])
    put("law/lsac_20798.csv.gz", gzip.compress(table.to_csv().encode()))
    with pytest.raises(ValueError, match=rf"lsac_20798\.csv\.gz is damaged.*{cause}"):
        datasets.load_law_school(data_home=tmp_path)


@pytest.mark.real_data
@pytest.mark.parametrize("load", [datasets.load_communities, datasets.load_students])
def test_a_file_that_was_cut_short_is_reported(data_home, tmp_path, put, load):
    for path in [*data_home.glob("communities/*"), *data_home.glob("students/*")]:
        lines = path.read_bytes().splitlines(keepends=True)
        kept = lines if path.suffix == ".names" else lines[:-1]
        put(path.relative_to(data_home), b"".join(kept))
    with pytest.warns(UserWarning, match="not the publisher's file"):
        assert len(load(data_home=tmp_path).data) == len(load(data_home=data_home).data) - 1


@pytest.mark.real_data
def test_a_word_among_the_communities_numbers_is_named(data_home, tmp_path, put):
    names, data = (f"communities/communities.{suffix}" for suffix in ("names", "data"))
    put(names, (data_home / names).read_bytes())
    put(data, (data_home / data).read_bytes().replace(b",0.19,", b",many,", 1))
    with pytest.raises(ValueError, match=r"communities\.data is damaged.*'many'"):
        datasets.load_communities(data_home=tmp_path)


@pytest.mark.parametrize(
    ("load", "name"),
    [
        (datasets.load_mnist, "subset"),
        (datasets.load_police_stops, "year"),
        (datasets.load_law_school, "group"),
    ],
)
def test_bad_choices_are_named(tmp_path, load, name):
    with pytest.raises(ValueError, match=rf"{name} .*'all'"):
        load(data_home=tmp_path, **{name: "all"})


@pytest.mark.real_data
def test_real_mnist(data_home):
    X, y = datasets.load_mnist("test", data_home=data_home)
    assert (X.shape, X.min(), X.max()) == ((10_000, 784), 0, 1)
    assert y[:5].tolist() == [7, 2, 1, 0, 4]
    X, y = datasets.load_mnist(data_home=data_home)
    assert X.shape[1] == 784
    assert np.bincount(y).min() >= 500


@pytest.mark.real_data
def test_real_police_stops(data_home):
    stops = datasets.load_police_stops(data_home=data_home)
    assert stops.data.shape == (45_787, 27)
    arrests = stops.target.groupby(stops.borough).agg(["size", "sum"])
    assert arrests.loc[["BROOKLYN", "MANHATTAN"]].to_numpy().tolist() == [
        [13368, 1511],
        [7261, 2033],
    ]
    # Reading only Y as true would leave a quarter of the stops without any flag.
    assert (stops.data.sum(axis=1) == 0).mean() < 0.1
    split = datasets.make_location_shift(stops.data, stops.target, stops.borough, target_share=0.6)
    assert (split.c_train.sum(), len(split.y_test)) == (1200, 2 * (1511 - 600))


@pytest.mark.real_data
def test_an_earlier_year_of_police_stops(data_home, tmp_path, put, zipped):
    excerpt = data_home / "sqf" / "2006-excerpt.csv.gz"
    if not excerpt.exists():
        pytest.skip("the folder has no excerpt of 2006")
    put("sqf/sqf-2006-csv.zip", zipped("2006.csv", gzip.decompress(excerpt.read_bytes())))
    assert datasets.load_police_stops(year=2006, data_home=tmp_path).data.shape == (1999, 27)


@pytest.mark.real_data
@pytest.mark.parametrize(
    ("load", "options", "shape", "published"),
    [
        (datasets.load_communities, {}, (1994, 91), [0.50, 1.10, 0.96, 5.62]),
        (datasets.load_law_school, {"group": "race"}, (20798, 21), [0.86, 0.87, 0.01, 2.24]),
        (datasets.load_law_school, {"group": "sex"}, (20798, 21), [0.56, 0.005, 0.04, 0.42]),
        (datasets.load_students, {}, (649, 44), [0.59, 0.26, 0.12, 1.40]),
    ],
)
def test_group_differences_match_khani_and_liang(data_home, load, options, shape, published):
    bunch = load(data_home=data_home, **options)
    X, y = ((v - v.mean()) / v.std(ddof=0) for v in (bunch.data, bunch.target))
    g = bunch.group == 1
    assert X.shape == shape
    measured = [
        g.mean(),
        abs(y[g].mean() - y[~g].mean()),
        abs(y[g].var(ddof=0) - y[~g].var(ddof=0)),
        np.linalg.norm(X[g].mean() - X[~g].mean()),
    ]
    assert_allclose(measured, published, rtol=0.015, atol=0.005)
