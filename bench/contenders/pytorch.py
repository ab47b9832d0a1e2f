"""Dense AdaGrad on equation 8 in float32 PyTorch, as the paper trains, and `torch.cdist`."""

import math
import statistics
import time
from itertools import pairwise

import torch
from torch import Tensor
from torch.nn import functional

from bench import checks
from bench.problems import ALPHA, Array, Fit, Risk
from bench.trial import Answer, Trial, expect

PAPER_STEPS = 3000
TIMED_STEPS = 50
LEARNING_RATE = 0.001


class AutogradPlan:
    """The plan B, trained the way the equation reads: autograd and the stock optimiser."""

    def __init__(self, costs: Tensor, learning_rate: float) -> None:
        self.costs = costs / len(costs)
        self.plan = torch.zeros_like(costs, requires_grad=True)
        self.optimizer = torch.optim.Adagrad([self.plan], lr=learning_rate)

    def step(self, losses: Tensor) -> float:
        """Return equation 8, send its gradient back through `losses`, and update the plan."""
        self.optimizer.zero_grad()
        residuals = losses - self.plan.sum(dim=1) + self.plan.sum(dim=0)
        objective = tail_risk(residuals) + torch.dot(self.costs.view(-1), self.plan.view(-1))
        torch.autograd.backward(objective)
        self.optimizer.step()
        with torch.no_grad():
            self.plan.clamp_(min=0)
        return objective.item()


class TunedPlan:
    """The same steps with B's gradient by hand, no n-by-n temporary and the fused optimiser."""

    def __init__(self, costs: Tensor, learning_rate: float) -> None:
        self.costs = costs / len(costs)
        self.plan = torch.zeros_like(costs)
        self.plan.grad = self.gradient = torch.empty_like(costs)
        self.optimizer = torch.optim.Adagrad([self.plan], lr=learning_rate, fused=True)

    def step(self, losses: Tensor) -> float:
        residuals = losses - self.plan.sum(dim=1) + self.plan.sum(dim=0)
        residuals.retain_grad()
        objective = tail_risk(residuals) + torch.dot(self.costs.view(-1), self.plan.view(-1))
        torch.autograd.backward(objective)
        slopes = residuals.grad
        assert slopes is not None
        torch.sub(self.costs, slopes[:, None], out=self.gradient).add_(slopes)
        self.optimizer.step()
        self.plan.clamp_(min=0)
        return objective.item()


def tail_risk(residuals: Tensor) -> Tensor:
    """Minimise sqrt(mean((r - eta)_+^2)) / alpha + eta over eta >= 0, by sorting."""
    with torch.no_grad():
        top = residuals.double().sort(descending=True).values
        count = torch.arange(1, len(top) + 1, dtype=torch.float64)
        mean = top.cumsum(0) / count
        variance = ((top**2).cumsum(0) / count - mean**2).clamp(min=0)
        spare = count / len(top) - ALPHA**2
        stationary = mean - ALPHA * (variance / spare).sqrt()
        # The first k whose stationary point leaves exactly the k largest residuals above it.
        below = torch.cat([top[1:], top.new_tensor([-math.inf])])
        eta = max(0.0, stationary[(spare > 0) & (stationary >= below)][0].item())
    excess = (residuals - eta).clamp(min=0)
    if eta > 0 and not excess.max() > 1e-6 * eta:
        return residuals.max()  # the root has no slope here, but the risk does
    norm: Tensor = torch.linalg.vector_norm(excess)
    return norm / (ALPHA * math.sqrt(len(top))) + eta


