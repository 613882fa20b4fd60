"""A few milliseconds' look at whether tracks could be those of a sheet."""

import numpy as np

from .._backend import NUMPY
from .descent import inflate, tighten
from .evidence import straining
from .focal import USUAL_PERSPECTIVE
from .isometry import Isometry
from .net import merits, weave
from .screening import Misses, evenly, radii

LEAST_POINTS = 24  # fewer show no surface: each is a neighbour of all the others
_FRAMES, _POINTS, _LANDMARKS, _ROUNDS = 8, 128, 32, 6
_MOST_ROUGHNESS = 0.06
_MOST_STRAIN = 0.03
_MOST_UNEXPLAINED = 0.5
LOG = {}


def glimpse(seen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A few frames, and points that most of them show."""
    counts = seen.sum(axis=1)
    full = np.flatnonzero(counts >= np.median(counts))
    shown = np.flatnonzero(seen[full[len(full) // 2]])
    frames = np.flatnonzero(seen[:, shown].mean(axis=1) >= 1 / 3)
    frames = frames[evenly(len(frames), _FRAMES)]
    luck = np.random.default_rng(0).random(seen.shape[1])
    lives = seen[frames].sum(axis=0)
    points = np.argsort(-lives - luck)[:_POINTS]
    return frames, np.sort(points[lives[points] > 1])


def could_be_a_sheet(images: np.ndarray, seen: np.ndarray, inverse_focal: float | None) -> bool:
    """Whether neighbours move together, and a rough solve keeps their distances."""
    LOG.clear()
    if seen.shape[1] < LEAST_POINTS or len(seen) < 2:
        return False
    misses = Misses.of(images, seen, seen, np.zeros_like(seen))
    LOG["rough"] = misses.roughness
    if not misses.roughness < _MOST_ROUGHNESS:
        return False
    sizes = radii(images, seen)
    trusted, radius = seen & ~misses.outlying(0.02 * sizes), float(np.median(sizes))
    net = weave(images, trusted, merits(misses, seen, trusted), _LANDMARKS, NUMPY)
    term = Isometry(net, inverse_focal or USUAL_PERSPECTIVE / radius)
    found = straining(tighten(inflate(term, _ROUNDS), _ROUNDS, 0.1), radius)
    LOG.update(found)
    return found["strain"] < _MOST_STRAIN and found["unexplained"] < _MOST_UNEXPLAINED
