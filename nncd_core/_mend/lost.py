"""What trackers write for a point that they have lost: a guess, a fixed value, or the last one.

Each rule is learned from a sample of the paths, and then marks any paths on their own.
"""

from dataclasses import dataclass

import numpy as np

from .._linalg import evenly
from .paths import Runs, middles, shifted, usual

_ABSENT_SCORE = 0.1  # of the scores in the frames that show the subject best
# A point would float free with this share of the scores' upper quartile, for so many frames.
_FAINT, _FAINT_FRAMES = 0.02, 8
_SENTINELS = (0.0, -1.0)  # other values, such as -999, have to recur
_RECURRENCES = 3
_NEAR = 0.1  # radii: no point that is this far from a sentinel's place has just walked there
_GRID_STEPS = 3.5  # rounding to whole pixels explains moves of up to so many of them
_CATCHING_UP = 1.5  # a thawed point's first step is over so many times its next
_LEAST_TRAVEL = 0.05  # radii: while the subject moves less, a frozen point is still right
_FINE = 0.01  # of that: on a finer grid no position repeats by chance
_WILD_RADII = 5.0  # median distances from the middle; a mouse's tail reaches about 4
_WILD_REACHES = 2.5  # and times the distance at which the furthest point mostly is
_MOST_GROWTH = 4.0  # a frame counts as at most so many times the usual size
_SUMMARISED = 128  # points that are enough for a frame's middle, size and motion


def _some(paths: np.ndarray) -> np.ndarray:
    """Fewer points where all frames still show plenty."""
    some = paths[:, evenly(paths.shape[1], _SUMMARISED)]
    return some if np.isfinite(some).sum(axis=1).min() >= _SUMMARISED // 4 else paths


def grid_of(paths: np.ndarray) -> float:
    """The least move along x: one pixel, if the tracker rounds to them."""
    moves = np.abs(np.diff(paths.real, axis=0))
    return float(np.nan_to_num(np.min(moves, where=moves > 0, initial=np.inf), posinf=0))


def absent_frames(weights: np.ndarray | None) -> np.ndarray:
    """(F, 1) booleans: the frames whose scores are all near zero."""
    if weights is None:
        return np.zeros((1, 1), bool)
    scores = np.where(weights > 0, weights, np.nan)
    best = usual(scores, 1, 0.9)  # one lucky guess does not make the subject present
    low = best < _ABSENT_SCORE * usual(best, share=0.9)
    return (low & (best < usual(scores[~low])))[:, None]  # a few huge scores make none low


def faint(weights: np.ndarray) -> np.ndarray:
    """(F, n) booleans: stretches of scores so low that the detector has only guessed."""
    runs = Runs.of(weights < _FAINT * usual(np.where(weights > 0, weights, np.nan), share=0.75))
    return runs.cover(runs.stops - runs.starts >= min(_FAINT_FRAMES, len(weights)), weights.shape)


@dataclass(frozen=True)
class Sentinels:
    """Lost points written as 0,0 or -1,-1, or as another number twice."""

    values: tuple[float, ...]
    rooted: bool  # whether 0,0 lies in the subject, so that a point may stay there
    near: float
    grid: float

    @classmethod
    def learn(cls, paths: np.ndarray) -> Sentinels:
        equal = paths.real == paths.imag
        values, counts = np.unique(paths.real[equal], return_counts=True)
        others = _some(np.where(equal, np.nan, paths))
        middle = middles(others)
        distances = np.abs(others - middle)
        reach = usual(usual(distances, 1, 1.0))
        # Whole pixels meet on the diagonal by chance, but only where the subject is.
        low, high = (usual(others.real + others.imag, share=s) / 2 for s in (0.001, 0.999))
        outside = (values < low - reach) | (values > high + reach)
        recurring = values[outside & (counts >= _RECURRENCES)].tolist()
        signed = np.mean((others.real < 0) | (others.imag < 0)) > 0.05 * np.isfinite(others).mean()
        rooted = bool(signed and usual(np.abs(middle)) < 2 * reach)
        return cls(
            (*_SENTINELS, *recurring), rooted, _NEAR * float(usual(distances)), grid_of(others)
        )

    def __call__(self, paths: np.ndarray) -> np.ndarray:
        marked = paths.real == paths.imag
        marked[marked] = np.isin(paths.real[marked], self.values)
        if not marked.any():
            return marked
        runs, others = Runs.of(marked), np.where(marked, np.nan, paths)
        place = runs.at(paths, runs.starts)
        arrival, departure = (abs(runs.at(paths, f) - place) for f in (runs.starts - 1, runs.stops))
        steps = usual(np.abs(np.diff(others, axis=0)), 0)[runs.points]
        steps[runs.stops - runs.starts > 1] = 0  # only whole pixels stay on the very spot
        reach = np.fmax(np.minimum(3 * steps, self.near), _GRID_STEPS * self.grid)
        walked = np.fmax(arrival, departure) <= reach
        root = self.rooted & (place == 0) & (np.isfinite(others).sum(axis=0)[runs.points] == 0)
        return runs.cover(~walked & ~root, paths.shape)


