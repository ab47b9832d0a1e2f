import json
import pickle
import re
from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import (
    GroupKFold,
    KFold,
    ShuffleSplit,
    TimeSeriesSplit,
    cross_val_predict,
)
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import uvdro
from uvdro.datasets import make_medical, simulate_notes

X, y, c = make_medical(400, q=0.15, random_state=0)
labels = np.where(c < 0, "false", "honest")
BASELINES = ["uvdro", "intercept", "jtt", "balanced", "group_dro", "feature"]
quick = partial(uvdro.compare, cv=2, baselines=[], random_state=0)


@pytest.fixture(scope="module")
def result():
    return quick(pd.DataFrame(X, columns=["report", "test"]), y, labels, baselines=BASELINES)


def test_every_method_is_measured_on_every_group(result):
    assert (result.verdict, result.judged_on) == ("helps", "labels")
    assert result.group_sizes == {"false": sum(c < 0), "honest": sum(c > 0)}
    losses = result.to_frame().pivot(index="method", columns="group", values="loss")
    worst = result.to_frame("methods").set_index("method").worst_group_loss
    assert dict(worst) == dict(losses.max(axis=1))
    assert (worst[["robust", "uvdro", "jtt", "balanced", "group_dro"]] < 0.6 * worst.plain).all()
    assert worst.feature < 0.05 * worst.plain  # the label says which way the report points
    assert worst.intercept == pytest.approx(worst.plain, rel=0.05)  # the task is symmetric
    assert result.worst_group_change.value == pytest.approx(worst.robust / worst.plain - 1)
    assert result.average_change.low > 0

    mixed = losses @ [result.break_even_share, 1 - result.break_even_share]
    assert mixed.robust == pytest.approx(mixed.plain)


def test_it_prints_converts_plots_and_hands_over_a_model(result, tmp_path):
    assert repr(result).startswith("Verdict: helps.\nRobust training takes the worst group's")
    assert json.loads(result.to_json(), parse_constant=pytest.fail) == result.to_dict()
    assert pickle.loads(pickle.dumps(result)).to_dict() == result.to_dict()
    figure = pytest.importorskip("matplotlib.figure").Figure()
    left, right = figure.subplots(1, 2)
    assert len(result.plot(ax=left).lines) == 8
    assert len(result.plot("mix", ax=right).lines) == 3 + 2

    uvdro.save(result.model, tmp_path / "model.json")
    saved = uvdro.load(tmp_path / "model.json")
    assert (saved.route_, list(saved.feature_names_in_)) == ("labels", ["report", "test"])


@pytest.mark.parametrize("cv", [KFold(3), TimeSeriesSplit(2)], ids=["folds", "time"])
def test_plain_training_is_judged_on_rows_that_it_never_saw(cv):
    weights = np.arange(400) % 3.0
    found = quick(X, y, labels, estimator=Ridge(50), cv=cv, sample_weight=weights)
    errors = np.full(400, np.nan)
    for train, held in cv.split(X):
        model = Ridge(50).fit(X[train], y[train], weights[train])
        errors[held] = (model.predict(X[held]) - y[held]) ** 2
    rows = ~np.isnan(errors) & (c < 0)
    assert found.to_frame().loss[0] == pytest.approx(
        np.average(errors[rows], weights=weights[rows])
    )


def test_of_several_estimators_the_best_is_used():
    found = quick(X, y, labels, estimator=[Ridge(1e5), Ridge(1)])
    assert [model.estimator.alpha for model in found.models.values()] == [1, 1]


def test_raw_text_reaches_a_pipeline_and_classes_get_their_metrics():
    texts = [f"{'high' if a > 0 else 'low'} {'up' if b > 0 else 'down'}" for a, b in X]
    classes, cv = np.where(y > 0, "ill", "well"), KFold(2)
    model = make_pipeline(CountVectorizer(), LogisticRegression())
    found = quick(texts, classes, labels, estimator=model, cv=cv, baselines=["feature"])
    plain = found.to_frame().iloc[0]
    is_right = cross_val_predict(model, texts, classes, cv=cv) == classes
    assert plain.accuracy == pytest.approx(is_right[c < 0].mean())
    assert {"roc_auc", "calibration_error"} <= set(plain.index)
    assert found.to_frame("methods").needs_annotation_to_predict.tolist() == [False, False, True]


def test_groups_are_judged_but_never_trained_on():
    sites = np.random.default_rng(0).choice(["north", "south"], 400)
    found = quick(X, y, labels, groups=sites)
    assert (found.verdict, found.judged_on, found.recommended) == ("harms", "groups", "plain")
    assert quick(X, y, sites, groups=labels).verdict != "helps"


