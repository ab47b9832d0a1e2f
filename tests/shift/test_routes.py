"""Each way that a user arrives, judged by the worse group's loss on new rows."""

import sys
import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LinearRegression

from uvdro import (
    EncodedAnnotations,
    RobustnessWarning,
    RowDistances,
    ShiftRobustClassifier,
    ShiftRobustRegressor,
)
from uvdro._annotations import embedders
from uvdro.datasets import simulate_notes
from uvdro.sheets import choose_rows

WEATHER = {True: ["rain", "heavy rain"], False: ["sun", "a clear sky"]}


def only(values, rows):
    kept = np.full(len(values), None)
    for row in rows:
        kept[row] = values[row]
    return kept


def fit(medical, annotations, **options):
    return ShiftRobustRegressor(random_state=0, **options).fit(medical.X, medical.y, annotations)


@pytest.fixture(scope="module")
def plain(medical):
    return fit(medical, None)


@pytest.fixture(scope="module")
def chosen(medical):
    return choose_rows(medical.X, medical.y, 200, random_state=0)


def embedding(medical):
    rng = np.random.default_rng(0)
    return rng.normal(size=(len(medical.c), 16)) + np.outer(medical.c, rng.normal(size=16))


ARRIVALS = {
    "every label": ("labels", lambda m, rows: m.labels),
    "signs": ("labels", lambda m, rows: m.c),
    "some labels": ("labels", lambda m, rows: only(m.labels, rows)),
    "some numbers": ("labels", lambda m, rows: only(m.c, rows).astype(float)),
    "beside notes": (
        "labels",
        lambda m, rows: pd.DataFrame({"kind": only(m.labels, rows), "note": m.notes}),
    ),
    "notes": ("notes", lambda m, rows: m.notes),
    "some notes": ("notes", lambda m, rows: only(m.notes, rows)),
    "encoded notes": ("notes", lambda m, rows: EncodedAnnotations(m.notes)),
    "a quantity": (
        "notes",
        lambda m, rows: 1e4 * (m.c + 0.4 * np.random.default_rng(0).normal(size=1000)),
    ),
    "embeddings": ("notes", lambda m, rows: embedding(m)),
    "distances": ("notes", lambda m, rows: RowDistances(embedding(m))),
}


@pytest.mark.parametrize("arrival", ARRIVALS)
def test_annotations_of_every_kind_halve_the_worst_loss(medical, plain, chosen, arrival):
    route, annotate = ARRIVALS[arrival]
    model = fit(medical, annotate(medical, chosen))
    assert model.route_ == route
    assert medical.worst(model) < medical.worst(plain) / 2
    assert model.duality_gap_ <= 1e-4
    np.testing.assert_allclose(model.memberships_.sum(axis=1), 1)


def test_every_label_does_as_well_as_balanced_weights(medical):
    weights = 1 / np.where(medical.c == 1, np.mean(medical.c == 1), np.mean(medical.c == -1))
    balanced = LinearRegression().fit(medical.X, medical.y, weights)
    assert medical.worst(fit(medical, medical.labels)) < 1.03 * medical.worst(balanced)


def test_known_rows_keep_their_label_and_the_rest_are_inferred(medical, chosen):
    model = fit(medical, only(medical.labels, chosen))
    lying = model.memberships_[:, model.subpopulations_.names.index("lying")]
    np.testing.assert_array_equal(lying[chosen], medical.c[chosen] == -1)
    assert lying.mean() == pytest.approx(np.mean(medical.c == -1), abs=0.03)
    assert np.corrcoef(lying, medical.c == -1)[0, 1] > 0.7


def test_the_certificate_is_for_the_final_weights(medical):
    model = fit(medical, medical.labels, l2=0)
    exact = LinearRegression().fit(medical.X, medical.y, model.sample_weight_)
    least = np.average((exact.predict(medical.X) - medical.y) ** 2, weights=model.sample_weight_)
    assert model.objective_ * (1 - model.duality_gap_) - 1e-12 <= least <= model.objective_ + 1e-12


