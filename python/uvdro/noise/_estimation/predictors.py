"""Calling any fitted predictor: its losses, and its inputs as if people were in another group."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from uvdro._inputs import Groups, is_pandas
from uvdro._losses import RowLoss, check_loss, find_loss, residuals, resolve_loss, row_losses
from uvdro._utils.labels import is_null
from uvdro._utils.messages import InputError
from uvdro._utils.typing import FloatArray
from uvdro.noise._arguments import as_vector, column_names, find_feature


def read_loss(loss: RowLoss, model: Any, y: Any) -> RowLoss:
    """Check and resolve a loss. Unlike a scorer's, it may be signed, as "residual" is."""
    loss = resolve_loss(check_loss(loss, "residual"), model)
    if _is_of_classes(loss):
        known = np.asarray(getattr(model, "classes_", [])).tolist()
        for label in set(np.ravel(y).tolist()):
            if is_null(label) or (known and label not in known):
                raise InputError(
                    f"y holds {label!r}, which is missing or not a class of the model."
                )
    return loss


def signed_losses(model: Any, X: Any, y: Any, loss: RowLoss) -> FloatArray:
    """One value a row, for a `loss` from `read_loss`."""
    if callable(loss):
        losses = as_vector(loss(model, X, y), "The result of loss")
        if len(losses) != len(y):
            raise InputError(f"loss gave {len(losses)} values for {len(y)} rows, not one a row.")
        return losses
    if loss == "residual":
        return as_vector(residuals(model, X, as_vector(y, "y")), "The model's loss")
    return row_losses(loss, model, X, y if _is_of_classes(loss) else as_vector(y, "y"))


def _is_of_classes(loss: RowLoss) -> bool:
    return isinstance(loss, str) and loss != "residual" and find_loss(loss).classifies


class GroupSwitch:
    """The columns of X through which a model sees the group."""

    def __init__(self, X: Any, group_columns: Any, groups: Groups) -> None:
        keys: Sequence[Any] = [] if group_columns is None else np.ravel(group_columns).tolist()
        names = column_names(X)
        self.columns = [j for key in keys for j in find_feature(key, names, "group_columns")]
        self._X = X
        self._examples = np.unique(groups.codes, return_index=True)[1]
        for j in self.columns:
            values = X.iloc[:, j].to_numpy() if is_pandas(X) else X[:, j]
            if (values != values[self._examples[groups.codes]]).any():
                raise InputError(
                    f"group_columns names {names[j]!r}, which varies within a group. It must list "
                    "only the columns that encode the group."
                )

    def apply(self, table: Any, group: int) -> Any:
        """Return a copy of `table`, which is laid out like X, with everybody put in `group`."""
        if np.shape(table) != self._X.shape:
            raise InputError(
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
