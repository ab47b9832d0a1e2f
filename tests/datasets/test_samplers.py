import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from uvdro.datasets import make_confounded_digits, make_location_shift, make_medical


def test_medical_follows_its_model():
    X, y, c = make_medical(200_000, q=0.3, random_state=0)
    assert_array_equal(X[:, 0], c * y)
    assert_allclose([y.var(), (X[:, 1] - y).var(), np.mean(c == -1)], [2, 4, 0.3], rtol=0.02)


@pytest.mark.parametrize("source", [int, np.random.default_rng, np.random.RandomState])
@pytest.mark.parametrize("make", [make_medical, make_confounded_digits])
def test_a_seed_fixes_the_draw(make, source):
    first, again, other = (make(random_state=source(seed))[0] for seed in (1, 1, 2))
    assert_array_equal(first, again)
    assert not np.array_equal(first, other)


@pytest.mark.parametrize("flat", [True, False])
def test_c_says_what_happened_to_each_image(flat):
    images = np.random.default_rng(0).uniform(0.1, 1, (50, 4, 4))
    given = images.reshape(50, -1).copy() if flat else images.copy()
    X, y, c = make_confounded_digits(
        given, np.arange(50), n_samples=40, rotated=0.25, erased=0.1, random_state=0
    )
    assert_array_equal(given.ravel(), images.ravel())
    assert len(set(y)) == 40
    assert [np.sum(c == name) for name in ("upright", "rotated", "erased")] == [26, 10, 4]
    for row, image, name in zip(X, images[y], c, strict=True):
        expected = {
            "upright": image,
            "rotated": np.rot90(image, 2),
            "erased": image * [[1], [1], [0], [0]],
        }
        assert_array_equal(row, expected[name].ravel())


def test_default_images_are_the_bundled_digits():
    X, y, c = make_confounded_digits(rotated=1, random_state=0)
    assert (X.shape, X.min(), X.max()) == ((1797, 64), 0, 1)
    assert set(y) == set(range(10))
    assert set(c) == {"rotated"}


@pytest.fixture
def stops():
    rng = np.random.default_rng(0)
    place = rng.choice(["MANHATTAN", "BROOKLYN", "QUEENS"], 3000)
    return np.arange(3000.0)[:, None], (rng.random(3000) < 0.2).astype(int), place


def test_location_shift_is_balanced_and_disjoint(stops):
    X, y, place = stops
    split = make_location_shift(*stops, n_samples=200, target_share=0.3, random_state=0)
    train, test = split.train_index, split.test_index
    assert len({*train, *test}) == 200 + len(test)
    assert_array_equal(place[train], np.where(split.c_train, "BROOKLYN", "MANHATTAN"))
    assert_array_equal(np.bincount(split.y_train[split.c_train]), [30, 30])
    assert_array_equal(np.bincount(split.y_train[~split.c_train]), [70, 70])
    assert set(place[test]) == {"BROOKLYN"}
    assert_array_equal(np.bincount(split.y_test), [y[place == "BROOKLYN"].sum() - 30] * 2)
    assert_array_equal(split.X_train, X[train])
    assert_array_equal(split.X_test, X[test])


def test_odd_sizes_are_met_exactly(stops):
    split = make_location_shift(*stops, n_samples=101, target_share=0, n_test=33)
    assert (len(split.y_train), len(split.y_test), split.c_train.sum()) == (101, 33, 0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_samples": 2000}, "needs 800 of one class"),
        ({"n_samples": 10, "n_test": 2000}, "Lower n_samples or n_test"),
        ({"target": "Brooklyn"}, "Choose among .*BROOKLYN"),
        ({"target": "MANHATTAN"}, "two different places"),
        ({"target_share": 20}, "target_share must be .* got 20"),
    ],
)
def test_impossible_location_shifts_are_refused(stops, options, message):
    with pytest.raises(ValueError, match=message):
        make_location_shift(*stops, **options)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: make_medical(0), "n_samples must be .* got 0"),
        (lambda: make_medical(q=np.nan), "q must be .* got nan"),
        (lambda: make_medical(random_state="a"), "random_state must be"),
        (lambda: make_confounded_digits(rotated=0.6, erased=0.5), "more than 1"),
        (lambda: make_confounded_digits(n_samples=2000), "only 1797 images"),
        (lambda: make_confounded_digits(np.ones((3, 4))), "both X and y"),
        (lambda: make_confounded_digits(np.ones((3, 5)), [0, 1, 2]), "not a set of images"),
        (lambda: make_confounded_digits(np.ones((3, 4)), [0, 1]), "one label an image"),
        (lambda: make_location_shift(np.ones((3, 1)), [0, 1], list("abc")), "shapes"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_samplers_need_no_extra():
    script = (
        "import sys; sys.modules.update(pandas=None, pooch=None)\n"
        "from uvdro import datasets\n"
        "print(len(datasets.make_medical()[0]), len(datasets.make_confounded_digits()[0]))"
    )
    output = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert output.split() == ["1000", "1797"]
