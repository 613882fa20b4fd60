"""The small factorisations of the subspace route."""

import numpy as np

from .. import (
    JACOBI_EPSILONS,
    JACOBI_SWEEPS,
    LEAST_REMAINDER,
    Array,
    cuda,
)


def orthonormal_rows(rows: Array) -> Array:
    """Each of (k, n) rows made orthogonal to those before it, and of unit length.

    One launch of one thread block.
    `definitions.orthonormal_rows` gives the arguments.
    """
    rows, overlaps = cuda.fresh(rows), cuda.library().empty(len(rows), np.float64)
    cuda.launch("orthonormal_rows", rows.dtype, 1, rows, *rows.shape, LEAST_REMAINDER, overlaps)
    return rows


def diagonalise(gram: Array) -> tuple[Array, ...]:
    """The square roots of a Gram matrix's eigenvalues, largest first, and their vectors.

    One launch of one thread block. Unlike cuSOLVER, it has no status to wait for.
    `definitions.diagonalise` gives the arguments.
    """
    cupy, size = cuda.library(), len(gram)
    outputs = [cupy.full(shape, np.nan, gram.dtype) for shape in (size, gram.shape)]
    work = [cupy.empty((size, width), np.float64) for width in (2 * size, 3)]
    limits = JACOBI_EPSILONS * float(np.finfo(gram.dtype).eps), JACOBI_SWEEPS
    cuda.launch("diagonalise", gram.dtype, 1, gram, len(gram), *limits, *work, *outputs)
    return tuple(outputs)
