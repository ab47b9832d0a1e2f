"""How strongly each proximal round holds the weights, and how carefully it is solved."""

from dataclasses import dataclass
from typing import NamedTuple

from uvdro._solver.risk.adversary import ROUNDING_GAP

_FIRST_STRENGTH, _LAST_STRENGTH, _DECAY = 1.0, 1e-8, 0.3
_EARLY_DECAY, _EXTRAPOLATION, _EARLY_GAP = 0.6, 0.5, 2e-3
_LAST_RELAXED_STRENGTH = 1e-3  # below it, a crossover's first weights swing wildly
_RELAXED_TOL = 1e-4  # the most that sweeps in float32 are asked for
_GOOD_YIELD = 0.75  # when steps gain less of their forecast, the kinks are sharp enough already
_NEWTON_SHARE, _SLACK_SHARE = 0.1, 0.08  # of the gap that a round starts from
_MAX_ROUNDS, _MAX_CERTIFICATES = 100, 12


class Descent(NamedTuple):
    """How a round's Newton steps went."""

    is_settled: bool
    worst_yield: float  # the least share of its forecast that a step gained


@dataclass(slots=True)
class Schedule:
    tol: float
    strength: float = _FIRST_STRENGTH  # mu, in units of the objective
    is_inexact: bool = False  # even the last projection has slack, and early rounds are short
    extrapolation: float = 0.0  # the centre passes the new weights by this share of its move
    _gap: float = 1.0
    _care: float = 1.0
    _n_rounds: int = 0
    _n_certificates: int = 0

    @classmethod
    def near_optimum(cls, tol: float) -> "Schedule":
        """For a start that solves almost the same problem."""
        return cls(tol, strength=0.003, _gap=0.01)

    @property
    def _allowance(self) -> float:
        return self._care * max(self._gap, 2 * self.tol, ROUNDING_GAP)

    @property
    def accuracy(self) -> float:
        """Newton's method stops once a step promises less than this share of the objective."""
        return _NEWTON_SHARE * self._allowance

    @property
    def slack(self) -> float:
        """Projections may violate pair constraints by this much. An inexact fit repairs them."""
        return max(_SLACK_SHARE * self._allowance, self.is_inexact * 2 * self._care * self.tol)

    @property
    def relaxed_tol(self) -> float:
        return max(self.tol, _RELAXED_TOL)

    @property
    def relaxed_slack(self) -> float:
        """Sweeps stop once they move the weights by no more than this."""
        return min(max(0.2 * self._gap, 6 * self.relaxed_tol), 0.03)

    @property
    def is_exhausted(self) -> bool:
        return self._n_rounds == _MAX_ROUNDS or self._n_certificates == _MAX_CERTIFICATES

    def calls_for_certificate(self, estimated_gap: float) -> bool:
        return estimated_gap <= max(self.tol, ROUNDING_GAP) or self.strength == _LAST_STRENGTH

    def advance_relaxed(self, descent: Descent, estimated_gap: float) -> None:
        if descent.worst_yield >= _GOOD_YIELD:
            self.strength = max(_DECAY * self.strength, _LAST_RELAXED_STRENGTH)
        self._gap = min(1.0, estimated_gap)

    def advance(self, descent: Descent, estimated_gap: float, certified_gap: float | None) -> None:
        is_far = min(estimated_gap, self._gap) > _EARLY_GAP and self._n_certificates == 0
        is_early = self.is_inexact and is_far
        self.extrapolation = _EXTRAPOLATION if is_early else 0.0
        self._n_rounds += 1
        self._n_certificates += certified_gap is not None
        if certified_gap is not None and certified_gap > 3 * max(estimated_gap, ROUNDING_GAP):
            if self.is_inexact and self._n_certificates == 1:  # most likely the pool was lacking
                self._gap = min(self._gap, certified_gap)
                return
            # The model does not yet suit its weights, which a small mu makes very sensitive to it.
            self._care *= 0.01
            self.strength = min(10 * self.strength, _FIRST_STRENGTH)
        elif descent.is_settled:
            if descent.worst_yield >= _GOOD_YIELD:
                decay = _EARLY_DECAY if is_early else _DECAY
                self.strength = max(decay * self.strength, _LAST_STRENGTH)
            elif estimated_gap >= self._gap:
                self._care *= 0.1
            self._gap = min(self._gap, estimated_gap)
