"""What the defaults gain over ERM, given the true unmeasured variable. Run with -s for figures."""

import numpy as np
import pytest
from sklearn.metrics import log_loss

from uvdro import UVDROClassifier
from uvdro.datasets import (
    load_mnist,
    load_police_stops,
    make_confounded_digits,
    make_location_shift,
)

pytestmark = pytest.mark.real_data


def test_mnist_with_a_tenth_rotated(data_home):
    train = load_mnist(data_home=data_home)
    rotated = make_confounded_digits(*load_mnist("test", data_home=data_home), rotated=1)[:2]
    accuracies = []
    for seed in range(5):
        X, y, c = make_confounded_digits(*train, n_samples=4000, rotated=0.1, random_state=seed)
        model = UVDROClassifier(l2=0.01).fit(X, y, annotations=c == "rotated")
        accuracies.append(model.score(*rotated))
    print(f"accuracy {np.mean(accuracies):.4f}, from {np.round(accuracies, 4)}")
    assert np.mean(accuracies) >= 0.61


def test_police_stops_in_another_borough(data_home):
    stops, losses = load_police_stops(data_home=data_home), []
    for seed in range(20):
        split = make_location_shift(stops.data, stops.target, stops.borough, random_state=seed)
        robust = UVDROClassifier(l2=0.001).fit(split.X_train, split.y_train, split.c_train)
        erm = UVDROClassifier(l2=0.001, lipschitz=0).fit(split.X_train, split.y_train)
        losses.append(
            [log_loss(split.y_test, m.predict_proba(split.X_test)) for m in (robust, erm)]
        )
    robust_loss, erm_loss = np.mean(losses, axis=0)
    print(f"log-loss {robust_loss:.4f}, against ERM's {erm_loss:.4f}")
    assert robust_loss < erm_loss
