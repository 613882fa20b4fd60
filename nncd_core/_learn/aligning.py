"""Bringing shapes from many clips to one set of axes and one mirror, on the host."""

import numpy as np

from .._refine.procrustes import aligned_afresh
from .._refine.state import State
from .skeleton import clip_means

_MIRRORINGS = 10  # at most; each makes the mean shape clearer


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
