"""Drawing rows by their weights, and knowing the drawn batches again.

Nothing but its rows comes back with a batch, and on the way it may have been skipped, split,
sorted or used twice. But rows that lie together in a long random sequence came from it.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from uvdro._utils.typing import IndexArray

_UNIFORM_DRAWS = 0.1  # so that a group of no weight is still seen, and can regain some
_NEARBY = 8  # places from the last batch, within which one row alone counts as drawn


@dataclass(eq=False)
class _Epoch:
    rows: IndexArray
    masses: Tensor  # 1 over each row's expected number of draws
    place: int = 0  # where the next batch should start

    @cached_property
    def _order(self) -> IndexArray:
        return np.argsort(self.rows)

    def goes_on_with(self, batch: list[int]) -> bool:
        is_next: bool = self.rows[self.place : self.place + len(batch)].tolist() == batch
        self.place += len(batch) * is_next
        return is_next

    def holds_together(self, batch: list[int]) -> bool:
        first, last = self.rows.searchsorted([batch[0], batch[0] + 1], sorter=self._order)
        for place in self._order[first:last].tolist():
            around = self.rows[max(place + 1 - len(batch), 0) : place + len(batch)].tolist()
            if set(batch) <= set(around) and (len(batch) > 1 or abs(place - self.place) < _NEARBY):
                self.place = place + len(batch)
                return True
        return False


class Draws:
    """The epochs that a sampler drew, for as long as their batches may still come."""

    def __init__(self) -> None:
        self._epochs: list[_Epoch] = []

    def draw(self, weights: Tensor, generator: torch.Generator | None) -> list[int]:
        """Draw each row its rate's number of times, rounded up or down at random."""
        shares = weights.cpu().double()
        rates = _UNIFORM_DRAWS + (1 - _UNIFORM_DRAWS) * shares / shares.mean()
        order, shuffle = shuffled(len(rates), generator), shuffled(len(rates), generator)
        ticks = shuffle + rates.new_empty(()).uniform_(generator=generator)
        rows = order[torch.searchsorted(rates[order].cumsum(0)[:-1], ticks, right=True)]
        self._epochs.append(_Epoch(rows.numpy(), (1 / rates).to(weights)))
        return rows.tolist()

    def masses(self, indices: Any, rows: Tensor) -> Tensor:
        """How many rows each example of a batch stands for: 1, unless it was drawn here."""
        if self._epochs and indices is not None:
            batch = (indices if getattr(indices, "is_cpu", False) else rows).tolist()
            for claims in (_Epoch.goes_on_with, _Epoch.holds_together):
                for k, epoch in enumerate(self._epochs):
                    if claims(epoch, batch):
                        del self._epochs[: max(k - 1, 0)]  # the one before may not have ended
                        return epoch.masses.to(rows.device).index_select(0, rows)
        return torch.ones_like(rows, dtype=torch.float32)


def shuffled(n_rows: int, generator: torch.Generator | None) -> Tensor:
    """Processes that were seeded alike start at different places, and so see different batches."""
    order, world = torch.randperm(n_rows, generator=generator, device="cpu"), torch.distributed
    if world.is_available() and world.is_initialized():
        return order.roll(world.get_rank() * n_rows // world.get_world_size())
    return order
