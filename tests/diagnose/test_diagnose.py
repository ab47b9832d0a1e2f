import json
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from scipy.special import expit, softmax
from sklearn.datasets import load_digits
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression

from uvdro import diagnose
from uvdro.datasets import make_confounded_digits, simulate_notes

N = 2000
ZEROS = np.zeros(N)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def of_errors(X, errors, annotations=None, **options):
    options = {"predictions": np.zeros(len(errors)), "random_state": 0} | options
    return diagnose(X, errors, annotations, **options)


def names(result):
    return [finding.name for finding in result.findings]


def text(result):
    return " ".join(str(result).split())


def every_kind(rng):
    days = pd.to_timedelta(rng.integers(1000, size=N), "D")
    return pd.DataFrame(
        {
            "age": rng.integers(18, 90, N),
            "dose": np.where(rng.random(N) < 0.1, np.nan, rng.integers(40, size=N) / 4),
            "owed": np.where(rng.random(N) < 0.2, 0, rng.lognormal(size=N)),
            "city": rng.choice(np.array(["Hull", "York", "Bath", "Ely", None]), N),
            "smoker": rng.random(N) < 0.3,
            "seen": pd.Timestamp("2020-01-01") + days,
            "note": [
                " ".join(rng.permutation(["fell", "down", "sat", "up", "ill"])[:3]) for _ in days
            ],
        }
    )


GROUPS = {
    "age >= 80": lambda X: X.age >= 80,
    "40 <= age < 50": lambda X: X.age.between(40, 49),
    "dose is blank": lambda X: X.dose.isna(),
    "dose = 2.25": lambda X: X.dose == 2.25,
    "owed = 0": lambda X: X.owed == 0,
    "city is blank": lambda X: X.city.isna(),
    'age < 40 and city = "Hull"': lambda X: (X.age < 40) & (X.city == "Hull"),
    'age < 40 and city = "Hull" and smoker = True': lambda X: (
        X.eval("age < 40 & smoker") & (X.city == "Hull")
    ),
    "seen is a Sunday": lambda X: X.seen.dt.day_of_week == 6,
    "seen is in March": lambda X: X.seen.dt.month == 3,
    'note has "fell down"': lambda X: X.note.str.contains("fell down"),
}


@pytest.mark.parametrize("name", GROUPS)
def test_a_planted_group_is_found_and_named(rng, name):
    X = every_kind(rng)
    group = GROUPS[name](X).to_numpy(bool)
    (found,) = of_errors(X, rng.standard_normal(N) + 5 * group).findings
    assert found.name == name
    assert_array_equal(found.rows, group)
    assert found.kind == "biased"
    assert found.bias.value == pytest.approx(-5, abs=0.5)


def test_a_rounded_bound_is_the_one_that_was_used(rng):
    X = every_kind(rng)[["owed", "seen"]]
    for group in (X.owed > 2.345, X.seen > "2022-02-02", (X.owed > 0) & (X.owed < 0.4)):
        first = of_errors(X, rng.standard_normal(N) + 4 * group).findings[0]
        query = first.name.replace(">= 2022", ">= '2022") + "'" * ("seen" in first.name)
        assert_array_equal(first.rows, X.eval(query))
        assert np.mean(first.rows != group) < 0.02


@pytest.mark.parametrize("library", ["polars", "mapping", "objects", "dates as text"])
def test_other_tables_give_the_same_groups(rng, library):
    X = every_kind(rng)
    errors = rng.standard_normal(N) + 4 * (X.city.isna() & (X.seen > "2021-06-01")).to_numpy()
    other = {name: [None if pd.isna(v) else v for v in column] for name, column in X.items()}
    if library == "polars":
        other = pytest.importorskip("polars").DataFrame(other)
    elif library == "objects":
        other = X.astype(object)
    elif library == "dates as text":
        other = X.assign(seen=X.seen.dt.strftime("%Y-%m-%dT%H:%M:%SZ"))
    assert names(of_errors(None, errors, other)) == names(of_errors(X, errors)) != []


def test_sparse_features_and_lists_of_notes(rng):
    X = sparse.random_array((N, 30), density=0.08, random_state=rng).tocsr()
    notes = rng.choice(
        ["a dog", "a cat", "one cat", "the horse", "my horse"], (N, 2), p=[0.32] * 3 + [0.02] * 2
    )
    horses = np.char.count(notes, "horse").any(axis=1)
    errors = rng.standard_normal(N) + 5 * (X[:, [7]].toarray()[:, 0] > 0) - 3 * horses
    assert names(of_errors(X, errors, notes.tolist())) == ["x7 != 0", 'note has "horse"']


