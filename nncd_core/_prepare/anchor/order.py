"""Whether only nearby frames share their points, and an order in which those are neighbours."""

from typing import NamedTuple

import numpy as np

from nncd_kernels import Array

from ..._backend import backend_of
from ..._linalg import leading_left, quantile, spaced

# Below the first overlap, nothing but an anchor ties the frames. Up to the second, as when a
# turning subject hides its far side, one can help.
NO_OVERLAP, SOME_OVERLAP = 0.12, 0.4
_SOME_FRAMES = 64  # whose shares are measured
_FAR = 0.2  # the quantile of all pairs of frames that counts as distant
_LEAST_NEAR = 0.35  # the share of a frame's points that the next must show, for windows to form
_IN_ORDER = 0.7  # neighbours in order share at least this part of what the best partners do
_LEAST_SHARED = 16  # points; frames with gaps at random may well share fewer by chance


class Arrangement(NamedTuple):
    order: np.ndarray | None  # of the frames; None if no order makes neighbours share enough
    overlap: float  # how many points distant frames share, over how many near ones do


def _near(seen: Array) -> float:
    """The share of a typical frame's points that the next one shows."""
    xp, chosen = backend_of(seen).xp, spaced(seen.shape[0] - 1, _SOME_FRAMES, seen)
    some, following = xp.take(seen, chosen, axis=0), xp.take(seen, chosen + 1, axis=0)
    return float(quantile(xp.vecdot(some, following) / xp.sum(some, axis=1), 0.5))


def _by_shared_points(seen: np.ndarray) -> np.ndarray:
    """By correspondence analysis, in whose two leading axes frames lie along an arc or a ring."""
    rows, columns = np.sqrt(seen.sum(axis=1)), np.sqrt(seen.sum(axis=0).clip(1))
    axes = leading_left(seen / rows[:, None] / columns, _SOME_FRAMES)[1]
    order = np.argsort(np.arctan2(axes[:, 2], axes[:, 1]))
    links = np.vecdot(seen[order], seen[np.roll(order, 1)])
    return np.roll(order, -links.argmin())


def arranged(weights: Array) -> Arrangement:
    """From (F, n) weights. The frames keep their order if that is good, or if none is needed."""
    be, frames = backend_of(weights), weights.shape[0]
    xp, seen, chosen = be.xp, be.xp.sign(weights), spaced(frames - 1, _SOME_FRAMES, weights)
    some, near = xp.take(seen, chosen, axis=0), _near(seen)
    far = float(quantile(some @ some.T / xp.sum(some, axis=1), _FAR))
    given = Arrangement(np.arange(frames), far / near if near > _LEAST_NEAR else 1.0)
    if far >= SOME_OVERLAP or near >= _IN_ORDER:
        return given
    shared = xp.sort(some @ seen.T)[:, -2]  # with the best partner; the last is with itself
    best = float(quantile(shared / xp.sum(some, axis=1), 0.5))
    if near >= _IN_ORDER * best or far >= SOME_OVERLAP * best:
        return given
    if float(quantile(shared, 0.5)) < _LEAST_SHARED:
        return given
    order = _by_shared_points(seen := be.host(seen))
    if _near(seen[order]) >= _IN_ORDER * best:
        return Arrangement(order, far / best)
    return given if near > _LEAST_NEAR else Arrangement(None, far / best)
