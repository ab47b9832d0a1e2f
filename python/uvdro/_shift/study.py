"""From held-out scores and annotations to a model for every mix, and its worst mix."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from uvdro._diagnose import failing_groups
from uvdro._held_out import HeldOut
from uvdro._held_out.linear import PlainFit
from uvdro._inputs import Groups
from uvdro._inputs.view import NumericView
from uvdro._inputs.words import typical_words
from uvdro._shift.adapt import Reference
from uvdro._shift.evidence import Evidence
from uvdro._shift.features import Features
from uvdro._shift.matches import no_gain_for_phrases
from uvdro._shift.membership import Memberships
from uvdro._shift.mixture import Mixture, fit_corrections
from uvdro._shift.routes import Route, find_route
from uvdro._shift.search import HeldOutRisk
from uvdro._shift.state import State
from uvdro._shift.summary import Subpopulations
from uvdro._utils.typing import FloatArray

# The bands of the "notes" route are fitted to the losses that judge them. So a small gain on them
# is no evidence, and in a small table no row may take much of the weight.
_MIN_GAIN_FROM_NOTES, _MAX_ROW_SHARE_FROM_NOTES = 0.1, 1 / 250


class Options(NamedTuple):
    shares: FloatArray  # of the shifts
    by_class: bool
    alpha: float
    l2: float | None  # None to tune it


class Study:
    """It starts from the plain model, as one subpopulation, and adds those of a trusted route."""

    def __init__(
        self,
        held_out: HeldOut,
        evidence: Evidence,
        view: NumericView,
        options: Options,
        rng: np.random.Generator,
    ) -> None:
        self._held_out, self._evidence, self._options, self._rng = held_out, evidence, options, rng
        is_linear, whole = held_out.estimator is None, Groups.whole(len(held_out.rows))
        plain = held_out.predictions.values  # before the last fit, which starts from a fold's
        self.mixture = Mixture(
            estimator=None if is_linear else held_out.model,
            linear=held_out.model if is_linear else None,
            classes=held_out.rows.classes,
            features=Features.learn(view, held_out.matrix, rng),
            names=tuple(whole.names),
            shares=np.ones(1),
        )
        self._parts, self._mix = self.mixture.parts_from(held_out.matrix, plain), np.ones(1)
        self.memberships, self.risks = whole.memberships, np.empty(0)
        self.groups: Groups | None = None
        self.worst_linear: PlainFit | None = None

        route = find_route(evidence, held_out, options.shares, rng, by_class=options.by_class)
        if doubt := route if isinstance(route, str) else self._guard(route):
            found = failing_groups(held_out, *evidence.source, rng) if evidence.readings else []
            rows = {f.name: f.rows[held_out.rows.positions] for f in found if f.kind != "unsure"}
            members = np.column_stack([np.empty((len(plain), 0)), *rows.values()])
            masses = held_out.rows.weights[:, None] * members  # candidates may overlap
            losses = held_out.losses @ masses / masses.sum(axis=0)
            self._tabulate("plain", doubt, tuple(rows), members, np.ones(len(rows)), losses, losses)

    def state(self, *, weighs_classes: bool) -> State:
        learned = self._held_out, self._parts, self.memberships, self.mixture.features.view
        reference = Reference.learn(*learned, weighs_classes=weighs_classes)
        return State(
            self.mixture, self._mix, self.worst_linear, reference, self._mix, self._floor()
        )

    def _floor(self) -> float | None:
        """A model of counts or costs predicts above 0, and so must its corrections."""
        plain = self._held_out.predictions
        if plain.classes is not None or self._held_out.estimator is None or plain.y.min() < 0:
            return None
        return least / 100 if (least := float(plain.values.min())) > 0 else None

    def _guard(self, route: Route) -> str | None:
        """Add the route's subpopulations, or say why not."""
        held_out, parts, rng = self._held_out, self._parts, self._rng
        members = Memberships(
            route, self._evidence, held_out, parts.features, rng, by_class=self._options.by_class
        )
        weights, shares = members.sample(held_out.rows.weights, rng), members.shares
        corrections, *outputs = fit_corrections(held_out, parts.features, members.groups, weights)
        parts = replace(parts, gate=outputs[0], experts=outputs[1])
        parts = replace(parts, shares=shares, pairs=members.pairs)
        # An outlier is as likely to belong anywhere, and so no mix changes its weight.
        chances = np.where(members.is_outlier[:, None], shares, members.chances)
        risk = HeldOutRisk(held_out, members, weights, self._options.alpha)

        def weighting(mix: FloatArray) -> tuple[FloatArray, float]:
            """A tuned penalty is worth some rows, so it grows as Kish's effective size falls."""
            factors = chances @ (mix / shares)
            design_effect = float(np.average(factors**2, weights=held_out.rows.weights))
            return factors, held_out.l2 * (design_effect if self._options.l2 is None else 1.0)

        limit = max(1 / self._options.alpha, _MAX_ROW_SHARE_FROM_NOTES * len(weights))
        limit = limit if route.name == "notes" else np.inf
        # One linear model cannot follow a mix as a mixture does, so its own losses must steer it.
        if self.mixture.linear is None:
            path = risk.climb(parts.take(risk.rows).at, limit)
        else:
            splits = held_out.splits_for(risk.rows)
            path = risk.climb(lambda mix: held_out.refit(splits, *weighting(mix)), limit)
        worst = risk.choose(path, rng)
        ratios, risks = worst.mix / shares, np.array([risk(candidate) for candidate in path])
        gain = 1 - risk(worst) / risks[0] if risks[0] else 0.0

        if route.name == "words" and members.pairs is None:  # crossed groups have no best matches
            gains = risk.plain.losses - worst.losses
            if doubt := no_gain_for_phrases(self._evidence[risk.rows], ratios, gains, rng):
                return doubt
        if route.name == "notes" and gain < _MIN_GAIN_FROM_NOTES:
            fall = f"But the held-out worst case falls by only {max(gain, 0):.0%}"
            return f"{route.reason} {fall}, too little to act on."

        outcome = f"The model for the worst mix lowers the held-out worst case by {gain:.0%}."
        if worst is risk.plain:
            outcome = "No other mix lowered the held-out worst case, so every weight stays at 1."
        elif self.mixture.linear is not None:
            self.worst_linear = held_out.fit(*weighting(worst.mix))
        self.mixture = replace(self.mixture, names=members.names, corrections=corrections)
        self.mixture = replace(self.mixture, shares=shares, pairs=members.pairs)
        self._parts, self._mix, self.memberships = parts, worst.mix, chances
        self.groups, self.risks, reason = route.groups, risks, f"{route.reason} {outcome}"
        losses = map(risk.by_subpopulation, (risk.plain, worst))
        self._tabulate(route.name, reason, members.names, members.chances, ratios, *losses)
        return None

    def _tabulate(
        self, route: str, reason: str, names: tuple[str, ...], *figures: FloatArray
    ) -> None:
        members, ratios, plain_losses, losses = figures
        self.table = Subpopulations(
            route=route,
            reason=reason,
            readings=self._evidence.readings,
            names=names,
            words=typical_words(self._evidence.words, self._evidence.vocabulary, members),
            sizes=members.sum(axis=0),
            shares=self._held_out.rows.weights @ members / self._held_out.rows.weights.sum(),
            weights=ratios,
            plain_losses=plain_losses,
            losses=losses,
        )
