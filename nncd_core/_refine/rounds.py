"""Expectation-maximisation over cameras, shapes and the priors."""

import math
from dataclasses import replace

from nncd_kernels import Array

from .._backend import backend_of
from .._linalg import quantile
from .._prepare.cleaning import OUTLIER_JUMP, OUTLIER_SCORE
from .._scene import Scene
from .bones import choose_signs
from .estimate import Estimate
from .handedness import same_handed
from .pairs import Pairs, find_pairs
from .posterior import Energy, Posterior, update
from .prior import ShapePrior, isotropic, learn_prior, realign
from .smoothness import learn_smoothness


class Refinement:
    """An estimate, and the rounds that improve it."""

    prior: ShapePrior
    posterior: Posterior

    def __init__(self, scene: Scene, estimate: Estimate) -> None:
        """It takes over the estimate's memory."""
        self.be, self.scene, self.estimate = backend_of(scene.tracks), scene, estimate
        xp, self.outliers = self.be.xp, scene.outliers
        ones = xp.broadcast_to(self.be.zeros(1) + 1, estimate.depths.shape)
        self.given = ones if scene.weights is None else scene.weights
        self.seen = self.given > 0 if scene.outliers is None else (self.given > 0) & ~scene.outliers
        self.weights: Array = None  # without them, x and y stay as tracked
        # The scene's noise is an upper bound, and the floor keeps the systems well conditioned.
        self.noise = max(0.8 * scene.noise, 1e-7 / scene.tracks.shape[2])
        self.pairs: Pairs | None = None
        self.signs: Array = None  # of the bones
        self.ordered = False  # whether the frames have been found to be in order
        self.landed: Array = None  # the last round's depths, before momentum
        self.moved: Array = None  # by how much, as a mean squared share of the size
        self.costs: list[Array] = []

    @property
    def tracks(self) -> Array:
        """The orthographic tracks that the present depths imply."""
        lens = self.scene.lens
        return self.scene.tracks + lens.shift(self.estimate.depths) if lens else self.scene.tracks

    def loosen(self) -> None:
        """From now on, x and y are unknowns like the depth."""
        self.weights = self.be.xp.where(self.seen, self.given, 0.0)

    def mend_mirrors(self) -> None:
        if mended := same_handed(self.estimate, self.scene.pointwise, self.ordered):
            self.estimate, self.landed = mended, None

    def round(
        self,
        floor: float,
        sharing: float = 0.0,
        timed: bool = False,
        find: bool = False,
        sign: bool = False,
        momentum: float = 0.0,
    ) -> None:
        """Align, learn the priors, and step the points.

        `floor` and `sharing` are as in `learn_prior`. `timed` adds the temporal prior, `find`
        renews the rigid pairs, and `sign` the signs of the bones.
        """
        xp, scene, tracks = self.be.xp, self.scene, self.tracks
        if self.weights is None and scene.lens:
            points = xp.concat([tracks, self.estimate.points[:, 2:, :]], axis=1)
            self.estimate = replace(self.estimate, points=points)
        for name in ("prior", "posterior"):  # on a long sequence, two of each are too much memory
            vars(self).pop(name, None)
        turns, shapes = realign(self.estimate.turns, self.estimate.shapes(scene.pointwise))
        self.prior = learn_prior(shapes, self.estimate.spread, floor, scene.pointwise, sharing)
        del shapes
        energy = Energy(self.prior, seen=self.seen)
        if self.weights is not None:
            energy = replace(
                energy, tracks=tracks + scene.jumps, precisions=self.weights / self.noise
            )
        smoothness = learn_smoothness(self.prior, turns, scene.pointwise) if timed else None
        self.ordered = bool(smoothness)
        if find or (sign and self.signs is not None):
            if self.signs is not None:  # renewing bones ends the momentum in any case
                self.signs = self.landed = None
            self._renew_pairs(energy, turns, find)
        energy = replace(energy, smoothness=smoothness, pairs=self.pairs, signs=self.signs)
        points, start = self.estimate.points, xp.asarray(self.estimate.depths, copy=True)
        self.posterior = update(points, turns, energy)
        if scene.pointwise:
            points[:, 2, :] -= xp.mean(points[:, 2, :], axis=1, keepdims=True)
        start -= points[:, 2, :]
        self.moved = xp.linalg.vector_norm(start) ** 2 / points.shape[0]
        del start
        self.estimate = Estimate(points, turns, self.posterior.spread)
        self.costs.append(self._cost())
        if self.weights is not None:
            self._reweigh(energy.tracks)
        before, self.landed = self.landed, xp.asarray(points[:, 2, :], copy=True)
        if momentum and before is not None:
            points[:, 2, :] += momentum * (self.landed - before)

    def _renew_pairs(self, energy: Energy, turns: Array, find: bool) -> None:
        """Pairs are judged by a step without them, or they would confirm themselves."""
        xp, points = self.be.xp, self.estimate.points
        # The trial step runs in place, and is undone: a copy of all the points would be large.
        moving = slice(2 if self.weights is None else 0, 3)
        before = xp.asarray(points[:, moving, :], copy=True)
        spread = update(points, turns, energy).spread
        if find:
            self.pairs = find_pairs(self.scene, self.seen, points, turns)
        if self.weights is not None:
            points[:, :2, :] = before[:, :2, :]
        self._renew_signs(turns, spread)
        points[:, moving, :] = before

    def _renew_signs(self, turns: Array, spread: Array) -> None:
        xp, points = self.be.xp, self.estimate.points
        if not self.pairs or not self.pairs.bones:
            return
        # Lengths cannot recur exactly through noise, unless only some observations are noisy.
        if self.pairs.is_skeleton and bool(xp.all((self.given == 0) | (self.given == 1))):
            self.noise = 1e-8 / points.shape[2]
        incidence = self.pairs.incidence[:, : self.pairs.bones]
        variances = xp.sum(incidence * (3 * isotropic(spread) @ incidence), axis=0)
        self.signs = choose_signs(
            self.pairs, points, turns, xp.maximum(variances, 1e-14), self.ordered
        )
        self.landed = None  # a change of sign is no direction to keep going in

    def _reweigh(self, tracks: Array) -> None:
        """Judge each observation by how well the others predict it."""
        xp, given, variances = self.be.xp, self.given, self.posterior.image_variances
        gain = 1 / xp.maximum(1 - self.weights / self.noise * variances, 1e-6)
        misses = xp.sum((tracks - self.estimate.points[:, :2, :]) ** 2, axis=1) * gain**2
        scores = xp.where(given > 0, misses / (gain * variances + self.noise / (given + 1e-6)), 0.0)
        middle = 1 - float(xp.count_nonzero(given)) / math.prod(given.shape) / 2
        scores = scores / xp.maximum(quantile(scores, middle) / math.log(4), 0.1)
        self.outliers = (scores > OUTLIER_SCORE) & (misses > OUTLIER_JUMP**2 / tracks.shape[2])
        self.seen = (given > 0) & ~self.outliers
        self.weights = xp.where(self.seen, given * xp.minimum(10 / (4 + scores), 1.0), 0.0)

    def _cost(self) -> Array:
        """Twice the negative log-likelihood of a frame's tracks under the shape prior."""
        xp, lens = self.be.xp, self.scene.lens
        magnification = xp.mean(xp.log(self.prior.sizes))
        if lens:  # the correction stretches each point's image by 1 + z
            magnification -= xp.mean(
                xp.log(xp.maximum(1 + lens.stretch(self.estimate.depths), 1e-3))
            )
        return self.posterior.cost + self.prior.logdet + 4 * self.given.shape[1] * magnification


def floors(first: float, last: float, rounds: int) -> list[float]:
    """The variance floors of so many rounds, falling geometrically."""
    return [last * (first / last) ** (1 - (i + 1e-9) / (rounds - 1 + 1e-9)) for i in range(rounds)]
