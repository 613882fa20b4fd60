"""Between the caller's coordinates and the solver's.

A sample of the points decides which frames have enough data, and where each frame's origin is.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from nncd_kernels import Array

from .. import _checks as checks
from .._backend import Backend, backend_of
from .._camera import Camera
from .._errors import DegenerateInputError, InputError
from .._linalg import double, quantile
from .input import MIN_FRAMES, MIN_POINTS
from .source import Block, Source, drawn

_POINTS_A_FRAME, _FRAMES_A_POINT = 3, 2  # fewer than these is too little data
_MOST_SAMPLED = 2**25  # frames times points
_WIDEST = 3.0  # the tangent of 72 degrees: half the view of the widest undistorted lens
_THIN = 32  # a frame that shows fewer of the sampled points has up to so many of its own added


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

    def take(self, indices: Array, axis: int) -> Reading:
        """Some frames (axis 0) or some points (axis -1)."""
        xp = backend_of(self.values).xp
        return Reading(
            *(None if a is None else xp.take(a, indices, axis=axis % a.ndim) for a in self)
        )


def read(block: Block, origins: Array | None = None, unit: float = 1.0) -> Reading:
    """A block's checked values, in memory of their own; if given, about (F, 2, 1) origins."""
    be, shown, scores = backend_of(block.tracks), None, None
    xp, origins = be.xp, be.zeros((block.tracks.shape[0], 2, 1)) if origins is None else origins
    if block.mask is not None:
        mask = checks.binary(block.mask)
        shown = mask[..., 0] & mask[..., -1]
    if block.confidence is not None:
        scores = double(block.confidence[..., 0])
        shown = xp.abs(scores) > 0 if shown is None else shown & (xp.abs(scores) > 0)
    values, seen, counts = be.kernels.read_tracks(double(block.tracks), shown, origins, 1 / unit)
    unseen, infinite = be.host(counts).tolist()
    weights = None if scores is None else xp.where(seen, scores, 0.0)
    if weights is not None and xp.any((weights < 0) | xp.isinf(weights)):
        raise InputError("confidence must be finite and not negative")
    if infinite:
        raise InputError("W holds infinite values; mark unseen points with NaN or the mask")
    if weights is None or xp.all(weights == 1):
        weights = xp.astype(seen, xp.float64) if unseen else None
    return Reading(values, weights)


class Projection(NamedTuple):
    """Of the (2F, n) values of complete tracks."""

    products: Array  # (r, n), with a matrix
    energies: Array  # (n,)


def projected(block: Block, origins: Array, unit: float, matrix: Array) -> Projection | None:
    """It saves forming what `read` gives. None if the block may have gaps or weights.

    None on a GPU too, which would find a gap only after the whole pass.
    """
    be = backend_of(block.tracks)
    if block.mask is not None or block.confidence is not None or be.is_wide:
        return None
    *own, total = be.kernels.project_tracks(double(block.tracks), origins, 1 / unit, matrix)
    return Projection(*own) if math.isfinite(be.xp.sum(total)) else None


def _relative(weights: Array, top: float) -> Array:
    return backend_of(weights).xp.minimum(weights / top, 1.0)


class Lens(NamedTuple):
    """What is known of the camera. With intrinsics, coordinates are those of square pixels."""

    centre: Array  # (2, 1): the principal point, or a guess at it
    is_known: bool = False  # whether the caller gave that, or the size of the image
    focal: float | None = None
    squaring: Array | None = None  # (2, 2): from the caller's pixels to square ones

    @classmethod
    def of(cls, intrinsics: np.ndarray, be: Backend) -> Lens:
        focal = float(intrinsics[0, 0] + intrinsics[1, 1]) / 2
        squaring = focal * np.linalg.inv(intrinsics[:2, :2])
        return cls(be.asarray(squaring @ intrinsics[:2, 2:]), True, focal, be.asarray(squaring))

    def squared(self, values: Array) -> Array:
        return values if self.squaring is None else self.squaring @ values


