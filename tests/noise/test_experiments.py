import json

import numpy as np
import pytest

from uvdro.datasets import load_communities, load_students
from uvdro.noise import (
    equal_noise_experiment,
    group_moments,
    omitted_features_experiment,
    shift_experiment,
)

EXPERIMENTS = [equal_noise_experiment, omitted_features_experiment, shift_experiment]


@pytest.fixture(scope="module")
def data(population):
    _, y, groups, Z = population.sample(8000, random_state=0)
    return np.column_stack([Z, Z[:, 0], np.ones(len(y))]), y, groups


@pytest.mark.parametrize("experiment", EXPERIMENTS)
def test_measurements_match_the_formulas(data, experiment, ax):
    result = experiment(*data, n_repeats=4, random_state=0)
    table = result.to_frame()
    assert table["predicted"].max() > 0.3
    assert table["measured"].to_numpy() == pytest.approx(table["predicted"].to_numpy(), abs=0.03)
    assert len(json.loads(json.dumps(result.to_dict()))["rows"]) == 8 * len(result.values)
    line = result.plot("squared", ax=ax).lines[0]
    assert line.get_ydata() == pytest.approx(result.predicted[False, "sld_squared"].mean(axis=0))


def test_a_linear_outcome_has_no_gap_without_noise(data):
    result = equal_noise_experiment(*data, noise_variances=[0], linear_outcome=True, n_repeats=2)
    assert result.to_frame()[["measured", "predicted"]].to_numpy() == pytest.approx(0, abs=1e-9)


def test_omitting_everything_leaves_the_gap_in_mean_outcome(data):
    result = omitted_features_experiment(*data, n_omitted=[5], n_repeats=2)
    gap = group_moments(*data).outcome_mean_gap
    assert result.predicted[False, "sld_residual"] == pytest.approx(gap)


def test_group_moments_by_hand():
    table = group_moments([[0], [0], [0], [0], [1], [5]], [1, 1, 1, 1, 3, 3], list("aaaabb"))
    assert (table.n_samples, table.n_features, table.share) == (6, 1, pytest.approx(1 / 3))
    assert (table.outcome_mean_gap, table.outcome_variance_gap) == pytest.approx((4.5**0.5, 0))
    assert (table.feature_mean_gap, table.feature_covariance_gap) == pytest.approx((2.7**0.5, 1.2))


def test_bad_steps(data):
    with pytest.raises(ValueError, match="noise_variances must hold numbers that are not negative"):
        equal_noise_experiment(*data, noise_variances=[-1])
    with pytest.raises(ValueError, match="X has 5 features"):
        omitted_features_experiment(*data, n_omitted=[6])
    with pytest.raises(ValueError, match="whole numbers"):
        shift_experiment(*data, n_new_batches=[0.5])


@pytest.mark.real_data
@pytest.mark.parametrize(
    ("load", "published"),
    [(load_communities, (0.50, 1.10, 0.96, 5.62)), (load_students, (0.59, 0.26, 0.12, 1.40))],
)
def test_published_moments(data_home, load, published):
    data = load(data_home=data_home)
    table = group_moments(data.data, data.target, data.group)
    found = (
        table.share,
        table.outcome_mean_gap,
        table.outcome_variance_gap,
        table.feature_mean_gap,
    )
    assert found == pytest.approx(published, abs=0.005)
