"""The shape stage's masked gradient step and its extrapolation, each in one pass."""

import math

import numpy as np

from .. import Array
from ..threads import split
from .jit import kernel, plain


@kernel
def _step(
    start: int,
    stop: int,
    shapes: Array,
    rotations: Array,
    tracks: Array,
    weights: Array,
    step: float,
    stepped: Array,
    residuals: Array,
) -> None:
    for f in range(start, stop):
        a, b, c = rotations[f, 0, 0], rotations[f, 0, 1], rotations[f, 0, 2]
        d, e, g = rotations[f, 1, 0], rotations[f, 1, 1], rotations[f, 1, 2]
        row, squares = f % len(weights), 0.0
        for p in range(shapes.shape[2]):
            x, y, z = shapes[f, 0, p], shapes[f, 1, p], shapes[f, 2, p]
            u = a * x + b * y + c * z - tracks[f, 0, p]
            v = d * x + e * y + g * z - tracks[f, 1, p]
            squares += weights[row, p] * (u * u + v * v)
            u, v = step * weights[row, p] * u, step * weights[row, p] * v
            stepped[f, 0, p] = x - a * u - d * v
            stepped[f, 1, p] = y - b * u - e * v
            stepped[f, 2, p] = z - c * u - g * v
        residuals[f] = squares


def gradient_step(
    shapes: Array, rotations: Array, tracks: Array, weights: Array | None, step: float
) -> tuple[Array, Array]:
    """S − step Rᵀ(M ⊙ (RS − W)) as (F, 3, P), and the (F,) weighted squared residuals at S.

    One pass over the points, with the frames shared among threads.
    `definitions.gradient_step` gives the arguments.
    """
    if weights is None:
        weights = np.ones((1, shapes.shape[2]), shapes.dtype)
    inputs = map(np.ascontiguousarray, (shapes, rotations, tracks, weights))
    outputs = np.empty(shapes.shape, shapes.dtype), np.empty(len(shapes), shapes.dtype)
    split(_step, len(shapes), 50.0 * shapes.size, *inputs, shapes.dtype.type(step), *outputs)
    return outputs


@kernel
def _extrapolate(
    start: int, stop: int, new: Array, old: Array, momentum: float, out: Array
) -> None:
    for i in range(np.uint64(start), np.uint64(stop)):
        out[i] = new[i] + momentum * (new[i] - old[i])


def accelerate(
    stepped: Array, previous: Array, squares: Array, costs: Array, last: Array, restart: bool
) -> tuple[Array, Array]:
    """FISTA's extrapolation from `previous` through `stepped`, and the next objective and t.

    One pass, shared among threads.
    `definitions.accelerate` gives the arguments.
    """
    cost, (before, t) = float(squares.sum(dtype=np.float64) / 2 + costs.sum()), last.tolist()
    t, next_t = (1.0, 1.0) if restart and cost > before else (t, (1 + math.sqrt(1 + 4 * t * t)) / 2)
    ahead, momentum = np.empty(stepped.size, stepped.dtype), stepped.dtype.type((t - 1) / next_t)
    new, old = plain(stepped.ravel(), previous.ravel())
    split(_extrapolate, len(ahead), 30.0 * len(ahead), new, old, momentum, ahead)
    return ahead.reshape(stepped.shape), np.array([cost, next_t])
