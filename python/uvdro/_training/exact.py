"""The exact trainer: a proximal point method on the weights, with Newton steps on the model.

The risk has kinks, but holding the weights near a centre with strength mu makes it smooth. Each
round minimises that smooth form roughly, moves the centre to the new weights and lowers mu, until
the plan's upper bound meets the weights' lower bound.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from uvdro._backend import Projection
from uvdro._risk.adversary import Adversary, Bounds
from uvdro._training.certificate import lower_bound
from uvdro._training.design import Design
from uvdro._training.losses import Expansion, Loss
from uvdro._training.newton import NewtonSystem, WeightResponse
from uvdro._training.progress import Progress
from uvdro._typing import FloatArray

_FIRST_MU = 1.0  # in units of the objective
_LAST_MU = 1e-8
_MAX_ROUNDS = 60
_MAX_STEPS_A_ROUND = 20
_MAX_BACKTRACKS = 30
_DECAY = 0.2
_INNER = 0.01
_CG = 0.2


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
    if objective <= loss.negligible:  # zero is a bound too, of use only for a perfect fit
        return objective / loss.negligible if loss.negligible else 0.0
    return max(objective - lower, 0) / objective if lower > 0 else math.inf


class ExactTrainer:
    def __init__(self, design: Design, loss: Loss, adversary: Adversary) -> None:
        self._design, self._loss, self._adversary = design, loss, adversary
        self._center = np.ones_like(adversary.shares)
        self._mu = math.inf  # the weights stay at the centre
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
        adversary, self._steps_left = self._adversary, max_iter
        if row_weights is not None:
            self._center = adversary.merge(row_weights)
        point = self._evaluate(self._constant_model() if parameters is None else parameters)
        point = self._descend(point, lambda value: 0.01 * value)

        strength, gap, lower = _FIRST_MU, 1.0, -math.inf
        for rounds_left in reversed(range(_MAX_ROUNDS)):
            self._mu = strength * (max(point.value, self._loss.negligible) or 1.0)
            point = self._evaluate(point.parameters, point.expansion)
            accuracy = _INNER * max(min(gap, 1.0) * _DECAY, tol)
            point = self._descend(point, lambda value: accuracy * value)

            losses = adversary.merge(point.expansion.values)
            assert point.projection is not None
            risk = adversary.bounds(losses, point.projection)
            penalty = self._design.penalty(point.parameters)
            gap = objective_gap(risk.upper + penalty, risk.lower + penalty, self._loss)
            is_last = rounds_left == 0 or self._steps_left == 0
            if gap <= tol or is_last:
                projection = adversary.enforce_all_pairs(
                    point.projection, losses, self._center, self._mu
                )
                risk = adversary.bounds(losses, projection)
                if is_last:
                    risk = adversary.solve(losses, tol)
                lower = max(lower, self._lower_bound(point, risk.weights))
                gap = objective_gap(risk.upper + penalty, lower, self._loss)
            else:
                adversary.scan()
            progress.record(max_iter - self._steps_left, risk.upper + penalty, gap)
            if gap <= tol or is_last:
                break
            self._center, strength = risk.weights, max(strength * _DECAY, _LAST_MU)
        n_iter = max_iter - self._steps_left
        return Solution(point.parameters, risk, risk.upper + penalty, lower, gap, n_iter)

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
            projection = adversary.project(losses, self._center, self._mu)
            weights = projection.weights
            value -= self._mu / 2 * float(adversary.shares @ (weights - self._center) ** 2)
        masses = self._masses(weights)
        value += float(masses @ expansion.values)
        gradient = self._gradient(parameters, expansion, masses)
        return _Point(parameters, expansion, masses, value, gradient, projection)

    def _descend(self, point: _Point, enough: Callable[[float], float]) -> _Point:
        """Take Newton steps until one promises less than `enough` of the value."""
        for _ in range(min(_MAX_STEPS_A_ROUND, self._steps_left)):
            response = point.projection and WeightResponse(
                self._adversary, point.projection, self._mu
            )
            system = NewtonSystem(self._design, point.expansion, point.masses, response)
            step = system.solve(point.gradient, _CG)
            promise = -float(np.vdot(point.gradient, step))
            self._steps_left -= 1
            point = self._line_search(point, step, promise)
            if promise <= enough(max(point.value, self._loss.negligible)):
                break
        return point

    def _line_search(self, start: _Point, step: FloatArray, promise: float) -> _Point:
        length = 1.0
        for _ in range(_MAX_BACKTRACKS):
            trial = self._evaluate(start.parameters + length * step)
            slope = float(np.vdot(trial.gradient, step))
            rise = trial.value - start.value
            if slope <= 0 or rise <= -1e-4 * length * promise + 1e-15 * abs(start.value):
                return trial
            # The two tangents cross near the kink that the step overshot.
            crossing = (slope * length - rise) / (slope + promise)
            length = min(max(crossing, 0.02 * length), 0.7 * length)
        return self._evaluate(start.parameters, start.expansion)

    def _lower_bound(self, point: _Point, weights: FloatArray) -> float:
        masses = self._masses(weights)
        system = NewtonSystem(self._design, point.expansion, masses)
        gradient = self._gradient(point.parameters, point.expansion, masses)
        step = system.solve(gradient, 0.1 if self._design.l2 > 0 else 1e-12)
        bound = lower_bound(system, point.parameters, step)
        if bound == -math.inf:
            return lower_bound(system, point.parameters, np.zeros_like(step))
        return bound
