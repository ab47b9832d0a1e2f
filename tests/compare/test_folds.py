"""Which rows are kept together, and in what order they are held out."""

import numpy as np
import pytest
from scipy import sparse

from uvdro._held_out.copies import find_clusters
from uvdro._held_out.folds import make_splits
from uvdro._inputs import read_rows


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_category_that_decides_the_class_makes_no_copies(form):
    kind = np.random.default_rng(0).integers(100, size=1000)
    rows = read_rows(form(np.eye(100)[kind]), kind % 2)
    assert find_clusters(rows).max() == 999


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("width", "classifies"), [(1, False), (3, True)])
def test_copies_are_found_among_few_columns(form, width, classifies):
    rng, original = np.random.default_rng(0), np.repeat(np.arange(100), 3)
    X, y = rng.normal(size=(100, width)), rng.normal(size=100)
    clusters = find_clusters(read_rows(form(X[original]), (y > 0 if classifies else y)[original]))
    assert clusters.tolist() == original.tolist()


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_one_patients_visits_stay_together_though_their_outcomes_differ(form):
    rng, who = np.random.default_rng(0), np.repeat(np.arange(60), 10)
    rows = read_rows(form(rng.normal(size=(60, 4))[who]), rng.normal(size=600))
    assert find_clusters(rows).tolist() == who.tolist()


def test_rows_that_meet_by_chance_among_a_few_categories_stay_apart():
    rng = np.random.default_rng(0)
    town, size = rng.integers(50, size=2000), rng.integers(5, size=2000)
    rows = read_rows(np.column_stack([town, town // 10, size]), rng.normal(size=2000))
    assert find_clusters(rows).max() == 1999


def test_a_panel_is_held_out_by_both_time_and_cluster():
    rng, (shop, week) = np.random.default_rng(0), np.divmod(np.arange(1200), 24)
    rows = read_rows(rng.normal(size=(1200, 2)), rng.normal(size=1200), clusters=shop, time=week)
    splits = make_splits(5, rows, shop, rng)
    assert [len(set(shop[train])) for train, _ in splits] == [40] * 5
    for train, held in splits:
        assert week[train].max() < week[held].min()
        assert not set(shop[train]) & set(shop[held])
