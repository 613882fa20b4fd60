"""Bringing shapes from many clips to one set of axes and one mirror, on the host."""

from dataclasses import replace

import numpy as np

from nncd_kernels import Array

from .._backend import NUMPY, Backend, backend_of
from .._camera import Camera
from .._linalg import centred
from .._refine.state import State
from .skeleton import clip_means

_SWEEPS = 4  # of Procrustes analysis
_MIRRORINGS = 10  # at most; each makes the mean shape clearer


def moved(state: State, be: Backend = NUMPY) -> State:
    """The state on another backend."""
    camera = state.camera
    camera = replace(camera, offsets=be.asarray(camera.offsets), zoom=be.asarray(camera.zoom))
    points, rotations, sizes = map(be.asarray, (state.points, state.rotations, state.sizes))
    return State(points, rotations, sizes, camera)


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


def same_handed(state: State, clips: np.ndarray) -> State:
    """With each clip as the mirror image that is more like the mean shape."""
    for _ in range(_MIRRORINGS):
        overlaps = state.shapes @ state.mean.T
        gains = np.linalg.svdvals(overlaps)[:, 2] * np.sign(np.linalg.det(overlaps))
        wrong = clip_means(gains, clips) < 0
        if not wrong.any():
            break
        points = state.points.copy()
        points[wrong, 2] *= -1
        state = aligned_afresh(points, state.camera, state.mean)
    return state
