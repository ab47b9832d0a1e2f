"""Input that could be misread in silence."""

import json

import numpy as np
import pytest

from uvdro import noise

POPULATION = noise.Population([0.5, 0.5], [[0, 0], [1, 1]], np.eye(2), np.eye(2) / 2, [1, 1])
X, y, codes, _ = POPULATION.sample(400, random_state=0)
GROUPS = np.array(["east", "west"])[codes]
QUICK = {"n_resamples": 50, "random_state": 0}


def test_one_variance_for_each_group():
    short, full = (
        noise.audit(X, y, GROUPS, noise_covariance=stated, **QUICK).gaps
        for stated in ({"east": 0.1, "west": 0.2}, {"east": [0.1, 0.1], "west": [0.2, 0.2]})
    )
    assert short == full


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: noise.audit(X, y, codes, noise_covariance={0: 0.1, 1: 0.2}), "groups or features"),
        (lambda: noise.audit(X, y, GROUPS, max_noise_share=0.5), "would be ignored"),
        (lambda: noise.group_gaps(np.ma.masked_greater(y, 2), GROUPS), "has masked entries"),
        (lambda: noise.group_moments(X, y, np.where(y > 2, "", GROUPS)), "missing label"),
        (lambda: noise.group_gaps(y, GROUPS, random_state=-1), "random_state must be"),
        (lambda: POPULATION.discrepancy(use_group="no"), "use_group must be True or False"),
        (lambda: POPULATION.noise_to_signal(use_group="no"), "use_group must be True or False"),
        (lambda: POPULATION.shift([0, 0]).fit(None), "old_share must be"),
        (lambda: noise.equal_noise_experiment(X, y, GROUPS, linear_outcome="no"), "linear_outcome"),
    ],
)
def test_doubtful_input_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_every_tabular_result_converts_to_json():
    for result in (
        noise.audit(X, y, GROUPS, **QUICK),
        noise.group_gaps(y, GROUPS, **QUICK),
        noise.equal_noise_experiment(X, y, GROUPS, noise_variances=[1], n_repeats=2),
    ):
        assert json.loads(result.to_json()) == result.to_dict()
