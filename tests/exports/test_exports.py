"""Answers as annotation tools export them. All values are made up.

The files in label_studio/ were exported by Label Studio 1.23.2, from the tasks of `DATA`.
"""

import json
from pathlib import Path
from xml.etree import ElementTree

import pandas as pd
import pytest

from uvdro.sheets import export_sheet, read_answers

EXPORTS = Path(__file__).parent / "label_studio"
DATA = pd.DataFrame(
    {
        "age": [31, 45, 58, 62],
        "ward": ["north", "Süd", "north", "<b>east</b>"],
        "ill": ["yes", "no", "no", "yes"],
    },
    index=["003", "001", "002", "004"],
)
CHOICES = ["indoors", "outdoors", "R&D <lab>"]
NOTES = [["out of focus", "too dark"], ['café, "late"\nagain', "rushed"], [], []]


def notes(source, ids=DATA.index, **options):
    return [sorted(found) for found in read_answers(source, ids, **options).notes]


@pytest.mark.parametrize(
    "name", ["open.csv", "open.json", "open-min.json", "uploaded-csv-min.json"]
)
def test_label_studio_notes(name):
    assert notes(EXPORTS / name) == NOTES
    assert read_answers(EXPORTS / name, DATA.index).display_columns == ["ward"]


@pytest.mark.parametrize("name", ["closed.csv", "closed.json", "closed-min.json"])
def test_label_studio_choices(name):
    labels = read_answers(EXPORTS / name, DATA.index).labels
    assert labels.dropna().to_dict() == {"003": "indoors", "001": "R&D <lab>"}
    assert labels.cat.categories.tolist() == CHOICES


def test_the_tasks_are_those_that_label_studio_took(tmp_path):
    export_sheet(DATA, tmp_path / "tasks.json", label="ill", display=["ward"], choices=CHOICES)
    tasks = json.loads((tmp_path / "tasks.json").read_bytes())
    assert tasks[0]["data"] == json.loads((EXPORTS / "closed.json").read_bytes())[0]["data"]
    form = ElementTree.parse(tmp_path / "tasks.xml")
    assert [choice.get("value") for choice in form.iter("Choice")] == CHOICES
    assert {text.get("value")[1:] for text in form.iter("Text")} <= tasks[0]["data"].keys()
    with pytest.raises(ValueError, match="for a variable"):
        export_sheet(DATA, tmp_path / "other.json", label="ill", choices=["$5", "more"])


def test_one_project_in_three_formats_counts_once():
    assert notes(sorted(EXPORTS.glob("open*"))) == NOTES


def test_two_servers_may_give_the_same_numbers():
    first = pd.read_csv(EXPORTS / "open.csv", dtype=str)
    second = first.assign(created_at="2027-01-01T00:00:00Z")
    assert notes([first, second]) == [sorted(found * 2) for found in NOTES]


def test_without_the_key_only_the_full_json_can_be_trusted(tmp_path):
    for name in ("open.json", "open-min.json"):
        text = (EXPORTS / name).read_text(encoding="utf-8").replace("uvdro_id", "other")
        (tmp_path / name).write_text(text, encoding="utf-8")
    assert notes(tmp_path / "open.json") == NOTES
    with pytest.raises(ValueError, match="Label Studio's task numbers"):
        read_answers(tmp_path / "open-min.json", DATA.index)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('[{"id": 1, "data": {"id', "cut-off"),
        ('{"format": "other"}', "not a Label Studio export"),
        ('[{"data": {}, "annotations": [1]}]', "not a Label Studio export"),
        ("[\n\n]", "no tasks"),
    ],
)
def test_other_json(tmp_path, content, message):
    (tmp_path / "a.json").write_text(content)
    with pytest.raises(ValueError, match=message):
        read_answers(tmp_path / "a.json", [1])


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ('{"text": ["a", "b"]}', ["a", "b"]),
        ('[{"start": 0, "text": "a", "labels": ["x"]}, "b"]', ["a", "b"]),
        ('{"choices": ["a"]}', ["a"]),
        ('{"a": true, "b": false}', ["a"]),
        ('{"rating": 4}', ["4"]),
        ("['a', None, 'b']", ["a", "b"]),
        (["a", "", "b"], ["a", "b"]),
        ("""['a' None "it's ' 'b"\n 'c']""", ["a", "c", "it's ' 'b"]),
        ("[]", []),
        ("[sic] dark", ["[sic] dark"]),
        ('["dark"] he said', ['["dark"] he said']),
    ],
)
def test_a_cell_that_holds_answers(cell, expected):
    assert notes(pd.DataFrame({"id": [1], "note": [cell]}), [1]) == [expected]


