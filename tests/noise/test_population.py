import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from uvdro.noise import Population

SIZES = ("sld_residual", "sld_squared", "cld_residual", "cld_squared")
SIGNED = ("residual_gap", "squared_gap", "group_coefficient")


def exactly(value):
    return pytest.approx(value, rel=1e-8, abs=1e-9)


@st.composite
def populations(draw, max_groups=4):
    k, p = draw(st.integers(2, max_groups)), draw(st.integers(1, 4))
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    signal, noise = rng.normal(size=(2, k, p, p + 2))
    noise *= draw(st.sampled_from([0.1, 0.5, 2.0])) * rng.choice([0, 1, 1, 1], size=(p, 1))
    noise = noise[0] if draw(st.booleans()) else noise
    weights = rng.uniform(0.3, 1, k)
    return Population(
        weights / weights.sum(),
        rng.normal(size=(k, p)),
        signal @ signal.mT / p,
        noise @ noise.mT / p,
        rng.normal(size=p),
        rng.normal(),
    )


def changed(population, **changes):
    return Population(**(vars(population) | changes))


def values(discrepancy, names=SIZES + SIGNED):
    return np.array([getattr(discrepancy, name) for name in names])


@given(populations(), st.booleans())
def test_zero_noise_gives_zero(population, use_group):
    exact = population.with_noise(0 * population.noise_covariances)
    assert values(exact.pairwise(use_group=use_group), SIZES) == exactly(0)
    assert exact.fit(use_group=use_group).coef == exactly(population.beta)


@given(populations(), st.booleans())
def test_equal_means_give_no_residual_gap(population, use_group):
    alike = changed(population, means=0 * population.means + population.means[0])
    assert values(alike.pairwise(use_group=use_group), ["sld_residual", "cld_residual"]) == exactly(
        0
    )


@given(populations(), st.booleans())
def test_swapping_groups_flips_signs(population, use_group):
    order = [1, 0, *range(2, len(population.weights))]
    names = ("weights", "means", "covariances", "noise_covariances")
    swapped = changed(population, **{name: getattr(population, name)[order] for name in names})
    before = population.discrepancy(use_group=use_group)
    for after in (
        swapped.discrepancy(use_group=use_group),
        population.discrepancy(use_group=use_group, groups=(1, 0)),
    ):
        assert values(after, SIGNED) == exactly(-values(before, SIGNED))
        assert values(after, SIZES) == exactly(values(before, SIZES))


@given(populations(), st.booleans(), st.lists(st.integers(-8, 8), min_size=4, max_size=4))
def test_rescaling_features_changes_nothing(population, use_group, exponents):
    units = (-10.0) ** np.array(exponents[: len(population.beta)])
    rescaled = changed(
        population,
        means=population.means * units,
        covariances=population.covariances * np.outer(units, units),
        noise_covariances=population.noise_covariances * np.outer(units, units),
        beta=population.beta / units,
    )
    both = (rescaled, population)
    first, second = (values(p.discrepancy(use_group=use_group)) for p in both)
    assert first == exactly(second)
    first, second = (p.attribution(use_group=use_group).by_noise_source for p in both)
    assert first == exactly(second)


@given(populations(), st.booleans(), st.sampled_from([(), (0,)]), st.sampled_from([0.0, 1.0]))
def test_attributions_sum_to_the_gap_due_to_noise(population, use_group, omit, offset):
    population = changed(population, group_offsets=offset * np.arange(len(population.weights)))
    exact = population.with_noise(0 * population.noise_covariances)
    name = "group_coefficient" if use_group else "residual_gap"
    due = getattr(population.discrepancy(use_group=use_group, omit=omit), name)
    due -= getattr(exact.discrepancy(use_group=use_group), name)
    parts = population.attribution(use_group=use_group, omit=omit)
    assert [parts.by_noise_source.sum(), parts.by_mean_gap.sum(), parts.due_to_noise] == exactly(
        [due] * 3
    )


@settings(max_examples=12)
@given(populations(), st.booleans())
def test_formulas_match_simulation(population, use_group):
    X, y, groups, Z = population.sample(100_000, random_state=0)
    k, p = population.means.shape
    constants = np.eye(k)[groups] if use_group else np.ones((len(y), 1))
    weights = np.linalg.lstsq(np.hstack([X, constants]), y)[0]
    coef, intercepts = weights[:p], np.broadcast_to(weights[p:], k)
    residuals = y - X @ coef - intercepts[groups]
    expected = [
        (y - Z @ coef - intercepts[g]) ** 2 + coef @ population.noise_covariances[g] @ coef
        for g in (0, 1)
    ]
    found = population.discrepancy(use_group=use_group)
    mse = population.fit(use_group=use_group).mean_squared_error.max()

    def gap(losses):
        return losses[groups == 1].mean() - losses[groups == 0].mean()

    assert gap(residuals) == pytest.approx(found.residual_gap, abs=0.04 * mse**0.5 + 1e-9)
    assert intercepts[1] - intercepts[0] == pytest.approx(
        found.group_coefficient, abs=0.05 * mse**0.5 + 1e-9
    )
    assert gap(residuals**2) == pytest.approx(found.squared_gap, abs=0.06 * mse + 1e-9)
    cld = np.abs(expected[1] - expected[0]).mean()
    assert cld == pytest.approx(found.cld_squared, rel=0.05, abs=0.06 * mse + 1e-9)
    low, high = found.cld_squared_bounds
    assert low - 1e-12 <= found.cld_squared <= high + 1e-12


