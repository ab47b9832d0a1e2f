"""The exact trainer: a proximal point method on the weights, with Newton steps on the model.

The risk has kinks, but holding the weights near a centre with strength mu makes it smooth. Each
round minimises that smooth form roughly, moves the centre to the new weights and lowers mu, until
the plan's upper bound meets the weights' lower bound.

With many nodes and few parameters, exact projections would take nearly all the time. Such a fit is
inexact: it takes more and shorter rounds, each begun by a predictor step. With very many, its
rounds use a first-order relaxation, and it crosses over to a forest only at the end.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from uvdro._losses import Expansion, Loss
from uvdro._solver.backend import Projection
from uvdro._solver.risk.adversary import Adversary, Bounds, relative_gap
from uvdro._solver.training.certificate import lower_bound
from uvdro._solver.training.design import Design
from uvdro._solver.training.lookahead import look_ahead, suits_lookahead
from uvdro._solver.training.newton import NewtonSystem, WeightResponse
from uvdro._solver.training.progress import Progress
from uvdro._solver.training.schedule import Descent, Schedule
from uvdro._utils.typing import FloatArray

_NEARLY_DONE, _NEARLY_DONE_IF_INEXACT = 100, 20  # times tol
_SHARPENING, _MAX_SHARP_SLACK = 0.03, 0.03
_FEW_PARAMETERS = 100
_INEXACT_EDGES_PER_ROW = 2  # more, shorter rounds add as many in the end, and better ones
_MAX_RELAXED_ROUNDS = 12
_STRIDE_A_GAP, _MAX_STRIDE = 30, 16  # far from the optimum, a share of the pairs is enough
_CROSSOVER_SLACK, _REPAIR_SHARE = 50, 0.6  # times tol
_LEAST_FORECAST = 1e-12  # a look-ahead compares values, so it cannot see gains near rounding
_STEP_ACCURACY = 0.2
_SUFFICIENT_GAIN = 0.1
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
    value: float  # negative when the centre is far from any feasible weights
    scale: float  # the weighted loss and the penalty, to which tolerances are relative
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
        self._slack = 0.0
        self._steps_left = 0
        self._project: Callable[..., Projection] = adversary.project
        self._is_inexact = adversary.is_large and loss.n_outputs * design.width <= _FEW_PARAMETERS

    def fit(
        self,
        schedule: Schedule,
        *,
        max_iter: int,
        progress: Progress,
        parameters: FloatArray | None = None,
        row_weights: FloatArray | None = None,
    ) -> Solution:
        """Minimise to a relative gap of `schedule.tol`, in at most `max_iter` Newton steps."""
        tol, self._steps_left = schedule.tol, max_iter
        schedule = replace(schedule, is_inexact=self._is_inexact)
        if row_weights is not None:
            self._center = self._adversary.merge(row_weights)
        point = self._evaluate(self._constant_model() if parameters is None else parameters)
        if row_weights is None or parameters is None:
            point, _ = self._descend(point, schedule.accuracy)

        best = None
        if self._is_inexact and self._adversary.can_relax:
            point, best = self._relax(point, schedule, progress, max_iter)
        while best is None or not best.gap <= tol:
            self._mu, self._slack = schedule.strength * point.scale, schedule.slack
            point, descent = self._descend(self._begin_round(point), schedule.accuracy)
            estimate = self._estimate(point, tol)
            n_iter, certified_gap = max_iter - self._steps_left, None

            is_last = n_iter == max_iter or schedule.is_exhausted or self._has_no_minimum(point)
            if is_last or schedule.calls_for_certificate(estimate.gap):
                certified = self._certify(point, estimate.risk, tol, is_last=is_last)
                certified_gap = certified.gap
                best = self._combine(best or certified, certified, tol)
                if is_last or best.gap <= tol:
                    break
            progress.record(n_iter, estimate.objective, certified_gap or estimate.gap)
            schedule.advance(descent, estimate.gap, certified_gap)
            if descent.is_settled:
                weights = estimate.risk.weights
                self._center = weights + schedule.extrapolation * (weights - self._center)
        progress.record(max_iter - self._steps_left, best.objective, best.gap)
        return replace(best, n_iter=max_iter - self._steps_left)

    def _relax(
        self, point: _Point, schedule: Schedule, progress: Progress, max_iter: int
    ) -> tuple[_Point, Solution | None]:
        """Take relaxed rounds as far as they go, and certify their result if that is far enough."""
        adversary, tol, solution = self._adversary, schedule.tol, None
        self._project = adversary.relax
        for _ in range(_MAX_RELAXED_ROUNDS):
            self._mu, self._slack = schedule.strength * point.scale, schedule.relaxed_slack
            point, descent = self._descend(self._begin_round(point), schedule.accuracy)
            assert point.projection is not None
            gap = adversary.proximal_gap(point.projection, self._center, self._mu) / point.scale
            self._center = point.projection.weights
            schedule.advance_relaxed(descent, gap)
            if self._steps_left == 0 or self._has_no_minimum(point):
                break
            if not gap <= schedule.relaxed_tol / 2:
                # Where each row's flow spreads over many edges, many more would serve as well.
                spread = len(point.projection.flows) / len(self._center)
                adversary.survey(int(min(_MAX_STRIDE, max(1, spread, _STRIDE_A_GAP * gap))))
            elif tol < schedule.relaxed_tol or (solution := self._cross_over(point, tol)):
                break
            progress.record(max_iter - self._steps_left, point.scale, gap)
        self._project = adversary.project
        return point, solution

    def _cross_over(self, point: _Point, tol: float) -> Solution | None:
        """Bound by the repaired weights and, unless the repair cost too much, by a forest."""
        adversary, losses = self._adversary, self._adversary.merge(point.expansion.values)
        weights = adversary.repair(self._center)
        lower = self._lower_bound(point, weights, tol)
        if lower < (1 - _REPAIR_SHARE * tol) * point.scale:
            return None
        forest = adversary.project(losses, self._center, self._mu, _CROSSOVER_SLACK * tol)
        risk = adversary.bounds(losses, forest)._replace(weights=weights)
        return self._solution(point.parameters, risk, lower)

    def approximate(
        self, parameters: FloatArray | None, accuracy: float, max_iter: int
    ) -> FloatArray:
        """Minimise the loss at weights of 1, until a step promises under `accuracy` of it."""
        self._steps_left = max_iter
        point = self._evaluate(self._constant_model() if parameters is None else parameters)
        while True:
            point, descent = self._descend(point, accuracy)
            if descent.is_settled or self._steps_left == 0:
                return point.parameters

    def _begin_round(self, last: _Point) -> _Point:
        """Evaluate under the new centre and mu, if inexact after a predictor step.

        A model left as it was would let the weights swing far past their next resting place.
        """
        adversary, projection = self._adversary, last.projection
        if projection is None or not self._is_inexact:
            return self._evaluate(last.parameters, last.expansion)
        response = WeightResponse(adversary, projection, self._mu)
        pull = self._mu * (self._center - projection.weights)[adversary.node_of_row]
        masses = last.masses + response.apply(last.expansion.values + pull)
        system = NewtonSystem(self._design, last.expansion, last.masses, response)
        step = system.solve(self._gradient(last.parameters, last.expansion, masses), _STEP_ACCURACY)
        expansion = self._loss.expand(self._design.scores(last.parameters + step))
        if not last.masses @ expansion.values <= 2 * last.scale:  # far beyond what the forest knows
            return self._evaluate(last.parameters, last.expansion)
        return self._evaluate(last.parameters + step, expansion)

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
        if self._is_inexact:
            adversary.scan(_INEXACT_EDGES_PER_ROW)
        else:
            adversary.scan()
        if estimate.gap > tol * (_NEARLY_DONE_IF_INEXACT if self._is_inexact else _NEARLY_DONE):
            return estimate
        # Much of the gap is the plan's bias from mu, which goes without moving the model.
        mu = _SHARPENING * self._mu
        slack = min(0.2 * tol * point.scale / mu, _MAX_SHARP_SLACK)  # it costs the plan mu a unit
        sharper = adversary.project(losses, risk.weights, mu, slack)
        risk = risk.with_best_plan(adversary.bounds(losses, sharper))
        return self._solution(point.parameters, risk, lower)

    def _certify(self, point: _Point, estimate: Bounds, tol: float, *, is_last: bool) -> Solution:
        losses = self._adversary.merge(point.expansion.values)
        if self._adversary.is_large:
            spare = tol * point.scale - (estimate.upper - estimate.lower)
            allowance = max(0.9 * spare, tol * point.scale / 4)
            risk = self._adversary.certify_by_repair(
                losses, self._center, self._mu, slack=tol / 2, allowance=allowance
            )
        else:
            risk = self._adversary.certify(losses, self._center, self._mu)
        risk = risk.with_best_plan(estimate)
        lower = self._lower_bound(point, risk.weights, tol)
        solution = self._solution(point.parameters, risk, lower)
        if is_last and solution.gap > tol:  # no better model will come: get this one's risk right
            risk = self._adversary.solve(losses, tol)
            return self._combine(solution, self._solution(point.parameters, risk, lower), tol)
        return solution

    def _combine(self, first: Solution, second: Solution, tol: float) -> Solution:
        """The better model, with the better lower bound."""
        model = min(second, first, key=lambda solution: solution.objective)
        proof = max(first, second, key=lambda solution: solution.lower)
        both = self._solution(model.parameters, model.risk, proof.lower)
        if both.gap > tol:
            return both
        # The proof's weights are then worst-case to within tol too, and let a user recheck it.
        return replace(both, risk=model.risk._replace(weights=proof.risk.weights))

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
        losses = adversary.merge(expansion.values)
        if math.isfinite(self._mu):
            value, projection = self._smoothed_risk(losses)
        else:
            value, projection = float(adversary.shares * self._center @ losses), None
        value += design.penalty(parameters)
        masses = self._masses(self._center if projection is None else projection.weights)
        gradient = self._gradient(parameters, expansion, masses)
        weighted = float(masses @ expansion.values) + design.penalty(parameters)
        scale = max(weighted, self._loss.negligible) or 1.0
        return _Point(parameters, expansion, masses, value, scale, gradient, projection)

    def _propose_step(self, point: _Point) -> tuple[FloatArray, float]:
        """A step and its promise, which is twice the gain that it forecasts."""
        system = NewtonSystem(self._design, point.expansion, point.masses)
        if point.projection is not None:
            if suits_lookahead(system, self._adversary):
                step, gain = look_ahead(
                    system, self._adversary, point.parameters, self._smoothed_risk
                )
                if gain > _LEAST_FORECAST * point.scale:
                    return step, 2 * gain
            response = WeightResponse(self._adversary, point.projection, self._mu)
            system = NewtonSystem(self._design, point.expansion, point.masses, response)
        step = system.solve(point.gradient, _STEP_ACCURACY)
        return step, -float(np.vdot(point.gradient, step))

    def _smoothed_risk(self, losses: FloatArray) -> tuple[float, Projection]:
        projection = self._project(losses, self._center, self._mu, self._slack)
        weights = projection.weights
        gains = weights * losses - self._mu / 2 * (weights - self._center) ** 2
        excess = weights[projection.sources] - weights[projection.targets] - projection.costs
        return float(self._adversary.shares @ gains - projection.flows @ excess), projection

    def _descend(self, point: _Point, accuracy: float) -> tuple[_Point, Descent]:
        """Take Newton steps until one promises under `accuracy` of the objective."""
        worst_yield = 1.0
        for _ in range(min(_MAX_STEPS_A_ROUND, self._steps_left)):
            step, promise = self._propose_step(point)
            self._steps_left -= 1
            if not promise > (accuracy * point.scale / 2 if self._is_inexact else 0):
                return point, Descent(True, worst_yield)
            before, point = point.value, self._line_search(point, step, promise)
            enough = accuracy * point.scale
            if promise > enough / 10:  # a smaller gain is lost in the projections' slack
                worst_yield = min(worst_yield, (before - point.value) / (promise / 2))
            if promise <= enough or self._has_no_minimum(point):
                return point, Descent(True, worst_yield)
        return point, Descent(False, worst_yield)

    def _line_search(self, start: _Point, step: FloatArray, promise: float) -> _Point:
        length = 1.0
        for _ in range(_MAX_BACKTRACKS):
            trial = self._evaluate(start.parameters + length * step)
            slope = float(np.vdot(trial.gradient, step))
            rise = trial.value - start.value
            if slope <= 0 or rise <= 1e-15 * start.scale - _SUFFICIENT_GAIN * length * promise:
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
