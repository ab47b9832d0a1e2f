import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from uvdro import noise

AUDIT = "audit data.csv --target grade --group sex --n-resamples 50"


@pytest.fixture
def students(uvdro):
    rng = np.random.default_rng(0)
    sex = rng.choice(["F", "M"], 400)
    skill = 50 + 10 * rng.normal(size=400) + 8 * (sex == "F")
    exam, retake = skill + 4 * rng.normal(size=(2, 400))
    frame = pd.DataFrame(
        {"sex": sex, "exam": exam, "retake": retake, "hours": rng.normal(size=400)}
    ).assign(grade=skill + 4 * rng.normal(size=400))
    frame.to_csv("data.csv", index=False)
    return frame


@pytest.mark.parametrize(
    ("options", "arguments"),
    [
        ("", lambda _: {}),
        ("--reliability Exam=0.9", lambda _: {"reliability": {"exam": 0.9}}),
        ("--reliability exam=0,9 0.8", lambda _: {"reliability": [0.9, 0.8]}),
        ("--noise-variance exam=16", lambda _: {"noise_covariance": {"exam": 16}}),
        ("--repeat exam=retake", lambda data: {"repeats": data.retake.to_frame("exam")}),
        ("--pair m f", lambda _: {"pair": ("M", "F")}),
    ],
)
def test_it_is_the_python_audit(uvdro, students, options, arguments):
    found = uvdro.json(f"{AUDIT} --features exam hours {options}")
    columns = students[["exam", "hours"]], students.grade, students.sex
    expected = noise.audit(*columns, **arguments(students), n_resamples=50, random_state=0)
    assert found["n_rows"] == 400
    assert found["pair"] == list(expected.pair)
    pd.testing.assert_frame_equal(
        pd.json_normalize(found["gaps"]), pd.json_normalize(expected.to_dict()["gaps"]), rtol=1e-9
    )


def test_intersections_and_rows_without_a_group(uvdro, students):
    students["school"] = ["?", *np.resize(["a", "b"], 399)]
    students.to_csv("data.csv", index=False)
    found = uvdro.json(f"{AUDIT} --group school")
    assert found["groups"] == ["F & a", "F & b", "M & a", "M & b"]
    assert sum(found["group_sizes"]) == 399
    assert [g["size"] for g in found["errors"]["residual"]["by_column"]["sex"]["groups"]] == [
        *students.sex.value_counts().sort_index()
    ]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--reliability high", "neither a number"),
        ("--reliability exan=0.8", "Did you mean 'exam'"),
        ("--reliability grade=0.8", "only features read as numbers"),
        ("--reliability 1.5", "at most 1"),
        ("--reliability 0.1", "largest admissible scale"),
        ("--reliability 0.1", "noise from --reliability"),
        ("--repeat exam=hours", "noise from --repeat"),
        ("--noise-variance 1000", "noise from --noise-variance"),
        ("--pair m m", "--pair must be two different groups"),
        ("--reliability 0.9 --noise-variance 1", "Pass only one"),
        ("--repeat exam", "two columns"),
        ("--group hours --as-category hours", "more than 100 groups"),
        ("--group grade", "one role"),
        ("--report data.csv", "is an input"),
    ],
)
def test_bad_input(uvdro, students, options, message):
    assert message in uvdro.error(f"{AUDIT} {options}")


@pytest.mark.real_data
def test_students_file_as_published(uvdro, data_home):
    path = data_home / "students/student-por.csv"
    found = uvdro.json(
        "audit --target g3 --group sex --n-resamples 50 --reliability G1=0.97 --seed 0", path
    )
    assert (found["n_rows"], found["group_sizes"]) == (649, [383, 266])
    assert {"G1", "G2"} <= set(found["feature_names"])


@pytest.fixture
def loans(students):
    chance = 1 / (1 + np.exp((54 - students.retake) / 6))
    frame = students[["sex", "exam"]].assign(
        loan=np.where(students.grade > 54, "granted", "refused"),
        decision=np.where(chance >= 0.5, "Granted", "REFUSED"),
        flag=np.where(chance >= 0.5, "Y", "N"),
        chance=chance,
        points=800 * chance,
        w=np.arange(400) % 3,
    )
    frame.to_csv("data.csv", index=False)
    return frame


