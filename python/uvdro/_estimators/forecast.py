"""Saying beforehand that a fit will be slow.

The forecast counts work and reads no clock, so the same call always warns or never does. Its
constants are seconds on one core of the machine in docs/performance.md.
"""

from collections.abc import Sequence

from uvdro._annotations import Variable
from uvdro._solver.backend import Backend
from uvdro._solver.distances.duplicates import joint_codes
from uvdro._solver.distances.rows import RowDistances, coincident_groups, seconds_a_pair
from uvdro._solver.training.settings import Settings
from uvdro._utils.messages import Message, arg, warn
from uvdro._utils.typing import Matrix

_PATIENCE = 60
_PASSES = 2.5  # the mean distance and the scans together, in exact passes over the pairs
_GRAPH_SECONDS, _GRAPH_NODES, _GRAPH_GROWTH = 0.8, 20_000, 1.4
_ADAGRAD_SECONDS = 1.2e-9  # for one entry of the plan in one step
_NUMBA_FACTOR = 6


class SlowFitWarning(Message, UserWarning):
    """A fit is about to take minutes or more."""


def exact_seconds(n_nodes: int, pair_seconds: float, backend: Backend) -> float:
    scans = _PASSES * n_nodes**2 / 2 * pair_seconds / backend.n_threads
    graph: float = _GRAPH_SECONDS * (n_nodes / _GRAPH_NODES) ** _GRAPH_GROWTH
    return (scans + graph) * (_NUMBA_FACTOR if backend.name == "numba" else 1)


def announce_slow_fit(
    X: Matrix, variables: Sequence[Variable], settings: Settings, backend: Backend
) -> None:
    """Warn if the work on pairs of these rows is likely to take over a minute."""
    if not settings.uses_distances:
        return
    n_rows = X.shape[0]
    if settings.solver == "adagrad":
        n_steps = settings.max_iter * len(settings.etas)
        seconds = _ADAGRAD_SECONDS * n_rows**2 * n_steps / backend.n_threads
        _announce(seconds, n_rows, f"{arg.solver:'exact'} is far quicker.")
        return

    annotations = [variable.distances for variable in variables]
    terms = [*annotations, RowDistances(X)] if settings.feature_weight else annotations
    pair_seconds = sum(map(seconds_a_pair, terms))
    if exact_seconds(n_rows, pair_seconds, backend) <= _PATIENCE:
        return

    def count_nodes(parts: Sequence[RowDistances]) -> int:
        return int(joint_codes(map(coincident_groups, parts), n_rows).max()) + 1

    if not annotations:
        route = "Fit a sample of the rows."
    elif settings.feature_weight and 10 * (n_kinds := count_nodes(annotations)) <= n_rows:
        route = (
            f"With {arg.feature_weight:0}, rows with equal annotations merge, which leaves "
            f"{n_kinds:,}, and the model is usually much the same."
        )
    else:
        route = "ShiftRobustClassifier and ShiftRobustRegressor take time linear in the rows."
    n_nodes = count_nodes(terms)
    _announce(exact_seconds(n_nodes, pair_seconds, backend), n_nodes, route)


def _announce(seconds: float, n_rows: int, route: str) -> None:
    if seconds > _PATIENCE:
        warn(
            f"This fit compares all pairs of {n_rows:,} rows, and may take about "
            f"{_in_words(seconds)}. {route}",
            SlowFitWarning,
        )


def _in_words(seconds: float) -> str:
    minutes = round(seconds / 60)
    if minutes >= 120:
        return f"{minutes / 60:,.0f} hours"
    return f"{minutes} minutes" if minutes > 1 else "a minute"
