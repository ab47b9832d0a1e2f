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
    assert "Left out 1 row with no 'school', starting at row 2." in found["remarks"]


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
        ("--reliability 0.9 --noise-variance 1", "not allowed with"),
        ("--repeat exam", "two columns"),
        ("--group hours", "more than 100 groups"),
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
