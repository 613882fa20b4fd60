"""Finding where a chain of cameras has slipped into its mirror image.

Over a few frames, a shallow subject that turns one way looks like its mirror image turning the
other. Short-lived tracks leave only a few points to object when the two are joined, and no descent
leads from such a join to the right one. So at one frame after another, all that follows is
mirrored, and the frames around the cut are adjusted to see whether they then fit better.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..._linalg import spaced
from .bundle import Bundle, Free

_REACH, _STRIDE = 9, 3  # in keyframes: to either side of a cut, and at most between two cuts
_LEAST_VIEWS, _MOST_POINTS = 3, 160  # of a point that a cut is tried on, and of such points
# A cut gets a few steps, and more if its cost is then below this many times the uncut one.
_FIRST_STEPS, _MORE_STEPS, _PROMISING = 2, 3, 1.1
_LEAST_GAIN = 0.02  # of the cost; a smaller one may be only the gain of adjusting
_SMOOTHER = 0.9  # a twin is tried if it turns less than this many times as far as the camera
_MIRROR = np.diag([1.0, 1.0, -1.0, 1.0])


def _mirrored(poses: np.ndarray, cut: int) -> np.ndarray:
    """From the cut on, they show the world's mirror image in that frame's image plane."""
    world = np.linalg.solve(poses[cut], _MIRROR @ poses[cut])
    return np.concat([poses[:cut], _MIRROR @ poses[cut:] @ world])


class _Trial(NamedTuple):
    gain: float  # the share of the cost around the cut that mirroring saves
    first: int  # the frame at which
    poses: np.ndarray  # these begin


def _tried(bundle: Bundle, free: Free, cut: int) -> _Trial:
    near = np.arange(first := max(cut - _REACH, 0), min(cut + _REACH + 1, len(bundle.poses)))
    births, deaths = bundle.seen.spans
    alive = np.flatnonzero((births <= near[-1]) & (deaths >= first))
    seen = bundle.seen.of_points(alive).in_frames(near)
    shown = np.flatnonzero(seen.lives >= _LEAST_VIEWS)
    if not len(shown):
        return _Trial(0.0, first, bundle.poses[near])
    shown = shown[spaced(len(shown), _MOST_POINTS, shown)]
    kept = bundle.seeing(bundle.poses[near], seen.of_points(shown))
    other = replace(kept, poses=_mirrored(kept.poses, cut - first), inverse_focal=0.0)
    other = other.adjusted(free, _FIRST_STEPS)
    if other.cost < _PROMISING * kept.cost:
        kept = kept.adjusted(free, _FIRST_STEPS + _MORE_STEPS)
        other = other.adjusted(free, _MORE_STEPS)
    return _Trial(1 - other.cost / kept.cost, first, other.poses)


def _spliced(poses: np.ndarray, cut: int, trial: _Trial) -> np.ndarray:
    """The frames before and after the trial's keep their places relative to its ends."""
    poses, first, last = _mirrored(poses, cut), trial.first, trial.first + len(trial.poses) - 1
    before = poses[:first] @ np.linalg.solve(poses[first], trial.poses[0])
    after = poses[last + 1 :] @ np.linalg.solve(poses[last], trial.poses[-1])
    return np.concat([before, trial.poses, after])


def unjumped(bundle: Bundle) -> Bundle:
    """Without jumps to the camera's twin, which sees the subject's mirror image in its own plane.

    The world's origin is to lie in that plane. Gives the bundle itself if there are none.
    """
    normal = np.append(np.linalg.eigh(np.cov(bundle.points.places.T))[1][:, 0], 0.0)
    poses = bundle.poses
    twins = _MIRROR @ poses @ (np.eye(4) - 2 * np.outer(normal, normal))
    kept, other = (np.linalg.matrix_norm((p[1:] - poses[:-1])[:, :2, :3]) for p in (poses, twins))
    swapped = np.logical_xor.accumulate(np.append(False, other < _SMOOTHER * kept))
    if not swapped.any():
        return bundle
    return replace(bundle, poses=np.where(swapped[:, None, None], twins, poses))


def unreversed(bundle: Bundle, free: Free) -> Bundle:
    """The keyframes' bundle with every cut made that gains; itself if none does."""
    stride = np.clip((int(np.median(bundle.seen.lives)) - 1) // 2, 1, _STRIDE)
    cuts = range(1, len(bundle.poses) - 1, stride)
    trials = {cut: _tried(bundle, free, cut) for cut in cuts}
    for _ in cuts:
        best = max(cuts, key=lambda cut: trials[cut].gain)
        if trials[best].gain < _LEAST_GAIN:
            break
        bundle = replace(bundle, poses=_spliced(bundle.poses, best, _tried(bundle, free, best)))
        trials |= {cut: _tried(bundle, free, cut) for cut in cuts if abs(cut - best) <= _REACH}
    return bundle
