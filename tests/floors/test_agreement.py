"""Entry points that stand on one floor give one answer."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline

import uvdro
from uvdro import noise
from uvdro._held_out.folds import split_share
from uvdro._inputs import read_rows
from uvdro._inputs.view import NumericView
from uvdro._io.table_model import as_table_model
from uvdro._utils.messages import InputError, arg
from uvdro.datasets import make_medical
from uvdro.explain import shuffle_test

FIXTURES = Path(__file__).parents[1] / "fixtures"
REGRESSORS = [
    uvdro.UVDRORegressor(lipschitz=0),
    uvdro.ShiftRobustRegressor(random_state=0),
    noise.CorrectedLinearRegression(),
]


@pytest.fixture
def decisions():
    rng = np.random.default_rng(0)
    chance, group = rng.random(800), rng.choice(["a", "b"], 800)
    return np.where(rng.random(800) < chance, "yes", "no"), chance, group


@pytest.mark.parametrize(
    "form",
    [
        lambda p: np.column_stack([1 - p, p]),
        lambda p: pd.DataFrame({"score_yes": p, "score_no": 1 - p}),
        lambda p: pd.Series(1 - p, name="probability_no"),
        lambda p: pd.Series(1 - p, name="Score no"),
        lambda p: pd.Series(p, name="model_no"),
    ],
)
def test_diagnose_and_the_audit_read_chances_alike(decisions, form):
    y, chance, group = decisions

    def figures(predictions):
        rates = noise.decision_gaps(y, predictions, group).by_group["calibration"]
        return [uvdro.diagnose(None, y, group, predictions=predictions).loss, *rates["a"]]

    assert figures(form(chance)) == pytest.approx(figures(chance))


def test_true_is_a_yes_and_a_table_of_chances_needs_no_outcomes(decisions):
    y, chance, group = decisions
    found = uvdro.diagnose(None, y, group, predictions=chance > 0.5)
    assert found.loss == pytest.approx(np.mean((y == "yes") != (chance > 0.5)))
    gaps = noise.decision_gaps(None, np.column_stack([1 - chance, chance]), group)
    assert gaps.by_group["selection_rate"]["a"].value == pytest.approx(
        np.mean(chance[group == "a"] >= 0.5)
    )


def test_a_table_of_chances_is_refused_if_nothing_says_which_column_is_yes(decisions):
    y, chance, group = decisions
    with pytest.raises(InputError, match="with a column for each of 'yes'"):
        noise.decision_gaps(
            np.where(y == "yes", y, None),
            np.column_stack([1 - chance, chance]),
            group,
            pos_label="yes",
        )


def test_only_given_chances_on_independent_rows_are_called_reversed(decisions):
    y, chance, group = decisions
    assert "1 minus it" in uvdro.diagnose(None, y, group, predictions=1 - chance).remarks[0]
    for seed in range(10):
        rng, person = np.random.default_rng(seed), np.arange(800) // 20
        y, X = rng.integers(2, size=40)[person], rng.normal(size=(800, 2))
        for given in (None, rng.random(40)[person]):
            assert not uvdro.diagnose(X, y, predictions=given, clusters=person).remarks


def test_a_blank_changes_neither_the_task_nor_a_columns_kind():
    y = pd.Series([0, 1, 2, None] * 5)
    assert read_rows(None, y, allow_missing=True).n_classes == 3
    vectors = pd.DataFrame({"v": [[None, 1.0], *[[k, 2.0 * k] for k in range(20)]]})
    assert NumericView.learn(vectors).names == ["v0", "v1", "v0 is blank"]
    found = uvdro.diagnose(np.eye(30), np.arange(30.0), predictions=[pd.NA, *[0.5] * 29])
    assert found.n_searched + found.n_confirmed == 29


@pytest.mark.parametrize("model", REGRESSORS, ids=lambda model: type(model).__name__)
def test_scoring_matches_by_index_and_predicting_raises_the_one_error(model):
    X, y, _ = make_medical(200, random_state=0)
    X, y = pd.DataFrame(X, columns=["a", "b"]), pd.Series(y)
    model.fit(X, y)
    assert model.score(X, y[::-1]) == model.score(X, y) > 0.3
    with pytest.raises(InputError, match="Turn 'a' into numbers with no blanks"):
        model.predict(X.assign(a=np.nan))


def test_a_fits_parameters_are_matched_by_index():
    class Offset(LinearRegression):
        def fit(self, X, y, offset):
            return super().fit(X, y - np.asarray(offset))

    X, y, _ = make_medical(100, random_state=0)
    y = pd.Series(y)
    model = uvdro.ShiftRobustRegressor(Offset()).fit(X, y, offset=y[::-1])
    assert model.predict(X) == pytest.approx(0)


def test_a_validation_set_as_long_as_the_data_is_passed_whole():
    class Validated(LinearRegression):
        def fit(self, X, y, y_val):
            return super().fit(X, np.full(len(y), len(y_val)))

    X, y, _ = make_medical(100, random_state=0)
    y = pd.Series(y)
    model = uvdro.ShiftRobustRegressor(Validated()).fit(X, y, y_val=y.set_axis(y.index + 100))
    assert model.training_losses_ == pytest.approx((y - 100) ** 2)


def test_decisions_in_the_outcomes_own_terms_may_oppose_them(decisions):
    y, chance, group = decisions
    gaps = noise.decision_gaps(y == "yes", chance < 0.5, group)
    assert gaps.counts["selection_rate"]["a"][0] == np.sum(chance[group == "a"] < 0.5)


def test_a_category_that_all_but_fixes_a_quantity_is_still_searched():
    rng = np.random.default_rng(0)
    plan = rng.integers(4, size=3000)
    y = 100 * plan + rng.normal(0, np.where(plan == 3, 4, 1))
    X = pd.DataFrame({"plan": np.array(list("ABCD"))[plan]})
    found = uvdro.diagnose(X, y, predictions=100.0 * plan, random_state=0)
    assert found.findings[0].name == 'plan = "D"'


def test_the_audit_knows_a_code_by_its_name_and_no_loss_below_zero():
    losses = np.random.default_rng(0).standard_t(3, 240) ** 2
    gaps = noise.group_gaps(losses, {"clinic": 101 + np.arange(240) % 12}, random_state=0)
    assert list(gaps.sizes) == list(range(101, 113))
    assert min(mean.low for mean in gaps.by_group.values()) == 0


def test_a_dict_of_columns_gives_their_intersections():
    groups = {"sex": ["f", "m", "f", None], "site": pd.Series([1, 1, 2, 2])}
    found = read_rows(np.eye(4), np.arange(4.0), groups=groups).groups
    assert (found.names, found.codes.tolist()) == (["f & 1", "f & 2", "m & 1"], [0, 2, 1, -1])


def test_encoded_annotations_are_searched_as_the_raw_ones_are():
    X, y, c = make_medical(1000, q=0.1, random_state=0)
    raw = pd.DataFrame({"kind": np.where(c < 0, "odd", "usual")})
    for annotations in (raw, uvdro.EncodedAnnotations(raw)):
        found = uvdro.diagnose(X, y, annotations, random_state=0)
        assert found.findings[0].name == 'kind = "odd"'


def test_a_shuffle_test_survives_refits_that_fall_back_to_plain_training():
    X, y, c = make_medical(400, q=0.1, random_state=0)
    X_test, y_test, _ = make_medical(400, q=0.8, random_state=1)
    notes = c + 0.1 * np.random.default_rng(0).normal(size=400)
    test = {"X_test": pd.DataFrame(X_test), "y_test": pd.Series(y_test)[::-1], "n_repeats": 3}
    found = shuffle_test(uvdro.ShiftRobustRegressor(random_state=0), X, y, notes, **test)
    model = uvdro.ShiftRobustRegressor(random_state=0).fit(X, y, notes)
    assert found.score == pytest.approx(model.score(X_test, y_test))
    assert found.shuffled_scores == pytest.approx(model.for_mix("training").score(X_test, y_test))


def test_a_share_held_out_in_time_leaves_its_clusters_out_of_training():
    person, time = np.divmod(np.arange(400), 10)
    rows = read_rows(np.zeros((400, 1)), np.arange(400.0), clusters=person, time=time)
    train, held = split_share(0.2, rows, person, np.random.default_rng(0))
    assert (len(train), len(held)) == (32 * 8, 8 * 2)
    assert time[train].max() < time[held].min()
    assert not set(person[train]) & set(person[held])


def test_a_search_keeps_copies_out_of_training_under_any_splitter():
    X, y, _ = make_medical(60, random_state=0)
    X, y = np.vstack([X, X[:10]]), np.append(y, y[:10])
    sizes = []

    def scoring(model, X_held, y_held):
        sizes.append(len(X_held))
        return -np.mean((model.predict(X_held) - y_held) ** 2)

    search = uvdro.UVDRORegressorCV(lipschitz_grid=[0], l2_grid=[0], cv=KFold(7), scoring=scoring)
    fresh = LinearRegression().fit(X[10:60], y[10:60])
    first = search.fit(X, y).cv_results_["split0_test_score"][0]
    assert sizes == [10] * 7
    assert first == pytest.approx(-np.mean((fresh.predict(X[:10]) - y[:10]) ** 2), rel=1e-3)


def test_a_column_that_the_model_drops_does_not_clear_an_echo():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=1500), "dropped": rng.normal(size=1500)})
    y = X["x"] + rng.normal(size=1500)
    model = make_pipeline(make_column_transformer(("passthrough", ["x"])), LinearRegression())
    is_high = y + 1.5 * X["dropped"] > 2.5
    result = uvdro.compare(X, y, is_high, estimator=model, baselines=[], random_state=0)
    assert result.verdict == "unclear"
    assert "noisy restatement" in " ".join(result.summary)


def test_trees_of_format_2_take_blanks_from_a_file_as_they_do_in_python(tmp_path):
    pytest.importorskip("lightgbm")
    document = json.loads((FIXTURES / "model-format-2-trees.json").read_text()) | {"table": None}
    (path := tmp_path / "model.json").write_text(json.dumps(document))
    model = uvdro.load(path)
    names = model.feature_names_in_ = np.array(
        [f"c{j}" for j in range(model.n_features_in_)], object
    )
    X = pd.DataFrame(np.where(np.eye(len(names)), np.nan, 0.5), columns=names)
    assert (as_table_model(model, path).predict(X) == model.predict(X)).all()


def test_a_message_keeps_users_text_and_rewords_only_its_own_mentions():
    name = "{arg.l2} l2"
    error = InputError(f"{name!r} needs {arg.l2:0}.")
    assert str(InputError(format(arg.eta, "[1,\n 2]"))) == "eta=[1,\n 2]"
    assert str(error) == "'{arg.l2} l2' needs l2=0."
    assert error.worded(lambda name, value: f"--{name} {value}") == "'{arg.l2} l2' needs --l2 0."