@dataclass(frozen=True)
class Frames:
    """The frames that can be solved, and the map to values of order one about their origins."""

    count: int  # of all frames
    kept: Array  # indices
    origins: Array  # (kept, 2, 1)
    unit: float
    top_weight: float
    rounding: float  # the input's rounding error, in the solver's unit
    lens: Lens

    @property
    def lost(self) -> tuple[int, ...]:
        return tuple(
            np.setdiff1d(np.arange(self.count), backend_of(self.kept).host(self.kept)).tolist()
        )

    @cached_property
    def _own_origins(self) -> Array:
        """(count, 2, 1), in the caller's pixels."""
        xp, squaring = backend_of(self.origins).xp, self.lens.squaring
        own = self.origins if squaring is None else xp.linalg.inv(squaring) @ self.origins
        return self.among_all(own, 0.0)

    def read(self, block: Block) -> tuple[Reading, Array | None]:
        """A block's kept frames in the solver's coordinates; and its weights as they were given."""
        reading = read(block, self._own_origins, self.unit)
        kept = reading if self.kept.shape[0] == self.count else reading.take(self.kept, 0)
        weights = kept.weights
        if weights is not None and block.confidence is not None:
            weights = _relative(weights, self.top_weight)
        return Reading(self.lens.squared(kept.values), weights), reading.weights

    def projected(self, block: Block, matrix: Array) -> Projection | None:
        """In the solver's coordinates. None also if a frame is lost, or pixels are squared."""
        if self.kept.shape[0] < self.count or self.lens.squaring is not None:
            return None
        return projected(block, self.origins, self.unit, matrix)

    def camera(self, origins: Array, scale: float) -> Camera:
        """That of a scene with these origins and this unit, in the solver's coordinates."""
        offsets = ((self.origins - self.lens.centre) / self.unit + origins) / scale
        calibration = scale * self.unit / self.lens.focal if self.lens.focal else None
        return Camera(offsets, backend_of(origins).zeros(origins.shape[0]) + 1, 0.0, calibration)

    def cameras(self, rotations: np.ndarray) -> tuple[Array, Array]:
        """The caller's cameras for the kept frames: as given, and made exactly orthonormal."""
        be = backend_of(self.kept)
        given = be.xp.take(be.asarray(rotations), self.kept, axis=0)
        if bool(be.xp.any(be.xp.isnan(given))):
            raise InputError("rotations are NaN for a frame that has data; hide that frame too")
        return given, be.kernels.project_rows(given)

    def among_all(self, array: Array, filler: float | bool) -> Array:
        """An array over the kept frames as one over all frames."""
        return scatter(array, self.kept, self.count, 0, filler)


def places_among(indices: Array, wanted: Array) -> tuple[Array, Array]:
    """Each wanted index's place among sorted ones, and whether it is there."""
    xp = backend_of(indices).xp
    places = xp.minimum(xp.searchsorted(indices, wanted), indices.shape[0] - 1)
    return places, xp.take(indices, places) == wanted


def scatter(array: Array, kept: Array, count: int, axis: int, filler: float | bool) -> Array:
    """`array` at the sorted indices `kept` along an axis of this length, and `filler` elsewhere."""
    be = backend_of(array)
    if kept.shape[0] == count:
        return array
    xp, shape = be.xp, [1] * array.ndim
    shape[axis] = count
    nearest, present = places_among(kept, be.arange(count))
    return xp.where(xp.reshape(present, tuple(shape)), xp.take(array, nearest, axis=axis), filler)


class Sample(NamedTuple):
    reading: Reading  # normalised, of usable points only
    indices: Array  # of those points
    whole: bool  # whether every point was drawn


def _seen_in(frames: np.ndarray, block: Block, start: int) -> list[tuple[int, ...]]:
    """For each of some frames, the block's first few usable points that it shows."""
    be, reading = backend_of(block.tracks), read(block)
    if reading.weights is None:
        return [tuple(range(start, start + min(_THIN, reading.values.shape[2])))] * len(frames)
    seen = be.host((be.xp.take(reading.weights, be.asarray(frames), axis=0) > 0) & reading.usable)
    return [tuple((start + np.flatnonzero(row)[:_THIN]).tolist()) for row in seen]


def _draw(source: Source, wanted: int, required: Sequence[int]) -> tuple[Reading, np.ndarray]:
    """About `wanted` usable points, the same whatever the blocks; all points if there are few."""
    (frames, points), be, size = source.shape, source.be, wanted
    while True:
        indices = drawn(points, size, required)
        reading = read(source.take(indices))
        usable = int(be.xp.count_nonzero(reading.usable))
        if 2 * usable >= wanted or size >= points or 4 * size * frames > _MOST_SAMPLED:
            break
        size *= 4
    if reading.weights is None or len(indices) == points:
        return reading, indices
    counts = be.host(be.xp.count_nonzero((reading.weights > 0) & reading.usable, axis=1))
    if len(thin := np.flatnonzero(counts < _THIN)):  # what such frames show may lie elsewhere
        shown = source.total(partial(_seen_in, thin))
        indices = np.union1d(indices, np.array([p for row in shown for p in row[:_THIN]], int))
        reading = read(source.take(indices))
    return reading, indices


