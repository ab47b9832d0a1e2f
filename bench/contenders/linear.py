"""Equation 8 through OR-Tools. Where the norm bound is slack, it is a linear programme."""

from typing import Any

import numpy as np
from ortools.linear_solver.python import model_builder_helper as lp
from scipy import sparse

from bench import checks
from bench.problems import ALPHA, Risk
from bench.trial import Answer, Trial, expect


def risk(task: Risk, n_threads: int, *, solver: str) -> Trial:
    """Both solvers run the simplex method, which has no use for a second thread."""
    n = len(task.losses)
    costs = task.lipschitz * checks.euclidean(task.points)

    def run() -> Any:
        i, j = np.nonzero(~np.eye(n, dtype=bool))
        identity = sparse.identity(n, format="csr")
        left = sparse.vstack([identity[i] - identity[j], np.ones((1, n))], format="csr")
        right = np.append(costs[i, j], n)
        model: Any = lp.ModelBuilderHelper()
        model.fill_model_from_sparse_data(
            np.zeros(n), np.full(n, np.inf), -task.losses, np.full(len(right), -np.inf), right, left
        )
        solution = lp.ModelSolverHelper(solver)
        solution.solve(model)
        return solution

    def review(solution: Any) -> Answer:
        expect(solution.status() == lp.SolveStatus.OPTIMAL, f"the status is {solution.status()}")
        weights = solution.variable_values()
        expect(np.mean(weights**2) <= 1 / ALPHA**2, "the norm bound is not slack")
        return Answer("optimal, with the norm bound slack", float(np.mean(weights * task.losses)))

    return Trial(run, review)
