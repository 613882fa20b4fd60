"""The passes round each frame's solve: joining frames in time, and moving the points."""

import math

import numpy as np

from .. import LONGEST_STEP, NEAREST, Array
from .jit import helper, kernel, plain


@kernel
def _multiply_banded(bands: Array, rows: Array, shift: float, mixed: Array) -> None:
    frames, count = rows.shape
    for f in range(frames):
        gain = bands[0, f] - shift
        for i in range(count):
            mixed[f, i] = gain * rows[f, i]
        for lag in range(1, len(bands)):
            before, after = np.uint64(max(f - lag, 0)), np.uint64(min(f + lag, frames - 1))
            back = bands[lag, before] if f >= lag else 0.0
            ahead = bands[lag, f] if f + lag < frames else 0.0
            for i in range(count):
                mixed[f, i] += back * rows[before, i] + ahead * rows[after, i]


def multiply_banded(bands: Array, rows: Array, shift: float) -> Array:
    """(B − shift I) times (F, n) rows, for a symmetric B with B[f, f + lag] = bands[lag, f].

    One pass on one thread.
    `definitions.multiply_banded` gives the arguments.
    """
    mixed = np.empty(rows.shape, rows.dtype)
    _multiply_banded(*plain(bands, rows), float(shift), mixed)
    return mixed


@helper
def distance(depth: float, k: float) -> float:
    return max(1 + k * depth, NEAREST)


@helper
def _along(blocks: Array, p: int, x: float, y: float, z: float) -> float:
    """The variance of point p along a direction."""
    own = blocks[0, 0, p] * x * x + blocks[1, 1, p] * y * y + blocks[2, 2, p] * z * z
    return own + 2 * (blocks[0, 1, p] * x * y + blocks[0, 2, p] * x * z + blocks[1, 2, p] * y * z)


@kernel
def _variances(inputs: tuple[Array, ...], k: float, variances: Array) -> None:
    points, rotations, sizes, blocks = inputs
    frames, axes, _, count = blocks.shape
    for f in range(frames):
        r, own, scale = rotations[f], blocks[f], sizes[f] ** 2
        for p in range(count * (axes == 1)):
            variances[0, f, p] = scale * (own[0, 0, p] - 1 / count)
        for p in range(count * (axes != 1)):
            near, x, y, z = 1 / distance(points[f, 2, p], k), r[2, 0], r[2, 1], r[2, 2]
            variances[0, f, p] = scale * (_along(own, p, x, y, z) - 1 / count)
            for a in range(2):
                t = k * points[f, a, p] * near
                along = _along(own, p, r[a, 0] - t * x, r[a, 1] - t * y, r[a, 2] - t * z)
                variances[1, f, p] += scale * near * near * along / 2


@kernel
def move_into(inputs: tuple[Array, ...], k: float, moved: Array) -> None:
    points, rotations, sizes, moves = inputs
    frames, axes, count = moves.shape
    for f in range(frames):
        r, m, old, new, square = rotations[f], moves[f], points[f], moved[f], 0.0
        for a in range(axes):
            for p in range(count):
                square += m[a, p] ** 2
        gain = sizes[f] / max(math.sqrt(square) / LONGEST_STEP, 1.0)
        if axes == 1:
            for p in range(count):
                near = 1 / distance(old[2, p], k)
                new[0, p], new[1, p] = old[0, p] * near, old[1, p] * near
                new[2, p] = old[2, p] - gain * m[0, p]
        else:
            for p in range(count):
                for a in range(3):
                    move = r[a, 0] * m[0, p] + r[a, 1] * m[1, p] + r[a, 2] * m[2, p]
                    new[a, p] = old[a, p] - gain * move
                for a in range(2):
                    new[a, p] /= distance(new[2, p], k)
        middle = new[2].sum() / count
        shrink = 1.0 if axes == 1 else 1 / distance(middle, k)
        for p in range(count):
            depth = (new[2, p] - middle) * shrink
            away = distance(depth, k)
            new[0, p], new[1, p] = new[0, p] * away, new[1, p] * away
            new[2, p] = depth if away > NEAREST else (NEAREST - 1) / k


def move_points(
    points: Array,
    rotations: Array,
    sizes: Array,
    moves: Array,
    blocks: Array | None,
    inverse_focal: float,
) -> tuple[Array, Array, Array]:
    """(F, 3, P) points less (F, c, P) moves, and the (F, P) variances of their depths and images.

    One pass for each, on one thread.
    `definitions.move_points` gives the arguments.
    """
    moved = np.empty(points.shape, points.dtype)
    variances = np.zeros((2, len(points), points.shape[2]), points.dtype)
    move_into((*plain(points, rotations, sizes, moves),), float(inverse_focal), moved)
    if blocks is not None:
        _variances((*plain(points, rotations, sizes, blocks),), float(inverse_focal), variances)
    return moved, variances[0], variances[1]
