import numpy as np
import pandas as pd
import pytest

from uvdro._io.features import KINDS, encode_features
from uvdro._io.features.kinds import CategoryFeature
from uvdro._io.features.outcomes import read_target_again
from uvdro._io.tables import table_from_frame
from uvdro._io.tables.column import ALL
from uvdro._io.tables.convention import find_codes
from uvdro._io.tables.roles import decide_role


def learn(columns, rows=ALL, *, named=False, as_category=(), style="linear"):
    table = table_from_frame(pd.DataFrame(columns))
    for name in as_category:
        table[name].forced = "category"
    roles = {column: decide_role(column, rows, named=named) for column in table}
    left_out = {column.name: role for column, role in roles.items() if role not in KINDS}
    return [
        KINDS[kind].learn(c, rows, style) for c, kind in roles.items() if c.name not in left_out
    ], left_out


def encode(features, columns):
    return encode_features(features, table_from_frame(pd.DataFrame(columns)))


def test_each_column_gets_a_kind_or_a_reason():
    rng = np.random.default_rng(0)
    features, left_out = learn(
        {
            "customerId": rng.integers(5, size=30),
            "serial": rng.permutation(30) + 1000,
            "email": [f"user{i}@example.org" for i in range(30)],
            "comment": [f"seen on day {i} of the trial" for i in range(30)],
            "visit": pd.date_range("2020-01-01", periods=30),
            "year": 2014,
            "spare": None,
            "paid": rng.normal(size=30),
            "income": rng.choice(10**6, size=30, replace=False),
            "smoker": rng.choice(["Y", "n", "TRUE", "false"], size=30),
            "pain": rng.choice(["None", "NA", "mild"], size=30),
        }
    )
    assert {feature.column: feature.kind for feature in features} == {
        "visit": "date",
        "paid": "number",
        "income": "number",
        "smoker": "flag",
        "pain": "category",
    }
    assert features[-1].categories == ["mild", "na", "none"]
    assert left_out == {
        "customerId": "looks like an id",
        "serial": "looks like an id",
        "email": "looks like an id",
        "comment": "is free text",
        "year": "is constant",
        "spare": "is empty",
    }


def test_the_user_has_the_last_word():
    columns = {"site_id": [1, 2, 3, 1], "rooms": ["1", "2", "3", "4+"]}
    with pytest.raises(ValueError, match=r"row 4, column 'rooms': '4\+'.*--as-category"):
        learn(columns)
    features, _ = learn(columns, named=True, as_category=["rooms"])
    assert [feature.kind for feature in features] == ["number", "category"]


def test_numbers_with_a_unit_do_not_become_categories():
    with pytest.raises(ValueError, match="number with a unit"):
        learn({"weight": [f"{60 + i % 8} kg" for i in range(40)]})


def test_only_the_training_rows_are_learnt_from():
    features, _ = learn({"x": [1, 2, 6, None, 1000], "k": list("aabbc")}, np.arange(4))
    assert (features[0].fill, features[0].center) == (2, 2.75)
    assert features[1].categories == ["a", "b"]


def test_gaps_and_unseen_values_are_filled_and_reported():
    features, _ = learn({"x": [1, 2, 2, 7] * 2, "k": list("aaab") * 2, "f": list("YYYN") * 2})
    design = encode(features, {"F": ["n", "?", "maybe"], "k": ["B", "", "z"], "x": [3, None, 3]})
    filled = -1 / np.std([1, 2, 2, 7])
    np.testing.assert_allclose(
        design.X, [[0, 0, 1, 0], [filled, 0.75, 0.25, 1], [0, 0.75, 0.25, 1]]
    )
    assert design.names == ["x", "k=a", "k=b", "f"]
    assert design.filled == {"x": 1, "k": 1, "f": 1}
    assert design.unseen == {"k": {"z": 1}, "f": {"maybe": 1}}


