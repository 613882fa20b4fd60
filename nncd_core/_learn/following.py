"""Choosing each frame's view: it changes little between frames, and a rig keeps it upright."""

from functools import cache
from typing import NamedTuple

import numpy as np

from nncd_kernels import Array

from .._backend import backend_of
from .._refine.terms.model import softmax
from .anatomy import Rig
from .search import VIEWS, Guess, Scores, Views, view_grid

LEAST_SEEN = 4  # points in a frame; any three fit every view
_TURN = 0.25  # radians: how far the view may turn from one frame to the next
_CUT = 0.5  # an image that changes by this share of its norm has nothing to do with the last
_LEAST_RENEWAL = 1e-4  # the chance, in any frame, that the view starts afresh
_GRID_LEAN = 0.04  # the squared lean that the spacing of the views adds
_LEAST_UPRIGHT = -12.0  # the log-likelihood of any lean, since a subject may roll over
_RIG_MEMORY = 0.95  # how much of the evidence for the rig outlasts a live frame
_SCREENINGS = 3  # outliers in one frame that the search can set aside; refinement finds the rest


@cache
def _transitions() -> np.ndarray:
    ahead = view_grid()[:, 2]
    nearness = np.exp((ahead @ ahead.T - 1) / _TURN**2)
    return nearness / nearness.sum(axis=1, keepdims=True)


def renewals(images: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """(F − 1,): the chance that a frame's view owes nothing to the one before, as after a cut."""
    both = (seen[1:] & seen[:-1])[:, None, :]
    counts = np.maximum(both.sum(axis=2, keepdims=True), 1)
    pair = np.stack([images[:-1], images[1:]]) * both
    pair = (pair - pair.sum(axis=3, keepdims=True) / counts) * both
    pair = pair.reshape(2, len(both), -1)
    # Sizes do not count, since each live frame comes in a unit of its own.
    likeness = np.vecdot(*pair) / (np.sqrt(np.vecdot(pair, pair).prod(axis=0)) + 1e-300)
    return np.clip(((2 - 2 * likeness) / _CUT**2) ** 3, _LEAST_RENEWAL, 1)


def _carried(belief: np.ndarray, renewal: float) -> np.ndarray:
    return belief @ _transitions() * ((1 - renewal) / belief.sum()) + renewal / VIEWS


def _upright(views: Views, scores: Scores, rig: Rig, verticals: Array) -> Array:
    """(F, V): how much likelier the rig makes each view, with its roll, than a free camera does."""
    be, (_, real, imaginary) = backend_of(verticals), scores
    xp, up = be.xp, views.rotations @ be.asarray(rig.up)
    x, y, z = (verticals[:, axis : axis + 1] for axis in range(3))
    across = up[:, 0] * (real * x - imaginary * y) + up[:, 1] * (imaginary * x + real * y)
    cosines = across / xp.sqrt(real**2 + imaginary**2 + 1e-300) + up[:, 2] * z
    sharpness = 2 / (rig.lean**2 + _GRID_LEAN)
    return float(np.log(2 * sharpness)) + xp.maximum(sharpness * (cosines - 1), _LEAST_UPRIGHT)


class Memory(NamedTuple):
    """All that a live stream keeps of its past."""

    image: np.ndarray  # (1, 2, P)
    seen: np.ndarray  # (1, P)
    belief: np.ndarray  # (V,)
    rig_evidence: float

    @classmethod
    def blank(cls, count: int) -> Memory:
        return cls(np.zeros((1, 2, count)), np.zeros((1, count), bool), np.ones(VIEWS), 0.0)


class Found(NamedTuple):
    guess: Guess
    seen: Array  # (F, P): without the outliers
    ambiguity: np.ndarray  # (F,): the RMS distance from the chosen direction to the likely ones
    on_rig: np.ndarray  # (F,): whether the camera seems to be the rig's
    memory: Memory


def _beliefs(
    likelihoods: np.ndarray, fresh: np.ndarray, first: np.ndarray, causal: bool
) -> np.ndarray:
    """(F, V), by the forward–backward algorithm, or only its forward half."""
    beliefs, belief = likelihoods.copy(), first
    for frame, renewal in enumerate(fresh):
        beliefs[frame] *= _carried(belief, renewal)
        belief = beliefs[frame]
    belief = likelihoods[-1]
    for frame in range(0 if causal else len(fresh) - 1, 0, -1):
        later = _carried(belief, fresh[frame])
        beliefs[frame - 1] *= later
        belief = later * likelihoods[frame - 1]
    return beliefs / beliefs.sum(axis=1, keepdims=True)


def _screened(views: Views, images: Array, seen: Array) -> tuple[Scores, Array, Array, Guess]:
    """The scores without the outliers, what is left of `seen`, and each frame's own best guess."""
    xp = backend_of(images).xp
    for screening in range(_SCREENINGS + 1):
        scores = views.score(images, seen)
        best = xp.argmax(scores.logs, axis=1)
        guess = views.guess(images, seen, scores, best)
        if screening == _SCREENINGS or not bool(xp.any(guess.suspects)):
            break
        seen = seen & ~(guess.suspects & (xp.count_nonzero(seen, axis=1) > 2 * LEAST_SEEN)[:, None])
    return scores, seen, best, guess


def find_views(
    views: Views,
    images: Array,
    seen: Array,
    rig: Rig | None = None,
    verticals: Array | None = None,
    memory: Memory | None = None,
    cuts: np.ndarray | bool = False,
) -> Found:
    """Search (F, 2, P) images. With a `memory` they continue it, and no frame looks ahead.

    `cuts` are (F − 1,) booleans: where a clip is known to end.
    """
    be, (frames, _, count) = backend_of(images), images.shape
    past, (scores, seen, alone, guess) = (
        memory or Memory.blank(count),
        _screened(views, images, seen),
    )
    likelihoods, totals = softmax(be.host(scores.logs))
    on_rig, evidence = np.zeros(frames, bool), past.rig_evidence
    if rig:
        upright, more = softmax(be.host(scores.logs + _upright(views, scores, rig, verticals)))
        on_rig[:] = np.sum(more - totals) > 0
        for frame in range(frames if memory else 0):
            evidence = _RIG_MEMORY * evidence + more[frame] - totals[frame]
            on_rig[frame] = evidence > 0
        likelihoods = np.where(on_rig[:, None], upright, likelihoods)
    run = np.concat([past.image, be.host(images)]), np.concat([past.seen, be.host(seen)])
    fresh = renewals(*run)
    fresh[1:][cuts] = 1
    beliefs = _beliefs(likelihoods, fresh, past.belief, memory is not None)
    best = beliefs.argmax(axis=1)
    if np.any(best != be.host(alone)):
        guess = views.guess(images, seen, scores, be.asarray(best))
    ahead = be.host(views.rotations[:, 2, :])
    ambiguity = np.sqrt(np.maximum(2 - 2 * np.vecdot(beliefs @ ahead, ahead[best]), 0))
    last = Memory(run[0][-1:].copy(), run[1][-1:].copy(), beliefs[-1].copy(), evidence)
    return Found(guess, seen, ambiguity, on_rig, last)
