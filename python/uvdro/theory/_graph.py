"""Proposition 1: which unmeasured variables account for a shift."""

from collections.abc import Hashable, Iterable
from typing import Any

from uvdro._utils.messages import InputError
from uvdro._utils.optional import require


def is_valid_variable(
    graph: Any, candidate: Any, *, features: Any, label: Hashable, selector: Hashable
) -> bool:
    """Check that the label's law given the features and `candidate` survives the shift.

    That holds when the features and the candidate together d-separate the selector from the label.

    Parameters
    ----------
    graph : networkx.DiGraph or iterable of (cause, effect) pairs
        The causal graph, which must have no cycle.
    candidate : node or collection of nodes
        The unmeasured variable c. An empty collection asks whether the features suffice.
    features : node or collection of nodes
        What the model sees, x.
    label : node
        What it predicts, y.
    selector : node
        The variable z that decides whether a row is in the training or the test population.

    Returns
    -------
    bool

    Examples
    --------
    >>> graph = [("z", "c"), ("c", "x"), ("y", "x")]
    >>> is_valid_variable(graph, "c", features="x", label="y", selector="z")
    True
    """
    networkx, dag = _read_graph(graph, label, selector)
    given = _nodes(dag, features, "features", label, selector)
    given |= _nodes(dag, candidate, "candidate", label, selector)
    return bool(networkx.is_d_separator(dag, {selector}, {label}, given))


def find_minimal_variable(
    graph: Any, *, features: Any, label: Hashable, selector: Hashable, among: Any = None
) -> set[Any] | None:
    """Find a valid set of unmeasured nodes from which none can be dropped.

    Parameters
    ----------
    graph, features, label, selector
        As in `is_valid_variable`.
    among : node or collection of nodes, optional
        The nodes that could be annotated. The default is all but the label and the selector.

    Returns
    -------
    set or None
        A minimal set, which need not be the smallest. It is empty if the features suffice, so
        that the shift is a covariate shift. None means that no set of these nodes is valid.
    """
    networkx, dag = _read_graph(graph, label, selector)
    observed = _nodes(dag, features, "features", label, selector)
    if among is None:
        among = set(dag) - {label, selector}
    allowed = observed | _nodes(dag, among, "among", label, selector)
    separator = networkx.find_minimal_d_separator(
        dag, {selector}, {label}, included=observed, restricted=allowed
    )
    return None if separator is None else set(separator) - observed


def _read_graph(graph: Any, label: Hashable, selector: Hashable) -> tuple[Any, Any]:
    networkx = require("networkx", extra="theory", purpose="Checking a causal graph")
    if isinstance(graph, networkx.Graph) and not graph.is_directed():
        raise InputError("graph is undirected. Pass a networkx.DiGraph or (cause, effect) pairs.")
    try:
        dag = networkx.DiGraph(graph)
    except (networkx.NetworkXError, TypeError) as error:
        raise InputError(
            f"graph could not be read ({error}). Pass a networkx.DiGraph or (cause, effect) pairs."
        ) from error
    if not networkx.is_directed_acyclic_graph(dag):
        raise InputError(
            f"graph has the cycle {networkx.find_cycle(dag)}, but d-separation needs an acyclic "
            "graph. Remove an edge, or give each time step its own node."
        )
    for name, node in (("label", label), ("selector", selector)):
        if node not in dag:
            raise InputError(f"{name} is {node!r}, which is not one of the nodes {list(dag)}.")
    if label == selector:
        raise InputError(f"label and selector are both {label!r}. Name two different nodes.")
    return networkx, dag


def _nodes(dag: Any, nodes: Any, name: str, label: Hashable, selector: Hashable) -> set[Any]:
    is_single = nodes in dag or isinstance(nodes, str) or not isinstance(nodes, Iterable)
    found = {nodes} if is_single else set(nodes)
    if unknown := found - set(dag):
        raise InputError(f"{name} holds {unknown}, which is not among the nodes {list(dag)}.")
    if clash := found & {label, selector}:
        raise InputError(
            f"{name} holds {clash}, but the label and the selector are the nodes to be separated. "
            "Leave them out; to annotate the population itself, add a node for it below the "
            "selector."
        )
    return found
