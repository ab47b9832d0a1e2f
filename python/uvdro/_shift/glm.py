"""Ridge GLMs with an offset, and the choice of their penalty on held-out rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.optimize import minimize
from scipy.special import expit

from uvdro._held_out.folds import Split
from uvdro._held_out.scores import average_folds
from uvdro._utils.typing import FloatArray, IndexArray

# In rows' worth, on inputs of about unit size. The first leaves little but the offset.
_PENALTIES = (1e4, 1e3, 1e2, 10.0, 1.0, 0.1)
_INTERCEPT_PENALTY, _SLOPE_PENALTY = 0.1, 10.0
_WEIGHTLESS = 1e-3  # of a row of average weight
_OPTIONS = {"maxiter": 100, "ftol": 1e-7, "gtol": 1e-2}


@dataclass(frozen=True, eq=False)
class Glm:
    """One slope serves every class, so the size grows only linearly with the classes."""

    coef: FloatArray  # (n_inputs, n_scores); the first input is a constant
    slope: float = 0.0  # added to the offset's own slope of 1

    def scores(self, inputs: FloatArray, offsets: FloatArray | float = 0.0) -> FloatArray:
        return inputs @ self.coef + (1 + self.slope) * offsets


class Tuned(NamedTuple):
    model: Glm
    scores: FloatArray  # held out
    loss: float


@dataclass(frozen=True, eq=False)
class GlmProblem:
    """Targets are numbers or chances, with a column for each score. Weights are about 1."""

    inputs: FloatArray
    offsets: FloatArray
    targets: FloatArray
    weights: FloatArray
    classifies: bool

    def tune(self, splits: Sequence[Split]) -> Tuned:
        """Lower the penalty for as long as the held-out loss falls."""
        present = np.flatnonzero(self.weights > _WEIGHTLESS)
        whole = self._take(present)
        folds = [self._take(train[self.weights[train] > _WEIGHTLESS]) for train, _ in splits]
        tests = [(self.inputs[test], self.offsets[test]) for _, test in splits]
        models = [Glm(np.zeros((self.inputs.shape[1], self.targets.shape[1])))] * len(splits)
        best, scores = None, self.offsets
        for penalty in _PENALTIES:
            fit = partial(GlmProblem._fit_numbers, penalty=penalty)
            if self.classifies:
                basis = whole._basis(scores[present], penalty)
                fit = partial(GlmProblem._fit_classes, penalty=penalty, basis=basis)
            models = list(map(fit, folds, models))
            parts = [model.scores(*test) for model, test in zip(models, tests, strict=True)]
            scores = average_folds(splits, parts)
            loss = whole._evaluate(scores[present])[0]
            if best is not None and not loss < best.loss:
                break
            best, refit = Tuned(models[0], scores, loss), fit
        assert best is not None
        return best._replace(model=refit(whole, best.model))

    def _take(self, rows: IndexArray) -> "GlmProblem":
        parts = (part[rows] for part in (self.inputs, self.offsets, self.targets, self.weights))
        return GlmProblem(*parts, self.classifies)  # type: ignore[call-arg, arg-type]

    def _evaluate(self, scores: FloatArray) -> tuple[float, FloatArray]:
        """The total loss, and each score's mean."""
        if not self.classifies:
            return float(self.weights @ (scores - self.targets)[:, 0] ** 2) / 2, scores
        if scores.shape[1] == 1:
            means = expit(scores)
            totals = np.maximum(scores, 0) - np.log(np.maximum(means, 1 - means))
        else:
            largest = scores.max(axis=1, keepdims=True)
            means = np.exp(scores - largest)
            sums = means.sum(axis=1, keepdims=True)
            means /= sums
            totals = largest + np.log(sums)
        losses = totals[:, 0] - np.einsum("ik,ik->i", scores, self.targets)
        return float(self.weights @ losses), means

    def _penalties(self, penalty: float) -> FloatArray:
        return np.append(_INTERCEPT_PENALTY, np.full(self.inputs.shape[1] - 1, penalty))

    def _basis(self, scores: FloatArray, penalty: float) -> FloatArray:
        """Directions in which the objective curves about evenly, so that few steps are needed."""
        means = self._evaluate(scores)[1]
        curvatures = self.weights * np.mean(means * (1 - means), axis=1)
        weighted = self.inputs * np.sqrt(curvatures)[:, None]
        factor = linalg.cholesky(weighted.T @ weighted + np.diag(self._penalties(penalty)))
        return np.asarray(linalg.solve_triangular(factor, np.eye(len(factor))))

    def _fit_numbers(self, start: Glm, penalty: float) -> Glm:
        design = np.hstack([self.inputs, self.offsets])
        penalties = np.append(self._penalties(penalty), min(penalty, _SLOPE_PENALTY))
        weighted = design.T * self.weights
        pull = weighted @ (self.targets - self.offsets)
        solution = np.asarray(np.linalg.solve(weighted @ design + np.diag(penalties), pull), float)
        return Glm(solution[:-1], float(solution[-1, 0]))

    def _fit_classes(self, start: Glm, penalty: float, basis: FloatArray) -> Glm:
        penalties, slope_penalty = self._penalties(penalty)[:, None], min(penalty, _SLOPE_PENALTY)
        squares = float(self.weights @ np.mean(self.offsets**2, axis=1))
        slope_step = (0.1 * squares + slope_penalty) ** -0.5

        def model(point: FloatArray) -> Glm:
            move = basis @ point[1:].reshape(start.coef.shape)
            return Glm(start.coef + move, start.slope + slope_step * float(point[0]))

        def objective(point: FloatArray) -> tuple[float, FloatArray]:
            glm = model(point)
            loss, means = self._evaluate(glm.scores(self.inputs, self.offsets))
            errors = self.weights[:, None] * (means - self.targets)
            pulls, pull = penalties * glm.coef, slope_penalty * glm.slope
            gradient = basis.T @ (self.inputs.T @ errors + pulls)
            loss += (np.vdot(pulls, glm.coef) + pull * glm.slope) / 2
            return loss, np.append(slope_step * (np.vdot(errors, self.offsets) + pull), gradient)

        origin = np.zeros(start.coef.size + 1)
        return model(minimize(objective, origin, jac=True, method="L-BFGS-B", options=_OPTIONS).x)