def test_words_that_fail_alike_are_joined_and_one_that_does_not_is_apart(rng):
    words = ["flipped", "rotated", "blurred", "fine", "plain"]
    word = rng.choice(words, N, p=[0.05, 0.04, 0.04, 0.47, 0.4])
    errors = rng.standard_normal(N) + 3 * np.isin(word, words[:2]) - 3 * (word == "blurred")
    notes = [f"{w} {k}" for k, w in enumerate(word)]
    first, second = names(of_errors(None, errors, notes))
    assert set(first.split('"')) == {"note has ", "flipped", " or ", "rotated", ""}
    assert second == 'note has "blurred"'


def test_a_large_mild_group_does_not_hide_a_small_bad_one(rng):
    X, is_odd = rng.integers(2, size=(N, 6)), rng.random(N) < 0.04
    errors = rng.standard_normal(N) * (1 + 0.6 * X[:, 0]) + 4 * is_odd
    assert names(of_errors(X, errors, {"odd": is_odd})) == ["odd = True", "x0 = 1"]


def test_upside_down_digits_are_named_by_their_notes():
    pixels, digits = load_digits(return_X_y=True)
    X, y, how = make_confounded_digits(pixels / 16, digits, rotated=0.1, random_state=0)
    first = diagnose(X, y, simulate_notes(how, random_state=0), random_state=0).findings[0]
    assert first.name.startswith("note has")
    assert np.mean(how[first.rows] == "rotated") > 0.5


def test_a_sparse_matrix_may_hold_measurements(rng):
    X = rng.integers(1, 9, (N, 2))
    errors = rng.standard_normal(N) + 4 * (X[:, 1] > 6)
    assert names(of_errors(sparse.dok_array(X), errors)) == names(of_errors(X, errors)) != []


@pytest.mark.parametrize("value", [0, np.inf])
def test_a_kind_of_row_that_is_all_alike_is_not_taken_for_copies(rng, value):
    is_alike = rng.random(N) < 0.04
    X = np.where(is_alike[:, None], value, 1 + rng.random((N, 3)))
    (found,) = of_errors(X, rng.standard_normal(N) + 4 * is_alike).findings
    assert_array_equal(found.rows, is_alike)


def test_bias_is_told_from_noise_and_the_labels_follow_the_findings(rng):
    site = rng.choice(list("abcdefghij"), N)
    result = of_errors(site, rng.normal(3 * (site == "a"), 1 + 1.5 * (site == "b")))
    assert [(f.name, f.kind) for f in result.findings] == [
        ('x = "a"', "biased"),
        ('x = "b"', "noisy"),
    ]
    assert "too low" in result.findings[0].advice
    expected = np.select([site == "a", site == "b"], ['x = "a"', 'x = "b"'], "rest")
    assert_array_equal(result.labels, expected)
    assert_array_equal(pickle.loads(pickle.dumps(result)).labels, expected)
    assert json.loads(result.to_json())["findings"][1]["kind"] == "noisy"
    assert result.to_frame().n_rows.tolist() == [np.sum(site == "a"), np.sum(site == "b")]


def test_a_classifier_that_is_wrong_is_told_from_one_that_is_rightly_unsure(rng):
    site = rng.choice(list("abcdefghijkl"), 4000)
    stated = np.where(site == "a", 0.5, rng.choice([0.03, 0.97], 4000))
    stated[site == "c"] = 0.03
    true = np.select([site == "b", site == "c"], [0.5, 0.4], stated)
    y = np.where(rng.random(4000) < true, "yes", "no")
    result = diagnose(None, y, {"site": site}, predictions=stated, random_state=0)
    kinds = [(f.name[-2], f.kind) for f in result.findings]
    assert sorted(kinds[:2]) == [("b", "overconfident"), ("c", "biased")]
    assert kinds[2:] == [("a", "unsure")]
    assert 'The chance of "yes" is too low' in text(result)
    reversed_ = diagnose(None, y, {"site": site}, predictions=1 - stated, random_state=0)
    assert "fits 'no' better" in text(reversed_)


