"""Errors against a known truth. Points are (F, P, 3); those that are NaN are left out."""

from typing import Any

import numpy as np

from ._checks import host_array
from ._errors import InputError
from ._prepare.input import camera_matrix

__all__ = ["camera_error", "e3d", "flat_error", "reprojection_error", "rotation_error"]


def _floats(**arrays: Any) -> list[np.ndarray]:
    return [np.asarray(host_array(name, values), dtype=float) for name, values in arrays.items()]


def _centred_pair(estimate: Any, truth: Any) -> list[np.ndarray]:
    pair = _floats(estimate=estimate, truth=truth)
    if pair[0].shape != pair[1].shape or pair[0].ndim != 3 or pair[0].shape[2] != 3:
        raise InputError(f"expected two (F, P, 3) arrays, not {pair[0].shape} and {pair[1].shape}")
    known = np.isfinite(pair[0] + pair[1]).all(axis=2, keepdims=True)
    counts = known.sum(axis=1, keepdims=True)
    given = np.ma.masked_array(pair[1], ~known.repeat(3, axis=2))
    frames = given.ptp(axis=1).filled(0).any(axis=1)  # some files mark a missing frame with zeros
    if not frames.any():
        raise InputError("no frame has two points that are known on both sides, and apart in truth")
    known, pair = known[frames], [np.where(known, points, 0)[frames] for points in pair]
    return [
        known * (points - points.sum(axis=1, keepdims=True) / counts[frames]) for points in pair
    ]


def _relative(estimate: np.ndarray, truth: np.ndarray) -> float:
    return float(np.mean(np.linalg.matrix_norm(estimate - truth) / np.linalg.matrix_norm(truth)))


def e3d(estimate: Any, truth: Any) -> float:
    """The published error: mean ‖S_f − T_f‖ / ‖T_f‖, each frame turned, mirrored and scaled."""
    estimate, truth = _centred_pair(estimate, truth)
    left, spectrum, right = np.linalg.svd(estimate.mT @ truth)
    scales = spectrum.sum(axis=1) / np.maximum(np.linalg.matrix_norm(estimate) ** 2, 1e-300)
    return _relative(scales[:, None, None] * estimate @ (left @ right), truth)


def camera_error(estimate: Any, truth: Any, *, perspective: bool = False) -> float:
    """The same mean in the camera frame, so that a frame that flips or turns alone counts.

    The whole sequence may be mirrored in depth or, under `perspective`, scaled.
    """
    estimate, truth = _centred_pair(estimate, truth)
    if perspective:
        return _relative(estimate * (np.linalg.norm(truth) / np.linalg.norm(estimate)), truth)
    return min(_relative(estimate, truth), _relative(estimate * [1, 1, -1], truth))


def flat_error(truth: Any) -> float:
    """`e3d` of setting every camera-frame depth to zero: what a solver has to beat."""
    flat = np.array(_floats(truth=truth)[0], ndmin=1)
    flat[..., 2:] *= 0
    return e3d(flat, truth)


def rotation_error(estimate: Any, truth: Any) -> float:
    """Mean ‖R_f − T_f‖ of (F, 2, 3) or (2F, 3) cameras, after one orthogonal alignment."""
    pair = _floats(estimate=estimate, truth=truth)
    if pair[0].size != pair[1].size or any(a.shape[-1:] != (3,) or a.size % 6 for a in pair):
        raise InputError(f"expected two (F, 2, 3) arrays, not {pair[0].shape} and {pair[1].shape}")
    estimate, truth = (cameras.reshape(-1, 2, 3) for cameras in pair)
    known = np.isfinite(estimate + truth).all(axis=(1, 2))
    if not known.any():
        raise InputError("no frame has a camera that is known on both sides")
    left, _, right = np.linalg.svd((estimate.mT @ truth)[known].sum(axis=0))
    return float(np.linalg.matrix_norm((estimate @ (left @ right) - truth)[known]).mean())


def reprojection_error(points: Any, tracks: Any, intrinsics: Any = None) -> float:
    """The RMS distance from the image of (F, P, 3) camera-frame points to (F, P, 2) tracks."""
    points, tracks = _floats(points=points, tracks=tracks)
    if points.ndim != 3 or points.shape[2] != 3 or tracks.shape != (*points.shape[:2], 2):
        raise InputError(f"expected (F, P, 3) and (F, P, 2), not {points.shape} and {tracks.shape}")
    if (intrinsics := camera_matrix(intrinsics)) is not None:
        points = points @ intrinsics.T
        points = points / points[..., 2:]
    return float(np.sqrt(np.nanmean(np.sum((points[..., :2] - tracks) ** 2, axis=2))))
