"""The loops of a bundle adjustment: rigid points, seen by cameras that may have a lens.

A pose is a 4 x 4 similarity, which takes a point to (x, y, z). That is seen at (x, y) / (1 + k z).
Point i's sightings are those from `starts[i]` to `starts[i + 1]`, in the order of their `frames`,
each with an image and a weight. A squared miss counts fully up to `limit`, and beyond that only by
its logarithm.
"""

import math

import numpy as np

from ..cpu.jit import helper, kernel
from ..cpu.moves import distance

_PASSES, _LENS_PASSES = 5, 3  # for a point with an outlier, and one under a lens; others need one


@helper
def _seen(
    poses: np.ndarray, f: int, k: float, x: float, y: float, z: float, rows: np.ndarray
) -> tuple[float, float, float, float]:
    """A point's image, depth and 1 + k z. It writes the image's (2, 3) slopes along the point."""
    depth = poses[f, 2, 0] * x + poses[f, 2, 1] * y + poses[f, 2, 2] * z + poses[f, 2, 3]
    away = distance(depth, k)
    u = (poses[f, 0, 0] * x + poses[f, 0, 1] * y + poses[f, 0, 2] * z + poses[f, 0, 3]) / away
    v = (poses[f, 1, 0] * x + poses[f, 1, 1] * y + poses[f, 1, 2] * z + poses[f, 1, 3]) / away
    for a in range(3):
        rows[0, a] = (poses[f, 0, a] - u * k * poses[f, 2, a]) / away
        rows[1, a] = (poses[f, 1, a] - v * k * poses[f, 2, a]) / away
    return u, v, depth, away


@helper
def _invert_root(gram: np.ndarray, root: np.ndarray) -> None:
    """Write the inverse of a 3 x 3 matrix's Cholesky factor: its lower triangle."""
    a = 1 / math.sqrt(gram[0, 0])
    p, q = gram[1, 0] * a, gram[2, 0] * a
    b = 1 / math.sqrt(gram[1, 1] - p * p)
    r = (gram[2, 1] - p * q) * b
    c = 1 / math.sqrt(gram[2, 2] - q * q - r * r)
    root[0, 0], root[1, 1], root[2, 2] = a, b, c
    root[1, 0], root[2, 1], root[2, 0] = -a * b * p, -b * c * r, a * c * (b * p * r - q)


@kernel
def intersect_rays(
    poses: np.ndarray,
    k: float,
    starts: np.ndarray,
    frames: np.ndarray,
    images: np.ndarray,
    weights: np.ndarray,
    limit: float,
    prior: np.ndarray,
    points: np.ndarray,
    roots: np.ndarray,
    misses: np.ndarray,
) -> float:
    """The cost of the best points, each with the (3, 3) precision `prior` about the origin.

    It writes the (n, 3) points, the (n, 3, 3) roots L of their covariances LᵀL, and each
    sighting's weighted, squared miss. All three start as zeros.
    """
    rows, gram, pull = np.empty((2, 3)), np.empty((3, 3)), np.empty(3)
    total = 0.0
    for i in range(len(points)):
        cost = 0.0
        for done in range(_PASSES + 1):
            x, y, z, cost, worst = points[i, 0], points[i, 1], points[i, 2], 0.0, 0.0
            for a in range(3):
                pull[a] = -(prior[a, 0] * x + prior[a, 1] * y + prior[a, 2] * z)
                cost -= pull[a] * points[i, a]
                for b in range(3):
                    gram[a, b] = prior[a, b]
            for m in range(starts[i], starts[i + 1]):
                u, v, _, _ = _seen(poses, frames[m], k, x, y, z, rows)
                u, v, weight = images[m, 0] - u, images[m, 1] - v, weights[m]
                miss = misses[m] = weight * (u * u + v * v)
                worst = max(worst, miss)
                if done and miss > limit:  # at the origin, where it starts, all would be outliers
                    weight, miss = weight * limit / miss, limit * (1 + math.log(miss / limit))
                cost += miss
                for a in range(3):
                    pull[a] += weight * (rows[0, a] * u + rows[1, a] * v)
                    for b in range(3):
                        gram[a, b] += weight * (rows[0, a] * rows[0, b] + rows[1, a] * rows[1, b])
            _invert_root(gram, roots[i])
            if done == _PASSES or (worst <= limit and done >= (_LENS_PASSES if k else 1)):
                break
            for a in range(3):
                along = roots[i, a, 0] * pull[0] + roots[i, a, 1] * pull[1]
                along += roots[i, a, 2] * pull[2]
                for b in range(3):
                    points[i, b] += roots[i, a, b] * along
        total += cost
    return total


