"""Reading one clip, for a model to solve or to be learned from."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from nncd_kernels import Array

from .._backend import backend_of
from .._errors import DegenerateInputError, InputError
from .._linalg import centred
from .._prepare.frames import Frames, Reading, centres, locate, read
from .._prepare.noise import temporal_noise
from .._prepare.source import Source
from .following import LEAST_SEEN

MOST_POINTS = 160  # a frame's cost grows with the cube of their number
MOST_NOISE = 0.1  # as a share of the radius; larger differences in time are motion
_ROUNDING = 1e-6  # points that lie closer than this share of their coordinates are one point


def check_points(count: int) -> None:
    if count > MOST_POINTS:
        raise InputError(
            f"a model holds at most {MOST_POINTS} points, and there are {count}; "
            "choose those that matter, or solve dense tracks without a model"
        )


@contextmanager
def about(subject: str) -> Iterator[None]:
    """Put the clip's name on every error about it."""
    try:
        yield
    except InputError as error:
        raise type(error)(str(error) if subject in str(error) else f"{subject}: {error}") from error


def weights_of(reading: Reading) -> Array:
    xp = backend_of(reading.values).xp
    return xp.ones_like(reading.values[:, 0, :]) if reading.weights is None else reading.weights


def shows_subject(reading: Reading) -> Array:
    """(F,) booleans: the frames with enough points, which are apart."""
    xp, (origins, extents) = backend_of(reading.values).xp, centres(reading)
    apart = extents > _ROUNDING * xp.max(xp.abs(origins), axis=(1, 2))
    return apart & (xp.count_nonzero(weights_of(reading), axis=1) >= LEAST_SEEN)


def radius_of(reading: Reading) -> float:
    """The RMS distance of the seen points from their frames' origins."""
    xp = backend_of(reading.values).xp
    return math.sqrt(float(xp.sum(reading.values**2) / xp.sum(xp.sign(weights_of(reading)))))


class Clip(NamedTuple):
    frames: Frames
    reading: Reading  # of the kept frames, in the solver's coordinates

    @classmethod
    def of(cls, source: Source, intrinsics: np.ndarray | None, image_size: Any) -> Clip:
        xp, count = source.be.xp, source.shape[1]
        check_points(count)
        reading = read(source.take(np.arange(count)))
        kept = xp.nonzero(shows_subject(reading))[0]
        if not kept.shape[0]:
            raise DegenerateInputError(f"no frame shows {LEAST_SEEN} points that are apart")
        return cls(*locate(source, reading.take(kept, 0), kept, intrinsics, image_size))

    def noise(self) -> float:
        """An upper bound on a coordinate's variance; infinite if the frames are too few to tell."""
        xp, (values, weights) = backend_of(self.reading.values).xp, self.reading
        if weights is None:
            return temporal_noise(centred(values), None)
        # The origins jump as points come and go, and the subject's own path is smooth.
        placed = self.frames.origins / self.frames.unit + values
        return temporal_noise(placed - xp.mean(placed), weights > 0)
