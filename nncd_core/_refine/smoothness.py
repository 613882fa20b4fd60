"""The temporal prior: aligned shapes change little from one frame to the next."""

from collections.abc import Callable
from dataclasses import dataclass

from nncd_kernels import Array

from .._backend import backend_of
from .._linalg import centred, quantile
from .prior import ShapePrior, on_each_axis

_STRENGTH = 0.3  # the shape prior has already learned much of the same from these frames


@dataclass(frozen=True)
class Smoothness:
    """The energy ½ Σ_f w_f d_fᵀ Λ d_f of the shapes' differences d in time.

    Λ is I₃ ⊗ K with the shape prior's free directions projected out, kept as I₃ ⊗ K + U Vᵀ.
    """

    order: int  # of the differences
    weights: Array  # w, (F − order,): small across a cut
    among_points: Array  # K, (P, P)
    correction: tuple[Array, Array]  # U and V, (3P, 8)

    @property
    def precision(self) -> Array:
        return on_each_axis(self.among_points) + self.correction[0] @ self.correction[1].T

    def bands(self, frames: int) -> list[Array]:
        """The diagonals of the (F, F) matrix that joins the frames, from the main one outwards."""
        be, stencil = backend_of(self.weights), (1, -1) if self.order == 1 else (1, -2, 1)
        bands = [be.zeros(frames - lag) for lag in range(self.order + 1)]
        for lag, band in enumerate(bands):
            for i in range(self.order + 1 - lag):
                band[i : i + frames - self.order] += stencil[i] * stencil[i + lag] * self.weights
        return bands

    def gradient(self, bands: list[Array], deviations: Array, window: slice) -> Array:
        """The energy's (n, 3, P) gradient in a window of the frames' (F, 3P) shapes."""
        xp, frames = backend_of(deviations).xp, deviations.shape[0]
        wide = slice(max(0, window.start - self.order), min(frames, window.stop + self.order))
        bands = within(bands, wide)
        shapes = xp.reshape(deviations[wide, :], (wide.stop - wide.start, 3, -1))
        gradient = self.main_part(bands, shapes) + self.corrected_part(bands, shapes)
        return gradient[window.start - wide.start : window.stop - wide.start, ...]

    def main_part(self, bands: list[Array], vectors: Array) -> Array:
        """(bands ⊗ I ⊗ K) times (n, c, P) vectors."""
        xp = backend_of(vectors).xp
        mixed = _banded(bands, xp.reshape(vectors, (vectors.shape[0], -1)))
        return xp.reshape(
            xp.reshape(mixed, (-1, vectors.shape[2])) @ self.among_points, vectors.shape
        )

    def corrected_part(self, bands: list[Array], vectors: Array) -> Array:
        """(bands ⊗ U Vᵀ) times (n, 3, P) vectors."""
        xp, (left, right) = backend_of(vectors).xp, self.correction
        along = xp.reshape(vectors, (vectors.shape[0], -1)) @ right
        return xp.reshape(_banded(bands, along) @ left.T, vectors.shape)


def within(bands: list[Array], window: slice) -> list[Array]:
    """The bands of the block that a window of frames makes on the diagonal."""
    return [band[window.start : window.stop - lag] for lag, band in enumerate(bands)]


def _banded(bands: list[Array], rows: Array) -> Array:
    mixed = bands[0][:, None] * rows
    for lag, band in enumerate(bands[1:], 1):
        mixed[:-lag, :] += band[:, None] * rows[lag:, :]
        mixed[lag:, :] += band[:, None] * rows[:-lag, :]
    return mixed


def _difference(rows: Array, order: int) -> Array:
    for _ in range(order):
        rows = rows[1:, :] - rows[:-1, :]
    return rows


def learn_smoothness(prior: ShapePrior, turns: Array, pointwise: bool) -> Smoothness | None:
    """The prior that the present shapes support; None if it would not help, as without order."""
    be, deviations = backend_of(turns), prior.deviations
    xp, frames = be.xp, deviations.shape[0]
    if frames < 8:
        return None
    steps = _difference(deviations, 1)
    if (
        float(quantile(xp.vecdot(steps, steps), 0.5))
        > 0.5 * float(xp.linalg.vector_norm(deviations)) ** 2 / frames
    ):
        return None
    # A view that jumps about sees each motion from all sides, and can bear a sharper prior.
    views = _difference(turns[:, 2, :], 2)
    jumpy = float(quantile(xp.vecdot(views, views), 0.5)) > 0.01
    if not (jumpy or pointwise):  # with no rigid pairs to oppose it, it flattens dense shapes
        return None
    order = 2 if jumpy else 1
    changes = _difference(steps, order - 1)
    del steps
    sizes = xp.vecdot(changes, changes)
    weights = xp.minimum(25 * xp.mean(sizes) / (sizes + 1e-300), 1.0)
    columns = deviations.shape[1] // 3
    changes *= xp.sqrt(weights)[:, None]
    changes = xp.reshape(changes, (-1, columns))
    covariance = changes.T @ changes / changes.shape[0]
    floor = (1e-2 * xp.linalg.trace(covariance) + 1e-9) / columns
    precision = xp.linalg.inv(covariance + floor * be.eye(columns))
    if pointwise:  # a frame's translation is free
        precision = centred(centred(precision).T)
    precision *= _STRENGTH
    free = prior.free[:, :4]
    image = xp.reshape(precision @ xp.reshape(free, (3, columns, 4)), free.shape)
    image = free @ (free.T @ image) / 2 - image
    return Smoothness(
        order,
        weights,
        precision,
        (xp.concat([free, image], axis=1), xp.concat([image, free], axis=1)),
    )


def conjugate_gradients(
    inverses: Array, coupling: Callable[[Array], Array], right: Array, steps: int
) -> Array:
    """Solve (M + coupling) x = right for (n, c, P) unknowns, given each frame's block of M⁻¹."""
    xp = backend_of(right).xp
    solution, direction, image = (xp.zeros_like(right) for _ in range(3))
    residual, before = right, 1.0
    for _ in range(steps):
        guess = xp.reshape(inverses @ xp.reshape(residual, (right.shape[0], -1, 1)), right.shape)
        now = xp.sum(guess * residual) + 1e-300
        direction = guess + now / before * direction
        image = residual + now / before * image  # M times the direction, without M
        product = image + coupling(direction)
        length = now / (xp.sum(direction * product) + 1e-300)
        solution, residual, before = solution + length * direction, residual - length * product, now
    return solution
