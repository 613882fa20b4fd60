"""A learned model as the prior: aligned shapes come from a mixture of Gaussians.

Before a fixed camera, a subject turns freely about the vertical only. Its lean away from that is
then counted as part of its pose, so that the model knows how far it leans, and in which poses.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

from nncd_kernels import FREE_VARIANCE, Array

from ..._backend import backend_of
from ..._linalg import cross, crossing
from ..state import Posterior, State, free_directions
from . import Annealing, Blend, Quadratic
from .shape import without

_FREEDOM = 10.0  # of the Student-t distribution by which components share a frame
_IN_IMAGE = 2 / 3  # of a shape's coordinates; only those tell its component
_TEMPER = 0.3  # points err together, so a frame says less about its component than it seems to


def softmax(logs: Array) -> tuple[Array, Array]:
    """Shares along the last axis, and the log of their total."""
    xp = backend_of(logs).xp
    top = xp.max(logs, axis=-1, keepdims=True)
    shares = xp.exp(logs - top)
    total = xp.sum(shares, axis=-1, keepdims=True)
    return shares / total, (top + xp.log(total))[..., 0]


class Mixture(NamedTuple):
    """Gaussians of the deviations from a mean shape."""

    mean: Array  # (3, P), of unit norm
    weights: Array  # (K,)
    centres: Array  # (K, 3P)
    covariances: Array  # (K, 3P, 3P)

    @property
    def covariance(self) -> Array:
        """(3P, 3P): of the whole mixture, about the mean shape."""
        xp = backend_of(self.mean).xp
        within = xp.sum(self.weights[:, None, None] * self.covariances, axis=0)
        return within + (self.centres.T * self.weights) @ self.centres


def leans(rotations: Array, up: Array, verticals: Array) -> Array:
    """(F, 3) small turns from upright, given the body's (3,) and the cameras' (F, 3) verticals."""
    return cross((verticals[:, None, :] @ rotations)[:, 0, :], up)


def turned(turns: Array, shape: Array) -> Array:
    """(n, 3P): how (n, 3) small turns move a (3, P) shape."""
    be = backend_of(shape)
    about_axes = be.xp.reshape(crossing(be), (3, 3, 3)).mT @ shape
    return turns @ be.xp.reshape(about_axes, (3, -1))


def unconstrained(mean: Array, up: Array | None) -> Array:
    """Orthonormal directions in which a shape moves at no cost. With `up`, leaning is not one."""
    if up is None:
        return free_directions(mean)
    be, count = backend_of(mean), mean.shape[1]
    xp, shifts = be.xp, be.eye(3)[..., None] + be.zeros(count)
    moves = [turned(up[None, :], mean), xp.reshape(mean, (1, -1)), xp.reshape(shifts, (3, -1))]
    return xp.linalg.qr(xp.concat(moves).T)[0]


@dataclass(frozen=True)
class ModelPrior:
    """The energy ½ Σ_k share_k (d − centre_k)ᵀ precision_k (d − centre_k) of a deviation d."""

    mixture: Mixture  # with nothing along `free`
    free: Array
    precisions: Array  # (K, 3P, 3P)
    logdets: Array  # (K,), of the covariances
    up: Array | None  # (3,): the body's vertical, if leaning counts
    verticals: Array | None = None  # (F, 3): the world's, in each frame's camera
    shares: Array | None = None  # (F, K), once it has been refitted to some frames

    @classmethod
    def of(cls, mixture: Mixture, up: Array | None, floor: float) -> ModelPrior:
        """`floor` is added to the variance of every coordinate."""
        be, free = backend_of(mixture.mean), unconstrained(mixture.mean, up)
        xp, centres = be.xp, mixture.centres - mixture.centres @ free @ free.T
        covariances = xp.stack([without(free, own) for own in xp.unstack(mixture.covariances)])
        loose = covariances + (FREE_VARIANCE * free @ free.T + floor * be.eye(free.shape[0]))
        mixture = mixture._replace(centres=centres, covariances=covariances)
        precisions, logdets = be.kernels.invert_positive(loose)
        return cls(mixture, free, precisions, logdets, up)

    def deviations(self, state: State, window: slice = slice(None)) -> Array:
        """(n, 3P), of a state that is aligned with the mixture's mean."""
        mean = self.mixture.mean
        shapes = state.shapes[window, ...] - mean
        deviations = backend_of(mean).xp.reshape(shapes, (shapes.shape[0], -1))
        if self.up is None or self.verticals is None:
            return deviations
        rotations, verticals = state.rotations[window, ...], self.verticals[window, :]
        return deviations + turned(leans(rotations, self.up, verticals), mean)

    def pulls(self, state: State, window: slice) -> tuple[Array, Array]:
        """Each component's (K, n, 3P) gradients, and (n, K) squared Mahalanobis distances."""
        offsets = self.deviations(state, window) - self.mixture.centres[:, None, :]
        pulls = offsets @ self.precisions
        return pulls, backend_of(pulls).xp.vecdot(pulls, offsets).T

    def _squares(self, state: State) -> Array:
        """(F, K), from a few frames at a time, since the gradients are K times their size."""
        be, frames = backend_of(self.free), state.points.shape[0]
        windows = be.slices(frames, 8 * math.prod(self.mixture.centres.shape))
        return be.xp.concat(be.map(lambda window: self.pulls(state, window)[1], windows))

    def shares_of(self, squares: Array) -> Array:
        """(n, K): how frames at these squared distances are shared out among the components."""
        xp, seen = backend_of(self.free).xp, _IN_IMAGE * self.free.shape[0]
        logs = -((_FREEDOM + seen) * xp.log1p(squares / _FREEDOM) + _IN_IMAGE * self.logdets) / 2
        return softmax(_TEMPER * logs + xp.log(self.mixture.weights))[0]

    def refit(self, state: State, posterior: Posterior, annealing: Annealing) -> ModelPrior:
        """The model stays as it is."""
        return replace(self, shares=self.shares_of(self._squares(state)))

    def energy(self, state: State) -> Array:
        return backend_of(self.free).xp.vecdot(self.shares, self._squares(state)) / 2

    def linearise(self, state: State, window: slice) -> Quadratic:
        assert self.shares is not None
        xp, shares = backend_of(self.free).xp, self.shares[window, :]
        gradient = xp.sum(self.pulls(state, window)[0] * shares.T[..., None], axis=0)
        return (Blend(xp.reshape(gradient, (shares.shape[0], 3, -1)), self.precisions, shares),)
