"""A surface's colours and triangles: checking them, and thinning the mesh with its points."""

from typing import Any

import numpy as np

from .._checks import host_array
from .._errors import InputError


def checked_colours(colours: Any, points: int) -> np.ndarray:
    colours = host_array("colours", colours)
    if colours.shape != (points, 3):
        raise InputError(f"colours must have shape {(points, 3)}, not {colours.shape}")
    if colours.dtype.kind not in "iu" or colours.min() < 0 or colours.max() > 255:
        raise InputError("colours must be red, green and blue as integers from 0 to 255")
    return colours.astype(np.uint8)


def checked_triangles(triangles: Any, points: int) -> np.ndarray:
    triangles = host_array("triangles", triangles)
    if triangles.ndim != 2 or triangles.shape[1] != 3:
        raise InputError(f"triangles must have shape (T, 3), not {triangles.shape}")
    if triangles.dtype.kind not in "iu" or ((triangles < 0) | (triangles >= points)).any():
        raise InputError(f"triangles must hold point indices, from 0 to {points - 1}")
    return triangles.astype(np.int64)


def thinned_triangles(triangles: np.ndarray, place: np.ndarray, shape: np.ndarray) -> np.ndarray:
    """The mesh over the points that are kept, whose new indices are in `place`; -1 is not kept.

    Every other vertex joins the kept one that is nearest along the surface of the (P, 3) `shape`,
    so holes stay open and layers that touch stay apart.
    """
    if (place[triangles] >= 0).all():
        return place[triangles]
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import dijkstra

    ends = triangles.ravel().astype(np.int32), triangles[:, [1, 2, 0]].ravel().astype(np.int32)
    lengths = np.linalg.norm(shape[ends[0]].astype(float) - shape[ends[1]], axis=1)
    lengths[np.isnan(lengths)] = np.nanmax(lengths, initial=0)
    graph = coo_array((lengths, ends), shape=(len(place), len(place))).tocsr()
    kept = np.flatnonzero(place >= 0)
    nearest = dijkstra(graph, False, kept, return_predecessors=True, min_only=True)[2]
    merged = np.sort(np.where(nearest < 0, -1, place[np.maximum(nearest, 0)])[triangles], axis=1)
    whole = (merged[:, 0] >= 0) & (np.diff(merged, axis=1) > 0).all(axis=1)
    return np.unique(merged[whole], axis=0)