def test_test_rows_need_no_annotations():
    for share, verdict in [(0.8, "helps"), (0.02, "unclear")]:
        X_test, y_test, _ = make_medical(300, q=share, random_state=1)
        found = quick(X, y, labels, test=(X_test, y_test))
        assert (found.verdict, found.group_sizes) == (verdict, {"all rows": 300})
    assert "usual price of robustness" in " ".join(found.summary)
    errors = (found.models["robust"].predict(X_test) - y_test) ** 2
    assert found.to_frame().loss[1] == pytest.approx(errors.mean())
    with pytest.raises(ValueError, match="must be one of 'groups'"):
        found.plot("mix")


def test_notes_alone_are_weaker_evidence():
    X, y, c = make_medical(1500, q=0.15, random_state=0)
    phrases = {1: ["an honest report", "a true account"], -1: ["a false story", "a cover-up"]}
    notes = simulate_notes(c, phrases=phrases, random_state=0)
    found = quick(X, y, notes)
    assert (found.verdict, found.judged_on) == ("helps", "subpopulations")
    assert "weaker evidence" in " ".join(found.summary)

    found = quick(X, y, notes[::-1], groups=c)
    assert (found.verdict, found.worst_group_change.value) == ("unclear", 0)
    assert "fell back to plain training" in found.summary[0]


def test_a_baseline_that_wins_is_named():
    sites = np.arange(400) % 2
    found = quick(X, y, sites == 1, groups=labels, baselines=["jtt"])
    assert any(line.startswith("A baseline wins. Errors upweighted") for line in found.summary)


def test_an_unclear_verdict_says_what_would_settle_it():
    few = np.where(np.arange(400) < 40, labels, None)
    found = quick(X, y, few, cv=3)
    assert found.verdict == "unclear"
    assert "Label more rows" in " ".join(found.summary)


def test_labels_on_the_hardest_rows_or_of_the_outcome_settle_nothing():
    errors = np.abs(y - Ridge().fit(X, y).predict(X))
    hardest = quick(X, y, np.where(errors > np.quantile(errors, 0.7), labels, None))
    echo = quick(X, y, y > 1.5, baselines=["feature"])
    assert (hardest.verdict, echo.verdict) == ("unclear", "unclear")
    assert "Only hard rows are annotated" in " ".join(hardest.summary)
    assert "give the outcome away" in " ".join(echo.summary)
    assert "make it a feature" not in " ".join(echo.summary)


def test_a_mistyped_outcome_is_pointed_out():
    found = quick(X, np.where(np.arange(400) == 3, 1e4, y), labels)
    assert found.verdict == "unclear"
    assert "whose outcome is 10,000" in found.summary[-1]


def test_a_spurious_correlation_is_judged_within_classes():
    rng = np.random.default_rng(0)
    classes = rng.integers(2, size=600)
    attribute = classes ^ (rng.random(600) < 0.1)
    features = np.column_stack([classes + rng.normal(0, 0.8, 600), attribute])
    found = quick(features, classes, attribute == 1, by_class=True, baselines=["intercept"])
    assert (found.verdict, len(found.group_sizes)) == ("helps", 4)
    assert "AUC from" in found.summary[1]


def test_rounding_errors_of_an_exact_fit_decide_nothing():
    found = quick(X, 2 * X[:, 0], labels, baselines=["balanced"])
    assert found.verdict == "unclear"
    assert "A baseline" not in " ".join(found.summary)


def test_a_worst_group_too_small_to_judge_withholds_the_verdict():
    sites = np.random.default_rng(0).choice(["north", "south"], 400).astype(object)
    sites[np.flatnonzero(c < 0)[:9]] = "protected"
    found = quick(X, y, labels, groups=sites)
    assert found.verdict == "unclear"
    assert "too small to judge" in found.summary[0]


def test_groups_that_may_echo_a_quantity_help_only_once_the_rows_show_more():
    rng = np.random.default_rng(0)
    features, is_rare = rng.standard_normal((600, 2)), rng.random(600) < 0.1
    outcome = 1.5 * is_rare + rng.standard_normal(600)  # the features cannot tell the two apart
    for groups in (None, is_rare):
        found = quick(features, outcome, is_rare, groups=groups)
        assert (found.verdict, found.worst_group_change.high < 0) == ("unclear", True)
        assert "test rows from after the shift" in found.summary[0]
    shifted = rng.standard_normal((200, 2)), 1.5 + rng.standard_normal(200)
    assert quick(features, outcome, is_rare, test=shifted).verdict == "helps"
    found = quick(features, outcome + features[:, 0], is_rare, baselines=["intercept"])
    assert found.verdict == "helps"
    assert "intercept does about as well" in " ".join(found.summary)


