from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from uvdro import load

COMPARE = "compare data.csv --target severity --folds 2 --baselines"


@pytest.fixture
def labelled(uvdro, patients):
    frame = patients.assign(kind=np.where(patients.attrs["honest"], "honest", "false"))
    frame.to_csv("data.csv", index=False)
    return frame


@pytest.mark.parametrize("model", ["linear", "trees"])
def test_from_a_table_to_a_verdict_and_predictions(uvdro, labelled, model):
    if model == "trees":
        pytest.importorskip("lightgbm")
    options = f"--text note --category kind --model {model} --output model.json --save robust"
    result = uvdro.json(f"{COMPARE} balanced {options} --folds 4")
    assert result["worst_group_change"]["value"] < -0.1
    assert [row["method"] for row in result["methods"]] == ["plain", "robust", "balanced"]
    assert (result["judged_on"], result["saved"], result["warnings"]) == ("labels", "robust", [])
    assert not {"note", "kind"} & set(result["features"])
    assert "cover-up" not in Path("model.json").read_text()

    labelled.drop(columns=["note", "kind", "severity"]).to_csv("new.csv", index=False)
    uvdro.text("predict model.json new.csv --output predictions.csv")
    errors = (pd.read_csv("predictions.csv").prediction - labelled.severity) ** 2
    (plain, *_) = result["methods"]
    assert errors[labelled.kind == "false"].mean() < 0.7 * plain["worst_group_loss"]


def test_the_plain_model_is_saved_unless_robustness_helps(uvdro, labelled):
    result = uvdro.json(
        f"{COMPARE} --category kind --exclude note --group smoker --output model.json"
    )
    assert (result["verdict"], result["saved"]) == ("unclear", "plain")
    assert result["left_out"]["smoker"] == "is the group"
    model = load("model.json").estimator
    assert model.mix_ == model.for_mix("training").mix_ != model.for_mix("worst").mix_


def test_a_test_file_is_judged_whole_or_by_its_own_groups(uvdro, labelled):
    labelled[:100].to_csv("data.csv", index=False)
    labelled[100:].to_csv("labelled.csv", index=False)
    later = labelled[100:].drop(columns="note").rename(columns={"kind": "cohort"})
    later[later.cohort == "false"].to_csv("shifted.csv", index=False)
    later.to_csv("later.csv", index=False)
    line = "compare data.csv --target severity --category kind --exclude note --baselines --test"
    whole = uvdro.json(f"{line} shifted.csv")
    assert (whole["verdict"], whole["judged_on"]) == ("helps", "all rows")
    by_group = uvdro.json(f"{line} later.csv --group cohort")
    assert {row["group"] for row in by_group["groups"]} == {"false", "honest"}
    assert uvdro.json(f"{line} labelled.csv")["judged_on"] == "labels"
    assert "--test has 0 rows that are no copies" in uvdro.error(f"{line} data.csv")


def test_several_groups_are_crossed(uvdro, labelled):
    result = uvdro.json(f"{COMPARE} --category kind --exclude note --group kind smoker")
    assert sum(row["group"].startswith("honest & ") for row in result["groups"]) == 2 * 2


def test_a_repeated_id_is_a_cluster_and_a_time_orders_the_folds(uvdro, labelled):
    rows = np.arange(200)
    labelled.assign(patient_id=rows // 2 + 1000, day=rows).to_csv("data.csv", index=False)
    line = f"{COMPARE} --category kind --exclude note"
    assert "200 rows are 100 observations" in uvdro.json(line)["summary"][-1]
    assert "predicted from earlier ones" in uvdro.json(f"{line} --time day")["summary"][-1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("", "Pass --text, --category, --numeric or --notes"),
        ("--category kind --group id", "--group has 200 different values"),
        ("--category kind --shift elderly", "--shift is matched with each row's notes"),
        ("--category kind --shift-share 0.2", "Add --shift"),
        ("--category kind --by-class", "--by-class crosses"),
        ("--category kind --save plain", "Add --output"),
        ("--category kind --test data.csv", "not allowed with"),
        ("--category kind --output data.csv", "is an input"),
    ],
)
def test_bad_input(uvdro, labelled, options, message):
    assert message in uvdro.error(f"{COMPARE} {options}")
