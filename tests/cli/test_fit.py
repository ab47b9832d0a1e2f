from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from uvdro import ShiftRobustRegressor, UVDRORegressor, load
from uvdro import save as save_model

FIT = "fit data.csv --target severity --output model.json"


def save(frame, name="data.csv", **options):
    frame.to_csv(name, index=False, **options)


def test_fit_is_the_python_estimator_on_standardised_columns(uvdro, patients):
    result = uvdro.json(f"{FIT} --text note --features report test --alpha 0.3 --tol 1e-7")
    X = patients[["report", "test"]]
    X = (X - X.mean()) / X.std(ddof=0)
    twin = UVDRORegressor(alpha=0.3, tol=1e-7).fit(X, patients.severity, patients.note)
    assert result["n_rows"] == 200
    assert result["objective"] == pytest.approx(twin.objective_, rel=1e-6)
    assert result["duality_gap"] <= 1e-7
    np.testing.assert_allclose(load("model.json").predict(patients), twin.predict(X), atol=1e-3)


def test_it_says_what_it_decided_and_trades_average_for_worst_case(uvdro, patients):
    patients = patients.assign(honest=patients.attrs["honest"], note=patients.note + patients.id)
    patients.loc[3, "test"] = patients.loc[[5, 6], "severity"] = np.nan
    save(patients)
    out = uvdro.text(f"{FIT} --category honest")
    for sentence in [
        "200 rows and 8 columns",
        "Left out 2 rows with no 'severity', starting at row 7",
        "Task: regression",
        "id left out: looks like an id 0",
        "note left out: free text 0",
        "test feature: number 1",
        "Filled 1 blank in 'test'",
        "The job is to fit 198 rows by 6 inputs",
        "Certified gap",
    ]:
        assert sentence in out
    result = uvdro.json(f"{FIT} --category honest --holdout 0.5 --seed 2")
    erm, robust = result["holdout"]["erm"], result["holdout"]["uvdro"]
    assert erm["average_loss"] < robust["average_loss"]
    assert erm["worst_case_loss"] > robust["worst_case_loss"]
    assert erm["worst_group_loss"] > robust["worst_group_loss"]
    assert (result["n_rows"], result["n_rows_without_target"]) == (198, 2)


def test_annotations_are_never_features_and_are_not_saved(uvdro, patients):
    result = uvdro.json(f"{FIT} --text note --category city --numeric test --holdout 0")
    assert result["features"] == {"report": "number", "smoker": "flag"}
    assert result["annotations"] == {"note": "text", "city": "categorical", "test": "numeric"}
    saved = Path("model.json").read_text().lower()
    assert not any(word in saved for word in ("honest", "york", "p17"))


def test_a_european_export_gives_the_same_model(uvdro, patients):
    uvdro.text(f"{FIT} --text note --holdout 0")
    clean = Path("model.json").read_text()
    save(patients, sep=";", decimal=",", encoding="utf-16", lineterminator="\r\n")
    uvdro.text(f"{FIT} --text NOTE --holdout 0")
    assert Path("model.json").read_text() == clean.replace('"decimal": "."', '"decimal": ","')


@pytest.mark.parametrize(
    ("labels", "option", "classes"),
    [
        (["None", "mild", "NA"], "--as-category severity", ["NA", "None", "mild"]),
        ([2, 10, 1], "", [1, 2, 10]),
        ([2, 10, 1], "--task regression", None),
        (["N", "Y", "Y"], "", ["N", "Y"]),
        ([0.5, 1.5, 2.5], "", None),
        ([0.5, 1.5, 2.5], "--task classification", ["0.5", "1.5", "2.5"]),
    ],
)
def test_task(uvdro, patients, labels, option, classes):
    save(patients.assign(severity=np.array(labels)[np.digitize(patients.severity, [-0.5, 0.5])]))
    assert uvdro.json(f"{FIT} --text note {option}")["classes"] == classes


def test_weights_act_as_repeated_rows(uvdro, patients):
    weights = np.arange(200) % 3
    save(patients.assign(w=weights))
    options = "--text note --features report test --feature-weight 0 --tol 1e-7"
    weighted = uvdro.json(f"{FIT} {options} --weight w")
    twin = UVDRORegressor(feature_weight=0, tol=1e-7)
    twin.fit(patients[["report", "test"]], patients.severity, patients.note, weights)
    assert weighted["objective"] == pytest.approx(twin.objective_, rel=1e-6)


