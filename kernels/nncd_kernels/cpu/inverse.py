"""Inverses of positive definite matrices: many at once, or one large one."""

import math

import numpy as np

from .. import Array
from ..threads import split
from .cholesky import factorise, invert, log_determinant, place, tiled, unpack
from .jit import helper, kernel, plain
from .lanes import BYTES, load, registers, splat, store

_LEAST_ALONE = 16  # the order from which a lone matrix is better spread over the lanes
_PIVOTS = 8  # that share a pass over such a matrix


@kernel
def _invert(start: int, stop: int, matrices: Array, inverses: Array, logdets: Array) -> None:
    count, n = len(matrices), matrices.shape[1]
    lower, upper = registers(place(tiled(n), 0), logdets), registers(place(tiled(n), 0), logdets)
    lanes = lower.shape[1]
    for first in range(start * lanes, stop * lanes, lanes):
        for at in range(place(n & ~3, 0), len(lower)):
            store(lower, at, splat(lower, 0))
        for lane in range(lanes):
            own = np.uint64(min(first + lane, count - 1))
            for i in range(np.uint64(n)):
                row = np.uint64(place(np.int64(i), 0))
                for j in range(i + np.uint64(1)):
                    lower[row + np.uint64(4) * j, lane] = matrices[own, i, j]
        factorise(lower, n)
        for lane in range(min(lanes, count - first)):
            logdets[first + lane] = log_determinant(lower, n, lane)
        invert(lower, n, upper, lower)
        for lane in range(min(lanes, count - first)):
            unpack(lower, lane, inverses[first + lane])


@helper
def _sweep_panel(panel: Array, first: int, rows: Array, scaled: Array) -> float:
    """Sweep the rows that hold some pivots, and keep each as it was when its turn came."""
    width, logdet = panel.shape[1] * panel.itemsize // BYTES, 0.0
    for k in range(_PIVOTS):
        pivot = panel[k, first + k]
        logdet += math.log(pivot) if pivot > 0 else math.nan
        gain = splat(panel, 1 / pivot)
        for at in range(k * width, (k + 1) * width):
            store(rows, at, load(panel, at))
            store(scaled, at, load(panel, at) * gain)
            store(panel, at, load(scaled, at))
        for i in range(_PIVOTS):
            if i != k:
                entry = rows[k, first + i]
                for j in range(width):
                    rest = splat(panel, entry) * load(scaled, k * width + j)
                    store(panel, i * width + j, load(panel, i * width + j) - rest)
                panel[i, first + k] = entry / pivot
        panel[k, first + k] = -1 / pivot
    return logdet


@helper
def _exchange(lower: Array, first: int, panel: Array, back: bool) -> None:
    """Copy some whole rows out of a lower triangle, or `back` into it."""
    for k in range(np.uint64(_PIVOTS)):
        i = np.uint64(first) + k
        for j in range(np.uint64(len(lower))):
            if back:
                lower[max(i, j), min(i, j)] = panel[k, j]
            else:
                panel[k, j] = lower[max(i, j), min(i, j)]


@helper
def _update(lower: Array, n: int, rows: Array, scaled: Array) -> None:
    """Take rowsᵀ scaled from the first n rows of a lower triangle."""
    lanes = BYTES // lower.itemsize
    width = len(lower) // lanes
    for j in range(width):
        a, b = load(scaled, j), load(scaled, width + j)
        c, d = load(scaled, 2 * width + j), load(scaled, 3 * width + j)
        e, f = load(scaled, 4 * width + j), load(scaled, 5 * width + j)
        g, h = load(scaled, 6 * width + j), load(scaled, 7 * width + j)
        for i in range(np.uint64(j * lanes), np.uint64(n)):
            at = np.int64(i) * width + j
            own = load(lower, at) - a * splat(rows, rows[0, i]) - b * splat(rows, rows[1, i])
            own = own - c * splat(rows, rows[2, i]) - d * splat(rows, rows[3, i])
            own = own - e * splat(rows, rows[4, i]) - f * splat(rows, rows[5, i])
            store(lower, at, own - g * splat(rows, rows[6, i]) - h * splat(rows, rows[7, i]))


@kernel
def invert_alone(matrix: Array, inverse: Array) -> float:
    """The sweep operator, on the lower triangle, with the lanes along its rows."""
    n, lanes, logdet = len(matrix), BYTES // matrix.itemsize, 0.0
    size = -(-n // max(lanes, _PIVOTS)) * max(lanes, _PIVOTS)
    work = registers((size + 3 * _PIVOTS) * size // lanes, inverse[0]).reshape(-1, size)
    panel, rows = work[:_PIVOTS], work[_PIVOTS : 2 * _PIVOTS]
    scaled, lower = work[2 * _PIVOTS : 3 * _PIVOTS], work[3 * _PIVOTS :]
    for i in range(np.uint64(size)):
        lower[i, i] = 1
        for j in range((i + np.uint64(1)) * np.uint64(i < n)):
            lower[i, j] = matrix[i, j]
    for first in range(0, n, _PIVOTS):
        _exchange(lower, first, panel, False)
        logdet += _sweep_panel(panel, first, rows, scaled)
        _update(lower, n, rows, scaled)
        _exchange(lower, first, panel, True)
    for i in range(np.uint64(n)):
        for j in range(i + np.uint64(1)):
            inverse[i, j] = inverse[j, i] = -lower[i, j]
    return logdet


def invert_positive(matrices: Array) -> tuple[Array, Array]:
    """Inverses and (B,) log-determinants of (B, n, n) symmetric positive definite matrices.

    One matrix in each SIMD lane, or a single large one along the lanes. One that is not positive
    definite has a NaN log-determinant.
    `definitions.invert_positive` gives the arguments.
    """
    (matrices,) = plain(matrices)
    inverses, logdets = np.empty_like(matrices), np.empty(len(matrices), matrices.dtype)
    if len(matrices) == 1 and matrices.shape[1] >= _LEAST_ALONE:
        logdets[0] = invert_alone(matrices[0], inverses[0])
    else:
        groups = -(-len(matrices) // (BYTES // matrices.itemsize))
        flops = float(matrices.size) * (matrices.shape[1] + 20)
        split(_invert, groups, flops, matrices, inverses, logdets)
    return inverses, logdets
