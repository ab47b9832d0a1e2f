import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Ridge

import uvdro
from uvdro import UVDROClassifier, UVDRORegressor, load, save

FORMAT_1 = Path(__file__).parent / "fixtures" / "model-format-1.json"


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(90, 7))
    return X, X[:, 0] + 0.3 * rng.normal(size=90), rng.random(90) < 0.3


@pytest.fixture
def round_trip(tmp_path):
    def round_trip(model):
        save(model, tmp_path / "model.json")
        return load(tmp_path / "model.json")

    return round_trip


def test_regressor_keeps_its_predictions_settings_and_certificate(data, round_trip):
    X, y, c = data
    frame = pd.DataFrame(X, columns=list("abcdefg"))
    model = UVDRORegressor(alpha=0.9, lipschitz=np.inf, annotation_metric={0: "categorical"})
    loaded = round_trip(model.fit(frame, y, annotations={0: c}))
    np.testing.assert_array_equal(loaded.predict(frame), model.predict(frame))
    assert loaded.get_params() == model.get_params()
    assert (loaded.objective_, loaded.duality_gap_) == (model.objective_, model.duality_gap_)
    with pytest.raises(ValueError, match="feature names"):
        loaded.predict(frame.iloc[:, ::-1])


@pytest.mark.parametrize(
    "labels",
    [
        np.array([False, True]),
        np.array([-1, 5, 7], dtype=np.int8),
        np.array([1.0, 2.0]),
        np.array(["None", "é", "1"]),
        np.array(["a", "b", "c"], dtype=object),
    ],
    ids=lambda labels: labels.dtype.name,
)
def test_classifier_keeps_its_labels_and_probabilities(data, round_trip, labels):
    X, y, c = data
    model = UVDROClassifier().fit(X, labels[np.digitize(y, [-0.5, 0.5]) % len(labels)], c)
    loaded = round_trip(model)
    for rows in (X, X[:1], np.asfortranarray(X)):
        np.testing.assert_array_equal(loaded.predict(rows), model.predict(rows), strict=True)
        np.testing.assert_array_equal(loaded.predict_proba(rows), model.predict_proba(rows))


@pytest.mark.parametrize("search", [uvdro.UVDRORegressorCV, uvdro.UVDROClassifierCV])
@pytest.mark.filterwarnings("ignore:The best value in")  # the grids are tiny
def test_cross_validated_estimators_keep_their_choice(data, round_trip, search):
    X, y, c = data
    model = search(lipschitz_grid=(0, 1), l2_grid=(0.01, 0.1), cv=2).fit(X, np.sign(y), c)
    loaded = round_trip(model)
    assert (type(loaded), loaded.get_params()) == (search, model.get_params())
    assert (loaded.lipschitz_, loaded.l2_) == (model.lipschitz_, model.l2_)
    np.testing.assert_array_equal(loaded.predict(X), model.predict(X))


def test_no_rows_or_notes_are_saved(data, tmp_path):
    X, y, c = data
    notes = np.where(c, "a private remark", "nothing to add")
    sizes = []
    for repeats in (1, 20):
        rows = np.tile(np.arange(len(y)), repeats)
        model = UVDRORegressor(annotation_metric="text").fit(X[rows], y[rows], notes[rows])
        save(model, tmp_path / "model.json")
        text = (tmp_path / "model.json").read_text()
        assert "private" not in text
        sizes.append(len(text.splitlines()))
    assert sizes[0] == sizes[1]


def test_an_embedder_object_is_left_out_with_a_warning(data, round_trip):
    X, y, c = data
    model = UVDRORegressor(
        annotation_metric="text", embedder=lambda notes: [[len(note), 3] for note in notes]
    )
    model.fit(X, y, np.where(c, "long note", "a"))
    with pytest.warns(UserWarning, match="embedder is a function"):
        loaded = round_trip(model)
    assert loaded.embedder is None
    np.testing.assert_array_equal(loaded.predict(X), model.predict(X))


