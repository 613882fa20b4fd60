"""Spanning trees, on the host."""

import numpy as np

_NEIGHBOURS = 16  # a shortest tree hardly ever reaches further


def spanning_forest(edges: np.ndarray, costs: np.ndarray) -> np.ndarray:
    """Which of the distinct (E, 2) edges are in the cheapest forest that joins all they join."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import minimum_spanning_tree

    order, size = np.argsort(costs, kind="stable"), edges.max(initial=0) + 1
    # Each edge's weight is its place in that order: never zero, and it names the edge.
    graph = coo_array((np.arange(1.0, len(edges) + 1), tuple(edges[order].T)), (size, size))
    taken = np.zeros(len(edges), bool)
    taken[order[minimum_spanning_tree(graph).data.astype(int) - 1]] = True
    return taken


def spanning_tree(places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A short tree over the rows: their order from its root, and each one's parent.

    It is the shortest among the edges to each row's nearest few, and to the next row.
    """
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import breadth_first_order, minimum_spanning_tree

    count, gram = len(places), places @ places.T
    squares, few = (
        gram.diagonal() + gram.diagonal()[:, None] - 2 * gram,
        min(_NEIGHBOURS, count - 1),
    )
    rows = np.arange(count)[:, None]
    others = np.c_[np.argpartition(squares, few)[:, : few + 1], (rows + 1) % count]
    rows = np.broadcast_to(rows, others.shape).ravel()
    lengths = 1 + squares[rows, others.ravel()]  # a length of zero would mean no edge
    tree = minimum_spanning_tree(coo_array((lengths, (rows, others.ravel())), (count, count)))
    order, parents = breadth_first_order(tree, 0, directed=False)
    return order, parents.clip(0)
