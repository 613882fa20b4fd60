"""Aligning each frame's shape with a mean shape."""

import math

import numpy as np

from .. import ALIGNMENT_DAMPING, LEAST_LIKENESS, Array
from ..threads import split
from .jit import helper, kernel, plain


@helper
def _turn_back(turn: Array, gain: float, source: Array, centre: bool, target: Array) -> None:
    """target = gain turnᵀ source, for (3, P) shapes, with the source centred if asked."""
    count, u, v, w = source.shape[1], 0.0, 0.0, 0.0
    for p in range(count * centre):
        u, v, w = u + source[0, p], v + source[1, p], w + source[2, p]
    for axis in range(3):
        a, b, c = gain * turn[0, axis], gain * turn[1, axis], gain * turn[2, axis]
        middle = (a * u + b * v + c * w) / count
        for p in range(count):
            target[axis, p] = a * source[0, p] + b * source[1, p] + c * source[2, p] - middle


@kernel
def body_shapes_into(
    start: int, stop: int, points: Array, rotations: Array, sizes: Array, shapes: Array
) -> None:
    for f in range(start, stop):
        _turn_back(rotations[f], 1 / sizes[f], points[f], True, shapes[f])


def body_shapes(points: Array, rotations: Array, sizes: Array) -> Array:
    """The centred shapes that (F, 3, 3) rotations and (F,) sizes take to (F, 3, P) points.

    One pass, with the frames shared among threads.
    `definitions.body_shapes` gives the arguments.
    """
    shapes = np.empty(points.shape, points.dtype)
    split(
        body_shapes_into, len(points), 50.0 * points.size, *plain(points, rotations, sizes), shapes
    )
    return shapes


@helper
def _products(first: Array, second: Array, out: Array) -> None:
    """out = first secondᵀ, for (3, P) shapes."""
    a = b = c = d = e = f = g = h = i = 0.0
    for p in range(np.uint64(first.shape[1])):
        x, y, z, u, v, w = (
            first[0, p],
            first[1, p],
            first[2, p],
            second[0, p],
            second[1, p],
            second[2, p],
        )
        a, b, c, d, e, f = a + x * u, b + x * v, c + x * w, d + y * u, e + y * v, f + y * w
        g, h, i = g + z * u, h + z * v, i + z * w
    out[0, 0], out[0, 1], out[0, 2], out[1, 0], out[1, 1], out[1, 2] = a, b, c, d, e, f
    out[2, 0], out[2, 1], out[2, 2] = g, h, i


@helper
def _cayley(second: Array, u: float, v: float, w: float, turn: Array) -> None:
    """The rotation whose vector solves inertia · vector = (u, v, w)."""
    trace = (1 + ALIGNMENT_DAMPING) * (second[0, 0] + second[1, 1] + second[2, 2])
    a, b, c = trace - second[0, 0], trace - second[1, 1], trace - second[2, 2]
    d, e, g = -second[0, 1], -second[0, 2], -second[1, 2]
    xx, yy, zz = b * c - g * g, a * c - e * e, a * b - d * d
    xy, xz, yz = e * g - d * c, d * g - b * e, d * e - a * g
    inverse = 1 / (a * xx + d * xy + e * xz)
    x, y = inverse * (xx * u + xy * v + xz * w), inverse * (xy * u + yy * v + yz * w)
    z = inverse * (xz * u + yz * v + zz * w)
    s = 2 / (1 + x * x + y * y + z * z)
    turn[0, 0], turn[0, 1], turn[0, 2] = 1 - s * (y * y + z * z), s * (x * y - z), s * (x * z + y)
    turn[1, 0], turn[1, 1], turn[1, 2] = s * (x * y + z), 1 - s * (x * x + z * z), s * (y * z - x)
    turn[2, 0], turn[2, 1], turn[2, 2] = s * (x * z - y), s * (y * z + x), 1 - s * (x * x + y * y)


@kernel
def align_into(
    start: int,
    stop: int,
    shapes: Array,
    rotations: Array,
    sizes: Array,
    mean: Array,
    outputs: tuple[Array, ...],
) -> None:
    new_shapes, new_rotations, new_sizes = outputs
    work = np.empty((4, 3, 3))
    fixed, own, outer, turn = work[0], work[1], work[2], work[3]
    _products(mean, mean, fixed)
    norm = math.sqrt(fixed[0, 0] + fixed[1, 1] + fixed[2, 2])
    for f in range(start, stop):
        _products(shapes[f], shapes[f], own)
        _products(shapes[f], mean, outer)
        length = math.sqrt(own[0, 0] + own[1, 1] + own[2, 2])
        scale = norm / length
        for a in range(3):
            for b in range(3):
                own[a, b] = scale * (scale * own[a, b] + outer[a, b] + outer[b, a]) + fixed[a, b]
        u, v, w = outer[2, 1] - outer[1, 2], outer[0, 2] - outer[2, 0], outer[1, 0] - outer[0, 1]
        _cayley(own, 2 * scale * u, 2 * scale * v, 2 * scale * w, turn)
        likeness = 0.0
        for a in range(3):
            x, y, z = rotations[f, a, 0], rotations[f, a, 1], rotations[f, a, 2]
            for b in range(3):
                likeness += turn[a, b] * outer[a, b]
                new_rotations[f, a, b] = x * turn[0, b] + y * turn[1, b] + z * turn[2, b]
        growth = max(likeness / norm, LEAST_LIKENESS * length) / norm
        new_sizes[f] = sizes[f] * growth
        _turn_back(turn, 1 / growth, shapes[f], False, new_shapes[f])


def align_shapes(
    shapes: Array, rotations: Array, sizes: Array, mean: Array
) -> tuple[Array, Array, Array]:
    """The same points as shapes, rotations and sizes that lie nearer to a (3, P) mean shape.

    One pass, with the frames shared among threads.
    `definitions.align_shapes` gives the arguments.
    """
    first, second, third = (np.empty(a.shape, a.dtype) for a in (shapes, rotations, sizes))
    inputs = plain(shapes, rotations, sizes, mean)
    split(align_into, len(shapes), 100.0 * shapes.size, *inputs, (first, second, third))
    return first, second, third
