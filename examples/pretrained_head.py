"""Train a head on frozen DINOv2 features, plainly and with the streaming loss.

A tenth of the training digits are upside down, and the loss is told which, in training only.
It needs the torch and embeddings extras, and downloads facebook/dinov2-small (88 MB) once.

    python examples/pretrained_head.py
"""

import argparse

import numpy as np
import torch
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler
from torch import Tensor, nn
from torch.utils.data import DataLoader, TensorDataset
from transformers import AutoModel

from uvdro.datasets import make_confounded_digits
from uvdro.torch import StreamingUVDROLoss


@torch.no_grad()
def embed(backbone: nn.Module, pixels: np.ndarray, side: int) -> np.ndarray:
    images = torch.tensor(2 * pixels - 1, dtype=torch.float32).view(-1, 1, 8, 8)
    images = nn.functional.interpolate(images, side, mode="bicubic").expand(-1, 3, -1, -1)
    return torch.cat([backbone(batch).pooler_output for batch in images.split(64)]).numpy()


def train_head(
    features: Tensor, labels: Tensor, robust: StreamingUVDROLoss | None, weight_decay: float
) -> nn.Module:
    torch.manual_seed(0)
    head, n_epochs = nn.Linear(features.shape[1], 10), 30
    optimizer = torch.optim.Adam(head.parameters(), lr=0.003, weight_decay=weight_decay)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, n_epochs)
    dataset = TensorDataset(features, labels, torch.arange(len(labels)))
    if robust is None:
        loader = DataLoader(dataset, batch_size=64, shuffle=True)
    else:
        loader = DataLoader(dataset, batch_size=64, sampler=robust.sampler())

    for _ in range(n_epochs):
        for inputs, targets, rows in loader:
            optimizer.zero_grad()
            losses = nn.functional.cross_entropy(head(inputs), targets, reduction="none")
            (losses.mean() if robust is None else robust(losses, rows)).backward()
            optimizer.step()
        schedule.step()
    return head


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--weight-decay", type=float, nargs="+", default=[0.001, 0.01, 0.1])
    parser.add_argument("--quick", action="store_true", help="a trial run on a few images")
    options = parser.parse_args()
    n_train, n_test, side = (200, 50, 28) if options.quick else (1257, 540, 56)

    pixels, labels = load_digits(return_X_y=True)
    X, X_test, y, y_test = train_test_split(
        pixels / 16, labels, train_size=n_train, test_size=n_test, random_state=0
    )
    X, y, turn = make_confounded_digits(X, y, rotated=0.1, random_state=0)

    backbone, scaler = AutoModel.from_pretrained("facebook/dinov2-small"), StandardScaler()
    features = scaler.fit_transform(embed(backbone, X, side))
    # Reversing the pixels turns an image by 180 degrees.
    tests = [scaler.transform(embed(backbone, test, side)) for test in (X_test[:, ::-1], X_test)]

    print("weight decay   loss        rotated   upright")
    for weight_decay in options.weight_decay:
        robust = StreamingUVDROLoss(groups=turn)
        for name, loss in (("mean", None), ("streaming", robust)):
            head = train_head(torch.tensor(features), torch.tensor(y), loss, weight_decay)
            rotated, upright = (
                np.mean(head(torch.tensor(test)).argmax(dim=1).numpy() == y_test) for test in tests
            )
            print(f"{weight_decay:12}   {name:9} {rotated:9.1%} {upright:9.1%}")


if __name__ == "__main__":
    main()
