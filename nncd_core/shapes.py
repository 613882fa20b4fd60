"""The shape stage: Algorithm 1 of "No Cones, No Duals".

Shapes are (F, 3, P), so that the paper's S♯, one shape a row, is a free reshape.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from nncd_kernels import Array

from ._backend import backend_of
from ._checks import shaped
from ._linalg import double, singular_values
from ._lowrank.spectral import Rule, Shrinker
from .options import PUBLISHED_LAYERS, ShapeOptions
from .penalties import Penalty, data_terms

# A chosen penalty is flat far from a low rank, so `data_terms` lead there for most of the layers.
_HELPED, _FIRST_LEVEL, _FADING = 0.9, 0.03, 0.01  # that share; their level; and its fall meanwhile


class ShapeFit(NamedTuple):
    shapes: Array  # (F, 3, P)
    objective: Array  # its value after each step


class _Published:
    """The paper's weighted nuclear norm, and its thresholds layer by layer."""

    def __init__(self, start: Array, options: ShapeOptions, layers: int) -> None:
        be, rhos = backend_of(start), [options.rho]
        self.xp, self.tail, self.route = be.xp, 1 - (options.cap or 1.0), be.shrinkage_route
        self.weights = options.weight_scale * be.xp.sqrt(start[0]) / (start + options.weight_offset)
        while len(rhos) < layers:
            rhos.append(min(options.rho_max, options.rho_growth * rhos[-1]))
        self.amounts = options.shrinkage / be.asarray(rhos, start.dtype)[:, None] * self.weights
        self.amounts[:, : min(options.preserved, start.shape[0])] = 0.0

    def rule(self, layer: int) -> Rule:
        """Lines 8 to 15: shrink by the weights, but not the preserved modes nor past the cap."""
        return lambda spectrum: self.xp.maximum(
            spectrum - self.amounts[layer, : spectrum.shape[0]], self.tail * spectrum
        )

    def costs(self, spectrum: Array) -> Array:
        """A vector whose sum is the penalty."""
        return self.weights[: spectrum.shape[0]] * spectrum


class _Chosen:
    """A penalty's prox, helped at first by `data_terms` that fade."""

    tail = 0.0

    def __init__(self, start: Array, options: ShapeOptions, layers: int, penalty: Penalty) -> None:
        self.start, self.options, self.layers = start, options, layers
        self.base = self.terms = penalty.terms(start)
        self.route = self.base.route(backend_of(start).shrinkage_route)

    def rule(self, layer: int) -> Rule:
        share = layer / (_HELPED * self.layers)
        level = _FIRST_LEVEL * _FADING**share
        self.terms = data_terms(self.start, level, self.base) if share < 1 else self.base
        return partial(self.terms.prox, rho=1 / self.options.step)

    def costs(self, spectrum: Array) -> Array:
        """A vector whose sum is the penalty."""
        return backend_of(spectrum).xp.reshape(self.terms.envelope(spectrum) / 2, (1,))


def estimate_shapes(
    tracks: Array,
    rotations: Array,
    weights: Array | None = None,
    options: ShapeOptions | None = None,
    penalty: Penalty | None = None,
    report: Callable[[float], None] = lambda share: None,
    start: Array | None = None,
) -> ShapeFit:
    """Minimise ½ ‖M ⊙ (W − RS)‖² + Σ w_i σ_i(S♯) by FISTA with restart and continuation.

    tracks is W, centred, (F, 2, P); rotations is R, (F, 2, 3); weights is M, (F, P), within
    [0, 1]. Unseen entries of W only seed the start and should hold an estimate. A `penalty`, in
    W's units, takes the place of the weighted sum, as ½ R_h(S♯). `start` is (F, 3, P) shapes to go
    on from, in place of Rᵀ W; the objective's weights still come from that.
    """
    tracks = shaped("tracks", tracks, ("F", 2, "P"))
    frames, _, points = tracks.shape
    rotations = shaped("rotations", rotations, (frames, 2, 3))
    if weights is not None:
        weights = shaped("weights", weights, (frames, points))
    if start is not None:
        start = shaped("start", start, (frames, 3, points))
    with backend_of(tracks).running():
        return _descend(
            tracks, rotations, weights, options or ShapeOptions(), penalty, report, start
        )


def _descend(
    tracks: Array,
    rotations: Array,
    weights: Array | None,
    options: ShapeOptions,
    penalty: Penalty | None,
    report: Callable[[float], None],
    start: Array | None,
) -> ShapeFit:
    be, frames = backend_of(tracks), tracks.shape[0]
    xp = be.xp
    layers = PUBLISHED_LAYERS if options.layers is None else options.layers
    unit = float(xp.linalg.vector_norm(tracks)) / options.data_norm
    tracks = tracks / unit
    shapes = rotations.mT @ tracks
    spectrum = singular_values(xp.reshape(shapes, (frames, -1)))
    prior = (
        _Chosen(spectrum, options, layers, penalty.scaled(1 / unit))
        if penalty
        else _Published(spectrum, options, layers)
    )
    if start is not None:
        shapes = be.asarray(start, tracks.dtype) / unit
        spectrum = singular_values(xp.reshape(shapes, (frames, -1)))
    shrinker = Shrinker(options.route or prior.route, prior.tail)

    # The gradient step is affine, so momentum can act after it: one kernel call then gives both
    # this layer's objective and the next layer's step.
    ahead, squares = be.kernels.gradient_step(shapes, rotations, tracks, weights, options.step)
    first = xp.sum(double(squares)) / 2 + xp.sum(prior.costs(spectrum))
    stepped, history = ahead, [xp.stack([first, xp.ones_like(first)])]
    for layer in range(layers):
        flat, spectrum = shrinker(xp.reshape(ahead, (frames, -1)), prior.rule(layer))
        shapes, previous = xp.reshape(flat, shapes.shape), stepped
        stepped, squares = be.kernels.gradient_step(
            shapes, rotations, tracks, weights, options.step
        )
        ahead, latest = be.kernels.accelerate(
            stepped, previous, squares, prior.costs(spectrum), history[-1], options.restart
        )
        history.append(latest)
        report((layer + 1) / layers)
    return ShapeFit(shapes * unit, xp.stack(history)[:, 0])
