"""Keeping what the training rows wrote out of pickles."""

from copy import copy, deepcopy
from typing import Any, Self


class ForgetsRowsWhenPickled:
    """A base for an estimator that holds its rows' notes and index, to explain its fit.

    A pickle leaves the process, and so omits both. A copy keeps them.
    """

    def __getstate__(self) -> dict[str, Any]:
        state: dict[str, Any] = dict(super().__getstate__())  # type: ignore[call-overload]
        if "annotation_variables_" in state:
            state["annotation_variables_"] = []
        if state.get("training_index_") is not None:
            state["training_index_"] = range(len(state["training_index_"]))
        return state

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        twin = memo[id(self)] = copy(self)
        vars(twin).update(deepcopy(vars(self), memo))
        return twin
