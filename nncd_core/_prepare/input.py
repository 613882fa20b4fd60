"""Checking the arguments of `solve`, and bringing them to one layout."""

from typing import Any

import numpy as np

from nncd_kernels import Array

from .. import _checks as checks
from .._backend import Backend, backend_of
from .._errors import DegenerateInputError, InputError
from .._tracks import Tracks
from .source import Block, Source

MIN_POINTS, MIN_FRAMES = 5, 3


def _by_point(matrix: Array, frames: int) -> Array:
    """A (cF, P) matrix as an (F, P, c) view."""
    shape = (frames, matrix.shape[0] // frames, matrix.shape[1])
    if checks.is_lazy(matrix):
        return matrix.reshape(shape).transpose(0, 2, 1)
    return backend_of(matrix).xp.reshape(matrix, shape).mT


def open_source(
    tracks: Array, mask: Any, confidence: Any, be: Backend, least_frames: int = MIN_FRAMES
) -> Source:
    """The arrays as (F, P, c), with their shapes checked. No value is read yet."""
    given = tuple(tracks.shape)
    if tracks.ndim == 2 and given[0] % 2:
        raise InputError(f"W has {given[0]} rows, an odd number: it needs an x and a y row a frame")
    if tracks.ndim != 2 and (tracks.ndim != 3 or given[2] != 2):
        raise InputError(f"W must have shape (2F, P) or (F, P, 2), not {given}")
    if any(size != size for size in given):
        raise InputError("W has chunks of unknown size: call its compute_chunk_sizes() first")
    frames, points = given[0] // (2 if tracks.ndim == 2 else 1), given[1]
    if frames < least_frames or points < MIN_POINTS:
        raise DegenerateInputError(
            f"too few frames or points: W has {frames} frames of {points} points, and depth needs "
            f"at least {least_frames} frames of {MIN_POINTS} points"
        )
    if mask is not None:
        mask = checks.as_mask(mask)
        shapes = [(frames, points), (2 * frames, points), (frames, points, 2)]
        if tuple(mask.shape) not in shapes:
            raise InputError(f"mask must have shape {shapes[0]} or {shapes[1]}, not {mask.shape}")
    if confidence is not None:
        confidence = checks.shaped("confidence", confidence, (frames, points))
    arrays = Block(tracks, mask, confidence).each(
        lambda a: a if a.ndim == 3 else _by_point(a, frames)
    )
    if any(map(checks.is_lazy, arrays)):
        from .dask import DaskSource

        return DaskSource.open(arrays, be)
    return Source(arrays, be)


def check_labels(file: Tracks, frames: int, points: int) -> None:
    """What a `Tracks` says of its frames and points must fit them."""
    shapes = {"names": (points,), "frames": (frames,), "colours": (points, 3), "image_size": (2,)}
    for name, shape in shapes.items():
        if (given := getattr(file, name)) is not None and np.shape(given) != shape:
            wanted = "be a width and a height" if name == "image_size" else f"have shape {shape}"
            held = repr(given) if name == "image_size" else np.shape(given)
            raise InputError(f"the tracks' {name} must {wanted}, not {held}")
    if file.frames is not None:
        checks.as_array("the tracks' frames", file.frames)


def check_rank(rank: int | None, frames: int, points: int) -> None:
    if rank is not None:
        checks.check_integer("rank", rank, 1)
        if rank > (most := min(2 * frames, points - 1) // 3):
            raise InputError(
                f"rank {rank} is impossible for {frames} frames of {points} points: "
                f"3K must be below P and at most 2F, so K is at most {most}"
            )


def known_rotations(rotations: Any, frames: int) -> np.ndarray | None:
    if rotations is None:
        return None
    rotations = np.array(checks.host_array("rotations", rotations), dtype=float)
    if rotations.shape not in [(frames, 2, 3), (2 * frames, 3)]:
        raise InputError(
            f"rotations must have shape {(frames, 2, 3)} or {(2 * frames, 3)}, "
            f"not {rotations.shape}"
        )
    rotations = rotations.reshape(frames, 2, 3)
    bounded = np.clip(np.nan_to_num(rotations), -2, 2)
    wrong = np.abs(bounded @ bounded.mT - np.eye(2)).max(axis=(1, 2)) > 1e-2
    wrong &= ~np.isnan(rotations).all(axis=(1, 2))  # unknown, which an unsolved frame may be
    if wrong.any():
        raise InputError(
            f"rotations must have orthonormal rows, and frame {wrong.argmax()}'s are not"
        )
    return rotations


def camera_matrix(intrinsics: Any) -> np.ndarray | None:
    if intrinsics is None:
        return None
    matrix = np.array(checks.host_array("intrinsics", intrinsics), dtype=float)
    if (
        matrix.shape != (3, 3)
        or not np.isfinite(matrix).all()
        or np.tril(matrix, -1).any()
        or (np.diag(matrix) <= 0).any()
    ):
        raise InputError(
            "intrinsics must be [[fx, s, cx], [0, fy, cy], [0, 0, 1]] with positive focal lengths, "
            f"not {matrix.tolist()}"
        )
    return matrix / matrix[2, 2]


def skeleton(edges: Any, points: int) -> tuple[tuple[int, int], ...]:
    if edges is None or not (pairs := checks.host_array("edges", edges)).size:
        return ()
    if pairs.dtype.kind not in "iu" or pairs.ndim != 2 or pairs.shape[1] != 2:
        raise InputError("edges must be pairs of point indices")
    for i, j in pairs.tolist():
        if i == j or not (0 <= i < points and 0 <= j < points):
            raise InputError(f"edge ({i}, {j}) must join two different points of 0 to {points - 1}")
    return tuple(dict.fromkeys((min(pair), max(pair)) for pair in pairs.tolist()))
