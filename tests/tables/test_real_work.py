"""Tables as real work leaves them. Each gives the right result, or a refusal with the cause."""

import io
import json
import re
import zipfile
from decimal import Decimal
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest
from lightgbm import LGBMRegressor
from sklearn.linear_model import Ridge

from uvdro._io.features import KINDS, encode_features
from uvdro._io.features.outcomes import read_target
from uvdro._io.table_model import TableModel
from uvdro._io.tables import read_table, table_from_frame
from uvdro._io.tables.dates import read_dates
from uvdro._io.tables.roles import ID_LIKE, decide_role

pytestmark = pytest.mark.filterwarnings("ignore:Filled|Skipped|Read it|'.*' has values")
N = 120


def draw(values):
    return np.random.default_rng(0).choice(values, N)


DISTINCT = np.random.default_rng(0).choice(10**6, N, replace=False)
BOXES = [
    ", ".join(b for k, b in enumerate(["Bus", "Own car", "Foot"]) if i >> k & 1) for i in range(8)
]


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(text, name="t.csv"):
    Path(name).write_bytes(text.encode() if isinstance(text, str) else text)
    return name


def through_csv(**columns):
    pd.DataFrame(columns).assign(other=0.5).to_csv("t.csv", index=False)
    return read_table("t.csv", expect=["other"])


def train(frame, y, style="linear"):
    table = table_from_frame(frame)
    features = [KINDS[decide_role(c)].learn(c, slice(None), style) for c in table]
    trees = LGBMRegressor(min_child_samples=5, min_data_per_group=5, verbose=-1, n_jobs=1)
    estimator = trees if style == "trees" else Ridge(1e-6)
    estimator.fit(encode_features(features, table).X, y)
    return TableModel(estimator=estimator, target="y", id_columns=[], _features=features)


