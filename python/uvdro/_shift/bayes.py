"""Inferring the labels of all rows from those of a few, with the uncertainty of that.

The model is Bayesian logistic regression, by Laplace's approximation. Its inputs come in blocks:
the outcome, the features and the notes. Each block learns its own prior variance from the evidence
(MacKay's updates), and each input may stray from its block's. So 200 labels can ignore a hundred
useless inputs, and still find one that gives the label away.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import linalg
from scipy.optimize import brentq
from scipy.special import expit, log_expit, softmax

from uvdro._inputs.matrices import sample_rows
from uvdro._utils.labels import one_hot
from uvdro._utils.typing import BoolArray, FloatArray, IndexArray

_MAX_ROWS = 5_000
_N_STEPS, _N_QUICK_STEPS = 25, 4
_TIE_TO_BLOCK = 2.0  # the degrees of freedom of each coefficient's prior
_INTERCEPT_PRECISION = 0.01
_TRUST_IN_WORDS = 2.0  # log-odds for a standard deviation of similarity
_FIRST_SHARPNESS, _N_SHARPENINGS = 10.0, 2


@dataclass(frozen=True, slots=True, eq=False)
class MembershipModel:
    """One logistic model for two labels, and one against the rest for each of more."""

    inputs: FloatArray
    codes: IndexArray  # -1 where unknown
    coefficients: FloatArray  # (n_models, width)
    spreads: FloatArray  # (n_models, width, width): square roots of the posterior covariances

    def chances(
        self, rows: IndexArray | slice, rng: np.random.Generator | None = None
    ) -> FloatArray:
        """Each row's chance of each label: the likeliest or, given `rng`, a plausible set."""
        coefficients = self.coefficients
        if rng is not None:
            noise = rng.standard_normal(coefficients.shape)
            coefficients = coefficients + np.einsum("kij,kj->ki", self.spreads, noise)
        scores = self.inputs[rows] @ coefficients.T
        if scores.shape[1] == 1:
            inferred = expit(np.hstack([-scores, scores]))
        else:
            inferred = softmax(log_expit(scores), axis=1)
        codes = self.codes[rows]
        return np.where(codes[:, None] < 0, inferred, one_hot(codes, inferred.shape[1]))


def fit_membership(
    blocks: Sequence[FloatArray], codes: IndexArray, rng: np.random.Generator
) -> MembershipModel:
    """Learn from the rows whose code is not -1. The blocks' columns must be of about unit size."""
    inputs, widths = _stack(blocks)
    rows = sample_rows(np.flatnonzero(codes >= 0), _MAX_ROWS, rng)
    labels = [1] if codes.max() == 1 else range(codes.max() + 1)
    fits = [_posterior(inputs[rows], codes[rows] == label, widths, _N_STEPS) for label in labels]
    return MembershipModel(inputs, codes, *map(np.array, zip(*fits, strict=True)))


def match_shift(
    blocks: Sequence[FloatArray],
    similarities: FloatArray,
    share: float,
    weights: FloatArray,
    rng: np.random.Generator,
) -> FloatArray:
    """Each row's chance of belonging to a shift, of which its similarity is a noisy sign.

    The best matches are a blurred sample of the shift. A few rounds of expectation-maximisation
    sharpen it by whatever else its rows have in common. `similarities` is NaN without a note.
    """
    inputs, widths = _stack(blocks)
    has_note, spread = ~np.isnan(similarities), np.nanstd(similarities) or 1.0
    signs = _TRUST_IN_WORDS * (similarities - np.nanmean(similarities)) / spread
    rows = sample_rows(np.flatnonzero(has_note), _MAX_ROWS, rng)

    def calibrated(log_odds: FloatArray, among: IndexArray | BoolArray) -> FloatArray:
        """Move all log-odds alike, until the rows `among` have the stated share."""
        part, reach = log_odds[among], np.abs(log_odds[among]).max() + 50
        offset = brentq(
            lambda c: np.average(expit(part + c), weights=weights[among]) - share, -reach, reach
        )
        return np.asarray(expit(log_odds + offset))

    chances = calibrated(_FIRST_SHARPNESS * signs, rows)
    for _ in range(_N_SHARPENINGS):
        shown = inputs @ _posterior(inputs[rows], chances[rows], widths, _N_QUICK_STEPS)[0]
        chances = np.where(has_note, calibrated(shown + signs, has_note), expit(shown))
    return chances


def _stack(blocks: Sequence[FloatArray]) -> tuple[FloatArray, IndexArray]:
    """The inputs, after a column of ones, and the blocks' widths."""
    blocks = [block for block in blocks if block.shape[1]]
    inputs = np.hstack([np.ones((len(blocks[0]), 1)), *blocks])
    return inputs, np.array([block.shape[1] for block in blocks])


def _posterior(
    inputs: FloatArray, is_member: FloatArray | BoolArray, widths: IndexArray, n_steps: int
) -> tuple[FloatArray, FloatArray]:
    """Interleave Newton steps on the coefficients with updates of their prior variances."""
    block = np.repeat(np.arange(len(widths)), widths)
    usual = 1 / widths  # so that a block moves the log-odds by about 1, however wide it is
    block_variances, variances = usual, usual[block]
    coefficients, identity = np.zeros(inputs.shape[1]), np.eye(inputs.shape[1])
    for _ in range(n_steps):
        precisions = np.append(_INTERCEPT_PRECISION, 1 / variances)
        chances = expit(inputs @ coefficients)
        weighted = inputs * np.sqrt(chances * (1 - chances))[:, None]
        factor = linalg.cholesky(weighted.T @ weighted + np.diag(precisions), check_finite=False)
        spread = linalg.solve_triangular(factor, identity, check_finite=False)
        gradient = inputs.T @ (chances - is_member) + precisions * coefficients
        step = spread @ (spread.T @ gradient)
        # Where the labels are separable, a full step can overshoot without end.
        coefficients -= step / max(1.0, np.sqrt(np.mean((inputs @ step) ** 2)) / 3)

        determined = (1 - precisions * np.sum(spread**2, axis=1))[1:]
        squares = coefficients[1:] ** 2
        pooled = np.bincount(block, squares * block_variances[block] / variances)
        block_variances = (pooled + usual) / (np.bincount(block, determined) + 1)
        variances = (squares + _TIE_TO_BLOCK * block_variances[block]) / (
            determined + _TIE_TO_BLOCK
        )
    return coefficients, spread
