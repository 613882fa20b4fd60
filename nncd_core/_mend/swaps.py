"""Keypoints that trade names: each jumps to where the other was, and later back.

Offsets are in radii of the subject.
"""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from .paths import middles, shifted, usual

_LEAST_JUMP = 0.1  # radii; nearer points can trade names at little cost
_UNORDERED = 0.4  # radii: frames that are mostly this far apart are in no order
_LONGEST_STEP = 4  # frames, across a gap
_SUDDEN = 4.0  # times the point's usual step
_LANDING = 0.35  # of the jumps: how far from each other's places the two may land
_CHANCE = 0.15  # the gain that wrong trades reach where the other points predict the pair poorly
_TWO_JUMPS = 0.35  # frames' worth of gain; outliers make them too, so a long stretch needs more
_NO_RETURN = 2.0  # frames' worth of gain: what it takes to assume a way back that does not show
_BURST = 2.0  # times the speed in the frames around
_CUT = 5.0  # likewise: points that land so far from all the last frame's have not traded places
_FOLLOWING = 0.7  # as `_LANDING`, where another pair of the same limb trades
_TOGETHER = 0.6  # the gain a frame that it is worth if several pairs jump at both ends of a stretch
_RIDGE = 0.05  # radii: the error allowed to each point that helps to predict the pair


def _frame_paces(
    before: np.ndarray, after: np.ndarray, spans: np.ndarray, speeds: np.ndarray
) -> np.ndarray:
    """(F,): the usual speed. Where most points jump, it is that to the nearest of any name.

    At a cut, even that is far, and the pace is infinite.
    """
    paces = usual(speeds, 1)
    around = usual(np.stack([shifted(paces, lag) for lag in (-2, -1, 1, 2)]), 0)
    for frame in np.flatnonzero(paces > _BURST * around):
        nearest = np.fmin.reduce(np.abs(after[frame, :, None] - before[frame]), axis=1)
        pace = max(usual(nearest / spans[frame]), around[frame])
        paces[frame] = np.inf if pace > _CUT * around[frame] else pace
    return paces


def _matches(shares: np.ndarray) -> Iterator[np.ndarray]:
    """Distinct pairs that land in each other's places, the best first, from their (n, n) misses."""
    pairs, is_free = np.argwhere(np.triu(shares < _LANDING, 1)), np.ones(len(shares), bool)
    for pair in pairs[np.argsort(shares[*pairs.T], kind="stable")]:
        if is_free[pair].all():
            is_free[pair] = False
            yield pair


def _trades(offsets: np.ndarray) -> list[tuple[int, int, int]]:
    """Each frame, and pair of points, at which the two take each other's places."""
    (count, width), seen = offsets.shape, np.isfinite(offsets)
    frames, columns = np.arange(count)[:, None], np.arange(width)
    # A step that spans a short gap counts for each frame of it.
    last = np.maximum.accumulate(np.where(seen, frames, 0))[(frames[:, 0] - 1).clip(0)]
    coming = np.minimum.accumulate(np.where(seen, frames, count - 1)[::-1])[::-1]
    before, after, spans = offsets[last, columns], offsets[coming, columns], coming - last
    steps = np.where(spans <= _LONGEST_STEP, np.abs(after - before), np.nan)
    speeds = steps / spans
    speeds[~np.any(steps > 0, axis=1)] = np.nan  # a repeated frame says nothing of the pace
    if usual(speeds, share=0.75) > _UNORDERED:
        return []
    pace = np.fmax(usual(speeds, 0), _frame_paces(before, after, spans, speeds)[:, None])
    jumped = steps > np.maximum((_SUDDEN - 1 + spans) * pace, _LEAST_JUMP)
    found, thrown = [], np.pad(jumped, [(0, 1), (0, 0)])
    for frame in np.flatnonzero(jumped.sum(axis=1) > 1).tolist():
        points = np.flatnonzero(jumped[frame])
        landings = np.abs(after[frame, points, None] - before[frame, points])
        shares = (landings + landings.T) / np.add.outer(*[steps[frame, points]] * 2)
        for pair in (points[ends] for ends in _matches(shares)):
            if seen[frame, pair].any():
                found.append((frame, int(pair[0]), int(pair[1])))
                for point in pair:
                    thrown[last[frame, point] + 1 : coming[frame, point] + 1, point] = False
    # An outlier jumps twice, and may well land where another point has just been.
    thrown = thrown[last, columns] | thrown[coming + 1, columns]
    return [(frame, i, j) for frame, i, j in found if not thrown[frame, [i, j]].any()]


