"""The figures of fairlearn, which runs here, and of aequitas 1.1.0, which are recorded.

Aequitas needs an older pandas. Its figures are from `Group.get_crosstabs` and
`Bias.get_disparity_predefined_groups`. The COMPAS counts are those of its sample file
compas_for_aequitas.csv, which comes from ProPublica's "Machine Bias" (Angwin et al., 2016).
"""

import numpy as np
import pandas as pd
import pytest
from fairlearn import metrics
from sklearn.metrics import precision_score

from uvdro.noise import decision_gaps

PEERS = {
    "selection_rate": metrics.selection_rate,
    "false_positive_rate": metrics.false_positive_rate,
    "false_negative_rate": metrics.false_negative_rate,
    "precision": precision_score,
}
COMPAS_COUNTS = {  # tn, fp, fn, tp
    "African-American": (990, 805, 532, 1369),
    "Asian": (21, 2, 3, 6),
    "Caucasian": (1139, 349, 461, 505),
    "Hispanic": (318, 87, 129, 103),
    "Native American": (5, 3, 1, 9),
    "Other": (208, 36, 90, 43),
}
# prev, then pprev, fpr, fnr and precision, and then the disparities of those four
COMPAS = """
African-American, .51434, .58820, .44847, .27985, .62971, 1.69022, 1.91209, 0.58642, 1.06490
Asian,            .28125, .25000, .08696, .33333, .75000, 0.71838, 0.37075, 0.69848, 1.26832
Hispanic,         .36421, .29827, .21481, .55603, .54211, 0.85710, 0.91589, 1.16514, 0.91675
Native American,  .55556, .66667, .37500, .10000, .75000, 1.91569, 1.59885, 0.20954, 1.26832
Other,            .35279, .20955, .14754, .67669, .54430, 0.60215, 0.62906, 1.41797, 0.92047
"""
LAW = """
1, .68367, .67347, .35484, .17910, .83333, .70957, .42049,  4.27569, .89605
2, .81635, .87673, .73288, .09091, .84648, .92373, .86848,  2.17024, .91019
3, .61782, .46545, .29630, .42992, .75671, .49040, .35112, 10.26328, .81366
4, .75946, .74054, .57303, .20641, .81387, .78024, .67906,  4.92744, .87512
5, .68627, .66667, .37500, .20000, .82353, .70241, .44438,  4.77452, .88551
6, .75488, .74187, .53982, .19253, .82164, .78164, .63970,  4.59616, .88348
8, .83571, .83929, .63043, .11966, .87660, .88428, .74708,  2.85655, .94257
"""


def assert_agrees(y, decisions, groups, recorded, reference):
    found = decision_gaps(y, decisions, groups)
    frame = metrics.MetricFrame(
        metrics=PEERS, y_true=y, y_pred=decisions, sensitive_features=groups
    )
    for name, rates in frame.by_group.items():
        assert {g: rate.value for g, rate in found.by_group[name].items()} == pytest.approx(
            dict(rates)
        )
    for group, *figures in (line.split(",") for line in recorded.strip().splitlines()):
        ours = [found.base_rates[group].value, *(found.by_group[m][group].value for m in PEERS)]
        power = 1 if reference < group else -1
        ours += [found.ratios[m][tuple(sorted([reference, group]))].value ** power for m in PEERS]
        assert ours == pytest.approx(list(map(float, figures)), abs=1e-5)
    return found


def test_compas():
    cells = [(race, k // 2, k % 2) for race in COMPAS_COUNTS for k in range(4)]
    table = pd.DataFrame(cells, columns=["race", "label_value", "score"])
    table = table.loc[table.index.repeat(np.ravel(list(COMPAS_COUNTS.values())))]
    found = assert_agrees(table.label_value, table.score, table.race, COMPAS, "Caucasian")
    # Eighteen Native Americans have the highest rate, but not surely so.
    assert "'Caucasian'" in (rule := found.to_dict()["findings"][1])
    assert rule.endswith("under 80% of that of 'African-American'.")


@pytest.mark.real_data
def test_law_school_with_a_pass_mark_of_30(data_home):
    law = pd.read_csv(data_home / "law/lsac_20798.csv.gz", dtype={"race": str})
    found = assert_agrees(law.pass_bar, 1 * (law.lsat >= 30), law.race, LAW, "7")
    assert "(selection rate) is 46.5% for race 3 (559 of 1,201), against 94.9%" in str(found)
