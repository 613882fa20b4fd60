"""Measuring the distances between points, whose depths are less sure than their images."""

from functools import lru_cache

import numpy as np

from nncd_kernels import Array

from .._backend import backend_of, loops
from .._linalg import spaced

FRAMES = 512  # lengths and tolerances are read from at most this many frames
SURVEYED = 48  # and this many are enough to rank all the pairs
ACROSS = 0.2  # the sine of the tilt within which a pair counts as lying across the view
_LEAST_WEIGHT = 1e-3  # for a pair that never does
_LEAST_TOLERANCE = 1e-4  # as a share of the length
_APART = 1e-5  # points that are nearer than this are one point
_TINY = 1e-12


def across(directions: Array) -> Array:
    """(F, E) weights that favour the frames in which a pair's length is seen, not inferred."""
    xp = backend_of(directions).xp
    return xp.exp(-0.5 / ACROSS**2 * directions[:, 2, :] ** 2) + _LEAST_WEIGHT


def moments(lengths: Array, weights: Array) -> tuple[Array, Array]:
    """The weighted mean and standard deviation of each pair's (F, E) lengths."""
    xp = backend_of(lengths).xp
    ones = xp.ones_like(weights[:, 0])  # a product sums columns faster than `sum` does
    totals = ones @ weights
    mean = ones @ (weights * lengths) / totals
    squares = lengths - mean
    squares *= squares
    squares *= weights
    return mean, xp.sqrt(ones @ squares / totals) + _LEAST_TOLERANCE * mean


@lru_cache(maxsize=8)
def all_pairs(count: int) -> np.ndarray:
    """(E, 2). It is shared, so it must not be written to."""
    return np.column_stack(np.triu_indices(count, 1))


def distance_moments(points: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """The (2, E) means and standard deviations of some edges' lengths among (F, 3, P) points."""
    found = np.empty((2, len(edges)))
    loops().distance_moments(np.array(points.transpose(1, 2, 0), float, order="C"), edges, found)
    return found


def steadiest(points: np.ndarray, zoom: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """So many pairs of distinct points, steadiest first, and how much each one's length strays."""
    chosen, edges = spaced(len(points), SURVEYED, points), all_pairs(points.shape[2])
    mean, strays = distance_moments(
        points[chosen] * (zoom.mean() / zoom[chosen, None, None]), edges
    )
    order = np.flatnonzero(mean > _APART)
    if len(order) > most:
        order = order[strays[order] <= np.partition(strays[order], most)[most]]
    order = order[np.argsort(strays[order], kind="stable")[:most]]
    return edges[order], strays[order] + _TINY
