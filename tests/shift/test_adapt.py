import json
import pickle
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMRegressor
from scipy import sparse
from scipy.special import expit, softmax
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Ridge
from sklearn.metrics import log_loss

from uvdro import ShiftRobustClassifier, ShiftRobustRegressor, load, save
from uvdro._shift.adapt import averaging


def draw(n, share, seed, *, separation=1.5):
    """The rare group shows in two features, and has a level of its own."""
    rng = np.random.default_rng(seed)
    rare = rng.random(n) < share
    X = pd.DataFrame(rng.normal(size=(n, 5)), columns=list("abcde"))
    X[["a", "b"]] += separation * rare[:, None] / 2**0.5
    y = X.c.to_numpy() + 2 * rare + rng.normal(0, 0.5, n)
    return SimpleNamespace(X=X, y=y, labels=np.where(rare, "rare", "common"), share=rare.mean())


def fit(rows, estimator=None):
    return ShiftRobustRegressor(estimator, random_state=0).fit(rows.X, rows.y, rows.labels)


def first(y, n=100):
    return np.where(np.arange(len(y)) < n, np.asarray(y, object), None)


def error(model, rows):
    return np.mean((model.predict(rows.X) - rows.y) ** 2)


@pytest.fixture(scope="module")
def model():
    return fit(draw(2000, 0.1, 0))


@pytest.fixture(scope="module")
def plain():
    rows = draw(2000, 0, 0)
    return ShiftRobustRegressor(random_state=0).fit(rows.X, rows.y)


def test_the_features_alone_give_the_mix(model):
    new, before = draw(2000, 0.9, 1), dict(model.mix_)
    adapted = model.adapt(new.X)
    name, _, share, low, high = adapted.change_.mix[1]
    assert adapted.mix_[name] == pytest.approx(share)
    assert 0.6 < low < new.share < high
    assert error(adapted, new) < 0.8 * error(model, new)
    assert "'rare' went from 10% of the training rows" in repr(adapted.change_)
    assert (model.mix_, hasattr(model, "change_")) == (before, False)


def test_many_small_groups_may_grow_together():
    rows, new = draw(3000, 0.2, 0), draw(2000, 0.8, 1)
    rows.labels = np.char.add(rows.labels, (np.arange(3000) % 15).astype(str))
    mix = fit(rows, Ridge()).adapt(new.X).mix_
    assert sum(share for name, share in mix.items() if "rare" in name) > 0.6


@pytest.mark.parametrize("n_labels", [600, 150])
def test_the_intervals_cover(n_labels):
    covered = []
    for seed in range(12):
        rows = draw(600, 0.15, seed)
        fitted = ShiftRobustRegressor(Ridge(), random_state=0)
        fitted.fit(rows.X, rows.y, first(rows.labels, n_labels))
        for share in (0.15, 0.5, 0.85):
            new = draw(500, share, 100 + seed)
            rare = fitted.adapt(new.X).change_.to_frame("mix").set_index("name").loc["rare"]
            assert rare.high - rare.low < 0.9
            covered.append(rare.low <= new.share <= rare.high)
    assert np.mean(covered) >= 0.9


@pytest.mark.parametrize("n_outcomes", [0, 100])
def test_an_unchanged_batch_costs_little(model, n_outcomes):
    test, batches = draw(5000, 0.1, 1), [draw(500, 0.1, seed) for seed in range(2, 10)]
    adapted = [model.adapt(new.X, first(new.y, n_outcomes)) for new in batches]
    usual = error(model.for_mix("training"), test)
    assert np.mean([error(each, test) for each in adapted]) < 1.01 * usual
    assert [each.change_.n_moved for each in adapted] == [0] * 8


def test_features_that_do_not_show_the_mix_leave_plain_training():
    hidden, new = fit(draw(2000, 0.1, 0, separation=0)), draw(2000, 0.1, 1, separation=0)
    adapted, X = hidden.adapt(new.X + 1), new.X
    assert not adapted.change_.shows_mix
    assert "do not show the mix" in repr(adapted.change_)
    np.testing.assert_array_equal(adapted.predict(X), hidden.for_mix("training").predict(X))


def test_drift_is_not_taken_for_a_mix_and_a_date_does_not_hide_one(model):
    new = draw(2000, 0.1, 1)
    assert model.adapt(new.X.assign(a=new.X.a + 3, b=new.X.b - 1)).mix_["rare"] < 0.2
    new = draw(2000, 0.9, 1)
    assert model.adapt(new.X.assign(e=new.X.e + 2)).mix_["rare"] > 0.7


