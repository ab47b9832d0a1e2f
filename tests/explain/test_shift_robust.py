"""The functions that have a meaning for a ShiftRobust model too."""

import pandas as pd
import pytest
from matplotlib.figure import Figure

from uvdro import ShiftRobustRegressor, explain, plot
from uvdro.datasets import make_medical


@pytest.fixture(scope="module")
def model(patients):
    return ShiftRobustRegressor(random_state=0).fit(patients.X, patients.y, patients.groups)


def test_the_worst_case_is_the_hard_subpopulation(patients, model):
    rows = explain.worst_case_rows(model, top=None, annotations=patients.notes)
    assert set(rows.index) == set(patients.X.index)
    assert rows.share.sum() == pytest.approx(1)
    assert set(rows.subpopulation[:5]) == {"misreports"}
    assert "denial" in " ".join(rows.annotations[:5])
    assert explain.effective_size(model) == pytest.approx(1 / (rows.share**2).sum())
    assert (
        explain.overrepresented(model).term.tolist() == ["misreports"] * 2
    )  # label and subpopulation
    assert "denial" in set(explain.overrepresented(model, annotations=patients.notes).term)


def test_weights_are_coloured_by_subpopulation_and_distances_follow_them(model):
    ax = plot.weights_against_loss(model, ax=Figure().subplots())
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["misreports", "reports"]
    image = plot.distance_matrix(model, ax=Figure().subplots()).images[0].get_array()
    assert image[0, model.memberships_.argmax(axis=1) != model.memberships_[0].argmax()].min() > 1
    with pytest.raises(ValueError, match="with no history_"):
        plot.convergence(model, ax=ax)


def test_shuffled_labels_lose_on_shifted_rows(patients, model):
    X_test, y_test, _ = make_medical(300, q=0.8, random_state=1)
    data = model, patients.X.to_numpy(), patients.y, pd.Series(patients.groups)
    result = explain.shuffle_test(*data, n_repeats=2, X_test=X_test, y_test=y_test, random_state=0)
    assert result.score > result.shuffled_scores.max() + 0.3
    assert result.to_frame().score.tolist() == result.shuffled_scores[0].tolist()
    with pytest.raises(ValueError, match="X_test"):
        explain.shuffle_test(*data)
