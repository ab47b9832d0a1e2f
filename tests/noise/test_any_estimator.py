import json

import numpy as np
import pandas as pd
import pytest
from joblib import parallel_config
from scipy.special import expit
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC
from sklearn.tree import ExtraTreeRegressor

from uvdro import UVDRORegressor
from uvdro.datasets import load_law_school
from uvdro.noise import audit

NOISE = [0.5, 0.4, 0.0]
ONE = {"noise_covariance": [0.5, 0, 0]}


def quick(*data, estimator=None, **options):
    estimator = LinearRegression() if estimator is None else estimator
    return audit(*data, estimator=estimator, **{"n_half_samples": 4, "random_state": 0, **options})


@pytest.fixture(scope="module")
def data(population):
    return population.sample(600, random_state=0)[:3]


@pytest.fixture(scope="module")
def linear(population):
    X, y, groups, _ = population.sample(4000, random_state=1)
    options = {"noise_covariance": NOISE, "sample_weight": 1 + 3 * (X[:, 2] > 0), "pair": (1, 0)}
    exact = audit(X, y, groups, random_state=0, **options)
    return quick(X, y, groups, n_half_samples=20, **options), exact


def test_least_squares_agrees_with_the_closed_form(linear):
    found, exact = linear
    both = [
        (getattr(found.gap(measure), part), getattr(exact.gap(measure), part))
        for measure in ("residual_gap", "squared_gap")
        for part in ("observed", "at_zero_noise", "due_to_noise")
    ]
    both += [(found.features[j].change_if_exact, exact.features[j].change_if_exact) for j in (0, 1)]
    for ours, theirs in both:
        width = theirs.high - theirs.low
        assert ours.value == pytest.approx(theirs.value, abs=width / 4)
        assert ours.high - ours.low > 0.6 * width
    for ours, theirs in both[:3] + both[6:]:  # the added noise widens those of the squared gap
        assert ours.high - ours.low < 1.8 * (theirs.high - theirs.low)
    terms = [effect.by_noise_source.value for effect in found.features]
    assert sum(terms) == pytest.approx(found.gap().due_to_noise.value)
    assert terms[2] == 0


def test_outputs(linear, ax):
    found = linear[0]
    curve = found.to_frame("curve").query("measure == 'residual_gap'").set_index("added_noise")
    assert curve.fitted[-1.0] == pytest.approx(found.gap().at_zero_noise.value)
    assert curve.measured[0.0] == found.gap().observed.value
    assert json.loads(found.to_json())["estimator"] == "LinearRegression"
    assert "Measure 'x0' again" in str(found)
    for table in ("curve", "gaps"):
        ax.clear()
        assert found.plot(table, ax=ax).get_legend()
    with pytest.raises(ValueError, match="add that as a column"):
        found.gap(use_group=True)


@pytest.mark.parametrize("variances", [(0.3, 0), (1.25, 0), (0.8, 0.3)])
def test_logistic_regression_is_within_a_tenth_of_the_truth(variances):
    rng = np.random.default_rng(5)
    groups = rng.random(40_000) < 0.5
    Z = rng.normal(size=(len(groups), 2)) + np.outer(groups, [1, 0.6])
    X = Z + rng.normal(size=Z.shape) * np.sqrt(variances)
    y = rng.random(len(Z)) < expit(Z @ [1.2, 0.6] - 0.5)

    def gap(features):
        errors = y - LogisticRegression().fit(features, y).predict_proba(features)[:, 1]
        return errors[groups].mean() - errors[~groups].mean()

    words = np.where(y, "granted", "refused")
    options = {"noise_covariance": variances, "pos_label": "granted"}
    found = quick(X, words, groups, estimator=LogisticRegression(), **options)
    assert found.gap().due_to_noise.value == pytest.approx(gap(X) - gap(Z), rel=0.1)
    assert found.decisions.pos_label == "granted"
    assert found.decisions.by_group["calibration"][True].low > 1


def test_a_model_that_memorises_is_measured_on_held_out_rows_and_seeded(data):
    X, y, groups = data
    wild = y + 10 * (groups == 0) * np.random.default_rng(0).normal(size=len(y))
    options = {"estimator": ExtraTreeRegressor(), "pair": (1, 0), **ONE}
    first, second = (quick(X, wild, groups, **options) for _ in range(2))
    # On its training rows it has no error at all. On others the variance of 100 shows.
    assert first.gap("squared_gap").observed.value > 50
    assert first == second


def test_processes_change_nothing(data):
    with parallel_config("threading"):
        assert quick(*data, n_jobs=2, **ONE) == quick(*data, **ONE)


