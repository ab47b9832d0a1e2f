"""Train small networks in minibatches on 8-by-8 digits, a tenth of them rotated.

"accuracy" tunes every method on validation rows, and reports it on test images and seeds that the
tuning never saw. "overhead" measures what the streaming loss adds to a step of a small CNN.
"""

import argparse
import math
import time
from functools import cached_property, partial
from itertools import product
from typing import NamedTuple

import numpy as np
import torch
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from torch import nn

import uvdro
from uvdro._results.formatting import format_table
from uvdro.datasets import make_confounded_digits, simulate_notes
from uvdro.torch import StreamingUVDROLoss, UVDROLoss

BATCH_SIZE = 64
NETWORKS = {
    "mlp": lambda: nn.Sequential(nn.Flatten(), nn.Linear(64, 32), nn.ReLU(), nn.Linear(32, 10)),
    "cnn": lambda: nn.Sequential(
        nn.Conv2d(1, 16, 3, padding=1),
        nn.ReLU(),
        nn.Conv2d(16, 32, 3, padding=1, stride=2),
        nn.ReLU(),
        nn.Flatten(),
        nn.Linear(512, 10),
    ),
}


class Digits:
    """One draw of the task. The test images are the same in all, and no validation draw has any."""

    def __init__(self, seed, *, validation):
        X, y = load_digits(return_X_y=True)
        X, X_held, y, y_held = train_test_split(X / 16, y, test_size=0.3, random_state=0)
        if validation:
            X, X_held, y, y_held = train_test_split(X, y, test_size=0.25, random_state=seed)
        self.seed = seed
        self.X, self.y, self.turn = make_confounded_digits(X, y, rotated=0.1, random_state=seed)
        self.groups = torch.tensor(self.turn == "rotated").long()
        self.images, self.held_images = (
            torch.tensor(pixels).float().view(-1, 1, 8, 8) for pixels in (self.X, X_held)
        )
        self.labels, self.held_labels = torch.tensor(self.y), torch.tensor(y_held)

    @cached_property
    def notes(self):
        return simulate_notes(self.turn, random_state=self.seed)

    @cached_property
    def note_distances(self):
        return uvdro.EncodedAnnotations(self.notes).distances()

    @cached_property
    def memberships(self):
        model = uvdro.ShiftRobustClassifier(random_state=self.seed)
        return model.fit(self.X, self.y, annotations=self.notes).memberships_


# A method gives a function that reduces (losses, rows), and one that draws an epoch's rows.


def plain(task):
    return (lambda losses, rows: losses.mean()), partial(torch.randperm, len(task.y))


def balanced_sampling(task):
    """Fill half of an epoch from each group, repeating its rows evenly, as our sampler does."""
    members, half = [torch.where(task.groups == g)[0] for g in (0, 1)], math.ceil(len(task.y) / 2)

    def draw():
        parts = [
            rows[torch.randperm(len(rows))][torch.arange(half) % len(rows)] for rows in members
        ]
        return torch.cat(parts)[torch.randperm(2 * half)]

    return plain(task)[0], draw


def group_dro(task, step_size=0.01, adjustment=0):
    """Sagawa, Koh, Hashimoto and Liang (2020), with balanced batches and their group adjustment."""
    logits, bonus = torch.zeros(2), adjustment / task.groups.bincount().sqrt()

    def reduce(losses, rows):
        members = nn.functional.one_hot(task.groups[rows], 2).float()
        means = losses @ members / members.sum(0).clamp(min=1)
        logits.add_(means.detach() + bonus, alpha=step_size)
        return logits.softmax(0) @ means

    return reduce, balanced_sampling(task)[1]


def each_batch_alone(task):
    distances = uvdro.EncodedAnnotations(task.turn, annotation_metric="categorical").distances()
    return UVDROLoss(distances, alpha=0.2, lipschitz=3, tol=1e-3), plain(task)[1]


def streaming(**options):
    loss = StreamingUVDROLoss(**options)
    return loss, lambda: torch.tensor(list(loss.sampler()))


METHODS = {
    "plain": plain,
    "balanced": balanced_sampling,
    "group-dro": group_dro,
    "group-dro-adjusted": partial(group_dro, adjustment=2),
    "batch-risk": each_batch_alone,
    "groups": lambda task: streaming(groups=task.groups),
    "groups-no-sampler": lambda task: (StreamingUVDROLoss(groups=task.groups), plain(task)[1]),
    "groups-no-optimism": lambda task: streaming(groups=task.groups, optimism=0),
    "notes-memberships": lambda task: streaming(memberships=task.memberships),
    "notes-distances": lambda task: streaming(distances=task.note_distances, lipschitz=3),
}
OWN_GRIDS = {  # the streaming loss keeps its defaults
    "group-dro": {"step_size": [0.001, 0.01, 0.1]},
    "group-dro-adjusted": {"step_size": [0.001, 0.01, 0.1], "adjustment": [1, 2, 5]},
}
ADAM_GRID = {"lr": [0.01, 0.03, 0.1], "weight_decay": [0.0003, 0.001, 0.003]}
TIMED = ["plain", "groups", "notes-memberships", "notes-distances"]


