"""The exact projection under the constraints of one forest, as `cpp/solver/levels.hpp` explains."""

from typing import NamedTuple

import numpy as np

from uvdro._solver.backend.fallback.forest import NONE
from uvdro._solver.backend.fallback.runtime import Records, kernel, record
from uvdro._utils.typing import FloatArray, IndexArray

# An edge is cut only if its flow is negative beyond rounding. Otherwise noise could cut an edge
# that pricing then finds violated, for ever.
_FLOW_ROUNDING = 4e-15

# Slots are ordered parents first, with the ground in slot 0.
_SLOT = record(
    share=np.float64,
    gain=np.float64,
    offset=np.float64,
    outflow=np.float64,  # of the subtree, less the branches that pull away
    mass=np.float64,  # likewise
    node=np.int32,
    uncut_parent=np.int32,
    parent=np.int32,
    root=np.int32,
    direction=np.int8,  # +1 if the edge leaves this node, -1 if it enters
    side=np.int8,  # of the trial level
)
# Indexed by the root's slot.
_TREE = record(
    mass=np.float64, gain=np.float64, offset=np.float64, level=np.float64, is_split=np.bool_
)


class Moments(NamedTuple):
    """How the weights' two moments depend on the multipliers while the same edges stay tight.

    A free tree is one that does not hold the ground; its gain is the mean over its rows.
    """

    free_mass: float
    free_gain: float
    free_scatter: float
    fixed_mean: float
    fixed_square: float

    def mean(self, eta: float, scale: float) -> float:
        return self.fixed_mean + self.free_mass * (self.free_gain - eta) / scale

    def mean_square(self, eta: float, scale: float) -> float:
        lead = self.free_gain - eta
        free_square = self.free_scatter + self.free_mass * lead * lead
        return self.fixed_square + free_square / scale / scale


class Levels:
    def __init__(self, n_nodes: int) -> None:
        self._slots, self._trees = np.zeros(n_nodes, _SLOT), np.zeros(n_nodes, _TREE)
        self._slots[0]["node"], self._slots[0]["uncut_parent"] = n_nodes - 1, NONE
        self._queue = np.empty(n_nodes, np.int64)

    def load(self, links: Records, shares: FloatArray, gains: FloatArray) -> None:
        """Take a snapshot of the forest, which `solve` may then be run on repeatedly."""
        _load(links, shares, gains, self._slots, np.full(len(links), NONE, np.int64), self._queue)

    def solve(self, eta: float, scale: float) -> Moments:
        """Project (gains - eta) / scale."""
        return Moments(*_solve(self._slots, self._trees, self._queue, eta, scale))

    def store(self, links: Records, weights: FloatArray, roots: IndexArray) -> None:
        """Write the last solution: flows and cuts to the forest, each node's weight and root."""
        _store(self._slots, self._trees, links, weights, roots)


@kernel()
def _load(
    links: Records,
    shares: FloatArray,
    gains: FloatArray,
    slots: Records,
    slot_of_node: IndexArray,
    path: IndexArray,
) -> None:
    slot_of_node[len(shares)], n_slots = 0, 1
    for start in range(len(shares)):
        node, depth = start, 0
        while node != NONE and slot_of_node[node] == NONE:
            path[depth] = node
            node, depth = links[node].parent, depth + 1
        parent = NONE if node == NONE else slot_of_node[node]
        for step in range(depth - 1, -1, -1):
            node = path[step]
            slot, link = slots[n_slots], links[node]
            slot.node, slot.uncut_parent = node, parent
            slot.share, slot.gain = shares[node], gains[node]
            slot.direction = 1 if link.upward else -1
            slot.offset = 0 if parent == NONE else slots[parent].offset + slot.direction * link.cost
            slot_of_node[node] = parent = n_slots
            n_slots += 1