def test_tuning_chooses_from_the_grid(uvdro, patients):
    result = uvdro.json(f"{FIT} --text note --tune --lipschitz-grid 0 2 --l2 0.01 --folds 3")
    assert (result["settings"]["lipschitz"], result["settings"]["l2"]) == (2, 0.01)
    assert load("model.json").estimator.lipschitz == 2


def test_warnings_are_one_line_each_and_in_the_json(uvdro, patients):
    status, _, err = uvdro.run(FIT)
    assert status == 0
    assert err.count("\n") == err.count("uvdro: warning: No annotations") == 1
    result = uvdro.json(f"{FIT} --text note --solver adagrad --max-iter 5 --eta 0.1 --holdout 0")
    assert not result["converged"]
    assert "duality gap" in result["warnings"][0]


def test_an_outlier_is_named_by_its_row_in_the_file(uvdro, patients):
    patients.loc[:9, "severity"] = np.nan
    patients.loc[50, ["severity", "city"]] = 30, "Bath"
    save(patients)
    (warning,) = uvdro.json(f"{FIT} --category city --lipschitz 20 --holdout 0")["warnings"]
    assert warning.startswith("Row 52 is left out")


def test_notes_that_nobody_wrote_are_refused(uvdro, patients):
    save(patients.assign(note=""))
    assert "No row has an annotation in 'note'" in uvdro.error(f"{FIT} --text note")


def test_a_tiny_file_skips_the_comparison(uvdro, patients):
    save(patients.head(12))
    assert "Skipped the comparison" in uvdro.text(f"{FIT} --text note")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--text notes_", "Did you mean 'note'?"),
        ("--text severity", "both the target and text"),
        ("--text note --features note", "cannot be a feature"),
        ("--features id", "looks like an id"),
        ("--exclude *", "no column left"),
        ("--numeric city", "row 2, column 'city'"),
        ("--weight test", "is no weight"),
        ("--alpha 2", "--alpha must be"),
        ("--feature-weight -1", "--feature-weight must be"),
        ("--text max_iter", "no column 'max_iter'"),
        ("--notes alpha.csv", ": alpha.csv: No such file"),
        ("--notes data.csv data.csv", "named twice"),
        ("--alpha x", "--alpha"),
        ("--holdout 1", "--holdout"),
        ("--learning-rate 0.1", "--learning-rate 0.1 would be ignored by --solver 'exact'"),
        ("--folds 3", "Add --tune"),
        ("--tune --solver adagrad", "exact solver"),
        ("--embedder some/model", "Add --text"),
        ("--target id", "too many to be classes"),
        ("--output data.csv", "is an input"),
        ("--report model.json", "another output"),
        ("--output nowhere/model.json", "no folder"),
        ("--notes absent.csv", "absent.csv: No such file"),
    ],
)
def test_bad_input_exits_with_one_message_and_writes_nothing(uvdro, patients, options, message):
    before = Path("data.csv").read_bytes()
    assert message in uvdro.error(f"{FIT} {options}")
    assert [path.name for path in Path().iterdir()] == ["data.csv"]
    assert Path("data.csv").read_bytes() == before


@pytest.mark.parametrize("column", ["test", "severity"])
def test_one_typo_is_an_error_not_a_category(uvdro, patients, column):
    patients[column] = patients[column].astype(object)
    patients.loc[40, column] = "1.2o"
    save(patients)
    assert f"row 42, column '{column}': '1.2o'" in uvdro.error(f"{FIT} --text note")


def test_an_input_is_recognised_behind_a_link(uvdro, patients):
    Path("model.json").hardlink_to("data.csv")
    assert "is an input" in uvdro.error(FIT)