def centres(reading: Reading) -> tuple[Array, Array]:
    """Each frame's (2, 1) mean of the seen points, and their largest offset from it."""
    xp, (values, weights) = backend_of(reading.values).xp, reading
    if weights is None:
        means = xp.sum(values / values.shape[2], axis=2, keepdims=True)
        return means, xp.max(xp.abs(values - means), axis=(1, 2))
    seen = xp.sign(weights)[:, None, :]
    means = values @ (seen / xp.maximum(xp.sum(seen, axis=2, keepdims=True), 1.0)).mT
    return means, xp.max(xp.abs(values - means) * seen, axis=(1, 2))


def _check_field_of_view(lens: Lens, origins: Array, extents: Array) -> None:
    if lens.focal is None:
        return
    xp = backend_of(origins).xp
    off_axis = xp.max(xp.abs(origins - lens.centre), axis=(1, 2))
    reach = float(quantile(xp.maximum(off_axis, extents), 0.5))
    if reach > _WIDEST * lens.focal:
        raise InputError(
            f"with a focal length of {lens.focal:g}, the subject would typically reach "
            f"{math.degrees(math.atan(reach / lens.focal)):.0f} degrees from the optical axis; "
            "intrinsics must be in the unit of the tracks, usually pixels, not in millimetres"
        )


def _epsilon(source: Source) -> float:
    single = source.arrays.tracks.dtype == backend_of(source.arrays.tracks).xp.float32
    return float(np.finfo(np.float32 if single else np.float64).eps)


def survey(
    source: Source,
    wanted: int,
    intrinsics: np.ndarray | None = None,
    image_size: tuple[int, int] | None = None,
    required: Sequence[int] = (),
) -> tuple[Frames, Sample]:
    """The frames, and a sample of about `wanted` points with the `required` ones among them."""
    source = source.for_sample(wanted)
    be, (count, _) = source.be, source.shape
    xp, (reading, drawn), kept = be.xp, _draw(source, wanted, required), be.arange(count)
    indices, whole = be.asarray(drawn), len(drawn) == source.shape[1]
    while True:  # dropping a frame can leave a point with too little, and the reverse
        origins, extents = centres(reading)
        rounding = _epsilon(source) * xp.max(xp.abs(origins), axis=(1, 2))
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
    located, reading = locate(source, reading, kept, intrinsics, image_size)
    return located, Sample(reading, indices, whole)


def locate(
    source: Source,
    reading: Reading,
    kept: Array,
    intrinsics: np.ndarray | None,
    image_size: tuple[int, int] | None,
) -> tuple[Frames, Reading]:
    """The frames that a reading of the `kept` ones gives, and the reading in their coordinates."""
    be, (count, _), (origins, extents) = source.be, source.shape, centres(reading)
    xp = be.xp
    unit = float(xp.max(extents))
    epsilon = _epsilon(source)
    rounding = epsilon + epsilon * float(xp.max(xp.abs(origins))) / unit
    if intrinsics is not None:
        lens = Lens.of(intrinsics, be)
    elif image_size is not None:
        lens = Lens(be.asarray(np.array(image_size, float)[:, None] / 2), True)
    else:
        lens = Lens(xp.sum(origins / origins.shape[0], axis=0))
    origins = lens.squared(origins)
    _check_field_of_view(lens, origins, extents)
    # The best quarter counts fully, so that a few high scores cannot make all the rest look poor.
    top = (
        1.0
        if reading.weights is None
        else float(quantile(reading.weights[reading.weights > 0], 0.75))
    )
    values, weights = (lens.squared(reading.values) - origins) / unit, reading.weights
    if weights is not None:
        values *= xp.sign(weights)[:, None, :]
        weights = _relative(weights, top)
    reading = Reading(values, None if weights is None or xp.all(weights == 1) else weights)
    return Frames(count, kept, origins, unit, top, rounding, lens), reading
