from itertools import combinations

import numpy as np
import pandas as pd
import pytest

from uvdro.sheets import choose_rows, export_sheet, read_answers


@pytest.fixture
def data():
    return pd.DataFrame(
        {
            "age": [31.0, np.nan, 58.5],
            "smoker": [True, False, True],
            "ward name": ["=cmd()", "Süd", "north"],
            "scan": ["a.png", "b.png", "c.png"],
            "ill": ["yes", "no", "no"],
        },
        index=["007", "-x", "p3"],
    )


def load(path):
    return pd.read_csv(path, dtype=str, keep_default_na=False)


def test_wide_sheet(data, tmp_path):
    path = tmp_path / "sheet.csv"
    export_sheet(data, path, label="ill", display=["ward name"], image="scan", question="Why?")
    sheet = load(path)
    assert sheet.iloc[0].to_dict() == {
        "id": "007",
        "uvdro_id": "id:007",
        "features": "age: 31; smoker: yes",
        "display_ward_name": "'=cmd()",
        "image": "a.png",
        "label": "yes",
        "question": "Why?",
        "note_1": "",
        "note_2": "",
    }
    assert sheet.loc[1, "features"] == "age: unknown; smoker: no"
    assert path.read_bytes().startswith(b"\xef\xbb\xbf")  # or Excel would garble "Süd"


@pytest.mark.parametrize("layout", ["wide", "long"])
def test_round_trip_joins_by_id_not_position(data, tmp_path, layout):
    path = tmp_path / "sheet.csv"
    export_sheet(data, path, label="ill", display=["ward name"], replicates=3, layout=layout)
    sheet = load(path).sample(frac=1, random_state=1)
    for column in sheet.filter(like="note"):
        sheet[column] = "about " + sheet["id"].str.lstrip("'")
    sheet["id"] = sheet["id"].replace("007", "7")  # as Excel saves it
    sheet.to_csv(path, sep=";", index=False, encoding="cp1252")
    answers = read_answers(path, data.index)
    assert answers.notes.to_dict() == {key: [f"about {key}"] * 3 for key in data.index}
    assert answers.display_columns == ["ward_name"]


def test_mechanical_turk_results():
    results = pd.DataFrame(
        {
            "AssignmentStatus": ["Approved", "Rejected", "Submitted", "Approved", "Approved"],
            "Input.id": [2.0, 2.0, 2.0, 9.0, 3.0],
            "Input.note_1": "",
            "Answer.why": ["None", "spam", "too\nfaint", "lost", "{}"],
        }
    )
    ids = pd.Series([1, 2, 3], index=list("abc"))
    answers = read_answers(results, ids)
    assert answers.notes.to_dict() == {"a": [], "b": ["None", "too\nfaint"], "c": []}
    assert (answers.missing_ids, answers.unknown_ids, answers.n_rejected) == (["1", "3"], ["9"], 1)
    assert "2 notes on 1 of 3 rows" in str(answers)

    results["Answer.feedback"] = "nice task"
    with pytest.raises(ValueError, match="note_columns"):
        read_answers(results, ids)
    assert read_answers(results, ids, note_columns=["why"]).notes.equals(answers.notes)


def test_one_file_for_each_annotator():
    first = pd.DataFrame({"id": [1, 2], "note": ["a", "b"]})
    second = pd.DataFrame({"ID": [2, 1], "Response": ["d", "c"]})
    assert read_answers([first, second], [1, 2]).notes.tolist() == [["a", "c"], ["b", "d"]]


def test_agreement_is_the_mean_over_pairs():
    vectors = dict(zip("abcde", np.random.default_rng(0).normal(size=(5, 3)), strict=True))
    notes = [(1, "a"), (1, "b"), (1, "a"), (2, "c"), (2, "d"), (3, "e")]
    answers = read_answers(pd.DataFrame(notes, columns=["id", "note"]), [1, 2, 3, 4])
    agreement = answers.agreement(lambda strings: [vectors[string] for string in strings])

    unit = {key: vector / np.linalg.norm(vector) for key, vector in vectors.items()}
    pairs = [(i == j, unit[a] @ unit[b]) for (i, a), (j, b) in combinations(notes, 2)]
    assert agreement.n_pairs == 4
    assert agreement.replicates == pytest.approx(np.mean([s for same, s in pairs if same]))
    assert agreement.random_pairs == pytest.approx(np.mean([s for same, s in pairs if not same]))


def test_agreement_without_replicates_says_so():
    answers = read_answers(pd.DataFrame({"id": [1, 2], "note": ["one", "two"]}), [1, 2])
    assert "cannot be measured" in str(answers.agreement())


