"""Finding frames that came out as the mirror image of the rest.

One frame cannot tell a shape from its mirror image, and a run of frames in an unusual pose can
settle on the wrong one together. Each frame is therefore compared with one of a like pose, along
a tree that joins them all.
"""

import numpy as np

from .._backend import NUMPY, backend_of
from .._linalg import centred
from .estimate import Estimate

_DECISIVE = 3.0  # how much better the mirror image has to fit
_GROUP = 1024  # unordered frames are joined within groups of this many


def _tree(shapes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Frames in the order that Prim's algorithm reaches them, and each one's parent."""
    frames = len(shapes)
    order, parents = [], np.arange(frames)
    rows = shapes.reshape(3 * frames, -1)
    leading = shapes @ np.linalg.eigh(rows.T @ rows)[1][:, -8:]
    poses = (leading.mT @ leading).reshape(frames, -1)  # unchanged by any turn or mirror
    for group in np.array_split(np.arange(frames), -(-frames // _GROUP)):
        gram = poses[group] @ poses[group].T
        distances = gram.diagonal() + gram.diagonal()[:, None] - 2 * gram
        nearest, links, reached = np.full(len(group), np.inf), np.zeros(len(group), int), 0
        for _ in group:
            order.append(group[reached])
            distances[:, reached] = nearest[reached] = np.inf
            links[distances[reached] < nearest] = reached
            reached = int(np.minimum(nearest, distances[reached], out=nearest).argmin())
        parents[group] = group[links]
    return np.array(order), parents


def same_handed(estimate: Estimate, pointwise: bool, ordered: bool) -> Estimate | None:
    """The estimate with its mirrored frames put right; None if there are none."""
    be, frames = backend_of(estimate.points), estimate.points.shape[0]
    shapes = be.host(estimate.points)
    shapes = centred(shapes) if pointwise else shapes.copy()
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
    opposed[opposed.copy()] = mirrored_miss + 4 * spectra[:, 2] > _DECISIVE * mirrored_miss + 1e-6
    if not opposed.any():
        return None
    wrong = np.zeros(frames, bool)
    for frame in order:
        wrong[frame] = wrong[parents[frame]] ^ opposed[frame]
    wrong ^= 2 * wrong.sum() > frames
    signs, turns = np.ones((frames, 3, 1)), np.array(be.host(estimate.turns))
    signs[wrong, 2] = -1
    mean = (turns.mT @ shapes)[~wrong].mean(axis=0)
    left, _, right = np.linalg.svd((signs * shapes)[wrong] @ mean.T)
    left[..., 2] *= np.linalg.det(left @ right)[:, None]
    turns[wrong] = left @ right
    return Estimate(estimate.points * be.asarray(signs), be.asarray(turns), estimate.spread)
