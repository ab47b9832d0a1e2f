"""The values of `l2` and `lipschitz` that a search tries."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from uvdro._utils.messages import Argument, InputError
from uvdro._utils.typing import FloatArray

_STEPS = {"l2": 10.0, "lipschitz": 3.0}
_LEAST_GAIN = 1e-3  # of the score; on a plateau, the solver's tolerance alone can pick an edge


class GridPoint(NamedTuple):
    l2: float
    lipschitz: float


def read_grid(grid: Any, name: str, check: Callable[[Any], float]) -> set[float]:
    try:
        values = {check(value) for value in np.ravel(np.asarray(grid, dtype=object))}
    except InputError as error:
        raise InputError(f"{Argument(name)} has a bad value: {error.text}") from None
    if not values:
        raise InputError(f"{Argument(name)} is empty. Give at least one value to try.")
    return values


def in_units(l2_grid: set[float], scales: FloatArray) -> set[float]:
    """Move a grid made for features of size 1 to their usual size, and stretch it to far ones.

    A penalty acts relative to a feature's variance. Far from that, the scores are flat, and give
    no hint of which way to extend the grid.
    """
    low, usual, high = np.quantile(2 * np.log10(scales), [0, 0.5, 1]).round().astype(int).tolist()
    usual *= abs(usual) >= 2
    low, high = (power if abs(power - usual) >= 4 else usual for power in (low, high))
    return {float(f"{l2 * 10**power:.3g}") for power in range(low, high + 1) for l2 in l2_grid}


def snake(l2: set[float], lipschitz: set[float]) -> list[GridPoint]:
    """Order the grid from its easiest corner so that each point is next to the one before."""
    return [
        GridPoint(penalty, freedom)
        for k, penalty in enumerate(sorted(l2, reverse=True))
        for freedom in sorted(lipschitz, reverse=k % 2 == 1)
    ]


def beyond_edges(results: dict[str, NDArray[Any]], best: int) -> dict[str, float]:
    """The next value of each grid that can be extended, and whose scores still rise at its end."""
    scores, found = results["mean_test_score"], {}
    for name, step in _STEPS.items():
        values = results[f"param_{name}"]
        chosen, others = values[best], values != values[best]
        if chosen in (0, np.inf) or not others.any() or values.min() < chosen < values.max():
            continue
        if scores[best] - scores[others].max() > _LEAST_GAIN * abs(scores[best]):
            found[name] = float(f"{chosen / step if chosen == values.min() else chosen * step:.3g}")
    return found
