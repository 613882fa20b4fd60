"""Many small systems, each packed into a column, and so already in the SIMD lanes."""

import numpy as np

from .. import Array
from .cholesky import factorise, invert, place, solve, tiled
from .jit import kernel, plain
from .lanes import BYTES, load, load_from, registers, splat, store, store_from


@kernel
def _solve(
    packed: Array, ridge: Array, right: Array, spread: float, solutions: Array, seconds: Array
) -> None:
    n, count = right.shape
    entries, vector = place(tiled(n), 0), registers(tiled(n), ridge)
    lower, upper, lanes = registers(entries, ridge), registers(entries, ridge), vector.shape[1]
    for start in range(0, count, lanes):
        first = min(start, count - lanes)  # the last group overlaps the one before
        for at in range(place(n & ~3, 0), entries):
            store(lower, at, splat(lower, 0))
        for i in range(n):
            row = i * (i + 1) // 2 * count + first
            for j in range(i + 1):
                store(lower, place(i, j), load_from(packed, row + j * count))
            store(lower, place(i, i), load(lower, place(i, i)) + splat(lower, ridge[i]))
            store(vector, i, load_from(right, i * count + first))
        factorise(lower, n)
        solve(lower, n, vector)
        for i in range(n):
            store_from(solutions, i * count + first, load(vector, i))
        if not len(seconds):
            continue
        invert(lower, n, upper, lower)
        for i in range(n):
            row = i * (i + 1) // 2 * count + first
            for j in range(i + 1):
                own = splat(lower, spread) * load(lower, place(i, j))
                store_from(seconds, row + j * count, own + load(vector, i) * load(vector, j))


def solve_packed(packed: Array, ridge: Array, right: Array, spread: float) -> tuple[Array, Array]:
    """The (k, n) solutions of n systems whose matrices are packed columns; and their moments.

    One system in each SIMD lane, on one thread.
    `definitions.solve_packed` gives the arguments.
    """
    count, lanes = right.shape[1], BYTES // right.itemsize
    if 0 < count < lanes:
        packed, right = (array[:, np.arange(lanes) % count] for array in (packed, right))
    rows = len(right), len(packed) * bool(spread)
    solutions, seconds = (np.empty((own, right.shape[1]), right.dtype) for own in rows)
    _solve(*plain(packed, ridge, right), float(spread), solutions, seconds)
    return solutions[:, :count], seconds[:, :count]