def test_a_pipeline_takes_text_gaps_and_the_group(data):
    X, y, groups = data
    frame = pd.DataFrame({"score": (10 * X[:, 0]).round(), "unused": X[:, 1], "group": groups})
    frame = frame.astype({"score": "Int64"}).assign(city=np.resize(["Hull", "York"], len(y)))
    frame.loc[::50, "score"] = pd.NA
    before = frame.copy()
    columns = make_column_transformer((SimpleImputer(), ["score"]), (OneHotEncoder(), ["city"]))
    model = make_pipeline(columns, LinearRegression())
    found = quick(frame, y, groups, estimator=model, reliability=0.8, sample_weight=1 + groups)
    effects = {effect.feature: effect.change_if_exact.value for effect in found.features}
    assert effects["score"] == pytest.approx(-found.gap().due_to_noise.value, rel=0.1)
    assert effects["unused"] == effects["city"] == effects["group"] == 0
    assert "do not add: 'group', 'city'" in " ".join(found.notes)
    assert frame.equals(before)


def test_a_group_column_that_the_model_drops_changes_nothing(data):
    X, y, groups = data
    model = make_pipeline(make_column_transformer(("passthrough", [0, 1, 2])), LinearRegression())
    found = quick(np.c_[X, groups], y, groups, estimator=model, noise_covariance=[*NOISE, 0])
    expected = quick(*data, noise_covariance=NOISE)
    for measure in ("residual_gap", "squared_gap"):
        assert found.gap(measure).due_to_noise == pytest.approx(expected.gap(measure).due_to_noise)
    assert found.features[0].change_if_exact == pytest.approx(expected.features[0].change_if_exact)


@pytest.mark.parametrize("hidden", [False, True])
def test_rounding_decides_nothing_when_exact_columns_give_the_group_away(data, hidden):
    X, y, groups = data
    X = np.c_[X, groups + hidden * X[:, 2]]
    options = {"estimator": Ridge(100.0), "noise_covariance": [*NOISE, 0]}
    first, second = (quick(X + shift, y, groups, **options) for shift in (0, 0.1))
    for measure in ("residual_gap", "squared_gap"):
        assert first.gap(measure).due_to_noise == pytest.approx(second.gap(measure).due_to_noise)


def test_a_copy_of_a_column_gets_the_same_noise(data):
    X, y, groups = data
    copied = quick(np.column_stack([X, 3 * X[:, 0]]), y, groups, noise_covariance={0: 0.5})
    assert copied.gap().due_to_noise == pytest.approx(quick(*data, **ONE).gap().due_to_noise)


def test_few_repeats_widen_the_interval(population):
    X, y, groups, Z = population.sample(3000, random_state=0)
    again = pd.DataFrame({"x0": Z[:, 0] + np.random.default_rng(1).normal(0, 0.5**0.5, len(y))})
    again[60:] = np.nan
    estimated, known = (
        np.ptp(quick(X, y, groups, n_half_samples=8, **stated).gap().due_to_noise[1:])
        for stated in ({"repeats": again}, ONE)
    )
    assert estimated > 2 * known


def test_unknown_noise_gives_a_sensitivity_curve(data):
    found = quick(*data)
    assert found.gap().due_to_noise is None
    point = [p for p in found.sensitivity if p.measure == "residual_gap"][5]
    exact = audit(*data, reliability=point.reliability, n_resamples=40).gap().due_to_noise
    assert point.due_to_noise == pytest.approx(exact.value, rel=0.1)
    assert "No noise was stated" in str(found)


def test_exact_features_leave_nothing_due_to_noise(data):
    assert quick(*data, reliability=1).gap().due_to_noise == (0, 0, 0)


def test_our_estimator_gets_its_annotations_and_rows_of_weight_zero_are_left_out(data):
    X, y, groups = (part[:160] for part in data)
    notes, weights = pd.Categorical(groups), 1.0 * (np.arange(160) >= 10)

    def run(rows, **options):
        options |= {"estimator": UVDRORegressor(feature_weight=0), "reliability": 1}
        return quick(
            X[rows], y[rows], groups[rows], fit_params={"annotations": notes[rows]}, **options
        )

    padded, plain = run(slice(None), sample_weight=weights), run(slice(10, None))
    assert padded.gap().observed == pytest.approx(plain.gap().observed)


def test_a_model_without_weights_gets_a_note(data):
    found = quick(*data, estimator=KNeighborsRegressor(), reliability=1, sample_weight=1 + data[2])
    assert "takes no weights" in " ".join(found.notes)


def test_a_distant_extrapolation_is_declined():
    rng, groups = np.random.default_rng(0), np.arange(1000) % 2
    Z = rng.normal(0.3 * groups, 0.4)[:, None]
    found = quick(rng.normal(Z), rng.normal(Z[:, 0]), groups, noise_covariance=1)
    assert found.gap().due_to_noise[1:] == found.features[0].change_if_two[1:] == (-np.inf, np.inf)
    assert np.isfinite(found.gap().observed).all()
    assert "declined: the noise is 79%" in found.notes[0]


