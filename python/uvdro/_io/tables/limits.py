"""The largest inputs accepted. docs/files.md lists them."""

import math

from uvdro._utils.messages import InputError

LIMITS = {
    "bytes": 2**30,  # after decompression
    "rows": 5_000_000,
    "columns": 10_000,
    "cells": 200_000_000,
    "categories": 1_000,  # in one feature or target
    "groups": 100,  # in an audit, which compares every pair
}


def check_limit(subject: str, count: int, unit: str) -> None:
    """Refuse `subject` if it has too many of `unit`."""
    if count > LIMITS[unit]:
        raise InputError(
            f"{subject} has more than {LIMITS[unit]:,} {unit}, which is the limit. "
            "Use a part of it, or the Python API, which has no such limit."
        )


def check_shape(subject: str, n_rows: int, n_columns: int, n_filled: float = math.inf) -> None:
    """A table that is nearly all gaps would take far more memory than its file."""
    if n_rows * n_columns > max(100 * n_filled, 2_000_000):
        raise InputError(
            f"{subject} reaches row {n_rows:,} and column {n_columns:,}, but fills only "
            f"{n_filled:,}. Delete the stray cells at its edges."
        )
    check_limit(subject, n_rows, "rows")
    check_limit(subject, n_columns, "columns")
    check_limit(subject, n_rows * n_columns, "cells")
