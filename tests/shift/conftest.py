from types import SimpleNamespace

import numpy as np
import pytest

from uvdro.datasets import make_medical, simulate_notes

PHRASES = {
    1: ["a truthful answer", "an honest report", "what the patient really felt"],
    -1: ["a lie", "a misreported symptom", "the opposite of what the patient felt"],
}


@pytest.fixture(scope="session")
def medical():
    """One patient in ten lies. `worst` is a model's test error on the worse of the two kinds."""
    X, y, c = make_medical(1000, q=0.1, random_state=0)
    X_test, y_test, c_test = make_medical(4000, q=0.5, random_state=1)

    def worst(model, prepare=lambda X: X):
        errors = (model.predict(prepare(X_test)) - y_test) ** 2
        return max(errors[c_test == 1].mean(), errors[c_test == -1].mean())

    notes = simulate_notes(c, phrases=PHRASES, random_state=0)
    labels = np.where(c == 1, "truthful", "lying").astype(object)
    return SimpleNamespace(X=X, y=y, c=c, labels=labels, notes=notes, worst=worst)


@pytest.fixture(scope="session")
def spurious():
    """A feature agrees with the class in nine training rows of ten, and never in the test."""

    def draw(agreement, seed):
        rng = np.random.default_rng(seed)
        y = rng.integers(2, size=1000)
        attribute = np.where(rng.random(1000) < agreement, y, 1 - y)
        X = np.column_stack([attribute, 2 * y + rng.normal(size=1000), rng.normal(size=(1000, 3))])
        return X, np.array(["no", "yes"])[y], attribute == 1

    X, y, attribute = draw(0.9, 0)
    return SimpleNamespace(X=X, y=y, attribute=attribute, test=draw(0, 1)[:2])
