import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import log_loss, mean_absolute_error, mean_squared_error, zero_one_loss
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import LinearSVC

from uvdro import UVDRORegressor, pairwise_distances, robust_risk
from uvdro.datasets import make_medical
from uvdro.model_selection import RobustRiskScorer, WorstGroupScorer

X, y, c = make_medical(150, q=0.2, random_state=0)
FOLDS = KFold(3, shuffle=True, random_state=0)
both_scorers = pytest.mark.parametrize(
    ("Scorer", "keyword"), [(WorstGroupScorer, "groups"), (RobustRiskScorer, "annotations")]
)


def scores_by_hand(Scorer, keyword, estimator, X, y, metadata, weights=None):
    return [
        Scorer()(
            estimator.fit(X[train], y[train], None if weights is None else weights[train]),
            X[test],
            y[test],
            sample_weight=None if weights is None else weights[test],
            **{keyword: metadata[test]},
        )
        for train, test in FOLDS.split(X)
    ]


@pytest.mark.parametrize(
    ("loss", "estimator", "target", "metric", "method"),
    [
        ("auto", Ridge(), y, mean_squared_error, "predict"),
        ("absolute_error", Ridge(), y, mean_absolute_error, "predict"),
        ("auto", LogisticRegression(), np.where(y > 0, "b", "a"), log_loss, "predict_proba"),
        ("zero_one", LinearSVC(), y > 0, zero_one_loss, "predict"),
        (lambda model, X, y: abs(model.predict(X) - y), Ridge(), y, mean_absolute_error, "predict"),
    ],
)
def test_worst_group_agrees_with_scikit_learns_metrics(loss, estimator, target, metric, method):
    output = getattr(estimator.fit(X, target), method)(X)
    weights = np.linspace(0, 1, len(y))
    expected = max(
        metric(target[c == k], output[c == k], sample_weight=weights[c == k]) for k in (-1, 1)
    )
    score = WorstGroupScorer(loss=loss)(estimator, X, target, groups=c, sample_weight=weights)
    assert score == pytest.approx(-expected)


def test_rows_without_a_group_or_a_weight_are_left_out():
    X, y, groups = np.arange(4)[:, None], np.array([1.0, 2, 3, 4]), ["a", "b", None, "c"]
    zero = DummyRegressor(strategy="constant", constant=0).fit(X, y)
    assert WorstGroupScorer(X, y, groups)(zero, X, y, sample_weight=[1, 1, 1, 0]) == -4


def test_an_unseen_class_costs_a_large_finite_loss():
    model = DummyClassifier().fit([[0], [1]], ["a", "b"])
    score = WorstGroupScorer()(model, [[0]], ["z"], groups=[0])
    assert score == pytest.approx(np.log(np.finfo(float).eps))


def test_robust_risk_is_taken_at_the_scorers_own_setting():
    model = Ridge().fit(X, y)
    Dx, Dc = pairwise_distances(X), pairwise_distances(c[:, None])
    distances = 0.5 * Dx / Dx.mean() + Dc / Dc.mean()
    expected = robust_risk((model.predict(X) - y) ** 2, distances, alpha=0.4, lipschitz=2).value
    scorer = RobustRiskScorer(alpha=0.4, lipschitz=2, feature_weight=0.5)
    assert scorer(model, X, y, annotations=c) == pytest.approx(-expected)


@both_scorers
@pytest.mark.parametrize("mode", ["routing off", "routing on", "routed"])
def test_a_weighted_search_scores_each_fold_on_its_own_rows(Scorer, keyword, mode):
    weights = np.linspace(1, 2, len(y))
    with sklearn.config_context(enable_metadata_routing=mode != "routing off"):
        ridge = Ridge() if mode == "routing off" else Ridge().set_fit_request(sample_weight=True)
        scorer, extra = (Scorer(), {keyword: c}) if mode == "routed" else (Scorer(X, y, c), {})
        for scoring in (scorer, {"score": scorer}):
            search = GridSearchCV(ridge, {"alpha": [1]}, scoring=scoring, cv=FOLDS, refit=False)
            results = search.fit(X, y, sample_weight=weights, **extra).cv_results_
            assert_allclose(
                [results[f"split{k}_test_score"][0] for k in range(3)],
                scores_by_hand(Scorer, keyword, Ridge(), X, y, c, weights),
            )


