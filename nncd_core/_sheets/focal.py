"""The focal length at which a sheet keeps its lengths best.

The search is over the perspective: the subject's radius over its distance.
"""

import math

import numpy as np

from .descent import Estimate, inflate, rebend, tighten
from .isometry import Isometry
from .net import Net

USUAL_PERSPECTIVE = 0.2
_PERSPECTIVES = (0.08, 0.16, 0.32)  # tried from afresh
_BOUNDS = (0.02, 0.9)  # beyond these, the rays are parallel or the lens is no pinhole
_ROUNDS = 8  # at each focal length that is tried
_MOST_MOVES, _ROUGH_STRIDE = 6, 1.4


def rough_focus(net: Net, radius: float, rng: np.random.Generator) -> float:
    """The inverse focal length, for a few frames of a subject that has this radius in them."""
    starts = (inflate(Isometry(net, share / radius), _ROUNDS) for share in _PERSPECTIVES)
    best = min(
        (tighten(start, _ROUNDS, from_slack=True) for start in starts), key=lambda own: own.energy
    )
    return refocus(rebend(best, rng, 0), radius, _ROUGH_STRIDE)


def refocus(estimate: Estimate, radius: float, stride: float) -> float:
    """The inverse focal length downhill by factors of `stride`, at the vertex of a parabola."""
    start, tried = estimate.term.inverse_focal, {0: tighten(estimate, _ROUNDS)}
    low, high = (math.log(bound / radius / start, stride) for bound in _BOUNDS)
    best = 0
    for _ in range(_MOST_MOVES):
        for place in {best - 1, best + 1} - set(tried):
            tried[place] = tighten(tried[best].refocused(start * stride**place), _ROUNDS)
        below, own, above = (tried[best + side].energy for side in (-1, 0, 1))
        if own <= min(below, above):
            shift = (below - above) / (2 * (below + above - 2 * own) + 1e-300)
            return start * stride ** (best + shift)
        if not low <= (downhill := best + (1 if above < below else -1)) <= high:
            break
        best = downhill
    return start * stride**best
