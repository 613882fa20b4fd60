"""Between the caller's coordinates and the solver's.

A sample of the points decides which frames have enough data, and where each frame's origin is.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nncd_kernels import Array

from .. import _checks as checks
from .._backend import backend_of
from .._errors import DegenerateInputError, InputError
from .._linalg import double, quantile, with_third_row
from .input import MIN_FRAMES, MIN_POINTS
from .source import Block, Source

_POINTS_A_FRAME, _FRAMES_A_POINT = 3, 2  # fewer than these is too little data
_MOST_SAMPLED = 2**25  # frames times points


class Reading(NamedTuple):
    values: Array  # (F, 2, n), float64, zero where unseen
    weights: Array | None  # (F, n), zero where unseen; None if all are 1

    @property
    def usable(self) -> Array:
        """(n,) booleans: the points that are seen often enough."""
        be = backend_of(self.values)
        if self.weights is None:
            return be.zeros(self.values.shape[2]) == 0
        return be.xp.count_nonzero(self.weights, axis=0) >= _FRAMES_A_POINT

    def take(self, indices: Array, axis: int) -> "Reading":
        """Some frames (axis 0) or some points (axis -1)."""
        xp = backend_of(self.values).xp
        return Reading(
            *(None if a is None else xp.take(a, indices, axis=axis % a.ndim) for a in self)
        )


def read(block: Block) -> Reading:
    """A block's checked values in the caller's coordinates, in memory of their own."""
    xp = backend_of(block.tracks).xp
    values = xp.stack([block.tracks[..., 0], block.tracks[..., 1]], axis=1)
    values, seen = double(values), None
    if block.mask is not None or block.confidence is not None or not xp.all(xp.isfinite(values)):
        seen = ~(xp.isnan(values[:, 0, :]) | xp.isnan(values[:, 1, :]))
    if seen is None:
        return Reading(values, None)
    if block.mask is not None:
        mask = checks.binary(block.mask)
        seen &= mask[..., 0] & mask[..., -1]
    weights = xp.astype(seen, xp.float64)
    if block.confidence is not None:
        scores = double(block.confidence[..., 0])
        weights = xp.where(seen & ~xp.isnan(scores), scores, 0.0)
        if xp.any((weights < 0) | xp.isinf(weights)):
            raise InputError("confidence must be finite and not negative")
    values = xp.where((weights > 0)[:, None, :], values, 0.0)
    if xp.any(xp.isinf(values)):
        raise InputError("W holds infinite values; mark unseen points with NaN or the mask")
    return Reading(values, None if xp.all(weights == 1) else weights)


@dataclass(frozen=True)
class Pinhole:
    """Each frame's view through a camera that is turned to look straight at the object."""

    matrix: Array  # the intrinsics
    turns: Array  # (F, 3, 3), from the real camera's frame to the turned one's

    @classmethod
    def facing(cls, matrix: Array, centres: Array) -> "Pinhole":
        be = backend_of(centres)
        xp = be.xp
        ahead = (
            xp.concat([centres, be.zeros((centres.shape[0], 1)) + 1], axis=1)
            @ xp.linalg.inv(matrix).T
        )
        ahead = ahead / xp.linalg.vector_norm(ahead, axis=1, keepdims=True)
        right = be.eye(3)[0, :] - ahead[:, :1] * ahead
        right = right / xp.linalg.vector_norm(right, axis=1, keepdims=True)
        return cls(matrix, xp.roll(with_third_row(xp.stack([ahead, right], axis=1)), -1, axis=1))

    def rays(self, pixels: Array) -> Array:
        xp = backend_of(pixels).xp
        maps = self.turns @ xp.linalg.inv(self.matrix)
        rays = maps[..., :2] @ pixels + maps[..., 2:]
        return rays[:, :2, :] / xp.maximum(rays[:, 2:, :], 0.05)


@dataclass(frozen=True)
class Frames:
    """The frames that can be solved, and the map to values of order one about their origins."""

    count: int  # of all frames
    kept: Array  # indices
    origins: Array  # (kept, 2, 1)
    unit: float
    top_weight: float
    rounding: float  # the input's rounding error, in the solver's unit
    pinhole: Pinhole | None

    @property
    def lost(self) -> tuple[int, ...]:
        return tuple(
            np.setdiff1d(np.arange(self.count), backend_of(self.kept).host(self.kept)).tolist()
        )

    def normalise(self, reading: Reading) -> Reading:
        """The kept frames in the solver's coordinates. It takes over the reading's memory."""
        xp = backend_of(reading.values).xp
        values, weights = (
            reading if self.kept.shape[0] == self.count else reading.take(self.kept, 0)
        )
        if self.pinhole:
            values = self.pinhole.rays(values)
        else:
            values -= self.origins
        values *= 1 / self.unit
        if weights is None:
            return Reading(values, None)
        values *= xp.astype(weights > 0, xp.float64)[:, None, :]
        return Reading(values, xp.minimum(weights / self.top_weight, 1.0))

    def restore(self, points: Array, distances: Array) -> Array:
        """(F, 3, n) images and depths as the caller's camera-frame points, in the same memory."""
        points *= self.unit
        if not self.pinhole:
            points[:, :2, :] += self.origins
            return points
        points[:, 2, :] += 1
        points[:, :2, :] *= points[:, 2:, :]
        return (self.pinhole.turns.mT * distances[:, None, None]) @ points

    def cameras(self, rotations: np.ndarray) -> tuple[Array, Array]:
        """The caller's cameras for the kept frames: as given, and as the solver needs them."""
        be = backend_of(self.kept)
        given = be.xp.take(be.asarray(rotations), self.kept, axis=0)
        if bool(be.xp.any(be.xp.isnan(given))):
            raise InputError("rotations are NaN for a frame that has data; hide that frame too")
        exact = be.kernels.project_rows(given)
        return given, (self.pinhole.turns @ with_third_row(exact))[
            :, :2, :
        ] if self.pinhole else exact

    def distances(self, zoom: Array) -> Array:
        """Each frame's distance, such that the mean depth is the focal length; else 1."""
        xp = backend_of(zoom).xp
        if not self.pinhole:
            return xp.ones_like(zoom)
        focal = (self.pinhole.matrix[0, 0] + self.pinhole.matrix[1, 1]) / 2
        return focal / (zoom * xp.mean(self.pinhole.turns[:, 2, 2] / zoom))

    def spread(self, array: Array, filler: float | bool) -> Array:
        """An array over the kept frames as one over all frames."""
        return scatter(array, self.kept, self.count, 0, filler)


