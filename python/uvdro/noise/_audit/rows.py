"""The rows of an audit's tables."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from uvdro._migrations import Upgraded
from uvdro._results import Estimate
from uvdro._results.intervals import Limits
from uvdro._results.pairs import Pair, all_pairs
from uvdro._utils.typing import FloatArray

_TITLES = {
    "residual_gap": "mean residual (SLD)",
    "squared_gap": "squared error (SLD)",
    "group_coefficient": "group coefficient (CLD)",
    "cld_squared": "squared error (CLD)",
}
NOISE_REMOVED = (1.0, 0.5, 0.75)  # by an exact measurement, and by the mean of two or of four


@dataclass(frozen=True, slots=True)
class Gap:
    """One gap of one model.

    Attributes
    ----------
    use_group : bool
        Whether least squares is given the group. False for an estimator, which is given X.
    measure : {"residual_gap", "squared_gap", "group_coefficient", "cld_squared"}
        The first three are signed, and their sizes are the residual SLD, the squared SLD and the
        residual CLD. The last assumes Gaussian residuals within groups.
    pair : tuple of two labels or None
        The gap is the second group minus the first. None marks the largest size over all pairs,
        which is taken separately for each of the three parts.
    observed, at_zero_noise, due_to_noise : Estimate
        The first is the sum of the others, which are None if the noise is unknown.
    """

    use_group: bool
    measure: str
    pair: Pair | None
    observed: Estimate
    at_zero_noise: Estimate | None = None
    due_to_noise: Estimate | None = None

    @property
    def title(self) -> str:
        """The measure in words."""
        return _TITLES[self.measure]


@dataclass(frozen=True)
class FeatureEffect(Upgraded):
    """A feature's part in the residual gap (without the group) or the group coefficient (with it).

    Attributes
    ----------
    use_group : bool
        Whether the model is given the group.
    feature : str
        Name of the column.
    by_noise_source : Estimate
        Its noise's term in the part due to noise; 0 for an exact feature.
    by_mean_gap : Estimate or None
        The part of its group difference that the model misses. These too sum to the part due to
        noise, but an exact feature gets a term when it stands in for a noisy one. None for an
        estimator.
    change_if_exact : Estimate
        What would be added to the observed gap if this feature alone were measured exactly.
    change_if_two, change_if_four : Estimate or None
        The same for the mean of two or of four measurements like the present one.
    """

    use_group: bool
    feature: str
    by_noise_source: Estimate
    by_mean_gap: Estimate | None
    change_if_exact: Estimate
    change_if_two: Estimate | None = None
    change_if_four: Estimate | None = None


@dataclass(frozen=True, slots=True)
class SensitivityPoint:
    """How a gap would split if every feature that is not two-valued had one reliability.

    Attributes
    ----------
    use_group, measure
        As in `Gap`.
    reliability : float
        The assumed share of each feature's variance that is signal.
    at_zero_noise, due_to_noise : float
        The two parts of the observed gap under that assumption.
    """

    use_group: bool
    measure: str
    reliability: float
    at_zero_noise: float
    due_to_noise: float


@dataclass(frozen=True, slots=True)
class CurvePoint:
    """An estimator's gap when it is trained and scored with more noise, or with less.

    Attributes
    ----------
    measure : {"residual_gap", "squared_gap"}
        As in `Gap`.
    added_noise : float
        In multiples of the stated covariance: 0 is the data as they are, and -1 is zero noise.
    fitted : float
        The gap on the curve that is extrapolated.
    measured : float or None
        The gap that refits gave, if there were any at this level.
    """

    measure: str
    added_noise: float
    fitted: float
    measured: float | None


@dataclass(slots=True)
class AuditTables:
    """What either kind of audit found."""

    pair: tuple[int, int]
    predictions: FloatArray
    # By model and measure, all pairs' gaps: observed, at zero noise and due to noise.
    gaps: dict[tuple[bool, str], list[Limits]] = field(default_factory=dict)
    features: list[FeatureEffect] = field(default_factory=list)
    sensitivity: list[SensitivityPoint] = field(default_factory=list)
    curve: list[CurvePoint] = field(default_factory=list)
    n_failed: int = 0


class GapRows(Sequence[Gap]):
    """Rows that are made as they are read, since many groups have very many pairs."""

    def __init__(self, found: AuditTables, labels: Sequence[Hashable]) -> None:
        self._keys, self._table = list(found.gaps), np.array(list(found.gaps.values()))
        pairs = all_pairs(len(labels))
        for k in np.flatnonzero((pairs == found.pair[::-1]).all(axis=1)):
            pairs[k], signed = found.pair, [name != "cld_squared" for _, name in self._keys]
            self._table[signed, ..., k] = -self._table[signed, ..., k][..., [0, 2, 1]]
        self._pairs = [(labels[j], labels[k]) for j, k in pairs.tolist()]

    def __len__(self) -> int:
        return len(self._keys) * len(self._pairs)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(place := range(len(self))[index], range):
            return tuple(self[k] for k in place)
        key, k = divmod(place, len(self._pairs))
        parts: Any = map(Estimate._make, (self._table[key, ..., k] + 0.0).tolist())
        return Gap(self._keys[key][0], self._keys[key][1], self._pairs[k], *parts)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and tuple(self) == tuple(other)
