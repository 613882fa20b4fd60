"""Aligning shapes that have no rotations yet, on the host."""

import numpy as np

from nncd_kernels import Array

from .._backend import backend_of
from .._camera import Camera
from .._linalg import centred
from .state import State

_SWEEPS = 4  # the mean shape hardly moves after these


def nearest_rotations(overlaps: np.ndarray) -> np.ndarray:
    left, _, right = np.linalg.svd(overlaps)
    left[..., 2] *= np.linalg.det(left @ right)[:, None]
    return left @ right


def aligned_afresh(points: Array, camera: Camera, mean: np.ndarray | None = None) -> State:
    """(F, 3, P) points with no rotations yet, aligned from this shape or from the first."""
    be = backend_of(points)
    shapes = centred(be.host(points))
    sizes = np.linalg.norm(shapes, axis=(1, 2))
    mean = shapes[0] if mean is None else mean
    for _ in range(_SWEEPS):
        rotations = nearest_rotations(shapes @ mean.T)
        mean = np.mean(rotations.mT @ shapes / sizes[:, None, None], axis=0)
    state = State(points, be.asarray(rotations), be.asarray(sizes), camera)
    return state.aligned(be.asarray(mean / np.linalg.norm(mean)))
