from itertools import combinations

import networkx as nx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from uvdro.theory import find_minimal_variable, is_valid_variable

ROLES = {"features": "x", "label": "y", "selector": "z"}
ROTATION = [("z", "angle"), ("angle", "x"), ("y", "x"), ("pen", "x")]


def test_conditioning_on_the_image_opens_a_path_that_only_the_angle_blocks():
    assert is_valid_variable(ROTATION, "angle", **ROLES)
    assert not is_valid_variable(ROTATION, [], **ROLES)
    assert not is_valid_variable(ROTATION, "pen", **ROLES)
    assert find_minimal_variable(ROTATION, **ROLES) == {"angle"}
    assert find_minimal_variable(ROTATION, among=["pen"], **ROLES) is None


def test_a_covariate_shift_needs_nothing_and_a_collider_spoils_it():
    graph = nx.DiGraph([("z", "x"), ("x", "y"), ("z", "report"), ("y", "report")])
    assert find_minimal_variable(graph, **ROLES) == set()
    assert not is_valid_variable(graph, "report", **ROLES)


def test_nothing_accounts_for_a_direct_shift_of_the_label():
    assert find_minimal_variable([("z", "y"), ("y", "x"), ("c", "x")], **ROLES) is None


@given(st.permutations("xyzabc"), st.lists(st.booleans(), min_size=15, max_size=15))
def test_the_search_agrees_with_trying_every_set(order, present):
    graph = nx.DiGraph(
        [edge for edge, keep in zip(combinations(order, 2), present, strict=True) if keep]
    )
    graph.add_nodes_from(order)
    subsets = [set(nodes) for size in range(4) for nodes in combinations("abc", size)]
    valid = [nodes for nodes in subsets if is_valid_variable(graph, nodes, **ROLES)]
    minimal = [nodes for nodes in valid if not any(other < nodes for other in valid)]
    assert find_minimal_variable(graph, **ROLES) in (minimal or [None])


@pytest.mark.parametrize(
    ("graph", "candidate", "roles", "message"),
    [
        ([*ROTATION, ("x", "z")], "angle", {}, "cycle"),
        (nx.Graph(ROTATION), "angle", {}, "undirected"),
        (3, "angle", {}, "could not be read"),
        (ROTATION, "angel", {}, "candidate holds {'angel'}"),
        (ROTATION, "z", {}, "nodes to be separated"),
        (ROTATION, "angle", {"label": "digit"}, "label is 'digit'"),
        (ROTATION, "angle", {"label": "z"}, "both 'z'"),
    ],
)
def test_bad_input_is_named(graph, candidate, roles, message):
    with pytest.raises(ValueError, match=message):
        is_valid_variable(graph, candidate, **(ROLES | roles))
