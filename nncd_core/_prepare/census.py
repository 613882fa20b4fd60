"""The pass that finds the centroids of all points, which must be known before any is placed."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from nncd_kernels import Array

from .._backend import backend_of
from .compressed import Unfolding
from .expansion import Expander, Expansion, Factored
from .frames import Frames, Sample
from .mixing import Mixer
from .source import Block, Source

# What the pass finds is kept for the next if it takes no more than one of these: a few bytes of an
# observation, beside the result's 34; or a total that no machine misses.
_KEPT_BYTES, _SMALL_TOTAL = 4, 2**26


class Fitted(NamedTuple):
    """A block of the caller's points."""

    points: Expansion | Factored
    observed: Array | bool  # (F, n) over all frames, or true of all

    @classmethod
    def at(cls, frames: Frames, expand: Expander, block: Block, start: int) -> Fitted:
        if isinstance(expand, Mixer) and (points := expand.directly(frames, block)):
            return cls(points, True)
        reading, weights = frames.read(block)
        return cls(expand(reading, start), True if weights is None else weights > 0)


class Census(NamedTuple):
    centroids: Array  # (F, 3, 1): of the usable points, in the solver's coordinates, on the host
    lost: tuple[int, ...]  # the other points
    kept: dict[int, Fitted]  # blocks on the source's backend, by the index of their first point


def most_kept(observations: int) -> int:
    """In bytes."""
    return max(_KEPT_BYTES * observations, _SMALL_TOTAL)


def _sums(points: Expansion | Factored) -> tuple[Array, np.ndarray]:
    """The (F, 3, 1) sum of the usable points, and the columns of the others."""
    if points.usable is None:
        return points.total(), np.empty(0, int)
    return points.total(), np.flatnonzero(~backend_of(points.usable).host(points.usable))


def _count(frames: Frames, expand: Expander, keeps: bool, block: Block, start: int) -> list[Any]:
    fitted = Fitted.at(frames, expand, block, start)
    total, lost = _sums(fitted.points)
    return [total, (start + lost).tolist(), [(start, fitted)] if keeps else []]


def take_census(source: Source, frames: Frames, sample: Sample, expand: Expander) -> Census:
    length, count = source.shape
    if isinstance(expand, Unfolding):  # its own pass has seen every point
        return Census(expand.centroids, expand.columns.lost, {})
    if sample.whole:
        (total, astray), kept = _sums(expand.at_sample), []
        lost = np.setdiff1d(np.arange(count), np.delete(sample.indices, astray)).tolist()
    else:
        most = most_kept(length * count)
        is_small = isinstance(expand, Mixer) and expand.point_bytes * count <= most
        counter = partial(_count, frames, expand, is_small and not source.is_lazy)
        total, lost, kept = source.total(source.be.send(counter))
    return Census(source.be.fetch(total) / max(count - len(lost), 1), tuple(lost), dict(kept))
