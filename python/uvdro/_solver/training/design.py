"""The features in coordinates that suit Newton's method."""

from functools import cached_property

import numpy as np
from scipy import linalg, sparse

from uvdro._solver.distances.terms import is_mostly_zero
from uvdro._utils.typing import FloatArray, Matrix

_MAX_DENSIFIED = 2**22
_MAX_FACTORED_WIDTH = 2048


class Design:
    """A linear map from parameters, of shape (n_outputs, width), to scores.

    Features are centred unless that would fill in a sparse column, and the intercept is a last
    column of ones. Without a penalty, dense ones are also orthonormalised, which settles collinear
    columns once and for all.
    """

    def __init__(self, X: Matrix, shares: FloatArray, *, l2: float, fit_intercept: bool) -> None:
        n_rows, n_features = X.shape
        if l2 == 0 and is_mostly_zero(X):  # else each Newton step would multiply out the zeros
            X = sparse.csr_array(X)
        elif sparse.issparse(X) and n_rows * n_features <= _MAX_DENSIFIED:
            X = X.toarray()
        X = X.astype(np.float64, copy=False)
        self.shares, self.l2, self.fit_intercept = shares, l2, fit_intercept
        self._offset = np.zeros(n_features)
        self._to_coef: FloatArray | None = None
        self._from_coef: FloatArray | None = None
        ones = np.ones((n_rows, int(fit_intercept)))
        if sparse.issparse(X):
            X = self._centre_full_columns(X) if fit_intercept else X
            self.matrix = sparse.hstack([X, sparse.csr_array(ones)], format="csr")
        else:
            self.matrix = np.hstack([X, ones])
            features = self.matrix[:, :n_features]
            if fit_intercept:
                # About the first row, a constant column's mean is exact.
                features -= X[0]
                mean = shares @ features
                features -= mean
                self._offset = X[0] + mean
            if l2 == 0 and min(n_rows, n_features) in range(1, _MAX_FACTORED_WIDTH):
                self.matrix = np.hstack([self._orthonormalise(features), ones])
        self.width = self.matrix.shape[1]
        self.n_penalised = self.width - fit_intercept
        self.penalties = np.where(np.arange(self.width) < self.n_penalised, l2, 0.0)

    def _centre_full_columns(self, X: Matrix) -> Matrix:
        """Only a column with no zeros can have an offset that swamps its spread."""
        X = sparse.csr_array(X)
        is_full = np.bincount(X.indices, minlength=X.shape[1]) == X.shape[0]
        if is_full.any():
            self._offset[is_full] = np.median(X[:, is_full].toarray(), axis=0)
            X = sparse.csr_array((X.data - self._offset[X.indices], X.indices, X.indptr), X.shape)
        return X

    def _orthonormalise(self, features: FloatArray) -> FloatArray:
        # Scaled by their uncentred sizes, all columns carry about the same rounding error.
        sizes = np.abs(features).max(axis=0) + np.abs(self._offset)
        sizes[sizes == 0] = 1
        weighted = features * np.sqrt(self.shares)[:, None] / sizes
        _, singular, axes = np.linalg.svd(np.linalg.qr(weighted, mode="r"), full_matrices=False)
        n_rows, n_features = features.shape
        rounding = np.finfo(float).eps * (singular[0] * n_rows**0.5 + n_features**0.5)
        kept = singular > 4 * rounding
        self._to_coef = axes[kept] / singular[kept, None] / sizes
        self._from_coef = (axes[kept] * singular[kept, None] * sizes).T
        return np.asarray(features @ self._to_coef.T)

    def scores(self, parameters: FloatArray) -> FloatArray:
        return np.asarray(parameters @ self.matrix.T)

    def pull_back(self, per_score: FloatArray) -> FloatArray:
        """The transpose of `scores`."""
        return np.asarray(per_score @ self.matrix)

    def penalty(self, parameters: FloatArray) -> float:
        return float(np.sum(self.penalties * parameters**2)) / 2

    @cached_property
    def mean_squares(self) -> FloatArray:
        """Each column's weighted mean square."""
        if sparse.issparse(self.matrix):
            return np.asarray(self.shares @ self.matrix.power(2))
        return np.asarray(np.einsum("i,ij,ij->j", self.shares, self.matrix, self.matrix))

    @cached_property
    def spectrum(self) -> tuple[FloatArray, FloatArray | None]:
        """The eigenvalues and vectors of the second-moment matrix, or else just its diagonal."""
        if sparse.issparse(self.matrix) or self.width > _MAX_FACTORED_WIDTH or self.l2 == 0:
            return self.mean_squares, None
        weighted = self.matrix[:, : self.n_penalised] * np.sqrt(self.shares)[:, None]
        values, vectors = np.linalg.eigh(weighted.T @ weighted)
        if self.fit_intercept:  # centring made the ones an eigenvector
            values, vectors = np.append(values, 1.0), linalg.block_diag(vectors, 1.0)
        return np.maximum(values, 0), vectors

    def to_model(self, parameters: FloatArray) -> tuple[FloatArray, FloatArray]:
        """The coefficients and intercepts for the original features."""
        coef = parameters[:, : self.n_penalised].copy()
        if self._to_coef is not None:
            coef = coef @ self._to_coef
        if not self.fit_intercept:
            return coef, np.zeros(len(coef))
        return coef, parameters[:, -1] - coef @ self._offset

    def from_model(self, coef: FloatArray, intercept: FloatArray) -> FloatArray:
        slopes = coef if self._from_coef is None else coef @ self._from_coef
        if not self.fit_intercept:
            return slopes
        return np.column_stack([slopes, intercept + coef @ self._offset])
