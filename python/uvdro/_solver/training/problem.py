"""One training problem, and running either solver on it."""

from dataclasses import replace
from itertools import count

import numpy as np

from uvdro._losses import Loss, Model
from uvdro._solver.backend import Backend
from uvdro._solver.distances import RowDistances
from uvdro._solver.risk.adversary import Adversary
from uvdro._solver.training.adagrad import dense_distances, run_adagrad
from uvdro._solver.training.design import Design
from uvdro._solver.training.exact import ExactTrainer, Solution, objective_gap
from uvdro._solver.training.progress import Progress
from uvdro._solver.training.schedule import Schedule
from uvdro._solver.training.settings import Settings
from uvdro._utils.typing import FloatArray, Matrix

_CERTIFYING_STEPS = 500
_COLLAPSE_TOL = 1e-4  # a loose tol must not make every weak model look constant
_PILOT_STRIDE, _ROWS_AN_UNKNOWN = 16, 100
_SURPRISE = 3


class Problem:
    """Minimise the robust risk of `loss` over linear models of X, plus the penalty."""

    def __init__(
        self,
        X: Matrix,
        loss: Loss,
        shares: FloatArray,
        distances: RowDistances,
        settings: Settings,
        backend: Backend,
    ) -> None:
        self._X, self._loss, self._settings, self._backend = X, loss, settings, backend
        self._distances, self._dense_distances = distances, None
        if settings.solver == "adagrad" and settings.uses_distances:
            self._dense_distances = dense_distances(distances, X.dtype, backend)
        self._design = Design(X, shares, l2=settings.l2, fit_intercept=settings.fit_intercept)
        self._adversary = Adversary(
            distances, shares, alpha=settings.alpha, lipschitz=settings.lipschitz, backend=backend
        )

    def solve(
        self, progress: Progress, start: Model | None, weights: FloatArray | None
    ) -> Solution:
        """`start` and the row `weights` are a warm start."""
        if self._settings.solver == "adagrad":
            return self._solve_by_adagrad(progress, start)
        schedule = Schedule(self._settings.tol)
        if start is None and self._suits_pilot():
            start, weights = self._fit_pilot()
            schedule = schedule if start is None else Schedule.near_optimum(schedule.tol)
        return ExactTrainer(self._design, self._loss, self._adversary).fit(
            schedule,
            max_iter=self._settings.max_iter,
            progress=progress,
            parameters=None if start is None else self._parameters(start),
            row_weights=weights,
        )

    def approximate(self, start: Model | None, accuracy: float) -> Model:
        """The plain weighted fit, to about a relative `accuracy`, with no proof."""
        trainer = ExactTrainer(self._design, self._loss, self._adversary)
        parameters = trainer.approximate(
            None if start is None else self._parameters(start), accuracy, self._settings.max_iter
        )
        return self._loss.to_model(*self._design.to_model(parameters))

    def model(self, solution: Solution) -> Model:
        return self._loss.to_model(*self._design.to_model(solution.parameters))

    def row_weights(self, solution: Solution) -> FloatArray:
        return solution.risk.weights[self._adversary.node_of_row]

    def row_losses(self, parameters: FloatArray) -> FloatArray:
        return self._loss.expand(self._design.scores(parameters)).values

    def has_collapsed(self, solution: Solution) -> bool:
        """Whether a model without features does as well as this converged one."""
        tol, shares = min(self._settings.tol, _COLLAPSE_TOL), self._design.shares
        as_good = solution.objective * (1 + tol)
        featureless = Design(
            np.empty((len(shares), 0)), shares, l2=1, fit_intercept=self._settings.fit_intercept
        )
        # Its loss under the solution's weights bounds its risk from below, and usually settles it.
        masses = shares * self.row_weights(solution)
        constant = self._loss.best_constant(masses)[:, None] * featureless.fit_intercept
        losses = self._loss.expand(np.repeat(constant, len(shares), axis=1)).values
        if solution.objective <= self._loss.negligible or masses @ losses > as_good:
            return False
        return self._fit_quietly(featureless, tol / 10).lower <= as_good

    def _suits_pilot(self) -> bool:
        """Whether a sample of the rows is enough to find the model and the nodes' weights."""
        n_unknowns: int = len(self._adversary.shares) + self._loss.n_outputs * self._design.width
        return len(self._design.shares) >= _PILOT_STRIDE * _ROWS_AN_UNKNOWN * n_unknowns

    def _fit_pilot(self) -> tuple[Model | None, FloatArray | None]:
        """Fit a pilot sample with rows from every node. Merging left the rows in random order."""
        node, shares = self._adversary.node_of_row, self._design.shares
        rows = np.union1d(self._adversary.first_row, np.arange(0, len(node), _PILOT_STRIDE))
        inflation = self._adversary.shares / np.bincount(node[rows], shares[rows])
        sample = Problem(
            self._X[rows],
            self._loss.take(rows),
            shares[rows] * inflation[node[rows]],
            self._distances[rows],
            replace(self._settings, tol=1e-3),
            self._backend,
        )
        solution = sample.solve(Progress(verbose=False), None, None)
        model = sample.model(solution)
        worst_loss = sample.row_losses(solution.parameters).max()
        if self.row_losses(self._parameters(model)).max() > _SURPRISE * worst_loss:
            return None, None  # the sample missed something, such as a rare class
        weights = np.empty(len(inflation))
        weights[node[rows]] = sample.row_weights(solution)
        return model, weights[node]

    def _parameters(self, model: Model) -> FloatArray:
        return self._design.from_model(*self._loss.from_model(model))

    def _fit_quietly(self, design: Design, tol: float) -> Solution:
        trainer = ExactTrainer(design, self._loss, self._adversary)
        return trainer.fit(
            Schedule(tol), max_iter=_CERTIFYING_STEPS, progress=Progress(verbose=False)
        )

    def _solve_by_adagrad(self, progress: Progress, start: Model | None) -> Solution:
        """Keep the best model over the etas. The exact solver supplies both of its bounds."""
        settings, adversary, steps = self._settings, self._adversary, count(1)
        optimum = self._fit_quietly(self._design, settings.tol / 2)
        if start is None:
            start = Model(*map(np.zeros_like, self.model(optimum)))

        def gap(objective: float) -> float:
            return objective_gap(objective, optimum.lower, self._loss)

        def run(eta: float | None) -> Solution:
            model = run_adagrad(
                self._X,
                self._loss,
                self._design.shares,
                self._dense_distances,
                start,
                alpha=settings.alpha,
                lipschitz=settings.lipschitz,
                eta=eta,
                l2=settings.l2,
                fit_intercept=settings.fit_intercept,
                learning_rate=settings.learning_rate,
                n_steps=settings.max_iter,
                backend=self._backend,
                report=lambda value: progress.record(next(steps), value, gap(value)),
            )
            parameters = self._parameters(model)
            risk = adversary.solve(adversary.merge(self.row_losses(parameters)), settings.tol / 100)
            value = risk.upper + self._design.penalty(parameters)
            return Solution(parameters, risk, value, optimum.lower, gap(value), settings.max_iter)

        best = min(map(run, settings.etas), key=lambda solution: solution.objective)
        progress.record(settings.max_iter * len(settings.etas), best.objective, best.gap)
        return best
