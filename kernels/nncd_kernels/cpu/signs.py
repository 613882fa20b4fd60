"""The signs of bones over time: chains of binary states with second-order costs."""

import numpy as np

from .. import Array
from .jit import kernel, plain


@kernel
def _margins(single: Array, triple: Array, margins: Array) -> None:
    frames, chains = single.shape
    before = np.empty((frames - 1, 4))  # by the states at f and f + 1
    after, later = np.empty(4), np.empty(4)
    for e in range(chains):
        for pair in range(4):
            before[0, pair] = (pair >> 1) * single[0, e] + (pair & 1) * single[1, e]
            after[pair] = 0.0
        for f in range(frames - 2):
            for pair in range(4):
                zero = before[f, pair >> 1] + triple[f, pair, e]
                one = before[f, 2 + (pair >> 1)] + triple[f, 4 + pair, e]
                before[f + 1, pair] = min(zero, one) + (pair & 1) * single[f + 2, e]
        for f in range(frames - 2, -1, -1):
            a, b = before[f, 0] + after[0], before[f, 1] + after[1]
            c, d = before[f, 2] + after[2], before[f, 3] + after[3]
            margins[f + 1, e] = min(b, d) - min(a, c)
            if f == 0:
                margins[0, e] = min(c, d) - min(a, b)
                break
            after, later = later, after
            for pair in range(4):
                zero = triple[f - 1, 2 * pair, e] + later[2 * (pair & 1)]
                one = triple[f - 1, 2 * pair + 1, e] + later[2 * (pair & 1) + 1]
                after[pair] = min(zero, one + single[f + 1, e])


def chain_margins(single: Array, triple: Array) -> Array:
    """For E chains of F binary states, the (F, E) least cost with a state at 1, less that at 0.

    One sweep each way along a chain, in float64. One thread.
    `definitions.chain_margins` gives the arguments.
    """
    margins = np.empty(single.shape, single.dtype)
    _margins(np.ascontiguousarray(single), np.ascontiguousarray(triple), margins)
    return margins


@kernel
def _bends(vectors: Array, rotations: Array, depths: Array, bends: Array) -> None:
    count = np.uint64(vectors.shape[2])
    paths = np.empty((3, 2, 3, vectors.shape[2]), vectors.dtype)  # of the last three frames
    for f in range(len(vectors)):
        for choice in range(2):
            for a in range(3):
                x, y, z = rotations[f, 0, a], rotations[f, 1, a], rotations[f, 2, a]
                for e in range(count):
                    flat = x * vectors[f, 0, e] + y * vectors[f, 1, e]
                    paths[f % 3, choice, a, e] = flat + z * depths[choice, f, e]
        if f < 2:
            continue
        before, now, after = (f + 1) % 3, (f + 2) % 3, f % 3
        for row in range(8):
            i, j, k = row >> 2, row >> 1 & 1, row & 1
            for e in range(count):
                x = paths[before, i, 0, e] - 2 * paths[now, j, 0, e] + paths[after, k, 0, e]
                y = paths[before, i, 1, e] - 2 * paths[now, j, 1, e] + paths[after, k, 1, e]
                z = paths[before, i, 2, e] - 2 * paths[now, j, 2, e] + paths[after, k, 2, e]
                bends[f - 2, row, e] = x * x + y * y + z * z
        for e in range(count):
            row = 4 * (vectors[f - 2, 2, e] <= 0) + 2 * (vectors[f - 1, 2, e] <= 0)
            bends[f - 2, 8, e] = bends[f - 2, row + (vectors[f, 2, e] <= 0), e]


def path_bends(vectors: Array, rotations: Array, depths: Array) -> Array:
    """(F − 2, 9, E): how much bones' paths bend, for each choice between their two depths.

    One pass on one thread.
    `definitions.path_bends` gives the arguments.
    """
    bends = np.empty((len(vectors) - 2, 9, vectors.shape[2]), vectors.dtype)
    _bends(*plain(vectors, rotations, depths), bends)
    return bends
