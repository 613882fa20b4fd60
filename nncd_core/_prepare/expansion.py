"""What the two kinds of scene share: the pass over all points, and the way back to them."""

from functools import partial
from typing import NamedTuple, Protocol

import numpy as np

from nncd_kernels import Array, Mixtures
from nncd_kernels.definitions import mixed

from .._backend import backend_of
from .._errors import DegenerateInputError
from .cleaning import Cleaned, Guard
from .filler import Filler
from .frames import Frames, Reading
from .source import Block, Source

_ROUNDING = 2e-7  # the least third singular value that a Gram matrix resolves, as a share
_FILLING = 1e-5  # and that filling in gaps does


class Expansion(NamedTuple):
    """A fit at some points, over the kept frames and in the solver's coordinates."""

    points: Array  # (F, 3, n): images, and depths along the optical axis
    depth_variances: Array | None = None  # (F, n)
    outliers: Array | None = None  # (F, n)
    usable: Array | None = None  # (n,); None if all are


class Factored(NamedTuple):
    """An `Expansion` that is yet to be multiplied out."""

    mixtures: Mixtures
    outliers: Array | None = None
    usable: Array | None = None

    def expanded(self) -> Expansion:
        return Expansion(*mixed(self.mixtures), self.outliers, self.usable)


class Expander(Protocol):
    @property
    def at_sample(self) -> Expansion: ...

    @property
    def centroids(self) -> Array:
        """(F, 3, 1): the mean of `points` over all usable points."""

    def __call__(self, reading: Reading, start: int) -> Expansion | Factored:
        """At a block of points, given the index of its first."""


def check_depth(spectrum: Array, rounding: float, filled: bool) -> None:
    """Tracks of rank two hold no depth."""
    least = max(_FILLING if filled else _ROUNDING, 4 * rounding)
    if spectrum.shape[0] < 3 or float(spectrum[2]) <= least * float(spectrum[0]):
        raise DegenerateInputError(
            "the tracks hold no depth: every frame is a linear map of one flat image, as for "
            "a rigid object that only slides or rolls in the image, or a planar rigid scene"
        )


class Sums(NamedTuple):
    """Over the usable points, whose tracks are columns of length 2F."""

    points: int
    total: Array
    gram: Array | float
    gaps: int  # blocks that have any
    filled: int  # blocks that have needed a filler
    lost: tuple[int, ...]  # the other points


def _sums(
    frames: Frames, cleaner: Filler | Guard | None, with_gram: bool, block: Block, start: int
) -> Sums:
    if isinstance(cleaner, Guard) and not with_gram:
        own = frames.projected(block, cleaner.basis.T)
        if own and cleaner.clears(own.products, own.energies):
            return Sums(block.tracks.shape[1], own.total, 0.0, 0, 0, ())
    be, reading, lost = backend_of(block.tracks), frames.read(block)[0], []
    xp, (values, outliers) = be.xp, cleaner.fill(*reading) if cleaner else (reading.values, None)
    matrix = xp.reshape(values, (-1, values.shape[2]))
    gaps = reading.weights is not None and not bool(xp.all(reading.weights > 0))
    if gaps:
        usable = reading.usable
        if lost := (start + np.flatnonzero(~be.host(usable))).tolist():
            matrix = matrix * xp.astype(usable, xp.float64)
    total, gram = matrix @ (be.zeros(matrix.shape[1]) + 1), matrix @ matrix.T if with_gram else 0.0
    return Sums(
        matrix.shape[1] - len(lost), total, gram, int(gaps), int(outliers is not None), (*lost,)
    )


def sum_points(source: Source, frames: Frames, cleaned: Cleaned, with_gram: bool) -> Sums:
    """They are on the backend of the `frames`."""
    sums_of = source.be.send(partial(_sums, frames, cleaned.filler or cleaned.guard, with_gram))
    sums = source.be.fetch(source.total(sums_of))
    return backend_of(frames.origins).send(Sums(*sums))
