"""True 3D examples: checking them, and filling in what is unknown of them."""

from typing import Any

import numpy as np

from .. import _checks as checks
from .._backend import NUMPY, to_host
from .._errors import DegenerateInputError, InputError
from .._prepare.input import MIN_POINTS
from .._refine.coarse import orthographic
from .._refine.procrustes import aligned_afresh, nearest_rotations
from .._refine.state import State
from .._result import Reconstruction
from .clips import about, check_points
from .excerpts import Excerpt, Pooled, priorities
from .following import LEAST_SEEN

_SWEEPS = 12  # of expectation-maximisation over the unknown points
_FLOORS = (1e-2, 1e-4)  # the first and last least variance of a shape, summed over its points


def pose_excerpt(seed: int, numbered: tuple[int, Any]) -> Excerpt:
    """That of one (F, P, 3) recording, or of a result with named `points`, scaled to unit size."""
    index, given = numbered
    label, names = f"poses[{index}]", getattr(given, "names", None)
    points = np.array(to_host(checks.as_array(label, getattr(given, "points", given))), float)
    with about(label):
        if points.ndim != 3 or points.shape[2] != 3 or points.shape[1] < MIN_POINTS:
            raise InputError(
                f"the shape must be (F, P, 3), with at least {MIN_POINTS} points, "
                f"not {points.shape}"
            )
        check_points(points.shape[1])
        if np.isinf(points).any():
            raise InputError("it holds infinite values; mark unknown points with NaN")
        points = np.ma.masked_where(
            np.isnan(points).any(axis=2, keepdims=True).repeat(3, 2), points
        )
        known = ~np.ma.getmaskarray(points)[..., 0]
        values = (points - points.mean(axis=1, keepdims=True)).filled(0).mT
        kept = np.flatnonzero((known.sum(axis=1) >= LEAST_SEEN) & values.any(axis=(1, 2)))
        if not len(kept):
            raise DegenerateInputError(f"no frame has {LEAST_SEEN} known points that are apart")
    values, known = values[kept], known[kept]
    values /= np.sqrt(np.sum(values**2) / known.mean() / len(kept))
    order, offsets = priorities(len(kept), index, seed), np.zeros((len(kept), 2, 1))
    own = Excerpt(label, index, order, kept, values, 1.0 * known, offsets, names and tuple(names))
    return own._replace(
        is_handed=not isinstance(given, Reconstruction) or given.intrinsics is not None
    )


def _filled(
    points: np.ndarray, known: np.ndarray, own: np.ndarray, fallback: np.ndarray
) -> np.ndarray:
    """Unknown points from a Gaussian of the aligned shapes, which is learned as they are filled."""
    (frames, _, count), weights = points.shape, known[:, None, :]
    mean, doubt, hidden = fallback, np.zeros((3 * count,) * 2), np.tile(~known, 3)[own]
    for sweep, floor in enumerate(np.geomspace(*_FLOORS, _SWEEPS)):
        # Each frame is laid on the mean by its known points alone.
        middle = np.sum(weights * mean, axis=2, keepdims=True) / weights.sum(axis=2, keepdims=True)
        rotations = nearest_rotations(points @ (weights * (mean - middle)).mT)
        sizes = np.linalg.norm(points, axis=(1, 2))
        sizes /= np.linalg.matrix_norm(weights * (mean - middle))
        laid = rotations.mT @ points / sizes[:, None, None] + middle
        if not sweep:
            mean = np.sum(weights * laid, axis=0) / known.sum(axis=0)
            shapes = np.where(weights, laid, mean)
        shapes = np.where(weights, laid, shapes)
        mean = shapes.mean(axis=0)
        rows = (shapes - mean).reshape(frames, -1)
        covariance = (rows.T @ rows + doubt) / frames
        precision, doubt = np.linalg.inv(covariance + floor / count * np.eye(3 * count)), 0 * doubt
        for part in NUMPY.slices(len(own), precision.nbytes):
            gaps = hidden[part, :, None] & hidden[part, None, :]
            inverses = (
                gaps
                * NUMPY.kernels.invert_positive(np.where(gaps, precision, np.eye(3 * count)))[0]
            )
            rows[own[part]] -= (inverses @ (rows[own[part]] @ precision)[..., None])[..., 0]
            doubt += inverses.sum(axis=0)
        shapes = mean + rows.reshape(shapes.shape)
    return sizes[:, None, None] * rotations @ (shapes - middle)


def completed(pooled: Pooled) -> State:
    """The poses, whole and aligned, on the host."""
    points, known = pooled.values, pooled.weights > 0
    if len(gappy := np.flatnonzero(~known.all(axis=1))):
        fullest = points[known.sum(axis=1).argmax()]
        points = _filled(points, known, gappy, fullest / np.linalg.norm(fullest))
    return aligned_afresh(points, orthographic(points[:, :2]).camera)
