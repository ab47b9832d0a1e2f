"""The support of the transport plan, kept as a forest of parent pointers.

Nodes 0 .. n - 1 are rows. Node n is the ground, whose weight is 0, so that a free edge from the
ground to a row says that the row's weight is not negative. The ground is always a root.
"""

from typing import NamedTuple

import numpy as np

from uvdro._solver.backend.fallback.runtime import Records, kernel, record, spans
from uvdro._utils.typing import FloatArray, IndexArray

NONE = -1
# A node's edge to its parent, which is upward if it leaves the node.
_LINK = record(cost=np.float64, flow=np.float64, parent=np.int64, upward=np.bool_)
_OVER_RELAXATION = 1.5
_STEPS_PER_CALL = 2**25


class Pool(NamedTuple):
    """Constraints weight[source] - weight[target] <= cost, in compressed rows of sources."""

    starts: IndexArray
    targets: IndexArray
    costs: FloatArray


def lower_to_pool(pool: Pool, weights: FloatArray, tolerance: float) -> None:
    """Lower weights, in place, as little as the pool's constraints require."""
    # A bound comes from a lighter row, so in this order few sweeps are needed.
    while _lower_rows(pool, np.argsort(weights, kind="stable"), weights, tolerance):
        pass


@kernel()
def _lower_rows(pool: Pool, rows: IndexArray, weights: FloatArray, tolerance: float) -> bool:
    moved = False
    for row in rows:
        for k in range(pool.starts[row], pool.starts[row + 1]):
            bound = weights[pool.targets[k]] + pool.costs[k]
            if weights[row] - bound > tolerance:
                weights[row], moved = bound, True
    return moved


def empty_forest(n_rows: int) -> Records:
    links = np.zeros(n_rows + 1, _LINK)
    links["parent"] = NONE
    return links


def offer_violated_edges(
    links: Records,
    roots: IndexArray,
    pool: Pool,
    shares: FloatArray,
    weights: FloatArray,
    scale: float,
    tolerance: float,
) -> float:
    """Offer each row's most violated edge, and return the worst that changed anything, or 0.

    An edge that closes a cycle sends flow round it in the cheaper direction until some edge is
    empty, and that one leaves. Between two of the trees in `roots`, an edge also brings about the
    flow that would make it tight if only its ends moved, which moves those `weights`.
    """
    merges = roots.copy(), np.bincount(roots, minlength=len(links))
    visits = np.full(len(links), NONE, np.int64)
    return max(
        _offer_rows(
            links, roots, *merges, visits, pool, shares, weights, scale, tolerance, s.start, s.stop
        )
        for s in spans(0, len(shares), 1 + _STEPS_PER_CALL // len(links))
    )


@kernel()
def _offer_rows(
    links: Records,
    roots: IndexArray,
    trees: IndexArray,
    sizes: IndexArray,
    visits: IndexArray,
    pool: Pool,
    shares: FloatArray,
    weights: FloatArray,
    scale: float,
    tolerance: float,
    start: int,
    stop: int,
) -> float:
    """`trees` and `sizes` are a union-find that starts from `roots`."""
    ground, worst = len(links) - 1, 0.0
    for row in range(start, stop):
        source, target, cost, excess = ground, row, 0.0, -weights[row]
        for k in range(pool.starts[row], pool.starts[row + 1]):
            violation = weights[row] - weights[pool.targets[k]] - pool.costs[k]
            if violation > excess:
                source, target, cost, excess = row, pool.targets[k], pool.costs[k], violation
        if excess <= tolerance:
            continue

        flow = 0.0
        if roots[source] != roots[target]:
            source_give = 0.0 if source == ground else 1 / shares[source]
            mass = _OVER_RELAXATION * excess / (source_give + 1 / shares[target])
            weights[source] -= mass * source_give
            weights[target] += mass / shares[target]
            flow = mass * scale

        moved, kept = _find_tree(trees, source), _find_tree(trees, target)
        if moved == kept:
            apex = _common_ancestor(links, visits, row, source, target)
            flow, emptied, upward = _push_round_cycle(
                links, source, target, apex, cost + tolerance / 2, flow
            )
        else:
            emptied = NONE
            upward = kept == ground or (moved != ground and sizes[moved] <= sizes[kept])
            if not upward:
                moved, kept = kept, moved
            trees[moved] = kept
            sizes[kept] += sizes[moved]

        enters = moved != kept or emptied != NONE
        if enters:
            node, parent = (source, target) if upward else (target, source)
            _rehang(links, node, parent, cost, flow, upward, emptied)
        if excess > worst and (enters or roots[source] != roots[target]):
            worst = excess
    return worst


@kernel()
def _find_tree(trees: IndexArray, node: int) -> int:
    while trees[node] != node:
        trees[node] = trees[trees[node]]
        node = trees[node]
    return node


@kernel()
def _common_ancestor(links: Records, visits: IndexArray, visit: int, a: int, b: int) -> int:
    """Climbs from both ends in turn, so that the cost is the cycle's length, not the depth."""
    while a == NONE or visits[a] != visit:
        if a != NONE:
            visits[a] = visit
            a = links[a].parent
        a, b = b, a
    return a


@kernel()
def _push_round_cycle(
    links: Records, source: int, target: int, apex: int, unit_cost: float, flow: float
) -> tuple[float, int, bool]:
    """The cycle runs along the new edge, up from its target to the apex and down to its source.

    Returns the edge's flow, the node whose link emptied or else NONE, and whether that node is
    above the source.
    """
    forward, back = (np.inf, NONE, False), (flow, NONE, False)  # the bottlenecks
    for climbing in (False, True):
        node = target if climbing else source
        while node != apex:
            link = links[node]
            against = link.upward != climbing
            unit_cost += -link.cost if against else link.cost
            if against and link.flow < forward[0]:
                forward = link.flow, node, not climbing
            if not against and link.flow < back[0]:
                back = link.flow, node, not climbing
            node = link.parent
    room, emptied, above_source = forward if unit_cost < 0 else back
    amount = room if unit_cost < 0 else -room
    for climbing in (False, True):
        node = target if climbing else source
        while node != apex and amount != 0:
            link = links[node]
            link.flow += -amount if link.upward != climbing else amount
            node = link.parent
    return flow + amount, emptied, above_source


@kernel()
def _rehang(
    links: Records, node: int, parent: int, cost: float, flow: float, upward: bool, last: int
) -> None:
    """Give `node` a new link, and reverse its path up to the root or to `last`, whose link goes."""
    while node != NONE:
        link = links[node]
        above = NONE if node == last else link.parent
        cost, link.cost = link.cost, cost
        flow, link.flow = link.flow, flow
        upward, link.upward = not link.upward, upward
        link.parent = parent
        node, parent = above, node
