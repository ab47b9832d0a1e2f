import json

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression

from uvdro.datasets import load_law_school
from uvdro.noise import Population, audit

NOISE = np.diag([0.5, 0.4, 0.0])
NAMES = ["score", "grade", "age"]


def quick(*data, **options):
    return audit(*data, **{"n_resamples": 60, "random_state": 0, **options})


def numbers(result, table="gaps"):
    return result.to_frame(table).select_dtypes(float).to_numpy()


def points(result):
    return result.to_frame()[["observed", "at_zero_noise", "due_to_noise"]].to_numpy()


@pytest.fixture(scope="module")
def data(population):
    X, y, groups, _ = population.sample(3000, random_state=0)
    labels = pd.Series(np.array(["north", "south"])[groups])
    return pd.DataFrame(X, columns=NAMES), pd.Series(y), labels


def exact_sample(population, sizes):
    """Return rows whose moments in each group are exactly the population's."""
    rng, p, blocks = np.random.default_rng(0), len(population.beta), []
    for k, size in enumerate(sizes):
        white = rng.normal(size=(size, 2 * p + 1))
        white = np.linalg.qr(white - white.mean(axis=0))[0] * size**0.5
        z = population.means[k] + white[:, :p] @ np.linalg.cholesky(population.covariances[k]).T
        noise = white[:, p:-1] @ np.linalg.cholesky(population.noise_covariances[k]).T
        error = population.group_offsets[k] + white[:, -1] * population.outcome_variances[k] ** 0.5
        blocks.append(np.column_stack([z + noise, z @ population.beta + error]))
    table = np.vstack(blocks)
    return table[:, :-1], table[:, -1], np.repeat(range(len(sizes)), sizes)


def test_exact_moments_give_the_population_values():
    rng = np.random.default_rng(1)
    signal, noise = rng.normal(size=(2, 3, 3, 9))
    noise = noise @ noise.mT / 30
    population = Population(
        [0.5, 0.3, 0.2],
        rng.normal(size=(3, 3)),
        signal @ signal.mT / 6,
        noise,
        [1, -2, 0.5],
        group_offsets=[0, 0.4, -0.2],
        outcome_variances=[1, 2, 0.5],
    )
    data = exact_sample(population, [500, 300, 200])
    result = quick(*data, noise_covariance=dict(enumerate(noise)), pair=(2, 0))
    assert len(result.gaps) == 2 * 4 * 3
    for gap in result.gaps:
        seen, clean = (
            getattr(p.discrepancy(use_group=gap.use_group, groups=gap.pair), gap.measure)
            for p in (population, population.with_noise(0 * noise))
        )
        found = [gap.observed.value, gap.at_zero_noise.value, gap.due_to_noise.value]
        assert found == pytest.approx([seen, clean, seen - clean], abs=1e-9)
    for effect in result.features:
        parts = population.attribution(use_group=effect.use_group, groups=(2, 0))
        for name in ("by_noise_source", "by_mean_gap", "change_if_exact"):
            expected = getattr(parts, name)[int(effect.feature[1])]
            assert getattr(effect, name).value == pytest.approx(expected, abs=1e-9)
    largest = population.pairwise(use_group=False).sld_residual
    assert result.largest_gaps[0].observed.value == pytest.approx(largest)


def test_observed_gaps_are_those_of_the_ordinary_fit(data):
    X, y, groups = data
    result, south = quick(*data), groups == "south"
    residuals = y - LinearRegression().fit(X, y).predict(X)
    for name, losses in [("residual_gap", residuals), ("squared_gap", residuals**2)]:
        expected = losses[south].mean() - losses[~south].mean()
        assert result.gap(name).observed.value == pytest.approx(expected)
    coefficient = LinearRegression().fit(X.assign(south=south), y).coef_[-1]
    assert result.gap("group_coefficient", use_group=True).observed.value == pytest.approx(
        coefficient
    )


