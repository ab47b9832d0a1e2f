"""How much of a data set's group gaps is due to feature noise."""

from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from uvdro._held_out.estimators import check_estimator, last_step
from uvdro._inputs import take_rows
from uvdro._inputs.features import as_features, as_table, column_names, numbers_of
from uvdro._inputs.predictions import choose_yes
from uvdro._inputs.targets import is_estimator, known_outcomes
from uvdro._results.intervals import Limits
from uvdro._results.pairs import GroupPairs, Pair, check_resampling
from uvdro._utils.messages import Argument, InputError, arg
from uvdro._utils.typing import Seed
from uvdro._utils.validation import as_finite, check_count, check_share, make_rng
from uvdro.noise._arguments import locate_pair
from uvdro.noise._audit.closed_form import audit_least_squares
from uvdro.noise._audit.refits import Refitter
from uvdro.noise._audit.result import Audit
from uvdro.noise._audit.rows import Gap, GapRows
from uvdro.noise._audit.simex import Simulation
from uvdro.noise._estimation.noisy_sample import NoisySample
from uvdro.noise._estimation.stated_noise import choose_source
from uvdro.noise._gaps.decisions import compare_decisions
from uvdro.noise._gaps.losses import compare_errors
from uvdro.noise._people import People
from uvdro.noise._theory import least_squares as ls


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
    threshold: float | None = None,
    fit_params: Mapping[str, Any] | None = None,
    n_half_samples: int = 20,
    n_jobs: int | None = None,
    verbose: bool | None = None,
) -> Audit:
    """Find a model's gaps between groups, and the part of them that is due to feature noise.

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
        Outcomes: numbers or labels. A row with None or NaN counts only in the selection rates.
    groups, sample_weight, confidence_level
        As in `group_gaps`. An `estimator` is fitted with the weights as they are.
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
    pair : tuple of two labels, optional
        The groups whose gap, second minus first, is attributed to features. The default is the
        pair with the largest gap in mean residual that the data support.
    max_noise_share : float, optional
        Clip the noise to this share of the within-group variance in every direction, rather than
        refuse noise that the data contradict. The limit then sets the answer.
    n_resamples : int, default=1000
        Bootstrap resamples of people within groups, for the audit with no `estimator`.
    random_state : int, Generator or RandomState, optional
        Seeds the resamples, the added noise, and an `estimator` that has no seed of its own.
    pos_label : label, optional
        The class that counts as yes. The default is the later of two in sorted order.
    threshold : float, optional
        The lowest chance that is a yes, in place of a classifier's own decisions. Where `y` is a
        quantity, the lowest prediction and the lowest outcome that are.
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

    Raises
    ------
    ValueError
        If the noise is larger than the data allow, or features determine the group.
    """
    source, stated = choose_source(noise_covariance, reliability, repeats)
    check_resampling(n_resamples, confidence_level)
    if max_noise_share is not None:
        check_share(max_noise_share, "max_noise_share", strict=True)
    threshold = None if threshold is None else float(as_finite(threshold, "threshold"))
    if estimator is None:
        values = known_outcomes(y)[0]
        classifies = pos_label is not None or values.dtype.kind in "OUS" or set(values) <= {0, 1}
    else:
        check_count(n_half_samples, "n_half_samples", minimum=4)
        classifies = is_estimator(estimator) and is_classifier(estimator)
        check_estimator(estimator, classifies=classifies)
    for name, value, is_used, needs in [
        ("max_noise_share", max_noise_share, source, "a stated noise to clip"),
        ("pos_label", pos_label, classifies, "a classifier"),
        ("fit_params", fit_params, estimator is not None, "an estimator"),
    ]:
        if value is not None and not is_used:
            raise InputError(f"{Argument(name)} would be ignored without {needs}. Leave it out.")

    task, rng = "classification" if classifies else "regression", make_rng(random_state)
    X = X if estimator is None else as_table(X)
    everyone = People.read(X, y, groups, sample_weight, pair, task)
    rows, yes, level = everyone.rows, None, float(confidence_level)
    if rows.classes is not None:
        pos_label = choose_yes(tuple(rows.classes.tolist()), pos_label)
        yes = rows.classes.tolist().index(pos_label)
    outcomes = np.where(rows.has_outcome, rows.y if yes is None else rows.y == yes, np.nan)
    people = everyone.among(used := rows.has_outcome & everyone.groups.is_known)
    if len(labels := people.groups.labels) < 2:
        raise InputError(f"Under two of {arg.groups} have outcomes, so no model can be audited.")
    compared = GroupPairs(people.groups, people.weights, level)
    places = locate_pair(people.pair, labels) if people.pair else None

    # The rows that cannot train the model, having no outcome or no group, still get its decision.
    predictions, decisions, rest = *np.full((2, len(rows)), np.nan), np.flatnonzero(~used)
    if estimator is None:
        x, names = as_features(rows.X)
        categories = [j for j, t in enumerate(getattr(rows.X, "dtypes", ())) if t == "category"]
        sample = NoisySample(x[used], names, outcomes[used], people, source, stated, categories)
        sample.check_identified()
        sample.admit_noise(max_noise_share)
        found = audit_least_squares(sample, compared, places, n_resamples, rng)
        slopes = ls.solve(sample.observed, use_group=False).coef
        predictions = (x - x[used][0])[:, sample.columns] @ slopes + found.predictions[0]
        threshold = 0.5 if classifies and threshold is None else threshold
    else:
        refitter = Refitter(estimator, replace(people.rows, fit_params=fit_params or {}), yes)
        refitter, model, notes = _fit_whole(refitter, int(rng.integers(2**31)))
        x, categories = numbers_of(people.rows.X, fill=repeats is None)
        categories += refitter.find_codes(model, x)
        sample = NoisySample(x, column_names(X), outcomes[used], people, source, stated, categories)
        sample.notes += notes
        sample.admit_noise(max_noise_share)
        simulation = Simulation(sample, compared)
        simulation.run(refitter, n_half_samples, rng, n_jobs, verbose)
        found = simulation.tabulate(places)
        predictions[used], decisions[used] = found.predictions, simulation.decisions
        if len(rest):
            predictions[rest] = refitter.predict(model, take_rows(rows.X, rest))
            decisions[rest] = refitter.decide(model, take_rows(rows.X, rest))

    shown: dict[str, Any] = {}
    if classifies or threshold is not None:
        decisions = decisions if threshold is None else 1.0 * (predictions >= threshold)
        if not classifies:
            outcomes, pos_label = np.heaviside(outcomes - threshold, 1), f"{threshold:g} or more"
        chances = predictions.clip(0, 1) if classifies and estimator is not None else None
        rule = pos_label, threshold
        shown["decisions"] = compare_decisions(outcomes, decisions, chances, everyone, level, *rule)
    else:
        known = found.gaps[False, "residual_gap"][0], found.gaps[False, "squared_gap"][0]
        draws = n_resamples, rng
        shown["errors"] = compare_errors(outcomes, predictions, everyone, level, draws, known)
    if n_lacking := np.count_nonzero(~rows.has_outcome):
        sample.notes.append(f"The model was not fitted to the rows with no outcome: {n_lacking:,}.")
    largest = (Gap(*key, None, *map(Limits.largest, parts)) for key, parts in found.gaps.items())
    return Audit(
        groups=labels,
        group_sizes=tuple(people.groups.sizes.tolist()),
        feature_names=sample.all_names,
        pair=(labels[found.pair[0]], labels[found.pair[1]]),
        noise_source=source,
        gaps=GapRows(found, labels),
        largest_gaps=tuple(largest),
        features=tuple(found.features),
        sensitivity=tuple(found.sensitivity),
        confidence_level=level,
        n_resamples=int(n_resamples if estimator is None else n_half_samples),
        n_failed_resamples=found.n_failed,
        notes=(*sample.notes, *people.notes),
        estimator=None if estimator is None else type(last_step(estimator)[1]).__name__,
        curve=tuple(found.curve),
        **shown,
    )


def _fit_whole(refitter: Refitter, seed: int) -> tuple[Refitter, Any, list[str]]:
    rows = refitter.rows
    try:
        return refitter, refitter.fitter(np.arange(len(rows)), seed)(None), []
    except InputError:
        if (rows.weights == 1).all():
            raise
    refitter = replace(refitter, rows=replace(rows, weights=np.ones(len(rows))))
    note = "The model takes no weights, so they enter only the means of its losses."
    return refitter, refitter.fitter(np.arange(len(rows)), seed)(None), [note]