@pytest.mark.parametrize(
    ("trained", "later", "expected"),
    [
        (["Y", "Y", "N"], ["1", ""], [1, 0]),
        (["1", "1", ""], ["", ""], [0, 0]),
        (["1", "1", "0"], ["1", ""], [1, 1]),
        (["1", "1", "0"], ["no", "Yes"], [0, 1]),
    ],
)
def test_a_flag_may_change_its_coding_after_training(trained, later, expected):
    features, _ = learn({"f": trained})
    assert encode(features, {"f": later}).X[:, 0].tolist() == expected


def test_too_many_categories_are_refused():
    with pytest.raises(ValueError, match="more than 1,000 categories"):
        learn({"k": [f"k{i}" for i in range(1001)]}, as_category=["k"])


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["Y", "N", "1", ""] * 5 + ["Yy"], "row 21.*neither yes nor no"),
        (["Y"] * 20 + ["Yy"], "row 21.*neither yes nor no"),
        (["T", "F"] * 10 + ["G"], "row 21.*neither yes nor no"),
        (["unknown"] * 30 + list(range(20)), "row 1.*'unknown' is not a number"),
    ],
)
def test_stray_text_does_not_turn_flags_or_numbers_into_categories(cells, message):
    with pytest.raises(ValueError, match=message):
        learn({"f": cells})


@pytest.mark.parametrize("tick", ["x", "X", "\N{CHECK MARK}"])
def test_a_column_of_ticks_is_a_flag(tick):
    features, _ = learn({"f": [tick, "", ""]})
    assert encode(features, {"f": [tick]}).X.tolist() == [[1]]


def test_long_numbers_are_ids_by_their_name_not_by_their_order():
    values = np.sort(np.random.default_rng(0).choice(10**5, size=30, replace=False))
    _, left_out = learn(dict.fromkeys(["userid", "Patient No.", "income", "paid"], values))
    assert list(left_out) == ["userid", "Patient No."]


def test_yes_is_no_value_for_a_number():
    features, _ = learn({"age": [30, 40]})
    with pytest.raises(ValueError, match="'Y' is not a number"):
        encode(features, {"age": ["Y"]})


@pytest.mark.parametrize(("usual", "rare"), ["FM", "NS", "TC"])
def test_an_initial_with_one_other_is_a_category(usual, rare):
    (feature,), _ = learn({"k": [usual] * 30 + [rare]})
    assert feature.kind == "category"


def test_a_model_that_learnt_an_error_as_a_category_keeps_it():
    feature = CategoryFeature("k", ["#n/a", "a"], [0.5, 0.5])
    assert encode([feature], {"k": ["#N/A", "#REF!"]}).X.tolist() == [[1, 0], [0.5, 0.5]]


def test_values_that_look_like_codes():
    rng = np.random.default_rng(0)
    normal, wide = rng.normal(size=200), rng.integers(2, 1500, size=200)
    for values, codes in [(normal, [-999, -998]), (wide, [-200]), ([1, 2, 3, 4, 5] * 9, [99])]:
        assert find_codes(np.r_[values, codes, codes, np.nan]) == codes
    for values in (
        np.r_[normal, 500],
        np.r_[[0] * 99, wide],
        np.arange(-1, 5).repeat(9),
        [0, 0, 9, 9],
    ):
        assert find_codes(np.asarray(values, dtype=float)) == []


@pytest.mark.parametrize(
    ("classes", "later"),
    [(["no", "yes"], ["TRUE", "?", "0"]), (["Low", "High"], ["high.", "#N/A", "LOW"])],
)
def test_a_second_table_has_the_classes_of_the_first(classes, later):
    again, other = (table_from_frame(pd.DataFrame({"y": cells}))["y"] for cells in (later, ["mid"]))
    known = (None, np.array(classes, dtype=object))
    y, lacking = read_target_again(again, *known)
    assert (y[~lacking].tolist(), lacking.sum()) == (classes[::-1], 1)
    with pytest.raises(ValueError, match="'mid' is none of the classes"):
        read_target_again(other, *known)
