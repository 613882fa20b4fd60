"""The shape stage: Algorithm 1 of "No Cones, No Duals".

Shapes are (F, 3, P), so that the paper's S♯, one shape a row, is a free reshape.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from nncd_kernels import Array

from ._backend import backend_of
from ._linalg import double, singular_values
from ._lowrank.spectral import Rule, Shrinker
from .options import PUBLISHED_LAYERS, ShapeOptions
from .penalties import Penalty, data_terms


class ShapeFit(NamedTuple):
    shapes: Array  # (F, 3, P)
    objective: Array  # its value after each step


class _Published:
    """The paper's weighted nuclear norm, and its thresholds layer by layer."""

    def __init__(self, start: Array, options: ShapeOptions) -> None:
        self.xp, self.options, self.rho = backend_of(start).xp, options, options.rho
        self.weights = (
            options.weight_scale * self.xp.sqrt(start[0]) / (start + options.weight_offset)
        )
        self.tail, self.route = 1 - (options.cap or 1.0), backend_of(start).shrinkage_route

    def rule(self, layer: int) -> Rule:
        """Lines 8 to 15: shrink by the weights, but not the preserved modes nor past the cap."""
        options, amounts = self.options, self.options.shrinkage / self.rho * self.weights
        amounts[: min(options.preserved, amounts.shape[0])] = 0.0
        self.rho = min(options.rho_max, options.rho_growth * self.rho)
        return lambda spectrum: self.xp.maximum(
            spectrum - amounts[: spectrum.shape[0]], self.tail * spectrum
        )

    def cost(self, spectrum: Array) -> Array:
        return self.weights[: spectrum.shape[0]] @ spectrum


class _Chosen:
    """A penalty's prox, helped at first by `data_terms` that fade."""

    tail = 0.0

    def __init__(self, start: Array, options: ShapeOptions, layers: int, penalty: Penalty) -> None:
        self.start, self.options, self.layers = start, options, layers
        self.base = self.terms = penalty.terms(start)
        self.route = self.base.route(backend_of(start).shrinkage_route)

    def rule(self, layer: int) -> Rule:
        share = layer / (0.9 * self.layers)
        self.terms = (
            data_terms(self.start, 0.03 * 0.01**share, self.base) if share < 1 else self.base
        )
        return partial(self.terms.prox, rho=1 / self.options.step)

    def cost(self, spectrum: Array) -> Array:
        return self.terms.envelope(spectrum) / 2


def estimate_shapes(
    tracks: Array,
    rotations: Array,
    weights: Array | None = None,
    options: ShapeOptions | None = None,
    penalty: Penalty | None = None,
    report: Callable[[float], None] = lambda share: None,
) -> ShapeFit:
    """Minimise ½ ‖M ⊙ (W − RS)‖² + Σ w_i σ_i(S♯) by FISTA with restart and continuation.

    tracks is W, centred, (F, 2, P); rotations is R, (F, 2, 3); weights is M, (F, P), within
    [0, 1]. Unseen entries of W only seed the start and should hold an estimate. A `penalty`, in
    W's units, takes the place of the weighted sum, as ½ R_h(S♯).
    """
    be, options = backend_of(tracks), options or ShapeOptions()
    xp, frames = be.xp, tracks.shape[0]
    layers = PUBLISHED_LAYERS if options.layers is None else options.layers
    unit = float(xp.linalg.vector_norm(tracks)) / options.data_norm
    tracks = tracks / unit
    shapes = rotations.mT @ tracks
    start = singular_values(xp.reshape(shapes, (frames, -1)))
    prior = (
        _Chosen(start, options, layers, penalty.scaled(1 / unit))
        if penalty
        else _Published(start, options)
    )
    shrinker = Shrinker(options.route or prior.route, prior.tail)

    def evaluate(shapes: Array, spectrum: Array) -> tuple[Array, Array]:
        stepped, squares = be.kernels.gradient_step(
            shapes, rotations, tracks, weights, options.step
        )
        return stepped, xp.sum(double(squares)) / 2 + prior.cost(spectrum)

    # The gradient step is affine, so momentum can act after it: one kernel call then gives both
    # this layer's objective and the next layer's step.
    stepped, cost = evaluate(shapes, start)
    ahead, t, history = stepped, xp.ones_like(cost), [cost]
    for layer in range(layers):
        flat, spectrum = shrinker(xp.reshape(ahead, (frames, -1)), prior.rule(layer))
        shapes, previous = xp.reshape(flat, shapes.shape), stepped
        stepped, cost = evaluate(shapes, spectrum)
        rose = (cost > history[-1]) & options.restart
        next_t = (1 + xp.sqrt(1 + 4 * t * t)) / 2
        momentum, t = xp.where(rose, 0.0, (t - 1) / next_t), xp.where(rose, 1.0, next_t)
        ahead = previous
        ahead -= stepped
        ahead *= -xp.astype(momentum, ahead.dtype)
        ahead += stepped
        history.append(cost)
        report((layer + 1) / layers)
    return ShapeFit(shapes * unit, xp.stack(history))
