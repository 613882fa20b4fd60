"""Many small systems, each packed into a column."""

from collections.abc import Callable
from functools import cache

import numpy as np
from array_api_compat import array_namespace, device

from .. import Array
from .systems import invert_positive


@cache
def packing(order: int) -> tuple[np.ndarray, np.ndarray]:
    """Where a flat matrix has its lower triangle, row by row; and where that has each entry."""
    lower, places = np.flatnonzero(np.tri(order)), np.zeros(order * order, np.int64)
    places[lower] = np.arange(len(lower))
    return lower, np.maximum(square := places.reshape(order, order), square.T).ravel()


def solve_unpacked(
    packed: Array, ridge: Array, right: Array, spread: float, invert: Callable[..., Array]
) -> tuple[Array, Array]:
    """`solve_packed`, with any form of `invert_positive`."""
    xp, (order, count) = array_namespace(right), right.shape
    lower, places = (xp.asarray(indices, device=device(right)) for indices in packing(order))
    matrices = xp.reshape(xp.take(packed.T, places, axis=1), (count, order, order))
    inverses = invert(matrices + ridge * xp.eye(order, dtype=right.dtype, device=device(right)))[0]
    solutions = inverses @ right.T[..., None]
    if not spread:
        return solutions[..., 0].T, packed[:0, :]
    seconds = xp.reshape(spread * inverses + solutions * solutions.mT, (count, -1))
    return solutions[..., 0].T, xp.take(seconds, lower, axis=1).T


def solve_packed(packed: Array, ridge: Array, right: Array, spread: float) -> tuple[Array, Array]:
    """The (k, n) solutions x of (G + diag(ridge)) x = right, for n positive definite matrices.

    Each column of `packed` holds one G's lower triangle, row by row. If `spread` is not zero, the
    second result is spread (G + diag(ridge))⁻¹ + x xᵀ, packed likewise; else it is empty.
    """
    return solve_unpacked(packed, ridge, right, spread, invert_positive)