def test_many_classes_as_chances_or_decisions(rng):
    X, classes = rng.standard_normal((N, 3)), np.array(["ant", "bee", "cow"])
    chances, is_odd = softmax(6 * X, axis=1), rng.random(N) < 0.1
    y = np.where(is_odd, "bee", classes[(chances.cumsum(axis=1) > rng.random((N, 1))).argmax(1)])
    frame = pd.DataFrame(chances, columns=classes).iloc[:, ::-1]
    for given in (chances, frame, classes[chances.argmax(axis=1)]):
        first = diagnose(X, y, {"odd": is_odd}, predictions=given, random_state=0).findings[0]
        assert (first.name, first.kind, first.bias_class) == ("odd = True", "biased", "bee")


def test_a_model_is_cross_fitted_or_frozen_and_series_are_matched_by_index(rng):
    X = pd.DataFrame({"a": rng.standard_normal(N)})
    ward = pd.Series(rng.choice(list("pqrstuvw"), N), name="ward")
    y = X.a + rng.standard_normal(N) + 3 * (ward == "q")
    frozen = FrozenEstimator(LinearRegression().fit(X, X.a))
    for options in (
        {},
        {"estimator": LinearRegression()},
        {"estimator": frozen},
        {"predictions": X.a[::-1]},
    ):
        (found,) = diagnose(X, y[::-1], ward[::-1], random_state=0, **options).findings
        assert_array_equal(found.rows, ward == "q")


