"""The temporal prior: aligned shapes change little from one frame to the next."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nncd_kernels import Array, Link

from ..._backend import backend_of
from ..._linalg import centred, joined, quantile
from ..state import Posterior, State
from . import Annealing, Gaussian, Quadratic
from .shape import on_each_axis, without

STRENGTH = 0.3  # the shape prior has already learned much of the same from these frames
FLOOR = 1e-2  # the least variance of a change, as a share of the mean one
LEAST_FRAMES = 8
_ORDERED = 0.5  # in order, a typical squared change is below this share of the shapes' variance
_JUMPY = 0.01  # a squared second difference of the viewing direction: 6 degrees
_REPEATED = 1e-4  # of the mean squared change: after less, a frame is the last one again
_CUT = 25.0  # a squared change of more than this many mean ones is a cut, and counts for less
_TINY = 1e-9  # a variance that keeps a rigid subject's precision finite
_STENCILS = {1: (1.0, -1.0), 2: (1.0, -2.0, 1.0)}
_SHARES = {1: 0.5, 2: 1.5}  # a quarter of each stencil's sum of squares


def _difference(rows: Array, order: int) -> Array:
    for _ in range(order):
        rows = rows[1:, :] - rows[:-1, :]
    return rows


def typical_square(changes: Array) -> float:
    """The median squared norm of (n, m) changes, leaving out those between repeated frames."""
    xp = backend_of(changes).xp
    squares = xp.vecdot(changes, changes)
    return float(quantile(squares[squares >= _REPEATED * xp.mean(squares)], 0.5))


def _rows(state: State) -> Array:
    return backend_of(state.points).xp.reshape(state.shapes, (state.shapes.shape[0], -1))


def typical_change(state: State) -> float:
    """The median squared distance between neighbouring frames' shapes."""
    return typical_square(_difference(_rows(state), 1))


def is_ordered(state: State) -> bool:
    """Whether neighbouring frames are much more alike than any two."""
    if state.points.shape[0] < LEAST_FRAMES:
        return False
    xp = backend_of(state.points).xp
    return typical_change(state) <= _ORDERED * float(xp.linalg.trace(state.scatter))


def across_cuts(squares: Array, links: Array | None) -> Array:
    """The weights of steps with these squared sizes, times any known `links`: low across a cut."""
    xp = backend_of(squares).xp
    if links is None:
        return xp.minimum(_CUT * xp.mean(squares) / squares, 1.0)
    return links * xp.minimum(_CUT * xp.mean(links * squares) / squares, 1.0)


def order_for(state: State) -> int:
    """That of the differences which are to be small; 0 if the frames are in no order."""
    if not is_ordered(state):
        return 0
    # A view that jumps about sees each motion from all sides, and can bear a sharper prior.
    return 2 if typical_square(_difference(state.rotations[:, 2, :], 2)) > _JUMPY else 1


@dataclass(frozen=True)
class Smoothness:
    """The energy ½ Σ_f w_f d_fᵀ Λ d_f of the shapes' differences d in time."""

    order: int  # of the differences
    weights: Array  # w, (F − order,): small across a cut
    metric: Array  # (P, P): Λ on each axis, were it not for the directions that are free
    free: Array  # (3P, 4): those of scale and rotation
    links: Array | None = None  # (F − order,): factors of w that are known, as where a clip ends

    def refit(self, state: State, posterior: Posterior, annealing: Annealing) -> Smoothness:
        return self.of_order(self.order, state, self.links)

    @classmethod
    def of_order(cls, order: int, state: State, links: Array | None = None) -> Smoothness:
        be, count = backend_of(state.points), state.points.shape[2]
        xp, rows = be.xp, _rows(state)
        parts, samples = be.slices(rows.shape[0] - order, 48 * count), 3 * (rows.shape[0] - order)

        def measure(some: slice) -> tuple[Array, Array]:
            changes = _difference(rows[some.start : some.stop + order, :], order)
            return changes, xp.vecdot(changes, changes)

        changes, squares = zip(*be.map(measure, parts), strict=True)
        weights = across_cuts(joined(squares) + _TINY**2, links)

        def products(index: int) -> tuple[Array]:
            own = changes[index]
            own *= xp.sqrt(weights[parts[index]])[:, None]
            own = xp.reshape(own, (-1, count))
            return (own.T @ own,)

        (scatter,) = be.sum(products, range(len(parts)))
        floor = FLOOR / count * xp.sum(scatter * be.eye(count)) + _TINY * samples / count
        inverse = be.kernels.invert_positive((scatter + floor * be.eye(count))[None, ...])[0]
        metric = STRENGTH * samples * centred(centred(inverse[0, ...]).T)
        return cls(order, weights, metric, state.free[:, 3:], links)

    @cached_property
    def precision(self) -> Array:
        """Λ, (3P, 3P)."""
        return without(self.free, on_each_axis(self.metric))

    @cached_property
    def _corrections(self) -> tuple[Array, Array]:
        """The reader and the core that take the free directions out of the metric."""
        be, free = backend_of(self.metric), self.free.T
        xp, count = be.xp, free.shape[0]
        pulls = xp.reshape(xp.reshape(free, (3 * count, -1)) @ self.metric, free.shape)
        reader = xp.concat([free, pulls @ self.free @ free / 2 - pulls])
        return reader, be.asarray(np.roll(np.eye(2 * count), count, axis=0))

    @cached_property
    def _bands(self) -> Array:
        """(order + 1, F): the diagonals of the matrix that joins the frames."""
        be, stencil, lags = backend_of(self.weights), _STENCILS[self.order], range(self.order + 1)
        none, frames = be.zeros(self.order), self.weights.shape[0] + self.order
        padded, taps = be.xp.concat([none, self.weights, none]), np.pad(stencil, (0, self.order))
        earlier = be.xp.stack([padded[self.order - i : self.order - i + frames] for i in lags])
        return be.asarray([[taps[i] * taps[i + lag] for i in lags] for lag in lags]) @ earlier

    def energy(self, state: State) -> Array:
        be, changes = backend_of(self.weights), _difference(_rows(state), self.order)
        energies = self.weights * be.xp.vecdot(changes @ self.precision, changes) / 2
        return be.xp.concat([be.zeros(self.order), energies])

    def linearise(self, state: State, window: slice) -> Quadratic:
        be, (frames, _, count) = backend_of(self.weights), state.points.shape
        wide = slice(max(0, window.start - self.order), min(frames, window.stop + self.order))
        mixed = be.kernels.multiply_banded(self._bands[:, wide], _rows(state)[wide, :], 0.0)
        gradient = mixed[window.start - wide.start : window.stop - wide.start, :] @ self.precision
        gradient = be.xp.reshape(gradient, (-1, 3, count))
        link = Link(self._bands[:, window], self.metric, *self._corrections, _SHARES[self.order])
        return (Gaussian(gradient, self.precision, link),)
