from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from uvdro import UVDRORegressor
from uvdro.datasets import make_medical, simulate_notes

PHRASES = {1: ["honest", "accurate", "a truthful report"], -1: ["denial", "plain denial"]}


@pytest.fixture(scope="package")
def patients():
    """Simulated patients, a tenth of whom misreport, with simulated notes and a fitted model."""
    X, y, c = make_medical(200, q=0.1, random_state=0)
    X = pd.DataFrame(X, columns=["report", "test"], index=[f"p{i}" for i in range(200)])
    notes = simulate_notes(c, phrases=PHRASES, error_rate=0.02, random_state=0)
    model = UVDRORegressor().fit(X, y, annotations=notes)
    groups = np.where(c < 0, "misreports", "reports")
    return SimpleNamespace(X=X, y=y, c=c, groups=groups, notes=notes, model=model)