@pytest.mark.parametrize(("level", "slope"), [(1, 1), (1000, 1), (0, 100)])
def test_outcomes_correct_the_level_and_the_slope(plain, level, slope):
    new = draw(2000, 0, 1)
    new.y = level + slope * new.y
    adapted = plain.adapt(new.X, first(new.y))
    assert error(adapted, new) < 1.1 * (0.5 * slope) ** 2
    assert not hasattr(adapted, "coef_")


@pytest.mark.parametrize("power", [1, 2])
def test_outcomes_correct_a_feature_and_the_loss_is_held_out(plain, power):
    new = draw(2000, 0, 1)
    new.y += 2 * new.X.d.to_numpy() ** power
    adapted = plain.adapt(new.X, first(new.y))
    assert error(adapted, new) < 0.1 * error(plain, new)
    loss, seen = adapted.change_.loss, SimpleNamespace(X=new.X[:100], y=new.y[:100])
    assert loss.before == pytest.approx(error(plain, seen))
    assert loss.after > 1.1 * error(adapted, seen)
    assert loss.gain.low > 0.8


@pytest.mark.parametrize("n_classes", [2, 4])
def test_outcomes_correct_chances(n_classes):
    rng = np.random.default_rng(0)
    X, names = rng.normal(size=(4000, 4)), np.array(list("pqrs"))[:n_classes]
    scores = X[:, :n_classes] + np.outer(np.arange(4000) >= 2000, np.arange(n_classes) == 0) * 2
    y = names[np.argmax(scores + rng.gumbel(size=scores.shape), axis=1)]
    fitted = ShiftRobustClassifier(random_state=0).fit(sparse.csr_array(X[:2000]), y[:2000])
    X, y, best = sparse.csr_array(X[2000:]), y[2000:], softmax(scores[2000:], axis=1)
    adapted = fitted.adapt(X, first(y, 200))
    before, after = (log_loss(y, each.predict_proba(X)) for each in (fitted, adapted))
    assert after - log_loss(y, best) < 0.1 * (before - log_loss(y, best))


def test_blanks_that_mean_the_other_class_do_not_correct():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 2))
    y = np.where(rng.random(500) < expit(X[:, 0] - 1), "yes", "no")
    fitted = ShiftRobustClassifier(random_state=0).fit(X, y)
    adapted = fitted.adapt(X, np.where(y == "yes", y.astype(object), None))
    assert "of one class" in repr(adapted.change_)
    np.testing.assert_array_equal(adapted.predict_proba(X), fitted.predict_proba(X))
    with pytest.raises(ValueError, match="'maybe'"):
        fitted.adapt(X, np.append("maybe", y[1:]))


def test_one_mistyped_value_moves_little(plain):
    new = draw(1000, 0, 1)
    X, y = new.X.copy(), first(new.y)
    X.loc[500, "c"], y[0] = 1e6, 1e6
    assert error(plain.adapt(new.X, y), new) < 1.05 * error(plain, new)
    new.y += X.c.clip(-9, 9).to_numpy() * (X.index != 500)
    assert error(plain.adapt(X, first(new.y)), new) < 0.3


def test_a_later_batch_keeps_the_correction_and_for_mix_drops_it(model):
    new = draw(1000, 0.1, 1)
    new.y += 5
    again = model.adapt(new.X, first(new.y)).adapt(draw(1000, 0.1, 2).X)
    assert error(again, new) < 0.1 * error(model, new)
    assert "earlier outcomes is kept" in repr(again.change_)
    np.testing.assert_array_equal(again.for_mix("worst").predict(new.X), model.predict(new.X))


def test_the_order_and_the_scale_of_weights_do_not_matter(model):
    new, order = draw(600, 0.5, 1), np.random.default_rng(0).permutation(600)
    y, weights = pd.Series(first(new.y + 1)), np.arange(600) % 3 > 0
    kept = model.adapt(new.X[weights], y[weights])
    weighted = model.adapt(new.X, y.iloc[order], sample_weight=7.0 * weights)
    np.testing.assert_allclose(weighted.predict(new.X), kept.predict(new.X))


def test_features_are_ranked_by_effect_so_a_large_table_does_not_flag_all(model):
    X = draw(50_000, 0.1, 1).X + np.array([0.1, 0.1, 0.1, 0.5, 20])
    change = model.adapt(X).change_
    found = change.to_frame().set_index("name")
    assert found.index[found.moved].tolist() == ["e", "d"]
    assert found.outside[found.outside > 0].to_dict() == pytest.approx({"e": 1})
    assert "Most new values of 'e' are outside" in repr(change)


