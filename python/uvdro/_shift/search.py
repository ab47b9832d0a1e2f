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
_MAX_DROP = 0.7  # of a share in one step, since a share of 0 may rule a class out
_SETTLED = 0.002  # the share of the risk that two more steps must remove
_CAUTION = 0.25  # standard deviations added to a mix's expected change in risk


class Candidate(NamedTuple):
    mix: FloatArray
    losses: FloatArray  # held out, of the rows that are judged


class HeldOutRisk:
    """The UV-DRO risk of the subpopulations' held-out losses, with no bound between weights."""

    def __init__(
        self, held_out: HeldOut, memberships: Memberships, weights: FloatArray, alpha: float
    ) -> None:
        self.rows = held_out.scored[weights[held_out.scored] > 0]
        self._plain, self._weights = held_out.predictions.take(self.rows), weights[self.rows]
        self._memberships, self._alpha, self._shares = memberships, alpha, memberships.shares
        self._row_shares = _row_shares(memberships.chances[self.rows], self._weights)
        self._tail_risk = resolve_backend("auto", 1).kernels.tail_risk
        self.plain = Candidate(self._shares, self._plain.losses)

    def __call__(self, candidate: Candidate) -> float:
        return self._risk(self.by_subpopulation(candidate))

    def by_subpopulation(self, candidate: Candidate) -> FloatArray:
        return candidate.losses @ self._row_shares

    def climb(self, predict: Callable[[FloatArray], FloatArray], limit: float) -> list[Candidate]:
        """The mixes on the way, from plain training on. `predict` gives one's outputs for `rows`.

        Steps grow until one turns back, and each also offers the point halfway along it. No share
        grows more than `limit` times.
        """
        shares, path, outputs = self._shares, [self.plain], self._plain.values
        apart = RowDistances(np.arange(len(shares)), metric="categorical")
        solver = RiskSolver(
            apart, alpha=self._alpha, lipschitz=math.inf, sample_weight=shares, n_threads=1
        )
        move, step, growth = np.zeros(len(shares)), _FIRST_STEP, _GROWTH
        for _ in range(_MAX_STEPS):
            last, losses, ratios = outputs, self.by_subpopulation(path[-1]), path[-1].mix / shares
            excess, least = (
                losses - shares @ losses,
                np.minimum.accumulate(list(map(self, path[1:] or path))),
            )
            spread = math.sqrt(shares @ excess**2)
            if min(spread, np.ptp(least[-5:]) if len(path) > 4 else spread) <= _SETTLED * least[-1]:
                break
            if shares @ (excess * move) < 0:
                step, growth = math.sqrt(shares @ move**2) / 2, 1.0
            move = solver.proximal_step(losses, ratios, strength=spread / step) - ratios
            move, step = np.maximum(move, -_MAX_DROP * ratios), step * growth
            move = (ratios + move) / (shares @ (ratios + move)) - ratios
            move /= max(1.0, np.max(move / np.maximum(limit - ratios, 1e-12)))
            mix = shares * (ratios + move)
            outputs = predict(mix)
            if path[-1] is not self.plain:  # from which a mixture jumps, perhaps for the worse
                path.append(self._candidate((path[-1].mix + mix) / 2, (last + outputs) / 2))
            path.append(self._candidate(mix, outputs))
        return path

    def choose(self, path: Sequence[Candidate], rng: np.random.Generator) -> Candidate:
        """By a Bayesian bootstrap of the rows, with plausible memberships in each draw."""
        losses, risks = np.array([candidate.losses for candidate in path]), []
        for _ in range(_N_DRAWS):
            weights = self._weights * rng.standard_exponential(len(self.rows))
            row_shares = _row_shares(self._memberships.draw(self.rows, rng), weights)
            risks.append([self._risk(row) for row in losses @ row_shares])
        changes = np.array(risks) - np.array(risks)[:, :1]
        return path[int(np.argmin(changes.mean(axis=0) + _CAUTION * changes.std(axis=0)))]

    def _candidate(self, mix: FloatArray, outputs: FloatArray) -> Candidate:
        outputs = smooth_chances(outputs, len(outputs))
        return Candidate(mix, replace(self._plain, values=outputs).losses)

    def _risk(self, losses: FloatArray) -> float:
        return float(self._tail_risk(losses, self._shares, self._alpha, None)[0])


def _row_shares(chances: FloatArray, weights: FloatArray) -> FloatArray:
    """Each row's part in each subpopulation. One that is never held out is an average one."""
    chances = chances + 1e-12
    return np.asarray(chances * weights[:, None] / (weights @ chances))
