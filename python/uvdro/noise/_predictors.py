"""Calling any fitted predictor: its losses, and its inputs as if people were in another group."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from uvdro._pandas import is_pandas
from uvdro._typing import FloatArray
from uvdro.noise._inputs import Groups, as_vector, column_names, find_feature, is_missing, listed

Loss: TypeAlias = str | Callable[[Any, Any], Any]
_LOSSES = ("squared", "residual", "absolute", "zero_one", "log")


def predict(model: Any, X: Any) -> Any:
    function = getattr(model, "predict", model)
    if not callable(function):
        raise ValueError(f"model must have a predict method or be a function of X, got {model!r}.")
    predictions = function(X)
    if np.size(predictions) != np.shape(X)[0]:
        raise ValueError(
            f"model gave predictions of shape {np.shape(predictions)} for {np.shape(X)[0]} rows. "
            "It must give one a row."
        )
    return np.ravel(predictions)


def row_losses(model: Any, X: Any, y: Any, loss: Loss) -> FloatArray:
    if callable(loss):
        losses = as_vector(loss(np.ravel(y), predict(model, X)), "The result of loss")
        if len(losses) != len(y):
            raise ValueError(f"loss gave {len(losses)} values for {len(y)} rows, not one a row.")
        return losses
    if loss not in _LOSSES:
        raise ValueError(f"loss must be a function or one of {listed(_LOSSES)}, got {loss!r}.")
    if loss == "zero_one":
        _class_matches(y, getattr(model, "classes_", None))
        return np.asarray(np.ravel(y) != predict(model, X), dtype=np.float64)
    if loss == "log":
        if not hasattr(model, "predict_proba"):
            raise ValueError('loss="log" needs a model with predict_proba and classes_.')
        probabilities = np.asarray(model.predict_proba(X))[_class_matches(y, model.classes_)]
        return as_vector(-np.log(np.maximum(probabilities, np.finfo(float).eps)), "The log loss")
    residuals = as_vector(y, "y") - as_vector(predict(model, X), "The model's prediction")
    return residuals if loss == "residual" else np.abs(residuals) ** (2 if loss == "squared" else 1)


def _class_matches(y: Any, classes: Any) -> Any:
    """Match each label with a class; without known classes, only refuse missing labels."""
    labels = np.ravel(y).tolist()
    known = [] if classes is None else np.asarray(classes).tolist()
    for label in set(labels):
        if is_missing(label) or (known and label not in known):
            raise ValueError(f"y holds {label!r}, which is missing or not a class of the model.")
    return np.array(labels, dtype=object)[:, None] == np.array(known, dtype=object)


def as_table(X: Any) -> Any:
    """Keep a DataFrame, since the model may select its columns by name."""
    table = X if is_pandas(X) else np.asarray(X.toarray() if sparse.issparse(X) else X)
    if table.ndim != 2:
        raise ValueError(f"X must have shape (n_samples, n_features), got {table.shape}.")
    return table


class GroupSwitch:
    """The columns of X through which a model sees the group."""

    def __init__(self, X: Any, group_columns: Any, groups: Groups) -> None:
        keys: Sequence[Any] = [] if group_columns is None else np.ravel(group_columns).tolist()
        names = column_names(X)
        self.columns = [j for key in keys for j in find_feature(key, names, "group_columns")]
        self._X = X
        self._examples = np.array([rows[0] for rows in groups.rows])
        for j in self.columns:
            values = X.iloc[:, j].to_numpy() if is_pandas(X) else X[:, j]
            if (values != values[self._examples[groups.codes]]).any():
                raise ValueError(
                    f"group_columns names {names[j]!r}, which varies within a group. It must list "
                    "only the columns that encode the group."
                )

    def apply(self, table: Any, group: int) -> Any:
        """Return a copy of `table`, which is laid out like X, with everybody put in `group`."""
        if np.shape(table) != self._X.shape:
            raise ValueError(
                f"Repeated or noisy measurements have shape {np.shape(table)}, but they must be "
                f"laid out like X, whose shape is {self._X.shape}."
            )
        if not is_pandas(self._X):
            switched = np.array(table, dtype=np.result_type(np.asarray(table), self._X))
            switched[:, self.columns] = self._X[self._examples[group], self.columns]
            return switched
        if is_pandas(table):
            frame = table[self._X.columns].copy()
        else:
            frame = type(self._X)(table, index=self._X.index, columns=self._X.columns)
        rows = np.full(len(table), self._examples[group])
        for j in self.columns:
            frame.isetitem(j, self._X.iloc[rows, j].array)
        return frame