@pytest.mark.parametrize(
    ("name", "cells", "role"),
    [
        *((name, DISTINCT, ID_LIKE) for name in ("orderid", "ID_CLIENT", "JobID", "", "Acct No.")),
        *((name, DISTINCT, "number") for name in ("paid", "amount_paid", "uric acid", "bid")),
        ("patient", DISTINCT // 30_000, ID_LIKE),
        ("contact", draw([f"p{i}@example.org" for i in range(12)]), ID_LIKE),
        ("id_checked", draw(["yes", "no"]), "flag"),
        ("SK_ID_CURR", DISTINCT, ID_LIKE),
        ("patient", [f"P{i // 5}" for i in range(N)], ID_LIKE),
        ("subject", draw([*"abcdefghijkl"]), "category"),
        ("name", [f"Jo {'o' * (i // 4)}" for i in range(N)], ID_LIKE),
        ("zip", DISTINCT // 5000 + 10_000, "has only rare values"),
        ("month", draw(["2021-08", "2021-12"]), "date"),
        ("played", draw(["2010-11", "2011-12", "2012-13"]), "category"),
        ("version", draw(["1.2.10", "1.4.11"]), "category"),
        ("ratio", [np.inf, *DISTINCT[1:] / 7], "number"),
        ("season", np.arange(N) + 1900, "number"),
        ("rank", np.arange(N) + 1, "number"),
        ("area", np.sort(DISTINCT), "number"),
        ("unheard of", np.arange(N), ID_LIKE),
        ("zip", draw([40551, 71003, 98820]), "category"),
        ("where", draw(["00412", "40551"]), "category"),
        ("site", draw([101, 102, 905]), "category"),
        ("shelf", draw(["F", "N"]), "category"),
        ("travel", draw(BOXES), "ticks"),
        ("Q7", draw(["1", "2", "4", "1,2", "2,4"]), "ticks"),
        ("place", draw(["Leeds, UK", "York, UK", "Lyon, FR", "Monaco"]), "category"),
        ("fee", draw([0.3, 0.1 + 0.2]), "is constant"),
        ("fee", draw([0.3, float(np.float32(0.3))]), "is constant"),
        ("rest", draw([0, 0.1 + 0.2 - 0.3]), "is constant"),
        ("second", 1.7e9 + draw([0, 1, 2]), "number"),
        ("seen", draw(["5 Jan 2020", "Mar 7, 2021", "2020-02-03T10:00:00+01:00"]), "date"),
    ],
)
def test_role(name, cells, role):
    assert decide_role(next(iter(through_csv(**{name: cells})))) == role


def test_a_count_of_the_rows_that_predicts_the_target_must_be_settled():
    table = through_csv(q=np.arange(N), y=np.arange(N) + draw([0, 9]), z=draw([0, 1, 2]))
    assert decide_role(table["q"], target=table["z"]) == ID_LIKE
    with pytest.raises(ValueError, match="--exclude or with --as-number"):
        decide_role(table["q"], target=table["y"])


def test_long_distinct_numbers_are_ids_unless_they_predict_the_target():
    table = through_csv(q=DISTINCT + 2 * 10**6, y=DISTINCT / 7, z=np.arange(N) % 3)
    assert decide_role(table["q"], target=table["z"]) == ID_LIKE
    assert decide_role(table["q"], target=table["y"]) == "number"


def test_an_infinite_number_is_refused_rather_than_taken_for_a_constant():
    with pytest.raises(ValueError, match=r"row 1.*not a finite number"):
        train(pd.DataFrame({"x": [np.inf, 1, 2]}), [1, 2, 3])


def test_decimal_commas_are_no_ticks():
    table = read_table(write("a;b\n" + "1;0,25\n2;1\n1,5;1\n2,5;1\n5;1\n"))
    assert decide_role(table["a"]) == "number"


def test_the_order_of_ticks_does_not_split_a_label():
    labels = through_csv(k=["a#b", "b#a", "a#b", "C", "C#"])["k"].labels()
    assert labels.tolist() == ["a#b"] * 3 + ["C", "C#"]


def test_ticks_add_up():
    frame = pd.DataFrame({"travel": draw(BOXES)})
    model = train(frame, 2.0 * frame.travel.str.contains("Bus") + frame.travel.str.contains("Foot"))
    assert model.predict(pd.DataFrame({"travel": ["foot;bus", ""]})) == pytest.approx(
        [3, 0], abs=1e-4
    )


@pytest.mark.parametrize("code", [-999, 9999, -1, -99.9, 888, 1e20])
def test_a_code_is_no_quantity_in_training_or_later(code):
    age = draw(np.arange(20.0, 80))
    model = train(pd.DataFrame({"age": np.where(np.arange(N) % 10, age, code)}), age)
    assert model.predict(pd.DataFrame({"age": [30, 70]})) == pytest.approx([30, 70])
    assert model.predict(pd.DataFrame({"age": [-9999]})) == pytest.approx([50], abs=8)


def test_a_code_amid_the_values_shows_by_recurring():
    balance = np.r_[[-999] * 12, np.arange(N) * 40.5 - 2000]
    assert "x=-999" in train(pd.DataFrame({"x": balance}), balance).input_names


@pytest.mark.parametrize(
    ("cells", "cause", "kind"),
    [
        (["sick", "well", "NA"], "'NA'", "category"),
        (["sick", "well", "-999"], "-999", "category"),
        ([1.5, 2.5, 3, -999], "-999", "number"),
    ],
)
def test_a_doubtful_target_must_be_settled(cells, cause, kind):
    column = through_csv(y=draw(cells))["y"]
    with pytest.raises(ValueError, match=f"{cause}.*--na-values.*--as-{kind}"):
        read_target(column, None)
    column.forced = kind
    assert not read_target(column, None)[2].any()


def test_a_count_seen_as_zero_or_one():
    model = train(pd.DataFrame({"n": draw([0, 1])}), 10 * draw([0, 1]))
    assert model.predict(pd.DataFrame({"n": [4]})) == pytest.approx([40])


def test_trees_learn_from_blanks_and_average_over_an_unknown_category():
    frame = pd.DataFrame({"rooms": draw([1, 2, 3, np.nan]), "site": np.tile([*"aabc"], N // 4)})
    model = train(frame, 8 * frame.rooms.isna() + 20 * (frame.site == "c"), "trees")
    new = pd.DataFrame({"rooms": [np.nan, 2, 2, 2], "site": ["a", "c", "new", None]})
    assert model.predict(new) == pytest.approx([8, 20, 5, 5], abs=0.1)


@pytest.mark.parametrize("style", ["linear", "trees"])
def test_dates_give_the_weekly_cycle(style):
    days = pd.date_range("2024-01-01", periods=N + 7)
    y = np.cos(2 * np.pi * days.day_of_week.to_numpy() / 7)
    model = train(pd.DataFrame({"day": days[:N]}), y[:N], style)
    later = pd.DataFrame({"day": days[N:].strftime("%d %B %Y")})
    assert model.predict(later) == pytest.approx(y[N:], abs=0.01)


def test_a_trend_of_two_hours_is_not_carried_on_for_a_year():
    start = pd.date_range("2024-01-01", periods=N, freq="min")
    model = train(pd.DataFrame({"start": start}), np.arange(N) / N)
    soon, late = model.predict(pd.DataFrame({"start": ["2024-01-01 03:00", "2025-01-01 01:00"]}))
    assert (soon, late) == pytest.approx((1.5, 1.94), abs=0.01)


def test_the_order_of_day_and_month():
    assert str(read_dates(through_csv(d=["01/02/2024", "13/02/2024"])["d"])[0])[:7] == "2024-02"
    assert str(read_dates(through_csv(d=["01/02/2024", "02/13/2024"])["d"])[0])[:7] == "2024-01"
    with pytest.raises(ValueError, match="--dates day-first"):
        read_dates(through_csv(d=["01/02/2024", "03/02/2024"])["d"])
    assert str(read_dates(read_table("t.csv", day_first=True)["d"])[1])[:10] == "2024-02-03"


@pytest.mark.parametrize(
    ("text", "n_rows"),
    [
        ("k,a\n,\nx,1\n,\nx,2\n,\n", 5),
        ("k,a\nx,1\n\nx,2\n\n", 2),
        ('a\n1\n\n2\n""\n', 4),
        ("k,a,note\nx,1,\n,,\nx,2,\n,,\n", 3),
        ("id,a\np,1\n,\nq,2\n", 2),
        ("k,a\nx,1\nx,2\nTotal,5\n", 3),
        ("k,a\nx,1\nx,2\nTotal,3\n", 2),
        ("k,a\nx,1\nx,2\nTotal,\n", 3),
        ("k,a\n(none),\nx,1\nx,2\n", 3),
        ("id,a\n,-\np,1\nq,2\n", 2),
        ("k,a\n-,$\nx,1\nx,2\n", 2),
        ("k,a\n(blank),\nx,1\n(blank),2\n", 3),
    ],
)
def test_each_row_of_data_is_kept_for_a_prediction(text, n_rows):
    assert len(read_table(write(text), expect=["k", "a"], every_row=True)) == n_rows


def test_categories_that_the_encoding_garbled_are_refused():
    model = train(pd.DataFrame({"k": ["Москва", "York"] * 5}), np.arange(10))
    with pytest.raises(ValueError, match="--encoding"):
        model.predict(write("k\nМосква\n".encode("cp1251")))  # noqa: RUF001
    assert len(model.predict(write("k\nКазань\n"))) == 1  # noqa: RUF001


def test_what_parquet_declares():
    frame = pd.DataFrame(
        {
            "branch": pd.Categorical([1, 2, 1]),
            "price": [Decimal("1.250"), Decimal("2.500"), None],
            "city": ["Zürich".encode(), b"York", None],
            "stay": pd.to_timedelta([36, 12, None], "h"),
        },
        index=pd.RangeIndex(101, 104, name="case"),
    )
    table = read_table(write(frame.rename(columns={"branch": "b"}).to_parquet()), decimal=",")
    assert decide_role(table["b"]) == "category"
    np.testing.assert_array_equal(table["price"].numbers(), [1.25, 2.5, np.nan])
    np.testing.assert_array_equal(table["stay"].numbers(), [1.5, 0.5, np.nan])
    assert table["city"].labels().tolist() == ["Zürich", "York", None]
    assert table["case"].ids().tolist() == ["101", "102", "103"]


@pytest.mark.parametrize("form", ["stata", "json lines", "polars"])
def test_other_typed_forms(form):
    frame = pd.DataFrame({"x": [1.234, np.nan], "k": pd.Categorical(["low", "high"])})
    frame.to_stata("stata", write_index=False)
    frame.to_json("json lines", orient="records", lines=True)
    table = table_from_frame(pl.from_pandas(frame)) if form == "polars" else read_table(form)
    np.testing.assert_array_equal(table["x"].numbers(), [1.234, np.nan])
    assert table["k"].labels().tolist() == ["low", "high"]


def workbook(rows, merged=(), **cells):
    book, stream = openpyxl.Workbook(), io.BytesIO()
    for row in rows:
        book.active.append(row)
    for place, value in cells.items():
        book.active[place] = value
    for span in merged:
        book.active.merge_cells(span)
    book.save(stream)
    return stream.getvalue()


def test_merged_cells():
    rows = [["Report"], ["site", "a", "b"], ["east", 1, 2], [None, 3], ["west", 4, 5]]
    table = read_table(write(workbook(rows, ["A1:C1", "A3:A4", "B4:C4"])))
    assert table["site"].labels().tolist() == ["east", "east", "west"]
    assert table["b"].numbers().tolist() == [2, 3, 5]


@pytest.mark.parametrize("values", [(0, 0), (0, 4)])
def test_a_formula_counts_only_if_it_was_computed(values):
    stored, stream = iter(values), io.BytesIO()
    old = zipfile.ZipFile(io.BytesIO(workbook([["a", "b"], [0, "=A2*2"], [2, "=A3*2"]])))
    with zipfile.ZipFile(stream, "w") as new:
        for name in old.namelist():
            new.writestr(
                name,
                re.sub(rb"<v ?(/>|></v>)", lambda _: b"<v>%d</v>" % next(stored), old.read(name)),
            )
    column = read_table(write(stream.getvalue()))["b"]
    if any(values):
        assert column.numbers().tolist() == [0, 4]
    else:
        with pytest.raises(ValueError, match=r"row 2, column 'b'.*formula"):
            column.numbers()


@pytest.mark.parametrize(
    "content",
    [
        lambda: workbook([["a"], [1]], GA1048576="x"),
        lambda: "a,b\n1,2" + "\n" * 30_000 + "," * 200 + "x\n",
        lambda: "\n".join(json.dumps({f"k{i}": 1}) for i in range(2000)),
    ],
)
def test_a_small_file_cannot_ask_for_a_huge_table(content):
    with pytest.raises(ValueError, match="stray cells"):
        read_table(write(content()), separator=",")
