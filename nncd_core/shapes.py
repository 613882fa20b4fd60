"""The shape stage: Algorithm 1 of "No Cones, No Duals".

Shapes are (F, 3, P), so that the paper's S♯, one shape a row, is a free reshape.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from nncd_kernels import Array

from ._backend import backend_of
from ._linalg import double, singular_values
from ._spectral import Shrinker
from .options import ShapeOptions


class ShapeFit(NamedTuple):
    shapes: Array  # (F, 3, P)
    objective: Array  # its value after each step


def _shrink(spectrum: Array, amounts: Array, options: ShapeOptions) -> Array:
    """Lines 8 to 15: weighted shrinkage, but not of the preserved modes and not past the cap."""
    xp = backend_of(spectrum).xp
    amounts = xp.minimum(amounts[: spectrum.shape[0]], (options.cap or 1.0) * spectrum)
    amounts[: min(options.preserved, spectrum.shape[0])] = 0.0
    return spectrum - amounts


def estimate_shapes(
    tracks: Array,
    rotations: Array,
    weights: Array | None = None,
    options: ShapeOptions | None = None,
    report: Callable[[float], None] = lambda share: None,
) -> ShapeFit:
    """Minimise ½ ‖M ⊙ (W − RS)‖² + Σ w_i σ_i(S♯) by FISTA with restart and continuation.

    tracks is W, centred, (F, 2, P); rotations is R, (F, 2, 3); weights is M, (F, P), within
    [0, 1]. Unseen entries of W only seed the start and should hold an estimate.
    """
    be, options = backend_of(tracks), options or ShapeOptions()
    xp, frames = be.xp, tracks.shape[0]
    unit = xp.linalg.vector_norm(tracks) / options.data_norm
    tracks = tracks / unit
    shapes = rotations.mT @ tracks
    start = singular_values(xp.reshape(shapes, (frames, -1)))
    mode_weights = options.weight_scale * xp.sqrt(start[0]) / (start + options.weight_offset)
    shrinker = Shrinker(options.route or be.shrinkage_route, 1 - (options.cap or 1.0))

    def evaluate(shapes: Array, spectrum: Array) -> tuple[Array, Array]:
        stepped, squares = be.kernels.gradient_step(shapes, rotations, tracks, weights, options.step)
        return stepped, xp.sum(double(squares)) / 2 + mode_weights[: spectrum.shape[0]] @ spectrum

    # The gradient step is affine, so momentum can act after it: one kernel call then gives both
    # this layer's objective and the next layer's step.
    stepped, cost = evaluate(shapes, start)
    ahead, t, rho, history = stepped, xp.ones_like(cost), options.rho, [cost]
    for layer in range(options.layers):
        rule = partial(_shrink, amounts=options.shrinkage / rho * mode_weights, options=options)
        flat, spectrum = shrinker(xp.reshape(ahead, (frames, -1)), rule)
        shapes, previous = xp.reshape(flat, shapes.shape), stepped
        stepped, cost = evaluate(shapes, spectrum)
        rose = (cost > history[-1]) & options.restart
        next_t = (1 + xp.sqrt(1 + 4 * t * t)) / 2
        momentum, t = xp.where(rose, 0.0, (t - 1) / next_t), xp.where(rose, 1.0, next_t)
        ahead = previous
        ahead -= stepped
        ahead *= -xp.astype(momentum, ahead.dtype)
        ahead += stepped
        rho = min(options.rho_max, options.rho_growth * rho)
        history.append(cost)
        report((layer + 1) / options.layers)
    return ShapeFit(shapes * unit, xp.stack(history))