def test_by_class_removes_a_spurious_correlation(spurious):
    def accuracy(by_class):
        model = ShiftRobustClassifier(by_class=by_class, random_state=0)
        return model.fit(spurious.X, spurious.y, spurious.attribute).score(*spurious.test)

    assert accuracy(False) < 0.6
    assert accuracy(True) > 0.78


def test_random_labels_cost_little(medical, plain):
    for seed in range(3):
        model = fit(medical, np.random.default_rng(seed).random(len(medical.y)) < 0.3)
        assert model.score(medical.X, medical.y) > plain.score(medical.X, medical.y) - 0.01


@pytest.mark.parametrize(
    "shift", ["a lie, misreported, opposite", ["a lie", "misreported symptom"]]
)
def test_a_shift_in_words(medical, plain, shift):
    model = fit(medical, medical.notes, shift=shift, shift_share=0.08, embedder=TfidfVectorizer())
    table = model.subpopulations_
    assert (model.route_, table.names) == ("words", (*np.atleast_1d(shift), "the rest"))
    assert table.shares[0] == pytest.approx(0.08, abs=0.02)
    assert "lie" in table.words[0]
    assert medical.worst(model) < medical.worst(plain) / 2


def test_notes_from_a_short_list_can_be_matched_with_a_shift(medical):
    notes = np.where(medical.c == 1, "told the truth", "told a lie")
    model = fit(
        medical,
        notes,
        shift="lie",
        shift_share=np.mean(medical.c == -1),
        embedder=TfidfVectorizer(),
    )
    assert np.mean((model.memberships_[:, 0] > 0.5) == (medical.c == -1)) > 0.99


@pytest.mark.download
def test_the_default_embedder_matches_meaning(medical, plain):
    pytest.importorskip("sentence_transformers")
    phrases = {-1: ["an elderly man", "a retired woman of 85"], 1: ["a toddler", "a schoolboy"]}
    notes = simulate_notes(medical.c, phrases=phrases, random_state=0)
    assert medical.worst(fit(medical, notes, shift="senior citizen")) < medical.worst(plain) / 2
    with pytest.warns(RobustnessWarning, match="easier ones"):  # it finds "an honest report"
        fit(medical, medical.notes, shift="dishonest and false")


def test_a_shift_without_the_extra_names_it(medical, monkeypatch):
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    embedders._load.cache_clear()
    with pytest.raises(ImportError, match=r"uvdro\[embeddings\]"):
        fit(medical, medical.notes, shift="words that no other test embeds")


def test_shuffled_notes_give_exactly_plain_training(medical, plain):
    shuffled = [medical.notes[row] for row in np.random.default_rng(0).permutation(len(medical.y))]
    with pytest.warns(RobustnessWarning, match="no better than shuffled"):
        model = fit(medical, shuffled)
    assert model.route_ == "plain"
    np.testing.assert_array_equal(model.coef_, plain.coef_)
    np.testing.assert_array_equal(model.sample_weight_, 1)


def test_notes_that_carry_the_outcome_are_declined_with_candidates():
    rng = np.random.default_rng(0)
    X, is_small = rng.normal(size=(800, 2)), rng.random(800) < 0.1
    phrases = {True: ["a cramped room"], False: ["a whole flat", "a sunny house"]}
    notes = simulate_notes(is_small, phrases=phrases, error_rate=0, random_state=0)
    y = X[:, 0] - 3 * is_small + rng.normal(size=800)
    with pytest.warns(RobustnessWarning, match="give the outcome away.*Candidates.*(cramped|room)"):
        table = ShiftRobustRegressor(random_state=0).fit(X, y, notes).subpopulations_
    assert {"cramped", "room"} <= set(table.words[0])
    assert table.shares[0] == pytest.approx(is_small.mean(), abs=0.01)
    assert table.plain_losses[0] > 5


def test_annotations_that_echo_the_class_are_declined(spurious):
    phrases = {"yes": ["accepted", "a success"], "no": ["refused", "a failure"]}
    notes = simulate_notes(spurious.y, phrases=phrases, random_state=0)
    for annotations in (notes, spurious.y):
        with pytest.warns(RobustnessWarning, match="give the outcome away"):
            model = ShiftRobustClassifier(random_state=0).fit(spurious.X, spurious.y, annotations)
        assert model.route_ == "plain"