@pytest.mark.parametrize("routing", [False, True])
def test_a_search_prefers_uvdro_to_erm(routing):
    scorer = RobustRiskScorer() if routing else RobustRiskScorer(X, y, c)
    search = GridSearchCV(UVDRORegressor(), {"lipschitz": [0, 1]}, scoring=scorer, cv=FOLDS)
    with sklearn.config_context(enable_metadata_routing=routing):
        assert search.fit(X, y, annotations=c).best_params_ == {"lipschitz": 1}


@both_scorers
@pytest.mark.parametrize("form", [sparse.coo_array, pd.DataFrame, np.ndarray.tolist])
def test_rows_are_recognised_in_any_container_and_after_pickling(Scorer, keyword, form):
    scorer = pickle.loads(pickle.dumps(Scorer(form(X), y.tolist(), c)))
    scores = cross_val_score(Ridge(tol=1e-12), form(X), y.tolist(), scoring=scorer, cv=FOLDS)
    assert_allclose(scores, scores_by_hand(Scorer, keyword, Ridge(), X, y, c))


def test_features_need_not_be_numbers():
    words = [f"word{int(value)} row{k}" for k, value in enumerate(y)]
    table = pd.DataFrame({"word": [word.split()[0] for word in words], "x": X[:, 0]})
    one_hot = make_column_transformer((OneHotEncoder(handle_unknown="ignore"), ["word"]))
    for data, encoder in [(words, CountVectorizer()), (table, one_hot)]:
        scorer = RobustRiskScorer(data, y, c)
        scores = cross_val_score(make_pipeline(encoder, Ridge()), data, y, scoring=scorer, cv=FOLDS)
        assert np.all((scores < 0) & (scores > -y.var()))


@both_scorers
def test_an_index_tells_lookalike_rows_apart(Scorer, keyword):
    flags, labels = np.sign(X), np.sign(y.round())
    indexed = pd.Series(labels)
    scores = cross_val_score(Ridge(), flags, indexed, scoring=Scorer(flags, indexed, c), cv=FOLDS)
    assert_allclose(scores, scores_by_hand(Scorer, keyword, Ridge(), flags, labels, c))


@both_scorers
def test_lookalike_rows_share_their_metadata(Scorer, keyword):
    flags, labels = np.sign(X), np.sign(y.round())
    model, scorer = Ridge().fit(flags, labels), Scorer(flags, labels, c)
    table = np.column_stack([flags, labels])
    is_twin = (table[:40, None] == table).all(axis=2)
    weights = (is_twin / is_twin.sum(axis=1, keepdims=True)).sum(axis=0)
    for n_held, shares in [(150, None), (40, weights)]:
        expected = Scorer()(model, flags, labels, sample_weight=shares, **{keyword: c})
        assert scorer(model, flags[:n_held], labels[:n_held]) == pytest.approx(expected)
    with pytest.raises(ValueError, match=f"different {keyword} and weights.*pandas.Series"):
        scorer(model, flags, labels, sample_weight=2 + c)


def test_several_group_columns_give_their_intersections():
    model, columns = Ridge().fit(X, y), pd.DataFrame({"c": c, "high": y > 0})
    expected = pd.Series((model.predict(X) - y) ** 2).groupby([c, y > 0]).mean().max()
    assert WorstGroupScorer(X, y, columns)(model, X, y) == pytest.approx(-expected)
    with pytest.raises(ValueError, match="groups has shape"):
        WorstGroupScorer(X, y, 5)


@both_scorers
def test_bad_input_is_explained(Scorer, keyword):
    model = Ridge().fit(X, y)
    for message, call in {
        f"got no {keyword}.*enable_metadata_routing": lambda: Scorer()(model, X, y),
        "150 of the 150 rows to score are not among": lambda: Scorer(X, y, c)(model, X + 1, y),
        f"all of X, y and {keyword}": lambda: Scorer(c),
        f"{keyword} has 149 rows": lambda: Scorer(X, y, c[1:]),
        "y has 149": lambda: Scorer(X, y[1:], c),
        "loss must be one of": lambda: Scorer(loss="hinge"),
        "needs predict_proba": lambda: Scorer()(LinearSVC().fit(X, c), X, c, **{keyword: c}),
    }.items():
        with pytest.raises(ValueError, match=message):
            call()
