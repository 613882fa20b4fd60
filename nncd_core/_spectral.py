"""Applying a rule to a matrix's singular values. Every low-rank solver here goes through it."""

from collections.abc import Callable
from typing import TypeAlias

from nncd_kernels import Array

from ._backend import backend_of
from ._linalg import double, eigen
from .options import Route

Rule: TypeAlias = Callable[[Array], Array]

_SPARE = 6  # directions tracked beyond those that the rule keeps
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
        self.basis: Array = None

    def __call__(self, matrix: Array, rule: Rule) -> tuple[Array, Array]:
        """The new matrix and its leading singular values, those in float64."""
        xp = backend_of(matrix).xp
        if self.route == "svd":
            left, spectrum, right = xp.linalg.svd(matrix, full_matrices=False)
            shrunk = rule(double(spectrum))
            return (left * xp.astype(shrunk, matrix.dtype)) @ right, shrunk
        tall = matrix.shape[0] > matrix.shape[1]
        wide = double(matrix.T if tall else matrix)  # a float32 Gram matrix loses the small modes
        spectrum, basis, image = self._leading(wide)
        shrunk = rule(spectrum)
        gain = xp.where(spectrum > 0, shrunk / xp.maximum(spectrum, 1e-300) - self.tail, 0.0)
        if self.route == "subspace":
            kept = int(xp.max(xp.where(gain > 1e-9, backend_of(gain).arange(gain.shape[0]), 0))) + 1
            self._keep(basis, kept + max(_SPARE, kept // 4))
            basis, gain = basis[:, :kept], gain[:kept]
        left, right = basis * gain, image(basis)
        result = right.T @ left.T if tall else left @ right
        if self.tail:
            result += self.tail * (wide.T if tall else wide)
        return xp.astype(result, matrix.dtype, copy=False), shrunk

    def _leading(self, wide: Array) -> tuple[Array, Array, Callable[[Array], Array]]:
        """Singular values, left vectors, and the map from leading vectors U to Uᵀ `wide`."""
        if self.basis is None:
            return *eigen(wide @ wide.T), lambda basis: basis.T @ wide
        xp = backend_of(wide).xp
        frame = xp.linalg.qr(wide @ (wide.T @ self.basis))[0]
        rows = frame.T @ wide
        spectrum, turn = eigen(rows @ rows.T)
        return spectrum, frame @ turn, lambda basis: turn[:, : basis.shape[1]].T @ rows

    def _keep(self, basis: Array, width: int) -> None:
        be, (size, tracked) = backend_of(basis), basis.shape
        if size <= _SMALL or 3 * width > 2 * size:
            self.basis = None
        elif width <= tracked:
            self.basis = basis[:, :width]
        else:  # any direction outside the span will do, as the iteration turns it
            grid = double(be.arange(1, size + 1)[:, None] * be.arange(tracked, width))
            fresh = be.xp.sin(grid * grid)
            self.basis = be.xp.concat([basis, fresh - basis @ (basis.T @ fresh)], axis=1)
