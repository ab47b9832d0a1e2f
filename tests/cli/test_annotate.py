import json
from pathlib import Path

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


def test_a_closed_question_on_chosen_rows_beside_the_notes_of_the_file(uvdro, patients):
    export = "annotate export data.csv --target severity --choices honest lying --output sheet.csv"
    assert uvdro.json(f"{export} --rows 40 --replicates 1")["n_notes"] == 40
    truth = pd.Series(patients.attrs["honest"], patients.id).map({True: "honest", False: "lying"})
    sheet = pd.read_csv("sheet.csv")
    sheet["note_1"] = ["dunno", *truth[sheet.id[1:]].str.upper()]
    sheet.to_csv("answers.csv", index=False)
    found = uvdro.json("annotate import data.csv answers.csv --output notes.csv")
    assert (found["missing_ids"], found["n_asked"]) == ([sheet.id[0]], 40)
    assert found["outside_choices"] == [[sheet.id[0], "dunno"]]

    kind = truth.where(truth.index.isin(sheet.id[1:])).to_numpy()
    patients.assign(kind=kind).to_csv("labelled.csv", index=False)
    direct = uvdro.json(FIT.replace("data", "labelled"), "--text", "note", "--category", "kind")
    for notes in ("notes.csv", "answers.csv"):
        joined = uvdro.json(f"{FIT} --notes {notes} --text note")
        assert joined["annotations"] == {"note": "text", "answers": "categorical"}
        assert joined["objective"] == pytest.approx(direct["objective"])
        assert "39 answers on 39 of the 40 rows asked about." in joined["remarks"]


@pytest.mark.parametrize(
    ("encoding", "separator"), [("cp1251", "^"), ("utf-8", ","), ("utf-16", "\t")]
)
def test_the_options_for_the_file_apply_to_answers_that_they_fit(uvdro, encoding, separator):
    pd.DataFrame({"id": [1, 2], "город": 3}).to_csv(
        "d.csv", index=False, sep="^", encoding="cp1251"
    )
    answers = pd.DataFrame({"id": [2, 1], "note": ["темно, увы", "размыто"]})
    answers.to_csv("a.csv", index=False, sep=separator, encoding=encoding)
    uvdro.text("annotate import d.csv a.csv --encoding cp1251 --separator ^ --output notes.csv")
    assert pd.read_csv("notes.csv").note_1.tolist() == ["размыто", "темно, увы"]


def test_label_studio_gets_tasks_and_a_configuration(uvdro, patients):
    export = "annotate export data.csv --target severity --output tasks.json"
    assert uvdro.json(export)["configuration"] == "tasks.xml"
    assert len(json.loads(Path("tasks.json").read_bytes())) == 200
    Path("tasks.json").unlink()
    assert "tasks.xml exists" in uvdro.error(export)


def test_a_text_column_that_is_nowhere(uvdro, patients):
    patients[["id", "note"]].to_csv("answers.csv", index=False)
    assert "Neither data.csv nor answers.csv" in uvdro.error(
        f"{FIT} --notes answers.csv --text why"
    )


@pytest.mark.parametrize(
    ("stated", "written"),
    [("utf-16-le", "utf-16-le"), ("utf-16-le", "utf-8"), ("utf-8", "cp1252"), ("cp850", "cp850")],
)
def test_answers_need_not_share_the_stated_encoding(uvdro, stated, written):
    Path("d.csv").write_text("id,x\n1,2\n2,3\n", encoding=stated)
    Path("a.csv").write_text("id,note\n1,café\n2,late\n", encoding=written)
    uvdro.text(f"annotate import d.csv a.csv --encoding {stated} --output notes.csv")
    assert pd.read_csv("notes.csv").note_1.tolist() == ["café", "late"]


@pytest.mark.parametrize("sheets", [["first"], ["first", "data"]])
def test_the_named_sheet_settles_a_tie_among_answers(uvdro, sheets):
    pd.DataFrame({"id": [1, 2], "x": 3}).to_excel("d.xlsx", sheet_name="data", index=False)
    with pd.ExcelWriter("a.xlsx") as book:
        for name in sheets:
            pd.DataFrame({"id": [1, 2], "note": name}).to_excel(book, sheet_name=name, index=False)
    uvdro.text("annotate import d.xlsx a.xlsx --sheet data --output notes.csv")
    assert set(pd.read_csv("notes.csv").note_1) == {sheets[-1]}


def test_no_answer_is_lost_to_an_output(uvdro, patients):
    export = "annotate export data.csv --target severity --output sheet.csv"
    uvdro.text(export)
    filled = pd.read_csv("sheet.csv").assign(note_1="a day's work")
    filled.to_csv("sheet.csv", index=False)
    filled[:5].to_csv("batch.csv", index=False)
    assert "--force" in uvdro.error("annotate import data.csv batch.csv --output sheet.csv")
    for answers in ("batch.csv", "sheet.csv"):  # the second has all that the first had
        uvdro.text(f"annotate import data.csv {answers} --output notes.csv")
    assert "--force" in uvdro.error("annotate import data.csv batch.csv --output notes.csv")
    assert "--overwrite" in uvdro.error(export)
    assert Path("sheet.csv").read_text().count("a day's work") == 200
    uvdro.text(f"{export} --force")
    assert "a day's work" not in Path("sheet.csv").read_text()


def test_label_studios_configuration_never_replaces_the_table(uvdro, patients):
    patients.to_csv("in.xml", index=False)
    line = "annotate export in.xml --target severity --output in.json --force"
    assert "in.xml is an input" in uvdro.error(line)
    assert len(pd.read_csv("in.xml")) == len(patients)
