"""The tracks as noisy observations. Without this term, each point is held on its ray."""

import math
from dataclasses import dataclass, replace

from nncd_kernels import Array

from ..._backend import backend_of
from ..._linalg import quantile
from ..._scene import OUTLIER_JUMP, OUTLIER_SCORE, Scene
from ..state import Posterior, State
from . import Annealing, Quadratic, Springs

NOISE_SHARE = 1.5  # of the scene's noise, which misses the part of a detector's error that lasts
_LEAST_NOISE = 1e-7  # summed over a frame's points; it keeps the systems well conditioned
_EXACT_NOISE = 1e-8  # the same, for tracks that are known to have none
_FULL_WEIGHT, _FREEDOM = 3.0, 4.0  # above the first, a score's weight falls as Student's t does
_LEAST_SCALE = 0.1  # scores are rescaled to their median, but are not raised more than tenfold
_TINY = 1e-6


@dataclass(frozen=True)
class Observations:
    """The energy Σ weight ‖image − track‖² / (2 noise)."""

    tracks: Array  # (F, 2, P), as they were seen
    confidence: Array  # (F, P): the caller's weights
    weights: Array  # (F, P): those, lowered where the other points disagree
    outliers: Array  # (F, P)
    noise: float

    @classmethod
    def of(cls, scene: Scene, exact: bool = False) -> Observations:
        """`exact` says that the tracks which are seen and not outliers have no noise."""
        xp, count = backend_of(scene.tracks).xp, scene.tracks.shape[2]
        noise = max(NOISE_SHARE * scene.noise, _LEAST_NOISE / count)
        weights = xp.where(scene.seen, scene.confidence, 0.0)
        outliers = (scene.confidence > 0) & ~scene.seen
        noise = _EXACT_NOISE / count if exact else noise
        return cls(scene.tracks + scene.jumps, scene.confidence, weights, outliers, noise)

    def _misses(self, state: State) -> Array:
        return state.camera.project(state.points) - state.camera.face(self.tracks)

    def energy(self, state: State) -> Array:
        xp = backend_of(self.tracks).xp
        squares = xp.sum(self._misses(state) ** 2, axis=1)
        return xp.vecdot(self.weights, squares) / (2 * self.noise)

    def linearise(self, state: State, window: slice) -> Quadratic:
        camera, points = state.camera.in_window(window), state.points[window, ...]
        misses = camera.project(points) - camera.face(self.tracks[window, ...])
        stiffness = self.weights[window, :] / self.noise
        return tuple(
            Springs(gradient, stiffness, stiffness * misses[:, axis, :])
            for axis, gradient in enumerate(camera.gradients(points))
        )

    def refit(self, state: State, posterior: Posterior, annealing: Annealing) -> Observations:
        """Judge each observation by how well the others predict it."""
        if posterior.is_dated:  # it was found with other weights
            return self
        xp, given, variances = (
            backend_of(self.tracks).xp,
            self.confidence,
            posterior.image_variances,
        )
        gain = 1 / xp.maximum(1 - self.weights / self.noise * variances, _TINY)
        misses = xp.sum(self._misses(state) ** 2, axis=1) * gain**2
        scores = xp.where(
            given > 0, misses / (gain * variances + self.noise / (given + _TINY)), 0.0
        )
        middle = 1 - float(xp.count_nonzero(given)) / math.prod(given.shape) / 2
        # The median of χ² with two degrees of freedom is log 4.
        scores = scores / xp.maximum(quantile(scores, middle) / math.log(4), _LEAST_SCALE)
        outliers = (scores > OUTLIER_SCORE) & (misses > OUTLIER_JUMP**2 / given.shape[1])
        trust = xp.minimum((_FREEDOM + _FULL_WEIGHT) / (_FREEDOM + scores), 1.0)
        return replace(self, weights=xp.where(outliers, 0.0, given * trust), outliers=outliers)