def test_a_loaded_model_can_warm_start(data, round_trip):
    model = UVDRORegressor(warm_start=True).fit(*data)
    assert round_trip(model).fit(*data).objective_ == pytest.approx(model.objective_, rel=2e-4)


def test_only_fitted_uvdro_models_are_saved(data, tmp_path):
    with pytest.raises(NotFittedError):
        save(UVDRORegressor(), tmp_path / "model.json")
    with pytest.raises(ValueError, match="model is a Ridge"):
        save(Ridge().fit(*data[:2]), tmp_path / "model.json")


def test_format_1_stays_readable():
    """Never edit the fixture: it stands for the files that users hold."""
    model = load(FORMAT_1)
    assert isinstance(model, uvdro.TableModel)
    rows = pd.DataFrame({"City": ["York", "hull"], "smoker": ["no", "Y"], "age": [30, 61.5]})
    expected = [0.13082823472306168, 0.8496141061720703]  # from the documented formulas
    np.testing.assert_allclose(model.predict_proba(rows)[:, 1], expected, rtol=1e-12)
    assert model.predict(rows).tolist() == ["no", "yes"]
    with pytest.warns(UserWarning, match="not seen in training"):
        model.predict(rows.assign(City="Bath"))


def test_every_truncation_is_recognised(tmp_path):
    content = FORMAT_1.read_bytes().rstrip()
    for length in range(0, len(content), 13):
        (tmp_path / "model.json").write_bytes(content[:length])
        with pytest.raises(ValueError, match="cut-off"):
            load(tmp_path / "model.json")


@pytest.mark.parametrize("content", [b"a,b\n1,2\n", b"\x80\x04K\x01.", b"[1]", b"{}", b"[" * 10**5])
def test_foreign_file(tmp_path, content):
    (tmp_path / "model.json").write_bytes(content)
    with pytest.raises(ValueError, match="not a uvdro model"):
        load(tmp_path / "model.json")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 4}, "newer format 4.*Upgrade"),
        ({"version": "1"}, "its version is '1'"),
        ({"estimator": "show_config"}, "not an estimator"),
        ({"coef": [[1.0, 2.0]]}, "features does not match coef"),
        ({"coef": [[float("nan")] * 5]}, "coef does not hold finite numbers"),
        ({"intercept": [0.0, 1.0]}, "intercept has shape"),
        ({"classes": {"dtype": "str", "labels": ["a"]}}, "two or more"),
        ({"table": {"target": "ill"}}, "it has no 'id_columns'"),
        ({"parameters": None}, "damaged"),
    ],
)
def test_newer_or_damaged_file(tmp_path, change, message):
    (tmp_path / "model.json").write_text(json.dumps(json.loads(FORMAT_1.read_text()) | change))
    with pytest.raises(ValueError, match=message):
        load(tmp_path / "model.json")


def test_deep_nesting_is_damage(tmp_path):
    text = FORMAT_1.read_text().replace('"alpha": 0.2', f'"alpha": {"[" * 600}{"]" * 600}')
    (tmp_path / "model.json").write_text(text)
    with pytest.raises(ValueError, match="damaged"):
        load(tmp_path / "model.json")


def test_trees_keep_their_settings(data, round_trip):
    X, y, _ = data
    early = {"pred_early_stop": True, "pred_early_stop_freq": 2, "pred_early_stop_margin": 0.5}
    trees = LGBMClassifier(n_estimators=10, interaction_constraints=[[0], [1]], verbose=-1, **early)
    model = uvdro.ShiftRobustClassifier(trees, random_state=0).fit(X, y > 0)
    loaded, rows = round_trip(model), np.asarray(X, dtype=object)
    np.testing.assert_array_equal(loaded.predict_proba(rows), model.predict_proba(rows))
    assert loaded.estimator.get_params() == trees.get_params()
