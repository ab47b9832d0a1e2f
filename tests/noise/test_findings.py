"""What an audit says first, and the groups that it says it of."""

import numpy as np
import pandas as pd
import pytest

from uvdro import noise


def from_counts(**groups):
    """From each group's true negatives, false positives, false negatives and true positives."""
    cells = np.repeat(range(4 * len(groups)), np.ravel(list(groups.values())))
    return noise.decision_gaps(cells % 4 // 2, cells % 2, np.array(list(groups))[cells // 4])


def test_the_gap_that_touches_most_people_leads_and_a_clear_one_is_never_too_small():
    found = from_counts(Asian=(1, 30, 1, 160), Black=(45, 75, 27, 143), White=(8, 350, 18, 3942))
    lead, rule, *others = found.to_dict()["findings"]
    assert "(selection rate) is 75.2% for Black (218 of 290), against 99.4% for White" in lead
    assert "allowing for 12 comparisons" in lead
    assert rule.startswith("Four-fifths rule: the selection rate of 'Black'")
    assert any("for Black (27 of 170), against 0.5% for White (18 of 3,960)" in s for s in others)
    assert "Black" not in found.small_groups["false_negative_rate"]
    headings = ["Who is compared", "Selection rate", "False negative rate"]
    for view in (str(found), found.to_html()):
        places = [view.index(text) for text in ["75.2%", *headings]]
        assert places == sorted(places)


def test_an_error_rate_leads_where_selection_is_nearly_equal():
    found = from_counts(a=(4500, 500, 500, 4500), b=(3000, 2000, 1700, 3300))
    assert found.largest_difference["selection_rate"].low > 0
    assert "(false positive rate)" in found.to_dict()["findings"][0]


def test_a_gap_that_is_one_of_many_comparisons_is_no_finding():
    found = from_counts(a=(100, 100, 100, 100), b=(84, 116, 84, 116))
    assert found.largest_difference["selection_rate"].low > 0
    assert str(found).startswith("No gap between the groups")


def test_columns_are_judged_alone_and_crossed_and_a_quantity_is_binned():
    rng = np.random.default_rng(0)
    people = pd.DataFrame({"sex": rng.choice(["f", "m"], 4000), "age": rng.integers(20, 60, 4000)})
    chosen = rng.random(4000) < np.where((people.sex == "f") & (people.age >= 50), 0.1, 0.6)
    found = noise.decision_gaps(None, chosen, people)
    assert list(found.by_group) == ["selection_rate"]
    assert list(found.by_column["age"].sizes) == ["20 to 29", "30 to 39", "40 to 49", "50 to 59"]
    assert found.by_column["sex"].ratios == noise.decision_gaps(None, chosen, people.sex).ratios
    assert "for f & 50 to 59" in found.to_dict()["findings"][0]
    for codes in (people.age.rename("site"), people.age.astype("category"), people.age.astype(str)):
        assert len(noise.decision_gaps(None, chosen, codes).sizes) == 40


def test_outcomes_of_the_chosen_alone_give_no_error_rates():
    chosen, groups = np.arange(400) % 4 > 0, np.arange(400) < 200
    found = noise.decision_gaps(np.where(chosen, np.arange(400) % 3 > 0, None), chosen, groups)
    assert found.by_group["selection_rate"][True].value == 0.75
    assert found.counts["precision"][True] == (100, 150)
    assert np.isnan(found.by_group["false_negative_rate"][True].value)
    assert "False negative" not in str(found)
    assert "error rates are undefined" in str(found)


def test_too_many_groups_are_refused():
    with pytest.raises(ValueError, match="501 groups, but at most 500"):
        noise.group_gaps(np.arange(501), np.arange(501))


def test_predicted_numbers_share_the_layout_and_names_stay_text():
    rng, groups = np.random.default_rng(0), np.resize(["<b>a</b>", "b"], 400)
    y = rng.normal(groups == "b")
    found = noise.error_gaps(np.r_[np.nan, y[1:]], 0 * y, groups, random_state=0)
    assert found.residual.means["b"] == pytest.approx(y[1::2].mean())
    assert found.to_dict()["findings"][0].startswith("On average, the outcome less the prediction")
    assert "Mean outcome" in str(found)
    assert "<b>" not in found.to_html()
