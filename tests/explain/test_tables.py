import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from uvdro import UVDRORegressor
from uvdro._inputs.words import split_words
from uvdro.explain import effective_size, overrepresented, predictive_words, worst_case_rows


def test_the_worst_rows_are_the_misreports_under_their_own_index(patients):
    rows = worst_case_rows(patients.model, top=8)
    positions = patients.X.index.get_indexer(rows.index)
    assert (patients.c[positions] == -1).all()
    assert_allclose(rows.loss, (patients.model.predict(patients.X) - patients.y)[positions] ** 2)
    assert list(rows.annotations) == [" | ".join(patients.notes[i]) for i in positions]
    assert rows.weight.round(9).is_monotonic_decreasing


def test_effective_size_is_kish_of_the_shares(patients):
    shares = worst_case_rows(patients.model, top=None).share
    assert shares.sum() == pytest.approx(1)
    assert effective_size(patients.model) == pytest.approx(1 / (shares**2).sum())
    assert effective_size(patients.model) < 150


def test_erm_weights_every_row_and_overrepresents_nothing(patients):
    erm = UVDRORegressor(lipschitz=0).fit(patients.X, patients.y, annotations=patients.notes)
    assert effective_size(erm) == pytest.approx(200)
    assert overrepresented(erm).empty


def test_rows_of_weight_zero_are_left_out(patients):
    model = UVDRORegressor().fit(
        patients.X.to_numpy(), patients.y, patients.c < 0, sample_weight=np.arange(200) % 2
    )
    assert sorted(worst_case_rows(model, top=None).index) == list(range(1, 200, 2))
    assert overrepresented(model)["count"][0] == (patients.c[1::2] < 0).sum()


def test_the_telling_word_is_overrepresented(patients):
    first = overrepresented(patients.model).iloc[0]
    has_word = np.array(["denial" in " ".join(row).lower() for row in patients.notes])
    shares = worst_case_rows(patients.model, top=None).share[patients.X.index]
    assert (first.term, first["count"]) == ("denial", has_word.sum())
    assert first.worst_case_share == pytest.approx(shares[has_word].sum())
    assert first.ratio == pytest.approx(shares[has_word].sum() / has_word.mean())


def test_categories_and_blanks_are_terms_too(patients):
    frame = pd.DataFrame(
        {
            "loss": pd.Categorical(patients.groups),
            "note": np.where(patients.c > 0, "fine", None),
            "age": np.linspace(20, 80, 200),
        },
        index=patients.X.index,
    )
    model = UVDRORegressor().fit(patients.X, patients.y, annotations=frame)
    table = overrepresented(model)
    assert set(zip(table.variable, table.term, strict=True)) == {
        ("loss", "misreports"),
        ("note", "(no annotation)"),
    }
    assert list(worst_case_rows(model).columns[2:]) == ["loss", "loss_annotation", "note", "age"]


def test_a_search_over_a_pipeline_is_unwrapped(patients):
    search = GridSearchCV(make_pipeline(UVDRORegressor()), {}, cv=2)
    search.fit(patients.X, patients.y, uvdroregressor__annotations=patients.notes)
    assert effective_size(search) == pytest.approx(effective_size(patients.model))


def test_words_predict_their_group(patients):
    table = predictive_words(patients.notes, patients.groups, top=3)
    words = table.groupby("group").word.agg(list)
    assert words["misreports"][0] == "denial"
    assert set(words["reports"]) <= {"honest", "accurate", "a", "truthful", "report"}
    pd.testing.assert_frame_equal(table, predictive_words(patients.model, patients.groups, top=3))


def test_a_feature_that_gives_the_group_away_takes_the_credit(patients):
    alone = predictive_words(patients.notes, patients.groups).coefficient[0]
    adjusted = predictive_words(patients.notes, patients.groups, X=3 * patients.c[:, None])
    assert adjusted.coefficient[0] < alone / 4


def test_several_groups_and_rows_without_one():
    notes = ["on the quay", "on the hill", "on the farm", "on the quay"] * 5
    table = predictive_words(notes, ["port", "alp", "field", None] * 5, top=1)
    assert table[["group", "word", "count"]].to_numpy().tolist() == [
        ["alp", "hill", 5],
        ["field", "farm", 5],
        ["port", "quay", 5],
    ]


@pytest.mark.parametrize(
    ("note", "words"),
    [
        ("It's 'UPSIDE-down', 180°", ["it's", "upside", "down", "180°"]),
        ("उलटी संख्या", ["उलटी", "संख्या"]),
        ("被旋转 ok", ["被旋", "旋转", "ok"]),
    ],
)
def test_words_are_found_in_any_script(note, words):
    assert split_words(note) == words


def test_bad_input_is_named(patients):
    with pytest.raises(NotFittedError):
        effective_size(UVDRORegressor())
    with pytest.raises(ValueError, match="LinearRegression with no training_losses_"):
        worst_case_rows(LinearRegression().fit(patients.X, patients.y))
    with pytest.raises(ValueError, match="top must be"):
        worst_case_rows(patients.model, top=0)
    with pytest.raises(ValueError, match="without text or categorical"):
        overrepresented(UVDRORegressor().fit(patients.X, patients.y, annotations=patients.c))
    with pytest.raises(ValueError, match="groups has shape"):
        predictive_words(patients.notes, [0, 1])
    with pytest.raises(ValueError, match="at least two groups"):
        predictive_words(patients.notes, np.zeros(200))
    with pytest.raises(ValueError, match="Lower min_count"):
        predictive_words(["a", "b"], [0, 1])
