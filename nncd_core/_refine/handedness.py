"""Finding runs of frames that came out as the mirror image of the rest. It runs on the host.

One frame cannot tell a shape from its mirror image. The shape prior cannot either if the subject
bends to both sides of a flat pose, as a wing or a page does: it prefers every bend on one side. But
neither a shape nor a depth jumps in time.

A *cut* negates the depths of all later frames. Its *gain* is the log of how many times smaller it
makes a squared change. Points here are (F, 3, P), centred, and each frame has unit norm.
"""

from dataclasses import replace

import numpy as np

from .._backend import NUMPY
from .._linalg import evenly, unit_frames
from .procrustes import nearest_rotations
from .state import State
from .terms.time import LEAST_FRAMES, is_ordered, typical_square

JUMP, BOUNCE = 0.4, 0.5  # the least gain of a cut, in first and in second differences
# A frame's likeness to the mean shape counts so much against mirroring it. Then a run with one
# sharp end stops where it fades, and does not take the rest of the sequence with it.
LOYALTY = 0.03
UNSTEADY_LOYALTY = 0.01  # without the depths' say, a cut costs less, and so must this
# The thickness up to which a pose can pass for its mirror image. A person is hardly ever so thin,
# and brisk limbs make kinks of their own.
FLAT_POSE = 0.08
THIN, THINNER = 0.06, 0.55  # no body is so thin; a page's thinnest pose over its usual one
SURE_LOSS = 1.4  # a cut that loses this much is surely wrong
_SURVEYED = 256  # frames, among which the thinnest pose is sought
_STEADY = 0.25  # of the images' variance: a view that jumps about has a greater squared change
_STRIDES = (1, 3, 5)  # frames; the solver rounds a bounce off over a few
_ROUNDING = 1e-6  # a flat shape is its own mirror image


def _squares(frames: np.ndarray) -> np.ndarray:
    return np.einsum("fap,fap->f", frames, frames)


def _thicknesses(points: np.ndarray) -> np.ndarray:
    """(F,): each frame's least singular value."""
    return np.sqrt(np.abs(np.linalg.eigvalsh(points @ points.mT)[:, 0]))


def _is_steady(images: np.ndarray) -> bool:
    """Whether the view, and not only the shape, changes little from frame to frame."""
    if len(images) < LEAST_FRAMES:
        return False
    change = typical_square(np.diff(images, axis=0).reshape(len(images) - 1, -1))
    return bool(change < _STEADY * _squares(images - images.mean(axis=0)).mean())


def _shape_gains(overlaps: np.ndarray) -> np.ndarray:
    """Of mirroring one of two shapes, from their (n, 3, 3) products, however they are turned."""
    spectra = np.linalg.svdvals(overlaps)
    least = 2 - 2 * spectra.sum(axis=1) + _ROUNDING
    return -np.sign(np.linalg.det(overlaps)) * np.log1p(4 * spectra[:, 2] / least)


def _depth_gains(overlaps: np.ndarray) -> np.ndarray:
    """The same, as the two lie before the camera."""
    change = 2 - 2 * np.linalg.trace(overlaps) + _ROUNDING
    return -np.log1p(4 * overlaps[:, 2, 2] / change)


def _after_jumps(points: np.ndarray, mean: np.ndarray, is_steady: bool) -> np.ndarray:
    """(F,) booleans: the frames whose mirror images leave the fewest jumps."""
    overlaps = points[1:] @ points[:-1].mT
    depth_gains = _depth_gains(overlaps)
    if np.linalg.det(overlaps).min() > 0 and not (is_steady and depth_gains.max() > JUMP):
        return np.zeros(len(points), bool)
    gains = _shape_gains(overlaps)
    costs = JUMP - ((gains + depth_gains) / 2 if is_steady else gains)
    first, second, third = np.indices((2, 2, 2)).reshape(3, 8)
    triples = costs[:-1, None] * (first != second)
    triples[-1] += costs[-1] * (second != third)
    likeness = np.maximum(-_shape_gains(points @ mean.T), _ROUNDING)
    loyalty = (LOYALTY if is_steady else UNSTEADY_LOYALTY) * likeness
    return NUMPY.kernels.chain_margins(loyalty[:, None], triples[..., None])[:, 0] < 0


def _bounce_gains(points: np.ndarray, stride: int) -> np.ndarray:
    """(F,): that of a cut before each frame; NaN near the ends.

    A flat pose that turns to face the camera has no depth, and goes on with the opposite tilt. Its
    mirror image then seems to turn back. Four frames, `stride` apart, show that as a kink.
    """
    gains, depths = np.full(len(points), np.nan), points[:, 2]
    if len(points) > 3 * stride:
        bends = _squares(points[: -2 * stride] - 2 * points[stride:-stride] + points[2 * stride :])
        near, far = (np.vecdot(depths[:-lag], depths[lag:]) for lag in (stride, 2 * stride))
        saved = 4 * (far[:-stride] + far[stride:] - 4 * near[stride:-stride])
        share = saved / (bends[:-stride] + bends[stride:] + _ROUNDING)
        gains[(3 * stride + 1) // 2 :][: len(share)] = -np.log1p(-share)
    return gains


def _after_bounces(points: np.ndarray, stride: int) -> np.ndarray:
    """(F,) booleans: the frames beyond an odd number of bounces."""
    gains, cuts = _bounce_gains(points, stride), np.zeros(len(points), bool)
    for cut in np.flatnonzero(gains > BOUNCE):
        if gains[cut] == np.nanmax(gains[max(cut - 2 * stride, 0) : cut + 2 * stride + 1]):
            cuts[cut] = _thicknesses(points[cut - 1 : cut + 1]).min() < FLAT_POSE
    return np.logical_xor.accumulate(cuts)


def same_handed(state: State) -> State | None:
    """The state with its mirrored frames put right; None if none show."""
    points, frames = unit_frames(state.points), len(state.points)
    is_steady = _is_steady(points[:, :2])
    if not (is_steady or is_ordered(state)):
        return None
    wrong = _after_jumps(points, state.mean / np.linalg.norm(state.mean), is_steady)
    points[wrong, 2] *= -1
    for stride in _STRIDES * is_steady:
        later = _after_bounces(points, stride)
        points[later, 2] *= -1
        wrong ^= later
    if not wrong.any():
        return None
    if 2 * wrong.sum() > frames:  # the greater part keeps its hand, which a lens may have shown
        wrong, points[:, 2] = ~wrong, -points[:, 2]
    rotations, signs = state.rotations.copy(), np.where(wrong, -1.0, 1.0)[:, None, None]
    mean = (rotations.mT @ points)[~wrong].mean(axis=0)
    rotations[wrong] = nearest_rotations(points[wrong] @ mean.T)
    return replace(state.with_depths(signs * state.points[:, 2:]), rotations=rotations)


def may_be_split(points: np.ndarray) -> bool:
    """Whether any (F, 3, P) points pass through a flat pose, and some cut would hardly show."""
    thicknesses = _thicknesses(unit_frames(points[evenly(len(points), _SURVEYED)]))
    if not thicknesses.min() < min(THIN, THINNER * np.median(thicknesses)):
        return False
    points = unit_frames(points)
    objections = -np.fmin.reduce([_bounce_gains(points, stride) for stride in _STRIDES])
    return not np.fmin.reduce(objections) > SURE_LOSS
