"""Batched inverse of positive definite matrices, with one matrix in each SIMD lane.

It uses the sweep operator, which does the arithmetic of a Cholesky inverse in one pass over the
lower triangle. Four pivots share each pass, so that it is bound by arithmetic, not by memory.
"""

import math

import numpy as np
from scipy.linalg import get_lapack_funcs

from .. import Array
from ..threads import split
from .jit import kernel, plain
from .lanes import BYTES, load, registers, splat, store

_LEAST_ALONE = 32  # the order from which LAPACK beats one lane of a sweep


@kernel
def packed(row: int, column: int) -> int:
    """Position in a packed lower triangle."""
    return max(row, column) * (max(row, column) + 1) // 2 + min(row, column)


@kernel
def sweep(lower: Array, n: int, work: Array, pivots: Array) -> None:
    """Replace a packed lower triangle by that of its negated inverse, of order n."""
    panel, columns, scaled = work[0], work[1], work[2]
    zero, one = splat(lower, 0), splat(lower, 1)
    size = len(pivots)
    for i in range(n, size):
        for j in range(i + 1):
            store(lower, packed(i, j), one if i == j else zero)
    for first in range(0, size, 4):
        for i in range(size):
            for k in range(4):
                store(panel, 4 * i + k, load(lower, packed(i, first + k)))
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
            at, top, bottom = 4 * i, packed(i, 0), packed(i + 1, 0)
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
                store(lower, packed(i, first + k), load(panel, 4 * i + k))


@kernel
def workspace(n: int, like: Array) -> tuple[Array, Array, Array]:
    """The arrays that `sweep` needs for order n, which it pads to a multiple of four."""
    size = (n + 3) // 4 * 4
    work = registers(12 * size, like).reshape(3, 4 * size, -1)
    return registers(packed(size, 0), like), work, registers(size, like)


@kernel
def log_product(pivots: Array, lane: int) -> float:
    """One lane's log-determinant; NaN unless it is positive definite."""
    total = 0.0
    for i in range(0, len(pivots), 4):
        product = 1.0
        for k in range(4):
            product *= pivots[i + k, lane] if pivots[i + k, lane] > 0 else math.nan
        total += math.log(product)
    return total


@kernel
def unpack(lower: Array, lane: int, inverse: Array) -> None:
    """Write one lane of a swept triangle as a whole inverse."""
    for i in range(len(inverse)):
        row = np.uint64(packed(i, 0))
        for j in range(np.uint64(i + 1)):
            inverse[i, j] = inverse[j, i] = -lower[row + np.uint64(j), lane]


@kernel
def _invert(start: int, stop: int, matrices: Array, inverses: Array, logdets: Array) -> None:
    count, n = len(matrices), matrices.shape[1]
    lower, work, pivots = workspace(n, matrices)
    lanes = lower.shape[1]
    for first in range(start * lanes, stop * lanes, lanes):
        for lane in range(lanes):
            matrix = matrices[min(first + lane, count - 1)]
            for i in range(n):
                row = np.uint64(packed(i, 0))
                for j in range(np.uint64(i + 1)):
                    lower[row + np.uint64(j), lane] = matrix[i, j]
        sweep(lower, n, work, pivots)
        for lane in range(min(lanes, count - first)):
            logdets[first + lane] = log_product(pivots, lane)
            unpack(lower, lane, inverses[first + lane])


@kernel
def _fill_upper(matrix: Array) -> None:
    for i in range(len(matrix)):
        for j in range(i):
            matrix[j, i] = matrix[i, j]


def _invert_alone(matrix: Array) -> tuple[Array, Array]:
    factorise, invert = get_lapack_funcs(("potrf", "potri"), (matrix,))
    factor, failed = factorise(matrix.T, clean=False)
    logdet = np.full(1, math.nan if failed else 2 * np.log(factor.diagonal()).sum(), matrix.dtype)
    inverse = np.full_like(matrix, math.nan) if failed else invert(factor, overwrite_c=True)[0].T
    _fill_upper(inverse)
    return inverse[None], logdet


def invert_positive(matrices: Array) -> tuple[Array, Array]:
    """Inverses and (B,) log-determinants of (B, n, n) symmetric positive definite matrices.

    One matrix in each SIMD lane, or LAPACK for a single large one. One that is not positive
    definite has a NaN log-determinant.
    `definitions.invert_positive` gives the arguments.
    """
    if len(matrices) == 1 and matrices.shape[1] >= _LEAST_ALONE:
        return _invert_alone(matrices[0])
    (matrices,) = plain(matrices)
    outputs = np.empty_like(matrices), np.empty(len(matrices), matrices.dtype)
    groups = -(-len(matrices) // (BYTES // matrices.itemsize))
    split(_invert, groups, float(matrices.size) * (matrices.shape[1] + 20), matrices, *outputs)
    return outputs
