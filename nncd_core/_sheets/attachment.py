"""From the landmarks to any track: a mixture of the nearest ones gives its image and its depth.

What is mixed is the inverse depth, which on a plane is linear in the image.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from nncd_kernels import Array

from .._backend import backend_of
from .._prepare.expansion import Expansion
from .._prepare.frames import Reading
from .warps import TINY, Patches, blamed, least

_NEAREST = 14  # landmarks that a point is mixed from
_TRIES = 3  # references for a point, since one may be an outlier
_LEAST_NEARNESS = 0.2  # an extrapolated point is at most five times as far as the sheet


class Placed(NamedTuple):
    """Some points, as the landmarks have them."""

    values: Array  # (F, 3, n): images, and the sheet's distance over their own
    shares: Array  # (n, L): the mixtures


@dataclass(frozen=True)
class Attachment:
    """In the solver's coordinates."""

    landmarks: Array  # (F, 3, L), as in `Placed`
    trust: Array  # (F, L)
    variances: Array  # (F, L), of the depths
    views: Array  # (F, L): how large the sheet looks at each landmark
    inverse_focal: float
    tolerances: Array  # (F, 1): a squared miss beyond this makes an outlier

    @cached_property
    def _rows(self) -> tuple[Array, Array, Array]:
        """The (2F, L) images, their (F, L) squares, and the frames' (L, F) merits."""
        xp, images = backend_of(self.trust).xp, self.landmarks[:, :2, :]
        flat = xp.reshape(images, (-1, images.shape[2]))
        return flat, xp.sum(images * images, axis=1), (self.views * self.trust + TINY).T

    def _place(self, values: Array, counted: Array, allowed: Array) -> tuple[Placed, Array]:
        """By the `counted` frames, and a reference among those `allowed`; and the references."""
        be, (frames, _, count) = backend_of(values), values.shape
        xp, (images, squares, merits), size = be.xp, self._rows, self.trust.shape[1]
        weights = xp.astype(counted, xp.float64)
        distances = (
            weights.T @ squares
            - 2 * xp.reshape(values * weights[:, None, :], (-1, count)).T @ images
        )
        few, nearest = min(_NEAREST, size), xp.argmin(distances, axis=1)
        order, is_near = least(distances, few)
        references = xp.argmax(xp.where(allowed.T, xp.take(merits, nearest, axis=0), -1.0), axis=1)
        own, near = (
            references * count + be.arange(count),
            xp.reshape(references[:, None] * size + order, (-1,)),
        )

        def around(array: Array) -> Array:
            return xp.reshape(xp.take(xp.reshape(array, (-1,)), near), (count, few))

        patches = Patches.of(
            *(
                around(self.landmarks[:, axis, :])
                - xp.take(xp.reshape(values[:, axis, :], (-1,)), own)[:, None]
                for axis in (0, 1)
            )
        )
        trust = around(self.trust)
        nearness = patches.nearness**2 * trust
        nearness = nearness / xp.max(nearness, axis=1, keepdims=True)
        mixtures = patches.mixtures(nearness[:, None, :])[:, 0, :]
        ranks = xp.where(is_near, xp.cumulative_sum(xp.astype(is_near, xp.int64), axis=1) - 1, few)
        padded = xp.concat([mixtures, be.zeros((count, 1))], axis=1)
        shares = xp.take_along_axis(padded, ranks, axis=1)
        placed = xp.reshape(self.landmarks, (-1, size)) @ shares.T
        return Placed(xp.reshape(placed, (frames, 3, count)), shares), references

    def _misses(self, values: Array, placed: Placed) -> Array:
        """(F, n): squared, and less where the landmarks are extrapolated or uncertain."""
        xp, misses = backend_of(values).xp, placed.values[:, :2, :] - values
        spread = xp.maximum((1 / self.trust) @ (placed.shares * placed.shares).T, 1.0)
        return (misses[:, 0, :] ** 2 + misses[:, 1, :] ** 2) / spread

    def place(self, values: Array, seen: Array) -> tuple[Placed, Array, Array]:
        """The points, their (F, n) squared misses, and the (n,) that no reference suits."""
        be, counted, allowed = backend_of(values), seen, seen
        xp, frames = be.xp, be.arange(seen.shape[0])[:, None]
        placed, references = self._place(values, counted, allowed)
        misses = self._misses(values, placed)
        for attempt in range(_TRIES):
            rejected, wrong = blamed(seen & (misses > self.tolerances), seen, references)
            again = xp.any(rejected, axis=0) if attempt == 0 else wrong
            if attempt == _TRIES - 1 or not bool(xp.any(again)):
                break
            counted, allowed = (
                counted & ~rejected,
                allowed & ~(rejected | wrong & (frames == references)),
            )
            some = xp.nonzero(again)[0]
            own, usable, free = (
                xp.take(a, some, axis=a.ndim - 1) for a in (values, counted, allowed)
            )
            redone, new_references = self._place(own, usable, free)
            back = xp.maximum(xp.cumulative_sum(xp.astype(again, xp.int64)) - 1, 0)
            placed = Placed(
                xp.where(again, xp.take(redone.values, back, axis=2), placed.values),
                xp.where(again[:, None], xp.take(redone.shares, back, axis=0), placed.shares),
            )
            references = xp.where(again, xp.take(new_references, back), references)
            misses = xp.where(again, xp.take(self._misses(own, redone), back, axis=1), misses)
        return placed, misses, wrong

    def __call__(self, reading: Reading) -> Expansion:
        """A seen point lies on its ray. One that follows no place on the sheet is not usable."""
        xp, (values, weights) = backend_of(reading.values).xp, reading
        seen = xp.ones_like(values[:, 0, :], dtype=xp.bool) if weights is None else weights > 0
        placed, misses, astray = self.place(values, seen)
        outliers = seen & (misses > self.tolerances)
        points, shares = placed.values, xp.abs(placed.shares).T
        points[:, :2, :] = xp.where((seen & ~outliers)[:, None, :], values, points[:, :2, :])
        points[:, 2, :] = (
            1 / xp.maximum(points[:, 2, :], _LEAST_NEARNESS) - 1
        ) / self.inverse_focal
        return Expansion(points, self.variances @ shares, outliers, reading.usable & ~astray)
