"""Batched inverse of positive definite matrices, with one matrix in each SIMD lane.

It uses the sweep operator, which does the arithmetic of a Cholesky inverse in one pass over the
lower triangle. Four pivots share each pass, so that it is bound by arithmetic, not by memory.
"""

import math

import numpy as np

from .. import Array
from ..threads import split
from .jit import kernel
from .lanes import BYTES, load, splat, store


@kernel
def _at(row: int, column: int) -> int:
    """Position in a packed lower triangle."""
    return max(row, column) * (max(row, column) + 1) // 2 + min(row, column)


@kernel
def sweep(lower: Array, size: int, work: Array, pivots: Array) -> None:
    """Replace a packed lower triangle by that of its negated inverse; 4 divides `size`."""
    panel, columns, scaled = work[0], work[1], work[2]
    zero, one = splat(lower, 0), splat(lower, 1)
    for first in range(0, size, 4):
        for i in range(size):
            for k in range(4):
                store(panel, 4 * i + k, load(lower, _at(i, first + k)))
        for k in range(4):
            row = 4 * (first + k)
            k1, k2, k3 = (k + 1) % 4, (k + 2) % 4, (k + 3) % 4
            pivot = load(panel, row + k)
            store(pivots, first + k, pivot)
            inverse = one / pivot
            r1, r2, r3 = load(panel, row + k1), load(panel, row + k2), load(panel, row + k3)
            for i in range(0, 4 * size, 4):
                entry = load(panel, i + k)
                ratio = entry * inverse
                store(columns, i + k, entry)
                store(scaled, i + k, ratio)
                store(panel, i + k, ratio)
                store(panel, i + k1, load(panel, i + k1) - ratio * r1)
                store(panel, i + k2, load(panel, i + k2) - ratio * r2)
                store(panel, i + k3, load(panel, i + k3) - ratio * r3)
            store(panel, row + k, zero - inverse)
            store(panel, row + k1, r1 * inverse)
            store(panel, row + k2, r2 * inverse)
            store(panel, row + k3, r3 * inverse)
        for i in range(0, size, 2):
            if first <= i < first + 4:
                continue
            at, top, bottom = 4 * i, _at(i, 0), _at(i + 1, 0)
            a0, a1 = load(scaled, at), load(scaled, at + 1)
            a2, a3 = load(scaled, at + 2), load(scaled, at + 3)
            b0, b1 = load(scaled, at + 4), load(scaled, at + 5)
            b2, b3 = load(scaled, at + 6), load(scaled, at + 7)
            for j in range(i + 2):
                c0, c1 = load(columns, 4 * j), load(columns, 4 * j + 1)
                c2, c3 = load(columns, 4 * j + 2), load(columns, 4 * j + 3)
                if j <= i:
                    above = load(lower, top + j) - a0 * c0 - a1 * c1 - a2 * c2 - a3 * c3
                    store(lower, top + j, above)
                below = load(lower, bottom + j) - b0 * c0 - b1 * c1 - b2 * c2 - b3 * c3
                store(lower, bottom + j, below)
        for i in range(size):
            for k in range(4):
                store(lower, _at(i, first + k), load(panel, 4 * i + k))


@kernel
def log_product(pivots: Array, lane: int) -> float:
    """The sum of the logarithms of one lane's pivots, which come in fours; NaN unless positive."""
    total = 0.0
    for i in range(0, len(pivots), 4):
        product = 1.0
        for k in range(4):
            product *= pivots[i + k, lane] if pivots[i + k, lane] > 0 else math.nan
        total += math.log(product)
    return total


@kernel
def _invert(start: int, stop: int, matrices: Array, inverses: Array, logdets: Array) -> None:
    count, n, lanes = len(matrices), matrices.shape[1], BYTES // matrices.itemsize
    size = (n + 3) // 4 * 4
    lower = np.empty((_at(size, 0), lanes), matrices.dtype)
    work = np.empty((3, 4 * size, lanes), matrices.dtype)
    pivots = np.empty((size, lanes), matrices.dtype)
    for group in range(start, stop):
        lower[_at(n, 0) :] = 0
        for i in range(n, size):
            lower[_at(i, i)] = 1
        for lane in range(lanes):
            matrix = matrices[min(group * lanes + lane, count - 1)]
            for i in range(n):
                row = np.uint64(_at(i, 0))
                for j in range(np.uint64(i + 1)):
                    lower[row + np.uint64(j), lane] = matrix[i, j]
        sweep(lower, size, work, pivots)
        for lane in range(min(lanes, count - group * lanes)):
            inverse = inverses[group * lanes + lane]
            logdets[group * lanes + lane] = log_product(pivots, lane)
            for i in range(n):
                row = np.uint64(_at(i, 0))
                for j in range(np.uint64(i + 1)):
                    inverse[i, j] = inverse[j, i] = -lower[row + np.uint64(j), lane]


def invert_positive(matrices: Array) -> tuple[Array, Array]:
    matrices = np.ascontiguousarray(matrices)
    outputs = np.empty_like(matrices), np.empty(len(matrices), matrices.dtype)
    groups = -(-len(matrices) // (BYTES // matrices.itemsize))
    split(_invert, groups, float(matrices.size) * (matrices.shape[1] + 20), matrices, *outputs)
    return outputs
