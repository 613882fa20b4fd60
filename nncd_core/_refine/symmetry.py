"""Finding left and right: which point is each one's mirror image. It needs no names.

Bodies and faces are bilateral, so what one side is seen to do, the other side can do too.
"""

import numpy as np

from .._backend import loops
from .lengths import all_pairs

_PLANES = 12  # candidates: those halfway between two points that pass nearest the centroid
_MOST_ON_PLANE = 0.6  # a flat body is its own mirror image, with every point on the plane
_NEIGHBOURS = 2  # of each point, whose distances are compared between the sides
MOST_MISMATCH = 0.15  # of those distances; points scattered at random differ by twice this
_TINY = 1e-12


def _matched(
    shape: np.ndarray, squares: np.ndarray, normals: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each plane, each point's partner, nearest pairs first; and the sum of squared misses."""
    heights = 2 * normals @ shape
    costs, partners = heights[:, :, None] * heights[:, None], np.full(heights.shape, -1)
    costs += squares
    loops().match_greedily(costs, partners)
    return partners, np.take_along_axis(costs, partners[..., None], axis=2).sum(axis=(1, 2))


def find_partners(shape: np.ndarray) -> np.ndarray | None:
    """(P,) indices, in which a point on the midline is its own partner; None if there are none."""
    count = shape.shape[1]
    first, second = all_pairs(count).T
    squares = np.sum((shape[:, :, None] - shape[:, None]) ** 2, axis=0)
    across = (shape[:, first] - shape[:, second]).T
    lengths = np.linalg.norm(across, axis=1) + _TINY
    offsets = np.abs(np.vecdot(across, (shape[:, first] + shape[:, second]).T)) + _TINY
    normals = (across / lengths[:, None])[np.argsort(offsets / lengths**2)[:_PLANES]]
    overlaps = shape @ shape.T[_matched(shape, squares, normals)[0]]
    partners, misses = _matched(shape, squares, np.linalg.eigh(overlaps + overlaps.mT)[1][..., 0])
    misses[np.mean(partners == np.arange(count), axis=1) > _MOST_ON_PLANE] = np.inf
    best = partners[misses.argmin()]
    distances = np.sqrt(squares)
    near = np.argsort(distances, axis=1)[:, 1 : 1 + _NEIGHBOURS]
    own, mirrored = (
        np.take_along_axis(d, near, axis=1) for d in (distances, distances[np.ix_(best, best)])
    )
    mismatch = 2 * np.abs(own - mirrored).sum() / (own + mirrored).sum()
    return best if np.isfinite(misses.min()) and mismatch < MOST_MISMATCH else None
