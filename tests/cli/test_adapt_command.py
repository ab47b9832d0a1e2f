from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from uvdro import ShiftRobustRegressor, load, save
from uvdro._cli import main

ADAPT = "adapt model.json new.csv --output new.json"
PREDICT = "predict model.json new.csv --output out.csv"


def draw(share, seed, n=400):
    rng = np.random.default_rng(seed)
    rural = rng.random(n) < share
    frame = pd.DataFrame(
        {
            "distance": rng.normal(10 + 6 * rural, 3),
            "rate": rng.uniform(4, 5, n),
            "plan": rng.choice(["basic", "full"], n),
            "area": np.where(rural, "rural", "urban"),
        }
    )
    return frame.assign(cost=frame.rate + 3 * rural + rng.normal(0, 1, n)).round(3)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    data, model = (tmp_path_factory.mktemp("adapt") / name for name in ("data.csv", "model.json"))
    draw(0.15, 0).to_csv(data, index=False)
    options = ["--target", "cost", "--category", "area", "--output", str(model)]
    assert main(["compare", str(data), *options]) == 0
    return model.read_bytes()


@pytest.fixture
def new(saved, uvdro):
    Path("model.json").write_bytes(saved)
    frame = draw(0.8, 1).drop(columns="area")
    frame.to_csv("new.csv", index=False)
    return frame


def predictions():
    return pd.read_csv("out.csv").prediction.to_numpy()


def test_outcomes_are_used_where_the_file_has_them(uvdro, new):
    new.drop(columns="cost").to_csv("new.csv", index=False)
    result = uvdro.json(ADAPT)
    assert (result["n_outcomes"], result["loss"]) == (0, None)
    assert load("new.json").estimator.mix_["rural"] > 0.6
    assert result["features"][0]["name"] == "distance"
    assert result["features"][0]["new"] == pytest.approx(new.distance.mean())

    new.assign(cost=new.cost[:100] + 5).to_csv("new.csv", index=False)
    assert "On 100 outcomes" in uvdro.text(f"{ADAPT} --report change.html")
    assert "The features that moved most" in Path("change.html").read_text(encoding="utf-8")
    uvdro.text("predict new.json new.csv --output out.csv")
    assert predictions()[:100].mean() == pytest.approx(new.cost[:100].mean() + 5, abs=0.05)
    np.testing.assert_allclose(predictions(), load("model.json").adapt("new.csv").predict(new))
    assert "leaves out" in uvdro.text("predict new.json new.csv --output out.csv --mix training")


def test_a_model_from_python_needs_its_target_named(uvdro, new):
    old, columns = draw(0.15, 0), ["distance", "rate"]
    model = ShiftRobustRegressor(random_state=0).fit(old[columns], old.cost, old.area)
    save(model, "model.json")
    assert "only --target" in uvdro.text(ADAPT)
    uvdro.text(f"{ADAPT} --target cost")
    expected = model.adapt(new[columns], new.cost).predict(new[columns])
    np.testing.assert_allclose(load("new.json").predict(new[columns]), expected)


def test_bad_input_writes_nothing(uvdro, new):
    fixtures = Path(__file__).parents[1] / "fixtures"
    for name in ("model-format-1.json", "model-format-2-linear.json"):
        assert "Refit it" in uvdro.error("adapt", fixtures / name, "new.csv")
    assert "is an input" in uvdro.error("adapt model.json new.csv --output model.json")
    assert "no column 'cots'" in uvdro.error(f"{ADAPT} --target cots")
    assert "column 'plan'" in uvdro.error(f"{ADAPT} --target plan")
    new.drop(columns="rate").to_csv("new.csv", index=False)
    assert "no column 'rate'" in uvdro.error(ADAPT)
    assert not Path("new.json").exists()


@pytest.mark.parametrize("mix", ["rural=0.9 urban=0.1", "urban=10%,rural=90%"])
def test_predict_for_a_mix(uvdro, new, mix):
    uvdro.text(f"{PREDICT} --mix {mix}")
    expected = load("model.json").for_mix({"rural": 0.9, "urban": 0.1}).predict(new)
    np.testing.assert_allclose(predictions(), expected)


@pytest.mark.parametrize(
    ("mix", "message"),
    [
        ("rurale=1", "subpopulations are ['rural', 'urban']"),
        ("rural=0.9", "sum to 0.9"),
        ("rural=0.5 rural=0.5", "twice"),
        ("rural=-1 urban=2", "from 0 to 1"),
        ("rural", "--mix takes"),
    ],
)
def test_a_bad_mix(uvdro, new, mix, message):
    assert message in uvdro.error(f"{PREDICT} --mix {mix}")


def test_predict_names_a_feature_that_left_its_range(uvdro, new):
    assert uvdro.json(PREDICT)["outside"] == []
    new.assign(rate=new.rate - 3).to_csv("new.csv", index=False)
    assert "100% of 'rate' lies outside its training range, 4.01 to 4.97." in uvdro.text(PREDICT)


def test_every_data_row_gets_one_prediction(uvdro, new):
    Path("new.csv").write_text("plan,distance,rate\nfull,9,4.5\n,,\nbasic,20,4.5\nTotal,12,4.4\n")
    uvdro.text(PREDICT)
    whole = pd.DataFrame({"plan": ["full", "basic"], "distance": [9, 20], "rate": 4.5})
    assert len(predictions()) == 4
    np.testing.assert_allclose(predictions()[[0, 2]], load("model.json").predict(whole))


def test_a_report_does_not_quote_a_cell_that_one_row_has(uvdro, new):
    new.assign(plan=new.plan.mask(new.index == 7, "ask jane")).to_csv("new.csv", index=False)
    uvdro.json(f"{ADAPT} --report change.html")
    page = Path("change.html").read_text(encoding="utf-8")
    assert "not seen in training in 1 row" in page
    assert "jane" not in page