LOANS = "audit data.csv --target loan --group sex"


def test_a_target_of_two_words(uvdro, loans):
    line = f"{LOANS} --features exam --reliability 1 --n-half-samples 4"
    default, chosen = uvdro.json(line), uvdro.json(f"{line} --positive GRANTED")
    assert (default["positive"], chosen["positive"]) == ("refused", "granted")
    assert "'refused' counts as yes" in " ".join(default["remarks"])
    assert default["estimator"] == "LogisticRegression"
    gaps = [found["gaps"][0]["observed"]["value"] for found in (default, chosen)]
    assert gaps[0] == pytest.approx(-gaps[1], abs=0.005)  # the folds differ
    loans.assign(loan=loans.loan.mask(loans.index == 3, "n/a")).to_csv("data.csv", index=False)
    assert sum(uvdro.json(line)["group_sizes"]) == 399


@pytest.mark.parametrize(
    ("options", "estimator"),
    [
        ("--model logistic --reliability 0.9 --weight w --report page.html", "LogisticRegression"),
        ("--model trees --reliability 1 --target points", "HistGradientBoostingRegressor"),
    ],
)
def test_models(uvdro, loans, options, estimator):
    found = uvdro.json(f"{LOANS} --features exam --n-half-samples 4 {options}")
    assert found["estimator"] == estimator
    assert (found["decisions"] is None) == ("Regressor" in estimator)
    if "--report" in options:
        assert found["n_rows"] == (loans.w > 0).sum()
        assert Path("page.html").read_text(encoding="utf-8").count("<img") == 4


@pytest.mark.parametrize("column", ["decision", "flag", "chance", "points --threshold 400"])
def test_a_column_of_decisions_or_scores(uvdro, loans, column):
    found = uvdro.json(f"{LOANS} --positive granted --weight w --predictions {column}")
    expected = noise.decision_gaps(
        loans.loan == "granted", loans.chance >= 0.5, loans.sex, sample_weight=loans.w
    )
    pd.testing.assert_frame_equal(
        pd.json_normalize(found["decisions"]["pairs"][:4]),
        pd.json_normalize(expected.to_dict()["pairs"]),
    )


def test_a_column_of_predicted_numbers(uvdro, students):
    found = uvdro.json(f"{AUDIT} --predictions exam --report page.html")
    means = (students.grade - students.exam).groupby(students.sex).mean()
    assert found["residual"]["largest_gap"] == pytest.approx(np.ptp(means))
    assert "Squared error" in Path("page.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--positive maybe", "holds 'granted', 'refused'"),
        ("--predictions chance", "Name that word with --positive"),
        ("--predictions points --positive granted", "Pass --threshold"),
        ("--predictions sex --group flag", "one role"),
        ("--predictions decision --target flag", "name the one that is a yes with --selected"),
        ("--predictions decision --reliability 0.9", "--reliability is for a model"),
        ("--selected granted", "--selected is for --predictions"),
        ("--predictions chance --positive refused", "'chance' is lower where the outcome is"),
        ("--target exam --model logistic", "target of two values"),
    ],
)
def test_bad_outcomes_and_predictions(uvdro, loans, options, message):
    assert message in uvdro.error(f"{LOANS} {options}")


def counts(found, measure="selection_rate"):
    rows = found["decisions"]["groups"]
    return {row["group"]: (row["count"], row["among"]) for row in rows if row["measure"] == measure}


@pytest.fixture
def decided(uvdro):
    """Four in five are chosen in the east, and one in five in the west."""
    east = np.arange(200) < 100
    return pd.DataFrame(
        {"g": np.where(east, "east", "west"), "d": (np.arange(200) % 5 > 0) == east}
    )


DECIDED = "audit data.csv --group g --predictions d"
CHOSEN = {"east": (80, 100), "west": (20, 100)}


