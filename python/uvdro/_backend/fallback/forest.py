"""The support of the transport plan, kept as a forest of parent pointers.

Nodes 0 .. n - 1 are rows. Node n is the ground, whose weight is 0, so that a free edge from the
ground to a row says that the row's weight is not negative. The ground is always a root.
"""

import numpy as np

from uvdro._backend.fallback.runtime import Records, kernel, record, spans
from uvdro._typing import IndexArray

NONE = -1
# The constraint weight[source] - weight[target] <= cost. Its multiplier is a flow along it.
EDGE = record(source=np.int64, target=np.int64, cost=np.float64)
# A node's edge to its parent, which is upward if it leaves the node.
_LINK = record(cost=np.float64, flow=np.float64, parent=np.int64, upward=np.bool_)
_STEPS_PER_CALL = 2**25


def empty_forest(n_rows: int) -> Records:
    links = np.zeros(n_rows + 1, _LINK)
    links["parent"] = NONE
    return links


def offer_edges(links: Records, roots: IndexArray, edges: Records, tolerance: float) -> bool:
    """Offer each edge in turn, given each node's root, and return whether the forest changed.

    An edge joins two trees, at no flow. Within one tree, it takes the flow round its cycle if that
    saves more than `tolerance` a unit, and replaces an edge that empties. Neither changes any
    node's net outflow.
    """
    trees, sizes = roots.copy(), np.bincount(roots, minlength=len(links))  # a union-find
    visits, changed = np.full(len(links), NONE, np.int64), False
    for span in spans(0, len(edges), 1 + _STEPS_PER_CALL // len(links)):
        changed |= _offer(links, trees, sizes, visits, edges, span.start, span.stop, tolerance)
    return changed


@kernel()
def _offer(
    links: Records,
    trees: IndexArray,
    sizes: IndexArray,
    visits: IndexArray,
    edges: Records,
    start: int,
    stop: int,
    tolerance: float,
) -> bool:
    ground, changed = len(links) - 1, False
    for k in range(start, stop):
        source, target, cost = edges[k].source, edges[k].target, edges[k].cost
        moved, kept = _find_tree(trees, source), _find_tree(trees, target)
        if moved == kept:
            apex = _common_ancestor(links, visits, k, source, target)
            amount, emptied, upward = _push_round_cycle(
                links, source, target, apex, cost + tolerance
            )
            if emptied == NONE:
                continue
        else:
            amount, emptied = 0.0, NONE
            upward = kept == ground or (moved != ground and sizes[moved] <= sizes[kept])
            if not upward:
                moved, kept = kept, moved
            trees[moved] = kept
            sizes[kept] += sizes[moved]
        node, parent = (source, target) if upward else (target, source)
        _rehang(links, node, parent, cost, amount, upward, emptied)
        changed = True
    return changed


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
    links: Records, source: int, target: int, apex: int, unit_cost: float
) -> tuple[float, int, bool]:
    """Push flow from the target up to the apex and down to the source, if that lowers the cost.

    Returns the amount, the node whose link emptied or else NONE, and whether that is above the
    source.
    """
    amount, emptied, above_source = np.inf, NONE, False
    for climbing in (False, True):
        node = target if climbing else source
        while node != apex:
            link = links[node]
            against = link.upward != climbing
            unit_cost += -link.cost if against else link.cost
            if against and link.flow < amount:
                amount, emptied, above_source = link.flow, node, not climbing
            node = link.parent
    if unit_cost >= 0:
        return 0.0, NONE, False
    for climbing in (False, True):
        node = target if climbing else source
        while node != apex:
            link = links[node]
            link.flow += -amount if link.upward != climbing else amount
            node = link.parent
    return amount, emptied, above_source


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