def test_intervals_match_resampling_the_rows(population):
    X, y, groups, _ = population.sample(1500, random_state=1)
    rng, members, draws = (
        np.random.default_rng(0),
        [np.flatnonzero(groups == g) for g in (0, 1)],
        [],
    )
    for _ in range(1500):
        rows = np.concatenate([rng.choice(m, len(m)) for m in members])
        joint, second = np.cov(X[rows].T, y[rows], bias=True), groups[rows] == 1
        noise = np.diag(np.diag(joint)[:3] * [0.2, 0.2, 0])
        errors = y[rows] - X[rows] @ np.linalg.solve(joint[:3, :3] - noise, joint[:3, 3])
        draws.append(errors[second].mean() - errors[~second].mean())
    gap = quick(X, y, groups, reliability=[0.8, 0.8, 1], n_resamples=1500).gap().at_zero_noise
    assert gap[1:] == pytest.approx(np.quantile(draws, [0.025, 0.975]), abs=0.3 * np.std(draws))


def test_alike_groups_get_intervals_that_include_zero():
    alike = Population(
        [0.1] * 10, np.zeros((10, 2)), np.eye(2), np.eye(2) / 4, [1, 1], outcome_variances=1
    )
    X, y, groups, _ = alike.sample(3000, random_state=0)
    result = quick(X, y, groups, noise_covariance=0.25, n_resamples=400)
    assert result.largest_gaps[0].observed.value > 0
    assert [gap.observed.low for gap in result.largest_gaps] == [0] * 8
    assert str(result).startswith("No gap")


def test_every_way_to_state_the_same_noise_agrees(data):
    expected = points(quick(*data, noise_covariance=NOISE))
    named = pd.DataFrame(NOISE, NAMES, NAMES)
    reliability = 1 - np.diag(NOISE) / data[0].var(ddof=0)
    for options in [
        {"noise_covariance": np.diag(NOISE)},
        {"noise_covariance": [NOISE, NOISE]},
        {"noise_covariance": {"grade": 0.4, "score": 0.5}},
        {"noise_covariance": {"south": named, "north": {0: 0.5, 1: 0.4}}},
        {"noise_covariance": named.iloc[::-1, [1, 0, 2]]},
        {"reliability": reliability[::-1]},
        {"reliability": reliability.to_numpy()},
    ]:
        assert points(quick(*data, **options)) == pytest.approx(expected)


def test_repeats_give_each_group_its_within_person_covariance(population):
    _, y, groups, Z = population.sample(1000, random_state=0)
    errors = np.random.default_rng(1).normal(size=(3, *Z.shape))
    first, second, third = Z + errors * [0.5, 0.4, 0] * (1 + groups[:, None] / 2)
    stack, everyone = np.stack([first, second, third], axis=1), np.full(len(y), True)
    odd = np.arange(len(y)) % 2 == 1
    some = pd.DataFrame(np.where(odd[:, None], second, np.nan)[:, :2], columns=["x0", "x1"])
    for X, repeats, measured, people, share, role in [
        (first, second, stack[:, :2], everyone, 1, "a single measurement"),
        (first, some, stack[:, :2], odd, 1, "a single measurement"),
        (first, [first, second, third], stack, everyone, 1, "a single measurement"),
        (stack.mean(axis=1), stack, stack, everyone, 1 / 3, "the mean"),
    ]:
        within = np.array([np.cov(person.T) for person in measured]).round(14)
        noise = [share * within[people & (groups == g)].mean(axis=0) for g in (0, 1)]
        result = quick(X, y, groups, repeats=repeats)
        assert points(result) == pytest.approx(points(quick(X, y, groups, noise_covariance=noise)))
        assert role in result.notes[0]


def test_equal_noise_estimated_by_group_leaves_room_for_no_cld(population):
    X, y, groups, Z = population.sample(2000, random_state=0)
    again = Z + np.random.default_rng(1).normal(size=Z.shape) * np.diag(NOISE) ** 0.5
    cld = quick(X, y, groups, repeats=again.tolist(), n_resamples=200).gap("cld_squared")
    assert cld.observed.value > 0
    assert cld.due_to_noise.low <= cld.observed.low == 0


