import joblib
import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline

from uvdro import UVDROClassifier, UVDRORegressor
from uvdro.datasets import make_medical, simulate_notes
from uvdro.explain import shuffle_test
from uvdro.explain._shuffle import _partly_shuffled


def test_real_notes_carry_signal_without_test_data(patients):
    result = shuffle_test(UVDRORegressor(), patients.X, patients.y, patients.notes, random_state=0)
    assert result.score == pytest.approx(patients.model.objective_)
    assert (result.p_value, result.carries_signal) == (0.05, True)
    assert str(result).startswith("The annotations carry signal")


def test_unrelated_labels_carry_none(patients):
    labels = np.random.default_rng(0).permutation(patients.c < 0)
    result = shuffle_test(UVDRORegressor(), patients.X, patients.y, labels, random_state=0)
    assert result.carries_signal is False


@pytest.mark.filterwarnings("ignore::uvdro.RobustnessWarning")
def test_notes_that_only_echo_the_class_carry_none_and_notes_on_the_shift_do(patients):
    is_severe = patients.y > np.quantile(patients.y, 0.8)  # the rare class is the hard one
    echoes = simulate_notes(is_severe, phrases={True: ["severe"], False: ["mild"]}, random_state=0)
    for y, notes, verdict in [(is_severe, echoes, False), (patients.y > 0, patients.notes, True)]:
        result = shuffle_test(UVDROClassifier(), patients.X, y, notes, random_state=0)
        assert result.carries_signal is verdict


def test_the_test_score_falls_with_the_share_shuffled(patients):
    X_test, y_test, _ = make_medical(500, q=0.8, random_state=1)
    result = shuffle_test(
        UVDRORegressor(annotation_metric="categorical"),
        patients.X.to_numpy(),
        patients.y,
        patients.groups,
        shares=[0, 0.5, 1],
        n_repeats=4,
        X_test=X_test,
        y_test=y_test,
        scoring="neg_mean_squared_error",
        random_state=0,
    )
    none, half, every = result.shuffled_scores.mean(axis=1)
    assert result.score == none > half > every
    assert result.carries_signal is None


def test_pipelines_routing_and_parallel_jobs_give_one_result(patients):
    def scores(estimator, **options):
        arguments = estimator, patients.X, patients.y, patients.notes
        return shuffle_test(*arguments, n_repeats=2, random_state=0, **options).shuffled_scores

    expected = scores(UVDRORegressor())
    assert_allclose(scores(make_pipeline(UVDRORegressor())), expected)
    with sklearn.config_context(enable_metadata_routing=True), joblib.parallel_config("threading"):
        routed = make_pipeline(UVDRORegressor().set_fit_request(annotations=True))
        assert_allclose(scores(routed, n_jobs=2), expected)


def test_a_shuffle_moves_only_its_share_of_the_annotated_rows():
    order = _partly_shuffled(np.zeros(1000), np.arange(500, 1000), 0.2, np.random.default_rng(0))
    moved = np.flatnonzero(order != np.arange(1000))
    assert sorted(order) == list(range(1000))
    assert moved.min() >= 500
    assert 95 <= len(moved) <= 100


def test_a_shuffle_stays_within_classes():
    classes = np.arange(300) % 3
    order = _partly_shuffled(classes, np.arange(300), 1, np.random.default_rng(0))
    assert (classes[order] == classes).all()
    assert (order != np.arange(300)).mean() > 0.95


@pytest.mark.parametrize(
    ("estimator", "options", "message"),
    [
        (LinearRegression(), {}, "takes no annotations"),
        (UVDRORegressor(), {"shares": 50}, "shares must lie"),
        (UVDRORegressor(), {"shares": [0]}, "one above 0"),
        (UVDRORegressor(), {"n_repeats": 0}, "n_repeats"),
        (UVDRORegressor(), {"y_test": [1]}, "both X_test and y_test"),
        (UVDRORegressor(), {"scoring": "r2"}, "scoring needs rows"),
    ],
)
def test_bad_input_is_named(patients, estimator, options, message):
    with pytest.raises(ValueError, match=message):
        shuffle_test(estimator, patients.X, patients.y, patients.notes, **options)
