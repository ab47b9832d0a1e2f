"""Whatever a release saved still opens whole."""

import json
import pickle
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

import uvdro
from uvdro._cli import main

# scikit-learn says this of every estimator that another version of it pickled.
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
every_estimator = pytest.mark.parametrize(
    "name", ["UVDRORegressor", "UVDROClassifier", "UVDRORegressorCV", "UVDROClassifierCV"]
)


@pytest.fixture
def table(release):
    return pd.read_csv("table.csv")


@pytest.fixture
def expected(release):
    content = json.loads(Path("expected.json").read_text(encoding="utf-8"))
    return {name: value for section in content.values() for name, value in section.items()}


def recorded(path):
    if not Path(path).exists():
        pytest.skip(f"this release could not write {path}")
    return joblib.load(path) if path.endswith(".joblib") else uvdro.load(path)


def holds(new, old):
    """Whether `new` has all that `old` has."""
    if isinstance(old, dict):
        return all(holds(new[key], value) for key, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds, new, old))
    return new == old


def assert_predicts(model, X, outputs, atol=1e-12):
    for method, values in outputs.items():
        if isinstance(values[0], str):
            assert getattr(model, method)(X).tolist() == values
        else:
            assert_allclose(getattr(model, method)(X), values, atol=atol)


@every_estimator
@pytest.mark.filterwarnings("ignore:scoring is a RobustRiskScorer")  # JSON cannot hold one
@pytest.mark.parametrize(("load", "suffix"), [(joblib.load, "joblib"), (uvdro.load, "json")])
def test_a_saved_estimator_predicts_the_same(record, table, expected, name, load, suffix):
    model, (X, _, _) = load(f"{name}.{suffix}"), record.training_data(table, name)
    assert repr(clone(model)) == repr(model)
    uvdro.save(model, "again.json")
    for copy in (model, uvdro.load("again.json"), pickle.loads(pickle.dumps(model))):
        assert_predicts(copy, X, expected[name]["outputs"])


@every_estimator
@pytest.mark.filterwarnings("ignore:The best value in")  # the grids are tiny
def test_a_pickled_estimator_explains_itself_and_refits(record, table, expected, name):
    model, (X, y, notes) = joblib.load(f"{name}.joblib"), record.training_data(table, name)
    assert "cover" in set(uvdro.explain.predictive_words(model, table["city"], top=30)["word"])
    assert len(uvdro.explain.worst_case_rows(model)) > 0
    for refitted in (clone(model).fit(X, y, notes), model.fit(X, y, notes)):
        assert [key for key in expected[name]["attributes"] if not hasattr(refitted, key)] == []
        # Two fits agree in their objectives to tol, and so in their parameters to about its root.
        assert_predicts(refitted, X, expected[name]["outputs"], atol=0.02)


@pytest.mark.parametrize(
    ("load", "path"), [(joblib.load, "TableModel.joblib"), (uvdro.load, "table-model.json")]
)
def test_a_command_line_model_predicts_the_same(table, expected, load, path):
    model = load(path)
    assert "severity" in repr(model)
    assert {"report", "smoker", "city=hull"} <= set(model.input_names)
    uvdro.save(model, "again.json")
    for copy in (model, uvdro.load("again.json"), pickle.loads(pickle.dumps(model))):
        for data in ("table.csv", table):
            assert_allclose(copy.predict(data), expected["TableModel"], atol=1e-12)


def test_the_predict_command_reads_an_old_model(expected):
    assert main(["predict", "table-model.json", "table.csv", "--output", "out.csv"]) == 0
    assert_allclose(pd.read_csv("out.csv")["prediction"], expected["TableModel"], atol=1e-9)


def test_a_filled_sheet_joins_to_its_rows(table):
    answers = uvdro.sheets.read_answers("filled-sheet.csv", table["id"])
    assert [list(notes) for notes in answers.notes] == [[note] for note in table["note"]]


def test_a_sheet_with_hashed_ids_trains_the_same_model(table):
    fit = "fit table-without-ids.csv --target severity --holdout 0"
    assert main(f"{fit} --text note --output direct.json".split()) == 0
    assert main(f"{fit} --notes filled-long-sheet.csv --output joined.json".split()) == 0
    direct, joined = (uvdro.load(f"{name}.json").predict(table) for name in ("direct", "joined"))
    assert_allclose(joined, direct, atol=0.02)


def test_pickled_annotations_give_the_same_distances(record, table, expected):
    encoded, (X, y, _) = joblib.load("EncodedAnnotations.joblib"), record.training_data(table, "")
    assert "note (text), city (categorical), test (numeric)" in repr(encoded)
    assert_allclose(encoded[:8].distances().toarray(), expected["EncodedAnnotations"], atol=1e-9)
    model = uvdro.UVDRORegressor().fit(X, y, annotations=encoded)
    assert model.converged_


def test_a_pickled_solver_gives_the_same_risk(table, expected):
    risk = joblib.load("RiskSolver.joblib").solve(np.abs(table["severity"]))
    assert risk.value == pytest.approx(expected["RiskSolver"], rel=1e-7)


def test_a_pickled_audit_holds_the_same_figures(expected):
    audit = joblib.load("Audit.joblib")
    assert holds(json.loads(audit.to_json()), expected["Audit"])
    assert "York" in repr(audit)
    assert len(audit.to_frame()) == len(audit.gaps)


@pytest.mark.parametrize("suffix", ["joblib", "json"])
@pytest.mark.parametrize("kind", ["Regressor", "Classifier", "Regressor-trees", "Classifier-trees"])
def test_a_saved_shift_model_predicts_the_same(record, table, expected, kind, suffix):
    name = f"ShiftRobust{kind}"
    model, (X, y, _) = recorded(f"{name}.{suffix}"), record.training_data(table, name)
    uvdro.save(model, "again.json")
    for copy in (model, uvdro.load("again.json"), pickle.loads(pickle.dumps(model))):
        assert_predicts(copy, X, expected[name]["outputs"])
        assert "True" in str(copy.subpopulations_)
    assert clone(model).fit(X, y, record.is_misreported(table)).route_ == "labels"


def test_a_pickled_shift_model_keeps_its_pipeline_and_weights(record, table, expected):
    name = "ShiftRobustRegressor-pipeline"
    model = recorded(f"{name}.joblib")
    assert_predicts(model, record.training_data(table, name)[0], expected[name]["outputs"])
    assert model.sample_weight_.tolist() == expected[name]["weights"]


@pytest.mark.parametrize("suffix", ["joblib", "json"])
@pytest.mark.parametrize("name", ["compared-linear", "compared-trees"])
def test_a_model_that_compare_saved_predicts_the_same(expected, name, suffix):
    model = recorded(f"{name}.{suffix}")
    uvdro.save(model, "again.json")
    for copy in (model, uvdro.load("again.json")):
        assert_allclose(copy.predict("table.csv"), expected[name], atol=1e-12)


@pytest.mark.parametrize("name", ["Comparison", "Audit-refits", "DecisionGaps"])
def test_a_pickled_result_holds_the_same_figures(expected, name):
    result = recorded(f"{name}.joblib")
    assert holds(json.loads(result.to_json()), expected[name])
    assert ("Verdict" if name == "Comparison" else "York") in repr(result)
