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


type Triple = tuple[float, float, float]


@helper
def _row(matrix: np.ndarray, i: int) -> Triple:
    return matrix[i, 0], matrix[i, 1], matrix[i, 2]


@helper
def _dot(a: Triple, b: Triple) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@helper
def _blend(a: Triple, p: float, b: Triple, q: float, c: Triple) -> Triple:
    """a + p b + q c. Tuples stay in registers, which arrays do not."""
    return a[0] + p * b[0] + q * c[0], a[1] + p * b[1] + q * c[1], a[2] + p * b[2] + q * c[2]


@helper
def _seen(
    poses: np.ndarray, frame: int, k: float, point: Triple
) -> tuple[float, float, float, float, Triple, Triple]:
    """A point's image (u, v), its depth, 1 / (1 + k z), and the slopes of u and v along it."""
    f, none = np.uint64(frame), (0.0, 0.0, 0.0)
    x = poses[f, 0, 0], poses[f, 0, 1], poses[f, 0, 2]
    y = poses[f, 1, 0], poses[f, 1, 1], poses[f, 1, 2]
    z = poses[f, 2, 0], poses[f, 2, 1], poses[f, 2, 2]
    depth = _dot(z, point) + poses[f, 2, 3]
    near = 1 / distance(depth, k)
    u, v = (_dot(x, point) + poses[f, 0, 3]) * near, (_dot(y, point) + poses[f, 1, 3]) * near
    of_u, of_v = _blend(none, near, x, -u * k * near, z), _blend(none, near, y, -v * k * near, z)
    return u, v, depth, near, of_u, of_v


@helper
def _inverse_root(first: Triple, second: Triple, third: Triple) -> tuple[Triple, Triple, Triple]:
    """The inverse of a 3 x 3 matrix's Cholesky factor. Both are in rows."""
    a = 1 / math.sqrt(first[0])
    p, q = second[0] * a, third[0] * a
    b = 1 / math.sqrt(second[1] - p * p)
    r = (third[1] - p * q) * b
    c = 1 / math.sqrt(third[2] - q * q - r * r)
    return (a, 0.0, 0.0), (-a * b * p, b, 0.0), (a * c * (b * p * r - q), -b * c * r, c)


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
    sighting's weighted, squared miss.
    """
    total, none = 0.0, (0.0, 0.0, 0.0)
    for i in range(len(points)):
        point, cost, root = none, 0.0, (none, none, none)
        for done in range(_PASSES + 1):
            x, y, z = _row(prior, 0), _row(prior, 1), _row(prior, 2)  # the rows of the Hessian
            pull = -_dot(x, point), -_dot(y, point), -_dot(z, point)
            cost, worst = -_dot(pull, point), 0.0
            for m in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
                u, v, _, _, of_u, of_v = _seen(poses, frames[m], k, point)
                u, v, weight = images[m, 0] - u, images[m, 1] - v, weights[m]
                miss = misses[m] = weight * (u * u + v * v)
                worst = max(worst, miss)
                if done and miss > limit:  # at the origin, where it starts, all would be outliers
                    weight, miss = weight * limit / miss, limit * (1 + math.log(miss / limit))
                cost += miss
                pull = _blend(pull, weight * u, of_u, weight * v, of_v)
                x = _blend(x, weight * of_u[0], of_u, weight * of_v[0], of_v)
                y = _blend(y, weight * of_u[1], of_u, weight * of_v[1], of_v)
                z = _blend(z, weight * of_u[2], of_u, weight * of_v[2], of_v)
            root = _inverse_root(x, y, z)
            if done == _PASSES or (worst <= limit and done >= (_LENS_PASSES if k else 1)):
                break
            for row in root:
                point = _blend(point, _dot(row, pull), row, 0.0, none)
        for a in range(3):
            points[i, a] = point[a]
            for b in range(3):
                roots[i, a, b] = root[a][b]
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
    size = np.uint64(len(band) // len(poses))
    slopes, along = np.zeros((2, 6)), np.empty((2, 3))
    ties, tie = np.zeros((3, len(band))), np.empty(3)  # of a point to the cameras, and to k
    for i in range(len(points)):
        first, last = len(poses), 0
        tie[0] = tie[1] = tie[2] = 0.0
        for m in range(starts[i], starts[i + 1]):
            f, weight = frames[m], weights[m]
            first, last = min(first, f), f + 1
            u, v, z, near, of_u, of_v = _seen(poses, f, k, _row(points, i))
            miss_u, miss_v = images[m, 0] - u, images[m, 1] - v
            slopes[0, 0], slopes[0, 2], slopes[0, 3] = near, -k * u * v, z * near + k * u * u
            slopes[1, 1], slopes[1, 2], slopes[1, 3] = near, -z * near - k * v * v, k * u * v
            slopes[0, 4], slopes[0, 5], lens_u = -v, u * near, -u * z * near
            slopes[1, 4], slopes[1, 5], lens_v = u, v * near, -v * z * near
            pull[-1] += weight * (lens_u * miss_u + lens_v * miss_v)
            border[-1] += weight * (lens_u * lens_u + lens_v * lens_v)
            for c in range(3):
                row_c = roots[i, c, 0], roots[i, c, 1], roots[i, c, 2]
                along[0, c], along[1, c] = _dot(row_c, of_u), _dot(row_c, of_v)
                tie[c] += weight * (lens_u * along[0, c] + lens_v * along[1, c])
            for a in range(size):
                row, du, dv = np.uint64(f) * size + a, weight * slopes[0, a], weight * slopes[1, a]
                pull[row] += du * miss_u + dv * miss_v
                border[row] += du * lens_u + dv * lens_v
                for j in range(size - a):
                    band[row, j] += du * slopes[0, a + j] + dv * slopes[1, a + j]
                for c in range(3):
                    ties[c, row] = du * along[0, c] + dv * along[1, c]
        border[-1] -= tie[0] * tie[0] + tie[1] * tie[1] + tie[2] * tie[2]
        stop = np.uint64(last) * size
        for tied in range(np.uint64(first) * size, stop):
            p, q, r = ties[0, tied], ties[1, tied], ties[2, tied]
            if abs(p) + abs(q) + abs(r) > 0:
                border[tied] -= p * tie[0] + q * tie[1] + r * tie[2]
                for b in range(tied, stop):
                    band[tied, b - tied] -= p * ties[0, b] + q * ties[1, b] + r * ties[2, b]
            ties[0, tied] = ties[1, tied] = ties[2, tied] = 0.0
