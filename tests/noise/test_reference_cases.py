import json
from pathlib import Path

import numpy as np
import pytest

from uvdro.noise import Population

CASES = json.loads(Path(__file__).with_name("cases.json").read_text())["cases"]
MODELS = {"without_group": False, "with_group": True}


def cases_with(key):
    return pytest.mark.parametrize(
        "case", [pytest.param(c, id=c["name"]) for c in CASES if key in c]
    )


def build(case, **misfit):
    inputs = dict(case["inputs"])
    return Population(intercept=inputs.pop("alpha"), **inputs, **misfit)


def check(expected, subject, *args, **options):
    """Compare every value of a block with `subject`, a Population or a Shift."""
    for model, use_group in MODELS.items():
        block = dict(expected[model])
        for pair in block.pop("pairs"):
            settings = {"use_group": use_group, "groups": tuple(pair["groups"]), **options}
            found = subject.discrepancy(*args, **settings)
            for name, value in pair.items():
                source = subject.attribution(**settings) if name.startswith("by_") else found
                assert_close(getattr(source, name.removesuffix("_gaussian")), value)
        fit = subject.fit(*args, use_group=use_group, **options)
        for name, value in block.items():
            assert_close(getattr(fit, name), value)


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-10, atol=1e-10)


@cases_with("expected")
def test_noise(case):
    check(case["expected"], build(case))


@cases_with("omit")
def test_omitted_features(case):
    check(case["omit"]["expected"], build(case), omit=case["omit"]["features"])


@cases_with("shift")
def test_shift(case):
    spec = case["shift"]
    shift = build(case).shift(spec["new_means"], spec["new_covariances"])
    for share, expected in zip(spec["old_shares"], spec["expected"], strict=True):
        check(expected, shift, share)
    gaps = [block["with_group"]["pairs"][0]["residual_gap"] for block in spec["expected"]]
    assert_close(shift.curve(spec["old_shares"]).residual_gap, gaps)


@cases_with("misfit")
def test_misfit(case):
    spec = case["misfit"]
    population = build(
        case, group_offsets=spec["group_offsets"], outcome_variances=spec["outcome_variances"]
    )
    check(spec["expected"], population)
    check(spec["expected_at_zero_noise"], population.with_noise(0 * population.noise_covariances))


@cases_with("expected")
def test_largest_over_pairs(case):
    for model, use_group in MODELS.items():
        found, pairs = build(case).pairwise(use_group=use_group), case["expected"][model]["pairs"]
        assert list(found.pairs) == [tuple(pair["groups"]) for pair in pairs]
        for name in ("sld_residual", "sld_squared", "cld_residual", "cld_squared_gaussian"):
            assert_close(
                getattr(found, name.removesuffix("_gaussian")), max(p[name] for p in pairs)
            )
