"""Exact loss discrepancies of least squares on infinite data with noisy features."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from uvdro._results.pairs import all_pairs
from uvdro._utils.messages import InputError
from uvdro._utils.typing import FloatArray, Seed
from uvdro._utils.validation import as_finite, check_count, check_flag, make_rng
from uvdro.noise._arguments import as_covariances, locate_pair
from uvdro.noise._theory import least_squares as ls
from uvdro.noise._theory import results
from uvdro.noise._theory.results import Attribution, Discrepancy, LinearFit, Sample
from uvdro.noise._theory.shift import Shift


class Population:
    """Groups with true features z, observed features x = z + u and one linear outcome.

    The outcome is ``y = beta @ z + intercept``. Within a group the noise u has mean 0 and is
    independent of z and y. The methods describe least squares on x, with an intercept for each
    group if `use_group` is true. Groups and features count from 0.

    Parameters
    ----------
    weights : array-like of shape (n_groups,)
        The groups' shares, which sum to 1.
    means : array-like of shape (n_groups, n_features)
        Mean of z in each group.
    covariances, noise_covariances : array-like of shape (n_groups, n_features, n_features)
        Covariance of z and of u in each group. One matrix stands for all groups.
    beta : array-like of shape (n_features,)
        The true coefficients.
    intercept : float, default=0
        The true intercept.
    group_offsets : float or array-like of shape (n_groups,), default=0
        Added to y in each group, which leaves a gap even at zero noise.
    outcome_variances : float or array-like of shape (n_groups,), default=0
        Variance of an independent error added to y.

    Notes
    -----
    Each parameter is kept under its name, read-only and with an entry for every group.
    """

    def __init__(
        self,
        weights: ArrayLike,
        means: ArrayLike,
        covariances: ArrayLike,
        noise_covariances: ArrayLike,
        beta: ArrayLike,
        intercept: float = 0.0,
        *,
        group_offsets: ArrayLike = 0.0,
        outcome_variances: ArrayLike = 0.0,
    ) -> None:
        shares, slopes = as_finite(weights, "weights"), as_finite(beta, "beta")
        if shares.ndim != 1 or len(shares) < 2:
            raise InputError(f"weights must hold shares for at least two groups, got {shares}.")
        if (shares <= 0).any() or abs(shares.sum() - 1) > 1e-6:
            raise InputError(f"weights must be positive and sum to 1, got {shares.tolist()}.")
        if slopes.ndim != 1 or not len(slopes):
            raise InputError(f"beta must have shape (n_features,), got {slopes.shape}.")
        n_groups, shape = len(shares), (len(shares), len(slopes))

        self.weights = _shaped(shares / shares.sum(), "weights", shares.shape)
        self.beta = _shaped(slopes, "beta", slopes.shape)
        self.means = _shaped(means, "means", shape)
        self.covariances = as_covariances(covariances, "covariances", *shape)
        self.noise_covariances = as_covariances(noise_covariances, "noise_covariances", *shape)
        self.intercept = float(_shaped(intercept, "intercept", ()))
        self.group_offsets = _shaped(group_offsets, "group_offsets", (n_groups,), ())
        self.outcome_variances = _shaped(outcome_variances, "outcome_variances", (n_groups,), ())
        if (self.outcome_variances < 0).any():
            raise InputError(f"outcome_variances must not be negative, got {outcome_variances!r}.")

    def __repr__(self) -> str:
        return f"<Population of {len(self.weights)} groups with {len(self.beta)} features>"

    def fit(self, *, use_group: bool, omit: Sequence[int] = ()) -> LinearFit:
        """Return the attenuated coefficients and each group's losses.

        Parameters
        ----------
        use_group : bool
            Whether the model is given the group.
        omit : sequence of int, default=()
            Features to leave out, which is the exact limit of infinite noise on them.

        Returns
        -------
        LinearFit
        """
        return results.linear_fit(*self._solve(use_group, omit))

    def discrepancy(
        self, *, use_group: bool, groups: tuple[int, int] = (0, 1), omit: Sequence[int] = ()
    ) -> Discrepancy:
        """Return the statistical and counterfactual discrepancies between two groups.

        Parameters
        ----------
        use_group, omit
            As in `fit`.
        groups : tuple of two int, default=(0, 1)
            Gaps are the second minus the first. The model is fitted on all groups.

        Returns
        -------
        Discrepancy
        """
        return results.discrepancies(*self._solve(use_group, omit), [self._pair(groups)])[0]

    def pairwise(self, *, use_group: bool, omit: Sequence[int] = ()) -> results.PairwiseDiscrepancy:
        """Return `discrepancy` for every pair of groups, and the largest of each kind.

        Parameters
        ----------
        use_group, omit
            As in `fit`.

        Returns
        -------
        PairwiseDiscrepancy
        """
        found = results.discrepancies(*self._solve(use_group, omit), all_pairs(len(self.means)))
        largest = {name: max(getattr(pair, name) for pair in found) for name in results.MEASURES}
        return results.PairwiseDiscrepancy(pairs={pair.groups: pair for pair in found}, **largest)

    def noise_to_signal(self, *, use_group: bool) -> FloatArray:
        """Return the matrix ``inv(C + U) @ U``, which maps beta to what the fit loses of it.

        Parameters
        ----------
        use_group : bool
            C is the covariance of z: pooled within groups if true, and total if false. U is the
            pooled covariance of the noise.

        Returns
        -------
        ndarray of shape (n_features, n_features)
            Not symmetric in general.
        """
        check_flag(use_group, "use_group")
        moments = self._moments()
        return ls.solve(moments, use_group=use_group).inverse @ moments.pool(moments.noise)

    def attribution(
        self, *, use_group: bool, groups: tuple[int, int] = (0, 1), omit: Sequence[int] = ()
    ) -> Attribution:
        """Split the residual gap (without the group) or group coefficient (with it) by feature.

        Parameters
        ----------
        use_group, groups, omit
            As in `discrepancy`.

        Returns
        -------
        Attribution
        """
        solution, moments = self._solve(use_group, omit)
        beta, gap = self.beta, moments.mean_gap(self._pair(groups))
        if not use_group:
            # Without the group, even exact features absorb part of the group offsets.
            between = moments.centred_means()[:, :-1].T @ (self.weights * self.group_offsets)
            exact = self.with_noise(np.zeros_like(self.noise_covariances))._moments()
            beta = beta + ls.solve(exact, use_group=False).inverse @ between
        by_source, by_gap = ls.attribute(moments, solution, beta, use_group=use_group, gap=gap)

        changes = []
        for feature in np.eye(len(beta), dtype=bool):
            better = self.with_noise(moments.noise * np.outer(~feature, ~feature))._moments()
            refit = ls.solve(better, use_group=use_group, kept=solution.kept | feature)
            identified = not use_group or not ls.group_proxies(better, refit).any()
            changes.append((solution.coef - refit.coef) @ gap if identified else np.nan)
        return Attribution(
            due_to_noise=float(by_gap.sum()),
            by_noise_source=by_source,
            by_mean_gap=by_gap,
            change_if_exact=np.array(changes),
            derivative=solution.inverse @ gap * solution.coef,
        )

    def with_noise(self, noise_covariances: ArrayLike) -> "Population":
        """Return the same people measured with other noise, given as for the constructor."""
        return self._replace(noise_covariances=noise_covariances)

    def shift(self, means: ArrayLike, covariances: ArrayLike | None = None) -> Shift:
        """Move the true features, to see how long a model trained on older data keeps its gaps.

        Parameters
        ----------
        means : array-like of shape (n_features,) or (n_groups, n_features)
            The new mean of z, common to all groups or one for each.
        covariances : array-like, optional
            The new covariances of z. The default keeps the old ones.

        Returns
        -------
        Shift
        """
        means = _shaped(means, "means", self.means.shape, self.beta.shape)
        spread = self.covariances if covariances is None else covariances
        return Shift(self._moments(), self._replace(means=means, covariances=spread)._moments())

    def sample(self, n_samples: int, *, random_state: Seed = None) -> Sample:
        """Draw people, with Gaussian features, noise and outcome error in each group.

        Parameters
        ----------
        n_samples : int
            Rows to draw.
        random_state : int, Generator or RandomState, optional
            Seeds the draw.

        Returns
        -------
        Sample
            The named tuple ``X, y, groups, Z``.
        """
        check_count(n_samples, "n_samples")
        rng = make_rng(random_state)
        groups = rng.choice(len(self.weights), size=n_samples, p=self.weights)
        Z, noise = rng.standard_normal((2, n_samples, len(self.beta)))
        for group, mean in enumerate(self.means):
            rows = groups == group
            Z[rows] = mean + Z[rows] @ ls.covariance_root(self.covariances[group])
            noise[rows] = noise[rows] @ ls.covariance_root(self.noise_covariances[group])
        error = rng.normal(self.group_offsets[groups], np.sqrt(self.outcome_variances)[groups])
        return Sample(Z + noise, Z @ self.beta + self.intercept + error, groups, Z)

    def _replace(self, **changes: Any) -> "Population":
        return Population(**(vars(self) | changes))

    def _moments(self) -> ls.JointMoments:
        lift = np.vstack([np.eye(len(self.beta)), self.beta])  # z to (z, beta @ z)
        means, covariances = self.means @ lift.T, lift @ self.covariances @ lift.T
        means[:, -1] += self.intercept + self.group_offsets
        covariances[:, -1, -1] += self.outcome_variances
        moments = ls.JointMoments.exact(self.weights, means, covariances)
        # Rank is judged in units of the observed features' standard deviations.
        gram = moments.covariance(within=False)[:-1, :-1] + moments.pool(self.noise_covariances)
        scale = np.sqrt(np.diagonal(gram))
        return replace(moments, noise=self.noise_covariances, scale=np.where(scale, scale, 1.0))

    def _solve(self, use_group: bool, omit: Sequence[int]) -> tuple[Any, ls.JointMoments]:
        positions, moments = np.arange(len(self.beta)), self._moments()
        if np.asarray(omit).dtype == bool or not np.isin(omit, positions).all():
            raise InputError(f"omit must list features from 0 to {positions[-1]}, got {omit!r}.")
        return ls.solve_identified(moments, use_group, ~np.isin(positions, omit)), moments

    def _pair(self, groups: tuple[int, int]) -> tuple[int, int]:
        return locate_pair(groups, range(len(self.weights)), "groups")


def _shaped(value: ArrayLike, name: str, *shapes: tuple[int, ...]) -> FloatArray:
    """A read-only copy, broadcast to the first of `shapes` from any of them."""
    array = as_finite(value, name)
    if array.shape not in shapes:
        raise InputError(
            f"{name} has shape {array.shape}, but to match weights and beta it must be "
            f"{' or '.join(map(str, shapes))}."
        )
    return np.broadcast_to(array.copy(), shapes[0])
