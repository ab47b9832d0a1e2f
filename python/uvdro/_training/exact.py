"""The exact trainer: a proximal point method on the weights, with Newton steps on the model.

The risk has kinks, but holding the weights near a centre with strength mu makes it smooth. Each
round minimises that smooth form roughly, moves the centre to the new weights and lowers mu, until
the plan's upper bound meets the weights' lower bound.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from uvdro._backend import Projection
from uvdro._risk.adversary import ROUNDING_GAP, Adversary, Bounds, relative_gap
from uvdro._training.certificate import lower_bound
from uvdro._training.design import Design
from uvdro._training.losses import Expansion, Loss
from uvdro._training.newton import NewtonSystem, WeightResponse
from uvdro._training.progress import Progress
from uvdro._typing import FloatArray

_FIRST_MU, _LAST_MU = 1.0, 1e-8  # in units of the objective
_MU_DECAY = 0.3
_SHORT_STEP = 0.5  # a step cut to less means that the kinks are too sharp already
_NEARLY_DONE, _SHARPENING = 30, 0.1
# A round's allowances, as shares of the gap that it starts from.
_NEWTON_SHARE, _SLACK_SHARE = 0.1, 0.08
_STEP_ACCURACY = 0.2
_MAX_ROUNDS, _MAX_FINE_ROUNDS = 100, 8
_MAX_STEPS_A_ROUND = 20
_MAX_BACKTRACKS = 30


@dataclass(frozen=True, slots=True, eq=False)
class Solution:
    parameters: FloatArray
    risk: Bounds  # of these parameters' losses
    objective: float
    lower: float  # no model has a smaller objective
    gap: float
    n_iter: int


@dataclass(frozen=True, slots=True, eq=False)
class _Point:
    """The smoothed objective at some parameters."""

    parameters: FloatArray
    expansion: Expansion
    masses: FloatArray  # each row's share times its weight
    value: float
    gradient: FloatArray
    projection: Projection | None


def objective_gap(objective: float, lower: float, loss: Loss) -> float:
    """The relative gap, or infinity where there is no bound."""
    gap = relative_gap(objective, lower) if lower > 0 else math.inf
    # Zero is a bound too, of use only for a perfect fit.
    return min(gap, objective / loss.negligible) if objective < loss.negligible else gap


class ExactTrainer:
    def __init__(self, design: Design, loss: Loss, adversary: Adversary) -> None:
        self._design, self._loss, self._adversary = design, loss, adversary
        self._center = np.ones_like(adversary.shares)
        self._mu = math.inf  # the weights stay at the centre
        self._slack, self._shortest_step = 0.0, 1.0
        self._steps_left = 0

    def fit(
        self,
        *,
        tol: float,
        max_iter: int,
        progress: Progress,
        parameters: FloatArray | None = None,
        row_weights: FloatArray | None = None,
    ) -> Solution:
        """Minimise to a relative gap of `tol`, in at most `max_iter` Newton steps."""
        self._steps_left = max_iter
        if row_weights is not None:
            self._center = self._adversary.merge(row_weights)
        point = self._evaluate(self._constant_model() if parameters is None else parameters)
        point, _ = self._descend(point, _NEWTON_SHARE)

        best: Solution | None = None
        strength, gap, n_fine_rounds = _FIRST_MU, 1.0, 0
        for rounds_left in reversed(range(_MAX_ROUNDS)):
            aim = max(min(gap, 1.0), 2 * tol, ROUNDING_GAP)
            self._mu = strength * (max(point.value, self._loss.negligible) or 1.0)
            self._shortest_step = 1.0
            self._slack = _SLACK_SHARE * aim
            point = self._evaluate(point.parameters, point.expansion)
            point, is_settled = self._descend(point, _NEWTON_SHARE * aim)
            current = self._estimate(point, tol)

            is_fine = current.gap <= max(tol, ROUNDING_GAP) or strength == _LAST_MU
            n_fine_rounds += is_fine
            is_last = (
                0 in (rounds_left, self._steps_left)
                or n_fine_rounds == _MAX_FINE_ROUNDS
                or self._has_no_minimum(point)
            )
            if is_fine or is_last:
                current = self._certify(point, current.risk, tol, is_last=is_last)
                best = current if best is None else self._combine(best, current)
                is_last = is_last or best.gap <= tol
            if is_last:
                break
            progress.record(max_iter - self._steps_left, current.objective, current.gap)
            if is_settled:
                self._center, gap = current.risk.weights, min(gap, current.gap)
                if self._shortest_step >= _SHORT_STEP:
                    strength = max(strength * _MU_DECAY, _LAST_MU)
        assert best is not None
        progress.record(max_iter - self._steps_left, best.objective, best.gap)
        return replace(best, n_iter=max_iter - self._steps_left)

    def _solution(self, parameters: FloatArray, risk: Bounds, lower: float) -> Solution:
        objective = risk.upper + self._design.penalty(parameters)
        gap = objective_gap(objective, lower, self._loss)
        return Solution(parameters, risk, objective, lower, gap, n_iter=0)

    def _estimate(self, point: _Point, tol: float) -> Solution:
        """A true upper bound, and the gap if the model and the weights suited each other."""
        assert point.projection is not None
        adversary = self._adversary
        losses = adversary.merge(point.expansion.values)
        risk = adversary.bounds(losses, point.projection)
        lower = risk.lower + self._design.penalty(point.parameters)
        estimate = self._solution(point.parameters, risk, lower)
        if estimate.gap <= tol:
            return estimate
        adversary.scan()
        if estimate.gap > _NEARLY_DONE * tol:
            return estimate
        # Much of the gap is the plan's bias from mu, which goes without moving the model.
        sharper = adversary.project(losses, risk.weights, _SHARPENING * self._mu, self._slack / 3)
        risk = risk.with_best_plan(adversary.bounds(losses, sharper))
        return self._solution(point.parameters, risk, lower)

    def _certify(self, point: _Point, estimate: Bounds, tol: float, *, is_last: bool) -> Solution:
        losses = self._adversary.merge(point.expansion.values)
        risk = self._adversary.certify(losses, self._center, self._mu).with_best_plan(estimate)
        lower = self._lower_bound(point, risk.weights, tol)
        solution = self._solution(point.parameters, risk, lower)
        if is_last and solution.gap > tol:  # no better model will come: get this one's risk right
            risk = self._adversary.solve(losses, tol)
            return self._combine(solution, self._solution(point.parameters, risk, lower))
        return solution

    def _combine(self, first: Solution, second: Solution) -> Solution:
        """The better model, with the better lower bound."""
        better = min(second, first, key=lambda solution: solution.objective)
        return self._solution(better.parameters, better.risk, max(first.lower, second.lower))

    def _has_no_minimum(self, point: _Point) -> bool:
        return self._design.l2 == 0 and self._loss.falls_for_ever(point.expansion.values)

    def _constant_model(self) -> FloatArray:
        parameters = np.zeros((self._loss.n_outputs, self._design.width))
        if self._design.fit_intercept:
            parameters[:, -1] = self._loss.best_constant(self._design.shares)
        return parameters

    def _masses(self, weights: FloatArray) -> FloatArray:
        return self._design.shares * np.maximum(weights, 0)[self._adversary.node_of_row]

    def _gradient(self, parameters: FloatArray, at: Expansion, masses: FloatArray) -> FloatArray:
        return self._design.pull_back(masses * at.slopes) + self._design.penalties * parameters

    def _evaluate(self, parameters: FloatArray, expansion: Expansion | None = None) -> _Point:
        design, adversary = self._design, self._adversary
        expansion = expansion or self._loss.expand(design.scores(parameters))
        weights, projection, value = self._center, None, design.penalty(parameters)
        if math.isfinite(self._mu):
            losses = adversary.merge(expansion.values)
            projection = adversary.project(losses, self._center, self._mu, self._slack)
            weights = projection.weights
            value -= self._mu / 2 * float(adversary.shares @ (weights - self._center) ** 2)
        masses = self._masses(weights)
        value += float(masses @ expansion.values)
        gradient = self._gradient(parameters, expansion, masses)
        return _Point(parameters, expansion, masses, value, gradient, projection)

    def _descend(self, point: _Point, accuracy: float) -> tuple[_Point, bool]:
        """Take Newton steps, and say whether the last promised under `accuracy` of the value."""
        for _ in range(min(_MAX_STEPS_A_ROUND, self._steps_left)):
            response = None
            if point.projection is not None:
                response = WeightResponse(self._adversary, point.projection, self._mu)
            system = NewtonSystem(self._design, point.expansion, point.masses, response)
            step = system.solve(point.gradient, _STEP_ACCURACY)
            promise = -float(np.vdot(point.gradient, step))
            self._steps_left -= 1
            if not promise > 0:
                return point, True
            point = self._line_search(point, step, promise)
            is_small = promise <= accuracy * max(point.value, self._loss.negligible)
            if is_small or self._has_no_minimum(point):
                return point, True
        return point, False

    def _line_search(self, start: _Point, step: FloatArray, promise: float) -> _Point:
        length = 1.0
        for _ in range(_MAX_BACKTRACKS):
            trial = self._evaluate(start.parameters + length * step)
            slope = float(np.vdot(trial.gradient, step))
            rise = trial.value - start.value
            if slope <= 0 or rise <= -1e-4 * length * promise + 1e-15 * abs(start.value):
                self._shortest_step = min(self._shortest_step, length)
                return trial
            # The two tangents cross near the kink that the step overshot.
            crossing = (slope * length - rise) / (slope + promise)
            length = min(0.7 * length, max(0.02 * length, crossing))  # in this order, NaN loses
        return self._evaluate(start.parameters, start.expansion)

    def _lower_bound(self, point: _Point, weights: FloatArray, tol: float) -> float:
        if self._has_no_minimum(point):
            return -math.inf
        system = NewtonSystem(self._design, point.expansion, self._masses(weights))
        return lower_bound(system, point.parameters, tol)