@kernel()
def _solve(
    slots: Records, trees: Records, queue: IndexArray, eta: float, scale: float
) -> tuple[float, float, float, float, float]:
    for k in range(len(slots)):
        slots[k].parent, queue[k] = slots[k].uncut_parent, k
    unsettled = queue
    while len(unsettled) > 0:
        _find_levels(slots, trees, unsettled, eta, scale)
        _find_flows(slots, unsettled, _FLOW_ROUNDING * (1 + abs(eta) + scale))
        unsettled = queue[: _split_trees(slots, trees, unsettled)]
    return _moments(slots, trees)


@kernel()
def _find_levels(
    slots: Records, trees: Records, unsettled: IndexArray, eta: float, scale: float
) -> None:
    for k in unsettled:
        slot = slots[k]
        slot.root = k if slot.parent == NONE else slots[slot.parent].root
        tree = trees[slot.root]
        if slot.parent == NONE:
            tree.mass = tree.gain = tree.offset = tree.level = 0.0
            tree.is_split = False
        tree.mass += slot.share
        tree.gain += slot.share * slot.gain
        tree.offset += slot.share * slot.offset
    for k in unsettled:
        slot = slots[k]
        tree = trees[slot.root]
        if slot.parent == NONE and k != 0:
            tree.gain /= tree.mass
            tree.offset /= tree.mass
            tree.level = (tree.gain - eta) / scale - tree.offset
        slot.outflow = slot.share * (slot.gain - eta - scale * (tree.level + slot.offset))
        slot.mass = slot.share


@kernel()
def _find_flows(slots: Records, unsettled: IndexArray, rounding: float) -> None:
    """A branch whose flow would be negative pulls away from its parent, and passes nothing up."""
    for place in range(len(unsettled) - 1, -1, -1):
        slot = slots[unsettled[place]]
        if slot.parent == NONE:
            slot.side = 0 if unsettled[place] == 0 else 1 if slot.outflow > 0 else -1
        elif slot.direction * slot.outflow < -rounding * slot.mass:
            slot.side = -slot.direction
        else:
            slot.side = 0
            slots[slot.parent].outflow += slot.outflow
            slots[slot.parent].mass += slot.mass


@kernel()
def _split_trees(slots: Records, trees: Records, unsettled: IndexArray) -> int:
    """Cut between the sides, move the slots that are still unsettled up, and count them."""
    for k in unsettled:
        slot = slots[k]
        if slot.parent == NONE:
            continue
        if slot.side == 0:
            slot.side = slots[slot.parent].side
        elif slot.side != slots[slot.parent].side:
            slot.parent = NONE
            trees[slot.root].is_split = True
    n_left = 0
    for k in unsettled:
        if slots[k].side != 0 and trees[slots[k].root].is_split:  # what stays grounded is final
            unsettled[n_left] = k
            n_left += 1
    return n_left


@kernel()
def _moments(slots: Records, trees: Records) -> tuple[float, float, float, float, float]:
    free_mass = free_gain = free_scatter = fixed_mean = fixed_square = 0.0
    for k in range(1, len(slots)):
        slot = slots[k]
        tree = trees[slot.root]
        fixed = slot.offset if slot.root == 0 else slot.offset - tree.offset
        fixed_square += slot.share * fixed * fixed
        if slot.root == 0:
            fixed_mean += slot.share * fixed
        if slot.parent == NONE:
            step = tree.gain - free_gain
            free_mass += tree.mass
            free_gain += step * (tree.mass / free_mass)
            free_scatter += tree.mass * step * (tree.gain - free_gain)
    return free_mass, free_gain, free_scatter, fixed_mean, fixed_square


@kernel()
def _store(
    slots: Records, trees: Records, links: Records, weights: FloatArray, roots: IndexArray
) -> None:
    for k in range(len(slots)):
        slot = slots[k]
        link, flow = links[slot.node], slot.direction * slot.outflow
        if slot.parent == NONE:
            link.parent = NONE
        link.flow = flow if flow > 0 else 0.0
        weights[slot.node] = trees[slot.root].level + slot.offset
        roots[slot.node] = slots[slot.root].node