@kernel
def bundle_system(
    poses: np.ndarray,
    k: float,
    starts: np.ndarray,
    frames: np.ndarray,
    images: np.ndarray,
    weights: np.ndarray,
    points: np.ndarray,
    roots: np.ndarray,
    band: np.ndarray,
    border: np.ndarray,
    pull: np.ndarray,
) -> None:
    """Add to Gauss–Newton's system for the cameras, with the points eliminated.

    Each frame's unknowns are the first m of: a shift (2), a turn (3) and the logarithm of a zoom,
    all in the camera's frame. `band[a, j]` is the matrix's entry (a, a + j), and is wide enough
    for the longest track. `border` is the column of k, which is the last of the F m + 1 unknowns.
    Points whose `roots` are zero are held.
    """
    size = len(band) // len(poses)
    rows, slopes, along = np.empty((2, 3)), np.zeros((2, 6)), np.empty((2, 3))
    ties, tie = np.zeros((3, len(band))), np.empty(3)  # of a point to the cameras, and to k
    for i in range(len(points)):
        first, last = len(poses), 0
        tie[0] = tie[1] = tie[2] = 0.0
        for m in range(starts[i], starts[i + 1]):
            f, weight = frames[m], weights[m]
            first, last = min(first, f), f + 1
            u, v, z, away = _seen(poses, f, k, points[i, 0], points[i, 1], points[i, 2], rows)
            near, miss_u, miss_v = 1 / away, images[m, 0] - u, images[m, 1] - v
            slopes[0, 0], slopes[0, 2], slopes[0, 3] = near, -k * u * v, z * near + k * u * u
            slopes[1, 1], slopes[1, 2], slopes[1, 3] = near, -z * near - k * v * v, k * u * v
            slopes[0, 4], slopes[0, 5], lens_u = -v, u * near, -u * z * near
            slopes[1, 4], slopes[1, 5], lens_v = u, v * near, -v * z * near
            pull[-1] += weight * (lens_u * miss_u + lens_v * miss_v)
            border[-1] += weight * (lens_u * lens_u + lens_v * lens_v)
            for c in range(3):
                for j in range(2):
                    along[j, c] = roots[i, c, 0] * rows[j, 0] + roots[i, c, 1] * rows[j, 1]
                    along[j, c] += roots[i, c, 2] * rows[j, 2]
                tie[c] += weight * (lens_u * along[0, c] + lens_v * along[1, c])
            for a in range(size):
                row, du, dv = f * size + a, weight * slopes[0, a], weight * slopes[1, a]
                pull[row] += du * miss_u + dv * miss_v
                border[row] += du * lens_u + dv * lens_v
                for j in range(size - a):
                    band[row, j] += du * slopes[0, a + j] + dv * slopes[1, a + j]
                for c in range(3):
                    ties[c, row] = du * along[0, c] + dv * along[1, c]
        border[-1] -= tie[0] * tie[0] + tie[1] * tie[1] + tie[2] * tie[2]
        stop = np.uint64(last * size)
        for tied in range(np.uint64(first * size), stop):
            p, q, r = ties[0, tied], ties[1, tied], ties[2, tied]
            if abs(p) + abs(q) + abs(r) > 0:
                border[tied] -= p * tie[0] + q * tie[1] + r * tie[2]
                for b in range(tied, stop):
                    band[tied, b - tied] -= p * ties[0, b] + q * ties[1, b] + r * ties[2, b]
            ties[0, tied] = ties[1, tied] = ties[2, tied] = 0.0
