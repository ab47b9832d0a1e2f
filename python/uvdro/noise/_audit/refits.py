"""Refitting an estimator on some rows with added noise, and scoring it on the others."""

from collections.abc import Hashable, Mapping, Sized
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.base import clone, is_classifier
from sklearn.utils.validation import has_fit_parameter

from uvdro._inputs.frames import is_pandas
from uvdro._losses import predict
from uvdro._utils.pipelines import last_step
from uvdro._utils.typing import BoolArray, FloatArray, IndexArray
from uvdro.noise._inputs import Groups, as_floats, as_vector, column_names, take
from uvdro.noise._theory.least_squares import covariance_root

LEVELS = np.array([0.0, 0.5, 1.0, 2.0])  # added noise, in multiples of the stated covariance
_ROWS_TO_WHITEN = 4  # for each noisy feature


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Refitter:
    """An estimator, its data, and the columns that take noise."""

    estimator: Any
    X: Any
    y: Any  # as the estimator takes it
    outcomes: FloatArray  # y, or 1 where it is `pos_label`
    pos_label: Hashable | None
    fit_params: Mapping[str, Any]
    groups: Groups
    columns: IndexArray
    loadings: FloatArray  # (noisy features, columns): a dependent column shares their noise
    by_feature: bool

    def losses(self, held: BoolArray, noise: FloatArray, seed: int) -> FloatArray:
        """Return the residuals and their squares on the `held` rows, as (settings, 2, rows).

        The settings are `LEVELS` of each group's `noise`, and then level 1 for each feature alone.
        They all scale one draw, and use it with both signs. That leaves the curve through them
        smooth, which matters more than its height, as extrapolating magnifies every wiggle.
        """
        train, test = np.flatnonzero(~held), np.flatnonzero(held)
        model = _seeded(self.estimator, seed)
        y, fit_params = take(self.y, train), take_aligned(self.fit_params, train, len(held))

        def powers(*additions: FloatArray | None) -> FloatArray:
            found = []
            for X in map(self._with_noise, additions):
                fitted = clone(model).fit(take(X, train), y, **fit_params)
                found.append(self.outcomes[test] - self._predict(fitted, take(X, test)))
            return np.array([np.mean(found, axis=0), np.mean(np.square(found), axis=0)])

        settings = [powers(None)]
        if len(self.columns):
            white = self._white_noise(held, np.random.default_rng(seed))
            joint, alone = np.empty((2, *white.shape))
            for rows, covariance in zip(self.groups.rows, noise, strict=True):
                joint[rows] = white[rows] @ covariance_root(covariance)
                alone[rows] = white[rows] * np.sqrt(np.diagonal(covariance))
            for level in LEVELS[1:]:
                added = np.sqrt(level) * joint @ self.loadings
                settings.append(powers(added, -added))
            for added in map(np.outer, alone.T, self.loadings) if self.by_feature else ():
                settings.append(powers(added, -added))
        return np.array(settings)

    def _white_noise(self, held: BoolArray, rng: np.random.Generator) -> FloatArray:
        """Draw noise whose covariance is exactly the identity, in each group and on each side."""
        white = rng.standard_normal((len(held), len(self.loadings)))
        for rows in self.groups.rows:
            for cell in (rows[held[rows]], rows[~held[rows]]):
                weights = self.groups.weights[cell]
                if weights.sum() > _ROWS_TO_WHITEN * white.shape[1] * weights.max(initial=0):
                    second = (white[cell].T * weights) @ white[cell] / weights.sum()
                    white[cell] = np.linalg.solve(np.linalg.cholesky(second), white[cell].T).T
        return white

    def _with_noise(self, added: FloatArray | None) -> Any:
        if added is None:
            return self.X
        if not is_pandas(self.X):
            noisy = self.X.astype(np.result_type(self.X, np.float32))
            noisy[:, self.columns] += added
            return noisy
        frame = self.X.copy(deep=False)
        for j, values in zip(self.columns.tolist(), added.T, strict=True):
            frame.isetitem(j, as_floats(self.X.iloc[:, j], "X", allow_nan=True) + values)
        return frame

    def _predict(self, fitted: Any, X: Any) -> FloatArray:
        if not is_classifier(self.estimator):
            return as_vector(predict(fitted, X), "The estimator's prediction")
        chances = fitted.predict_proba(X)[:, list(fitted.classes_).index(self.pos_label)]
        return as_vector(chances, "The estimator's predicted chance")


def _seeded(estimator: Any, seed: int) -> Any:
    """Fix the seeds that were left open, so that only the noise differs between refits."""
    parameters = estimator.get_params().items()
    open_seeds = [k for k, v in parameters if k.split("__")[-1] == "random_state" and v is None]
    return clone(estimator).set_params(**dict.fromkeys(open_seeds, seed))


def take_aligned(value: Any, rows: IndexArray, n_rows: int) -> Any:
    """Return `rows` of a fit argument that has an entry for each row, and any other as it is."""
    if isinstance(value, Mapping):
        return {name: take_aligned(entry, rows, n_rows) for name, entry in value.items()}
    shape = getattr(value, "shape", (len(value),) if isinstance(value, Sized) else ())
    return take(value, rows) if shape[:1] == (n_rows,) and not isinstance(value, str) else value


def weight_argument(estimator: Any) -> str | None:
    """Return the name under which `fit` takes sample weights, if it does."""
    if get_config()["enable_metadata_routing"]:
        return "sample_weight"
    prefix, last = last_step(estimator)
    while hasattr(last, "estimator") and hasattr(last, "refit"):  # a search passes them on
        inner, last = last_step(last.estimator)
        prefix += inner
    return f"{prefix}sample_weight" if has_fit_parameter(last, "sample_weight") else None


def numeric_view(X: Any, *, fill: bool) -> tuple[Any, list[int]]:
    """Return X as numbers, for its moments, and the columns of text, which become zeros.

    With `fill`, a column's gaps take its own values in turn, which keeps its variance.
    """
    values, text = np.zeros(X.shape), []
    for j, name in enumerate(column_names(X)):
        cells = X.iloc[:, j] if is_pandas(X) else X[:, j]
        boxed_numbers = cells.dtype == object and not any(isinstance(c, str) for c in cells)
        if cells.dtype.kind not in "biuf" and not boxed_numbers:
            text.append(j)
            continue
        values[:, j] = as_floats(cells, f"Column {name!r} of X", allow_nan=True)
        if fill and (gaps := np.isnan(values[:, j])).any():
            values[gaps, j] = np.resize(values[~gaps, j], gaps.sum())
    return type(X)(values, index=X.index, columns=X.columns) if is_pandas(X) else values, text
