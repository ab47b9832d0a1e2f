"""What the two families of estimators share."""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy, deepcopy
from typing import Any, ClassVar, Self

from sklearn.base import BaseEstimator

from uvdro._annotations import Variable
from uvdro._inputs import Rows
from uvdro._migrations import Upgraded


class AnnotatedEstimator(Upgraded, BaseEstimator):  # type: ignore[misc]
    """It holds its rows' notes and index, to explain its fit.

    A pickle leaves the process, and so omits both. A copy keeps them.
    """

    # With metadata routing on, annotations reach `fit` without a call to set_fit_request.
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"annotations": True}

    def _store_parameters(self, arguments: dict[str, Any]) -> None:
        """Keep a constructor's arguments untouched, as scikit-learn requires."""
        self.__dict__.update({name: value for name, value in arguments.items() if name != "self"})

    @contextmanager
    def _unchanged_on_failure(self) -> Iterator[dict[str, Any]]:
        """Give the attributes as they are now, and put them back on any exception."""
        before = vars(self).copy()
        try:
            yield before
        except BaseException:
            self.__dict__ = before
            raise

    def _note_rows(self, rows: Rows, variables: list[Variable]) -> None:
        self.training_index_ = range(len(rows)) if rows.index is None else rows.index
        self.annotation_variables_ = variables

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        if "annotation_variables_" in state:
            state["annotation_variables_"] = []
        if state.get("training_index_") is not None:
            state["training_index_"] = range(len(state["training_index_"]))
        return state

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        twin.__dict__.update(vars(self))
        return twin

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        twin = memo[id(self)] = copy(self)
        twin.__dict__.update(deepcopy(vars(self), memo))
        return twin
