"""A few milliseconds' look at whether tracks could be those of a sheet."""

import numpy as np

from .._backend import NUMPY
from .descent import inflate, tighten
from .evidence import straining
from .focal import USUAL_PERSPECTIVE
from .isometry import Isometry
from .net import LEAST_LANDMARKS, merits, weave
from .screening import Misses, evenly, radii, screen

_FRAMES, _POINTS, _LANDMARKS, _ROUNDS = 8, 128, 32, 6
_LEAST_OVERLAP = 1 / 3  # the share of the middle frame's points that another frame must show
# Sheets that gain from the hypothesis stay below these; bench/fit_sheets.py counts those lost.
_MOST_ROUGHNESS = 0.03
_MOST_UNEXPLAINED = 0.75
_MOST_UNEXPLAINED_AMONG_FEW = 0.45  # few points cannot average their noise out
_GOOD_ENOUGH_AMONG_FEW = 0.05  # so they seldom better an answer that expects less than this
_UNEXPLAINED_PER_ERROR = 9.0  # a sheet's error is seldom less than this part of that share
_MOST_SOFTNESS = 0.007  # strain times the unexplained share: only a soft subject has much of both


def glimpse(seen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A few frames, and points that most of them show, from (F, n) booleans."""
    counts = seen.sum(axis=1)
    full = np.flatnonzero(counts >= np.median(counts))
    frames = np.flatnonzero(seen[:, seen[full[len(full) // 2]]].mean(axis=1) >= _LEAST_OVERLAP)
    frames = frames[evenly(len(frames), _FRAMES)]
    lives, luck = seen[frames].sum(axis=0), np.random.default_rng(0).random(seen.shape[1])
    points = np.argsort(-lives - luck)[:_POINTS]
    return frames, np.sort(points[lives[points] > 1])


def could_be_a_sheet(
    images: np.ndarray, seen: np.ndarray, inverse_focal: float | None, error_to_beat: float
) -> bool:
    """Whether neighbours move together, and a rough solve keeps their distances."""
    are_few = seen.shape[1] <= _POINTS / 2
    if seen.shape[1] < LEAST_LANDMARKS or (are_few and error_to_beat < _GOOD_ENOUGH_AMONG_FEW):
        return False
    if not Misses.of(images, seen, seen, np.zeros_like(seen)).roughness < _MOST_ROUGHNESS:
        return False
    (trusted, misses), radius = screen(images, seen), float(np.median(radii(images, seen)))
    net = weave(images, trusted, merits(misses, seen, trusted), _LANDMARKS, NUMPY)
    if net is None:
        return False
    term = Isometry(net, inverse_focal or USUAL_PERSPECTIVE / radius)
    found = straining(tighten(inflate(term, _ROUNDS), _ROUNDS, from_slack=True), radius)
    most = _MOST_UNEXPLAINED_AMONG_FEW if are_few else _MOST_UNEXPLAINED
    most = min(most, _UNEXPLAINED_PER_ERROR * error_to_beat)
    return found["unexplained"] < most and found["strain"] * found["unexplained"] < _MOST_SOFTNESS