def _gains(apart: np.ndarray, others: np.ndarray, trusted: np.ndarray) -> np.ndarray:
    """(F,) from -1 to 1: how much better other points predict a pair with its names traded."""
    others = np.nan_to_num(others)
    known = trusted & np.isfinite(apart)
    gram = (others[known].conj().T @ others[known]).real
    gram += np.eye(len(gram)) * (known.sum() + 1) * _RIDGE**2
    expected = others @ np.linalg.solve(gram, (others[known].conj().T @ apart[known]).real)
    kept, traded = np.abs(expected - apart), np.abs(expected + apart)
    return np.nan_to_num((kept - traded) / (kept + traded + _RIDGE))


def _with_way_back(apart: np.ndarray, frames: list[int]) -> list[int]:
    """An odd number of trades, and the likeliest one more: two that are close make no jump."""
    expected = 2 * shifted(apart, 1) - shifted(apart, 2)
    shares = np.nan_to_num(np.abs(apart + expected) / np.abs(apart - expected), nan=np.inf)
    shares[frames] = np.inf
    found = len(frames) % 2 and shares.min() < _LANDING
    return sorted([*frames, int(shares.argmin())]) if found else frames


def _with_fellows(apart: np.ndarray, frames: set[int], theirs: set[int]) -> list[int]:
    """The frames of a pair's trades, and those of its fellows' at which it fits to trade too."""
    previous = shifted(apart, 1)
    fits = np.abs(apart + previous) < _FOLLOWING * np.abs(apart - previous)
    return sorted(frames | {frame for frame in theirs if fits[frame]})


def _traded(
    apart: np.ndarray, others: np.ndarray, frames: list[int], shared: set[int]
) -> np.ndarray:
    """(F,) booleans: where a pair that jumps at these frames has the wrong names.

    Other pairs jump too at the `shared` frames.
    """
    count, frames = len(apart), _with_way_back(apart, frames)
    stretch = np.searchsorted(frames, np.arange(count), side="right")
    wrong = stretch % 2 == 1
    if 2 * wrong.sum() > count:  # the names that hold for longer are the right ones
        wrong = ~wrong
    gains = _gains(apart, others, ~wrong) - _CHANCE
    for index in np.unique(stretch[wrong]):
        own = np.flatnonzero(stretch == index)
        if 0 < index < len(frames):
            is_shared = shared.issuperset(frames[index - 1 : index + 1])
            wrong[own] = (gains[own] + _TOGETHER * is_shared).sum() + _TWO_JUMPS > 0
        else:  # the way back may have been missed: in a gap, or as the two crossed
            own = own[::-1] if index == 0 else own
            totals = np.cumulative_sum(gains[own], include_initial=True)
            totals[-1] += _NO_RETURN * (totals[-1] > 0)
            wrong[own[totals.argmax() :]] = False
    return wrong


def true_names(paths: np.ndarray) -> np.ndarray:
    """(F, n): the column that holds each point's position in each frame."""
    names = np.tile(np.arange(paths.shape[1]), (len(paths), 1))
    # The median step is the subject's own, whichever points are seen or swapped. It is taken from
    # both sides, since no point has it when all of them trade.
    steps = paths - shifted(paths, 1)
    drift = np.nan_to_num(middles(steps) - middles(-steps)).cumsum(axis=0) / 2
    offsets = paths - middles(paths)
    radius, jumps = float(usual(np.abs(offsets))), defaultdict(set)
    offsets /= radius
    for frame, i, j in _trades((paths - drift) / radius):
        jumps[i, j].add(frame)
    for (i, j), frames in jumps.items():
        # A limb changes sides as a whole, and its other points would confirm the wrong names.
        fellows = {
            pair: own for pair, own in jumps.items() if own & frames and {i, j}.isdisjoint(pair)
        }
        apart, shared = offsets[:, i] - offsets[:, j], set().union(*fellows.values())
        others = np.delete(offsets, [i, j, *np.ravel([*fellows]).astype(int)], axis=1)
        traded = _traded(apart, others, _with_fellows(apart, frames, shared), shared)
        wrong = np.flatnonzero(traded)[:, None]
        for array in (names, offsets):
            array[wrong, [i, j]] = array[wrong, [j, i]]
    return names
