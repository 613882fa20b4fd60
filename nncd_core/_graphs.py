"""Spanning trees, on the host."""

import numpy as np

from ._backend import loops


def spanning_forest(edges: np.ndarray, costs: np.ndarray) -> np.ndarray:
    """Which of the distinct (E, 2) edges are in the cheapest forest that joins all they join."""
    taken, roots = np.zeros(len(edges), bool), np.arange(edges.max(initial=0) + 1)
    loops().kruskal(
        np.array(edges, np.int64, order="C"), np.argsort(costs, kind="stable"), taken, roots
    )
    return taken


def spanning_tree(costs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The cheapest tree under (n, n) costs: its vertices from the root on, and their parents."""
    order, parents = np.arange(len(costs)), np.zeros(len(costs), np.int64)
    loops().prim(np.ascontiguousarray(costs), order, parents)
    return order, parents
