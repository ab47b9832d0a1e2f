import numpy as np
import pytest

from uvdro.datasets import make_confounded_digits, simulate_notes


def test_notes_vary_and_repeat_with_the_seed():
    _, _, c = make_confounded_digits(n_samples=300, erased=0.1, random_state=0)
    notes = simulate_notes(c, n_replicates=3, random_state=0)
    assert np.shape(notes) == (300, 3)
    assert len(np.unique(notes)) > 300
    assert notes == simulate_notes(c, n_replicates=3, random_state=0)
    assert notes != simulate_notes(c, n_replicates=3, random_state=1)


@pytest.mark.parametrize("error_rate", [0, 0.1, 1])
def test_the_share_of_wrong_notes_is_the_error_rate(error_rate):
    phrases = {-1: ["1111"], 1: ["2222"]}
    notes = simulate_notes([-1] * 2000, phrases=phrases, error_rate=error_rate, random_state=0)
    wrong = np.mean(["2" in note for note in np.ravel(notes)])
    assert wrong == pytest.approx(error_rate, abs=3 * np.sqrt(error_rate * (1 - error_rate) / 4000))


@pytest.mark.parametrize(
    ("c", "options", "message"),
    [
        (["blurred"], {}, r"c holds \['blurred'\]"),
        ([["rotated"]], {}, "c has shape"),
        (["rotated"], {"n_replicates": 0}, "n_replicates"),
        (["rotated"], {"error_rate": 10}, "error_rate"),
        ([0], {"phrases": {0: "low", 1: ["high"]}}, r"phrases\[0\]"),
        ([0], {"phrases": {0: ["low"]}}, "no note can be wrong"),
    ],
)
def test_bad_input_is_named(c, options, message):
    with pytest.raises(ValueError, match=message):
        simulate_notes(c, **options)
