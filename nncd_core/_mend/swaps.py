"""Keypoints that trade names: each jumps to where the other was, and later back."""

from collections import defaultdict

import numpy as np

from .paths import middles, shifted, usual

_LEAST_JUMP = 0.1  # radii; nearer points can trade names at little cost
_UNORDERED = 0.4  # radii: frames that are mostly this far apart are in no order
_SUDDEN = 4.0  # times the point's usual step
_LANDING = 0.35  # of the jumps: how far from each other's places the two may land
_OVERRULED = -0.2  # the mean gain at which the other points outweigh two jumps
_NO_RETURN = 2.0  # frames' worth of gain: what it takes to assume a way back that does not show
_RIDGE = 0.05  # radii: the error allowed to each point that helps to predict the pair


def _trades(offsets: np.ndarray, radius: float) -> list[tuple[int, int, int]]:
    """Each frame, and pair of points, at which the two take each other's places."""
    before = shifted(offsets, 1)
    steps = np.abs(offsets - before)
    if usual(steps, share=0.75) > _UNORDERED * radius:
        return []
    pace = np.fmax(usual(steps, 0), usual(steps, 1)[:, None])
    jumped, found = steps > np.maximum(_SUDDEN * pace, _LEAST_JUMP * radius), []
    for frame in np.flatnonzero(jumped.sum(axis=1) > 1).tolist():
        points = np.flatnonzero(jumped[frame])
        landings = np.abs(offsets[frame, points, None] - before[frame, points])
        shares = (landings + landings.T) / np.add.outer(*[steps[frame, points]] * 2)
        for i, j in enumerate(shares.argmin(axis=1).tolist()):
            if i < j and shares[j].argmin() == i and shares[i, j] < _LANDING:
                found.append((frame, int(points[i]), int(points[j])))
    traded = np.zeros_like(jumped)
    for frame, i, j in found:
        traded[frame, [i, j]] = True
    # An outlier jumps twice, and may well land where another point has just been.
    thrown = np.pad(jumped & ~traded, [(1, 1), (0, 0)])
    thrown = thrown[:-2] | thrown[2:]
    return [(frame, i, j) for frame, i, j in found if not thrown[frame, [i, j]].any()]


def _gains(offsets: np.ndarray, i: int, j: int, trusted: np.ndarray, radius: float) -> np.ndarray:
    """(F,) from -1 to 1: how much better the other points predict the pair with names traded."""
    apart, others = offsets[:, i] - offsets[:, j], np.delete(offsets, [i, j], axis=1)
    others = np.nan_to_num(others)
    known = trusted & np.isfinite(apart)
    gram = (others[known].conj().T @ others[known]).real
    gram += np.eye(len(gram)) * (known.sum() + 1) * (_RIDGE * radius) ** 2
    expected = others @ np.linalg.solve(gram, (others[known].conj().T @ apart[known]).real)
    kept, traded = np.abs(expected - apart), np.abs(expected + apart)
    return np.nan_to_num((kept - traded) / (kept + traded + _RIDGE * radius))


def _with_way_back(apart: np.ndarray, frames: list[int]) -> list[int]:
    """An odd number of trades, and the likeliest one more: two that are close make no jump."""
    expected = 2 * shifted(apart, 1) - shifted(apart, 2)
    shares = np.nan_to_num(np.abs(apart + expected) / np.abs(apart - expected), nan=np.inf)
    shares[frames] = np.inf
    found = len(frames) % 2 and shares.min() < _LANDING
    return sorted([*frames, int(shares.argmin())]) if found else frames


def _traded(offsets: np.ndarray, i: int, j: int, frames: list[int], radius: float) -> np.ndarray:
    """(F,) booleans: where a pair that jumps at these frames has the wrong names."""
    count, frames = len(offsets), _with_way_back(offsets[:, i] - offsets[:, j], frames)
    stretch = np.searchsorted(frames, np.arange(count), side="right")
    wrong = stretch % 2 == 1
    if 2 * wrong.sum() > count:  # the names that hold for longer are the right ones
        wrong = ~wrong
    gains = _gains(offsets, i, j, ~wrong, radius)
    for index in np.unique(stretch[wrong]):
        own = np.flatnonzero(stretch == index)
        if 0 < index < len(frames):
            wrong[own] = gains[own].mean() > _OVERRULED
        else:  # the way back may have been missed: in a gap, or as the two crossed
            own = own[::-1] if index == 0 else own
            totals = np.cumulative_sum(gains[own], include_initial=True)
            totals[-1] += _NO_RETURN * (totals[-1] > 0)
            wrong[own[totals.argmax() :]] = False
    return wrong


def true_names(paths: np.ndarray) -> np.ndarray:
    """(F, n): the column that holds each point's position in each frame."""
    names = np.tile(np.arange(paths.shape[1]), (len(paths), 1))
    # The median step is the subject's own, whichever points are seen or swapped.
    drift = np.nan_to_num(middles(paths - shifted(paths, 1))).cumsum(axis=0)
    offsets = paths - middles(paths)
    radius, jumps = float(usual(np.abs(offsets))), defaultdict(list)
    for frame, i, j in _trades(paths - drift, radius):
        jumps[i, j].append(frame)
    for (i, j), frames in jumps.items():
        wrong = np.flatnonzero(_traded(offsets, i, j, frames, radius))[:, None]
        for array in (names, offsets):
            array[wrong, [i, j]] = array[wrong, [j, i]]
    return names
