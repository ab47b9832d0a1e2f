"""The parts on which the published tables rest."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from scipy import stats

from uvdro._reproduce import Run
from uvdro._reproduce.digits import pool_pixels
from uvdro._reproduce.methods import Method, defaults, penalised_erm
from uvdro._reproduce.report import Mean
from uvdro._reproduce.shifts import MedicalShift, misreport_probability
from uvdro._reproduce.sweep import run_sweep
from uvdro._reproduce.trial import held_out_rows, partly_shuffled
from uvdro.datasets import make_medical


@dataclass(frozen=True)
class Altered:
    """The medical shift, with some targets multiplied."""

    test: float = 1.0
    validation: float = 1.0

    def draw(self, share, seed):
        draw = MedicalShift(100, n_test=50).draw(share, seed)
        factors = np.where(held_out_rows(draw.annotations["oracle"]), self.validation, 1)
        return replace(draw, y=factors * draw.y, y_test=self.test * draw.y_test)


@pytest.fixture
def sweep(tmp_path):
    def sweep(shift, method, **options):
        run = Run(**{"size": "quick", "n_seeds": 2, "checkpoints": tmp_path} | options)
        fits = run_sweep(run, "test", shift, [0.2], [method]).fits_of(method.name)
        return run, {key: [fit[key] for fit in fits] for key in fits[0] if key != "cpu_seconds"}

    return sweep


def test_test_rows_choose_nothing_and_validation_rows_fit_nothing(sweep):
    shifts = Altered(), Altered(test=-1), Altered(validation=-1)
    plain, other_test, other_validation = (sweep(s, penalised_erm(1.0))[1] for s in shifts)
    assert other_test["mse"] != plain["mse"]
    assert other_test["validation_loss"] == plain["validation_loss"]
    assert other_test["chosen"] == plain["chosen"]
    assert other_validation["mse"] == plain["mse"]
    assert other_validation["validation_loss"] != plain["validation_loss"]


def test_checkpoints_serve_only_the_same_question(sweep, tmp_path):
    _, first = sweep(MedicalShift(100), penalised_erm(1.0))
    damaged, *_ = tmp_path.iterdir()
    damaged.write_bytes(damaged.read_bytes()[:20])
    run, again = sweep(MedicalShift(100), penalised_erm(1.0))
    assert (run.n_resumed, again) == (5, first)
    assert sweep(MedicalShift(100), penalised_erm(1.0), n_seeds=3)[0].n_resumed == 6
    assert sweep(MedicalShift(101), penalised_erm(1.0))[0].n_resumed == 0
    assert sweep(MedicalShift(100), penalised_erm(2.0))[0].n_resumed == 0


def test_workers_do_not_change_the_results(sweep, tmp_path):
    method = defaults().given("oracle", "Shuffled", shuffled=0.5)
    _, serial = sweep(MedicalShift(100), method)
    _, parallel = sweep(MedicalShift(100), method, n_jobs=2, checkpoints=tmp_path / "parallel")
    assert parallel == serial


def test_a_collapse_is_recorded(sweep):
    assert not any(sweep(MedicalShift(100), Method("ERM", {"lipschitz": 0}))[1]["collapsed"])
    assert all(
        sweep(MedicalShift(100), Method("Flat", {"lipschitz": 0, "l2": 1e9}))[1]["collapsed"]
    )


def test_the_ablation_draws_from_the_true_posterior():
    X, _, c = make_medical(100_000, q=0.3, random_state=0)
    probability = misreport_probability(X, 0.3)
    for low in np.arange(0, 1, 0.2):
        rows = (probability >= low) & (probability < low + 0.2)
        assert np.mean(c[rows] == -1) == pytest.approx(probability[rows].mean(), abs=0.02)


def test_a_fifth_of_every_group_is_held_out():
    groups = np.random.default_rng(0).permutation(np.repeat([0, 1], [190, 10]))
    assert np.bincount(groups[held_out_rows(groups)]).tolist() == [38, 2]


@pytest.mark.parametrize("share", [0, 0.2, 1])
def test_shuffling_moves_the_stated_share_of_whole_rows(share):
    notes = np.arange(2000).reshape(1000, 2)
    shuffled = partly_shuffled(notes, share, seed=0)
    assert sorted(shuffled.tolist()) == notes.tolist()
    assert (shuffled != notes).mean() == pytest.approx(share, abs=0.005)


def test_pooling_keeps_the_length_of_an_image_that_is_flat_in_each_block():
    coarse = np.random.default_rng(0).random((14, 14))
    image = np.kron(coarse, np.ones((2, 2))).reshape(1, -1)
    np.testing.assert_allclose(pool_pixels(image, 2), 2 * coarse.reshape(1, -1))
    np.testing.assert_array_equal(pool_pixels(image, 1), image)


def test_intervals_are_students():
    scores = [1.0, 2.0, 4.0, 4.5, 7.0]
    mean = Mean.of(scores, decimals=1)
    expected = stats.ttest_1samp(scores, 0).confidence_interval(0.95)
    assert mean.estimate[1:] == pytest.approx(expected)
    assert str(mean) == "3.7 ± 2.9"
