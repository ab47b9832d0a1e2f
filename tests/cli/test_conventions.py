"""What a model remembers of its training file, and the rows from which it learns nothing."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from uvdro import load

FIT = "fit train.csv --target y --features x --task regression --holdout 0 --output model.json"
PREDICT = "predict model.json new.csv --output out.csv"
STYLES = {
    "points": lambda k: f"{k}.500;{k},5",
    "commas": lambda k: f"{k},500;{k}.5",
    "percent": lambda k: f"{k}.5%;{k}.5",
    "dollars": lambda k: f"${k}.5;{k}.5",
    "bare": lambda k: f"{k}.5;{k}.5",
}


def train(uvdro, style, options=""):
    lines = ["x;y", *map(STYLES[style], range(20, 50))]
    Path("train.csv").write_text("\n".join(lines), encoding="utf-8")
    uvdro.text(f"{FIT} {options}")


def new(*lines):
    Path("new.csv").write_text("\n".join(lines) + "\n", encoding="utf-8")


@pytest.mark.parametrize(
    ("style", "cell"),
    [
        *(("points", cell) for cell in ("45.500", "45500,0", "45500.0")),
        *(("percent", cell) for cell in ("45.5%", "0.455")),
        ("commas", "45,500"),
        ("dollars", "45.5"),
        ("bare", "45,5"),
    ],
)
def test_a_number_is_read_as_in_training(uvdro, style, cell):
    train(uvdro, style)
    new("x", cell)
    uvdro.text(PREDICT)
    assert pd.read_csv("out.csv").prediction[0] == pytest.approx(45.5, abs=0.01)


@pytest.mark.parametrize(
    ("style", "lines", "message"),
    [
        ("percent", ["x", "45.5"], "no percent sign, but the training file had the sign %"),
        ("bare", ["x", "45.5%"], "the sign %, but the training file had no percent sign"),
        ("dollars", ["x", "45.5 €"], "the sign €, but the training file had the sign $"),
        ("points", ["x,z", "45.500,0.5"], "contradict the training file"),
    ],
)
def test_a_file_that_contradicts_training_is_refused(uvdro, style, lines, message):
    train(uvdro, style)
    new(*lines)
    assert message in uvdro.error(PREDICT)


def test_a_data_frame_of_text_or_numbers(uvdro):
    train(uvdro, "points")
    for cell in ("45.500", 45500.25):
        frame = pd.DataFrame({"x": [cell], "z": [0.5]})
        assert load("model.json").predict(frame) == pytest.approx([45.5], abs=0.01)


def test_a_damaged_convention(uvdro):
    train(uvdro, "bare")
    document = json.loads(Path("model.json").read_bytes())
    document["table"]["features"][0]["convention"]["decimal"] = ";"
    Path("model.json").write_text(json.dumps(document))
    with pytest.raises(ValueError, match="damaged model: the convention of 'x'"):
        load("model.json")


def test_codes_are_found_and_once_named_are_remembered(uvdro, patients):
    fit = "fit data.csv --target severity --text note --holdout 0 --output model.json"
    gaps = patients.index % 9 == 0
    patients.assign(test=patients.test.mask(gaps)).to_csv("data.csv", index=False)
    blank = uvdro.json(fit)
    patients.assign(test=patients.test.mask(gaps, -999)).to_csv("data.csv", index=False)
    assert uvdro.json(fit)["filled"] == {"test": 23}
    assert "test=-999" in load("model.json").input_names
    assert uvdro.json(f"{fit} --as-number test")["filled"] == {}
    assert uvdro.json(f"{fit} --na-values -999")["objective"] == blank["objective"]
    assert uvdro.json("predict model.json data.csv --output out.csv")["filled"] == {"test": 23}


def test_rows_of_weight_zero_change_nothing(uvdro, patients):
    fit = "fit data.csv --target severity --text note --weight w --holdout 0 --output model.json"
    plain = patients.assign(w=1, severity=np.sign(patients.severity), test=patients.test.shift())
    extra = plain.head(150).assign(w=0, test=1e4, city="Bath", severity=0.5, note="other words")
    extra = extra.assign(report="withdrawn", smoker="unsure")  # nor the kind of a column
    models = []
    for data in (plain, pd.concat([extra, plain])):
        data.to_csv("data.csv", index=False)
        assert uvdro.json(fit)["n_rows_without_target"] == 0
        models.append(Path("model.json").read_text())
    assert models[0] == models[1]


def test_lists_in_a_text_column_are_replicates(uvdro, patients):
    fit = "--target severity --holdout 0 --output model.json --text note"
    again = patients.note.sample(frac=1, random_state=0).to_numpy()
    patients.assign(again=again).to_csv("wide.csv", index=False)
    expected = uvdro.json(f"fit wide.csv {fit} again")["objective"]
    nested = patients.assign(note=[list(pair) for pair in zip(patients.note, again, strict=True)])
    nested.attrs.clear()
    nested.to_parquet("lists.parquet")
    nested.to_csv("lists.csv", index=False)
    for name in ("lists.parquet", "lists.csv"):
        assert uvdro.json(f"fit {name} {fit}")["objective"] == pytest.approx(expected)


def test_rows_of_weight_zero_keep_their_place_among_answers_and_groups(uvdro, patients):
    patients[["id", "note"]].to_csv("answers.csv", index=False)
    data = patients.drop(columns="note").assign(w=np.arange(200) % 3)
    fit = "fit data.csv --target severity --notes answers.csv --holdout 0 --output model.json"
    audit = "audit data.csv --target severity --group city --n-resamples 40"
    found = []
    for rows in (data[data.w > 0], data):
        rows.to_csv("data.csv", index=False)
        fitted = uvdro.json(f"{fit} --weight w")
        found.append((fitted["objective"], uvdro.json(f"{audit} --weight w")["gaps"]))
    assert found[0] == found[1]
    assert "unknown ids" not in str(fitted["remarks"])


def test_small_percentages_that_lost_their_sign_are_refused(uvdro):
    Path("train.csv").write_text("x,y\n" + "".join(f"0.{k}%,{k}\n" for k in range(20, 50)))
    uvdro.text(FIT)
    new("x", "0.25", "0.4")
    assert "no percent sign" in uvdro.error(PREDICT)
    new("x", "0.0025", "0.004")
    uvdro.text(PREDICT)
    assert pd.read_csv("out.csv").prediction.tolist() == pytest.approx([25, 40], abs=0.1)


@pytest.mark.parametrize(
    ("forms", "named"),
    [(["{} USD", "{} EUR"], "currency"), (["R${}", "US$ {}"], "currency"), (["₹{}", "₩{}"], "₩")],
)
def test_currencies_do_not_mix_however_they_are_written(uvdro, forms, named):
    lines = (f"{forms[k % 2].format(k % 12)},{k}\n" for k in range(60))
    Path("train.csv").write_text("x,y\n" + "".join(lines), encoding="utf-8")
    assert named in uvdro.error(FIT)


@pytest.mark.parametrize("error", ["#N/A N/A", "#NA", "Err:502", "#N/B", "#ЗНАЧ!"])
def test_no_spreadsheet_error_is_a_class(uvdro, patients, error):
    patients.assign(city=patients.city.mask(patients.index < 3, error)).to_csv("t.csv", index=False)
    result = uvdro.json("fit t.csv --target city --holdout 0 --output model.json")
    assert (len(result["classes"]), result["n_rows_without_target"]) == (3, 3)