def test_too_little_leaves_the_model_unchanged_and_says_why(model, plain):
    new = draw(200, 0.9, 1)
    for before, after, why in [
        (model, model.adapt(new.X[:5], new.y[:5]), "With 5 rows"),
        (model, model.adapt(new.X, sample_weight=[1e9, *[1] * 199]), "With 1 row"),
        (plain, plain.adapt(new.X, first(new.y, 3)), "the batch has 3"),
        (plain, plain.adapt(new.X), "the model is unchanged"),
    ]:
        assert why in repr(after.change_)
        np.testing.assert_array_equal(after.predict(new.X), before.predict(new.X))


def test_identical_rows_give_finite_predictions(model):
    new = draw(100, 0.1, 1)
    assert np.isfinite(model.adapt(new.X.iloc[[0] * 50], np.ones(50)).predict(new.X)).all()


def test_bad_input(model):
    new = draw(100, 0.1, 1)
    for arguments, message in [
        ((new.X.rename(columns={"a": "z"}),), "feature names"),
        ((new.X, new.y[:50]), "50"),
        ((new.X, np.append(np.inf, new.y[1:])), "inf"),
        ((new.X, ["high"] * 100), "'high'"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.adapt(*arguments)
    with pytest.raises(NotFittedError):
        ShiftRobustRegressor().adapt(new.X)


def test_every_view_of_a_change():
    pyplot = pytest.importorskip("matplotlib.pyplot")
    rows, new = draw(500, 0.1, 0), draw(500, 0.8, 1)
    rows.X.columns = new.X.columns = ["<b>$a_$", *"bcde"]
    change = fit(rows).adapt(new.X, first(new.y)).change_
    assert json.loads(change.to_json(), parse_constant=pytest.fail)["n_outcomes"] == 100
    page = change.to_html()
    assert ("<b>$a" in page, "&lt;b&gt;$a" in page) == (False, True)
    labels = [change.plot(kind).get_xlabel() for kind in ("mix", "features", "loss")]
    assert [label.split()[0] for label in labels] == ["Share", "Change", "Squared"]
    pyplot.close("all")


@pytest.mark.parametrize("estimator", [None, LGBMRegressor(n_estimators=10, verbose=-1, n_jobs=1)])
def test_an_adapted_model_is_saved_whole_and_without_rows(estimator, tmp_path):
    new, later = draw(500, 0.6, 1), draw(500, 0.3, 2)
    adapted = fit(draw(500, 0.1, 0), estimator).adapt(new.X, first(new.y + 1))
    save(adapted, tmp_path / "model.json")
    for loaded in (load(tmp_path / "model.json"), pickle.loads(pickle.dumps(adapted))):
        assert (loaded.mix_, repr(loaded.change_)) == (adapted.mix_, repr(adapted.change_))
        for a, b in [(loaded, adapted), [m.adapt(later.X, later.y) for m in (loaded, adapted)]]:
            np.testing.assert_allclose(a.predict(new.X), b.predict(new.X), rtol=1e-12)
    stored = pickle.dumps(adapted)
    assert not any(value.tobytes() in stored for value in np.append(new.X, new.y + 1))


def test_averaging_agrees_with_fitting_every_model():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(30, 4)), rng.normal(0.5, size=30)
    fits, evidences, choices = [], [], averaging.FOR_CLASSES
    for i, j in np.ndindex(5, 5):
        variances = choices[[i, i, i, j]]
        covariance = np.eye(30) + X * variances @ X.T
        fits.append(variances * (X.T @ np.linalg.solve(covariance, y)))
        misfit = y @ np.linalg.solve(covariance, y) + np.linalg.slogdet(covariance)[1]
        evidences.append(np.log(averaging._PRIOR[[i, j]]).sum() - misfit / 2)
    found = averaging.posterior_mean(X.T @ X, X.T @ y, [3, 1], choices, lambda squares: squares / 2)
    np.testing.assert_allclose(found, softmax(evidences) @ np.array(fits))


def test_copies_of_the_outcomes_do_not_narrow_the_gain(model):
    new = draw(40, 0.8, 1)
    once, copied = (
        model.adapt(pd.concat([new.X] * k), np.tile(new.y + 1, k)).change_.loss.gain for k in (1, 9)
    )
    assert copied.high - copied.low > 0.6 * (once.high - once.low)