def scatter(array: Array, kept: Array, count: int, axis: int, filler: float | bool) -> Array:
    """`array` at the sorted indices `kept` along an axis of this length, and `filler` elsewhere."""
    be = backend_of(array)
    if kept.shape[0] == count:
        return array
    xp, shape = be.xp, [1] * array.ndim
    shape[axis] = count
    nearest = xp.minimum(xp.searchsorted(kept, be.arange(count)), kept.shape[0] - 1)
    present = xp.reshape(xp.take(kept, nearest) == be.arange(count), tuple(shape))
    return xp.where(present, xp.take(array, nearest, axis=axis), filler)


class Sample(NamedTuple):
    reading: Reading  # normalised, of usable points only
    indices: Array  # of those points


def _draw(source: Source, wanted: int) -> tuple[Reading, Array]:
    """About `wanted` usable points, the same whatever the blocks; all points if there are few."""
    (frames, points), be, size = source.shape, source.be, wanted
    while True:
        indices = np.sort(np.random.default_rng(0).choice(points, min(size, points), replace=False))
        reading = read(source.take(indices))
        usable = int(be.xp.count_nonzero(reading.usable))
        if 2 * usable >= wanted or size >= points or 4 * size * frames > _MOST_SAMPLED:
            return reading, be.asarray(indices)
        size *= 4


def _centres(reading: Reading) -> tuple[Array, Array]:
    """Each frame's (2, 1) mean of the seen points, and their largest offset from it."""
    xp, (values, weights) = backend_of(reading.values).xp, reading
    if weights is None:
        means = xp.sum(values / values.shape[2], axis=2, keepdims=True)
        return means, xp.max(xp.abs(values - means), axis=(1, 2))
    seen = xp.sign(weights)[:, None, :]
    means = values @ (seen / xp.maximum(xp.sum(seen, axis=2, keepdims=True), 1.0)).mT
    return means, xp.max(xp.abs(values - means) * seen, axis=(1, 2))


def survey(source: Source, wanted: int, intrinsics: np.ndarray | None) -> tuple[Frames, Sample]:
    """The frames, and a sample of about `wanted` points."""
    be, (count, _) = source.be, source.shape
    xp, (reading, indices), kept = be.xp, _draw(source, wanted), be.arange(count)
    single = source.arrays.tracks.dtype == backend_of(source.arrays.tracks).xp.float32
    epsilon = float(np.finfo(np.float32 if single else np.float64).eps)
    while True:  # dropping a frame can leave a point with too little, and the reverse
        origins, extents = _centres(reading)
        rounding = epsilon * xp.max(xp.abs(origins), axis=(1, 2))
        good, usable = extents > 4 * rounding, reading.usable
        if reading.weights is not None:
            good &= xp.count_nonzero(reading.weights, axis=1) >= _POINTS_A_FRAME
        frames, points = xp.nonzero(good)[0], xp.nonzero(usable)[0]
        if frames.shape[0] < MIN_FRAMES or points.shape[0] < MIN_POINTS:
            raise DegenerateInputError(
                f"too few frames or points with data: {frames.shape[0]} frames show "
                f"{_POINTS_A_FRAME} points that are apart, and {points.shape[0]} points are seen "
                f"twice; depth needs at least {MIN_FRAMES} frames of {MIN_POINTS} points"
            )
        if frames.shape == kept.shape and points.shape == indices.shape:
            break
        reading = reading.take(frames, 0).take(points, -1)
        kept, indices = xp.take(kept, frames), xp.take(indices, points)
    unit = float(xp.max(extents))
    rounding, pinhole = epsilon + float(xp.max(rounding)) / unit, None
    if intrinsics is not None:
        pinhole = Pinhole.facing(be.asarray(intrinsics), origins[..., 0])
        unit = float(xp.max(_centres(Reading(pinhole.rays(reading.values), reading.weights))[1]))
    # The best quarter counts fully, so that a few high scores cannot make all the rest look poor.
    top = (
        1.0
        if reading.weights is None
        else float(quantile(reading.weights[reading.weights > 0], 0.75))
    )
    own = Frames(kept.shape[0], kept, origins, unit, top, rounding, pinhole)
    values, weights = own.normalise(reading)
    reading = Reading(values, None if weights is None or xp.all(weights == 1) else weights)
    return Frames(count, kept, origins, unit, top, rounding, pinhole), Sample(reading, indices)
