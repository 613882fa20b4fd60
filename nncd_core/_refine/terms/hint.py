"""Rough depths from elsewhere. Each frame's offset is unknown, so only differences count."""

from dataclasses import dataclass

import numpy as np

from nncd_kernels import Array

from ..._backend import backend_of
from ..state import Posterior, State
from . import Annealing, Quadratic, Springs
from .pairs import both_ends, differences

_MOST_REACH = 16  # each point is compared with twice so many others, which is as good as all
_FREEDOM = 4.0  # of the Student-t distribution: a detector puts a limb on the wrong side at times


def _comparisons(count: int) -> np.ndarray:
    """(E, 2): all pairs of a few points, and an even spread of pairs of many."""
    reaches = np.unique(np.linspace(1, count // 2, _MOST_REACH).round().astype(int))
    first = np.tile(np.arange(count), len(reaches))
    return np.unique(np.sort(np.c_[first, (first + reaches.repeat(count)) % count]), axis=0)


def along_axis(state: State, window: slice = slice(None)) -> Array:
    """(n, 3, 1): the real camera's optical axis, as the virtual one has it."""
    if state.camera.inverse_focal > 0:
        return state.camera.facing[window, :, 2:]
    return backend_of(state.points).eye(3)[None, :, 2:]


@dataclass(frozen=True)
class DepthHint:
    """The energy Σ share · log(1 + miss² / width) over the differences of pairs of points."""

    edges: Array  # (E, 2)
    wanted: Array  # (F, E), in the scene's unit
    shares: Array  # (F, E), zero where an end has no hint
    width: float

    @classmethod
    def of(cls, depths: Array, known: Array, variance: float) -> DepthHint:
        """For (F, P) depths, which have this variance where they are `known`."""
        be, count = backend_of(depths), depths.shape[1]
        xp, edges = be.xp, be.asarray(_comparisons(count))
        both = both_ends(known, edges)
        # Together, a frame's pairs say as much as its points do about their mean.
        points = xp.sum(xp.astype(known, xp.float64), axis=1, keepdims=True)
        shares = both * (points - 1) / xp.maximum(xp.sum(both, axis=1, keepdims=True), 1.0)
        wanted = differences(xp.where(known, depths, 0.0), edges)
        return cls(edges, wanted, shares * ((_FREEDOM + 1) / 2), 2 * _FREEDOM * variance)

    def _misses(self, state: State, window: slice) -> Array:
        depths = along_axis(state, window).mT @ state.points[window, ...]
        return differences(depths, self.edges)[:, 0, :] - self.wanted[window, :]

    def energy(self, state: State) -> Array:
        xp = backend_of(self.wanted).xp
        return xp.vecdot(self.shares, xp.log1p(self._misses(state, slice(None)) ** 2 / self.width))

    def linearise(self, state: State, window: slice) -> Quadratic:
        misses = self._misses(state, window)
        stiffness = 2 * self.shares[window, :] / (self.width + misses**2)
        return (Springs(along_axis(state, window), stiffness, stiffness * misses, self.edges),)

    def refit(self, state: State, posterior: Posterior, annealing: Annealing) -> DepthHint:
        """A hint would confirm itself, so its scale and trust come from an estimate without it."""
        return self
