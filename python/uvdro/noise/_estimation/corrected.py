"""Least squares with the attenuation from known feature noise undone."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from uvdro._inputs import Groups, read_rows
from uvdro._inputs.features import column_names, read_features
from uvdro._inputs.frames import AlignedScore
from uvdro._inputs.matrices import to_dense
from uvdro._utils.messages import InputError
from uvdro._utils.typing import FloatArray
from uvdro.noise._estimation.noisy_sample import NoisySample
from uvdro.noise._estimation.sample_moments import varying_columns
from uvdro.noise._estimation.stated_noise import choose_source
from uvdro.noise._people import People
from uvdro.noise._theory import least_squares as ls


class CorrectedLinearRegression(AlignedScore, RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Least squares that estimates the coefficients of the true features from noisy ones.

    It takes the noise's covariance off that of the features before solving (Fuller, 1987). That
    removes the part of the gap in mean residual that is due to noise. It also passes the noise on
    unshrunk, so from noisy features it predicts worse than ordinary least squares.

    Parameters
    ----------
    noise_covariance, reliability : float, array-like, DataFrame or dict, optional
        The noise, as in `audit` but the same for all rows. Give one of them, or `repeats` to `fit`.
        With none, this is ordinary least squares. Two-valued columns count as exact.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
        0 for a column that is constant, or a combination of others.
    intercept_ : float
    coef_stderr_ : ndarray of shape (n_features,)
        Sandwich standard errors, which allow for unequal variances and for estimating the noise
        from a reliability or from repeats. NaN for a column that has no coefficient of its own.
    intercept_stderr_ : float
    coef_covariance_ : ndarray of shape (n_features, n_features)
        The covariance of `coef_`, for contrasts.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Defined only when X has column names.
    """

    def __init__(self, *, noise_covariance: Any = None, reliability: Any = None) -> None:
        self.noise_covariance = noise_covariance
        self.reliability = reliability

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, repeats: Any = None) -> Self:
        """Fit the coefficients and their standard errors.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_samples, n_features)
            Features as measured.
        y : array-like of shape (n_samples,)
            Outcomes.
        sample_weight : array-like of shape (n_samples,), optional
            Sampling weights, as in `group_gaps`.
        repeats : DataFrame, list of tables or array, optional
            Repeated measurements, as in `audit`.

        Returns
        -------
        self

        Raises
        ------
        ValueError
            If the noise is larger than the data allow.
        """
        source, stated = choose_source(self.noise_covariance, self.reliability, repeats)
        rows = read_rows(X, y, sample_weight=sample_weight, task="regression").weighted()
        if len(rows) < 2:
            raise InputError("Least squares needs two or more rows, but there is 1 sample.")
        people = People(rows, {"": Groups.whole(len(rows))})
        x = to_dense(read_features(rows.X, self)).astype(np.float64)
        y, weights, (n_rows, n_features) = rows.y, people.weights, x.shape
        coef, influence = np.zeros(n_features), np.zeros(x.shape)
        centre, estimated = weights @ x / n_rows, np.zeros(n_features, dtype=bool)
        errors = y - weights @ y / n_rows

        if varying_columns(x).any():
            names = column_names(X if hasattr(self, "feature_names_in_") else x)
            sample = NoisySample(x, names, y, people, source, stated)
            sample.admit_noise()
            exact = sample.observed.deconvolve(sample.noise).without_noise()
            fit = ls.solve(exact, use_group=False)
            kept, centred = sample.columns, (x - centre)[:, sample.columns]
            errors = errors - centred @ fit.coef
            scores = centred * errors[:, None] + sample.noise_terms(fit.coef)
            coef[kept], influence[:, kept], estimated[kept] = fit.coef, scores @ fit.inverse, True

        freedom = n_rows - 1 - estimated.sum()
        scale = weights / np.sqrt(n_rows * freedom) if freedom > 0 else np.nan * weights
        self.coef_, self.intercept_ = coef, float(weights @ y / n_rows - centre @ coef)
        self.coef_covariance_ = (influence.T * scale**2) @ influence
        self.coef_stderr_ = np.where(estimated, np.sqrt(np.diag(self.coef_covariance_)), np.nan)
        self.intercept_stderr_ = float(np.linalg.norm(scale * (errors - influence @ centre)))
        return self

    def predict(self, X: Any) -> FloatArray:
        """Return ``X @ coef_ + intercept_``, of shape (n_samples,)."""
        check_is_fitted(self, "coef_")
        return np.asarray(read_features(X, self, reset=False) @ self.coef_ + self.intercept_)
