"""How much of a data set's group gaps is due to feature noise."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from uvdro._utils.messages import Argument, InputError, warn
from uvdro._utils.pipelines import last_step
from uvdro._utils.typing import Seed
from uvdro._utils.validation import check_count, check_share, make_rng
from uvdro.noise._audit.any_estimator import audit_estimator, check_estimator
from uvdro.noise._audit.closed_form import audit_least_squares
from uvdro.noise._audit.refits import numeric_view, take_aligned, weight_argument
from uvdro.noise._audit.result import Audit
from uvdro.noise._estimation.admissible import check_noise
from uvdro.noise._estimation.noisy_sample import NoisySample, choose_source
from uvdro.noise._estimation.predictors import as_table
from uvdro.noise._estimation.repeats import weighted_sample
from uvdro.noise._inputs import Pair, as_groups, check_resampling, listed, read_outcomes


def audit(
    X: Any,
    y: Any,
    groups: Any,
    *,
    estimator: Any = None,
    noise_covariance: Any = None,
    reliability: Any = None,
    repeats: Any = None,
    sample_weight: Any = None,
    pair: Pair | None = None,
    max_noise_share: float | None = None,
    n_resamples: int = 1000,
    confidence_level: float = 0.95,
    random_state: Seed = None,
    pos_label: Hashable | None = None,
    fit_params: Mapping[str, Any] | None = None,
    n_half_samples: int = 20,
    n_jobs: int | None = None,
    verbose: bool | None = None,
) -> Audit:
    """Split a model's gaps between groups into a part due to feature noise and the rest.

    With no `estimator`, two models are audited in closed form: least squares on `X` alone, and on
    `X` and the group. An `estimator` is refitted with more and more noise added to `X`, measured
    on held-out rows, and its gaps are extrapolated back to no noise (SIMEX).

    The data cannot reveal their own noise, so give one of `noise_covariance`, `reliability` and
    `repeats`. With none, the result holds the observed gaps and a curve over assumed reliabilities.

    Parameters
    ----------
    X : array-like or DataFrame of shape (n_samples, n_features)
        Numeric features as measured, without the group. Two-valued columns count as exact. With an
        `estimator`, whatever it takes, such as a DataFrame with text, gaps or the group.
    y : array-like of shape (n_samples,)
        Outcomes: numbers, or a classifier's labels.
    groups : array-like of shape (n_samples,) or (n_samples, n_columns)
        Labels of any hashable type. Several columns give their intersections.
    estimator : scikit-learn regressor, classifier or Pipeline, optional
        The model to audit, which is cloned. A classifier's residual is the outcome, 1 or 0, less
        its predicted chance.
    noise_covariance : float, array-like, DataFrame or dict, optional
        The noise in the units of `X`: one variance, a variance for each feature (in order or by
        name), or a matrix. A dict from group label to any of these lets it differ by group.
    reliability : float, array-like or dict, optional
        The share of each feature's variance over all these rows that is signal, with errors
        taken as uncorrelated. Features that a dict leaves out are exact.
    repeats : DataFrame, list of tables or array of shape (n_samples, n_repeats, n_features)
        Repeated measurements, NaN where a person has none. A DataFrame may hold only the noisy
        columns. `X` may be one of them, their mean or a separate measurement.
    sample_weight : array-like of shape (n_samples,), optional
        Sampling weights, as in `group_gaps`. An `estimator` is fitted with them as they are.
    pair : tuple of two labels, optional
        The groups whose gap, second minus first, is attributed to features. The default is the
        pair with the largest gap in mean residual.
    max_noise_share : float, optional
        Clip the noise to this share of the within-group variance in every direction, rather than
        refuse noise that the data contradict. The limit then sets the answer.
    n_resamples : int, default=1000
        Bootstrap resamples of people within groups, for the audit with no `estimator`.
    confidence_level : float, default=0.95
        Level of the intervals, which hold for all pairs of groups at once.
    random_state : int, Generator or RandomState, optional
        Seeds the resamples, the added noise, and an `estimator` that has no seed of its own.
    pos_label : label, optional
        A classifier's class that counts as yes. The default is the later of two in sorted order.
    fit_params : dict, optional
        Passed to the `estimator`'s ``fit``, such as ``{"annotations": notes}``. Values with an
        entry for each row are split with the rows.
    n_half_samples : int, default=20
        Random halves of the rows, from which an `estimator`'s intervals come. Each, like each of
        five folds, takes 7 fits, and 2 more a noisy feature if there are several.
    n_jobs : int, optional
        Processes for the refits, as in joblib.
    verbose : bool, optional
        Whether to show their progress. The default does so for a long job in a terminal.

    Returns
    -------
    Audit
        Prints as a table, and has `to_frame`, `to_json` and `plot`.

    Raises
    ------
    ValueError
        If the noise is larger than the data allow, or features determine the group.

    Warns
    -----
    UserWarning
        If the noise is so near that limit that the correction is unstable, or the extrapolation is.
    """
    source, stated = choose_source(noise_covariance, reliability, repeats)
    check_resampling(n_resamples, confidence_level)
    if max_noise_share is not None:
        check_share(max_noise_share, "max_noise_share", strict=True)
        if source is None:
            raise InputError(
                "{arg.max_noise_share} would be ignored, as there is no noise to clip. Pass "
                "{arg.noise_covariance}, {arg.reliability} or {arg.repeats} too, or leave it out."
            )

    if estimator is not None:
        check_estimator(estimator)
        check_count(n_half_samples, "n_half_samples", minimum=4)
    classifies = estimator is not None and is_classifier(estimator)
    for name, value, is_used, user in [
        ("pos_label", pos_label, classifies, "a classifier"),
        ("fit_params", fit_params, estimator is not None, "a model"),
    ]:
        if value is not None and not is_used:
            raise InputError(
                "{name} would be ignored. Pass {user} as {arg.estimator} too, or leave it out.",
                name=Argument(name),
                user=user,
            )

    weights, X, y, groups, repeats = weighted_sample(sample_weight, X, y, groups, repeats)
    encoded, stated = as_groups(groups, weights), stated if repeats is None else repeats
    settings: dict[str, Any] = {"pair": pair, "limit": max_noise_share, "level": confidence_level}
    settings["rng"] = make_rng(random_state)
    if estimator is None:
        _refuse_two_words(y)
        sample = NoisySample(X, y, encoded, source, stated)
        sample.check_identified()
        cautions = check_noise(sample, max_noise_share)
        found = audit_least_squares(sample, n_resamples=n_resamples, **settings)
    else:
        X, outcomes = as_table(X.to_pandas() if hasattr(X, "to_pandas") else X), y
        if classifies:
            outcomes, pos_label, _ = read_outcomes(y, pos_label)
        numbers, text = numeric_view(X, fill=repeats is None)
        sample = NoisySample(numbers, outcomes, encoded, source, stated, text=text)
        cautions = check_noise(sample, max_noise_share)
        found = audit_estimator(
            estimator,
            X,
            np.ravel(y) if classifies else sample.outcomes,
            sample,
            pos_label=pos_label,
            fit_params=_fit_params(estimator, fit_params or {}, sample_weight, sample),
            n_half_samples=n_half_samples,
            n_jobs=n_jobs,
            verbose=verbose,
            **settings,
        )
    for caution in (cautions := cautions + found.cautions):
        warn(caution)
    return Audit(
        groups=encoded.labels,
        group_sizes=tuple(encoded.sizes.tolist()),
        feature_names=sample.all_names,
        pair=(encoded.labels[found.pair[0]], encoded.labels[found.pair[1]]),
        noise_source=source,
        gaps=tuple(gap for gap in found.gaps if gap.pair),
        largest_gaps=tuple(gap for gap in found.gaps if not gap.pair),
        features=tuple(found.features),
        sensitivity=tuple(found.sensitivity),
        confidence_level=float(confidence_level),
        n_resamples=int(n_resamples if estimator is None else n_half_samples),
        n_failed_resamples=found.n_failed,
        notes=(*map(str, cautions), *sample.notes),
        estimator=None if estimator is None else type(last_step(estimator)[1]).__name__,
        curve=tuple(found.curve),
        decisions=found.decisions,
    )


def _refuse_two_words(y: Any) -> None:
    words = {str(cell) for cell in np.ravel(y) if isinstance(cell, str)}
    if len(words) == 2 and any(map(str.isalpha, "".join(words))):
        raise ValueError(
            f"y holds the labels {listed(sorted(words))}, and least squares needs numbers. Pass "
            "the classifier to audit, as in estimator=LogisticRegression()."
        )


def _fit_params(
    estimator: Any, given: Mapping[str, Any], sample_weight: Any, sample: NoisySample
) -> dict[str, Any]:
    """Add the weights as they were given, since a penalty feels their scale."""
    if sample_weight is None:
        return dict(given)
    weights, name = np.asarray(sample_weight, dtype=np.float64), weight_argument(estimator)
    if not weights.ndim:
        weights = np.full(len(sample.outcomes), weights)
    if name is None:
        sample.notes.append(
            "The model takes no weights, so they enter only the means of its losses."
        )
    arguments = ({} if name is None else {name: weights}) | dict(given)
    return dict(take_aligned(arguments, np.flatnonzero(weights), len(weights)))
