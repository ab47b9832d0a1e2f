import copy
import io

import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal

from uvdro import UVDRORegressor, plot
from uvdro.explain import ShuffleTest


@pytest.fixture
def ax():
    """Axes whose figure must still render after the test has drawn on it."""
    figure = Figure(figsize=(3, 3))
    yield figure.subplots()
    figure.savefig(io.BytesIO(), dpi=30)


def texts(items):
    return [item.get_text() for item in items]


def test_the_distance_matrix_is_ordered_by_group(ax):
    groups = ["$b_$", "a", "$b_$", None]
    assert plot.distance_matrix([0.0, 5.0, 1.0, 9.0], groups, ax=ax) is ax
    assert_allclose(ax.images[0].get_array()[0], [0, 1, 5, 9])
    assert texts(ax.get_yticklabels()) == [r"\$b_\$", "a", "(no group)"]


def test_a_model_shows_the_scaled_distances_it_used(patients, ax):
    plot.distance_matrix(patients.model, patients.groups, ax=ax)
    assert ax.images[0].get_array().mean() == pytest.approx(1)


def test_thinning_keeps_a_rare_group(ax):
    groups = np.repeat(["a", "rare", "z"], [40_000, 1, 50_000])
    plot.distance_matrix(np.linspace(0, 1, len(groups)), groups, max_rows=20, ax=ax)
    assert len(ax.images[0].get_array()) <= 22
    assert texts(ax.get_xticklabels()) == ["a", "rare", "z"]


def test_small_neighbouring_groups_share_a_tick(ax):
    groups = np.repeat(list("abcdefg"), [40, 2, 2, 50, 2, 2, 2])
    plot.distance_matrix(np.linspace(0, 1, 100), groups, ax=ax)
    assert texts(ax.get_yticklabels()) == ["a", "b, c", "d", "e and 2 more"]


def test_equal_weights_are_drawn_on_a_scale_from_zero(patients, ax):
    plot.weights_against_loss(UVDRORegressor(lipschitz=0).fit(patients.X, patients.y), ax=ax)
    assert ax.get_ylim() == pytest.approx((-0.05, 1.05))


def test_weights_are_plotted_against_losses_by_group(patients, ax):
    plot.weights_against_loss(patients.model, patients.groups, ax=ax)
    misreports, reports = (points.get_offsets() for points in ax.collections)
    assert_array_equal(misreports[:, 0], patients.model.training_losses_[patients.c < 0])
    assert np.vstack([misreports, reports])[:, 1].mean() == pytest.approx(1)
    assert texts(ax.get_legend().get_texts()) == ["misreports", "reports"]


def test_convergence_ends_at_the_reported_gap(patients, ax):
    plot.convergence(patients.model, ax=ax)
    assert ax.lines[0].get_ydata()[-1] == pytest.approx(patients.model.duality_gap_)
    assert ax.get_yscale() == "log"


def test_a_fit_without_a_bound_shows_its_objective(patients, ax):
    model = copy.deepcopy(patients.model)
    model.history_["duality_gap"][:] = np.inf
    plot.convergence(model, ax=ax)
    assert_array_equal(ax.lines[0].get_ydata(), model.history_["objective"])


def test_the_tradeoff_labels_points_that_do_not_overlap(ax):
    plot.tradeoff([1, 2, 2.001], [5, 3, 3], values=[0, 0.3, 1], ax=ax)
    assert_allclose(ax.lines[0].get_xydata(), [[1, 5], [2, 3], [2.001, 3]])
    assert texts(ax.texts) == ["lipschitz = 0", "0.3"]


def test_the_shuffle_curve_starts_at_the_real_score(ax):
    result = ShuffleTest(
        statistic="test score",
        score=0.9,
        shares=np.array([1, 0.5]),
        shuffled_scores=np.array([[0.1, 0.3], [0.5, 0.7]]),
    )
    plot.shuffle_curve(result, ax=ax)
    assert_allclose(ax.lines[0].get_xydata(), [[0, 0.9], [50, 0.6], [100, 0.2]])


LONG = (
    "Thinking back over the past four weeks, and going by what you told the nurse, how bad was it"
)


@pytest.mark.parametrize(
    "draw",
    [
        lambda model, ax: plot.distance_matrix(model, [LONG + "!", LONG + "?"] * 100, ax=ax),
        lambda model, ax: plot.weights_against_loss(model, np.arange(200) % 60, ax=ax),
        lambda model, ax: plot.weights_against_loss(model, ["_" + LONG, "_"] * 100, ax=ax),
        lambda model, ax: plot.convergence(model, label=LONG, ax=ax),
        lambda _, ax: plot.tradeoff([1, 2], [2, 1], values=[0, 1], parameter=LONG, ax=ax),
    ],
)
def test_long_or_many_labels_leave_room_for_the_plot(patients, draw):
    ax = draw(patients.model, Figure(layout="constrained").subplots())
    ax.figure.draw_without_rendering()
    assert min(ax.get_position().size) > 0.35


def test_bad_input_is_named(patients, ax):
    with pytest.raises(ValueError, match="have shapes"):
        plot.tradeoff([1, 2], [1], ax=ax)
    with pytest.raises(ValueError, match="not finite"):
        plot.tradeoff([1, 2], [1, np.nan], ax=ax)
    with pytest.raises(ValueError, match="groups has shape"):
        plot.weights_against_loss(patients.model, [0, 1], ax=ax)
    with pytest.raises(ValueError, match="without annotations"):
        plot.distance_matrix(UVDRORegressor(lipschitz=0).fit(patients.X, patients.y), ax=ax)