def test_noise_that_a_sharp_classifier_rules_out_is_declined():
    rng, groups = np.random.default_rng(0), np.arange(2000) % 2
    X = rng.normal(groups)[:, None]
    y = rng.normal(X[:, 0], 0.1) > 0.5
    found = quick(X, y, groups, estimator=LogisticRegression(), reliability=0.7, n_half_samples=8)
    assert found.gap().at_zero_noise[1:] == (-np.inf, np.inf)
    assert "predicts better than so much noise" in found.notes[0]


def test_the_interval_allows_for_a_heavy_penalty_and_a_skewed_feature():
    rng, groups = np.random.default_rng(0), np.arange(20_000) % 2
    Z = np.exp(rng.normal(0.6 * groups, 0.7))[:, None]
    X, y = rng.normal(Z, 0.4**0.5), 1 * (2 * Z[:, 0] + rng.logistic(size=len(Z)) > 3)

    def gaps(model, A):
        errors = (y - model.fit(A, y).predict_proba(A)[:, 1]).reshape(-1, 2)
        return np.diff([errors.mean(axis=0), (errors**2).mean(axis=0)]).ravel()

    for C in (1, 3e-4):
        found = quick(X, y, groups, estimator=LogisticRegression(C=C), noise_covariance=0.4)
        model = LogisticRegression(C=0.8 * C)  # a fold has four fifths of the rows
        for gap, truth in zip(found.gaps, gaps(model, X) - gaps(model, Z), strict=True):
            assert gap.due_to_noise.low < truth < gap.due_to_noise.high
        assert found.gap().due_to_noise.low > 0


@pytest.mark.parametrize("unknown", ["ignore", "error"])
def test_codes_that_the_model_encodes_take_no_noise(data, unknown):
    X, y, groups = data
    frame = pd.DataFrame({"score": X[:, 0].round(1), "region": np.arange(600) % 4})
    encoder = OneHotEncoder(handle_unknown=unknown), ["region"]
    model = make_pipeline(make_column_transformer(encoder, remainder="passthrough"), Ridge())
    found, expected = (
        quick(frame, y + frame.region, groups, estimator=model, reliability=stated)
        for stated in (0.9, {"score": 0.9})
    )
    assert found.gaps == expected.gaps
    assert "'region'" in found.notes[0]


def test_a_classifier_makes_its_own_decisions_unless_a_threshold_is_given(data):
    X, y, groups = data
    eager = FixedThresholdClassifier(LogisticRegression(), threshold=0.1)
    own, cut, plain = (
        quick(X, y > 2, groups, reliability=1, **options).decisions.by_group["selection_rate"]
        for options in (
            {"estimator": eager},
            {"estimator": LogisticRegression(), "threshold": 0.1},
            {"estimator": LogisticRegression()},
        )
    )
    assert own == cut
    assert own[1].low > plain[1].high


@pytest.mark.parametrize("estimator", [None, LogisticRegression()])
def test_rows_with_no_outcome_get_a_decision(data, estimator):
    X, y, groups = data
    seen = np.where(np.arange(600) % 3, np.where(y > 1, "repaid", "lost"), None)
    found = audit(X, seen, groups, estimator=estimator, reliability=1, n_half_samples=4)
    assert sum(found.group_sizes) == 400
    selected = found.decisions.counts["selection_rate"]
    chosen = LogisticRegression().fit(X, y > 1).predict(X)
    for group, (count, among) in selected.items():
        assert among == np.sum(groups == group)
        assert count == pytest.approx(chosen[groups == group].sum(), abs=20)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"estimator": LogisticRegression}, "must be an instance"),
        ({"estimator": LinearSVC(), "y": np.arange(600) % 2}, "no predict_proba"),
        ({"estimator": LogisticRegression()}, "does not hold classes"),
        ({"estimator": LogisticRegression(), "y": np.arange(600) == 0}, "only 1 row"),
        ({"estimator": LogisticRegression(), "y": np.arange(600) % 2, "pos_label": 2}, "without 2"),
        ({"estimator": Ridge(), "pos_label": 1}, "pos_label would be ignored"),
        ({"fit_params": {}}, "fit_params would be ignored"),
        ({"estimator": LinearRegression(), "n_half_samples": 1}, ">= 4"),
        ({"estimator": LinearRegression(), "noise_covariance": 9}, "larger than the data allow"),
    ],
)
def test_bad_input(data, options, message):
    with pytest.raises(ValueError, match=message):
        audit(**dict(zip(["X", "y", "groups"], data, strict=True)) | options)


@pytest.mark.real_data
def test_the_manuals_law_school_example(data_home):
    law, model = (
        load_law_school(data_home=data_home),
        make_pipeline(StandardScaler(), LogisticRegression()),
    )
    data = law.data[["lsat", "ugpa"]], law.data["bar1_P"], law.group
    gap = quick(*data, estimator=model, reliability=[0.9, 0.85]).gap()
    assert (gap.observed.value, gap.due_to_noise.value) == pytest.approx((0.080, 0.015), abs=1e-3)
