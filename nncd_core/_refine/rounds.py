"""Expectation-maximisation over cameras, shapes and the priors."""

import math
from collections.abc import Callable
from dataclasses import replace

from nncd_kernels import Array

from .._backend import backend_of
from .._linalg import centred, quantile
from .knobs import T
from .bones import choose_signs
from .pairs import Pairs, find_pairs
from .posterior import Energy, Posterior, update
from .prior import ShapePrior, isotropic, learn_prior, realign
from .._scene import Scene
from .estimate import Estimate
from .smoothness import learn_smoothness

_OUTLIER_SCORE = 50.0  # squared distance from its prediction, in variances, that makes an outlier
_OUTLIER_JUMP = 0.08  # and the least distance, as a share of the points' RMS radius


class Refinement:
    """An estimate, and the rounds that improve it."""

    prior: ShapePrior
    posterior: Posterior

    def __init__(self, scene: Scene, estimate: Estimate, loose: bool = False) -> None:
        self.be, self.scene, self.estimate = backend_of(scene.tracks), scene, estimate
        xp, self.outliers = self.be.xp, scene.outliers
        self.given = xp.ones_like(scene.tracks[:, 0, :]) if scene.weights is None else scene.weights
        self.seen = self.given > 0 if scene.outliers is None else (self.given > 0) & ~scene.outliers
        # With weights, x and y are unknowns like the depth. Without, they stay as tracked.
        self.weights = xp.where(self.seen, self.given, 0.0) if loose else None
        self.noise = max(T("nz", 1) * scene.noise, T("nmin", 1e-7) / scene.tracks.shape[2])
        self.pairs: Pairs | None = None
        self.signs: Array = None
        self.ordered = False
        self.previous: Array = None  # the last round's depths
        self.history: list[Array] = []

    @property
    def tracks(self) -> Array:
        """The orthographic tracks that the present depths imply."""
        lens = self.scene.lens
        return self.scene.tracks + lens.shift(self.estimate.depths) if lens else self.scene.tracks

    def round(
        self, floor: float, sharing: float = 0.0, timed: bool = False, find: bool = False, sign: bool = False, momentum: float = 0.0
    ) -> None:
        """Align, learn the priors, and step the points. `find` and `sign` renew the rigid pairs."""
        xp, scene, tracks = self.be.xp, self.scene, self.tracks
        if self.weights is None and scene.lens:
            points = xp.concat([tracks, self.estimate.points[:, 2:, :]], axis=1)
            self.estimate = replace(self.estimate, points=points)
        points, spread = self.estimate.points, self.estimate.spread
        turns, shapes = realign(self.estimate.turns, self.estimate.shapes(scene.pointwise))
        self.prior = learn_prior(shapes, spread, floor, scene.pointwise, sharing)
        energy = Energy(self.prior, tracks=tracks, seen=self.seen)
        if self.weights is not None:
            energy = replace(energy, precisions=self.weights / self.noise)
        if timed:
            smoothness = learn_smoothness(self.prior, turns, self.weights is not None)
            energy, self.ordered = replace(energy, smoothness=smoothness), bool(smoothness)
        if find or (sign and self.pairs and self.pairs.bones):
            unpaired = update(points, turns, energy if T("tsign", 0) else replace(energy, smoothness=None))
            if find:
                self.pairs = find_pairs(scene, self.seen, unpaired.points, turns)
            if self.pairs and self.pairs.bones:
                incidence = self.pairs.incidence[:, : self.pairs.bones]
                variances = xp.sum(incidence * (3 * isotropic(unpaired.spread) @ incidence), axis=0)
                self.signs = choose_signs(self.pairs, unpaired.points, turns, variances + 1e-14)
        self.posterior = update(points, turns, replace(energy, pairs=self.pairs, signs=self.signs))
        points = self.posterior.points
        if scene.pointwise:
            points[:, 2, :] = centred(points[:, 2, :])
        self.history.append(xp.mean(xp.sum((points - self.estimate.points) ** 2, axis=(1, 2))))
        self.estimate = Estimate(points, turns, self.posterior.spread)
        if self.weights is not None:
            self._reweigh(tracks)
        if momentum and self.previous is not None and not (sign and self.signs is not None):
            ahead = xp.asarray(points, copy=True)
            ahead[:, 2, :] += momentum * (points[:, 2, :] - self.previous)
            self.estimate = replace(self.estimate, points=ahead)
        self.previous = points[:, 2, :]

    def _reweigh(self, tracks: Array) -> None:
        """Judge each observation by how well the others predict it."""
        xp, variances = self.be.xp, self.posterior.image_variances
        given, count = self.given, tracks.shape[2]
        gain = 1 / xp.maximum(1 - self.weights / self.noise * variances, 1e-6)
        misses = xp.sum((tracks - self.estimate.points[:, :2, :]) ** 2, axis=1) * gain**2
        scores = misses / (gain * variances + self.noise / xp.maximum(given, 1e-6))
        scores = xp.where(given > 0, scores, 0.0)
        middle = 1 - float(xp.count_nonzero(given)) / math.prod(given.shape) / 2
        scores = scores / xp.maximum(quantile(scores, middle) / math.log(4), T("cal", .1))
        self.outliers = (scores > T("os", _OUTLIER_SCORE)) & (misses > T("oj", _OUTLIER_JUMP) ** 2 / count)
        self.seen = (given > 0) & ~self.outliers
        self.weights = xp.where(self.outliers, 0.0, given * xp.minimum(T("st", 10) / (4 + scores), 1.0))

    def cost(self) -> float:
        """The shape prior's negative log-likelihood of a frame's tracks, doubled."""
        xp, prior, lens = self.be.xp, self.prior, self.scene.lens
        shapes = self.estimate.shapes(self.scene.pointwise)
        deviations = xp.reshape(shapes, prior.deviations.shape) / prior.sizes[:, None]
        deviations = deviations - xp.mean(deviations, axis=0)
        frames, size = deviations.shape
        cost = xp.sum(deviations @ prior.precision * deviations) / frames
        cost += xp.mean(self.posterior.logdets) - xp.linalg.slogdet(prior.precision).logabsdet
        cost += 4 / 3 * size * xp.mean(xp.log(prior.sizes))
        if lens:  # the correction stretches each point's image by 1 + z
            stretch = xp.maximum(1 + lens.stretch(self.estimate.depths), 1e-3)
            cost -= 4 / 3 * size * xp.mean(xp.log(stretch))
        return float(cost)


def floors(first: float, last: float, rounds: int) -> list[float]:
    return [first * (last / first) ** (i / max(1, rounds - 1)) for i in range(rounds)]
