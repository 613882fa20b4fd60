"""The caller's arrays, visited one block of points at a time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, ClassVar, NamedTuple

import numpy as np

from nncd_kernels import Array

from .._backend import NUMPY, Backend, backend_of

MOST_KEYPOINTS = 160  # more points are dense tracks, which have no names
SAMPLE = 1024  # points that stand for dense tracks
SMALL_SAMPLE = SAMPLE // 4  # where nothing is to be learned from them
_MOST_ON_HOST = 2**20  # observations; a device would spend longer on launches and waits
_TRACK_BYTES = 16  # of an observation


class Block(NamedTuple):
    """Some of the caller's points."""

    tracks: Array  # (F, n, 2)
    mask: Array | None  # (F, n, 1 or 2)
    confidence: Array | None  # (F, n, 1)
    mended: Array | None = None  # (F, n, 1): given, but since hidden or moved as a mistake

    def each(self, function: Callable[[Array], Array]) -> Block:
        return Block(*(None if array is None else function(array) for array in self))


type Mender = Callable[[Block, np.ndarray], Block]  # given the indices of the block's points


@lru_cache(maxsize=4)
def _drawn(points: int, count: int) -> np.ndarray:
    return np.sort(np.random.default_rng(0).choice(points, count, replace=False))


def drawn(points: int, wanted: int, required: Sequence[int] = ()) -> np.ndarray:
    """A sorted sample of the indices of so many points, the same every time."""
    indices = _drawn(points, min(wanted, points))
    return np.union1d(indices, np.array(required, int)) if len(required) else indices.copy()


class Output(NamedTuple):
    """An (F, P) or (F, P, 3) array to assemble."""

    vector: bool
    dtype: Any


# Given a block, its first index, and its parts of the outputs, which it may fill and return.
type Filling = Callable[[Block, int, Sequence[Array]], Sequence[Array]]


@dataclass(frozen=True)
class Source:
    """Arrays in this process. `start` is their first point's index in the whole sequence."""

    arrays: Block
    be: Backend
    start: int = 0
    mender: Mender | None = None  # every block passes through it
    taken: tuple[np.ndarray, Block] | None = None  # points that need not be fetched again
    resident: Block | None = None  # a copy of the arrays on the device, for the passes over them

    is_lazy: ClassVar[bool] = False  # whether what it assembles is yet to be computed

    @property
    def shape(self) -> tuple[int, int]:
        return self.arrays.tracks.shape[:2]

    @property
    def held(self) -> int:
        """How many frames times points `assemble` keeps in memory."""
        return self.shape[0] * self.shape[1]

    def on_device(self, spare: float) -> Source:
        """With its arrays sent once for all passes, if they fit in so many `spare` bytes."""
        away = [a for a in self.arrays if isinstance(a, np.ndarray) and self.be is not NUMPY]
        if not away or sum(array.nbytes for array in away) > spare:
            return self
        return replace(self, resident=self.arrays.each(self.be.asarray))

    def for_sample(self, points: int) -> Source:
        """The source on the backend that studies so many of its points fastest."""
        few = self.shape[0] * min(points, self.shape[1]) <= _MOST_ON_HOST
        return replace(self, be=NUMPY, resident=None) if few else self

    @property
    def _slices(self) -> list[slice]:
        """The blocks of points, the same in every pass."""
        least = max(1, min(64, 2**19 // self.shape[0]))  # narrow blocks are slow, unless very long
        return self.be.slices(
            self.shape[1], _TRACK_BYTES * self.shape[0], least, self.be.pass_bytes
        )

    def _block(self, points: slice) -> Block:
        arrays = self.resident or self.arrays
        block = arrays.each(lambda array: self.be.asarray(array[:, points, :]))
        return self._mended(block, np.arange(points.start, points.stop))

    def _mended(self, block: Block, indices: np.ndarray) -> Block:
        return self.mender(block, self.start + indices) if self.mender else block

    def take(self, indices: np.ndarray) -> Block:
        """The points at these sorted indices."""
        if self.taken and np.array_equal(self.taken[0], indices):
            return self._mended(self.taken[1].each(self.be.asarray), indices)
        return self._mended(self._fetch(indices), indices)

    def _fetch(self, indices: np.ndarray) -> Block:
        if len(indices) == self.shape[1]:
            return self.arrays.each(self.be.asarray)
        return self.arrays.each(lambda a: self.be.asarray(backend_of(a).take(a, indices, 1)))

    def total(self, function: Callable[[Block, int], Sequence[Any]]) -> list[Any]:
        """The sums over blocks of `function(block, index of its first point)`."""
        return self.be.sum(lambda s: function(self._block(s), self.start + s.start), self._slices)

    def assemble(self, function: Filling, outputs: Sequence[Output]) -> list[Array]:
        """`function`'s results for every block, side by side."""
        be = self.be
        arrays = [
            be.xp.empty(self.shape + (3,) * vector, dtype=dtype, device=be.device)
            for vector, dtype in outputs
        ]

        def write(points: slice) -> None:
            room = [array[:, points, ...] for array in arrays]
            parts = function(self._block(points), self.start + points.start, room)
            for array, part, place in zip(arrays, parts, room, strict=True):
                if isinstance(part, bool):
                    array[:, points, ...] = part
                elif part is not place:
                    array[:, points, ...] = be.xp.astype(part, array.dtype, copy=False)

        be.map(write, self._slices)
        return arrays

    def deliver(self, array: Array) -> Array:
        """A result, in the library that the tracks came in."""
        return backend_of(self.arrays.tracks).asarray(array)