def test_few_repeats_widen_the_interval(population):
    X, y, groups, Z = population.sample(5000, random_state=0)
    again = Z + np.random.default_rng(1).normal(size=Z.shape) * np.diag(NOISE) ** 0.5
    again[150:] = np.nan
    estimated, known = (
        np.ptp(quick(X, y, groups, **noise).gap().due_to_noise[1:])
        for noise in ({"repeats": again}, {"noise_covariance": NOISE})
    )
    assert estimated > 3 * known


def test_unknown_noise_gives_a_sensitivity_curve(data):
    result = quick(*data)
    assert "No noise was stated" in str(result)
    assert result.gap().due_to_noise is None
    assert not result.features
    curve = [point for point in result.sensitivity if point.measure == "residual_gap"]
    assert (curve[0].reliability, curve[0].due_to_noise) == (1, pytest.approx(0))
    assumed = quick(*data, reliability=curve[5].reliability)
    assert curve[5].due_to_noise == pytest.approx(assumed.gap().due_to_noise.value)


@pytest.mark.parametrize("noise", [{"reliability": 0.85}, {"noise_covariance": 0.2}])
def test_constant_duplicate_and_one_hot_columns(data, noise):
    X, y, groups = data
    levels = np.arange(len(X)) % 3
    levels[:1] = 3  # so rare that many resamples lack it
    dummies = pd.get_dummies(levels, prefix="level")
    reduced = quick(X.join(dummies.iloc[:, :-1]), y, groups, **noise)
    full = quick(X.join(dummies).assign(one=0.1, copy=X["score"]), y, groups, **noise)
    assert numbers(full) == pytest.approx(numbers(reduced))
    assert np.isfinite(numbers(full)).all()
    sums = full.to_frame("features").groupby("use_group")["by_noise_source"].sum()
    assert sums[False] == pytest.approx(full.gap().due_to_noise.value)
    assert all(name in " ".join(full.notes) for name in ("'one'", "'copy'", "'level_0'"))


def test_the_interval_allows_for_the_bias_of_twenty_rows_a_feature():
    rng, groups, misses = np.random.default_rng(0), np.arange(500) % 2, 0
    for _ in range(30):
        Z = rng.normal(size=(500, 25)) + 0.3 * groups[:, None]
        found = quick(
            rng.normal(Z, 0.5**0.5), rng.normal(Z.sum(1) / 2), groups, noise_covariance=0.5
        )
        _, low, high = found.gap("group_coefficient", use_group=True).due_to_noise
        misses += not low <= 1.25 <= high < np.inf
    assert misses <= 3


def test_a_group_of_four_gets_no_false_gap_and_a_group_of_one_no_interval():
    rng, groups, alarms = np.random.default_rng(0), np.arange(104) < 4, 0
    for X in rng.normal(size=(100, 104, 2)):
        gaps = quick(X, rng.normal(X.sum(axis=1)), groups).largest_gaps
        alarms += any(gap.observed.low > 0 for gap in gaps)
    assert alarms <= 5
    lone = quick(X, rng.normal(X.sum(axis=1)), np.arange(104) < 1, reliability=0.9)
    assert lone.gap().observed[1:] == (-np.inf, np.inf)
    assert "Too small to judge: 'True'" in str(lone)


def test_the_advice_gives_the_gap_after_two_and_four_measurements(population):
    population = population.with_noise(np.diag([0.5, 0.4, 0.1]))
    result = quick(*exact_sample(population, [800, 1200]), noise_covariance=[0.5, 0.4, 0.1])
    effect, observed = result.features[0], result.gap().observed.value
    for n, change in [(2, effect.change_if_two), (4, effect.change_if_four)]:
        gap = population.with_noise(np.diag([0.5 / n, 0.4, 0.1])).discrepancy(use_group=False)
        assert observed + change.value == pytest.approx(gap.residual_gap)
        assert f"{gap.residual_gap:.3f}" in result.to_dict()["findings"][-1]
    assert result.to_dict()["findings"][-1].startswith("Measure 'x0' again")


