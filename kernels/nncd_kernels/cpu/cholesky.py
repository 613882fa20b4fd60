"""Cholesky factors, solutions and inverses, with one matrix in each SIMD lane.

A matrix is padded to whole tiles of 4 x 4, and only the tiles of its lower triangle are held, one
row of tiles after another. Within a row of tiles, each column's four entries lie together. So a
tile's sums stay in registers, while both factors stream past them.

A factor's diagonal holds the reciprocals of its entries.
"""

import math

import numpy as np

from .. import Array
from .jit import helper, kernel
from .lanes import load, load_four, load_repeated, root, splat, splat_four, store

_SAFE = 1e100  # a product within this factor of 1 can take four more pivots before its logarithm


@kernel
def tiled(n: int) -> int:
    """The order to which a matrix is padded."""
    return (n + 3) & ~3


@helper
def place(row: int, column: int) -> int:
    """The register of an entry in a tile of the lower triangle."""
    return 8 * (row >> 2) * ((row >> 2) + 1) + 4 * column + (row & 3)


@helper
def either(row: int, column: int) -> int:
    """`place` of an entry or of its mirror image, whichever is on or below the diagonal."""
    return place(max(row, column), min(row, column))


@helper
def _products(first: Array, i: int, second: Array, j: int, count: int) -> tuple[Array, ...]:
    """The four columns of A Bᵀ, where A and B are 4 x count and start at registers i and j."""
    a = b = c = d = splat_four(first, (0, 0, 0, 0))
    for k in range(count):
        column, at = load_four(first, i + 4 * k), j + 4 * k
        a += column * load_repeated(second, at)
        b += column * load_repeated(second, at + 1)
        c += column * load_repeated(second, at + 2)
        d += column * load_repeated(second, at + 3)
    return a, b, c, d


@helper
def _substitute(rows: Array, i: int, factor: Array, j: int, count: int) -> None:
    """The next tile of X in X Lᵀ = B, in place of B's, after the `count` columns from i and j."""
    a, b, c, d = _products(rows, i, factor, j, count)
    i, j = i + 4 * count, j + 4 * count
    a = (load_four(rows, i) - a) * load_repeated(factor, j)
    b = load_four(rows, i + 4) - b - a * load_repeated(factor, j + 1)
    c = load_four(rows, i + 8) - c - a * load_repeated(factor, j + 2)
    d = load_four(rows, i + 12) - d - a * load_repeated(factor, j + 3)
    b = b * load_repeated(factor, j + 5)
    c = (c - b * load_repeated(factor, j + 6)) * load_repeated(factor, j + 10)
    d = d - b * load_repeated(factor, j + 7) - c * load_repeated(factor, j + 11)
    store(rows, i, a)
    store(rows, i + 4, b)
    store(rows, i + 8, c)
    store(rows, i + 12, d * load_repeated(factor, j + 15))


@helper
def factorise(lower: Array, n: int) -> None:
    """Replace a matrix of order n, padded with zeros, by its factor."""
    one = splat(lower, 1)
    for i in range(n, tiled(n)):
        store(lower, place(i, i), one)
    for i in range(0, n, 4):
        row, at = place(i, 0), place(i, i)
        for j in range(0, i, 4):
            _substitute(lower, row, lower, place(j, 0), j)
        a, b, c, d = _products(lower, row, lower, row, i)
        store(lower, at, load_four(lower, at) - a)
        store(lower, at + 4, load_four(lower, at + 4) - b)
        store(lower, at + 8, load_four(lower, at + 8) - c)
        store(lower, at + 12, load_four(lower, at + 12) - d)
        for j in range(4):
            inverse = one / root(load(lower, at + 5 * j))
            store(lower, at + 5 * j, inverse)
            for k in range(j + 1, 4):
                entry = load(lower, at + 4 * j + k) * inverse
                store(lower, at + 4 * j + k, entry)
                for m in range(j + 1, k + 1):
                    rest = load(lower, at + 4 * m + k) - entry * load(lower, at + 4 * j + m)
                    store(lower, at + 4 * m + k, rest)


@helper
def log_determinant(factor: Array, n: int, lane: int) -> float:
    """That of one lane's matrix; NaN unless it is positive definite."""
    total, product = 0.0, 1.0
    for i in range(0, n, 4):
        at = np.uint64(place(i, i))
        for k in range(np.uint64(0), np.uint64(20), np.uint64(5)):
            product *= factor[at + k, lane]
        if not 1 / _SAFE < product < _SAFE:
            total, product = total + math.log(product), 1.0
    total = -2 * (total + math.log(product))
    return total if math.isfinite(total) else math.nan


@helper
def solve(factor: Array, n: int, vector: Array) -> None:
    """Replace a vector, with room for the padding, by the matrix's inverse times it."""
    for i in range(n, tiled(n)):
        store(vector, i, splat(vector, 0))
    for i in range(0, n, 4):
        row, at, rest = place(i, 0), place(i, i), load_four(vector, i)
        for j in range(i):
            rest -= load_four(factor, row + 4 * j) * load_repeated(vector, j)
        store(vector, i, rest)
        for j in range(4):
            value = load(vector, i + j)
            for k in range(j):
                value -= load(factor, at + 4 * k + j) * load(vector, i + k)
            store(vector, i + j, value * load(factor, at + 5 * j))
    for i in range(tiled(n) - 4, -1, -4):
        row, at = place(i, 0), place(i, i)
        for j in range(3, -1, -1):
            value = load(vector, i + j)
            for k in range(j + 1, 4):
                value -= load(factor, at + 4 * j + k) * load(vector, i + k)
            store(vector, i + j, value * load(factor, at + 5 * j))
        a, b, c, d = load(vector, i), load(vector, i + 1), load(vector, i + 2), load(vector, i + 3)
        for j in range(i):
            at = row + 4 * j
            value = load(vector, j) - a * load(factor, at) - b * load(factor, at + 1)
            store(vector, j, value - c * load(factor, at + 2) - d * load(factor, at + 3))


@helper
def invert(factor: Array, n: int, upper: Array, inverse: Array) -> None:
    """Write the matrix's inverse, which may take the factor's place. `upper` gets L⁻ᵀ."""
    size, zeros = tiled(n), splat_four(factor, (0, 0, 0, 0))
    for i in range(0, n, 4):  # a row of tiles starts at the diagonal, and the last comes first
        row = place(size - 4 - i, 0)
        for k in range(size - i):
            store(upper, row + 4 * k, zeros)
        for k in range(4):
            store(upper, row + 5 * k, splat(factor, 1))
        for j in range(i, n, 4):
            _substitute(upper, row, factor, place(j, i), j - i)
    for i in range(0, n, 4):
        row = place(size - 4 - i, 0)
        for j in range(0, i + 1, 4):
            at, other = place(i, j), place(size - 4 - j, i - j)
            a, b, c, d = _products(upper, row, upper, other, n - i)
            store(inverse, at, a)
            store(inverse, at + 4, b)
            store(inverse, at + 8, c)
            store(inverse, at + 12, d)


@helper
def unpack(lower: Array, lane: int, matrix: Array) -> None:
    """Write one lane of a symmetric matrix in full."""
    for i in range(len(matrix)):
        row = np.uint64(place(i, 0))
        for j in range(np.uint64(i + 1)):
            matrix[i, j] = matrix[j, i] = lower[row + np.uint64(4) * j, lane]
