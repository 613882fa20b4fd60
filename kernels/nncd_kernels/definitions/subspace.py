"""The kernels that follow a few singular vectors."""

from array_api_compat import array_namespace

from .. import Array


def orthonormal_rows(rows: Array) -> Array:
    """Each of (k, n) rows made orthogonal to those before it, and of unit length.

    One that depends on those before it becomes any other such row, or zero.
    """
    xp = array_namespace(rows)
    frame, triangle = xp.linalg.qr(rows.T)
    return xp.where(xp.linalg.diagonal(triangle) < 0, -frame, frame).T


def diagonalise(gram: Array) -> tuple[Array, Array]:
    """The square roots of a Gram matrix's eigenvalues, largest first, and their vectors.

    Each vector is a column whose sum is not negative.
    """
    xp = array_namespace(gram)
    values, vectors = (xp.flip(array, axis=-1) for array in xp.linalg.eigh(gram))
    return xp.sqrt(xp.maximum(values, 0.0)), xp.where(
        xp.sum(vectors, axis=0) < 0, -vectors, vectors
    )