class Training:
    def __init__(self, task, network, method, adam, own):
        self.task, (self.reduce, self.draw) = task, METHODS[method](task, **own)
        torch.manual_seed(task.seed)
        self.network = NETWORKS[network]()
        self.optimizer = torch.optim.Adam(self.network.parameters(), fused=True, **adam)

    def run_epoch(self):
        for rows in self.draw().split(BATCH_SIZE):
            self.optimizer.zero_grad()
            scores = self.network(self.task.images[rows])
            losses = nn.functional.cross_entropy(scores, self.task.labels[rows], reduction="none")
            self.reduce(losses, rows).backward()
            self.optimizer.step()

    def accuracies_after(self, n_epochs):
        """Train, and score the held-out images both rotated and upright, in percent."""
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(self.optimizer, n_epochs)
        for _ in range(n_epochs):
            self.run_epoch()
            schedule.step()
        upright, labels = self.task.held_images, self.task.held_labels
        return [
            100 * (self.network(images).argmax(1) == labels).float().mean().item()
            for images in (upright.flip(2, 3), upright)
        ]


class Plan(NamedTuple):
    network: str
    n_epochs: int
    n_values: int | None  # of each grid, or all

    def score(self, tasks, method, adam, own):
        runs = (Training(task, self.network, method, adam, own) for task in tasks)
        return np.array([run.accuracies_after(self.n_epochs) for run in runs])

    def settings(self, grid):
        choices = product(*(values[: self.n_values] for values in grid.values()))
        return [dict(zip(grid, choice, strict=True)) for choice in choices]

    def tune(self, tasks, method):
        """Choose Adam's settings and then the method's own, by the worse group's accuracy."""

        def merit(adam, own):
            return self.score(tasks, method, adam, own).min(axis=1).mean()

        adam = max(self.settings(ADAM_GRID), key=lambda adam: merit(adam, {}))
        if method not in OWN_GRIDS:
            return adam, {}
        return adam, max(self.settings(OWN_GRIDS[method]), key=partial(merit, adam))


def accuracy(options):
    plan = Plan(options.network, *((1, 1) if options.quick else (options.epochs, None)))
    tuning_seeds, seeds = ([100], [0]) if options.quick else (range(100, 103), range(5))
    validation = [Digits(seed, validation=True) for seed in tuning_seeds]
    test = [Digits(seed, validation=False) for seed in seeds]
    table = [["method", "rotated", "upright", "rotated, by seed", "settings"]]
    for method in options.methods or METHODS:
        adam, own = plan.tune(validation, method)
        rotated, upright = plan.score(test, method, adam, own).T
        by_seed = " ".join(f"{value:.1f}" for value in rotated)
        settings = " ".join(f"{name}={value}" for name, value in (adam | own).items())
        table.append(
            [method, f"{rotated.mean():.1f}%", f"{upright.mean():.1f}%", by_seed, settings]
        )
    print(format_table(table, words=(0, 3, 4)))


def overhead(options):
    """Alternate epochs between the methods. Sampling and the proximal steps are counted."""
    task, methods = Digits(0, validation=False), options.methods or TIMED
    runs = {name: Training(task, "cnn", name, {"lr": 0.01}, {}) for name in ["plain", *methods]}
    seconds = dict.fromkeys(runs, 0.0)
    n_epochs = 1 if options.quick else options.epochs
    for run in runs.values():
        run.run_epoch()  # the first includes one-off set-up
    for _, (name, run) in product(range(n_epochs), runs.items()):
        start = time.process_time()
        run.run_epoch()
        seconds[name] += time.process_time() - start
    n_steps = n_epochs * math.ceil(len(task.y) / BATCH_SIZE)
    rows = [
        [name, f"{1000 * total / n_steps:.2f}", f"{total / seconds['plain'] - 1:+.1%}"]
        for name, total in seconds.items()
    ]
    print(format_table([["method", "CPU ms a step", "overhead"], *rows]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=["accuracy", "overhead"])
    parser.add_argument("--network", choices=NETWORKS, default="mlp", help="for accuracy")
    parser.add_argument("--methods", nargs="+", choices=METHODS)
    parser.add_argument("--epochs", type=int, default=30)
    parser.add_argument("--quick", action="store_true", help="one epoch, one seed, no tuning")
    options = parser.parse_args()
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)  # else weight decay slows some runs down
    {"accuracy": accuracy, "overhead": overhead}[options.measure](options)


if __name__ == "__main__":
    main()