@dataclass(frozen=True)
class Frozen:
    """Points that repeat their last position exactly while the subject moves."""

    paces: np.ndarray  # (F,): how far the subject has moved since the frame before
    grid: float
    least_travel: float

    @classmethod
    def learn(cls, paths: np.ndarray) -> Frozen:
        some = _some(paths)
        steps, grid = np.abs(some - shifted(some, 1)), grid_of(some)
        paces = np.nan_to_num(usual(np.where(steps > 0, steps, np.nan), 1))
        paces[~(usual(steps, 1, 0.8) > 0)] = 0  # a repeated frame, but for a few points
        radius = usual(np.abs(some - middles(some)))
        return cls(paces, grid, max(_LEAST_TRAVEL * float(radius), 2 * _GRID_STEPS * grid))

    def __call__(self, paths: np.ndarray) -> np.ndarray:
        repeated = paths == shifted(paths, 1)
        if not repeated.any():
            return repeated
        runs, least = Runs.of(repeated), _GRID_STEPS * self.grid
        moves = np.where(repeated, np.nan, paths - shifted(paths, 1))
        steps = np.abs(moves)
        entry, jump, onward = (
            runs.at(steps, frames) for frames in (runs.starts - 1, runs.stops, runs.stops + 1)
        )
        # A point that comes to rest leaves again from where it is. A frozen one has to catch up.
        caught_up = jump > np.fmax(_CATCHING_UP * onward, least)
        travel = np.cumulative_sum(self.paces, include_initial=True)
        left_behind = travel[runs.stops] - travel[runs.starts] > self.least_travel
        if self.grid > _FINE * self.least_travel:  # whole pixels repeat once by chance
            left_behind &= runs.stops - runs.starts > 1
        never_left = np.isnan(jump) & (entry > np.fmax(usual(steps, 0, 0.25)[runs.points], least))
        # And a point that jitters whenever it is tracked cannot rest exactly.
        jitter = usual(np.abs(np.diff(moves, axis=0)), 0)
        jitters = jitter > np.fmax(usual(steps, 0) / 2, 3 * least)
        return runs.cover(
            left_behind & (caught_up | never_left | jitters[runs.points]), paths.shape
        )


@dataclass(frozen=True)
class Wild:
    """Detections far outside the subject. A low-rank fit would bend to them, not reject them."""

    middles: np.ndarray  # (F, 1)
    limits: np.ndarray  # (F, 1): how far from them a point may be

    @classmethod
    def learn(cls, paths: np.ndarray) -> Wild:
        some = _some(paths)
        middle = middles(some)
        distances = np.abs(some - middle)
        radii = usual(distances, 1)[:, None]
        sizes = (radii / usual(np.where(radii > 0, radii, np.nan))).clip(1, _MOST_GROWTH)
        # The subject reaches as far as some point mostly is. A tail may be wild half the time.
        often = 2 * np.isfinite(some).sum(axis=0) >= usual(1.0 * np.isfinite(some).sum(axis=0))
        reach = usual(usual((distances / sizes)[:, often], 0, 0.25), share=1.0)
        return cls(middle, sizes * max(_WILD_REACHES * reach, _WILD_RADII * usual(radii)))

    def __call__(self, paths: np.ndarray) -> np.ndarray:
        return np.abs(paths - self.middles) > self.limits
