import pandas as pd
import pytest

FIT = "fit data.csv --target severity --holdout 0 --output model.json"


@pytest.mark.parametrize("has_ids", [True, False])
def test_export_answer_import_and_fit(uvdro, patients, has_ids):
    direct = uvdro.json(f"{FIT} --text note --exclude city")
    data = patients.drop(columns=["note"] if has_ids else ["note", "id"])
    data.to_csv("data.csv", index=False)
    uvdro.text("annotate export data.csv --target severity --display city --output sheet.csv")

    sheet = pd.read_csv("sheet.csv", keep_default_na=False).assign(note_1=patients.note)
    sheet.sample(frac=1, random_state=0).to_excel("answers.xlsx", index=False)
    data.sample(frac=1, random_state=1).to_csv("data.csv", index=False)
    found = uvdro.json("annotate import data.csv answers.xlsx --output notes.csv")
    assert (found["n_notes"], found["missing_ids"], found["unknown_ids"]) == (200, [], [])

    for notes in ("notes.csv", "answers.xlsx"):
        joined = uvdro.json(f"{FIT} --notes {notes}")
        assert joined["left_out"]["city"] == "is display-only"
        assert joined["objective"] == pytest.approx(direct["objective"], rel=2e-4)


def test_partial_and_stray_answers_are_reported(uvdro, patients):
    patients.rename(columns={"id": "case"}).to_csv("data.csv", index=False)
    answers = pd.DataFrame({"case": ["p1", "p1", "p2", "zz"], "why": ["lied", "a lie", "ok", "?"]})
    answers.to_csv("answers.csv", index=False)
    out = uvdro.text("annotate import data.csv answers.csv --id case --text why")
    assert "3 notes on 2 of 200 rows" in out
    assert "unknown ids: 'zz'" in out
    assert "random pairs" in out
    assert uvdro.json(f"{FIT} --notes answers.csv --id case --text why")["n_unannotated"] == 198


def test_a_sheet_is_replaced_only_on_request(uvdro, patients):
    export = "annotate export data.csv --target severity --output sheet.csv"
    uvdro.text(export)
    assert "--overwrite" in uvdro.error(export)
    assert uvdro.json(f"{export} --overwrite --layout long --replicates 3")["n_notes"] == 600
    assert len(pd.read_csv("sheet.csv")) == 600


def test_answers_are_not_joined_on_other_ids_than_the_sheet_has(uvdro, patients):
    patients.assign(case=patients["id"].to_numpy()[::-1]).to_csv("data.csv", index=False)
    uvdro.text("annotate export data.csv --target severity --id case --output sheet.csv")
    pd.read_csv("sheet.csv").assign(note_1="lied").to_csv("answers.csv", index=False)
    assert "Give the --id" in uvdro.error("annotate import data.csv answers.csv")
    assert uvdro.json("annotate import data.csv answers.csv --id case")["n_notes"] == 200
