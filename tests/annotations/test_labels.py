import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from uvdro._annotations import encode_annotations
from uvdro.datasets import simulate_notes

N_ROWS = 600
IS_RARE = np.arange(N_ROWS) % 7 == 0
IS_KNOWN = np.arange(N_ROWS) % 15 == 0
PHRASES = {True: ["rotated"], False: ["upright"]}
NOTES = [notes[0] for notes in simulate_notes(IS_RARE, phrases=PHRASES, random_state=0)]


def infer(annotations, **options):
    return encode_annotations(annotations, infer_labels=True, **options)


def partly_labelled(rare, usual, blank=None):
    return [(rare if r else usual) if k else blank for r, k in zip(IS_RARE, IS_KNOWN, strict=True)]


@pytest.mark.parametrize(
    ("column", "rare", "usual"),
    [
        (partly_labelled("yes", "no"), "yes", "no"),
        (partly_labelled("yes", "no", ""), "yes", "no"),
        (
            partly_labelled("It is turned over", "It is as usual"),
            "It is turned over",
            "It is as usual",
        ),
        (pd.Series(partly_labelled("old", "young", np.nan)), "old", "young"),
        (partly_labelled(["old"], ["young", "young"], []), "old", "young"),
        (partly_labelled(True, False, np.nan), True, False),
        (np.array(partly_labelled(1, 0, np.nan)), 1, 0),
        (np.array(partly_labelled(1, 0, np.nan))[:, None], 1, 0),
        (partly_labelled(7, 3), 7, 3),
        (pd.array(partly_labelled(7, 3), dtype="Int64"), 7, 3),
        (np.ma.masked_equal(partly_labelled(7, 3, -1), -1), 7, 3),
    ],
)
def test_a_few_repeated_values_are_labels_even_if_most_rows_lack_one(column, rare, usual):
    (variable,) = infer(column)
    assert variable.kind == "categorical"
    assert_array_equal(variable.missing, ~IS_KNOWN)
    assert variable.values[IS_KNOWN].tolist() == [rare if r else usual for r in IS_RARE[IS_KNOWN]]


@pytest.mark.parametrize(
    ("column", "kind"),
    [
        (NOTES, "text"),
        (NOTES[:40] + [None] * 500, "text"),
        (simulate_notes(IS_RARE, phrases=PHRASES, random_state=0), "text"),
        (["dark", "blurred", "torn", "dark"], "text"),
        ([f"county {k % 25}" for k in range(N_ROWS)], "categorical"),
        (["same"] * 20, "categorical"),
        (np.arange(N_ROWS) % 60, "numeric"),
        (np.arange(N_ROWS) % 3 / 2, "numeric"),
        (np.eye(3, dtype=int)[np.arange(N_ROWS) % 3], "numeric"),
        (pd.DataFrame(np.eye(20, dtype=int)[np.arange(N_ROWS) % 20]), "numeric"),
        (partly_labelled([1, 0], [0, 1]), "numeric"),
        (partly_labelled((1, 0), (0, 1)), "numeric"),
    ],
)
def test_prose_quantities_and_vectors_are_told_from_labels(column, kind):
    assert [variable.kind for variable in infer(column)] == [kind]


def test_labels_stay_apart_from_the_notes_and_numbers_beside_them():
    age = np.where(IS_KNOWN, np.nan, np.arange(N_ROWS))
    frame = pd.DataFrame({"why": NOTES, "group": partly_labelled("a", "b"), "age": age})
    variables = infer(frame)
    assert [(variable.name, variable.kind) for variable in variables] == [
        ("why", "text"),
        ("group", "categorical"),
        ("age", "numeric"),
    ]
    assert_array_equal(variables[2].missing, IS_KNOWN)


def test_a_named_metric_is_obeyed():
    frame = pd.DataFrame({"a": partly_labelled("x", "y"), "b": partly_labelled(1, 0, np.nan)})
    variables = infer(frame, metric={"a": "text", "b": "euclidean"})
    assert [variable.kind for variable in variables] == ["text", "numeric"]


def test_spellings_of_a_label_become_its_commonest():
    (variable,) = infer(["Yes", "Yes", "yes ", "YES.", "no", "no", "No"])
    assert variable.values.tolist() == ["Yes"] * 4 + ["no"] * 3


ANSWERS = [["a", "a", "b"], ["b", None, None], ["a", "b", None], [None] * 3, ["b", "b", "b"]]


@pytest.mark.parametrize(
    "answers",
    [
        ANSWERS,
        [[answer for answer in row if answer] for row in ANSWERS],
        pd.Series(ANSWERS),
        pd.DataFrame(ANSWERS, columns=["note_1", "note_2", "note_3"]).assign(note_4=np.nan),
    ],
)
def test_replicate_answers_vote_and_a_tie_is_no_answer(answers):
    (variable,) = infer(answers)
    assert variable.values.tolist() == ["a", "b", None, None, "b"]


def test_lists_of_answers_vote_when_named_categorical():
    (variable,) = encode_annotations([["a", "b", "a"], [], ["b", " "], "a"], metric="categorical")
    assert variable.values.tolist() == ["a", None, "b", "a"]


@pytest.mark.parametrize(
    "answers",
    [
        pd.DataFrame({"q1": ["yes", "no"] * 5, "q2": ["no", "yes"] * 5}),
        [("north", "yes"), ("south", "no")] * 5,
    ],
)
def test_answers_to_different_questions_do_not_vote(answers):
    assert [variable.kind for variable in infer(answers)] == ["categorical"] * 2


@pytest.mark.parametrize("wrap", [list, lambda labels: [[label] * 2 for label in labels]])
def test_labels_are_read_for_distances_too_unless_text_is_asked_for(wrap):
    labels = wrap(partly_labelled("old", "young"))
    assert encode_annotations(labels)[0].kind == "categorical"
    assert encode_annotations(labels, metric="text")[0].kind == "text"
    assert encode_annotations(labels, embedder=lambda notes: np.eye(2))[0].kind == "text"
    assert encode_annotations(NOTES)[0].kind == "text"
