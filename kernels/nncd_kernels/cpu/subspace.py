"""Following a few singular vectors, where LAPACK's own set-up would cost more than the work."""

import math

import numpy as np

from .. import JACOBI_EPSILONS, JACOBI_SWEEPS, LEAST_REMAINDER, Array
from .jit import kernel, plain


@kernel
def _orthonormalise(rows: Array) -> None:
    length = np.uint64(rows.shape[1])
    for i in range(np.uint64(len(rows))):
        for again in range(2):
            for j in range(i):
                overlap = 0.0
                for p in range(length):
                    overlap += rows[i, p] * rows[j, p]
                for p in range(length):
                    rows[i, p] -= overlap * rows[j, p]
            square = 0.0
            for p in range(length):
                square += rows[i, p] * rows[i, p]
            gain = 1 / math.sqrt(square) if square > again * LEAST_REMAINDER else 0.0
            for p in range(length):
                rows[i, p] *= gain


def orthonormal_rows(rows: Array) -> Array:
    """Each of (k, n) rows made orthogonal to those before it, and of unit length.

    Gram–Schmidt twice over, on one thread.
    `definitions.orthonormal_rows` gives the arguments.
    """
    rows = np.array(rows, order="C")
    _orthonormalise(rows)
    return rows


@kernel
def _diagonalise(gram: Array, tolerance: float, roots: Array, vectors: Array) -> None:
    n = np.uint64(len(gram))
    both = np.zeros((len(gram), 2 * len(gram)))  # the matrix, and beside it the vectors as rows
    for i in range(n):
        both[i, n + i] = 1
        for j in range(n):
            both[i, j] = gram[i, j]
    for _ in range(JACOBI_SWEEPS):
        turned = False
        for i in range(n):
            for j in range(i + np.uint64(1), n):
                a, b, off = both[i, i], both[j, j], both[i, j]
                if not abs(off) > tolerance * math.sqrt(abs(a * b)) + tolerance**2 * both[0, 0]:
                    continue
                gap, turned = (b - a) / 2, True
                tangent = off / (gap + math.copysign(math.sqrt(gap * gap + off * off), gap))
                cosine = 1 / math.sqrt(1 + tangent * tangent)
                sine = tangent * cosine
                for k in range(n + n):
                    x, y = both[i, k], both[j, k]
                    both[i, k], both[j, k] = cosine * x - sine * y, sine * x + cosine * y
                both[i, i], both[j, j] = a - tangent * off, b + tangent * off
                both[i, j] = both[j, i] = 0
                for k in range(n):
                    both[k, i], both[k, j] = both[i, k], both[j, k]
        if not turned:
            break
    for i in range(n):
        rank, total = 0, 0.0
        for j in range(n):
            rank += both[j, j] > both[i, i] or (both[j, j] == both[i, i] and j < i)
            total += both[i, n + j]
        roots[rank] = math.sqrt(max(both[i, i], 0.0))
        for j in range(n):
            vectors[j, rank] = -both[i, n + j] if total < 0 else both[i, n + j]


def diagonalise(gram: Array) -> tuple[Array, Array]:
    """The square roots of a Gram matrix's eigenvalues, largest first, and their vectors.

    Jacobi's rotations on one thread. A small matrix that is nearly diagonal needs few.
    `definitions.diagonalise` gives the arguments.
    """
    roots, vectors = np.full(len(gram), np.nan, gram.dtype), np.full_like(gram, np.nan, order="C")
    _diagonalise(*plain(gram), JACOBI_EPSILONS * float(np.finfo(gram.dtype).eps), roots, vectors)
    return roots, vectors
