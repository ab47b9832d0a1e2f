import numpy as np
import pytest
from sklearn.metrics import log_loss

from uvdro import UVDROClassifier
from uvdro.datasets import (
    load_mnist,
    load_police_stops,
    make_confounded_digits,
    make_location_shift,
    simulate_notes,
)
from uvdro.explain import effective_size, predictive_words

pytestmark = pytest.mark.real_data


def test_simulated_notes_gain_ten_points_on_mnist_and_shuffled_ones_do_not(data_home):
    """The first draw of bench/notes_mnist.py, which measures five."""
    rotated = make_confounded_digits(*load_mnist("test", data_home=data_home), rotated=1)[:2]
    rng = np.random.default_rng(0)
    X, y, c = make_confounded_digits(
        *load_mnist(data_home=data_home), n_samples=4000, erased=0.1, random_state=rng
    )
    notes = simulate_notes(c, random_state=rng)

    def accuracy(annotations, **parameters):
        model = UVDROClassifier(l2=0.01, **parameters)
        return model.fit(X, y, annotations=annotations).score(*rotated)

    erm = accuracy(None, lipschitz=0)
    gain, shuffled_gain = accuracy(notes) - erm, accuracy(rng.permutation(notes)) - erm
    assert gain >= 0.10
    assert -0.02 <= shuffled_gain < gain / 2


def test_the_police_text_trains_without_collapsing(data_home):
    stops = load_police_stops(data_home=data_home)
    split = make_location_shift(stops.data, stops.target, stops.borough, random_state=0)
    notes = stops.suspected_crime.iloc[split.train_index]
    model = UVDROClassifier(l2=0.001).fit(split.X_train, split.y_train, annotations=notes)
    assert model.converged_
    assert log_loss(split.y_test, model.predict_proba(split.X_test)) < np.log(2) - 0.02
    assert effective_size(model) > 500
    assert set(predictive_words(model, split.c_train).group) == {False, True}
