"""Triangles over the points of a moving surface, on the host.

A chart is one frame's image of the side that it shows. The best chart gives the mesh, and the
others add what that one hides.
"""

from itertools import chain, islice

import numpy as np

FRAMES = 12  # that are charts, and in which the edges' lengths are compared
_FEW = 20_000  # points; with more, a chart takes a good part of a second
_FOR_FEW, _FOR_MANY = (3, FRAMES), (1, 4)  # charts that compete to be the first, and charts in all
_NEIGHBOURS = 8  # the distance to the last of these is a point's spacing
_LONGEST = 2.0  # spacings. Among points scattered at random, hardly an edge is longer.
_ENOUGH = 0.99  # with this share of the points in the mesh, no more charts are tried


def _charted(shapes: np.ndarray, chart: int, image: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """Delaunay's triangles in one frame's image, less those with a side that is long in any frame.

    Such a side spans a hole or a bay, or joins two layers that only lie over each other.
    """
    from scipy.spatial import Delaunay, KDTree, QhullError

    own = shapes[chart]
    distances, neighbours = KDTree(own).query(own, min(_NEIGHBOURS + 1, len(own)))
    shown, spacings = np.flatnonzero(seen[neighbours].any(axis=1)), distances[:, -1]
    if len(shown) < 3:
        return np.zeros((0, 3), int)
    try:
        triangles = shown[Delaunay(image[shown] - image[shown].mean(axis=0)).simplices]
    except QhullError:  # the points lie on a line
        return np.zeros((0, 3), int)
    ahead = np.roll(triangles, 1, axis=1)
    offsets = (shape.take(triangles, axis=0) - shape.take(ahead, axis=0) for shape in shapes)
    sides = np.sqrt([np.einsum("tsa,tsa->ts", offset, offset) for offset in offsets])
    units = np.median(sides, axis=(1, 2), keepdims=True)  # a frame's scale may be its own
    longest = (sides * (units[chart] / units.clip(np.finfo(units.dtype).tiny))).max(axis=0)
    short = longest <= _LONGEST * (spacings[triangles] + spacings[ahead]) / 2
    return triangles[short.all(axis=1), ::-1]


def _extended(mesh: np.ndarray, more: np.ndarray, count: int) -> np.ndarray:
    """With those of `more` that bring a new point, and do not lie over a triangle beside them."""
    own, sides = (triangles * count + np.roll(triangles, 1, axis=1) for triangles in (mesh, more))
    return np.r_[mesh, more[~np.isin(more, mesh).all(axis=1) & ~np.isin(sides, own).any(axis=1)]]


def triangulate(points: np.ndarray, images: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """(T, 3) indices into a few frames' (F, P, 3) points. Points that are NaN are left out.

    `images` is (F, P, 2) and `seen` (F, P). Seen from the camera, each triangle runs anticlockwise.
    """
    columns = np.flatnonzero(np.isfinite(points[..., 2]).all(axis=0))
    if len(points) == 0 or len(columns) < 3:
        return np.zeros((0, 3), int)
    shapes, images = (array[:, columns].astype(float) for array in (points, images))
    shapes -= shapes.mean(axis=1, keepdims=True)
    spreads, seen = shapes.mT @ shapes, seen[:, columns]
    openness = np.linalg.det(spreads[:, :2, :2]) / np.linalg.trace(spreads) ** 2
    order = np.argsort(-openness * seen.sum(axis=1))
    rivals, tried = _FOR_FEW if len(columns) <= _FEW else _FOR_MANY
    charts = (_charted(shapes, frame, images[frame], seen[frame]) for frame in order[:tried])
    mesh, *others = sorted(islice(charts, rivals), key=len, reverse=True)
    rest = chain(others, charts)
    while np.count_nonzero(np.bincount(mesh.ravel())) < _ENOUGH * len(columns):
        if (more := next(rest, None)) is None:
            break
        mesh = _extended(mesh, more, len(columns))
    return columns[mesh]
