"""Distances between rows, as a matrix or in O(n) memory."""

from uvdro._solver.distances.pairwise import pairwise_distances
from uvdro._solver.distances.rows import RowDistances, as_row_distances

__all__ = ["RowDistances", "as_row_distances", "pairwise_distances"]
