"""The whole Adam loop of the camera stage, with one frame in each SIMD lane."""

import numpy as np

from .. import Adam, Array, LossWeights
from ..threads import split
from .jit import helper, kernel
from .lanes import BYTES, load, registers, root, splat, store, total


@helper
def _blocks(motion: Array, columns: int, triplet: Array, rows: Array) -> float:
    """Write each frame's rows g and h; return the sum of their squared lengths."""
    lengths = zero = splat(rows, 0)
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


@helper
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


@helper
def _pull_back(motion: Array, columns: int, rows: Array, gradient: Array) -> None:
    """motionᵀ rows, three columns of the motion at a time."""
    zero = splat(rows, 0)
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
            gradient[np.uint64(3 * j + offset)] = total(value)


@kernel
def _descend(
    start: int, stop: int, motion: Array, frames: int, triplets: Array, loss: Array, adam: Array
) -> None:
    length, skew, unit, scale, target, trace = loss
    steps, rate, beta1, beta2, epsilon = adam
    rows = registers(6 * len(motion), motion).reshape(len(motion), 6, -1)
    count = triplets.shape[1]
    width = -(-count // rows.shape[2])
    work = registers(4 * width, motion).reshape(4, -1)
    triplet, gradient, mean, square = work[0], work[1], work[2], work[3]
    for index in range(start, stop):
        for i in range(count):
            triplet[i], mean[i], square[i] = triplets[index, i], 0, 0
        decay1 = decay2 = 1.0
        for _ in range(int(steps)):
            size = _blocks(motion, count // 3, triplet, rows) / (2 * frames)
            _differentiate(rows, length, skew, unit, 2 * scale * (size - target) - 2 * unit)
            _pull_back(motion, count // 3, rows, gradient)
            decay1, decay2 = decay1 * beta1, decay2 * beta2
            pace, unbias = splat(work, rate / (1 - decay1)), splat(work, 1 / (1 - decay2))
            for i in range(width):
                own = load(triplet, i)
                slope = load(gradient, i) * splat(work, 1 / frames) + splat(work, 2 * trace) * own
                first = splat(work, beta1) * load(mean, i) + splat(work, 1 - beta1) * slope
                second = splat(work, beta2) * load(square, i)
                second += splat(work, 1 - beta2) * slope * slope
                store(mean, i, first)
                store(square, i, second)
                store(
                    triplet, i, own - pace * first / (root(second * unbias) + splat(work, epsilon))
                )
        for i in range(count):
            triplets[index, i] = triplet[i]


def descend_triplets(motion: Array, triplets: Array, weights: LossWeights, adam: Adam) -> Array:
    """The (K, n, 3) triplets after Adam has fitted each to the (F, 2, n) motion factor.

    Frames fill the SIMD lanes, and the triplets are shared among threads.
    `definitions.descend_triplets` gives the arguments.
    """
    (frames, _, columns), count, lanes = motion.shape, len(triplets), BYTES // motion.itemsize
    width = columns + -columns % 3  # frames and columns of zeros add nothing to any gradient
    padded = np.zeros((frames + -frames % lanes, 2, width), motion.dtype)
    flat = np.zeros((count, 3 * width), triplets.dtype)
    padded[:frames, :, :columns], flat[:, : 3 * columns] = motion, triplets.reshape(count, -1)
    tiled = padded.reshape(-1, lanes, 2, padded.shape[2]).transpose(0, 3, 2, 1)
    tiles = registers(tiled.size // lanes, padded.ravel()).reshape(tiled.shape)
    tiles[...] = tiled
    settings = np.array(weights, float), np.array(adam, float)
    split(_descend, count, 12.0 * tiles.size * count * adam.steps, tiles, frames, flat, *settings)
    return flat.reshape(count, -1, 3)[:, :columns]
