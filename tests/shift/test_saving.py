import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from uvdro import ShiftRobustClassifier, ShiftRobustRegressor, load, save

FIXTURES = Path(__file__).parents[1] / "fixtures"
SMALL = {"n_estimators": 8, "num_leaves": 4, "verbose": -1, "n_jobs": 1}


def round_trip(model, folder):
    save(model, folder / "model.json")
    return load(folder / "model.json")


@pytest.mark.parametrize("estimator", [None, LGBMRegressor(**SMALL)], ids=["linear", "trees"])
def test_a_regressor_comes_back_whole(medical, estimator, tmp_path):
    X = pd.DataFrame(medical.X, columns=["a report", "a test"])
    model = ShiftRobustRegressor(estimator, random_state=0).fit(X, medical.y, medical.notes)
    loaded = round_trip(round_trip(model, tmp_path), tmp_path)
    np.testing.assert_array_equal(loaded.predict(X), model.predict(X))
    np.testing.assert_array_equal(loaded.held_out_risks_, model.held_out_risks_)
    assert (loaded.route_, repr(loaded.subpopulations_)) == ("notes", repr(model.subpopulations_))
    for mix in ("training", dict.fromkeys(model.mix_, 1 / len(model.mix_))):
        np.testing.assert_allclose(loaded.for_mix(mix).predict(X), model.for_mix(mix).predict(X))
    refitted = clone(loaded).fit(X, medical.y, medical.notes)
    np.testing.assert_allclose(refitted.predict(X), model.predict(X))


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("estimator", [None, LGBMClassifier(**SMALL)], ids=["linear", "trees"])
def test_a_classifier_comes_back_whole(medical, estimator, n_classes, tmp_path):
    y = np.array(["a", "b", "c"])[np.digitize(medical.y, [0, 1][: n_classes - 1])]
    model = ShiftRobustClassifier(estimator, random_state=0).fit(medical.X, y, medical.labels)
    loaded = round_trip(model, tmp_path)
    for method in ("predict", "predict_proba"):
        expected = getattr(model, method)(medical.X)
        np.testing.assert_array_equal(getattr(loaded, method)(medical.X), expected, strict=True)


def test_trees_keep_their_categories_and_refuse_bare_numbers(medical, tmp_path):
    X = pd.DataFrame({"band": pd.Categorical(10 * np.round(medical.X[:, 0]).astype(int))})
    model = ShiftRobustRegressor(LGBMRegressor(**SMALL)).fit(X, medical.y, medical.labels)
    loaded = round_trip(model, tmp_path)
    few = X.head(5).astype(int).astype("category")
    np.testing.assert_array_equal(loaded.predict(few), model.predict(X.head(5)))
    with pytest.raises(ValueError, match="categories"):
        loaded.predict(X.to_numpy(float))


def test_saved_trees_name_no_level_that_one_row_has(medical, tmp_path):
    X = pd.DataFrame(medical.X, columns=["a", "b"])
    X["mail"] = pd.Categorical([f"p{k}@private" for k in range(len(X))])
    X["size"] = pd.cut(X["a"], [-np.inf, X["a"].min(), 0, np.inf], labels=["least", "low", "high"])
    X["town"] = pd.Categorical(
        np.where(X.index == 7, "private", np.where(X["b"] > 0, "Ely", "Rye"))
    )
    model = ShiftRobustRegressor(LGBMRegressor(**SMALL)).fit(X, medical.y, medical.labels)
    save(model, path := tmp_path / "model.json")
    assert "private" not in path.read_text()
    np.testing.assert_array_equal(load(path).predict(X), model.predict(X))


def test_damaged_trees_are_refused_before_lightgbm_reads_them(medical, tmp_path):
    model = ShiftRobustRegressor(LGBMRegressor(**SMALL)).fit(medical.X, medical.y, medical.labels)
    save(model, path := tmp_path / "model.json")
    document = json.loads(path.read_text())
    document["trees"]["lightgbm"] = document["trees"]["lightgbm"][:700]
    path.write_text(json.dumps(document))
    with pytest.raises(ValueError, match=r"damaged.*checksum"):
        load(path)


def test_other_estimators_are_sent_to_skops_or_joblib(medical, tmp_path):
    model = ShiftRobustRegressor(Ridge()).fit(medical.X, medical.y, medical.labels)
    with pytest.raises(ValueError, match=r"Ridge.*skops.*joblib"):
        save(model, tmp_path / "model.json")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("estimator", [None, Ridge()], ids=["linear", "wrapped"])
def test_a_pickle_holds_no_notes_and_no_training_rows(medical, estimator):
    notes = [f"{note} said patient{k}x" for k, (note, _) in enumerate(medical.notes)]
    model = ShiftRobustRegressor(estimator, random_state=0).fit(medical.X, medical.y, notes)
    content = pickle.dumps(model)
    assert model.route_ == "notes"
    np.testing.assert_array_equal(
        pickle.loads(content).predict(medical.X), model.predict(medical.X)
    )
    assert not any(f"patient{k}x".encode() in content for k in range(len(notes)))
    assert not any(value.tobytes() in content for value in [*medical.X[:50].flat, *medical.y[:50]])


def test_nothing_stored_holds_what_one_row_wrote(medical, tmp_path):
    X = pd.DataFrame(medical.X, columns=["a", "b"], index=[f"id{k}x" for k in range(1000)])
    X["comment"] = pd.Categorical(np.where(np.arange(1000) == 7, "Jane Roe", "none"))
    labels = np.where(np.arange(1000) == 7, "John Doe", medical.labels)
    encoder = make_column_transformer(
        (OneHotEncoder(categories=[["none"]], handle_unknown="ignore"), ["comment"]),
        remainder="passthrough",
    )
    wrapped = ShiftRobustRegressor(make_pipeline(encoder, Ridge())).fit(X, medical.y, labels)
    linear = ShiftRobustRegressor().fit(X[["a", "b"]], medical.y, labels)
    save(linear, path := tmp_path / "model.json")
    for content in (pickle.dumps(wrapped), pickle.dumps(linear), path.read_bytes()):
        assert not any(text in content for text in (b"Jane Roe", b"John Doe", b"id7x"))


@pytest.mark.parametrize("name", ["linear", "trees"])
def test_format_2_keeps_opening(name):
    model = load(FIXTURES / f"model-format-2-{name}.json")
    expected = pd.read_csv(FIXTURES / "model-format-2-predictions.csv")
    with pytest.warns(UserWarning, match="Filled 1 "):  # the saved code, -999
        predictions = model.predict_proba(FIXTURES / "model-format-2-rows.csv")[:, 1]
    np.testing.assert_allclose(predictions, expected[name], rtol=1e-12)
    assert model.estimator.subpopulations_.route == "labels"
    with pytest.raises(ValueError, match=r"earlier release.*Refit"):
        model.estimator.for_mix("training")


def test_a_model_of_counts_stays_above_zero_until_the_outcomes_do_not(medical, tmp_path):
    counts = np.random.default_rng(0).poisson(np.exp(medical.y))
    trees = LGBMRegressor(objective="poisson", **SMALL)
    model = ShiftRobustRegressor(trees, random_state=0).fit(medical.X, counts, medical.labels)
    for each in (model, round_trip(model, tmp_path), model.adapt(medical.X, counts)):
        assert each.predict(medical.X).min() > 0
    assert model.adapt(medical.X, counts - 50.0).predict(medical.X).mean() < -40
