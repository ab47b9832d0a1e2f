"""Warnings are errors in tests, so a call outside `pytest.warns` asserts silence."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import LinearRegression, LogisticRegression

from uvdro import RobustnessWarning
from uvdro._annotations import encode_annotations
from uvdro._annotations.guards import warn_if_only_hard_rows, warn_if_outcome_leaks
from uvdro.datasets import make_confounded_digits, make_medical, simulate_notes

IMAGES, DIGITS, CHANGES = make_confounded_digits(random_state=0)
X, y, HONEST = make_medical(1000, q=0.1, random_state=0)
TASKS = {"digits": (IMAGES, DIGITS), "medical": (X, y)}
NAMES = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]


def describe(values, phrases=None):
    return [notes[0] for notes in simulate_notes(values, phrases=phrases, random_state=0)]


NOTES = {
    "digits": describe(CHANGES),
    "medical": describe(HONEST, {1: ["honest"], -1: ["a denial"]}),
}
ECHOES = {
    "digits": describe(DIGITS, {k: [f"a {name}"] for k, name in enumerate(NAMES)}),
    "medical": describe(y > 0, {True: ["severe"], False: ["mild"]}),
}


def check_notes(annotations, X, y, weights=None, metric="auto"):
    weights = np.ones(len(y)) if weights is None else weights
    variables = encode_annotations(annotations, metric=metric)
    warn_if_outcome_leaks(variables, X, y, weights, is_classifier=y.dtype.kind == "i")


def check_rows(rows, X, y, **options):
    is_annotated, weights = np.isin(np.arange(len(y)), rows), np.ones(len(y))
    warn_if_only_hard_rows(
        is_annotated, X, y, weights, is_classifier=y.dtype.kind == "i", **options
    )


def plain_losses(task):
    X, y = TASKS[task]
    if task == "medical":
        return (LinearRegression().fit(X, y).predict(X) - y) ** 2
    chances = LogisticRegression(max_iter=500).fit(X, y).predict_proba(X)
    return -np.log(chances[np.arange(len(y)), y])


@pytest.mark.parametrize("task", TASKS)
def test_notes_that_echo_the_outcome_are_reported(task):
    with pytest.warns(RobustnessWarning, match="give the outcome away") as caught:
        check_notes(ECHOES[task], *TASKS[task])
    assert 0.3 < caught[0].message.facts["share"] < 0.9  # a tenth of the notes are wrong


def test_embeddings_can_echo_the_outcome_but_labels_may():
    with pytest.warns(RobustnessWarning, match="give the outcome away"):
        check_notes(np.eye(10)[DIGITS], IMAGES, DIGITS, metric="cosine")
    check_notes(DIGITS, IMAGES, DIGITS, metric="categorical")


@pytest.mark.parametrize("task", TASKS)
def test_notes_on_the_shift_and_shuffled_echoes_are_not(task):
    X, y = TASKS[task]
    check_notes(NOTES[task], X, y)
    rng = np.random.default_rng(0)
    for n_rows in [40, 60, 100, 300] * 10:
        notes = rng.choice(ECHOES[task], n_rows)
        check_notes(notes, X[:n_rows], y[:n_rows])


def test_copies_of_rows_and_rows_without_weight_are_no_evidence():
    notes = np.array([f"case {k * 7919 % 1000:03}x{k}" for k in range(60)])
    copies = np.arange(300) % 60
    check_notes(notes[copies], X[copies], y[copies])
    is_present = np.arange(len(y)) < 200
    notes = np.where(is_present, NOTES["medical"], ECHOES["medical"])
    check_notes(notes, X, y, 1.0 * is_present)


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
def test_annotating_only_the_highest_losses_is_reported(task, layout):
    X, y = TASKS[task]
    hardest = np.argsort(-plain_losses(task))[:200]
    with pytest.warns(RobustnessWarning, match="Only the highest-loss rows"):
        check_rows(hardest, layout(X), y)


@pytest.mark.parametrize("task", TASKS)
def test_rows_drawn_by_loss_with_a_floor_are_not(task):
    (X, y), losses, rng = TASKS[task], plain_losses(task), np.random.default_rng(0)
    chances = losses + 0.3 * losses.mean()
    for size in [50, 100, 200, 400, 900] * 3:
        rows = rng.choice(len(y), size, replace=False, p=chances / chances.sum())
        for given in (None, losses):
            check_rows(rows, X, y, plain_losses=given)


def test_a_large_table_is_judged_from_a_sample():
    X, y, _ = make_medical(200_000, q=0.1, random_state=0)
    hardest = np.argsort(-abs(y - X[:, 0]))[:5000]
    with pytest.warns(RobustnessWarning, match="Only the highest-loss rows"):
        check_rows(hardest, X, y)
    check_rows(np.arange(5000), X, y)
    check_notes(X, X, np.zeros(len(y)), metric="cosine")
