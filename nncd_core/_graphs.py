"""Spanning trees and connected parts, on the host."""

from typing import NamedTuple

import numpy as np

from nncd_kernels import Array

from ._backend import backend_of, loops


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


class Part(NamedTuple):
    """Rows and columns that share no seen entry with any others."""

    rows: tuple[int, ...]
    columns: tuple[int, ...]


def connected_parts(seen: Array) -> tuple[Part, ...]:
    """The sets of rows and columns that seen entries tie together, the largest first.

    It is empty if all are tied together.
    """
    be = backend_of(seen)
    xp, (height, width) = be.xp, seen.shape
    columns = seen[int(xp.argmax(xp.count_nonzero(seen, axis=1))), :]
    for _ in range(2):  # enough for most masks
        columns = xp.any(seen & xp.any(seen & columns, axis=1, keepdims=True), axis=0)
    if bool(xp.all(columns == xp.any(seen, axis=0))):
        return ()
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    i, j = np.nonzero(be.host(seen))
    links = coo_array((np.ones(len(i), bool), (i, height + j)), (height + width,) * 2)
    labels = connected_components(links, directed=False)[1]
    members = np.split(np.argsort(labels, kind="stable"), np.bincount(labels).cumsum()[:-1])
    parts = [
        Part(tuple(own[own < height].tolist()), tuple((own[own >= height] - height).tolist()))
        for own in sorted(members, key=len, reverse=True)
        if len(own) > 1
    ]
    return tuple(parts) if len(parts) > 1 else ()