def test_labelling_only_the_hardest_rows_is_declined(medical, plain):
    hardest = np.argsort((plain.predict(medical.X) - medical.y) ** 2)[-150:]
    with pytest.warns(RobustnessWarning, match="Only the highest-loss rows"):
        assert fit(medical, only(medical.labels, hardest)).route_ == "plain"


def test_the_table_prints_converts_and_plots(medical, chosen):
    from matplotlib.figure import Figure

    labels = only(np.where(medical.c == 1, "$truthful$", "lying"), chosen)
    table = fit(medical, pd.DataFrame({"kind": labels, "note": medical.notes})).subpopulations_
    text, frame = " ".join(str(table).split()), table.to_frame()
    assert "Read 'kind' as labels, on 200 of 1,000 rows. Read 'note' as notes" in text
    assert frame.loc["lying", "weight"] > 3
    assert frame.loc["lying", "loss"] < frame.loc["lying", "plain_loss"] / 2
    assert "misreported" in frame.loc["lying", "words"]
    assert frame["size"].sum() == pytest.approx(1000)
    ax = table.plot(ax=Figure().subplots())
    assert [bar.get_width() for bar in ax.patches] == [*table.plain_losses, *table.losses]


BAD = {
    "matched with each row's notes": lambda m: ({"shift": "lying"}, None),
    "there are none. Read 'annotations' as labels": lambda m: ({"shift": "lying"}, m.labels),
    "shift must be a few words": lambda m: ({"shift": [" "]}, m.notes),
    "shift repeats": lambda m: ({"shift": ["a", "a"]}, m.notes),
    "knows no word": lambda m: ({"shift": "zebra", "embedder": TfidfVectorizer()}, m.notes),
    "one label value": lambda m: ({}, only(m.labels, np.flatnonzero(m.c == -1))),
    "Only 12 rows have a label": lambda m: ({}, only(m.c == 1, range(12))),
    "strictly between 0 and 1; got 1": lambda m: ({"shift_share": 1}, m.labels),
    "strictly between 0 and 1; got 0": lambda m: ({"shift_share": [0.1, 0]}, m.labels),
    "shift_share has 2 values": lambda m: ({"shift": "a", "shift_share": [0.1, 0.2]}, m.notes),
    "by_class": lambda m: ({"by_class": True}, m.labels),
    "cv must be": lambda m: ({"cv": 1}, m.labels),
    "l2 must be": lambda m: ({"l2": "best"}, m.labels),
    "would be ignored": lambda m: ({"estimator": LinearRegression(), "l2": 1}, m.labels),
    "has 999 rows": lambda m: ({}, m.labels[1:]),
}


@pytest.mark.parametrize("message", BAD)
def test_bad_input_is_named_and_leaves_the_last_fit(medical, message):
    options, annotations = BAD[message](medical)
    model = fit(medical, medical.labels)
    before = model.coef_
    with pytest.raises(ValueError, match=message):
        model.set_params(**options).fit(medical.X, medical.y, annotations)
    assert model.coef_ is before


def test_units_and_weightless_rows_change_nothing(medical):
    expected = fit(medical, medical.labels).predict(medical.X)
    units = np.array([1e6, 1e-4])
    X, y = np.vstack([medical.X * units, np.full((50, 2), 1e9)]), np.append(medical.y, np.zeros(50))
    labels, weights = np.append(medical.labels, ["other"] * 50), np.repeat([1, 0], [1000, 50])
    model = ShiftRobustRegressor(random_state=0).fit(X, y, labels, weights)
    np.testing.assert_allclose(model.predict(X[:1000]), expected, atol=1e-6)
    assert not model.sample_weight_[1000:].any()


def test_a_large_table_is_studied_on_a_sample(medical, plain, monkeypatch):
    monkeypatch.setattr("uvdro._held_out.scores._MAX_LINEAR_ROWS", 300)
    monkeypatch.setattr("uvdro._shift.membership._MAX_ROWS", 300)
    assert medical.worst(fit(medical, medical.notes)) < medical.worst(plain) / 2


