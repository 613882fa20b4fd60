"""Measuring the distances between points, whose depths are less sure than their images."""

import numpy as np

from nncd_kernels import Array

from .._backend import backend_of
from .._linalg import spaced

FRAMES = 512  # lengths and tolerances are read from at most this many frames
_SURVEYED = 48  # and this many are enough to rank all the pairs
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
    weights = weights / xp.sum(weights, axis=0)
    mean = xp.sum(weights * lengths, axis=0)
    return mean, xp.sqrt(xp.sum(weights * (lengths - mean) ** 2, axis=0)) + _LEAST_TOLERANCE * mean


def steadiest(points: Array, zoom: Array) -> tuple[np.ndarray, np.ndarray]:
    """Every pair of distinct points, steadiest first, and how much each one's length strays."""
    be = backend_of(points)
    xp, chosen = be.xp, spaced(points.shape[0], _SURVEYED, points)
    points = xp.take(points, chosen, axis=0) / xp.take(zoom / xp.mean(zoom), chosen)[:, None, None]
    gram = points.mT @ points
    own = xp.linalg.diagonal(gram)
    distances = xp.sqrt(xp.maximum(own[:, :, None] + own[:, None, :] - 2 * gram, 0.0))
    mean, strays = be.host(xp.stack([xp.mean(distances, axis=0), xp.std(distances, axis=0)]))
    edges = np.argwhere(np.triu(mean > _APART, 1))
    strays = strays[*edges.T] + _TINY
    order = np.argsort(strays, kind="stable")
    return edges[order], strays[order]
