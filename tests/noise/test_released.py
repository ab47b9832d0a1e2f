"""released.pickle holds one of each result, as the first release pickled it."""

import pickle
from pathlib import Path

import pytest

from uvdro import noise


@pytest.fixture(scope="module")
def saved():
    return pickle.loads(Path(__file__).with_name("released.pickle").read_bytes())


def test_old_results_open_whole(saved):
    for result in saved.values():
        assert type(result) is getattr(noise, type(result).__name__)
        assert repr(pickle.loads(pickle.dumps(result)))
    for name in ("audit", "unknown", "gaps", "experiment"):
        assert saved[name].to_json()
    assert saved["shift"].discrepancy(0.5) == saved["population"].shift([0, 0]).discrepancy(0.5)


@pytest.mark.parametrize(("name", "stated"), [("audit", {"reliability": 0.9}), ("unknown", {})])
def test_the_audit_gives_the_released_numbers(saved, name, stated):
    result = noise.audit(*saved["sample"][:3], **stated, n_resamples=40, random_state=0)
    for table in ("gaps", "largest_gaps", "features", "sensitivity"):
        expected = saved[name].to_frame(table).select_dtypes(float)
        values = [column for column in expected if not column.endswith(("_low", "_high"))]
        found = result.to_frame(table)[values]
        assert found.to_numpy() == pytest.approx(expected[values].to_numpy())
