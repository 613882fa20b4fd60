"""A few milliseconds' look at whether tracks could be those of a sheet."""

import numpy as np

from .._backend import NUMPY
from .._linalg import evenly
from .._verdict.judge import Verdict
from .descent import inflate, tighten
from .evidence import straining
from .focal import USUAL_PERSPECTIVE
from .isometry import Isometry
from .net import LEAST_LANDMARKS, merits, weave
from .screening import Misses, radii, screen

_FRAMES, _POINTS, _LANDMARKS, _ROUNDS = 8, 128, 32, 6
_LEAST_OVERLAP = 1 / 3  # the share of the middle frame's points that another frame must show
# Sheets that gain from the hypothesis stay below these; bench/fit_sheets.py counts those lost.
_MOST_ROUGHNESS = 0.03
_MOST_UNEXPLAINED = 0.75
FEW, _MOST_UNEXPLAINED_AMONG_FEW = 64, 0.45  # so few points cannot average their noise out
_GOOD_ENOUGH, _GOOD_ENOUGH_AMONG_FEW = 0.04, 0.05  # expected errors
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


def is_good_enough(rival: Verdict, points: int) -> bool:
    """Whether a sheet of so many points would seldom better this answer."""
    limit = _GOOD_ENOUGH_AMONG_FEW if points <= FEW else _GOOD_ENOUGH
    return rival.reliable and rival.expected_error < limit


def could_be_a_sheet(
    images: np.ndarray, seen: np.ndarray, inverse_focal: float | None, error_to_beat: float
) -> bool:
    """Whether neighbours move together, and a rough solve keeps their distances."""
    if seen.shape[1] < LEAST_LANDMARKS:
        return False
    if not Misses.of(images, seen, seen, np.zeros_like(seen)).roughness < _MOST_ROUGHNESS:
        return False
    (trusted, misses), radius = screen(images, seen), float(np.median(radii(images, seen)))
    net = weave(images, trusted, merits(misses, seen, trusted), _LANDMARKS, NUMPY)
    if net is None:
        return False
    term = Isometry(net, inverse_focal or USUAL_PERSPECTIVE / radius)
    found = straining(tighten(inflate(term, _ROUNDS), _ROUNDS, from_slack=True), radius)
    most = _MOST_UNEXPLAINED_AMONG_FEW if seen.shape[1] <= FEW else _MOST_UNEXPLAINED
    most = min(most, _UNEXPLAINED_PER_ERROR * error_to_beat)
    return found["unexplained"] < most and found["strain"] * found["unexplained"] < _MOST_SOFTNESS
