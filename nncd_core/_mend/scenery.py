"""The background of dense tracks: a wide, rigid set of paths that no others come close to.

A subject may have a still or a rigid part too. But it is of one piece, so its other points depart
from that part by every amount from nothing upwards. From the background, all of them depart.
"""

from collections.abc import Iterator

import numpy as np

from .._backend import loops
from .._linalg import evenly
from .motion import Motion
from .paths import as_rows, keep_together, radius_of, slips, usual

RIGID_MODES = 5  # three for a rigid scene, and two for its perspective
_TRIALS, _TRIED = 128, 160  # rigid bodies through four paths each, and the paths they are tried on
_LEAST = 8  # paths of a background; fewer are found one by one
_MEMBER = 2.0  # times the background's usual miss
_SLOWEST = 0.05  # all but this share of the subject's paths miss the background's motion by
_CLEAR = 4.0  # so many times its own miss,
_GAP = 0.3  # and by this share of the subject's usual one
_LEAST_WIDTH = 0.8  # of the subject's radius
_WIDER = 1.2  # the same, for a background that is not clearly the more rigid
_LEAST_SUBJECT = 0.02  # of the paths; fewer are strays themselves


def _seeds(paths: np.ndarray) -> Iterator[np.ndarray]:
    """Sets of complete paths that may be rigid."""
    count, slip = paths.shape[1], slips(paths, paths)
    nearest = np.zeros((count, _LEAST), int)
    loops().least_columns(slip, nearest)
    spreads = usual(np.abs(paths[:1, nearest] - paths[:1, :, None])[0], 1, 0.7)
    # The points of a scene without parallax keep together, however far apart they are.
    yield nearest[
        np.argmax(spreads / (slip[np.arange(count), nearest[:, -1]] + 1e-6 * spreads.max()))
    ]
    rows = as_rows(paths - paths.mean())
    corners = rows.T[np.random.default_rng(0).integers(count, size=(_TRIALS, 4))]
    origins, axes = corners[:, 0], np.linalg.qr((corners[:, 1:] - corners[:, :1]).mT)[0].mT
    along = (axes.reshape(-1, len(rows)) @ rows).reshape(_TRIALS, 3, -1) - axes @ origins[..., None]
    squares = np.sum(rows**2, axis=0) - 2 * origins @ rows + np.sum(origins**2, axis=1)[:, None]
    squares -= np.sum(along**2, axis=1)
    size = max(_LEAST, count // 4)
    yield np.argsort(squares[np.argmin(np.sort(squares)[:, size])])[:size]


def _grown(paths: np.ndarray, complete: np.ndarray, seed: np.ndarray) -> np.ndarray | None:
    """(n,) booleans: the background that holds these paths, if it is one."""
    for most in (3, 3, RIGID_MODES):
        misses = Motion.of(complete[:, seed], most).misses(paths)
        level = usual(misses[seed]) * len(seed) / (len(seed) - most)
        members = misses <= _MEMBER * level
        seed = np.flatnonzero(members)
        if len(seed) < _LEAST or np.mean(~members) < _LEAST_SUBJECT or np.sum(~members) < _LEAST:
            return None
    others = misses[~members]
    if usual(others, share=_SLOWEST) < max(_CLEAR * level, _GAP * usual(others)):
        return None
    few, some = (complete[:, w][:, evenly(w.sum(), _TRIED)] for w in (~members, members))
    if not keep_together(few, some):
        return None
    own, rest = (radius_of(complete[:, which]) for which in (members, ~members))
    bends = usual(Motion.of(complete[:, ~members], RIGID_MODES).misses(paths[:, ~members]))
    is_rigid = len(Motion.of(complete[:, members]).modes.T) < 3 or _MEMBER * level < bends
    return members if own > (_LEAST_WIDTH if is_rigid else _WIDER) * rest else None


def scenery(paths: np.ndarray, complete: np.ndarray) -> np.ndarray:
    """(n,) booleans, from paths and the same with their gaps filled."""
    some = evenly(paths.shape[1], _TRIED)
    found = (_grown(paths, complete, some[seed]) for seed in _seeds(complete[:, some]))
    return next((own for own in found if own is not None), np.zeros(paths.shape[1], bool))