@given(populations(), st.booleans())
def test_noise_to_signal_maps_beta_to_the_attenuation(population, use_group):
    lost = population.noise_to_signal(use_group=use_group) @ population.beta
    assert population.beta - lost == exactly(population.fit(use_group=use_group).coef)


@given(populations(), st.booleans())
def test_omitting_is_the_limit_of_infinite_noise(population, use_group):
    noise = population.noise_covariances.copy()
    noise[:, 0, 0] = 1e14
    limit = values(population.with_noise(noise).discrepancy(use_group=use_group))
    assert values(population.discrepancy(use_group=use_group, omit=[0])) == exactly(limit)


@given(populations(max_groups=2))
def test_using_the_group_trades_sld_for_at_least_as_much_cld(population):
    blind, aware = (population.discrepancy(use_group=use) for use in (False, True))
    assert [blind.cld_residual, aware.sld_residual] == exactly([0, 0])
    assert aware.cld_residual >= blind.sld_residual - 1e-12


def test_derivative_and_change_match_recomputing(population):
    parts = population.attribution(use_group=False)
    gap = population.discrepancy(use_group=False).residual_gap

    def change(step):
        noise = population.noise_covariances + np.diag([step, 0, 0])
        return population.with_noise(noise).discrepancy(use_group=False).residual_gap - gap

    assert parts.change_if_exact[0] == exactly(change(-0.5))
    assert parts.derivative[0] == exactly((change(1e-5) - change(-1e-5)) / 2e-5)
    assert parts.by_noise_source[2] == 0


def test_constant_and_duplicate_features_change_nothing():
    plain = Population([0.3, 0.7], [[0], [2]], [[1]], [[0.5]], [1])
    block = np.array([[1, 1, 0], [1, 1, 0], [0, 0, 0]])
    padded = Population([0.3, 0.7], [[0, 0, 0.1], [2, 2, 0.1]], block, block / 2, [0.2, 0.8, 3])
    for use_group in (False, True):
        expected = values(plain.discrepancy(use_group=use_group))
        assert values(padded.discrepancy(use_group=use_group)) == exactly(expected)
    assert padded.sample(50, random_state=0).X.std(axis=0)[2] == exactly(0)


def test_persistence_matches_its_closed_form():
    old = Population([0.7, 0.3], [[1], [4]], [[[1]], [[0.5]]], [[1]], [1])
    shift, c, q = old.shift([4]), 3 / 1.85, 0.7 * 9 / 1.85
    t = np.linspace(0, 1, 11)
    assert shift.curve(t).residual_gap == exactly(-t * c / (1 + q * t * (1 - t)))
    assert shift.curve(t, use_group=False).residual_gap == exactly(0)
    needed = shift.new_data_needed(0.05)
    assert shift.discrepancy(1 / (1 + needed)).sld_residual == exactly(0.05)
    assert needed <= c / 0.05 - 1
    assert shift.new_data_needed(2) == 0
    assert old.shift([[1], [4]]).new_data_needed(0.05, use_group=False) == np.inf


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"weights": [1.0]}, "at least two groups"),
        ({"weights": [0.5, 0.6]}, "sum to 1"),
        ({"means": [[0, 0], [1, 1]]}, r"means has shape \(2, 2\)"),
        ({"beta": [1, np.nan, 1]}, "beta must be finite"),
        ({"covariances": np.eye(2)}, r"covariances has shape \(2, 2\)"),
        ({"covariances": np.triu(np.ones((3, 3)))}, "not symmetric"),
        ({"noise_covariances": [np.eye(3), -np.eye(3)]}, r"\[1\] is not positive semi-definite"),
        ({"outcome_variances": -1}, "must not be negative"),
    ],
)
def test_bad_parameters(population, changes, message):
    with pytest.raises(ValueError, match=message):
        changed(population, **changes)


def test_bad_questions(population):
    with pytest.raises(ValueError, match="two different groups of '0', '1'"):
        population.discrepancy(use_group=True, groups=(0, 2))
    with pytest.raises(ValueError, match="features from 0 to 2"):
        population.fit(use_group=True, omit=[3])
    with pytest.raises(ValueError, match="old_share must be a number from 0 to 1"):
        population.shift([0, 0, 0]).fit(1.5)
    proxy = Population([0.5, 0.5], [[0, 0], [1, 1]], np.diag([1, 0]), np.diag([1, 0]), [1, 1])
    with pytest.raises(ValueError, match="features '1' determine the group"):
        proxy.discrepancy(use_group=True)
    assert proxy.discrepancy(use_group=True, omit=[1]).group_coefficient == exactly(1.5)
