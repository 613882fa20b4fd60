"""Choosing the few columns that stand for the tracks in each method."""

from typing import Any

from .. import _checks as checks
from .._refine.windows import batches
from .._scene import Edges
from .census import most_kept
from .compressed import Compressed
from .frames import Frames, Sample, survey
from .landmarks import MOST_JOINED, MOST_LANDMARKS, Landmarks, affordable
from .source import SAMPLE, SMALL_SAMPLE, Source

_LEAST_COMPRESSED = 140  # points; with fewer, compression saves the published methods nothing
# Bytes for each frame: of a point in the result, in either precision; of a column of the scene;
# of a sampled point; and of a column's springs, beside its share of the frame's float64 system.
_SINGLE_BYTES, _DOUBLE_BYTES, _COLUMN_BYTES, _SAMPLED_BYTES, _SPRING_BYTES = 18, 34, 260, 100, 2000
_BLOCK_COPIES = 12  # of a block of tracks, while its gaps are filled


def needed_bytes(source: Source, method: str, dtype: Any, held: int = 0) -> int:
    """About the most that a solve holds at once, as measured with tracks that have gaps.

    `held` points must be landmarks, for edges or a model.
    """
    (frames, points), be = source.shape, source.be
    width = min(points, MOST_LANDMARKS if method == "auto" else max(2 * frames, _LEAST_COMPRESSED))
    width = max(width, min(held, MOST_JOINED))
    result = (_SINGLE_BYTES if dtype == be.xp.float32 else _DOUBLE_BYTES) * source.held
    work = frames * (_COLUMN_BYTES * width + _SAMPLED_BYTES * min(points, SAMPLE))
    blocks = _BLOCK_COPIES * min(be.pass_bytes, 16 * frames * points)
    if method != "auto":
        return result + work + blocks
    if points > SAMPLE and not source.is_lazy:
        result += min(most_kept(source.held), result)
    first, *_, last = batches(be, frames, 3 * width)[0]
    return result + work + max(blocks, (last - first) * width * (72 * width + _SPRING_BYTES))


def check_memory(source: Source, method: str, dtype: Any, held: int) -> float:
    """The bytes that would be left over."""
    what = "solving {} frames of {} points".format(*source.shape)
    return checks.check_memory(source.be, needed_bytes(source, method, dtype, held), what)


def for_published(
    source: Source, image_size: Any, seed: int
) -> tuple[Frames, Sample, Landmarks | Compressed]:
    """They compress only where that loses nothing and saves something."""
    length, points = source.shape
    whole = points <= max(2 * length, _LEAST_COMPRESSED)
    # They learn from the sample only if there are gaps to fill.
    frames, sample = survey(source, points if whole else SMALL_SAMPLE, None, image_size)
    if not whole and (sample.reading.weights is not None or frames.lost or points <= SAMPLE):
        frames, sample = survey(source, SAMPLE, None, image_size)
    if whole or (points <= SAMPLE and sample.reading.weights is not None):
        return frames, sample, Landmarks.build(source, frames, sample, (), seed, all_points=True)
    return frames, sample, Compressed.build(source, frames, sample, seed)


def for_auto(
    source: Source, intrinsics: Any, image_size: Any, edges: Edges, seed: int
) -> tuple[Frames, Sample, Landmarks | Compressed]:
    edges = affordable(edges)
    joined = [end for edge in edges for end in edge]
    frames, sample = survey(source, SAMPLE, intrinsics, image_size, joined)
    return frames, sample, Landmarks.build(source, frames, sample, edges, seed)
