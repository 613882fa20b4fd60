"""Choosing the few columns that stand for the tracks in each method."""

from typing import Any

from .. import _checks as checks
from .._scene import Edges
from .compressed import Compressed
from .frames import Frames, Sample, survey
from .landmarks import Landmarks, affordable
from .source import Source

_LEAST_COMPRESSED = 140  # points; with fewer, compression saves the published methods nothing
_SAMPLE = 1024  # points that stand for dense tracks


def check_memory(source: Source, method: str, dtype: Any) -> None:
    frames, points = source.shape
    width = min(points, 140 if method == "auto" else max(2 * frames, _LEAST_COMPRESSED))
    result = (18 if dtype == source.be.xp.float32 else 34) * source.held
    work = frames * (260 * width + 100 * min(points, _SAMPLE))
    checks.check_memory(source.be, result + work, f"solving {frames} frames of {points} points")


def for_published(source: Source, seed: int) -> tuple[Frames, Sample, Landmarks | Compressed]:
    """They compress only where that loses nothing and saves something."""
    length, points = source.shape
    whole = points <= max(2 * length, _LEAST_COMPRESSED)
    # They learn from the sample only if there are gaps to fill.
    frames, sample = survey(source, points if whole else _SAMPLE // 4)
    if not whole and (sample.reading.weights is not None or frames.lost or points <= _SAMPLE):
        frames, sample = survey(source, _SAMPLE)
    if whole or (points <= _SAMPLE and sample.reading.weights is not None):
        return frames, sample, Landmarks.build(source, frames, sample, (), seed, all_points=True)
    return frames, sample, Compressed.build(source, frames, sample, seed)


def for_auto(
    source: Source, intrinsics: Any, image_size: Any, edges: Edges, seed: int
) -> tuple[Frames, Sample, Landmarks | Compressed]:
    edges = affordable(edges)
    joined = [end for edge in edges for end in edge]
    frames, sample = survey(source, _SAMPLE, intrinsics, image_size, joined)
    return frames, sample, Landmarks.build(source, frames, sample, edges, seed)
