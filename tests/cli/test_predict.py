import numpy as np
import pandas as pd
import pytest

from uvdro import UVDRORegressor, load, save

PREDICT = "predict model.json new.csv --output out.csv"


@pytest.fixture
def trained(uvdro, patients):
    patients = patients.assign(severity=np.where(patients.severity > 0, "high", "low"))
    patients.to_csv("data.csv", index=False)
    uvdro.text("fit data.csv --target severity --text note --holdout 0 --output model.json")
    return patients


def output():
    return pd.read_csv("out.csv", engine="pyarrow")  # it parses floats exactly


def test_columns_match_by_name_and_each_row_stands_alone(uvdro, trained):
    model = load("model.json")
    new = trained[["city", "test", "id", "smoker", "report"]].iloc[::-7]
    new.rename(columns=str.upper).to_csv("new.csv", index=False)
    uvdro.text(f"{PREDICT} --keep city")
    found = output()
    assert list(found) == ["ID", "CITY", "prediction", "probability_high", "probability_low"]
    assert found.ID.tolist() == new.id.tolist()
    assert found.prediction.tolist() == model.predict(trained)[::-7].tolist()
    np.testing.assert_array_equal(found.iloc[:, -2:], model.predict_proba(new))


def test_unseen_and_missing_values_are_reported(uvdro, trained):
    trained.head(3).assign(city=["Bath", "Bath", "york"], test=[1, None, 2]).to_csv("new.csv")
    result = uvdro.json(PREDICT)
    assert (result["unseen"], result["filled"]) == ({"city": {"Bath": 2}}, {"test": 1})
    assert "not seen in training in 2 rows ('Bath')" in uvdro.text(PREDICT)
    assert output().probability_high.between(0, 1).tolist() == [True] * 3


def test_bad_input(uvdro, trained):
    trained.rename(columns={"report": "reprot"}).to_csv("new.csv")
    assert "no column 'report'. Did you mean 'reprot'?" in uvdro.error(PREDICT)
    assert "not a uvdro model" in uvdro.error("predict new.csv model.json --output out.csv")
    assert "is an input" in uvdro.error("predict model.json data.csv --output model.json")
    assert "is written as CSV" in uvdro.error("predict model.json data.csv --output out.xlsx")


def test_an_estimator_saved_from_python(uvdro, patients):
    X = patients[["report", "test"]]
    model = UVDRORegressor().fit(X, patients.severity, patients.note)
    save(model, "model.json")
    patients.to_csv("new.csv")
    uvdro.text(PREDICT)
    np.testing.assert_allclose(output().prediction, model.predict(X), rtol=1e-12)

    patients.assign(test=X.test.where(X.index != 4)).to_csv("new.csv")
    assert "row 6, column 'test': '' is missing" in uvdro.error(PREDICT)
    save(model.fit(X.to_numpy(), patients.severity, patients.note), "model.json")
    assert "no names" in uvdro.error(PREDICT)
