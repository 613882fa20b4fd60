"""The small steps from the shapes' moments to a prior."""

import math

import numpy as np

from .. import DEPENDENT, MIRROR_SQUARINGS, Array
from .jit import helper, kernel, plain


@helper
def _dot(first: Array, second: Array) -> float:
    total = 0.0
    for i in range(len(first)):
        total += first[i] * second[i]
    return total


@helper
def _add(target: Array, gain: float, source: Array) -> None:
    for i in range(len(target)):
        target[i] += gain * source[i]


@kernel
def free_directions_into(mean: Array, moves: Array) -> None:
    count = len(mean) // 3
    scale = 1 / math.sqrt(_dot(mean, mean))
    for a in range(3):
        own, next_, last = a * count, (a + 1) % 3 * count, (a + 2) % 3 * count
        for p in range(count):
            moves[a, own + p], moves[3, own + p] = 1, scale * mean[own + p]
            moves[4 + a, next_ + p] = -scale * mean[last + p]
            moves[4 + a, last + p] = scale * mean[next_ + p]
    for i in range(len(moves)):
        for j in range(i):
            _add(moves[i], -_dot(moves[i], moves[j]), moves[j])
        square = _dot(moves[i], moves[i])
        for j in range(len(mean)):
            moves[i, j] *= 1 / math.sqrt(square) if square > DEPENDENT else 0.0


def free_directions(mean: Array) -> Array:
    """(3P, 7), orthonormal: a (3, P) shape's three translations, its scale and three rotations.

    Gram–Schmidt on one thread.
    `definitions.free_directions` gives the arguments.
    """
    moves = np.zeros((7, mean.size), mean.dtype)
    free_directions_into(*plain(mean.ravel()), moves)
    return moves.T


@kernel
def project_out_into(free: Array, matrix: Array, left: float, out: Array) -> None:
    (count, size), along = free.shape, np.zeros(free.shape, free.dtype)
    for i in range(size):
        for k in range(count):
            along[k, i] = _dot(free[k], matrix[i])
    for k in range(count):
        for j in range(count):
            _add(along[k], -_dot(along[k], free[j]) / 2 - (j == k) * left / 2, free[j])
    for i in range(np.uint64(size)):
        for j in range(np.uint64(size)):
            out[i, j] = matrix[i, j]
        for k in range(np.uint64(count)):
            f, a = free[k, i], along[k, i]
            for j in range(np.uint64(size)):
                out[i, j] -= f * along[k, j] + a * free[k, j]


def project_out(free: Array, matrix: Array, left: float = 0.0) -> Array:
    """A symmetric matrix with the orthonormal columns of `free` projected out on both sides.

    Two passes on one thread.
    `definitions.project_out` gives the arguments.
    """
    out = np.empty(matrix.shape, matrix.dtype)
    project_out_into(*plain(free.T, matrix), float(left), out)
    return out


@kernel
def blend_into(covariance: Array, share: float, floor: float, blended: Array) -> None:
    size, n = np.uint64(len(covariance)), np.uint64(len(covariance) // 3)
    alike = np.empty(len(covariance) // 3)
    for p in range(n):
        for q in range(n):
            total = covariance[p, q] + covariance[n + p, n + q] + covariance[n + n + p, n + n + q]
            alike[q] = share / 3 * total
        alike[p] += floor
        for first in range(np.uint64(0), size, n):
            for j in range(size):
                blended[first + p, j] = (1 - share) * covariance[first + p, j]
            for q in range(n):
                blended[first + p, first + q] += alike[q]


def blend_axes(covariance: Array, share: float, floor: float) -> Array:
    """A (3P, 3P) covariance with a share of it made alike on all axes, and a floor added.

    One pass on one thread.
    `definitions.blend_axes` gives the arguments.
    """
    blended = np.empty(covariance.shape, covariance.dtype)
    blend_into(*plain(covariance), float(share), float(floor), blended)
    return blended


@helper
def _mirror(mean: Array, partners: Array) -> Array:
    across, square = np.zeros((3, 3)), np.empty((3, 3))
    for p in range(mean.shape[1]):
        for a in range(3):
            for b in range(3):
                overlap = mean[a, p] * mean[b, partners[p]] + mean[b, p] * mean[a, partners[p]]
                across[a, b] -= overlap
                across[a, a] += 2 * mean[b, p] ** 2
    for _ in range(MIRROR_SQUARINGS):
        for a in range(3):
            for b in range(3):
                square[a, b] = _dot(across[a], across[b])
        for a in range(3):
            for b in range(3):
                across[a, b] = square[a, b] / (square[0, 0] + square[1, 1] + square[2, 2])
    for a in range(3):
        for b in range(3):
            across[a, b] = (a == b) - 2 * across[a, b]
    return across


@helper
def _reflect(mirror: Array, partners: Array, source: Array, target: Array) -> None:
    """One shape, as a row, mirrored and with its sides swapped."""
    count = len(partners)
    for p in range(count):
        q = partners[p]
        x, y, z = source[q], source[count + q], source[2 * count + q]
        for a in range(3):
            target[a * count + p] = mirror[a, 0] * x + mirror[a, 1] * y + mirror[a, 2] * z


@kernel
def _mirror_moments(
    mean: Array, covariance: Array, partners: Array, share: float, gap: Array, mixed: Array
) -> None:
    count, mirror, row = len(partners), _mirror(mean, partners), np.empty(len(gap), gap.dtype)
    _reflect(mirror, partners, mean.ravel(), gap)
    _add(gap, -1.0, mean.ravel())
    for i in range(len(gap)):
        a, q = i // count, partners[i % count]
        x, y, z = covariance[q], covariance[count + q], covariance[2 * count + q]
        for j in range(len(gap)):
            row[j] = mirror[a, 0] * x[j] + mirror[a, 1] * y[j] + mirror[a, 2] * z[j]
        _reflect(mirror, partners, row, mixed[i])
        for j in range(len(gap)):
            own = covariance[i, j] + share * gap[i] * gap[j]
            mixed[i, j] = (1 - share) * own + share * mixed[i, j]


def mirror_moments(
    mean: Array, covariance: Array, partners: Array, share: float
) -> tuple[Array, Array]:
    """The shapes' mean and covariance, once a share of them is mirrored and has its sides swapped.

    One pass over the covariance on one thread.
    `definitions.mirror_moments` gives the arguments.
    """
    gap, mixed = np.empty(mean.size, mean.dtype), np.empty(covariance.shape, mean.dtype)
    _mirror_moments(*plain(mean, covariance, partners), float(share), gap, mixed)
    return mean + share * gap.reshape(mean.shape), mixed