def test_turk_results_with_a_json_form_and_short_rows(tmp_path):
    (tmp_path / "batch.csv").write_text(
        '"AssignmentId","AssignmentStatus","Input.id","Answer.taskAnswers","Approve","Reject"\n'
        '"A1","Approved","1","[{""why"":""dark"",""feedback"":""fun""}]"\n'
        '"A2","Approved","2","[{""why"":""late""}]"'
    )
    assert notes(tmp_path / "batch.csv", [1, 2], note_columns=["why"]) == [["dark"], ["late"]]
    assert "2 short rows" in str(read_answers(tmp_path / "batch.csv", [1], note_columns="why"))
    with pytest.raises(ValueError, match=r"'Answer\.why', 'Answer\.feedback'"):
        read_answers(tmp_path / "batch.csv", [1, 2])


@pytest.mark.parametrize("order", [1, -1])
def test_a_later_rejection_holds_in_either_order(order):
    monday = pd.DataFrame({"AssignmentId": ["A1", "A2"], "Input.id": 1, "Answer.note": ["a", "b"]})
    monday["AssignmentStatus"] = "Submitted"
    tuesday = monday.assign(AssignmentStatus=["Rejected", "Approved"])
    answers = read_answers([monday, tuesday][::order], [1])
    assert (answers.notes[1], answers.n_rejected, answers.n_repeated) == (["b"], 1, 2)


@pytest.mark.parametrize(("real", "preview"), [("IP Address", "Survey Preview"), ("0", "1")])
def test_qualtrics(tmp_path, real, preview):
    names = ["Status", "ResponseId", "Q1", "uvdro_id"]
    lines = [
        ["Response Type", "Response ID", "What else do you notice?", "uvdro_id"],
        [json.dumps({"ImportId": name}) for name in ("status", "_recordId", "QID1", "uvdro_id")],
        [preview, "R_a", "testing", "id:1"],
        [real, "R_b", "dark", "id:2"],
        [real, "R_c", "-99", "id:1"],
    ]
    pd.DataFrame(lines, columns=names).to_csv(tmp_path / "survey.csv", index=False)
    pd.DataFrame(lines, columns=names).to_csv(
        tmp_path / "survey.tsv", index=False, sep="\t", encoding="utf-16"
    )
    assert notes(sorted(tmp_path.iterdir()), [1, 2]) == [[], ["dark"]]


def test_task_numbers_are_refused_without_lead_times():
    lines = pd.DataFrame({"annotation_id": [7, 8], "annotator": 1, "id": [1, 2], "note": "dark"})
    with pytest.raises(ValueError, match="Label Studio's task numbers"):
        read_answers(lines, range(3))


def test_label_studio_gets_images_and_choices_that_it_can_show(tmp_path):
    data = DATA.assign(scan=["scans\\a 1.png", "https://example.org/b.png", "", "c.png"])
    export_sheet(data, tmp_path / "tasks.json", label="ill", image="scan")
    images = [task["data"]["image"] for task in json.loads((tmp_path / "tasks.json").read_bytes())]
    assert images[:3] == ["/data/local-files/?d=scans/a%201.png", "https://example.org/b.png", ""]
    with pytest.raises(ValueError, match="Give a URL"):
        export_sheet(data.assign(scan="/a.png"), tmp_path / "b.json", label="ill", image="scan")
    with pytest.raises(ValueError, match="control character"):
        export_sheet(data, tmp_path / "b.json", label="ill", choices=["a", "\x1bb"])


def test_discarded_responses_do_not_count():
    lines = {"id": [1], "note": [["calm", "tense"]], "note.status": [["submitted", "discarded"]]}
    assert notes(pd.DataFrame(lines), [1]) == [["calm"]]


def test_the_oldest_qualtrics_layout_has_previews_too():
    lines = {"V1": ["R_a", "R_b", "R_c"], "V7": [1, 0, 0], "id": 1, "Q1": ["test", "dark", "-99"]}
    assert notes(pd.DataFrame(lines), [1]) == [["dark"]]


def test_json_lines_are_answers(tmp_path):
    (tmp_path / "a.jsonl").write_text('{"id": 1, "note": ["a", "b"]}\n{"id": 2}\n')
    assert notes(tmp_path / "a.jsonl", [1, 2]) == [["a", "b"], []]
