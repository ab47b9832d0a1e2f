"""The search for eta and the scale, which enforce the bounds on the weights' mean and norm."""

import math

from uvdro._solver.backend.fallback.levels import Moments

_MAX_STEPS = 200


class Bracket:
    """Finds the least x in a closed interval where a decreasing function is not positive."""

    def __init__(self, low: float, high: float) -> None:
        self._lowest, self._low, self._high = low, low, high
        self._lowest_tried, self._n_steps = False, 0

    def advance(self, x: float, value: float, tolerance: float, proposal: float) -> float:
        """Given the value at x, return `proposal` if it is safe, else the middle, or x if done."""
        if abs(value) <= tolerance or (value < 0 and x == self._lowest):
            return x
        if value > 0:
            self._low, self._lowest_tried = x, True
        else:
            self._high = x
        if not self._lowest_tried and proposal <= self._lowest:
            proposal = self._lowest
        elif proposal != x and not self._low < proposal < self._high:
            proposal = (self._low + self._high) / 2
        self._n_steps += 1
        return proposal if self._n_steps <= _MAX_STEPS else x


def propose_eta(moments: Moments, scale: float) -> float:
    """The eta that makes the mean weight 1 if the same edges stay tight."""
    if moments.free_mass == 0:
        return math.inf if moments.fixed_mean > 1 else -math.inf
    return moments.free_gain - scale * (1 - moments.fixed_mean) / moments.free_mass


def propose_scale(moments: Moments, max_square: float, lowest_eta: float) -> float:
    """The scale that makes the norm bound tight if the same edges stay tight and eta follows."""
    room = max_square - moments.fixed_square
    if room <= 0:
        return math.inf
    if moments.free_mass == 0:
        return 0.0
    rest, scatter = 1 - moments.fixed_mean, max(moments.free_scatter, 0.0)
    room_to_vary = room - rest * rest / moments.free_mass
    if room_to_vary > 0:
        scale = math.sqrt(scatter / room_to_vary)
        if propose_eta(moments, scale) >= lowest_eta:
            return scale
    lead = moments.free_gain - lowest_eta
    return math.sqrt((scatter + moments.free_mass * lead * lead) / room)
