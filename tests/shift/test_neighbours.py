import numpy as np
import pytest

from uvdro._shift.neighbours import neighbours_votes


def two_clumps_a_class(n_rows, rng):
    """The group is on the left in one class and on the right in the other."""
    classes, groups = rng.integers(2, size=(2, n_rows))
    features = rng.normal(size=(n_rows, 3))
    features[:, 0] += 20 * (classes ^ groups)
    return features, classes, groups


@pytest.mark.parametrize("n_rows", [200, 3000], ids=["one graph", "more rows than nodes"])
def test_a_few_labels_spread_through_their_own_class(n_rows):
    rng = np.random.default_rng(0)
    features, classes, groups = two_clumps_a_class(n_rows, rng)
    codes = np.where(np.arange(n_rows) < 40, groups, -1)
    votes = neighbours_votes(features, classes, codes, rng)
    np.testing.assert_allclose(votes, np.eye(2)[groups], atol=1e-9)


def test_a_row_does_not_hear_its_own_label():
    rng = np.random.default_rng(0)
    features, classes, groups = two_clumps_a_class(200, rng)
    codes = groups.copy()
    codes[0] = 1 - groups[0]
    assert neighbours_votes(features, classes, codes, rng)[0, groups[0]] == pytest.approx(1)


def test_rows_that_no_label_reaches_get_the_overall_shares():
    rng = np.random.default_rng(0)
    classes = np.repeat([0, 1, 2], [20, 20, 3])
    codes = np.r_[0, 0, 0, 1, np.full(39, -1)]
    votes = neighbours_votes(rng.normal(size=(43, 2)), classes, codes, rng)
    np.testing.assert_allclose(votes[20:], np.tile([0.75, 0.25], (23, 1)))
