"""Applying a rule to a matrix's singular values. Every low-rank solver here goes through it."""

from collections.abc import Callable

from nncd_kernels import Array

from .._backend import backend_of
from .._linalg import double, eigen
from ..options import Route

type Rule = Callable[[Array], Array]

_SPARE = 6  # directions tracked beyond those that the rule keeps
_MOST_ROTATED = 32  # directions; for more, a library beats Jacobi's rotations
_SMALL = 45  # up to this size, tracking saves nothing


class Shrinker:
    """Maps U diag(σ) Vᵀ to U diag(rule(σ)) Vᵀ, for a sequence of matrices that change slowly.

    "svd" is a full SVD (cuSOLVER's gesvd on a GPU). "gram" takes the eigenvectors of the smaller
    Gram matrix. "subspace" follows only the leading singular vectors from one call to the next,
    with one step of subspace iteration a call, and widens as the rule keeps more of them. The
    rule then sees only the leading singular values, and must scale the others by `tail`.
    """

    def __init__(self, route: Route, tail: float = 0.0) -> None:
        self.route, self.tail = route, tail
        self.probes: Array = None  # the last call's leading right vectors, one a row

    def __call__(self, matrix: Array, rule: Rule) -> tuple[Array, Array]:
        """The new matrix and its leading singular values, those in float64."""
        be = backend_of(matrix)
        xp = be.xp
        if self.route == "svd":
            left, spectrum, right = xp.linalg.svd(matrix, full_matrices=False)
            shrunk = rule(double(spectrum))
            return (left * xp.astype(shrunk, matrix.dtype)) @ right, shrunk
        tall = matrix.shape[0] > matrix.shape[1]
        wide = double(matrix.T if tall else matrix)  # a float32 Gram matrix loses the small modes
        frame, rows = None, wide
        if self.probes is not None:
            frame = be.kernels.orthonormal_rows(self.probes @ wide.T)
            rows = frame @ wide
        # In the last call's frame, the Gram matrix is already nearly diagonal.
        few = frame is not None and frame.shape[0] <= _MOST_ROTATED
        spectrum, left = (be.kernels.diagonalise if few else eigen)(rows @ rows.T)
        shrunk = rule(spectrum)
        gain = xp.where(spectrum > 0, shrunk / xp.maximum(spectrum, 1e-300) - self.tail, 0.0)
        kept = width = gain.shape[0]
        if self.route == "subspace":
            kept = int(xp.max(xp.where(gain > 1e-9, be.arange(kept), 0))) + 1
            width = kept + max(_SPARE, kept // 4)
        tracking = self.route == "subspace" and _SMALL < wide.shape[0] >= 1.5 * width
        right = left[:, : min(width, gain.shape[0]) if tracking else kept].T @ rows
        # A direction that the matrix lacks would never come back, so the next call starts afresh.
        is_whole = tracking and float(spectrum[right.shape[0] - 1]) > 0
        self.probes = _widened(right, width) if is_whole else None
        left, right = left[:, :kept] * gain[:kept], right[:kept, :]
        left = left if frame is None else frame.T @ left
        result = right.T @ left.T if tall else left @ right
        if self.tail:
            result += self.tail * double(matrix)
        return xp.astype(result, matrix.dtype, copy=False), shrunk


def _widened(rows: Array, count: int) -> Array:
    """The rows, and arbitrary others up to this count. The iteration turns them to good use."""
    be, (have, length) = backend_of(rows), rows.shape
    if have >= count:
        return rows
    grid = double(be.arange(have, count)[:, None] * be.arange(1, length + 1))
    return be.xp.concat([rows, be.xp.sin(grid * grid)])
