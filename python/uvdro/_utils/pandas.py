"""Recognising pandas objects without importing pandas."""

from typing import Any

from uvdro._utils.messages import warn


def is_pandas(value: object) -> bool:
    return hasattr(value, "iloc")


def warn_if_reordered(value: Any, name: str, index: Any) -> None:
    """Warn if `value` has the labels of `index` in another order, as after a sort or a merge."""
    if not is_pandas(value) or index is None or len(value) != len(index):
        return
    if value.index.equals(index):
        return
    if list(value.index) != list(index) and set(value.index) == set(index):
        warn(
            f"The index of {name} has the labels of the data's index in another order, but rows "
            "are matched by position. Align them with .reindex(X.index), or pass .to_numpy() if "
            "the order is right.",
            UserWarning,
        )
