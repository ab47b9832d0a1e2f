"""The worst mix, found and checked on held-out rows.

The mix climbs towards the subpopulations of highest loss, by proximal steps within the UV-DRO
risk's set, and the model follows it. Of the mixes along the way, the one of least expected risk
wins, given how unsure the losses are. That doubt keeps a weak shift near plain training.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from uvdro._held_out import HeldOut
from uvdro._held_out.predictions import smooth_chances
from uvdro._shift.membership import Memberships
from uvdro._solver.backend import resolve_backend
from uvdro._solver.distances import RowDistances
from uvdro._solver.risk import RiskSolver
from uvdro._utils.typing import FloatArray

_MAX_STEPS, _N_DRAWS = 16, 50
_FIRST_STEP, _GROWTH = 0.15, 1.4  # a step is the root mean square of the change in the weights
_SETTLED = 0.002  # a share of the risk
_MAX_DROP = 0.7  # of a share in one step, since a share of 0 may rule a class out
_CAUTION = 0.25  # standard deviations added to a mix's expected change in risk


class Candidate(NamedTuple):
    mix: FloatArray
    losses: FloatArray  # of each row, held out


class HeldOutRisk:
    """The UV-DRO risk of the subpopulations' held-out losses, with no bound between weights."""

    def __init__(
        self, held_out: HeldOut, memberships: Memberships, weights: FloatArray, alpha: float
    ) -> None:
        self._plain, self._memberships, self._alpha = held_out.predictions, memberships, alpha
        self._weights = np.zeros(len(weights))
        self._weights[held_out.scored] = weights[held_out.scored]
        self._masses = self._row_shares(memberships.chances, self._weights)
        self._tail_risk = resolve_backend("auto", 1).kernels.tail_risk
        self.shares = memberships.shares
        self.plain = Candidate(self.shares, held_out.losses)

    def candidate(self, mix: FloatArray, outputs: FloatArray) -> Candidate:
        outputs = smooth_chances(outputs, len(outputs))
        return Candidate(mix, replace(self._plain, values=outputs).losses)

    def by_subpopulation(self, candidate: Candidate) -> FloatArray:
        return candidate.losses @ self._masses

    def __call__(self, candidate: Candidate) -> float:
        return self._risk(self.by_subpopulation(candidate))

    def climb(self, predict: Callable[[FloatArray], FloatArray]) -> list[Candidate]:
        """The mixes on the way, from plain training on. Steps grow until they first turn back."""
        shares, path = self.shares, [self.plain]
        apart = RowDistances(np.arange(len(shares)), metric="categorical")
        options = {"alpha": self._alpha, "lipschitz": math.inf, "n_threads": 1}
        solver = RiskSolver(apart, sample_weight=shares, **options)  # type: ignore[arg-type]
        ratios, move = np.ones(len(shares)), np.zeros(len(shares))
        step, growth, risks = _FIRST_STEP, _GROWTH, [self(self.plain)]
        outputs = self._plain.values
        for _ in range(_MAX_STEPS):
            losses = self.by_subpopulation(path[-1])
            excess = losses - shares @ losses
            spread = math.sqrt(shares @ excess**2)
            change = np.ptp(risks[-3:]) if len(risks) > 3 else math.inf
            if min(spread, change) <= _SETTLED * risks[-1]:
                break
            if shares @ (excess * move) < 0:
                step, growth = math.sqrt(shares @ move**2) / 2, 1.0
            move = solver.proximal_step(losses, ratios, strength=spread / step) - ratios
            move = np.maximum(move, -_MAX_DROP * ratios)
            mix = shares * (ratios + move) / (shares @ (ratios + move))
            ratios, step = mix / shares, step * growth
            last, outputs = outputs, predict(mix)
            path.append(self.candidate((path[-1].mix + mix) / 2, (last + outputs) / 2))
            path.append(self.candidate(mix, outputs))
            risks.append(self(path[-1]))
        return path

    def choose(self, path: Sequence[Candidate], rng: np.random.Generator) -> Candidate:
        """By a Bayesian bootstrap of the rows, with plausible memberships in each draw."""
        losses, risks = np.array([candidate.losses for candidate in path]), []
        for _ in range(_N_DRAWS):
            weights = self._weights * rng.standard_exponential(len(self._weights))
            masses = self._row_shares(self._memberships.draw(rng), weights)
            risks.append([self._risk(row) for row in losses @ masses])
        changes = np.array(risks) - np.array(risks)[:, :1]
        return path[int(np.argmin(changes.mean(axis=0) + _CAUTION * changes.std(axis=0)))]

    def _risk(self, losses: FloatArray) -> float:
        return float(self._tail_risk(losses, self.shares, self._alpha, None)[0])

    @staticmethod
    def _row_shares(chances: FloatArray, weights: FloatArray) -> FloatArray:
        """A subpopulation that is never held out counts as an average one."""
        masses = (chances + 1e-12) * weights[:, None]
        return np.asarray(masses / (np.ones(len(masses)) @ masses))