def test_pandas_objects_are_matched_by_index(data):
    X, y, groups = data
    again = X[["score"]] + np.random.default_rng(0).normal(0, 0.5, (len(X), 1))
    assert quick(X, y[::-1], groups[::-1], repeats=again[::-1]) == quick(*data, repeats=again)


def test_units_and_offsets_change_nothing(data):
    X, y, groups = data
    moved = quick(X * [1e-9, 1e9, -1] + [0, 0, 1e7], y + 1e6, groups, reliability=0.85)
    assert numbers(moved) == pytest.approx(numbers(quick(*data, reliability=0.85)), abs=1e-7)


def test_outputs(data):
    X, y, groups = data
    dates = groups.map({"north": pd.Timestamp("2020"), "south": pd.Timestamp("2021")})
    result = quick(X, y, dates, noise_covariance=NOISE)
    saved = json.loads(result.to_json())
    assert saved["gaps"][0]["due_to_noise"]["value"] == result.to_frame()["due_to_noise"][0]
    assert saved["pair"][0].startswith("2020")
    assert f"{result.gap().due_to_noise.value:.3g}" in str(result)
    assert "score" in str(result)
    assert result == quick(X, y, dates, noise_covariance=NOISE)


@pytest.mark.parametrize(
    ("table", "reliability"), [("gaps", 0.9), ("features", 0.9), ("sensitivity", None)]
)
def test_plots(data, ax, table, reliability):
    X, y, groups = data
    result = quick(X, y, groups.replace("north", r"$1_$\x"), reliability=reliability)
    assert result.plot(table, ax=ax) is ax
    ax.figure.draw_without_rendering()
    assert ax.lines


@pytest.mark.parametrize(("factor", "cause"), [(10, "within-group variance"), (2, "the outcome")])
def test_noise_beyond_the_data_is_refused_with_the_largest_scale(data, factor, cause):
    with pytest.raises(ValueError, match=f"larger than the data allow.*{cause}") as error:
        quick(*data, noise_covariance=factor * NOISE)
    scale = factor * float(str(error.value).split("scale is ")[1].split(":")[0])
    X, y, groups = data
    joint = np.cov(X.assign(y=y).groupby(groups).transform(lambda c: c - c.mean()).T, bias=True)
    assert np.linalg.eigvalsh(joint - np.pad(scale * NOISE, (0, 1)))[0] == pytest.approx(
        0, abs=0.01
    )
    assert np.isfinite(quick(*data, noise_covariance=scale * NOISE).gap().due_to_noise).all()


def test_noise_that_many_resamples_contradict_is_declined():
    rng, groups = np.random.default_rng(0), np.arange(200) % 2
    X = rng.normal(size=(200, 1))
    result = quick(X, rng.normal(size=200), groups, noise_covariance=0.9 * X.var())
    assert result.gap().due_to_noise[1:] == (-np.inf, np.inf)
    assert np.isfinite(result.gap().observed).all()
    assert "is declined" in result.notes[0]
    assert json.loads(result.to_json())["gaps"][0]["due_to_noise"]["high"] is None


def test_noise_beyond_one_groups_variance_leaves_its_squared_error_unsplit():
    rng, groups = np.random.default_rng(0), np.arange(2000) < 400
    X = rng.normal(size=(2000, 1)) * np.where(groups, 0.3, 2)[:, None]
    result = quick(X, rng.normal(X[:, 0], 3), groups, noise_covariance=0.5)
    assert result.gap("squared_gap").due_to_noise[1:] == (-np.inf, np.inf)
    assert np.isfinite(result.gap().due_to_noise).all()
    assert "within 'True'. State the noise by group" in result.notes[0]