def test_ctrl_c_keeps_the_old_model(uvdro, patients, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    Path("model.json").write_text("old")
    monkeypatch.setattr(UVDRORegressor, "fit", interrupt)
    assert uvdro.run(f"{FIT} --text note --force")[0] == 130
    assert Path("model.json").read_text() == "old"


@pytest.mark.real_data
def test_police_stops_with_their_own_text(uvdro, data_home):
    stops = pd.read_csv(data_home / "sqf/sqf-2014-csv.zip", dtype=str, keep_default_na=False)
    save(stops.sample(1000, random_state=0))
    result = uvdro.json(
        "fit data.csv --target arstmade --text crimsusp --features cs_* ac_* rf_* --output m.json"
    )
    assert set(result["features"].values()) == {"flag"}
    assert (result["filled"], result["warnings"], result["converged"]) == ({}, [], True)


def test_classes_that_are_numbers_keep_their_size(uvdro, patients):
    patients["severity"] = ["500", "1,000", "1000", "2,500"] * 50
    save(patients)
    assert uvdro.json(f"{FIT} --lipschitz 0 --holdout 0")["classes"] == [500, 1000, 2500]


def test_a_mistyped_yes_is_not_a_third_class(uvdro, patients):
    patients["severity"] = ["yes", "no"] * 99 + ["yse", "no"]
    save(patients)
    assert "row 200, column 'severity': 'yse'" in uvdro.error(FIT)


def test_an_error_about_y_names_the_target(uvdro, patients):
    patients["severity"] *= 1e120
    save(patients)
    error = uvdro.error(FIT)
    assert "largest value in the target" in error
    assert "Rescale the target" in error


def test_warnings_name_options_and_the_fit_that_they_are_about(uvdro, patients):
    (advice,) = uvdro.json(FIT)["warnings"]
    assert "Pass --text, --category, --numeric or --notes, raise --feature-weight" in advice
    first, last = uvdro.json(f"{FIT} --text note --max-iter 1")["warnings"]
    assert first.startswith("For UV-DRO in the comparison: The fit stopped")
    assert last.endswith("Raise --max-iter or --tol.")


def test_the_split_shows_what_auc_did_and_leaves_the_verdict_to_compare(uvdro, patients):
    save(patients.assign(severity=patients.severity > 0))
    held = uvdro.json(f"{FIT} --text note")["holdout"]
    out = uvdro.text(f"{FIT} --text note")
    assert f"AUC {held['erm']['roc_auc']:.3f} {held['uvdro']['roc_auc']:.3f}" in out
    assert "run uvdro compare" in out


def test_huber_trains_and_measures_with_one_threshold(uvdro, patients):
    squared, huber = (
        uvdro.json(f"{FIT} --text note --loss {loss}") for loss in ("squared_error", "huber:0.1")
    )
    assert (huber["holdout"]["loss"], huber["converged"]) == ("Huber loss", True)
    assert huber["holdout"]["erm"]["average_loss"] < squared["holdout"]["erm"]["average_loss"] / 3
    assert load("model.json").estimator.loss == "huber:0.1"
    assert "--loss must be" in uvdro.error(f"{FIT} --loss hinge")
    assert "--loss is for numbers" in uvdro.error(f"{FIT} --target smoker --loss huber")


def test_a_dry_run_shows_the_roles_and_writes_nothing(uvdro, patients):
    save(
        patients.assign(
            id=np.arange(200) // 4, echo=patients.severity > 0, severity=patients.severity > 0
        )
    )
    result = uvdro.json(f"{FIT} --text note --dry-run")
    assert {"column": "note", "role": "text", "missing": 0} in result["columns"]
    assert "same 'id' stay together" in str(result["remarks"])
    assert "almost exactly from 'echo'" in str(result["remarks"])
    assert not Path("model.json").exists()


@pytest.mark.parametrize(
    "command",
    [
        "compare data.csv --target severity --text note",
        "diagnose data.csv --target severity",
        "audit data.csv --target severity --group city",
        "adapt model.json data.csv",
    ],
)
def test_every_command_that_trains_or_audits_has_a_dry_run(uvdro, patients, command):
    model = ShiftRobustRegressor().fit(patients[["report", "test"]], patients.severity)
    save_model(model, "model.json")
    save(patients.assign(test=patients.test.mask(patients.index < 3)))
    assert "test feature: number 3" in uvdro.text(f"{command} --dry-run --report page.html")
    assert not Path("page.html").exists()


def test_the_model_keeps_the_roles_and_no_comment_of_one_row(uvdro, patients):
    save(patients.assign(comment=["call Jane Roe", *["ok", "seen"] * 99, "ok"]))
    uvdro.text(f"{FIT} --text note --holdout 0")
    assert "jane" not in Path("model.json").read_text().lower()
    assert load("model.json").roles["note"] == "text"


def test_a_surveys_test_responses_are_not_trained_on(uvdro, patients):
    status = np.where(patients.index < 40, "Survey Preview", "IP Address")
    save(patients.assign(ResponseId="R_" + patients.id, Status=status))
    assert uvdro.json(f"{FIT} --dry-run")["n_rows"] == 160


def test_with_a_time_the_latest_rows_are_held_out(uvdro, patients):
    late = patients.index >= 160
    days = pd.date_range("2024-01-01", periods=200)
    save(patients.assign(day=days, severity=patients.severity + 100 * late))
    held = uvdro.json(f"{FIT} --text note --time day")["holdout"]
    assert held["erm"]["average_loss"] == pytest.approx(100**2, rel=0.05)
