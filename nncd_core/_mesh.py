"""Triangles over the points of a moving surface, on the host."""

import numpy as np

_FRAMES = 12  # in which the edges' lengths are compared
_CHARTS, _MOST_CHARTED = 3, 20_000  # up to so many points, several frames are tried as the chart
_NEIGHBOURS = 8  # the distance to the last of these is a point's spacing
_LONGEST = 2.0  # spacings. Among points scattered at random, hardly an edge is longer.


def _charted(shapes: np.ndarray, chart: int, image: np.ndarray) -> np.ndarray:
    """Delaunay's triangles in one frame's image, less those with a side that is long in any frame.

    Such a side spans a hole or a bay, or joins two layers that only lie over each other.
    """
    from scipy.spatial import Delaunay, KDTree, QhullError

    try:
        triangles = Delaunay(image - image.mean(axis=0)).simplices
    except QhullError:  # the points lie on a line
        return np.zeros((0, 3), int)
    ahead, own = np.roll(triangles, 1, axis=1), shapes[chart]
    spacings = KDTree(own).query(own, [min(_NEIGHBOURS + 1, len(own))])[0][:, 0]
    sides = np.array([np.linalg.norm(shape[triangles] - shape[ahead], axis=2) for shape in shapes])
    units = np.median(sides, axis=(1, 2), keepdims=True)  # a frame's scale may be its own
    longest = (sides * (units[chart] / units.clip(np.finfo(units.dtype).tiny))).max(axis=0)
    short = longest <= _LONGEST * (spacings[triangles] + spacings[ahead]) / 2
    return triangles[short.all(axis=1), ::-1]


def triangulate(points: np.ndarray, images: np.ndarray) -> np.ndarray:
    """(T, 3) indices into (F, P, 3) points that are seen at (F, P, 2) images. NaN is left out.

    Seen from the camera, each triangle runs anticlockwise.
    """
    solved = np.isfinite(points[..., 2])
    rows = np.flatnonzero(solved.any(axis=1))
    columns = np.flatnonzero(solved[rows].all(axis=0))
    if len(rows) == 0 or len(columns) < 3:
        return np.zeros((0, 3), int)
    rows = rows[np.unique(np.linspace(0, len(rows) - 1, _FRAMES).astype(int))]
    shapes = points[np.ix_(rows, columns)].astype(float)
    shapes -= shapes.mean(axis=1, keepdims=True)
    spreads = shapes.mT @ shapes
    openness = np.linalg.det(spreads[:, :2, :2]) / np.linalg.trace(spreads) ** 2
    charts = np.argsort(-openness)[: _CHARTS if len(columns) <= _MOST_CHARTED else 1]
    meshes = (_charted(shapes, c, images[rows[c], columns].astype(float)) for c in charts)
    return columns[max(meshes, key=len)]
