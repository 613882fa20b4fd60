"""The search over views: from which side each frame sees the model, and so its first depths.

From each of a grid of directions, the model's image is a Gaussian. A frame's roll and size enter
as one complex factor, which has a closed form, and unseen points are integrated out.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nncd_kernels import Array

from .._backend import backend_of
from .._linalg import quantile, with_third_row
from .._refine.state import free_directions
from .._refine.terms.model import Mixture, turned
from .._refine.terms.shape import on_each_axis, without
from .._scene import OUTLIER_JUMP, OUTLIER_SCORE

VIEWS = 100  # about 20 degrees apart; the refinement does the rest
_BETWEEN_VIEWS = 0.01  # the variance, in squared radians, of the turn to the nearest of them
_GROWTH = 0.005  # the variance of a size that the closed form leaves
_LEAST_NOISE = 1e-4  # summed over a frame's points
_FREEDOM = 10.0  # of the Student-t distribution that lets an odd pose through
_TEMPER = 0.3  # neighbouring frames err alike, so each one's vote counts for less
_LEAST_LIKENESS = 1e-9  # of an image to the model's, which keeps its size finite
_TINY = 1e-300


def view_grid(count: int = VIEWS) -> np.ndarray:
    """(count, 3, 3) rotations whose viewing directions lie on a Fibonacci spiral."""
    steps = np.arange(count) + 0.5
    heights, angles = 1 - 2 * steps / count, steps * math.pi * (3 - math.sqrt(5))
    cosines, sines, radii = np.cos(angles), np.sin(angles), np.sqrt(1 - heights**2)
    across = np.c_[-sines, cosines, 0 * angles]
    ahead = np.c_[radii * cosines, radii * sines, heights]
    return with_third_row(np.stack([across, np.cross(ahead, across)], axis=1))


class Gaps(NamedTuple):
    """The unseen coordinates of n frames, padded to one number m."""

    places: Array  # (n, m), among a frame's 2P
    real: Array  # (n, m): 1, and 0 for padding

    @classmethod
    def of(cls, seen: Array) -> Gaps | None:
        xp = backend_of(seen).xp
        hidden = xp.astype(~xp.concat([seen, seen], axis=1), xp.float64)
        most = int(xp.max(xp.sum(hidden, axis=1)))
        if not most:
            return None
        places = xp.argsort(-hidden, axis=1)[:, :most]
        return cls(places, xp.take_along_axis(hidden, places, axis=1))

    def picker(self, size: int) -> Array:
        """(n, m, size): times this, a frame's coordinates are its unseen ones."""
        be = backend_of(self.real)
        picked = be.xp.astype(self.places[..., None] == be.arange(size), be.xp.float64)
        return picked * self.real[..., None]

    def inverses(self, blocks: Array) -> tuple[Array, Array]:
        """Those of (..., n, m, m) blocks of a precision, and their log-determinants."""
        be, (_, most) = backend_of(blocks), self.real.shape
        xp, real = be.xp, self.real[:, None, :]
        blocks = blocks * (real.mT * real) + be.eye(most) * (1 - real)
        inverses, logdets = be.kernels.invert_positive(xp.reshape(blocks, (-1, most, most)))
        return xp.reshape(inverses, blocks.shape), xp.reshape(logdets, blocks.shape[:-2])


class Scores(NamedTuple):
    """Each is (F, V)."""

    logs: Array  # the tempered log-likelihood
    real: Array  # the factor that takes the frame's image to the model's
    imaginary: Array


class Guess(NamedTuple):
    points: Array  # (F, 3, P): images, filled in where unseen, and depths
    rotations: Array  # (F, 3, 3)
    sizes: Array  # (F,)
    suspects: Array  # (F, P): a frame's worst point, if the others make it an outlier


def _quarter_turned(rows: Array) -> Array:
    half = rows.shape[-1] // 2
    return backend_of(rows).xp.concat([-rows[..., half:], rows[..., :half]], axis=-1)


def _complex(real: Array, imaginary: Array) -> Array:
    xp = backend_of(real).xp
    return xp.astype(real, xp.complex128) + 1j * xp.astype(imaginary, xp.complex128)


