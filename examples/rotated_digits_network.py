"""Train one small network twice on digits, a tenth of them rotated, and test on rotated digits.

The twins share their data, initial weights and optimiser. One takes the mean of its losses (ERM).
The other takes their robust risk, and is told which training images were rotated: exactly, or with
--notes by simulated notes, a tenth of which are wrong. Neither is told anything at test time.

    python examples/rotated_digits_network.py
"""

import argparse
import copy
from collections.abc import Callable

import numpy as np
import torch
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from torch import Tensor, nn

from uvdro import EncodedAnnotations
from uvdro.datasets import make_confounded_digits, simulate_notes
from uvdro.torch import UVDROLoss


def train(
    network: nn.Module,
    X: Tensor,
    y: Tensor,
    reduce: Callable[[Tensor], Tensor],
    *,
    steps: int,
    weight_decay: float,
) -> None:
    optimizer = torch.optim.Adam(network.parameters(), lr=0.01, weight_decay=weight_decay)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)
    for _ in range(steps):
        optimizer.zero_grad()
        losses = nn.functional.cross_entropy(network(X), y, reduction="none")
        torch.autograd.backward(reduce(losses))
        optimizer.step()
        schedule.step()


def compare(seed: int, *, use_notes: bool, steps: int, weight_decay: float) -> list[float]:
    """Return ERM's accuracy on rotated and on upright test digits, and then UV-DRO's."""
    images, labels = load_digits(return_X_y=True)
    X, X_test, y, y_test = train_test_split(images / 16, labels, test_size=0.3, random_state=seed)
    X, y, transformation = make_confounded_digits(X, y, rotated=0.1, random_state=seed)
    if use_notes:
        annotations = EncodedAnnotations(simulate_notes(transformation, random_state=seed))
    else:
        annotations = EncodedAnnotations(transformation, annotation_metric="categorical")
    robust_risk = UVDROLoss(annotations.distances(), alpha=0.2, lipschitz=3, tol=1e-3)

    torch.manual_seed(seed)
    initial = nn.Sequential(nn.Linear(64, 32), nn.ReLU(), nn.Linear(32, 10))
    inputs, targets = torch.tensor(X, dtype=torch.float32), torch.tensor(y)
    upright = torch.tensor(X_test, dtype=torch.float32)
    rotated = upright.flip(1)  # reversing the pixels turns an image by 180 degrees

    accuracies = []
    for reduce in (torch.mean, robust_risk):
        network = copy.deepcopy(initial)
        train(network, inputs, targets, reduce, steps=steps, weight_decay=weight_decay)
        for test in (rotated, upright):
            accuracies.append(float(np.mean(network(test).argmax(dim=1).numpy() == y_test)))
    return accuracies


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--notes", action="store_true", help="annotate with simulated notes")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--steps", type=int, default=300)
    parser.add_argument("--weight-decay", type=float, default=0.001)
    options = parser.parse_args()
    if options.seeds < 1 or options.steps < 1 or options.weight_decay < 0:
        parser.error("--seeds and --steps must be at least 1, and --weight-decay at least 0")
    torch.set_num_threads(1)  # the network is too small to share out

    print("seed   ERM rotated   ERM upright   UV-DRO rotated   UV-DRO upright")
    row = "{:>4} {:13.1%} {:13.1%} {:16.1%} {:16.1%}".format
    results = []
    for seed in range(options.seeds):
        results.append(
            compare(
                seed,
                use_notes=options.notes,
                steps=options.steps,
                weight_decay=options.weight_decay,
            )
        )
        print(row(seed, *results[-1]), flush=True)
    print(row("mean", *np.mean(results, axis=0)))


if __name__ == "__main__":
    main()
