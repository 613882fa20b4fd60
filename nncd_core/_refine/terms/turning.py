"""The body turns, and its image grows, little from one frame to the next.

A model tells each frame's view on its own, and errs with the phase of a gait. This evens that out.
"""

from dataclasses import dataclass

from nncd_kernels import Array, Link

from ..._backend import backend_of
from ..._linalg import crossing
from ..state import Posterior, State
from . import Annealing, Gaussian, Quadratic
from .model import turned
from .time import across_cuts

_STRENGTH = 0.7  # a body does sway with its gait, and more than this would iron that out
_FLOOR = 1e-2  # the least variance of a step on any axis, as a share of the total
_LEAST_VARIANCE = 1e-6  # in squared radians, for a subject that keeps still
_SHARE = 0.5  # of the precision, that preconditions each frame
_TINY = 1e-18


def _steps(state: State) -> Array:
    """(F − 1, 4): small turns in the body's axes, and the growth in the log of its size."""
    be, rotations = backend_of(state.sizes), state.rotations
    xp, between = be.xp, rotations[1:, ...].mT @ rotations[:-1, ...]
    turns = xp.reshape(between, (-1, 9)) @ crossing(be) / 2
    return xp.concat([turns, xp.log(state.sizes[1:] / state.sizes[:-1])[:, None]], axis=1)


@dataclass(frozen=True)
class Turning:
    """The energy ½ Σ_f w_f s_fᵀ Λ s_f of the steps s, where a shape's own turn and size count."""

    weights: Array  # w, (F − 1,): small across a cut
    precision: Array  # Λ, (4, 4)
    reader: Array  # (4, 3P): from a move of the mean shape to the turn and growth in it
    links: Array | None  # (F − 1,): factors of w that are known, as where a clip ends
    strength: float

    @classmethod
    def fit(cls, state: State, links: Array | None = None, strength: float = _STRENGTH) -> Turning:
        be, steps = backend_of(state.sizes), _steps(state)
        xp, squares = be.xp, be.xp.vecdot(steps, steps) + _TINY
        weights = across_cuts(squares, links)
        covariance = (steps.T * weights) @ steps / steps.shape[0]
        covariance += (_FLOOR * xp.linalg.trace(covariance) + _LEAST_VARIANCE) * be.eye(4)
        moves = xp.concat([turned(be.eye(3), state.mean), xp.reshape(state.mean, (1, -1))])
        inverses = be.kernels.invert_positive(xp.stack([covariance, moves @ moves.T]))[0]
        return cls(weights, strength * inverses[0, ...], inverses[1, ...] @ moves, links, strength)

    def refit(self, state: State, posterior: Posterior, annealing: Annealing) -> Turning:
        return self.fit(state, self.links, self.strength)

    def _path(self, state: State) -> Array:
        """(F, 4): the steps added up, with what the alignment has left in the shapes."""
        xp = backend_of(self.weights).xp
        left = xp.reshape(state.shapes, (state.shapes.shape[0], -1)) @ self.reader.T
        return xp.cumulative_sum(_steps(state), axis=0, include_initial=True) + left

    def energy(self, state: State) -> Array:
        be, path = backend_of(self.weights), self._path(state)
        steps = path[1:, :] - path[:-1, :]
        energies = self.weights * be.xp.vecdot(steps @ self.precision, steps) / 2
        return be.xp.concat([be.zeros(1), energies])

    def linearise(self, state: State, window: slice) -> Quadratic:
        be, (frames, _, count) = backend_of(self.weights), state.points.shape
        xp, padded = be.xp, be.xp.concat([be.zeros(1), self.weights, be.zeros(1)])
        bands = xp.stack([padded[:-1] + padded[1:], -padded[1:]])
        wide = slice(max(0, window.start - 1), min(frames, window.stop + 1))
        mixed = be.kernels.multiply_banded(bands[:, wide], self._path(state.in_window(wide)), 0.0)
        pull = self.precision @ self.reader
        gradient = mixed[window.start - wide.start : window.stop - wide.start, :] @ pull
        gradient = xp.reshape(gradient, (-1, 3, count))
        link = Link(bands[:, window], be.zeros((count, count)), self.reader, self.precision, _SHARE)
        return (Gaussian(gradient, self.reader.T @ pull, link),)
