"""Equation 8 through CVXPY and Clarabel, in its dual form, which Clarabel solves faster."""

from typing import Any

import cvxpy
import numpy as np

from bench import checks
from bench.problems import ALPHA, Risk
from bench.trial import Answer, Trial, expect

cp: Any = cvxpy  # its star imports hide its names from type checkers


def risk(task: Risk, n_threads: int) -> Trial:
    n = len(task.losses)
    costs = task.lipschitz * checks.euclidean(task.points)

    def run() -> Any:
        w = cp.Variable(n, nonneg=True)
        bounds = [cp.sum(w) <= n, cp.norm(w) <= np.sqrt(n) / ALPHA]
        smoothness = w[:, None] - w[None, :] <= costs
        problem = cp.Problem(cp.Maximize(task.losses @ w / n), [*bounds, smoothness])
        problem.solve(solver=cp.CLARABEL, max_threads=n_threads)
        return problem

    def review(problem: Any) -> Answer:
        expect(problem.status == cp.OPTIMAL, f"the status is {problem.status}")
        inside = problem.solver_stats.solve_time
        return Answer(f"optimal; {inside:.3g} s inside Clarabel", problem.value)

    return Trial(run, review)
