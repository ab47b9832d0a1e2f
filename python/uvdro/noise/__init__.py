"""Loss gaps between groups, and how much of them is due to noise in the features.

After Khani and Liang, "Feature Noise Induces Loss Discrepancy Across Groups" (ICML 2020).
SLD is the statistical loss discrepancy, a gap in mean loss between groups. CLD is the
counterfactual one: how much a person's expected loss changes when only their group does.
"""

from uvdro.noise._audit import audit
from uvdro.noise._audit_result import Audit
from uvdro.noise._audit_rows import FeatureEffect, Gap, SensitivityPoint
from uvdro.noise._bootstrap import Estimate
from uvdro.noise._empirical import CounterfactualDiscrepancy, empirical_cld, empirical_sld
from uvdro.noise._experiment_result import Experiment
from uvdro.noise._experiments import (
    GroupMoments,
    equal_noise_experiment,
    group_moments,
    omitted_features_experiment,
    shift_experiment,
)
from uvdro.noise._group_gaps import GroupGaps, group_gaps
from uvdro.noise._population import Population
from uvdro.noise._shift import Persistence, Shift
from uvdro.noise._theory_results import (
    Attribution,
    Discrepancy,
    LinearFit,
    PairwiseDiscrepancy,
    Sample,
)

__all__ = [
    "Attribution",
    "Audit",
    "CounterfactualDiscrepancy",
    "Discrepancy",
    "Estimate",
    "Experiment",
    "FeatureEffect",
    "Gap",
    "GroupGaps",
    "GroupMoments",
    "LinearFit",
    "PairwiseDiscrepancy",
    "Persistence",
    "Population",
    "Sample",
    "SensitivityPoint",
    "Shift",
    "audit",
    "empirical_cld",
    "empirical_sld",
    "equal_noise_experiment",
    "group_gaps",
    "group_moments",
    "omitted_features_experiment",
    "shift_experiment",
]