def test_a_class_with_one_row_and_a_perfect_fit_are_no_trouble(medical):
    y = np.where(medical.y > 0, "high", "low").astype(object)
    y[0] = "rare"
    model = ShiftRobustClassifier(by_class=True, random_state=0).fit(medical.X, y, medical.labels)
    assert model.predict_proba(medical.X).shape == (1000, 3)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RobustnessWarning)
        for target in (medical.X[:, 0], np.ones(1000)):
            for annotations in (medical.notes, only(medical.labels, range(200))):
                fitted = ShiftRobustRegressor(random_state=0).fit(medical.X, target, annotations)
                np.testing.assert_allclose(fitted.predict(medical.X), target, atol=1e-4)


def test_a_shift_beside_a_label_on_every_row_is_not_dropped_silently(medical):
    table = pd.DataFrame({"kind": medical.labels, "note": medical.notes})
    with pytest.warns(RobustnessWarning, match="shift is not used"):
        fit(medical, table, shift="lie", embedder=TfidfVectorizer())


def test_a_label_on_a_few_rows_is_inferred_and_never_named(medical):
    labels = medical.labels.copy()
    labels[:2] = "Jane Roe"
    assert list(fit(medical, labels).mix_) == ["lying", "truthful"]


@pytest.mark.parametrize("n_sites", [3, 14])
def test_site_codes_are_labels(medical, n_sites):
    codes = np.array([101, 905, 230, 417, 88, 640, 512, 777, 305, 999, 150, 868, 33])[: n_sites - 1]
    sites = np.where(medical.c == -1, 102, np.resize(codes, 1000))
    model = fit(medical, sites)
    assert max(model.mix_, key=model.mix_.get) == "102"


@pytest.mark.parametrize("n_rows", [2, 6, 100])
def test_a_mistyped_outcome_does_not_spoil_the_model(n_rows):
    rng = np.random.default_rng(0)
    X, labels = rng.normal(size=(1000, 10)), rng.choice(["north", "south"], 1000)
    y = X.sum(axis=1) + rng.normal(size=1000)
    labels[:n_rows], y[0] = "east", y[0] + 60
    model = ShiftRobustRegressor(random_state=0).fit(X, y, labels)
    robust, plain = (np.mean((m.coef_ - 1) ** 2) for m in (model, model.for_mix("training")))
    assert robust < plain + 0.01


def test_rows_that_are_only_noisier_cost_nothing(medical):
    is_noisy = np.arange(1000) % 5 == 0
    y = medical.X[:, 0] + np.where(is_noisy, 1, 0.3) * np.random.default_rng(1).normal(size=1000)
    model = ShiftRobustRegressor(random_state=0).fit(medical.X, y, is_noisy)
    np.testing.assert_allclose(model.coef_, [1, 0], atol=0.1)


def test_words_that_match_rows_of_ordinary_loss_are_declined(medical):
    notes = simulate_notes(np.arange(1000) % 10 == 0, phrases=WEATHER, random_state=0)
    with pytest.warns(RobustnessWarning, match="too little to act on from words alone"):
        assert fit(medical, notes, shift="rain", embedder=TfidfVectorizer()).route_ == "plain"


def test_words_that_also_match_their_opposite_are_declined():
    rng = np.random.default_rng(0)
    kinds = np.repeat([0, 1, 2], [900, 25, 75])
    X, notes = (
        rng.normal(size=(1000, 2)),
        np.array(["good food", "kind staff", "rude staff"])[kinds],
    )
    y = X[:, 0] + np.array([0, 2, -3])[kinds] + rng.normal(size=1000)

    model = ShiftRobustRegressor(shift="kind staff", embedder=TfidfVectorizer())
    with pytest.warns(RobustnessWarning, match="or their opposite"):
        assert model.set_params(random_state=0).fit(X, y, notes).route_ == "plain"


def test_labels_that_restate_a_quantity_are_declined(medical):
    with pytest.warns(RobustnessWarning, match="give the outcome away"):
        assert fit(medical, medical.y > np.quantile(medical.y, 0.9)).route_ == "plain"


def test_words_that_match_the_easier_rows_are_not_dropped_silently(medical):
    with pytest.warns(RobustnessWarning, match="are the easier ones"):
        model = fit(medical, medical.notes, shift="an honest report", embedder=TfidfVectorizer())
    assert model.route_ == "plain"
