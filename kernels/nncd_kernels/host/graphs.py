"""Cheapest trees, groups and matchings in graphs."""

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


@kernel
def merge_groups(ends: np.ndarray, members: np.ndarray, joined: np.ndarray) -> None:
    """Join groups along a tree's (n − 1, 2) edges, in order. Group n + i is made by edge i.

    `members` is (2n − 1, n) booleans, whose first rows are the vertices alone. `joined` gets the
    edge that takes each group into a larger one.
    """
    count = members.shape[1]
    groups = np.empty(count, np.int64)
    for vertex in range(count):
        groups[vertex] = vertex
    for edge in range(len(ends)):
        a, b = groups[ends[edge, 0]], groups[ends[edge, 1]]
        joined[a] = joined[b] = edge
        for vertex in range(count):
            if groups[vertex] == a or groups[vertex] == b:
                groups[vertex], members[count + edge, vertex] = count + edge, True


@kernel
def side_costs(costs: np.ndarray, side: np.ndarray, own: np.ndarray, other: np.ndarray) -> None:
    """Write each vertex's least cost to another on its `own` side, and to one on the other."""
    for i in range(np.uint64(len(costs))):
        near = far = np.inf
        for j in range(np.uint64(len(costs))):
            cost, same = costs[i, j], side[i] == side[j]
            near = min(near, cost if same & (i != j) else np.inf)
            far = min(far, np.inf if same else cost)
        own[i], other[i] = near, far


@kernel
def match_greedily(costs: np.ndarray, partners: np.ndarray) -> None:
    """Pair the vertices of each (n, n) cost matrix, cheapest first. One may be its own partner.

    `partners` starts as −1. Two that are each other's cheapest would be paired in any order.
    """
    count = costs.shape[1]
    for k in range(len(costs)):
        for start in range(count):
            while partners[k, start] < 0:
                before, own = -1, start
                for _ in range(count + 1):  # ties could lead round in a circle
                    best, least = own, np.inf
                    for other in range(count):
                        if partners[k, other] < 0 and costs[k, own, other] < least:
                            best, least = other, costs[k, own, other]
                    if best in (before, own):
                        break
                    before, own = own, best
                partners[k, own], partners[k, best] = best, own


@kernel
def choose_farthest(
    places: np.ndarray, merits: np.ndarray, share: float, chosen: np.ndarray
) -> None:
    """Replace each −1 of `chosen` by the first column with a `share` of the greatest claim.

    A claim is a merit times the squared distance from those chosen; at first, from the origin.
    """
    count = np.uint64(len(merits))
    nearest, squares = np.zeros(len(merits)), np.empty(len(merits))
    for a in range(np.uint64(len(places))):
        for p in range(count):
            nearest[p] += places[a, p] ** 2
    for index in range(len(chosen)):
        most = 0.0
        for p in range(count):
            squares[p], most = 0.0, max(most, merits[p] * nearest[p])
        for p in range(count * np.uint64(chosen[index] < 0)):
            if not (nearest[p] < 0 or merits[p] * nearest[p] < share * most):
                chosen[index] = p
                break
        for a in range(np.uint64(len(places))):
            own = places[a, chosen[index]]
            for p in range(count):
                squares[p] += (places[a, p] - own) ** 2
        for p in range(count):
            nearest[p] = min(nearest[p], squares[p]) if index else squares[p]
        nearest[chosen[index]] = -1
