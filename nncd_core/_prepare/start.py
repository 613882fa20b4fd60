"""`solve(start=)`: an earlier result, or any 3D points, as depths for a scene."""

from typing import Any

import numpy as np

from nncd_kernels import Array

from .. import _checks as checks
from .._backend import NUMPY, backend_of, to_host
from .._errors import InputError
from .._linalg import centred, with_third_row
from .._result import Reconstruction
from .compressed import Compressed
from .frames import Frames
from .landmarks import Landmarks

_LEAST_POINTS = 4  # that fix a frame's camera
_RIDGE = 1e-9  # lets a flat start have a camera


def _as_found(result: Reconstruction) -> Array:
    """Its points with their depths as they were before any holding back."""
    gains = [1.0, 1.0, 1 / result.diagnostics.depth_scale]
    return result.points * backend_of(result.rotations).asarray(gains, result.rotations.dtype)


def checked_start(start: Any, shape: tuple[int, int]) -> Array | None:
    """(F, P, 3) points, or (1, P, 3) for one shape in every frame."""
    if start is None:
        return None
    points = checks.as_array(
        "start", _as_found(start) if isinstance(start, Reconstruction) else start
    )
    if tuple(points.shape) not in ((*shape, 3), (shape[1], 3)):
        raise InputError(
            f"start must be a result for these tracks, or points of shape {(*shape, 3)} or "
            f"{(shape[1], 3)}, not {tuple(points.shape)}"
        )
    return points if points.ndim == 3 else points[None, ...]


def _at_landmarks(start: Array, frames: Frames, landmarks: Landmarks) -> np.ndarray:
    """(F, 3, L), NaN where unknown. A frame that has too few points takes the nearest one's."""
    start = start if checks.is_lazy(start) else to_host(start)
    points = np.asarray(start[:, landmarks.indices], float)
    if np.isinf(points).any():
        raise InputError("start holds infinite values; mark unknown points with NaN")
    known = np.isfinite(points).all(axis=2)
    usable = np.flatnonzero(known.sum(axis=1) >= _LEAST_POINTS)
    if not len(usable):
        raise InputError(
            f"start has no frame that gives {_LEAST_POINTS} of the {known.shape[1]} points that "
            "the solver works on; give it more points that are not NaN"
        )
    nearest = usable[np.rint(np.interp(frames.kept, usable, np.arange(len(usable)))).astype(int)]
    return np.where(known[..., None], points, np.nan)[nearest].mT


def start_depths(
    start: Array | None, frames: Frames, landmarks: Landmarks | Compressed
) -> np.ndarray | None:
    """(F, L): each frame's start is turned and scaled onto its tracks, and never mirrored."""
    if start is None or not isinstance(landmarks, Landmarks):
        return None
    shapes, scene = _at_landmarks(start, frames, landmarks), landmarks.scene
    shapes = np.nan_to_num(shapes - np.nanmean(shapes, axis=2, keepdims=True))
    if not np.all(sizes := np.abs(shapes).max(axis=(1, 2), keepdims=True)):
        raise InputError("start has a frame whose points all lie in one place")
    shapes, images = shapes / sizes, scene.camera.face(scene.tracks)
    linear = np.linalg.solve(shapes @ shapes.mT + _RIDGE * np.eye(3), shapes @ images.mT).mT
    turned = with_third_row(NUMPY.kernels.project_rows(linear)) @ shapes
    scales = np.sum(turned[:, :2] * images, axis=(1, 2)) / np.sum(turned[:, :2] ** 2, axis=(1, 2))
    return centred(scales[:, None] * turned[:, 2])