class Forms(NamedTuple):
    """V quadratic forms of an image, at every roll, in a quarter of the work of their matrices.

    With points z = x + iy, a form is Re Σ (steady z_i z̄_j + rolling z_i z_j) over i ≤ j.
    """

    first: Array  # (E,): i
    second: Array  # j
    tables: Array  # (2, E, V), complex: steady and rolling

    @classmethod
    def of(cls, matrices: Array) -> Forms:
        """Of (V, 2P, 2P) symmetric matrices."""
        be, count = backend_of(matrices), matrices.shape[1] // 2
        xp, (i, j) = be.xp, np.triu_indices(count)
        xx, xy, yx, yy = (
            xp.take(
                xp.reshape(matrices, (matrices.shape[0], -1)),
                be.asarray((row + i) * 2 * count + column + j),
                axis=1,
            )
            * be.asarray(np.where(i == j, 0.5, 1.0))
            for row in (0, count)
            for column in (0, count)
        )
        tables = xp.stack([_complex(xx + yy, xy - yx), _complex(xx - yy, -xy - yx)])
        return cls(be.asarray(i), be.asarray(j), tables.mT)

    def __call__(self, images: Array) -> tuple[Array, Array, Array]:
        """(F, V) aᵀMa, aᵀMb and bᵀMb, for (F, 2, P) images a and their quarter turns b."""
        xp, points = backend_of(images).xp, _complex(images[:, 0, :], images[:, 1, :])
        first, second = xp.take(points, self.first, axis=1), xp.take(points, self.second, axis=1)
        sums = (first * xp.stack([xp.conj(second), second])) @ self.tables
        steady, rolling = xp.real(sums[0, ...]), xp.real(sums[1, ...])
        return steady + rolling, -xp.imag(sums[1, ...]), steady - rolling


