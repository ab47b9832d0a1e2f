import dataclasses
import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

import uvdro
from uvdro._inputs import Groups, read_rows, take_rows
from uvdro._inputs.view import Coding, NumericView

TABLE = pd.DataFrame(
    {"x": np.arange(12.0), "y": np.arange(12) / 7, "site": list("aab") * 4, "w": range(1, 13)},
    index=[f"r{k}" for k in range(12)],
)


def test_pandas_objects_are_matched_by_their_index():
    other = TABLE.sample(frac=1, random_state=0)
    columns = dict.fromkeys(["groups", "clusters"], other.site)
    rows = read_rows(
        TABLE[["x"]],
        other.y,
        annotations={"site": other.site},
        time=other.x,
        sample_weight=other.w,
        **columns,
    )
    assert_array_equal(rows.y, TABLE.y)
    assert_array_equal(rows.weights, TABLE.w)
    assert_array_equal(rows.times, TABLE.x)
    assert_array_equal(rows.annotations["site"], TABLE.site)
    assert rows.groups.codes.tolist() == rows.clusters.tolist() == [0, 0, 1] * 4


@pytest.mark.parametrize("index", [range(12), ["r0"] * 12])
def test_another_index_is_refused(index):
    with pytest.raises(ValueError, match=r"The index of y .* pass \.to_numpy"):
        read_rows(TABLE[["x"]], TABLE.y.set_axis(index))


@pytest.mark.parametrize(
    ("y", "classifies"),
    [
        (np.arange(30) % 10, True),
        (np.arange(30) % 15, False),
        (np.arange(30.0) % 5, False),
        (np.arange(30.0) % 2, True),
        (pd.Categorical(np.arange(30) % 15), True),
        (list("abc") * 10, True),
    ],
)
def test_the_task_follows_from_the_values(y, classifies):
    assert (read_rows(np.ones((30, 1)), y).classes is not None) == classifies


def test_outcomes_may_be_missing_where_that_is_allowed():
    X, classes = np.ones((3, 1)), np.array(["ill", "well"])
    rows = read_rows(X, ["well", None, np.nan], classes=classes, allow_missing=True)
    assert (rows.has_outcome.tolist(), rows.y[0]) == ([True, False, False], 1)
    with pytest.raises(ValueError, match="no training row had: 'dead'"):
        read_rows(X, ["dead", None, "ill"], classes=classes, allow_missing=True)
    with pytest.raises(ValueError, match="y"):
        read_rows(X, [0.5, np.nan, 1.5])


def test_times_written_as_text_are_refused():
    with pytest.raises(ValueError, match="time must hold a date or a number"):
        read_rows(TABLE[["x"]], TABLE.y, time=TABLE.site)


@pytest.mark.parametrize("table", [np.ones((3, 2)), pd.DataFrame(np.ones((3, 2)))])
def test_taken_rows_are_copies(table):
    assert not np.shares_memory(np.asarray(take_rows(table)), np.asarray(table))


def test_groups_are_hard_or_soft():
    groups, values = Groups.read([1, "1", None, 2.0]), np.array([1.0, 3, 100, 5])
    assert (groups.names, groups.sizes.tolist()) == (["1", "2"], [2, 1])
    assert groups.means(values, np.ones(4)).tolist() == [2, 5]
    soft = dataclasses.replace(groups, inferred=np.array([[1, 0], [1, 0], [0.5, 0.5], [0, 1]]))
    assert soft.shares(np.ones(4)).tolist() == [0.625, 0.375]


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_a_view_makes_numbers_and_keeps_nothing_that_one_row_wrote(frame):
    columns = {
        "dose": [1.0, None, 3.0] * 6,
        "site": ["north"] * 9 + ["south"] * 8 + ["Jane Roe"],
        "note": [f"late case{k}" for k in range(18)],
    }
    view = NumericView.learn(frame(columns))
    stored = json.dumps(dataclasses.asdict(view))
    assert view.names == ["dose", "dose is blank", "site=north", "site=south", "note has late"]
    assert "Jane" not in stored
    again = NumericView([Coding(**coding) for coding in json.loads(stored)["codings"]])
    new = frame({"dose": [None, 5.0], "site": ["east", "south"], "note": ["so late", None]})
    assert again(new).tolist() == [[2, 1, 0, 0, 1], [5, 0, 0, 1, 0]]


def test_classes_that_differ_only_in_type_are_named_as_such():
    with pytest.raises(ValueError, match="One side has them as text"):
        read_rows(np.ones((2, 1)), ["0", "1"], classes=np.array([0, 1]))


def test_columns_that_a_linear_model_cannot_take_are_named():
    X = pd.DataFrame({"age": [1.0, 2.0], "town": ["Ely", "Rye"], "dose": [None, 1.0]})
    with pytest.raises(ValueError, match=r"Turn 'town', 'dose' into numbers.*pass an estimator"):
        read_rows(X, [0.5, 1.5], numeric_for=uvdro.ShiftRobustRegressor())
    X = X[["age"]].assign(seen=pd.date_range("2024", periods=2))
    with pytest.raises(ValueError, match="Turn 'seen' into numbers"):
        read_rows(X, [0.5, 1.5], numeric_for=uvdro.UVDRORegressor())


def test_groups_that_are_dates_are_named_as_dates_in_any_unit():
    for unit in ("s", "ns"):
        dates = np.array(["2021-01-01", "2020-01-01"], dtype=f"datetime64[{unit}]")
        assert Groups.read(dates).names == ["2020-01-01 00:00:00", "2021-01-01 00:00:00"]
