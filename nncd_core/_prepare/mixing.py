"""From a fit of the landmarks to any point, as the mixture of landmarks that gives its track."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from nncd_kernels import Array, Mixtures

from .._backend import backend_of
from .._lowrank.landmarks import regression
from .._scene import Fit
from .expansion import Expansion, Factored
from .frames import Frames, Reading, places_among
from .noise import least_squared_jump
from .source import Block

if TYPE_CHECKING:
    from .landmarks import Landmarks

_MOTION = 2.0  # times the noise: if the mixtures leave more, it is motion, and tracks stay as given
_ROUNDING = 1e-14  # of a variance of order one, from a difference of squares
_STRANGE = 3.0  # times the most that they leave of a sampled track: more may be an outlier


def _as_columns(values: Array) -> Array:
    return backend_of(values).xp.reshape(values, (-1, values.shape[2]))


def _unexplained(products: Array, energies: Array) -> Array:
    """(n,): the tracks' energies outside an orthonormal basis, from their products with it."""
    return energies - backend_of(products).squares(products)


class _Maps(NamedTuple):
    """From a track to its r coefficients, and from those to its point."""

    basis: Array  # (r, 2F), orthonormal
    origin: Array  # (r, 1): the coefficients of the landmarks' centroid, which are taken away
    mixing: Array  # (F, 3, r + 1), with that centroid last; depths alone if tracks stay as they are
    variances: Array  # (F, r + 1): of the depths, for each squared coefficient
    sample: Array  # (r, n): the basis times the sample's tracks
    limit: float  # a track with more energy than this outside the basis may hold an outlier

    @property
    def keeps_images(self) -> bool:
        return self.mixing.shape[1] == 1

    def mixtures(self, products: Array, values: Array | None) -> Mixtures:
        """From the basis times some tracks, and from those."""
        xp = backend_of(products).xp
        extended = xp.concat([products - self.origin, xp.ones_like(products[:1, :])])
        images = values if self.keeps_images else None
        return Mixtures(extended, self.mixing, self.variances, images)

    def explain(self, products: Array, energies: Array) -> bool:
        """Whether complete tracks are as clean as the sample's."""
        return not backend_of(products).xp.any(_unexplained(products, energies) > self.limit)


@dataclass(frozen=True)
class Mixer:
    """A fit of the landmarks, extended to any point."""

    landmarks: Landmarks
    fit: Fit

    @cached_property
    def _own(self) -> Expansion:
        """At the landmarks."""
        own, fit = self.landmarks, self.fit
        points = own.scale * fit.points
        points[:, :2, :] += own.origins
        variances = None if fit.depth_variances is None else own.scale**2 * fit.depth_variances
        return Expansion(
            points, variances, own.scene.outliers if fit.outliers is None else fit.outliers, None
        )

    @cached_property
    def _maps(self) -> _Maps:
        own, be, points = self.landmarks, backend_of(self.fit.points), self._own.points
        xp, middle = be.xp, be.xp.mean(points, axis=2, keepdims=True)
        shapes, tracks = points - middle, own.cleaned.values - middle[:, :2, :]
        found = regression(_as_columns(shapes[:, :2, :]), _as_columns(tracks), own.noise)
        # They are as large on average as at the landmarks.
        variances = self._own.depth_variances @ found.weights**2 / found.energy
        variances = xp.concat([variances, xp.zeros_like(middle[:, 0, :])], axis=1)
        mixing = xp.concat([shapes @ found.weights, middle], axis=2)
        if found.rest > _MOTION * own.noise + _ROUNDING:
            mixing = xp.asarray(mixing[:, 2:, :], copy=True)
        origin = found.basis @ _as_columns(middle[:, :2, :])
        sample = found.coefficients + origin
        most = xp.max(_unexplained(sample, be.squares(_as_columns(own.cleaned.values))))
        limit = _STRANGE * float(most) + least_squared_jump(tracks)
        return _Maps(found.basis, origin, mixing, variances, sample, limit)

    @property
    def point_bytes(self) -> int:
        """The most that a `Factored` point takes, with the frames in which it was observed."""
        frames, _, coefficients = self._maps.mixing.shape
        return 8 * coefficients + frames * (2 + 16 * self._maps.keeps_images)

    def _with_landmarks(self, rest: Expansion) -> Expansion:
        """The sample's points, with the landmarks among them as they were fitted."""
        xp = backend_of(rest.points).xp
        places, present = places_among(self.landmarks.indices, self.landmarks.sampled)

        def merged(own: Array | None, other: Array | None) -> Array | None:
            if own is None:
                return other
            own = xp.take(own, places, axis=-1)
            return xp.where(present, own, xp.zeros_like(own) if other is None else other)

        return Expansion(*map(merged, self._own[:3], rest[:3], strict=True))

    @cached_property
    def at_sample(self) -> Expansion:
        own, cleaned = self.landmarks, self.landmarks.cleaned
        if own.indices.shape == own.sampled.shape:
            return self._own
        mixtures = self._maps.mixtures(self._maps.sample, cleaned.values)
        rest = Factored(mixtures, cleaned.outliers).expanded()
        # Among thousands of points, landmarks are like any other.
        return self._with_landmarks(rest) if cleaned.is_whole else rest

    def directly(self, frames: Frames, block: Block) -> Factored | None:
        """At a block that is not read first, if its tracks are clean and none stays as it is."""
        cleaned = self.landmarks.cleaned
        if cleaned.is_whole or cleaned.filler or self._maps.keeps_images:
            return None
        own = frames.projected(block, self._maps.basis)
        return (
            Factored(self._maps.mixtures(own.products, None))
            if own and self._maps.explain(*own)
            else None
        )

    def _attached(self, values: Array, weights: Array | None) -> Factored:
        own, maps, be = self.landmarks, self._maps, backend_of(values)
        if weights is None and not own.cleaned.filler:
            products = maps.basis @ _as_columns(values)
            if maps.explain(products, be.squares(_as_columns(values))):
                return Factored(maps.mixtures(products, values))
        assert own.filler
        values, outliers = own.filler.fill(values, weights)
        return Factored(maps.mixtures(maps.basis @ _as_columns(values), values), outliers)

    def __call__(self, reading: Reading, start: int) -> Expansion | Factored:
        own, be = self.landmarks, backend_of(self.fit.points)
        if not own.cleaned.is_whole:
            fitted = self._attached(*reading)
            if reading.weights is None or be.xp.all(usable := reading.usable):
                return fitted
            return fitted._replace(usable=usable)
        places, present = places_among(
            own.sampled, be.arange(start, start + reading.values.shape[2])
        )
        arrays = (None if a is None else be.xp.take(a, places, axis=-1) for a in self.at_sample[:3])
        return Expansion(*arrays)._replace(usable=present if own.has_unsampled else None)
