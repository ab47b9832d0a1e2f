"""Seeded inputs. Every contender rebuilds them in its own process and gets the same numbers."""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from bench.trial import UnavailableError
from uvdro import datasets

Array: TypeAlias = NDArray[Any]

ALPHA = 0.2
LIPSCHITZ = 3.0
FEATURE_WEIGHT = 0.03


@dataclass(frozen=True, slots=True, eq=False)
class Risk:
    """One evaluation of equation 8 over Euclidean distances between `points`."""

    points: Array
    losses: Array
    lipschitz: float


@dataclass(frozen=True, slots=True, eq=False)
class Fit:
    """Training on normalised distances. The defaults here are the estimators' own."""

    X: Array
    y: Array
    annotations: Array
    metric: str  # "categorical" or "cosine"
    classify: bool
    lipschitz: float = LIPSCHITZ
    feature_weight: float = FEATURE_WEIGHT

    @property
    def l2(self) -> float:
        return 0.01 if self.classify else 0.0


def points(n: int, d: int) -> Array:
    return np.random.default_rng(0).normal(size=(n, d))


def risk(n: int, d: int, *, lipschitz: float = 1.0) -> Risk:
    """Gaussian points, with losses that are part trend and part noise."""
    x = points(n, d)
    noise = np.random.default_rng(1).normal(size=n)
    return Risk(x, (0.5 * x[:, 0] + noise) ** 2, lipschitz)


def medical(n: int) -> Fit:
    X, y, c = datasets.make_medical(n, q=0.05, random_state=0)
    return Fit(X, y, c, "categorical", classify=False)


def police(n: int) -> Fit:
    stops = datasets.load_police_stops(data_home=_data_home())
    split = datasets.make_location_shift(
        stops.data, stops.target, stops.borough, n_samples=n, random_state=0
    )
    return Fit(split.X_train, split.y_train, split.c_train, "categorical", classify=True)


def mnist(n: int) -> Fit:
    images, labels = datasets.load_mnist(data_home=_data_home())
    X, y, c = datasets.make_confounded_digits(images, labels, n_samples=n, random_state=0)
    return Fit(X, y, c == "rotated", "categorical", classify=True)


def digits(n: int) -> Fit:
    """Stands in for `mnist` in quick mode, which reads no files."""
    X, y, c = datasets.make_confounded_digits(n_samples=n, random_state=0)
    return Fit(X, y, c == "rotated", "categorical", classify=True)


def flags(n: int) -> Fit:
    """Stands in for `police` in quick mode."""
    task = categories(n, d=27, n_categories=5)
    return replace(task, X=(task.X > 0.8).astype(float), feature_weight=FEATURE_WEIGHT)


def categories(n: int, *, d: int = 20, n_categories: int = 50) -> Fit:
    """Two classes. In a fifth of the categories the first feature, a strong cue, is reversed."""
    rng = np.random.default_rng(0)
    c, y = rng.integers(n_categories, size=n), rng.integers(2, size=n)
    X = rng.normal(size=(n, d)) + (2 * y[:, None] - 1) / np.sqrt(d)
    X[:, 0] += np.where(c < n_categories / 5, -1, 1) * (2 * y - 1)
    return Fit(X, y, c, "categorical", classify=True, feature_weight=0.0)


def yes_no(n: int) -> Fit:
    """The task of `categories`, with only a flag for the rows whose cue is reversed."""
    task = categories(n, n_categories=5)
    return replace(task, annotations=task.annotations == 0, feature_weight=FEATURE_WEIGHT)


def embeddings(n: int, *, d: int = 20) -> Fit:
    """The task of `categories`, with each category seen only through a noisy 16-wide vector."""
    task = categories(n, d=d, n_categories=10)
    rng = np.random.default_rng(1)
    vectors = rng.normal(size=(10, 16))[task.annotations] + 0.5 * rng.normal(size=(n, 16))
    return Fit(task.X, task.y, vectors, "cosine", classify=True)


def hard_risk(n: int, shape: str) -> Risk:
    d = {"1d": 1, "2d": 2}.get(shape, 20)
    mean_distance = float(np.linalg.norm(np.diff(points(10_000, d), axis=0), axis=1).mean())
    task = risk(n, d, lipschitz=_lipschitz(shape) / mean_distance)
    if shape == "duplicates":
        return replace(task, points=task.points[_repeated_rows(n)])
    if shape == "binary":
        return replace(task, losses=(task.losses > 2).astype(float))
    return task


def hard_fit(n: int, shape: str) -> Fit:
    if shape in ("1d", "2d"):
        # Categorical annotations, so that the rows really do lie on lines or in planes.
        task = categories(n, d=int(shape[0]), n_categories=5)
        return replace(task, feature_weight=FEATURE_WEIGHT)
    task = replace(embeddings(n), lipschitz=_lipschitz(shape))
    if shape == "duplicates":
        rows = _repeated_rows(n)
        y = task.y[rows] ^ (np.random.default_rng(3).random(n) < 0.1)
        return replace(task, X=task.X[rows], y=y, annotations=task.annotations[rows])
    if shape == "binary":
        # An exact linear law that a fifth of the rows miss by 1: losses near 0 or 1 at the optimum.
        misses = np.random.default_rng(3).choice([-1, 0, 1], n, p=[0.1, 0.8, 0.1])
        return replace(task, y=task.X.mean(axis=1) + misses, classify=False)
    return task


def _lipschitz(shape: str) -> float:
    return LIPSCHITZ * {"small-l": 1e-3, "large-l": 1e3}.get(shape, 1.0)


def _repeated_rows(n: int) -> Array:
    return np.random.default_rng(2).integers(max(2, n // 20), size=n)


def _data_home() -> str:
    if folder := os.environ.get("UVDRO_DATA"):
        return folder
    raise UnavailableError("set UVDRO_DATA to a folder of the data sets (docs/datasets.md)")


BY_NAME: dict[str, Callable[..., Any]] = {
    build.__name__: build
    for build in (
        *(points, risk, hard_risk),
        *(medical, police, mnist, digits, flags, categories, yes_no, embeddings, hard_fit),
    )
}
