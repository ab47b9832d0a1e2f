"""What the kernels take and give."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from uvdro._utils.typing import FloatArray, IndexArray, Matrix


@dataclass(frozen=True, slots=True, eq=False)
class Term:
    """`weight` times the distance between the items that two rows point to.

    The items are the rows of a C-ordered float64 array or a canonical CSR array, except that
    "table" has a square matrix of their distances, and "labels" has a radius for each item:
    different labels are the sum of their radii apart.
    """

    metric: Literal["euclidean", "sqeuclidean", "manhattan", "table", "labels"]
    items: Matrix
    item_of_row: IndexArray
    weight: float = 1.0


class Projection(NamedTuple):
    """A solution of the proximal problem that `cpp/solver/projector.hpp` states."""

    weights: FloatArray
    trees: IndexArray  # rows with one label move together with the losses; -1 does not move
    sources: IndexArray
    targets: IndexArray
    costs: FloatArray
    flows: FloatArray  # the plan B, divided by the number of rows
    eta: float  # the multiplier of the bound on the mean
    norm_multiplier: float
    converged: bool