def test_clipping_on_request_equals_stating_the_limit(data):
    X, y, groups = data
    X = X[["score"]]
    within = ((X - X.groupby(groups).transform("mean")) ** 2).mean()
    with pytest.warns(UserWarning, match="clipped"):
        clipped = quick(X, y, groups, noise_covariance=50, max_noise_share=0.2)
    assert points(clipped) == pytest.approx(
        points(quick(X, y, groups, noise_covariance=0.2 * within))
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda X, y, g: {"groups": ["all"] * len(g)}, "single group, 'all'"),
        (lambda X, y, g: {"groups": "region"}, "one label a row"),
        (lambda X, y, g: {"y": y.set_axis(y.index + 1)}, "index of y lacks the label 0"),
        (lambda X, y, g: {"y": y[1:]}, "y has 2,999 rows"),
        (lambda X, y, g: {"X": X.assign(age=np.nan)}, "'age' of X must be finite"),
        (lambda X, y, g: {"X": X.assign(region=g)}, "'region' of X must be.*numbers"),
        (lambda X, y, g: {"X": X.assign(south=g == "south")}, "'south' determine the group"),
        (lambda X, y, g: {"X": X * 0}, "Every column of X is constant"),
        (lambda X, y, g: {"repeats": X}, "no measurement that differs"),
        (lambda X, y, g: {"repeats": np.zeros((3000, 2))}, r"shape \(3000, 2\)"),
        (lambda X, y, g: {"repeats": X.mask(X > 3)}, "only some of the repeated features"),
        ({"noise_covariance": np.eye(2)}, r"has shape \(2, 2\)"),
        ({"noise_covariance": [1, 1]}, r"has shape \(2,\)"),
        ({"noise_covariance": [0.1, -0.1, 0]}, "not positive semi-definite"),
        ({"noise_covariance": {"north": NOISE}}, "exactly the labels 'north', 'south'"),
        ({"reliability": 80}, "at most 1"),
        ({"reliability": {"scor": 0.8}}, "Did you mean 'score'"),
        ({"reliability": 0.8, "noise_covariance": 0.1}, "only one of them"),
        ({"pair": ("north", "east")}, "two different groups"),
        ({"n_resamples": 10}, ">= 40"),
        ({"confidence_level": 95}, "between 0 and 1"),
    ],
)
def test_bad_input(data, change, message):
    arguments = dict(zip(["X", "y", "groups"], data, strict=True))
    with pytest.raises(ValueError, match=message):
        audit(**arguments | (change(*data) if callable(change) else change))


@pytest.mark.real_data
def test_law_school(data_home):
    law = load_law_school(data_home=data_home)
    result = quick(law.data, law.target, law.group, reliability={"lsat": 0.9})
    residuals = law.target - LinearRegression().fit(law.data, law.target).predict(law.data)
    assert result.gap().observed.value == pytest.approx(
        residuals.groupby(law.group).mean().diff()[1]
    )
    assert result.n_failed_resamples == 0


@pytest.mark.parametrize("source", ["reliability", "repeats"])
def test_whole_weights_give_the_values_of_repeated_rows(population, source):
    X, y, groups, Z = population.sample(600, random_state=0)
    rng = np.random.default_rng(1)
    again, weights = Z + rng.normal(size=Z.shape) * np.diag(NOISE) ** 0.5, rng.integers(4, size=600)
    rows = np.repeat(range(600), weights)
    stated = [0.85, 0.85] if source == "reliability" else [again, again[rows]]
    weighted = quick(X, y, groups, sample_weight=weights / 7, **{source: stated[0]})
    repeated = quick(X[rows], y[rows], groups[rows], **{source: stated[1]})
    assert points(weighted) == pytest.approx(points(repeated))
    # Copies of a row are not new people, so the weighted interval is the wider.
    assert np.ptp(weighted.gap().observed[1:]) > 1.2 * np.ptp(repeated.gap().observed[1:])
