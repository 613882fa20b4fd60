"""The shape prior: aligned shapes are Gaussian, and their rotation, size and place are free.

This is the Procrustean normal distribution of Lee, Cho, Choi and Oh (2013).
"""

from dataclasses import dataclass
from functools import cached_property

from nncd_kernels import FREE_VARIANCE, Array

from ..._backend import backend_of
from ..state import Posterior, State
from . import Annealing, Gaussian, Quadratic


def axis_mean(covariance: Array) -> Array:
    """The (P, P) covariance among points that a (3P, 3P) one has on average over the axes."""
    n = covariance.shape[0] // 3
    x, y, z = (covariance[a * n : (a + 1) * n, a * n : (a + 1) * n] for a in range(3))
    return (x + y + z) / 3


def on_each_axis(matrix: Array) -> Array:
    """I₃ ⊗ matrix."""
    be, (rows, columns) = backend_of(matrix), matrix.shape
    return be.xp.reshape(
        be.eye(3)[:, None, :, None] * matrix[None, :, None, :], (3 * rows, 3 * columns)
    )


def without(free: Array, matrix: Array) -> Array:
    """A symmetric matrix with the orthonormal `free` directions projected out on both sides."""
    return backend_of(free).kernels.project_out(free, matrix)


@dataclass(frozen=True)
class ShapePrior:
    """It knows nothing of the frames that it was learned from."""

    mean: Array  # (3, P)
    covariance: Array  # (3P, 3P)
    partners: Array | None = None  # (P,): each point's mirror image, if the subject is bilateral

    @cached_property
    def _inverted(self) -> tuple[Array, Array]:
        return backend_of(self.mean).kernels.invert_positive(self.covariance[None, ...])

    @property
    def precision(self) -> Array:
        return self._inverted[0][0, ...]

    @property
    def logdet(self) -> Array:
        """Of the covariance."""
        return self._inverted[1][0]

    @classmethod
    def fit(
        cls, state: State, posterior: Posterior, annealing: Annealing, partners: Array = None
    ) -> ShapePrior:
        be, count, free = backend_of(state.points), state.points.shape[2], state.free
        mean, covariance = state.mean, state.scatter + posterior.covariance
        if partners is not None:
            mean, covariance = be.kernels.mirror_moments(
                mean, covariance, partners, annealing.symmetry
            )
        floor = annealing.floor / count
        covariance = be.kernels.blend_axes(without(free, covariance), annealing.isotropy, floor)
        covariance = be.kernels.project_out(free, covariance, FREE_VARIANCE)
        return cls(mean, covariance, partners)

    def refit(self, state: State, posterior: Posterior, annealing: Annealing) -> ShapePrior:
        return self.fit(state, posterior, annealing, self.partners)

    def _deviations(self, state: State, window: slice) -> Array:
        deviations = state.shapes[window, ...] - self.mean
        return backend_of(deviations).xp.reshape(deviations, (deviations.shape[0], -1))

    def energy(self, state: State) -> Array:
        deviations = self._deviations(state, slice(None))
        return backend_of(deviations).xp.vecdot(deviations @ self.precision, deviations) / 2

    def mean_energy(self, state: State) -> Array:
        """The mean of `energy`, from the moments that a fit has already taken."""
        xp = backend_of(self.mean).xp
        offset = xp.reshape(state.mean - self.mean, (-1,))
        spread = xp.reshape(state.scatter, (-1,)) @ xp.reshape(self.precision, (-1,))
        return (spread + offset @ self.precision @ offset) / 2

    def linearise(self, state: State, window: slice) -> Quadratic:
        gradient = self._deviations(state, window) @ self.precision
        shape = (gradient.shape[0], *self.mean.shape)
        return (Gaussian(backend_of(gradient).xp.reshape(gradient, shape), self.precision),)
