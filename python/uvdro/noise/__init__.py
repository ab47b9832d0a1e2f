"""Loss gaps between groups, and how much of them is due to noise in the features.

After Khani and Liang, "Feature Noise Induces Loss Discrepancy Across Groups" (ICML 2020).
SLD is the statistical loss discrepancy, a gap in mean loss between groups. CLD is the
counterfactual one: how much a person's expected loss changes when only their group does.
"""

from uvdro._results import Estimate
from uvdro.noise._audit.result import Audit
from uvdro.noise._audit.rows import CurvePoint, FeatureEffect, Gap, SensitivityPoint
from uvdro.noise._audit.run import audit
from uvdro.noise._estimation.corrected import CorrectedLinearRegression
from uvdro.noise._estimation.empirical import (
    CounterfactualDiscrepancy,
    empirical_cld,
    empirical_sld,
)
from uvdro.noise._experiments.result import Experiment
from uvdro.noise._experiments.run import (
    GroupMoments,
    equal_noise_experiment,
    group_moments,
    omitted_features_experiment,
    shift_experiment,
)
from uvdro.noise._gaps.decisions import DecisionGaps, decision_gaps
from uvdro.noise._gaps.losses import ErrorGaps, GroupGaps, error_gaps, group_gaps
from uvdro.noise._theory.population import Population
from uvdro.noise._theory.results import (
    Attribution,
    Discrepancy,
    LinearFit,
    PairwiseDiscrepancy,
    Sample,
)
from uvdro.noise._theory.shift import Persistence, Shift

__all__ = [
    "Attribution",
    "Audit",
    "CorrectedLinearRegression",
    "CounterfactualDiscrepancy",
    "CurvePoint",
    "DecisionGaps",
    "Discrepancy",
    "ErrorGaps",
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
    "decision_gaps",
    "empirical_cld",
    "empirical_sld",
    "equal_noise_experiment",
    "error_gaps",
    "group_gaps",
    "group_moments",
    "omitted_features_experiment",
    "shift_experiment",
]