def test_test_rows_that_were_trained_on_are_not_judged():
    X_new, y_new, _ = make_medical(100, q=0.8, random_state=1)
    fresh = quick(X, y, labels, test=(X_new, y_new))
    mixed = quick(
        X, y, labels, test=(sparse.csr_array(np.vstack([X_new, X[:50]])), np.append(y_new, y[:50]))
    )
    assert mixed.worst_group_change == pytest.approx(fresh.worst_group_change)
    assert mixed.summary[-1].endswith("were not judged: 50.")


def test_the_folds_judge_the_model_that_is_handed_over():
    X_new, y_new, c_new = make_medical(20_000, q=0.5, random_state=1)
    found = quick(X, y, labels, cv=5)
    errors = (found.model.predict(X_new) - y_new) ** 2
    judged = found.to_frame().query("method == 'robust'").set_index("group")
    for name, rows in [("false", c_new < 0), ("honest", c_new > 0)]:
        assert judged.loss_low[name] < errors[rows].mean() < judged.loss_high[name]


def test_the_share_today_is_the_models_own_estimate():
    found = quick(X, y, np.where(np.arange(400) < 200, labels, None))
    assert found.models["plain"].mix_["false"] in set(found.to_frame("mixes").share)


def test_losses_are_printed_to_one_precision_and_long_labels_in_full():
    long = np.char.add("Patients who gave the nurse at the clinic a report that was ", labels)
    text = str(quick(X, y, long))
    assert not re.search(r"\d\.\d{3}", text)
    assert all(label in text for label in set(long))


def test_series_in_another_order_reach_their_own_rows():
    frame, outcome, kind = pd.DataFrame(X), pd.Series(y), pd.Series(labels)

    def judge(order):
        test = frame[300:], outcome[300:][order], kind[300:][order]
        return quick(frame[:300], outcome[:300][order], kind[:300][order], test=test).to_dict()

    assert judge(slice(None, None, -1)) == judge(slice(None))


def test_the_plain_model_predicts_as_plain_training_and_can_leave_its_mix():
    found = quick(X, y, labels, estimator=Ridge(), groups=np.arange(400) % 2)
    assert found.recommended == "plain"
    assert found.model.predict(X) == pytest.approx(Ridge().fit(X, y).predict(X))
    assert found.model.for_mix("worst").mix_ == found.models["robust"].mix_


def test_the_model_set_to_each_mix_matches_one_refitted_by_hand():
    cv, errors = KFold(2), np.zeros(400)
    found = quick(X, y, labels, estimator=Ridge(), cv=cv)
    mixes = found.to_frame("mixes").set_index("share")
    assert mixes.set_to_mix.iloc[np.abs(mixes.index - np.mean(c < 0)).argmin()] == pytest.approx(
        found.to_frame("methods").average_loss[0]
    )
    for train, held in cv.split(X):
        model = clone(found.model).fit(X[train], y[train], labels[train])
        predicted = model.for_mix({"false": 0.9, "honest": 0.1}).predict(X[held])
        errors[held] = (predicted - y[held]) ** 2
    by_hand = 0.9 * errors[c < 0].mean() + 0.1 * errors[c > 0].mean()
    assert mixes.set_to_mix[0.9] == pytest.approx(by_hand, rel=0.01)
    assert by_hand < mixes.robust[0.9]


def test_copies_and_clusters_count_once():
    once = quick(X, y, labels, estimator=Ridge(), cv=KFold(2)).to_frame().iloc[0]
    rows = np.repeat(np.arange(400), 4)
    jitter = np.random.default_rng(0).normal(0, 1e-6, 1600)
    for outcome, clusters in [(y[rows], None), (y[rows] + jitter, rows)]:
        options = {"estimator": Ridge(4), "cv": KFold(2), "clusters": clusters}
        found = quick(X[rows], outcome, labels[rows], **options)
        assert found.to_frame().loss_high[0] == pytest.approx(once.loss_high, rel=1e-4)
        assert "1,600 rows are 400 observations" in found.summary[-1]


def test_with_times_each_row_is_predicted_from_the_past():
    day = np.random.default_rng(0).permutation(400)
    found = quick(X, day * 1.0, labels, estimator=DummyRegressor(), time=day, cv=3)
    errors = [np.arange(k, k + 100) - (k - 1) / 2 for k in (100, 200, 300)]
    assert found.to_frame("methods").average_loss[0] == pytest.approx(np.mean(np.square(errors)))


class CountedRidge(Ridge):
    n_fits = 0

    def fit(self, X, y, sample_weight=None):
        CountedRidge.n_fits += 1
        return super().fit(X, y, sample_weight)


