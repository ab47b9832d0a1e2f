"""From held-out scores and annotations to a model for every mix, and its worst mix."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from uvdro._held_out import HeldOut
from uvdro._held_out.linear import PlainFit
from uvdro._inputs import Groups
from uvdro._inputs.view import NumericView
from uvdro._shift.candidates import list_candidates, typical_words
from uvdro._shift.evidence import Evidence
from uvdro._shift.features import Features
from uvdro._shift.matches import no_gain_for_phrases, too_little_harder
from uvdro._shift.membership import Memberships
from uvdro._shift.mixture import Mixture, Parts, fit_corrections
from uvdro._shift.routes import Route, find_route
from uvdro._shift.search import HeldOutRisk
from uvdro._shift.summary import Subpopulations
from uvdro._utils.typing import FloatArray, Matrix

# Nobody named the bands of the "notes" route, so a small gain on them is no evidence.
_MIN_GAIN_FROM_NOTES = 0.1


class Options(NamedTuple):
    shares: FloatArray  # of the shifts
    by_class: bool
    alpha: float


@dataclass(frozen=True, eq=False)
class Study:
    """On the "plain" route there is one subpopulation."""

    mixture: Mixture
    parts: Parts  # held out
    memberships: FloatArray
    worst_mix: FloatArray
    worst_linear: PlainFit | None
    risks: FloatArray
    table: Subpopulations


def study(
    held_out: HeldOut,
    evidence: Evidence,
    view: NumericView,
    matrix: Matrix,
    options: Options,
    rng: np.random.Generator,
) -> Study:
    is_linear, whole = held_out.estimator is None, Groups.whole(len(held_out.rows))
    plain = held_out.predictions.values  # before the last fit, which starts from a fold's
    mixture = Mixture(
        estimator=None if is_linear else held_out.model,
        linear=held_out.model if is_linear else None,
        classes=held_out.rows.classes,
        features=Features.learn(view, matrix, rng),
        names=tuple(whole.names),
        shares=np.ones(1),
    )
    parts = mixture.parts_from(matrix, plain)
    route = find_route(evidence, held_out, options.shares, rng)
    if route.name != "plain":
        found = _guard(route, mixture, parts, held_out, evidence, options, rng)
        if isinstance(found, Study):
            return found
        route = route.declined(found)
    names, members = list_candidates(evidence, held_out, rng)
    losses = Groups(names, whole.codes, members).means(held_out.losses, held_out.rows.weights)
    table = _table(route, evidence, held_out, names, members, np.ones(len(names)), losses, losses)
    return Study(mixture, parts, whole.memberships, mixture.shares, None, np.empty(0), table)


def _guard(
    route: Route,
    mixture: Mixture,
    parts: Parts,
    held_out: HeldOut,
    evidence: Evidence,
    options: Options,
    rng: np.random.Generator,
) -> Study | str:
    """Add the route's subpopulations to the plain model, or say why not."""
    by_class = options.by_class
    if route.name == "words" and (doubt := too_little_harder(route, held_out, by_class=by_class)):
        return doubt
    members = Memberships(route, evidence, held_out, parts.features, rng, by_class=by_class)
    weights, shares = members.sample(held_out.rows.weights, rng), members.shares
    corrections, gate, experts = fit_corrections(held_out, parts.features, members.groups, weights)
    parts = replace(parts, gate=gate, experts=experts, shares=shares, pairs=members.pairs)
    # An outlier is as likely to belong anywhere, and so no mix changes its weight.
    chances = np.where(members.is_outlier[:, None], shares, members.chances)

    risk = HeldOutRisk(held_out, members, weights, options.alpha)

    def refitted(mix: FloatArray) -> FloatArray:
        weighting = _weighting(held_out, chances @ (mix / shares))
        return held_out.reweighted(*weighting).values[risk.rows]

    # One linear model cannot follow a mix as a mixture does, so its own losses must steer it.
    path = risk.climb(parts.take(risk.rows).at if mixture.linear is None else refitted)
    worst = risk.choose(path, rng)
    ratios, risks = worst.mix / shares, np.array([risk(candidate) for candidate in path])
    gain = 1 - risk(worst) / risks[0] if risks[0] else 0.0

    if route.name == "words" and members.pairs is None:  # crossed groups have no best matches
        gains = risk.plain.losses - worst.losses
        if doubt := no_gain_for_phrases(evidence[risk.rows], ratios, gains, rng):
            return doubt
    if route.name == "notes" and gain < _MIN_GAIN_FROM_NOTES:
        return (
            f"{route.reason} But the held-out worst case falls by only {max(gain, 0):.0%}, too "
            "little to act on."
        )
    outcome = f"The model for the worst mix lowers the held-out worst case by {gain:.0%}."
    linear = None
    if worst is risk.plain:
        outcome = "No other mix lowered the held-out worst case, so every weight stays at 1."
    elif mixture.linear is not None:
        linear = held_out.fit(*_weighting(held_out, chances @ ratios))
    route = replace(route, reason=f"{route.reason} {outcome}")
    losses = map(risk.by_subpopulation, (risk.plain, worst))
    table = _table(route, evidence, held_out, members.names, members.chances, ratios, *losses)
    mixture = replace(
        mixture, names=members.names, shares=shares, pairs=members.pairs, corrections=corrections
    )
    return Study(mixture, parts, chances, worst.mix, linear, risks, table)


def _weighting(held_out: HeldOut, factors: FloatArray) -> tuple[FloatArray, float]:
    """The factors, and the linear model's penalty for them.

    A tuned penalty is worth a number of rows, so it grows as Kish's effective sample size falls.
    """
    design_effect = float(np.average(factors**2, weights=held_out.rows.weights))
    return factors, held_out.l2 * (design_effect if held_out.tunes_l2 else 1.0)


def _table(
    route: Route,
    evidence: Evidence,
    held_out: HeldOut,
    names: tuple[str, ...],
    memberships: FloatArray,
    weights: FloatArray,
    plain_losses: FloatArray,
    losses: FloatArray,
) -> Subpopulations:
    return Subpopulations(
        route=route.name,
        reason=route.reason,
        readings=evidence.readings,
        names=names,
        words=typical_words(evidence, memberships),
        sizes=memberships.sum(axis=0),
        shares=held_out.rows.weights @ memberships / held_out.rows.weights.sum(),
        weights=weights,
        plain_losses=plain_losses,
        losses=losses,
    )
