"""The temporal prior: aligned shapes change little from one frame to the next."""

from collections.abc import Callable
from dataclasses import dataclass

from nncd_kernels import Array

from .._backend import backend_of
from .._linalg import quantile
from .knobs import T
from .prior import ShapePrior, isotropic, on_each_axis, without


@dataclass(frozen=True)
class Smoothness:
    """The energy ½ Σ_f w_f d_fᵀ Λ d_f of the shapes' differences d in time, of some order."""

    order: int
    precision: Array  # Λ, (3P, 3P)
    weights: Array  # w, (F − order,): small across a cut

    def pull(self, shapes: Array, start: int = 0) -> Array:
        """The gradient at (n, 3P) shapes that stand for the frames from `start` on."""
        be = backend_of(shapes)
        changes = _difference(shapes, self.order)
        changes = changes * self.weights[start : start + changes.shape[0], None] @ self.precision
        edge = be.zeros((self.order, shapes.shape[1]))
        return (-1) ** self.order * _difference(be.xp.concat([edge, changes, edge]), self.order)


def _difference(rows: Array, order: int) -> Array:
    for _ in range(order):
        rows = rows[1:, :] - rows[:-1, :]
    return rows


def learn_smoothness(prior: ShapePrior, turns: Array, noisy: bool) -> Smoothness | None:
    """The prior that the present shapes support; None if the frames are in no order."""
    be, deviations = backend_of(turns), prior.deviations
    xp, frames = be.xp, deviations.shape[0]
    if frames < 8:
        return None
    steps = _difference(deviations, 1)
    if float(quantile(xp.vecdot(steps, steps), 0.5)) > T("ord", .5) * float(xp.sum(deviations**2)) / frames:
        return None
    views = _difference(turns[:, 2, :], 2)
    jumpy = float(quantile(xp.vecdot(views, views), 0.5)) > 0.01
    order = 2 if jumpy or (noisy and T("n2", 1)) else T("order", 1)
    changes = _difference(deviations, order)
    sizes = xp.vecdot(changes, changes)
    weights = xp.minimum(25 * xp.mean(sizes) / (sizes + 1e-300), 1.0)
    covariance = isotropic((changes.T * weights) @ changes) / frames
    columns = covariance.shape[0]
    floor = T("tfl", 1e-2) * xp.linalg.trace(covariance) / columns + 1e-9 / columns
    precision = on_each_axis(xp.linalg.inv(covariance + floor * be.eye(columns)))
    return Smoothness(order, (T("tw", .15) if order == 1 else T("tw2", 1)) * without(prior.free, precision), weights)


def conjugate_gradients(
    inverses: Array, coupling: Callable[[Array], Array], right: Array, steps: int
) -> Array:
    """Solve (M + coupling) x = right for (n, k) unknowns, given the (n, k, k) blocks of M⁻¹."""
    xp = backend_of(right).xp
    solution, direction, image = (xp.zeros_like(right) for _ in range(3))
    residual, before = right, 1.0
    for _ in range(steps):
        guess = (inverses @ residual[..., None])[..., 0]
        now = xp.sum(guess * residual) + 1e-300
        direction = guess + now / before * direction
        image = residual + now / before * image  # M times the direction, without M
        product = image + coupling(direction)
        length = now / (xp.sum(direction * product) + 1e-300)
        solution, residual, before = solution + length * direction, residual - length * product, now
    return solution
