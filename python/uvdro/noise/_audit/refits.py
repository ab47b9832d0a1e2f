"""Refitting an estimator on some rows with added noise, and scoring it on the others."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from uvdro._held_out.estimators import estimator_outputs, fit_estimator, seeded
from uvdro._inputs import Rows, is_pandas, take_rows
from uvdro._utils.typing import BoolArray, FloatArray, IndexArray
from uvdro._utils.validation import as_finite, as_vector
from uvdro.noise._estimation.noisy_sample import NoisySample
from uvdro.noise._theory.least_squares import covariance_root

LEVELS = np.array([0.0, 0.5, 1.0, 2.0])  # added noise, in multiples of the stated covariance
_ROWS_TO_WHITEN = 4  # for each noisy feature
_PROBED_ROWS = 300


@dataclass(frozen=True, eq=False)
class Refitter:
    """An estimator and its data."""

    estimator: Any
    rows: Rows
    yes: int | None  # a classifier's, as a place in `rows.classes`

    def fitter(self, train: IndexArray, seed: int) -> Callable[[Any], Any]:
        """A function that fits the rows `train`, given any noise to add to some columns."""
        rows, estimator = self.rows.take(train), seeded(self.estimator, np.random.default_rng(seed))
        return lambda added: fit_estimator(estimator, replace(rows, X=shifted(rows.X, added)))

    def predict(self, model: Any, X: Any) -> FloatArray:
        """A number, or the chance of a yes."""
        outputs = estimator_outputs(model, X, self.rows.classes)
        return as_vector(outputs if self.yes is None else outputs[:, self.yes], "The prediction")

    def decide(self, model: Any, X: Any) -> FloatArray:
        """A classifier's own decisions, which need not be the likelier class."""
        if (classes := self.rows.classes) is None:
            return np.zeros(X.shape[0])
        return np.asarray(np.ravel(model.predict(take_rows(X))) == classes[self.yes], float)

    def find_codes(self, model: Any, x: FloatArray) -> list[int]:
        """The columns of numbers `x` that the model reads as categories.

        To an encoder, a code moved by a hair either way is one and the same unknown category.
        """
        rows = np.arange(0, len(x), 1 + len(x) // _PROBED_ROWS)
        X, found = take_rows(self.rows.X, rows), []
        usual = self.predict(model, X)
        for j in (j for j, column in enumerate(x.T) if 2 < len(np.unique(column)) < len(x) / 2):
            hair = np.full(len(rows), 1e-4 * x[:, j].std())
            try:
                with warnings.catch_warnings(action="ignore"):
                    up, down = (self.predict(model, shifted(X, {j: h})) for h in (hair, -hair))
            except Exception:  # each library refuses an unknown category in its own way
                found.append(j)
                continue
            if np.mean((up == down) & (np.abs(up - usual) > 1e-3 * usual.std())) > 0.1:
                found.append(j)
        return found


def shifted(X: Any, added: Mapping[int, FloatArray] | None) -> Any:
    if not added:
        return X
    X = X.copy(deep=False) if is_pandas(X) else X.astype(np.result_type(X, np.float32))
    for j, values in added.items():
        if is_pandas(X):
            X.isetitem(j, as_finite(X.iloc[:, j], "X", allow_nan=True) + values)
        else:
            X[:, j] += values
    return X


def refit_losses(
    refitter: Refitter, sample: NoisySample, held: BoolArray, noise: FloatArray, seed: int
) -> tuple[FloatArray, FloatArray]:
    """The `held` rows' residuals and their squares as (settings, 2, rows), and their decisions.

    The settings are `LEVELS` of each group's `noise`, and then level 1 for each feature alone.
    They all scale one draw, and use it with both signs. That leaves the curve through them
    smooth, which matters more than its height, as extrapolating magnifies every wiggle.
    """
    train, test, noisy = map(np.flatnonzero, (~held, held, sample.noisy))
    X, y = take_rows(refitter.rows.X, test), sample.outcomes[test]
    (columns, loadings), fit = sample.spread(noisy), refitter.fitter(train, seed)

    def residuals(added: FloatArray) -> FloatArray:
        seen, unseen = (dict(zip(columns.tolist(), added[r].T, strict=True)) for r in (train, test))
        return y - refitter.predict(fit(seen), shifted(X, unseen))

    settings = [[y - refitter.predict(model := fit(None), X)] * 2]
    if len(noisy):
        white = _white_noise(sample, len(noisy), held, np.random.default_rng(seed))
        joint, alone = np.empty((2, *white.shape))
        for rows, covariance in zip(sample.members, noise[:, noisy[:, None], noisy], strict=True):
            joint[rows] = white[rows] @ covariance_root(covariance)
            alone[rows] = white[rows] * np.sqrt(np.diagonal(covariance))
        draws = (np.sqrt(level) * joint @ loadings for level in LEVELS[1:])
        settings += [[residuals(added), residuals(-added)] for added in draws]
        if sample.source and len(noisy) > 1:
            settings += [[residuals(a), residuals(-a)] for a in map(np.outer, alone.T, loadings)]
    losses = np.stack([np.mean(settings, axis=1), np.mean(np.square(settings), axis=1)], axis=1)
    return losses, refitter.decide(model, X)


def _white_noise(
    sample: NoisySample, width: int, held: BoolArray, rng: np.random.Generator
) -> FloatArray:
    """Draw noise whose covariance is exactly the identity, in each group and on each side."""
    white = rng.standard_normal((len(held), width))
    for rows in (rows[held[rows] == side] for rows in sample.members for side in (True, False)):
        weights = sample.weights[rows]
        if weights.sum() > _ROWS_TO_WHITEN * width * weights.max(initial=0):
            second = (white[rows].T * weights) @ white[rows] / weights.sum()
            white[rows] = np.linalg.solve(np.linalg.cholesky(second), white[rows].T).T
    return white
