"""Each experiment's quick mode, as a user runs it."""

import json
from pathlib import Path

import pandas as pd
import pytest
from matplotlib.image import imread

from uvdro._cli import main
from uvdro._reproduce import run


def table(result, title, key="Method"):
    return {row[key]: row for row in result["tables"][title]["rows"]}


def check_three_ways(result, title, *annotations):
    ways = ["AdaGrad", "exact", "defaults"]
    assert {f"{name}, {way}" for name in annotations for way in ways} <= table(result, title).keys()


def check_files(result, *, n_figures):
    report, results, *others = map(Path, result["files"])
    assert json.loads(results.read_text())["tables"] == result["tables"]
    text = report.read_text(encoding="utf-8")
    assert all(part in text for part in [*result["tables"], *result["departures"], "Do not quote"])
    figures = [path for path in others if path.suffix == ".png"]
    assert len(figures) == n_figures
    assert all(imread(path).std() > 0 and f"({path.name})" in text for path in figures)


def test_medical_resumes_after_an_interruption(reproduce, monkeypatch, capsys):
    checkpoints, write = Path("reproduction/medical-quick/checkpoints"), run.write_atomically

    def write_seven(path, text):
        if len(list(checkpoints.iterdir())) == 7:
            raise KeyboardInterrupt
        write(path, text)

    with monkeypatch.context() as patch:
        patch.setattr(run, "write_atomically", write_seven)
        assert main(["reproduce", "medical", "--quick"]) == 130
    assert "run this again to resume" in capsys.readouterr().err

    result = reproduce("medical")
    assert result["n_resumed"] == 7 < result["n_tasks"]
    check_files(result, n_figures=1)
    check_three_ways(result, "Test MSE by q, tuned", "Oracle", "c drawn from x", "Shuffled c")
    mse = table(result, "Test MSE by q, as stated")
    assert mse["Oracle, defaults"]["0.05"]["mean"] < 0.6 * mse["ERM"]["0.05"]["mean"]
    assert mse["Oracle, defaults"]["0.05"]["mean"] < mse["Shuffled c, defaults"]["0.05"]["mean"]
    weight = table(result, "Relative weight on x2 by q, as stated")
    assert weight["Oracle, defaults"]["0.05"]["mean"] > weight["ERM"]["0.05"]["mean"]

    assert main(["reproduce", "medical", "--quick"]) == 0
    text = " ".join(capsys.readouterr().out.split())
    assert f"{result['n_tasks']} came from checkpoints" in text
    assert f"ERM {mse['ERM']['0.05']['mean']:.2f} ± " in text
    assert all(departure in text for departure in result["departures"])


def test_digits_runs_on_the_bundled_stand_in(reproduce):
    result = reproduce("digits", "--output", "results/new")
    check_files(result, n_figures=3)
    assert "stand in for MNIST" in result["departures"][0]
    check_three_ways(result, "Test log-loss by share rotated, tuned", "Oracle")
    accuracy = table(result, "Test accuracy (%) by share rotated, tuned")["Oracle, defaults"]
    assert 10 < accuracy["0.05"]["mean"] < accuracy["0.6"]["mean"]

    fits = pd.read_csv("results/new/fits.csv").query("setting != 'shuffling' and method != 'ERM'")
    searches = fits.groupby(["setting", "method", "share", "seed"])
    assert (searches.size() == 3).all()
    assert sorted(searches.validation_loss.idxmin()) == list(fits.index[fits.chosen])
    assert fits.converged[~fits.method.str.endswith("AdaGrad")].all()


def test_police_finds_the_words_that_give_the_borough_away(reproduce, simulated_stops):
    result = reproduce("police", "--data-home", simulated_stops)
    check_files(result, n_figures=2)
    assert "stands in for them" in result["departures"][0]
    check_three_ways(result, "Test log-loss by share from Brooklyn, tuned", "Oracle")
    borough = table(result, "Accuracy (%) in predicting the borough", "Features")
    assert borough["Flags"]["Ours"]["mean"] < 60
    assert borough["Flags and words"]["Ours"]["mean"] == 100
    words = table(result, "Words that point to each borough", "Word")
    assert {word: row["Borough"] for word, row in words.items()} == {
        "burglary": "Brooklyn",
        "larceny": "Manhattan",
    }


def test_noise_runs_on_the_bundled_stand_in(reproduce):
    result = reproduce("noise", "--seeds", 5)
    check_files(result, n_figures=3)
    assert any("diabetes" in departure for departure in result["departures"])
    assert [row["Source"] for row in result["tables"]["Data sets"]["rows"]] == ["ours"]
    for row in result["tables"]["Omitted features"]["rows"]:
        predicted = float(row["CLD, with group: formula"])
        assert row["CLD, with group"]["mean"] == pytest.approx(predicted, abs=0.01)


@pytest.mark.real_data
def test_noise_matches_the_talk_except_in_the_frobenius_norm(data_home, reproduce):
    rows = reproduce("noise", "--data-home", data_home)["tables"]["Data sets"]["rows"]
    assert len(rows) == 8
    for talk, ours in zip(rows[::2], rows[1::2], strict=True):
        assert ours["Rows"] == talk["Rows"]
        assert float(ours["Means of x"]) == pytest.approx(float(talk["Means of x"]), rel=0.02)
        assert 1.95 < float(ours["Covariance of x"]) / float(talk["Covariance of x"]) < 2.1


@pytest.mark.parametrize("name", ["digits", "police", "noise"])
def test_a_named_folder_is_never_replaced_by_a_stand_in(name, tmp_path, capsys):
    output = tmp_path / "output"
    line = ["reproduce", name, "--quick", "--data-home", str(tmp_path), "--output", str(output)]
    assert main(line) == 2
    assert "does not exist. Put " in capsys.readouterr().err
    assert not output.exists()


def test_output_must_be_a_folder(tmp_path, capsys):
    taken = tmp_path / "taken"
    taken.write_text("mine")
    assert main(["reproduce", "medical", "--output", str(taken)]) == 2
    assert "Give --output a folder" in capsys.readouterr().err
    assert taken.read_text() == "mine"
