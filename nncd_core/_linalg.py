"""Small pieces of linear algebra that the array API lacks."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from nncd_kernels import Array

from ._backend import Backend, backend_of


def double(array: Array) -> Array:
    xp = backend_of(array).xp
    return xp.astype(array, xp.float64, copy=False)


def eigen(gram: Array) -> tuple[Array, Array]:
    """Square roots of a Gram matrix's eigenvalues, largest first, and their vectors."""
    xp = backend_of(gram).xp
    values, vectors = xp.linalg.eigh(gram)
    return xp.sqrt(xp.maximum(xp.flip(values), 0.0)), xp.asarray(
        xp.flip(vectors, axis=1), copy=True
    )


def left_singular(matrix: Array) -> tuple[Array, Array]:
    """Singular values and left vectors, in float64, from the smaller Gram matrix."""
    xp, matrix = backend_of(matrix).xp, double(matrix)
    if matrix.shape[0] <= matrix.shape[1]:
        return eigen(matrix @ matrix.T)
    spectrum, right = eigen(matrix.T @ matrix)
    return spectrum, matrix @ (right / xp.maximum(spectrum, 1e-12 * spectrum[0] + 1e-300))


def singular_values(matrix: Array) -> Array:
    xp, matrix = backend_of(matrix).xp, double(matrix)
    gram = matrix @ matrix.T if matrix.shape[0] <= matrix.shape[1] else matrix.T @ matrix
    return xp.sqrt(xp.maximum(xp.flip(xp.linalg.eigvalsh(gram)), 0.0))


def quantile(values: Array, share: float, axis: int | None = None) -> Array:
    """The entry that `share` of the others lie below."""
    xp = backend_of(values).xp
    values = xp.reshape(values, (-1,)) if axis is None else xp.moveaxis(values, axis, -1)
    return xp.sort(values, stable=False)[..., round(share * (values.shape[-1] - 1))]


def cross(a: Array, b: Array) -> Array:
    """The cross product along the last axis, at a third of the cost of NumPy's."""
    x, y, z, u, v, w = a[..., 0], a[..., 1], a[..., 2], b[..., 0], b[..., 1], b[..., 2]
    return backend_of(a).xp.stack([y * w - z * v, z * u - x * w, x * v - y * u], axis=-1)


@cache
def crossing(be: Backend) -> Array:
    """(9, 3): from the flat outer product of two vectors to their cross product."""
    return be.asarray(cross(np.eye(3)[:, None], np.eye(3)).reshape(9, 3))


def with_third_row(rotations: Array) -> Array:
    """(F, 2, 3) cameras as (F, 3, 3) rotations."""
    third = cross(rotations[:, 0, :], rotations[:, 1, :])
    return backend_of(rotations).xp.concat([rotations, third[:, None, :]], axis=1)


def joined(arrays: Sequence[Array], axis: int = 0) -> Array:
    """Their concatenation. A single one is not copied."""
    return backend_of(arrays[0]).xp.concat(arrays, axis=axis) if arrays[1:] else arrays[0]


def centred(array: Array) -> Array:
    """Without its mean along the last axis."""
    return array - backend_of(array).xp.sum(array, axis=-1, keepdims=True) / array.shape[-1]


def unit_frames(points: np.ndarray) -> np.ndarray:
    """(F, axes, P) points on the host, with each frame centred and of unit norm."""
    points = centred(points)
    points /= np.sqrt(np.einsum("fap,fap->f", points, points) + 1e-300)[:, None, None]
    return points


def spaced(count: int, wanted: int, like: Array) -> Array:
    """At most `wanted` indices, evenly spread over `range(count)`."""
    wanted = min(count, wanted)
    return backend_of(like).arange(wanted) * count // wanted


def evenly(count: int, wanted: int) -> np.ndarray:
    """As `spaced`, but on the host, and from the first index to the last."""
    wanted = min(count, wanted)
    return np.rint(np.arange(wanted) * ((count - 1) / max(wanted - 1, 1))).astype(int)


def scattered(count: int, wanted: int, like: Array) -> Array:
    """As `spaced`, but each at a fixed random place in its stretch, so that no period hides."""
    bounds = np.arange(min(count, wanted) + 1) * count // min(count, wanted)
    return backend_of(like).asarray(np.random.default_rng(0).integers(bounds[:-1], bounds[1:]))


def leading_left(matrix: Array, count: int) -> tuple[Array, Array]:
    """The first `count` of `left_singular`; for a large matrix, by subspace iteration."""
    xp = backend_of(matrix).xp
    if min(matrix.shape) <= 4 * count:
        spectrum, left = left_singular(matrix)
    else:
        frame = xp.linalg.qr(xp.take(matrix, spaced(matrix.shape[1], count + 8, matrix), axis=1))[0]
        for _ in range(2):
            frame = xp.linalg.qr(matrix @ (frame.T @ matrix).T)[0]
        spectrum, turn = left_singular(frame.T @ matrix)
        left = frame @ turn
    count = min(count, spectrum.shape[0])
    return spectrum[:count], left[:, :count]
