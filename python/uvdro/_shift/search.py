"""Weights for the cells, found and checked on held-out rows.

Refitting on the last fit's worst case oscillates, and a flexible model's training losses are too
small to steer by. So each round takes a proximal step on held-out losses. Of the points along
the way, the one with the least expected risk wins, given how unsure the cells' losses are. That
doubt is what keeps a weak shift near plain training.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from uvdro._shift.cells import Cells
from uvdro._shift.learner import Learner
from uvdro._solver.backend import resolve_backend
from uvdro._solver.distances import RowDistances
from uvdro._solver.risk import RiskSolver
from uvdro._utils.typing import FloatArray

_FRACTIONS = np.linspace(0.1, 1, 10)  # of the way to a round from the nearest earlier one
_MAX_CHANGE = 4.0  # in the steps' strength, from one round to the next
_MAX_DROP = 0.8  # of a weight in one round: trees respond to ratios, and a weight of 0 is a cliff
_WORTH_A_ROUND = 0.003
_ALIGNED = 0.8  # the cosine between two moves
_N_DRAWS = 50
# Standard deviations added to a candidate's expected change in risk. Trees get more, since their
# refit under any other weights is a new draw, and may win by luck.
_CAUTION, _CAUTION_WITH_TREES = 0.25, 0.5


class Round(NamedTuple):
    weights: FloatArray  # of the cells
    predictions: FloatArray  # of the scored rows


class Candidate(NamedTuple):
    weights: FloatArray  # of the cells
    losses: FloatArray  # of the scored rows


class Weighting(NamedTuple):
    weights: FloatArray
    plain_losses: FloatArray  # each cell's held-out mean
    losses: FloatArray  # the same under `weights`
    changes: FloatArray  # in each scored row's loss
    gain: float  # the share of the held-out risk that they remove
    risks: FloatArray  # held out, for each round; the first is plain training


class _HeldOutRisk:
    """The robust risk of the scored rows' losses, with no bound between the cells' weights."""

    def __init__(self, learner: Learner, cells: Cells, alpha: float) -> None:
        self._cells, self._alpha, self._rows = cells, alpha, learner.folds.scored
        self._weights = learner.weights[self._rows]
        self._masses = cells.memberships[self._rows] * self._weights[:, None]
        self._tail_risk = resolve_backend("auto", 1).kernels.tail_risk
        self.shares: FloatArray = learner.weights @ cells.memberships / learner.weights.sum()

    def cell_losses(self, losses: FloatArray, masses: FloatArray | None = None) -> FloatArray:
        """Means over the last axis. A cell that is never held out counts as an average one."""
        masses = self._masses if masses is None else masses
        masses = masses + 1e-12 * masses.sum(axis=1, keepdims=True)
        return np.asarray(losses @ masses / masses.sum(axis=0))

    def of_cells(self, cell_losses: FloatArray) -> float:
        return float(self._tail_risk(cell_losses, self.shares, self._alpha, None)[0])

    def draw(self, losses: FloatArray, rng: np.random.Generator) -> list[float]:
        """The risk of each row of `losses` under a Bayesian bootstrap and plausible memberships."""
        weights = self._weights * rng.standard_exponential(len(self._rows))
        masses = self._cells.draw(self._rows, rng) * weights[:, None]
        return [self.of_cells(row) for row in self.cell_losses(losses, masses)]


def find_weights(
    learner: Learner, cells: Cells, alpha: float, rng: np.random.Generator
) -> Weighting:
    risk = _HeldOutRisk(learner, cells, alpha)
    candidates, risks = _ascend(learner, cells, risk, alpha)
    losses = np.array([candidate.losses for candidate in candidates])
    draws = np.array([risk.draw(losses, rng) for _ in range(_N_DRAWS)])
    changes = draws - draws[:, :1]
    caution = _CAUTION if learner.is_smooth else _CAUTION_WITH_TREES
    best = int(np.argmin(changes.mean(axis=0) + caution * changes.std(axis=0)))
    before, after = risk.cell_losses(losses[[0, best]])
    gain = 1 - risk.of_cells(after) / risks[0] if risks[0] else 0.0
    return Weighting(
        candidates[best].weights, before, after, losses[best] - losses[0], gain, np.array(risks)
    )


def _ascend(
    learner: Learner, cells: Cells, risk: _HeldOutRisk, alpha: float
) -> tuple[list[Candidate], list[float]]:
    """Candidates, with plain training first, and each round's held-out risk."""
    scored, shares = learner.folds.scored, risk.shares
    apart = RowDistances(np.arange(len(shares)), metric="categorical")
    solver = RiskSolver(apart, alpha=alpha, lipschitz=math.inf, sample_weight=shares, n_threads=1)
    last = Round(np.ones(len(shares)), learner.plain[scored])
    rounds, candidates = [last], [Candidate(last.weights, learner.plain_losses[scored])]
    losses = risk.cell_losses(candidates[0].losses)
    risks, strength = [risk.of_cells(losses)], float(shares @ losses)
    least = risks[0]
    while len(rounds) < learner.max_rounds and strength > 0:
        move = solver.proximal_step(losses, last.weights, strength=strength) - last.weights
        if shares @ move**2 < 1e-6:
            break
        if len(rounds) == 1:
            move = _first_move(move, shares, alpha)
        move /= max(1.0, np.max(-move / last.weights) / _MAX_DROP)
        weights = last.weights + move
        last = Round(weights, learner.held_out(cells.row_factors(weights)))
        nearest = min(rounds, key=lambda earlier: shares @ (earlier.weights - weights) ** 2)
        path = [_between(nearest, last, fraction, learner) for fraction in _FRACTIONS]
        rounds.append(last)
        candidates += path

        path_losses = [risk.cell_losses(candidate.losses) for candidate in path]
        secant = -float((shares * move) @ (path_losses[-1] - losses) / (shares @ move**2))
        strength = min(max(secant, strength / _MAX_CHANGE), strength * _MAX_CHANGE)
        losses = path_losses[-1]
        risks.append(risk.of_cells(losses))
        previous, least = least, min(map(risk.of_cells, path_losses))
        if least > (1 - _WORTH_A_ROUND) * previous:
            break
    return candidates, risks


def _first_move(step: FloatArray, shares: FloatArray, alpha: float) -> FloatArray:
    """Go straight to balanced weights if the step points their way, which saves a round or two."""
    balanced = 1 / (len(shares) * shares)
    move = balanced - 1
    alignment = shares @ (move * step) / math.sqrt((shares @ move**2) * (shares @ step**2) or 1.0)
    is_further = shares @ move**2 > shares @ step**2
    is_feasible = shares @ balanced**2 <= alpha**-2
    return move if alignment > _ALIGNED and is_further and is_feasible else step


def _between(first: Round, second: Round, fraction: float, learner: Learner) -> Candidate:
    """Estimate, without a fit, the losses part of the way from one round's weights to another's."""

    def mix(start: FloatArray, end: FloatArray) -> FloatArray:
        return start + fraction * (end - start)

    weights, scored = mix(first.weights, second.weights), learner.folds.scored
    ends = first.predictions, second.predictions
    if not learner.is_smooth:  # mixing predictions would credit one fit with an ensemble's gain
        return Candidate(weights, mix(*(learner.losses(end, scored) for end in ends)))
    mixed = mix(*ends) if learner.classes is None else softmax(mix(*np.log(ends)), axis=1)
    return Candidate(weights, learner.losses(mixed, scored))
