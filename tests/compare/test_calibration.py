"""A small version of bench/verdict.py, on other seeds than it reports."""

import sys
from pathlib import Path

import pytest

sys.path.append(str(Path(__file__).parents[2]))

from bench import verdict


@pytest.mark.parametrize("name", list(verdict.MUST_NOT_HELP))
def test_useless_annotations_do_not_help(name):
    assert set(verdict.verdicts(verdict.MUST_NOT_HELP[name], range(1))) <= {"unclear", "harms"}


@pytest.mark.parametrize("name", list(verdict.SHOULD_HELP))
def test_the_true_variable_helps(name):
    assert verdict.verdicts(verdict.SHOULD_HELP[name], range(1)) == {"helps": 1}


def test_the_seed_does_not_swing_the_verdict():
    assert not {"helps", "harms"} <= set(verdict.across_seeds(1.0, draw=0, n_seeds=3))
