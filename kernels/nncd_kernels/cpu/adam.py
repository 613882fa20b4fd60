"""The whole Adam loop of the camera stage, with one frame in each SIMD lane."""

import math

import numpy as np

from .. import Adam, Array, LossWeights
from ..threads import split
from .jit import kernel
from .lanes import BYTES, load, registers, splat, store, total


@kernel
def _blocks(motion: Array, triplet: Array, rows: Array) -> float:
    """Write each frame's rows g and h; return the sum of their squared lengths."""
    columns, zero = len(triplet) // 3, splat(rows, 0)
    lengths = zero
    for tile in range(len(rows)):
        g0 = g1 = g2 = h0 = h1 = h2 = zero
        for j in range(columns):
            at = 2 * (tile * columns + j)
            x, y = load(motion, at), load(motion, at + 1)
            i = np.uint64(3 * j)
            a, b = splat(rows, triplet[i]), splat(rows, triplet[i + np.uint64(1)])
            c = splat(rows, triplet[i + np.uint64(2)])
            g0, g1, g2 = g0 + x * a, g1 + x * b, g2 + x * c
            h0, h1, h2 = h0 + y * a, h1 + y * b, h2 + y * c
        for offset, value in enumerate((g0, g1, g2, h0, h1, h2)):
            store(rows, 6 * tile + offset, value)
        lengths += (g0 * g0 + g1 * g1 + g2 * g2) + (h0 * h0 + h1 * h1 + h2 * h2)
    return total(lengths)


@kernel
def _differentiate(rows: Array, length: float, skew: float, unit: float, offset: float) -> None:
    """Replace the rows by the loss's gradient with respect to them."""
    for tile in range(len(rows)):
        at = 6 * tile
        g0, g1, g2 = load(rows, at), load(rows, at + 1), load(rows, at + 2)
        h0, h1, h2 = load(rows, at + 3), load(rows, at + 4), load(rows, at + 5)
        gg, hh = g0 * g0 + g1 * g1 + g2 * g2, h0 * h0 + h1 * h1 + h2 * h2
        grow = splat(rows, unit) * (gg + hh) + splat(rows, offset)
        stretch = splat(rows, 4 * length) * (gg - hh)
        shear = splat(rows, 2 * skew) * (g0 * h0 + g1 * h1 + g2 * h2)
        for axis in range(3):
            g, h = load(rows, at + axis), load(rows, at + 3 + axis)
            store(rows, at + axis, (grow + stretch) * g + shear * h)
            store(rows, at + 3 + axis, (grow - stretch) * h + shear * g)


@kernel
def _pull_back(motion: Array, rows: Array, gradient: Array) -> None:
    """motionᵀ rows, three columns of the motion at a time."""
    columns, zero = len(gradient) // 3, splat(rows, 0)
    for j in range(0, columns, 3):
        a0 = a1 = a2 = b0 = b1 = b2 = c0 = c1 = c2 = zero
        for tile in range(len(rows)):
            for row in range(2):
                at, source = 6 * tile + 3 * row, 2 * (tile * columns + j) + row
                x, y, z = load(rows, at), load(rows, at + 1), load(rows, at + 2)
                a, b, c = load(motion, source), load(motion, source + 2), load(motion, source + 4)
                a0, a1, a2 = a0 + a * x, a1 + a * y, a2 + a * z
                b0, b1, b2 = b0 + b * x, b1 + b * y, b2 + b * z
                c0, c1, c2 = c0 + c * x, c1 + c * y, c2 + c * z
        for offset, value in enumerate((a0, a1, a2, b0, b1, b2, c0, c1, c2)):
            gradient[3 * j + offset] = total(value)


@kernel
def _descend(
    start: int, stop: int, motion: Array, frames: int, triplets: Array, loss: Array, adam: Array
) -> None:
    length, skew, unit, scale, target, trace = loss
    steps, rate, beta1, beta2, epsilon = adam
    rows = registers(6 * len(motion), motion).reshape(len(motion), 6, -1)
    gradient = np.empty(triplets.shape[1], motion.dtype)
    for triplet in triplets[start:stop]:
        mean, square = np.zeros(len(triplet)), np.zeros(len(triplet))
        decay1 = decay2 = 1.0
        for _ in range(int(steps)):
            size = _blocks(motion, triplet, rows) / (2 * frames)
            _differentiate(rows, length, skew, unit, 2 * scale * (size - target) - 2 * unit)
            _pull_back(motion, rows, gradient)
            decay1, decay2 = decay1 * beta1, decay2 * beta2
            pace, unbias, share = rate / (1 - decay1), 1 / (1 - decay2), 1 / frames
            for i in range(len(triplet)):
                slope = gradient[i] * share + 2 * trace * triplet[i]
                mean[i] = beta1 * mean[i] + (1 - beta1) * slope
                square[i] = beta2 * square[i] + (1 - beta2) * slope * slope
                triplet[i] -= pace * mean[i] / (math.sqrt(square[i] * unbias) + epsilon)


def descend_triplets(motion: Array, triplets: Array, weights: LossWeights, adam: Adam) -> Array:
    """The (K, n, 3) triplets after Adam has fitted each to the (F, 2, n) motion factor.

    Frames fill the SIMD lanes, and the triplets are shared among threads.
    `definitions.descend_triplets` gives the arguments.
    """
    (frames, _, columns), count, lanes = motion.shape, len(triplets), BYTES // motion.itemsize
    spare = (0, -columns % 3)  # frames and columns of zeros add nothing to any gradient
    padded = np.pad(motion, [(0, -frames % lanes), (0, 0), spare])
    tiled = padded.reshape(-1, lanes, 2, padded.shape[2]).transpose(0, 3, 2, 1)
    tiles = registers(tiled.size // lanes, padded.ravel()).reshape(tiled.shape)
    tiles[...] = tiled
    flat = np.pad(triplets, [(0, 0), spare, (0, 0)]).reshape(count, -1)
    settings = np.array(weights, float), np.array(adam, float)
    split(_descend, count, 12.0 * tiles.size * count * adam.steps, tiles, frames, flat, *settings)
    return flat.reshape(count, -1, 3)[:, :columns]
