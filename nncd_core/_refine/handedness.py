"""Finding frames that came out as the mirror image of the rest.

One frame cannot tell a shape from its mirror image, and a run of frames in an unusual pose can
settle on the wrong one together. Each frame is therefore compared with one of a like pose, along
a tree that joins them all.
"""

from dataclasses import replace

import numpy as np

from .._backend import NUMPY, backend_of
from .._graphs import spanning_tree
from .._linalg import centred
from .procrustes import nearest_rotations
from .state import State

_DECISIVE = 3.0  # how many times better the mirror image has to fit
_GROUP = 512  # unordered frames are joined within groups of this many
_MODES = 8  # enough to tell poses apart
_ROUNDING = 1e-6  # a flat shape is its own mirror image


def _tree(shapes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Frames in an order that has parents first, and each one's parent, which has a like pose."""
    frames = len(shapes)
    order, parents, rows = np.arange(frames), np.arange(frames), shapes.reshape(3 * frames, -1)
    leading = shapes @ np.linalg.eigh(rows.T @ rows)[1][:, -_MODES:]
    poses = (leading.mT @ leading).reshape(frames, -1)  # unchanged by any rotation or mirror
    for group in np.array_split(np.arange(frames), -(-frames // _GROUP)):
        gram = poses[group] @ poses[group].T
        reached, links = spanning_tree(gram.diagonal() + gram.diagonal()[:, None] - 2 * gram)
        order[group], parents[group] = group[reached], group[links]
    return order, parents


def same_handed(state: State, ordered: bool) -> State | None:
    """The state with its mirrored frames put right; None if there are none."""
    be, frames = backend_of(state.points), state.points.shape[0]
    shapes = centred(be.host(state.points))
    shapes /= np.sqrt(np.einsum("fap,fap->f", shapes, shapes))[:, None, None]
    order, parents = (
        (np.arange(frames), np.arange(-1, frames - 1).clip(0)) if ordered else _tree(shapes)
    )
    overlaps = np.concatenate(
        [shapes[part] @ shapes[parents[part]].mT for part in NUMPY.slices(frames, shapes[0].nbytes)]
    )
    opposed = np.linalg.det(overlaps) < 0
    spectra = np.linalg.svdvals(overlaps[opposed])
    mirrored_miss = 2 - 2 * spectra.sum(axis=1)
    plain_miss = mirrored_miss + 4 * spectra[:, 2]
    opposed[opposed.copy()] = plain_miss > _DECISIVE * mirrored_miss + _ROUNDING
    if not opposed.any():
        return None
    wrong = np.zeros(frames, bool)
    for frame in order:
        wrong[frame] = wrong[parents[frame]] ^ opposed[frame]
    wrong ^= 2 * wrong.sum() > frames
    signs, rotations = np.ones((frames, 3, 1)), np.array(be.host(state.rotations))
    signs[wrong, 2] = -1
    mean = (rotations.mT @ shapes)[~wrong].mean(axis=0)
    rotations[wrong] = nearest_rotations((signs * shapes)[wrong] @ mean.T)
    moved = state.with_depths(state.points[:, 2:, :] * be.asarray(signs[:, 2:]))
    return replace(moved, rotations=be.asarray(rotations))
