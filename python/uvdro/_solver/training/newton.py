"""Newton's equations for a weighted loss, and for one whose weights answer back."""

import numpy as np
from scipy import sparse

from uvdro._losses import Expansion
from uvdro._solver.backend import Projection
from uvdro._solver.risk.adversary import Adversary
from uvdro._solver.training.design import Design
from uvdro._utils.typing import FloatArray, Matrix

_MAX_DIRECT = 100  # parameters; beyond this, conjugate gradients are cheaper than the Hessian
_MAX_DIRECT_UNPENALISED = 1500  # where nothing else keeps the system well conditioned
_MAX_CG_STEPS = 500
_ROWS_A_CHUNK = 1024


class WeightResponse:
    """How the projected weights move with the row losses: a factor F of the Jacobian F'F.

    While the same constraints stay tight, each tree's weights move with its mean loss, except in
    the directions that would change a moment which is at its bound.
    """

    def __init__(self, adversary: Adversary, projection: Projection, mu: float) -> None:
        free = np.flatnonzero(projection.trees >= 0)
        trees, shares = projection.trees[free], adversary.shares[free]
        roots = np.sqrt(np.bincount(trees, shares))
        tree_of_row = projection.trees[adversary.node_of_row]
        rows = np.flatnonzero(tree_of_row >= 0)
        stiffness = roots * np.sqrt(mu + projection.norm_multiplier)
        entries = adversary.row_shares[rows] / stiffness[tree_of_row[rows]]
        starts = np.concatenate([[0], np.cumsum(tree_of_row >= 0)])
        shape = (len(roots), len(tree_of_row))
        self.averages = sparse.csc_array((entries, tree_of_row[rows], starts), shape=shape)

        held = [roots] if projection.eta > 0 else []
        if projection.norm_multiplier > 0:
            held.append(np.bincount(trees, shares * projection.weights[free]) / roots)
        self._held = np.linalg.qr(np.reshape(held, (len(held), len(roots))).T)[0]

    def release(self, per_tree: FloatArray) -> FloatArray:
        return np.asarray(per_tree - self._held @ (self._held.T @ per_tree))

    def apply(self, change: FloatArray) -> FloatArray:
        """The change in the rows' masses that a change in their losses brings."""
        return np.asarray(self.release(self.averages @ change) @ self.averages)


class NewtonSystem:
    """The Hessian of ``masses @ losses + penalty``, plus the weights' response if given."""

    def __init__(
        self,
        design: Design,
        expansion: Expansion,
        masses: FloatArray,
        response: WeightResponse | None = None,
    ) -> None:
        self.design, self.expansion, self.masses = design, expansion, masses
        self._response = response
        self._shape = (len(expansion.slopes), design.width)
        limit = _MAX_DIRECT if design.l2 > 0 else _MAX_DIRECT_UNPENALISED
        self.is_direct = self._shape[0] * design.width <= limit

    def solve(self, gradient: FloatArray, accuracy: float) -> FloatArray:
        """The Newton step, with a relative residual of about `accuracy` or better."""
        if self.is_direct:
            return -solve_semidefinite(self.matrix(), gradient.ravel()).reshape(self._shape)
        return self._conjugate_gradients(gradient, accuracy)

    def curvatures(self, output: int) -> FloatArray:
        """One row of every data row's Hessian, times its mass."""
        unit = np.zeros((self._shape[0], 1))
        unit[output] = 1
        return self.masses * self.expansion.bend(unit)

    def matrix(self) -> FloatArray:
        n_outputs, width = self._shape
        X = self.design.matrix
        blocks = np.empty((n_outputs, width, n_outputs, width))
        for a in range(n_outputs):
            for b, curvature in enumerate(self.curvatures(a)[: a + 1]):
                blocks[a, :, b] = blocks[b, :, a] = _weighted_gram(X, curvature)
        hessian = blocks.reshape(n_outputs * width, n_outputs * width)
        hessian += np.diag(np.tile(self.design.penalties, n_outputs))
        if (response := self._response) is not None:
            factor = response.release(self.loss_gradients(response.averages))
            hessian += factor.T @ factor
        return hessian

    def loss_gradients(self, averages: Matrix) -> FloatArray:
        """The gradient of each entry of ``averages @ losses``, for a CSC array `averages`."""
        X, slopes = self.design.matrix, self.expansion.slopes
        return np.hstack([_dense(_scale_columns(averages, row) @ X) for row in slopes])

    def _times(self, direction: FloatArray) -> FloatArray:
        change, slopes = self.design.scores(direction), self.expansion.slopes
        per_score = self.masses * self.expansion.bend(change)
        if (response := self._response) is not None:
            per_score += slopes * response.apply(np.einsum("ki,ki->i", slopes, change))
        return self.design.pull_back(per_score) + self.design.penalties * direction

    def _conjugate_gradients(self, gradient: FloatArray, accuracy: float) -> FloatArray:
        """Preconditioned as if every row and output had the same curvature."""
        values, vectors = self.design.spectrum
        n_outputs = self._shape[0]
        typical = self.curvatures(n_outputs // 2)[n_outputs // 2].sum()
        diagonal = typical * values + self.design.penalties
        diagonal[diagonal <= 0] = 1

        def precondition(residual: FloatArray) -> FloatArray:
            if vectors is None:
                return np.asarray(residual / diagonal)
            return np.asarray((residual @ vectors / diagonal) @ vectors.T)

        step, residual = np.zeros_like(gradient), -gradient
        direction = precondition(residual)
        size = np.vdot(residual, direction)
        goal = accuracy**2 * size
        for _ in range(_MAX_CG_STEPS):
            product = self._times(direction)
            curvature = np.vdot(direction, product)
            if curvature <= 0:
                break
            step += size / curvature * direction
            residual = residual - size / curvature * product
            smoothed = precondition(residual)
            size, previous = np.vdot(residual, smoothed), size
            if size <= goal:
                break
            direction = smoothed + size / previous * direction
        return step


def solve_semidefinite(matrix: FloatArray, vector: FloatArray) -> FloatArray:
    """Solve a symmetric system, damping the directions that rounding has left without curvature."""
    scales = np.sqrt(np.maximum(matrix.diagonal(), 0))
    scales[scales == 0] = 1
    scaled = matrix / scales / scales[:, None] + 1e-13 * np.eye(len(vector))
    return np.asarray(np.linalg.solve(scaled, vector / scales) / scales)


def _dense(matrix: Matrix) -> FloatArray:
    return np.asarray(matrix.toarray() if sparse.issparse(matrix) else matrix)


def _scale_columns(matrix: Matrix, factors: FloatArray) -> Matrix:
    data = matrix.data * np.repeat(factors, np.diff(matrix.indptr))
    return sparse.csc_array((data, matrix.indices, matrix.indptr), shape=matrix.shape)


def _weighted_gram(X: Matrix, weights: FloatArray) -> FloatArray:
    if sparse.issparse(X):
        return _dense(_scale_columns(X.T, weights) @ X)
    gram = np.zeros((X.shape[1], X.shape[1]))
    for top in range(0, len(X), _ROWS_A_CHUNK):  # so that the temporary stays in cache
        rows = slice(top, top + _ROWS_A_CHUNK)
        gram += X[rows].T @ np.einsum("i,ij->ij", weights[rows], X[rows])
    return gram