def copies(rng, levels, is_class):
    rows = rng.integers(N // 5, size=N)
    X = rng.integers(levels, size=(N, 4))[rows]
    y = (rng.random(N) < 0.3).astype(int) if is_class else rng.standard_normal(N)
    return {"X": X, "y": y[rows], "predictions": ZEROS + 0.3}


def visits(rng, argument):
    unit = np.arange(N) // 20
    X, y = rng.random((100, 4))[unit], 2 * rng.standard_normal(100)[unit] + rng.standard_normal(N)
    return {"X": X + rng.random((N, 4)) / 100, "y": y, argument: unit}


NULLS = {
    "heavy tails": lambda rng: {"y": rng.standard_t(1.5, N)},
    "rare class": lambda rng: {"y": rng.random(N) < 0.02, "predictions": ZEROS + 0.02},
    "weights": lambda rng: {"y": rng.normal(size=N), "sample_weight": rng.lognormal(0, 2, N)},
    "copies": lambda rng: copies(rng, 3, is_class=False),
    "copies with classes": lambda rng: copies(rng, 5, is_class=True),
    "clusters": lambda rng: visits(rng, "clusters"),
    "times": lambda rng: visits(rng, "time"),
}


@pytest.mark.parametrize("name", NULLS)
def test_with_nothing_to_find_hardly_anything_is_listed(rng, name):
    draws = ({"X": rng.random((N, 4)), "predictions": ZEROS} | NULLS[name](rng) for _ in range(10))
    results = [diagnose(**draw, random_state=rng) for draw in draws]
    assert sum(bool(result.findings) for result in results) <= 1
    assert "could have" in text(results[0])


def test_intervals_cover_and_a_failure_of_the_stated_size_is_found(rng):
    X = rng.integers(3, size=(N, 8))
    group = (X[:, 0] == 1) & (X[:, 1] == 1)
    ratio = of_errors(X, rng.standard_normal(N)).detectable[0.1]
    assert 1.5 < ratio < 3
    draws = (rng.standard_normal(N) * np.where(group, ratio**0.5, 1) for _ in range(25))
    found = [f for errors in draws for f in of_errors(X, errors).findings[:1]]
    assert len(found) >= 16
    exact = [f for f in found if f.name == "x0 = 1 and x1 = 1"]
    assert np.mean([f.ratio.low < ratio < f.ratio.high for f in exact]) >= 0.85
    assert np.mean([f.ratio.value for f in exact]) == pytest.approx(ratio, rel=0.1)


def test_a_group_with_a_few_huge_errors_is_found(rng):
    X = rng.integers(10, size=(6000, 4))
    errors = rng.standard_normal(6000) + 15 * ((X[:, 2] == 3) & (rng.random(6000) < 0.06))
    assert names(of_errors(X, errors))[0] == "x2 = 3"


def test_one_mistyped_outcome_hides_nothing(rng):
    X = rng.integers(10, size=(N, 2))
    errors = rng.standard_normal(N) + 3 * (X[:, 0] == 4)
    errors[[17, 18, 19]] = 1e6
    result = of_errors(X, errors)
    assert names(result) == ["x0 = 4"]
    assert "see 17, 18, 19." in text(result)


def test_rows_that_are_not_judged_are_still_placed(rng):
    X = rng.integers(8, size=(N, 2))
    errors, third = rng.standard_normal(N) + 3 * (X[:, 0] == 4), np.arange(N) % 6
    errors[third < 3] = 50 * (X[third < 3, 1] == 0)
    result = of_errors(
        X,
        np.where(third == 0, np.nan, errors),
        predictions=np.where(third == 1, np.nan, 0),
        sample_weight=third != 2,
    )
    assert names(result) == ["x0 = 4"]
    assert_array_equal(result.findings[0].rows, X[:, 0] == 4)


def test_a_word_of_few_rows_or_of_one_person_is_never_shown(rng):
    person = np.arange(N) // 40
    notes = np.array([f"visit {k} went well" for k in range(N)], dtype=object)
    notes[::130] += " ssn123"
    notes[person == 3] += " smith"
    errors = rng.standard_normal(N) + 9 * np.array(["ssn" in n or "smith" in n for n in notes])
    shown = of_errors(None, errors, notes, clusters=person).to_html()
    assert "ssn123" not in shown
    assert "smith" not in shown


def test_ids_constants_and_columns_that_give_the_target_away_are_left_out(rng):
    x = rng.standard_normal(N)
    y = x + rng.standard_normal(N)
    X = pd.DataFrame({"x": x, "row": np.arange(N), "key": [f"k{k}" for k in range(N)], "one": 1})
    for table, notes, predictions in ((X, {"tax": np.exp(y)}, x), (X.assign(tax=y), None, None)):
        result = diagnose(table, y, notes, predictions=predictions, random_state=0)
        assert not result.findings
        assert list(result.left_out) == ["row", "key", "one", "tax"]
        assert "gives the target away: 'tax'" in text(result)
    sick = rng.random(N) < expit(x - 2)
    result = diagnose(None, sick, {"ward": np.where(sick, "icu", "home")}, predictions=expit(x - 2))
    assert result.left_out == {"ward": "gives the target away"}


@pytest.mark.parametrize(("n_rows", "said"), [(4, "at least 40 rows"), (44, "of any size")])
def test_too_few_rows_are_said_to_be(rng, n_rows, said):
    result = diagnose(np.arange(n_rows)[:, None] % 2, rng.random(n_rows), random_state=0)
    assert said in text(result)
    assert set(result.labels) == {"rest"}


def test_a_model_that_is_right_everywhere_or_everywhere_else(rng):
    X, y = rng.integers(5, size=(N, 2)), rng.integers(2, size=N)
    assert "no errors" in text(diagnose(X, y, predictions=y))
    result = diagnose(X, y, predictions=y ^ (X[:, 0] == 2), random_state=0)
    assert "Where x0 = 2 (21% of the rows), it makes all of its errors" in text(result)
    assert "data:image/png" in result.to_html()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"estimator": LinearRegression()}, "not both"),
        ({"X": None}, "nothing to diagnose"),
        ({"predictions": ZEROS[1:]}, "1,999 rows"),
        ({"annotations": ["a"]}, "annotations has 1 rows"),
        ({"predictions": ZEROS + np.nan}, "No row has both"),
        ({"predictions": ZEROS + 1.5}, "Convert any scores"),
        ({"predictions": np.ones((N, 3)) / 3}, "a column for each of '0', '1'"),
        ({"predictions": ["yes"] * N}, "holds 'yes', but the classes"),
        ({"predictions": ZEROS + np.inf, "task": "regression"}, "finite"),
    ],
)
def test_bad_input_is_refused(rng, options, message):
    arguments = {"X": rng.random((N, 2)), "y": np.arange(N) % 2, "predictions": ZEROS} | options
    with pytest.raises(ValueError, match=message):
        diagnose(**arguments)


@pytest.mark.real_data
def test_listings_with_no_reviews_are_found(data_home):
    lightgbm = pytest.importorskip("lightgbm")
    data = pd.read_csv(data_home / "notes" / "airbnb.csv.gz")
    X = data.drop(columns=["note", "price"]).astype(
        {"borough": "category", "room_type": "category"}
    )
    model = lightgbm.LGBMRegressor(n_estimators=40, verbose=-1, n_jobs=1)
    result = diagnose(X, np.log(data.price), data.note, estimator=model, random_state=0)
    found = {finding.name: finding for finding in result.findings[:2]}["number_of_reviews = 0"]
    assert found.kind == "noisy"
    assert found.ratio.low < 1.6 < found.ratio.high
