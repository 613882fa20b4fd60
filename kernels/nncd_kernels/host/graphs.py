"""Cheapest spanning trees."""

import numpy as np

from ..cpu.jit import kernel


@kernel
def kruskal(edges: np.ndarray, order: np.ndarray, taken: np.ndarray, roots: np.ndarray) -> None:
    """Mark each edge that, in this order, joins two trees. Each vertex starts as its own root."""
    for edge in order:
        i, j = edges[edge, 0], edges[edge, 1]
        while roots[i] != i:
            roots[i] = roots[roots[i]]
            i = roots[i]
        while roots[j] != j:
            roots[j] = roots[roots[j]]
            j = roots[j]
        taken[edge], roots[i] = i != j, j


@kernel
def prim(costs: np.ndarray, order: np.ndarray, parents: np.ndarray) -> None:
    """Grow a tree from vertex 0 under (n, n) costs. `order` starts as a range, `parents` as 0."""
    nearest = costs[0].copy()
    for done in range(1, len(order)):
        best = done
        for k in range(done, len(order)):
            vertex = order[k]
            if costs[order[done - 1], vertex] < nearest[vertex]:
                nearest[vertex], parents[vertex] = costs[order[done - 1], vertex], order[done - 1]
            if nearest[vertex] < nearest[order[best]]:
                best = k
        order[done], order[best] = order[best], order[done]
