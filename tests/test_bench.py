"""The benchmark harness: its checks, its bookkeeping and its peers. Nothing here judges a time."""

import json
import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from uvdro import (
    RowDistances,
    UVDROClassifier,
    UVDRORegressor,
    dual_objective,
    pairwise_distances,
    robust_risk,
)

sys.path.append(str(Path(__file__).parents[1]))

from bench import __main__ as command
from bench import checks, manual, problems, report
from bench.compare import compare
from bench.contenders import ours
from bench.jobs import Job, Measurement, measure
from bench.results import Results
from bench.rows import all_rows
from bench.trial import WrongAnswerError
from bench.worker import run_job

ROWS = {row.name: row for row in all_rows(quick=False)}
QUICK_ROWS = {row.name: row for row in all_rows(quick=True)}


def timed(seconds, *, value=1.0, peak_bytes=10**8):
    return Measurement("ok", "checked", [2 * seconds, seconds], peak_bytes, value)


def results_of(name, mine, *theirs, hardware="here"):
    row = ROWS[name]
    jobs = [row.ours, *(job for peer in row.peers for job in peer.jobs.values())]
    measurements = {job.key: m for job, m in zip(jobs, (mine, *theirs), strict=False)}
    return Results(False, hardware, {}, measurements=measurements)


def test_problems_use_the_default_settings():
    for estimator, classify in ((UVDROClassifier(), True), (UVDRORegressor(), False)):
        task = replace(problems.medical(10), classify=classify)
        assert estimator.alpha == problems.ALPHA
        for name in ("lipschitz", "feature_weight", "l2"):
            assert getattr(estimator, name) == getattr(task, name)


@pytest.mark.parametrize("name", [name for name in QUICK_ROWS if not name.startswith("numba")])
def test_our_answers_pass_their_checks(name):
    job = QUICK_ROWS[name].ours
    measurement = run_job(replace(job, n=min(job.n, 200)), budget=0)
    assert measurement.ok, measurement.detail


def test_wrong_risks_are_caught():
    task = problems.risk(60, 2)
    result = robust_risk(task.losses, pairwise_distances(task.points), alpha=0.2, lipschitz=1)
    fields = {name: getattr(result, name) for name in ("value", "weights", "eta", "plan")}
    spike = np.zeros(60)
    spike[0] = 30
    for change, message in [
        ({"value": result.value * (1 + 1e-6)}, "recomputed gap"),
        ({"plan": 0.9 * result.plan}, "recomputed gap"),
        ({"weights": 1.1 * result.weights}, "mean bound"),
        ({"weights": spike}, "Lipschitz bound"),
    ]:
        with pytest.raises(WrongAnswerError, match=message):
            checks.review_risk(
                task, SimpleNamespace(converged=True, duality_gap=0, **fields | change)
            )


@pytest.mark.parametrize("factor", [0.999, 1.001])
def test_a_wrong_objective_is_caught(factor):
    trial = ours.fit(problems.medical(100), 1)
    model = trial.run()
    model.objective_ *= factor
    with pytest.raises(WrongAnswerError):
        trial.review(model)


@pytest.mark.parametrize("tuned", [False, True])
@pytest.mark.parametrize("build", [problems.medical, problems.embeddings, problems.digits])
def test_the_pytorch_peer_evaluates_our_objective(build, tuned):
    pytest.importorskip("torch")
    from bench.contenders.pytorch import DenseTrainer

    task = build(100)
    trainer = DenseTrainer(task, tuned=tuned, learning_rate=0.01)
    for _ in range(20):
        trainer.step()
    coef, intercept, plan = (
        part.detach().double().numpy()
        for part in (trainer.coef, trainer.intercept, trainer.plan.plan)
    )
    model = SimpleNamespace(coef_=coef.T if task.classify else coef[:, 0], intercept_=intercept)
    features, notes = RowDistances(task.X), RowDistances(task.annotations, metric=task.metric)
    distances = task.feature_weight * features / features.mean() + notes / notes.mean()
    risk = dual_objective(checks.losses(task, model), plan, distances, alpha=0.2, lipschitz=3)
    assert coef.any()
    assert plan.any()
    assert trainer.step() == pytest.approx(risk.value + checks.penalty(task, model), rel=1e-5)


@pytest.mark.parametrize("tuned", [False, True])
def test_the_pytorch_peer_takes_our_steps(tuned):
    pytest.importorskip("torch")
    job = replace(QUICK_ROWS["adagrad-step"].ours, n=50)
    peer = replace(job, contender="pytorch.adagrad_step", options={"tuned": tuned})
    assert run_job(peer, 0).value == pytest.approx(run_job(job, 0).value, rel=1e-4)


def test_a_process_reports_its_answer_a_crash_a_time_out_or_missing_data(monkeypatch):
    job = QUICK_ROWS["distances-2"].ours
    assert measure(job, budget=0).value == pytest.approx(np.sqrt(np.pi), rel=0.05)
    assert measure(job, budget=0, patience=1e-9).status == "timed out"
    crash = measure(Job("ours.absent", "points", 1), budget=0)
    assert (crash.status, "no attribute 'absent'" in crash.detail) == ("failed", True)
    monkeypatch.delenv("UVDRO_DATA", raising=False)
    assert run_job(ROWS["fit-mnist"].ours, 0).status == "skipped"