def test_a_filled_sheet_is_not_overwritten(data, tmp_path):
    path = tmp_path / "sheet.csv"
    path.write_text("hours of work")
    with pytest.raises(FileExistsError, match="overwrite"):
        export_sheet(data, path, label="ill")
    assert path.read_text() == "hours of work"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"label": "il"}, "Did you mean 'ill'"),
        ({"id_column": "smoker"}, "rows 1 and 3 both have the id"),
        ({"id_column": "age"}, "row 2, column 'age'.*no id"),
        ({"features": ["age"], "display": ["age"]}, "both a feature and display-only"),
        ({"replicates": 0}, "replicates"),
        ({"layout": "tall"}, "layout"),
        ({"choices": "day night"}, "two or more"),
        ({"choices": ["Day", "day"]}, "more than case"),
        ({"rows": 4}, "only 3 rows"),
        ({"rows": 0}, "rows"),
        ({"rows": 2, "features": []}, "none of the features"),
    ],
)
def test_bad_export(data, tmp_path, options, message):
    with pytest.raises(ValueError, match=message):
        export_sheet(data, tmp_path / "sheet.csv", **{"label": "ill"} | options)


def test_answers_to_other_data_are_refused():
    with pytest.raises(ValueError, match="No note belongs to a known id"):
        read_answers(pd.DataFrame({"id": ["x"], "note": ["a"]}), [1, 2])


def test_a_sheet_of_chosen_rows_asks_only_about_those(tmp_path):
    rng, path = np.random.default_rng(0), tmp_path / "sheet.csv"
    data = pd.DataFrame(rng.normal(size=(100, 3)), columns=["a", "b", "y"])
    export_sheet(data, path, label="y", rows=10, random_state=0)
    sheet = pd.read_csv(path)
    assert sheet.id.tolist() == sorted(choose_rows(data[["a", "b"]], data.y, 10, random_state=0))
    answers = read_answers(sheet.assign(note_1=[None] + ["late"] * 9), data.index)
    assert answers.missing_ids == [str(sheet.id[0])]
    assert "9 notes on 9 of the 10 rows asked about" in str(answers)


def test_closed_answers_come_back_as_labels(data, tmp_path):
    path = tmp_path / "sheet.csv"
    export_sheet(data, path, label="ill", choices=["-far", "yes"])
    filled = load(path).assign(note_1=["TRUE", "'-far", "near"], note_2=["Yes.", "yes", "-far"])
    answers = read_answers(filled, data.index)
    assert answers.labels.dropna().to_dict() == {"007": "yes", "p3": "-far"}
    assert answers.outside_choices == [("p3", "near")]
    assert "1 row on which the answers tie" in str(answers)
    assert answers.agreement().replicates == 0.5
    with pytest.raises(ValueError, match="No answer is one of the choices"):
        read_answers(filled.assign(note_1=1, note_2=2), data.index)
    with pytest.raises(ValueError, match="closed question"):
        read_answers([filled, filled[["id", "note_1"]]], data.index)


def test_the_key_outlives_the_id_but_a_single_clash_is_refused(data, tmp_path):
    export_sheet(data, tmp_path / "sheet.csv", label="ill")
    sheet = load(tmp_path / "sheet.csv").assign(note_1=list("abc"))
    for changed in (
        sheet.assign(id=[1, 2, 3]),
        sheet.drop(columns="id"),
        sheet.assign(uvdro_id=""),
    ):
        assert read_answers(changed, data.index).notes.tolist() == [["a"], ["b"], ["c"]]
    with pytest.raises(ValueError, match=r"row 1.*another row's id"):
        read_answers(sheet.replace({"id": {"007": "p3"}}), data.index)


def test_a_sheet_shows_nothing_that_identifies_a_person(tmp_path):
    people = pd.DataFrame({"age": range(40, 0, -2), "ill": [0, 1] * 10})
    people["mail"] = [f"p{i}@example.org" for i in range(20)]
    people["full name"] = [f"Jane Mary Roe{i}" for i in range(20)]
    people["tel"] = [f"+1 555 01{i:02}" for i in range(20)]
    export_sheet(people, tmp_path / "sheet.csv", label="ill")
    assert load(tmp_path / "sheet.csv").features[0] == "age: 40"


def test_a_sheet_is_not_named_as_a_page(data, tmp_path):
    with pytest.raises(ValueError, match="a sheet is CSV"):
        export_sheet(data, tmp_path / "sheet.html", label="ill")


def test_agreement_on_many_rows_is_close_to_the_exact_one(monkeypatch):
    rng = np.random.default_rng(0)
    notes = rng.choice(["dark", "late"], (2000, 1)) + rng.choice([" a", " again"], (2000, 2))
    answers = read_answers(
        pd.DataFrame(notes).add_prefix("note").assign(id=range(2000)), range(2000)
    )
    exact = answers.agreement().to_frame().iloc[0].to_dict()
    monkeypatch.setattr("uvdro._io.sheets.agreement._MAX_ROWS", 500)
    assert answers.agreement().to_frame().iloc[0].to_dict() == pytest.approx(exact, abs=0.03)
    assert len(answers.to_frame()) == answers.to_dict()["n_notes"] == 4000
