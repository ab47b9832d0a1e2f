"""How long gaps persist once the population has changed."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import brentq

from uvdro._utils.typing import FloatArray
from uvdro._utils.validation import as_finite, check_number, check_share
from uvdro.noise._arguments import locate_pair
from uvdro.noise._theory import least_squares as ls
from uvdro.noise._theory.results import SIGNED, Discrepancy, LinearFit, discrepancies, linear_fit


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Persistence:
    """Gaps on the new population against the share of old training data.

    Attributes
    ----------
    old_shares : ndarray of shape (n_points,)
        One old batch and K new ones of its size make a share of 1 / (K + 1).
    residual_gap, squared_gap, group_coefficient : ndarray of shape (n_points,)
        Signed, as in `Discrepancy`.
    """

    old_shares: FloatArray
    residual_gap: FloatArray
    squared_gap: FloatArray
    group_coefficient: FloatArray


class Shift:
    """A model trained on a mix of old and new data, and scored on the new.

    Made by `Population.shift`. When the groups' means have become equal, only the model with the
    group keeps a residual gap, so `use_group` is true by default here.
    """

    def __init__(self, old: ls.JointMoments, new: ls.JointMoments) -> None:
        self._old, self._new = old, new

    def fit(self, old_share: float, *, use_group: bool = True) -> LinearFit:
        """Return the coefficients, and each group's losses on the new population.

        Parameters
        ----------
        old_share : float
            Share of the training data that is from before the shift, from 0 to 1.
        use_group : bool, default=True
            Whether the model is given the group.

        Returns
        -------
        LinearFit
        """
        return linear_fit(self._solve(old_share, use_group), self._new)

    def discrepancy(
        self, old_share: float, *, use_group: bool = True, groups: tuple[int, int] = (0, 1)
    ) -> Discrepancy:
        """Return the discrepancies on the new population.

        Parameters
        ----------
        old_share, use_group
            As in `fit`.
        groups : tuple of two int, default=(0, 1)
            Gaps are the second minus the first.

        Returns
        -------
        Discrepancy
        """
        pair = locate_pair(groups, range(len(self._new.weights)), "groups")
        return discrepancies(self._solve(old_share, use_group), self._new, [pair])[0]

    def curve(
        self, old_shares: ArrayLike, *, use_group: bool = True, groups: tuple[int, int] = (0, 1)
    ) -> Persistence:
        """Return the signed gaps at several shares of old data.

        Parameters
        ----------
        old_shares : array-like of shape (n_points,)
            Shares from 0 to 1.
        use_group, groups
            As in `discrepancy`.

        Returns
        -------
        Persistence
        """
        shares = as_finite(old_shares, "old_shares").flatten()
        points = [self.discrepancy(t, use_group=use_group, groups=groups) for t in shares]
        gaps = {name: np.array([getattr(point, name) for point in points]) for name in SIGNED}
        return Persistence(old_shares=shares, **gaps)

    def new_data_needed(
        self, threshold: float, *, use_group: bool = True, groups: tuple[int, int] = (0, 1)
    ) -> float:
        """Return how much new data brings the residual SLD under a threshold and keeps it there.

        Parameters
        ----------
        threshold : float
            The largest acceptable gap in mean residual.
        use_group, groups
            As in `discrepancy`.

        Returns
        -------
        float
            New rows for each old row: 0 if none are needed, infinite if no number is enough.
        """
        threshold = check_number(threshold, "threshold", positive=True)

        def excess(share: float) -> float:
            found = self.discrepancy(share, use_group=use_group, groups=groups)
            return found.sld_residual - threshold

        if excess(0.0) >= 0:
            return np.inf
        # The curve need not be monotone, so walk up from all-new data to its first crossing.
        below = 0.0
        for share in np.union1d(np.geomspace(1e-9, 1, 100), np.linspace(0.01, 1, 100)):
            if excess(share) > 0:
                return float(1 / brentq(excess, below, share, xtol=1e-300, rtol=1e-12) - 1)
            below = share
        return 0.0

    def _solve(self, old_share: float, use_group: bool) -> ls.LinearPredictor:
        check_share(old_share, "old_share")
        return ls.solve_identified(self._old.mix(self._new, float(old_share)), use_group)