class DenseTrainer:
    """A linear model and the plan, trained together."""

    def __init__(self, task: Fit, *, tuned: bool, learning_rate: float = LEARNING_RATE) -> None:
        self.task = task
        self.X = torch.tensor(task.X, dtype=torch.float32)
        n_classes = int(task.y.max()) + 1 if task.classify else 0
        n_outputs = n_classes if n_classes > 2 else 1
        self.y = torch.tensor(task.y, dtype=torch.int64 if n_outputs > 1 else torch.float32)
        self.coef = torch.zeros(self.X.shape[1], n_outputs, requires_grad=True)
        self.intercept = torch.zeros(n_outputs, requires_grad=True)
        self.optimizer = torch.optim.Adagrad([self.coef, self.intercept], lr=learning_rate)
        self.plan = (TunedPlan if tuned else AutogradPlan)(self._costs(), learning_rate)

    def step(self) -> float:
        """Return the objective, then move the model and the plan."""
        self.optimizer.zero_grad()
        penalty = self.task.l2 / 2 * self.coef.square().sum()
        torch.autograd.backward(penalty)
        objective = self.plan.step(self._losses()) + penalty.item()
        self.optimizer.step()
        return objective

    def _losses(self) -> Tensor:
        scores = torch.addmm(self.intercept, self.X, self.coef)
        if not self.task.classify:
            return (scores[:, 0] - self.y).square()
        if scores.shape[1] > 1:
            return functional.cross_entropy(scores, self.y, reduction="none")
        return functional.binary_cross_entropy_with_logits(scores[:, 0], self.y, reduction="none")

    def _costs(self) -> Tensor:
        c = torch.tensor(self.task.annotations, dtype=torch.float32)
        if self.task.metric == "cosine":
            c = functional.normalize(c)
            between_annotations = (1 - c @ c.T).clamp_(min=0)
        else:
            between_annotations = (c[:, None] != c).float()
        costs = torch.cdist(self.X, self.X)
        costs *= self.task.feature_weight / costs.mean()
        costs.add_(between_annotations, alpha=1 / between_annotations.mean().item())
        return costs.mul_(self.task.lipschitz)


def fit(task: Fit, n_threads: int, *, tuned: bool = False) -> Trial:
    """Time the set-up and `TIMED_STEPS` steps, and extrapolate to `PAPER_STEPS`."""
    torch.set_num_threads(n_threads)

    def run() -> tuple[float, float, float]:
        start = time.perf_counter()
        trainer = DenseTrainer(task, tuned=tuned)
        first = trainer.step()  # allocates, so it is counted once
        ends = [time.perf_counter()]
        for _ in range(TIMED_STEPS):
            last = trainer.step()
            ends.append(time.perf_counter())
        # The median, so that one stall is not multiplied by sixty.
        per_step = statistics.median(end - begin for begin, end in pairwise(ends))
        return ends[0] - start + (PAPER_STEPS - 1) * per_step, first, last

    def review(result: tuple[float, float, float]) -> Answer:
        _, first, last = result
        expect(math.isfinite(last), f"the objective went from {first} to {last}")
        return Answer(f"objective {last:.5g} after {TIMED_STEPS + 1} steps", last)

    return Trial(run, review, seconds=lambda result: float(result[0]))


def adagrad_step(task: Risk, n_threads: int, *, tuned: bool = False) -> Trial:
    """One step on the plan alone, at fixed losses."""
    torch.set_num_threads(n_threads)
    costs = torch.tensor(task.lipschitz * checks.euclidean(task.points), dtype=torch.float32)
    losses = torch.tensor(task.losses, dtype=torch.float32, requires_grad=True)

    def start() -> AutogradPlan | TunedPlan:
        return (TunedPlan if tuned else AutogradPlan)(costs, checks.STEP_LEARNING_RATE)

    def review(_: object) -> Answer:
        fresh = start()
        for _ in range(checks.CHECKED_STEPS):
            fresh.step(losses)
        return checks.review_plan(task, fresh.plan.detach().numpy())

    plan = start()
    return Trial(lambda: plan.step(losses), review)


def memory_traffic(task: Risk, n_threads: int) -> Trial:
    """Only the traffic of a fused step: three n-by-n arrays read, and two of them written."""
    torch.set_num_threads(n_threads)
    n = len(task.losses)
    costs, plan, squares = (torch.ones(n, n) for _ in range(3))
    return Trial(
        lambda: (plan.add_(costs), squares.neg_()),
        lambda _: Answer(f"moves {5 * costs.nbytes / 1e6:.3g} MB"),
    )


def cdist(points: Array, n_threads: int) -> Trial:
    torch.set_num_threads(n_threads)
    x = torch.from_numpy(points)
    return Trial(
        lambda: torch.cdist(x, x), lambda result: checks.review_distances(points, result.numpy())
    )