@dataclass(frozen=True)
class Views:
    """A model as it appears from V directions."""

    rotations: Array  # (V, 3, 3)
    means: Array  # (V, 3P)
    precisions: Array  # (V, 2P, 2P), of the image
    forms: Forms  # the same
    rows: Array  # the same, as (2P, V, 2P)
    logdets: Array  # (V,), of its covariance
    pulls: Array  # (V, 2P): each precision times its mean image
    gains: Array  # (V, P, 2P): from the image's deviation to the depths'

    @classmethod
    def of(cls, mixture: Mixture, noise: float) -> Views:
        be, mean, count = backend_of(mixture.mean), mixture.mean, mixture.mean.shape[1]
        xp, grid, n = be.xp, be.asarray(view_grid()), 2 * count
        turns, row = turned(be.eye(3), mean), xp.reshape(mean, (1, -1))
        covariance = without(free_directions(mean), mixture.covariance)
        covariance += _BETWEEN_VIEWS * turns.T @ turns + _GROWTH * row.T @ row
        covariance += on_each_axis(1 / count + (noise + _LEAST_NOISE / count) * be.eye(count))
        blocks = xp.permute_dims(xp.reshape(covariance, (3, count, 3, count)), (0, 2, 1, 3))
        both = xp.reshape(grid[:, :, None, :, None] * grid[:, None, :2, None, :], (-1, 9))
        seen = xp.reshape(both @ xp.reshape(blocks, (9, -1)), (VIEWS, 3, 2, count, count))
        seen = xp.reshape(xp.permute_dims(seen, (0, 1, 3, 2, 4)), (VIEWS, 3 * count, n))
        precisions, logdets = be.kernels.invert_positive(seen[:, :n, :])
        means = xp.reshape(grid @ mean, (VIEWS, -1))
        pulls = (precisions @ means[:, :n, None])[..., 0]
        rows, gains = xp.stack(xp.unstack(precisions), axis=1), seen[:, n:, :] @ precisions
        return cls(grid, means, precisions, Forms.of(precisions), rows, logdets, pulls, gains)

    def _slices(self, seen: Array) -> list[slice]:
        be, (frames, count) = backend_of(seen), seen.shape
        if frames == 1:
            return [slice(0, 1)]
        most = 2 * (count - int(be.xp.min(be.xp.count_nonzero(seen, axis=1))))
        return be.slices(frames, 16 * count * max(count, VIEWS * most))

    def score(self, images: Array, seen: Array) -> Scores:
        """Of (F, 2, P) images, which may hold anything finite where they are not seen."""
        be = backend_of(images)
        parts = be.map(lambda s: self._score(images[s, ...], seen[s, :]), self._slices(seen))
        return parts[0] if len(parts) == 1 else Scores(*map(be.xp.concat, zip(*parts, strict=True)))

    def _score(self, images: Array, seen: Array) -> Scores:
        be, frames, n = backend_of(images), images.shape[0], self.pulls.shape[1]
        xp, plain = be.xp, be.xp.reshape(images, (frames, n))
        both = xp.stack([plain, _quarter_turned(plain)], axis=1)
        (aa, ab, bb), (am, bm) = self.forms(images), xp.unstack(both @ self.pulls.T, axis=1)
        mm, logdets = xp.vecdot(self.pulls, self.means[:, :n]), self.logdets
        if gaps := Gaps.of(seen):  # the Schur complement of the unseen coordinates
            most, places = gaps.places.shape[1], xp.reshape(gaps.places, (-1,))
            rows = xp.reshape(xp.take(self.rows, places, axis=0), (frames, most * VIEWS, n))
            products = rows @ xp.concat([both, gaps.picker(n)], axis=1).mT
            products = xp.permute_dims(
                xp.reshape(products, (frames, most, VIEWS, -1)), (2, 0, 1, 3)
            )
            inverses, more = gaps.inverses(products[..., 2:])
            usual = xp.reshape(xp.take(self.pulls, places, axis=1), (VIEWS, frames, most, 1))
            sides = xp.concat([products[..., :2], usual], axis=3) * gaps.real[..., None]
            less = xp.permute_dims(sides.mT @ (inverses @ sides), (2, 3, 1, 0))
            aa, ab, bb = aa - less[0, 0, ...], ab - less[0, 1, ...], bb - less[1, 1, ...]
            am, bm, mm = am - less[0, 2, ...], bm - less[1, 2, ...], mm - less[2, 2, ...]
            logdets = logdets + more.T
        determinant = xp.maximum(aa * bb - ab * ab, _TINY)
        real, imaginary = (am * bb - bm * ab) / determinant, (bm * aa - am * ab) / determinant
        # Least squares would shrink an image that fits badly, so it is given the model's size.
        growth = mm / xp.maximum(real * am + imaginary * bm, _LEAST_LIKENESS * mm)
        real, imaginary, squares = growth * real, growth * imaginary, xp.abs(mm * (growth - 1))
        freedom = 2 * xp.sum(xp.astype(seen, xp.float64), axis=1, keepdims=True) - 2
        logs = freedom * xp.log(real**2 + imaginary**2 + _TINY) - logdets
        logs -= (_FREEDOM + freedom) * xp.log1p(squares / _FREEDOM)
        return Scores(_TEMPER / 2 * logs, real, imaginary)

    def guess(self, images: Array, seen: Array, scores: Scores, best: Array) -> Guess:
        """The likeliest points, given each frame's view."""
        be, count = backend_of(images), images.shape[2]
        xp = be.xp
        real, imaginary = (xp.take_along_axis(a, best[:, None], axis=1) for a in scores[1:])
        parts = [
            self._guess(images[s, ...], seen[s, :], real[s, :], imaginary[s, :], best[s])
            for s in be.slices(images.shape[0], 32 * count**2)
        ]
        return parts[0] if len(parts) == 1 else Guess(*map(xp.concat, zip(*parts, strict=True)))

    def _guess(
        self, images: Array, seen: Array, real: Array, imaginary: Array, best: Array
    ) -> Guess:
        be, (frames, _, count) = backend_of(images), images.shape
        xp, n = be.xp, 2 * count
        means, precisions, gains, rotations = (
            xp.take(a, best, axis=0)
            for a in (self.means, self.precisions, self.gains, self.rotations)
        )
        plain = xp.reshape(images, (frames, n))
        offsets = (real * plain + imaginary * _quarter_turned(plain) - means[:, :n])[..., None]
        if gaps := Gaps.of(seen):
            pick = gaps.picker(n)
            rows = pick @ precisions
            offsets -= pick.mT @ (gaps.inverses(rows @ pick.mT)[0] @ (rows @ offsets))
        points = xp.concat([offsets, gains @ offsets], axis=1)[..., 0] + means
        sizes = 1 / xp.sqrt(real**2 + imaginary**2 + _TINY)
        zero = xp.zeros_like(real)
        roll = xp.concat(
            [real, imaginary, zero, -imaginary, real, zero, zero, zero, 1 / sizes], axis=1
        )
        roll = xp.reshape(roll * sizes, (frames, 3, 3))
        points = sizes[..., None] * roll @ xp.reshape(points, (frames, 3, count))
        # How far each point lies from where the others put it.
        pulls, own = (precisions @ offsets)[..., 0] ** 2, xp.linalg.diagonal(precisions)
        stiffness = (own[:, :count] + own[:, count:]) / 2
        scores = (pulls[:, :count] + pulls[:, count:]) / stiffness
        usual = xp.maximum(quantile(scores, 0.5, axis=1)[:, None] / math.log(4), 1.0)
        suspects = (scores == xp.max(scores, axis=1, keepdims=True)) & (
            scores > OUTLIER_SCORE * usual
        )
        suspects &= scores / stiffness > OUTLIER_JUMP**2 / count
        return Guess(points, roll @ rotations, sizes[:, 0], suspects & seen)
