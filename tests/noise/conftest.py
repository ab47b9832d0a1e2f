import pytest

from uvdro.noise import Population


@pytest.fixture(scope="session")
def population():
    """Two groups with two noisy features, an exact one, and a gap even at zero noise."""
    return Population(
        weights=[0.4, 0.6],
        means=[[0.0, 1.0, 0.0], [1.5, 0.2, 0.5]],
        covariances=[
            [[1.0, 0.3, 0.1], [0.3, 2.0, 0.0], [0.1, 0.0, 1.0]],
            [[1.5, -0.4, 0.2], [-0.4, 0.8, 0.0], [0.2, 0.0, 1.0]],
        ],
        noise_covariances=[[0.5, 0.0, 0.0], [0.0, 0.4, 0.0], [0.0, 0.0, 0.0]],
        beta=[2.0, -1.0, 0.5],
        intercept=0.5,
        group_offsets=[0.0, -0.3],
        outcome_variances=[1.0, 1.5],
    )


@pytest.fixture
def ax():
    from matplotlib.figure import Figure

    return Figure().subplots()
