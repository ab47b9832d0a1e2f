"""From an estimator and its data to the tables of an audit."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from uvdro._utils.typing import BoolArray, FloatArray
from uvdro.noise._audit import simex
from uvdro.noise._audit.refits import Refitter
from uvdro.noise._audit.rows import AuditTables
from uvdro.noise._estimation.admissible import assumed_noise, clip_noise
from uvdro.noise._estimation.decisions import compare_decisions
from uvdro.noise._estimation.limits import too_small
from uvdro.noise._estimation.noisy_sample import NoisySample
from uvdro.noise._inputs import Pair
from uvdro.noise._results import small_groups_note
from uvdro.noise._theory import least_squares as ls

_ASSUMED_SHARE = 0.5  # the most noise that the curve over reliabilities reaches
_CORRELATED = 0.2


def check_estimator(estimator: Any) -> None:
    if isinstance(estimator, type) or not all(hasattr(estimator, m) for m in ("fit", "get_params")):
        raise ValueError(
            "estimator must be a scikit-learn regressor, classifier or Pipeline, such as "
            f"LogisticRegression(); got {estimator!r}."
        )
    if is_classifier(estimator) and not hasattr(estimator, "predict_proba"):
        raise ValueError(
            "A classifier's residual is the outcome less its predicted chance, but this "
            f"{type(estimator).__name__} has no predict_proba. Wrap it in CalibratedClassifierCV."
        )


def audit_estimator(
    estimator: Any,
    X: Any,
    y: Any,
    sample: NoisySample,
    *,
    pos_label: Hashable | None,
    fit_params: Mapping[str, Any],
    pair: Pair | None,
    limit: float | None,
    level: float,
    **options: Any,
) -> AuditTables:
    """Audit `estimator`. The `options` are those of `simex.simulate`."""
    groups, known = sample.groups, sample.source is not None
    chosen = None if pair is None else groups.locate(pair)
    observed, stated = sample.estimate()
    noisy = np.flatnonzero(sample.noisy if known else sample.continuous)
    unreliability = 0.0
    if not known and len(noisy):
        unit, unreliability = assumed_noise(sample, _ASSUMED_SHARE)
        stated = unreliability * unit

    def estimate(kept: BoolArray | None) -> tuple[ls.JointMoments, FloatArray]:
        moments, noise = sample.estimate(kept)
        # A half-sample may hold none of a group's repeats.
        noise = np.where(np.isnan(noise), stated, noise) if known else stated
        return moments, noise if limit is None else clip_noise(moments, noise, limit)

    columns, loadings = sample.spread(noisy)
    refitter = Refitter(
        estimator=estimator,
        X=X,
        y=y,
        outcomes=sample.outcomes,
        pos_label=pos_label,
        fit_params=fit_params,
        groups=groups,
        columns=columns,
        loadings=loadings,
        by_feature=known and len(noisy) > 1,
    )
    simulation = simex.simulate(refitter, estimate, noisy, **options)

    residuals = simulation.losses[0]
    pairs, featured = ls.order_pairs(groups.means(residuals), chosen)
    one = np.array([featured])
    found = AuditTables(
        featured, list(simex.gap_rows(simulation, pairs, level, noise_is_known=known))
    )
    if len(noisy):
        found.cautions += simex.instability(simulation, one, level)
    if known:
        places = sample.columns[noisy]
        found.features += simex.feature_rows(simulation, one, sample.all_names, places, level)
        found.curve += simex.curve_rows(simulation, one) if len(noisy) else ()
    elif len(noisy):
        found.sensitivity += simex.sensitivity_rows(simulation, one, unreliability)
    if pos_label is not None:
        chances = (sample.outcomes - residuals).clip(0, 1)
        found.decisions = compare_decisions(sample.outcomes, chances, groups, pos_label, 0.5, level)

    if small := groups.named(too_small(residuals, groups)):
        sample.notes.append(small_groups_note(small))
    errors = observed.pool(stated)[np.ix_(noisy, noisy)]
    deviations = np.sqrt(np.diagonal(errors))
    if (np.abs(np.triu(errors, 1)) > _CORRELATED * np.outer(deviations, deviations)).any():
        sample.notes.append(
            "The features' errors are correlated. The gaps allow for that, but the table by "
            "feature takes them as independent."
        )
    return found