@pytest.mark.parametrize(
    ("outcomes", "decisions", "options"),
    [
        (None, ["no", "yes"], ""),
        (None, ["Hired", "Declined"], "--selected declined"),
        (["1", "0"], ["0", "1"], "--target y"),
        (["yes", "yes"], ["N", "Y"], "--target y"),
        (["repaid", "lost"], ["refuse", "lend"], "--target y --positive repaid --selected lend"),
        (["0", "1", "2"], ["False", "True"], "--target y --positive 2"),
        (["None", "Mild", "Severe"], ["None", "Severe"], "--target y --positive severe"),
        (["410", "520", "refund"], ["410", "refund"], "--target y --positive refund"),
        (["410", "refund"], ["410", "refund"], "--target y --task classification"),
    ],
)
def test_selection_counts_everybody_though_only_the_chosen_have_outcomes(
    uvdro, decided, outcomes, decisions, options
):
    y = np.where(decided.d, np.resize(outcomes or [""], 200), "n/a")
    decided.assign(y=y, d=np.array(decisions)[1 * decided.d]).to_csv("data.csv", index=False)
    found = uvdro.json(f"{DECIDED} {options}")
    assert counts(found) == CHOSEN
    assert "Four-fifths rule" in found["decisions"]["findings"][1]
    if outcomes:
        assert [among for _, among in counts(found, "precision").values()] == [80, 20]


def test_numbered_classes_are_not_taken_for_a_quantity(uvdro, decided):
    decided.assign(y=np.resize([1, 2, 7], 200), d=2 + 5 * decided.d).to_csv("data.csv", index=False)
    assert "--task regression" in uvdro.error(f"{DECIDED} --target y")
    assert counts(uvdro.json(f"{DECIDED} --target y --positive 7")) == CHOSEN
    assert "residual" in uvdro.json(f"{DECIDED} --target y --task regression")


def test_flags_combine(uvdro, loans):
    model = f"{LOANS} --positive granted --features exam --reliability 1 --n-half-samples 4"
    eager, usual = (counts(uvdro.json(f"{model} {cut}")) for cut in ("--threshold 0.1", ""))
    assert eager["M"][0] > usual["M"][0] + 20
    scores = "audit data.csv --group sex --predictions chance"
    found = uvdro.json(f"{scores} --group w --pair 2 0")["decisions"]
    assert (found["column"], found["pair"]) == ("w", ["2", "0"])
    assert found["findings"][0].startswith("No gap between 2 and 0")
    cut = "audit data.csv --group sex --target exam --threshold 54 --n-resamples 50"
    for subject in ("--predictions points --task regression", "--features points"):
        assert uvdro.json(f"{cut} {subject}")["decisions"]["pos_label"] == "54 or more"


def test_a_dry_run_shows_the_columns_and_stops(uvdro, loans):
    text = uvdro.text(f"{LOANS} --dry-run --report page.html")
    assert "sex a group 0 exam feature: number 0" in text
    assert "Selection" not in text
    assert not Path("page.html").exists()


def test_trees_take_blanks_and_categories_as_they_are(uvdro, loans):
    city = np.resize(["Hull", "York", "Bath"], 400)
    loans.assign(exam=loans.exam.mask(loans.index < 9), city=city).to_csv("data.csv", index=False)
    options = "--features exam city --model trees --reliability 1 --n-half-samples 4"
    found = uvdro.json(f"{LOANS} {options}")
    assert found["estimator"] == "HistGradientBoostingClassifier"
    assert found["feature_names"] == ["exam", "city"]


@pytest.mark.real_data
def test_the_law_report_opens_with_the_selection_of_black_students(uvdro, data_home):
    line = "audit --target pass_bar --group race --features lsat ugpa --reliability 1"
    found = uvdro.json(f"{line} --n-half-samples 4", data_home / "law/lsac_20798.csv.gz")
    assert re.search(r"selection rate\) is 8.* for race 3 .* 99.* for race 7", found["findings"][0])