def test_a_baseline_is_imported_from_its_own_folder(tmp_path):
    (tmp_path / "uvdro").mkdir()
    (tmp_path / "uvdro" / "__init__.py").write_text("raise SystemExit('the baseline')")
    row = next(r for r in all_rows(quick=True, baseline=str(tmp_path)) if r.name == "distances-2")
    job = row.peers[-1].jobs[""]
    assert job.key != row.ours.key
    assert "the baseline" in measure(job, budget=0).detail
    assert "hides the baseline" in run_job(job, 0).detail


def test_the_fastest_peer_sets_the_ratio():
    row = ROWS["distances-2"]
    results = results_of(row.name, timed(1), timed(9), timed(1.2), timed(3))
    ratio = results.ratio(row, row.peers[0])
    assert (ratio.label, ratio.speedup, ratio.met) == ("fastest peer: scikit-learn", 1.2, False)
    assert "2x faster: **missed**" in report.markdown(results, [row])
    assert results.faults(row) == []

    without_torch = results_of(row.name, timed(1), timed(9), timed(8))
    assert without_torch.ratio(row, row.peers[0]).met is None
    busy = results_of(row.name, timed(1), timed(9), timed(8), replace(timed(9), disturbed=True))
    assert busy.ratio(row, row.peers[0]).met is None


@pytest.mark.parametrize(
    ("name", "value", "agrees"),
    [
        ("risk", 1 + 1e-8, True),
        ("risk", 1.01, False),
        ("fit-mnist", 2, True),
        ("fit-mnist", 0.9, False),
    ],
)
def test_a_peer_with_another_answer_is_a_fault(name, value, agrees):
    results = results_of(name, timed(1), timed(900, value=value))
    assert (results.faults(ROWS[name]) == []) == agrees
    assert ("answers differ" not in report.markdown(results, [ROWS[name]])) == agrees


@pytest.mark.parametrize(
    ("new", "regression"),
    [
        (timed(1.2), None),
        (timed(1.3), "slower"),
        (timed(1, peak_bytes=2 * 10**8), "more memory"),
        (timed(1, value=1.1), "answer changed"),
        (Measurement("timed out", ""), "timed out"),
    ],
)
def test_regressions_are_flagged(new, regression):
    text, regressed = compare(results_of("risk", timed(1)), results_of("risk", new), threshold=1.25)
    assert regressed == bool(regression)
    assert text.endswith(f"| {regression or ''} |")


def test_other_hardware_is_compared_through_the_peer():
    old = results_of("risk", timed(1), timed(600))
    for peer_seconds, regressed in ((1800, False), (600, True)):
        new = results_of("risk", timed(3), timed(peer_seconds), hardware="elsewhere")
        assert compare(old, new, threshold=1.25)[1] == regressed


def test_an_interrupted_run_resumes(tmp_path, monkeypatch, capsys):
    measured = []

    def interrupted_once(job, **_):
        measured.append(job.key)
        if len(measured) == 3:
            raise KeyboardInterrupt
        return replace(timed(job.n), disturbed=len(measured) == 2)

    monkeypatch.setattr(command, "measure", interrupted_once)
    monkeypatch.setattr(command, "describe_build", lambda: "a build")
    arguments = ["scaling", "--output", str(tmp_path)]
    path = tmp_path / "results.json"
    assert command.main(arguments) == 130
    assert list(Results.load(path).measurements) == measured[:2]
    assert command.main([*arguments, "--resume"]) == 0
    assert measured[3:5] == measured[1:3]  # the disturbed job and the interrupted one
    assert list(Results.load(path).measurements) == measured[:1] + measured[3:]

    assert "| 10,000 to 100,000 | 10x | 1x |" in (tmp_path / "results.md").read_text()
    assert json.loads(path.read_text())["rows"][0]["name"] == "common-embeddings"
    assert (tmp_path / "scaling.png").read_bytes().startswith(b"\x89PNG")

    with pytest.raises(SystemExit):
        command.main([*arguments, "--resume", "--quick"])
    assert "cannot be mixed" in capsys.readouterr().err
    assert command.main(arguments) == 0
    assert command.main(["--compare", str(tmp_path / "previous.json"), str(path)]) == 0


def test_a_run_rewrites_the_manuals_figures(tmp_path, monkeypatch, capsys):
    page = tmp_path / "performance.md"
    (tmp_path / "figures").mkdir()
    page.write_text(manual.PAGE.read_text(encoding="utf-8"), encoding="utf-8")
    monkeypatch.setattr(manual, "PAGE", page)
    monkeypatch.setattr(command, "measure", lambda job, **_: timed(123))
    monkeypatch.setattr(command, "describe_build", lambda: "a build")
    arguments = ["--manual", "--output", str(tmp_path)]
    assert command.main([*arguments, "risk"]) == 0
    assert "123 s" not in page.read_text(encoding="utf-8")  # its table has other rows too
    assert "keeps its old figures" in capsys.readouterr().err
    assert command.main(arguments) == 0
    assert f"| {ROWS['risk'].title} | 123 s | 100 MB |" in page.read_text(encoding="utf-8")
    assert (tmp_path / "figures" / "scaling.png").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["fit-mnsit"], "No row matches"),
        (["--baseline", "absent"], "has no uvdro"),
        (["--compare", __file__, __file__], "not a result file"),
    ],
)
def test_bad_arguments_are_explained(arguments, message, capsys):
    with pytest.raises(SystemExit):
        command.main(arguments)
    assert message in capsys.readouterr().err