def test_the_default_baselines_keep_within_forty_fits_even_among_three_estimators():
    found = uvdro.compare(X, y, labels, estimator=[CountedRidge(k) for k in (1, 2, 3)])
    assert list(found.to_frame("methods").method[2:]) == ["intercept", "balanced", "feature"]
    assert CountedRidge.n_fits <= 40


@pytest.mark.parametrize(
    ("estimator", "name", "why"),
    [
        (KNeighborsRegressor(), "balanced", "takes no sample_weight"),
        (FrozenEstimator(Ridge().fit(X, y)), "feature", "frozen"),
        (HistGradientBoostingRegressor(max_iter=2, monotonic_cst=[0, 0]), "feature", "no further"),
    ],
)
def test_a_baseline_that_the_estimator_rules_out_is_left_out(estimator, name, why):
    found = quick(X, y, labels, estimator=estimator, baselines=[name])
    assert list(found.to_frame("methods").method) == ["plain", "robust"]
    assert why in found.summary[-1]


def test_a_step_that_edits_x_in_place_spoils_nothing():
    table = X + 50
    found = [
        quick(
            table,
            y,
            labels,
            estimator=make_pipeline(StandardScaler(copy=copy), Ridge()),
            baselines=None,
        )
        for copy in (False, True)
    ]
    assert found[0].to_dict() == found[1].to_dict()
    assert np.array_equal(table, X + 50)


def test_any_estimator_of_a_list_tells_the_task():
    found = quick(X, y.round().astype(int), labels, estimator=[None, Ridge()])
    assert found.loss == "squared error"


def test_it_says_when_labels_leave_the_shift_unused():
    notes = [f"{label} report number {k}" for k, label in enumerate(labels)]
    annotations = pd.DataFrame({"note": notes, "kind": pd.Categorical(labels)})
    found = quick(X, y, annotations, shift="false report", embedder=CountVectorizer())
    assert "words were not used" in found.summary[-1]


def test_the_only_row_of_a_class_is_not_judged():
    classes = np.where(np.arange(400) == 0, 2, y > 0)
    assert sum(quick(X, classes, labels, baselines=None).group_sizes.values()) == 399


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"annotations": None, "groups": labels}, "only says what to judge on"),
        ({"annotations": labels[:9]}, "400"),
        ({"X": X[:20], "y": y[:20], "annotations": labels[:20]}, "30 rows or more"),
        ({"groups": y}, "400 different values"),
        ({"groups": ["one"] * 400}, "two or more groups"),
        ({"test": X}, r"must be \(X, y\)"),
        ({"test": (X, y)}, "0 rows that are no copies of training rows"),
        ({"test": (X, y[:50])}, "In test: .*400 and 50"),
        ({"test": (X, y * np.nan)}, "In test: .*NaN"),
        ({"test": (X, y), "groups": labels}, "describes the training rows"),
        ({"y": y > 0, "test": (X, labels)}, "classes that no training row had"),
        ({"cv": ShuffleSplit(3, test_size=0.5)}, "twice"),
        ({"cv": GroupKFold(3)}, "belong together in clusters"),
        ({"cv": KFold(3), "time": np.arange(400)}, "trains on rows later"),
        ({"cv": 1}, "cv must be"),
        ({"baselines": ["erm"]}, "baselines must be"),
        ({"y": y > 0, "estimator": Ridge(), "task": "classification"}, "scikit-learn classifier"),
        ({"estimator": []}, "empty list"),
        ({"by_class": True}, "by_class"),
    ],
)
def test_bad_input(changes, message):
    with pytest.raises(ValueError, match=message):
        quick(**{"X": X, "y": y, "annotations": labels} | changes)


def test_a_frozen_model_is_not_given_its_columns_in_another_order():
    lightgbm = pytest.importorskip("lightgbm")
    frame = pd.DataFrame(X, columns=["self report", "test"])
    frozen = FrozenEstimator(lightgbm.LGBMRegressor(n_estimators=5, verbose=-1).fit(frame, y))
    assert quick(frame, y, labels, estimator=frozen).verdict
    for judge in (partial(quick, annotations=labels), uvdro.diagnose):
        with pytest.raises(ValueError, match="same columns, in the same order"):
            judge(frame.iloc[:, ::-1], y, estimator=frozen)


def test_a_frozen_classifier_may_know_a_class_that_the_rows_lack():
    classes = np.array(["low", "mid", "high"])[np.digitize(y, [-0.5, 0.5])]
    frozen, kept = FrozenEstimator(LogisticRegression().fit(X, classes)), classes != "mid"
    found = quick(X[kept], classes[kept], labels[kept], estimator=frozen, baselines=["intercept"])
    assert found.model.predict_proba(X).shape == (len(X), 3)
