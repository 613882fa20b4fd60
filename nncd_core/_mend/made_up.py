"""What a pipeline makes up for a point that it could not see: the image's edge, or a line."""

from dataclasses import dataclass

import numpy as np

from .paths import Runs, shifted, usual

_LEAST_CLAMPED = 5  # places along an edge
_PILING, _INNER = 4, 8  # an edge has so many times the places of any of so many values inside it
_STRAIGHT = 0.02  # of a frame's usual bend; a file's rounding leaves less
_LEAST_BEND = 20  # times the least move: on a coarser grid, steps repeat by chance
_KINK = 10  # times the bend of a line: that at which it meets the true path


def _edge(along: np.ndarray, across: np.ndarray) -> float:
    """The least of the (F, n) `across` coordinates, if points pile up there; else NaN."""
    at_edge = across == (least := np.fmin.reduce(across, None, initial=np.inf))
    # A point that never leaves is on the subject's own edge, as under a pure pan.
    at_edge &= np.any(across > least, axis=0)
    if np.count_nonzero(at_edge) < _LEAST_CLAMPED:
        return np.nan
    places = len(np.unique(along[at_edge]))
    inner = np.unique((across + 1j * along)[across > least]).real
    counts = np.unique_counts(inner).counts[:_INNER]
    return float(least) if places >= max(_LEAST_CLAMPED, _PILING * int(counts.max())) else np.nan


@dataclass(frozen=True)
class Clamped:
    """Points beyond the image that were moved onto its edge."""

    edges: tuple[float, ...]  # the least x, the greatest, and the same of y; NaN where none shows

    @classmethod
    def learn(cls, paths: np.ndarray) -> Clamped:
        x, y = paths.real, paths.imag + 0 * paths.real
        return cls(tuple(s * _edge(a, s * b) for a, b in ((y, x), (x, y)) for s in (1, -1)))

    def __bool__(self) -> bool:
        return bool(np.isfinite(self.edges).any())

    def __call__(self, paths: np.ndarray) -> np.ndarray:
        left, right, top, bottom = self.edges
        x, y = paths.real, paths.imag + 0 * paths.real
        return (x == left) | (x == right) | (y == top) | (y == bottom)


def interpolated(paths: np.ndarray) -> np.ndarray:
    """(F, n) booleans: keypoints that glide along a line between two kinks, while others do not."""
    steps = paths - shifted(paths, 1)
    bends = np.abs(shifted(steps, -1) - steps)
    common, moves = usual(bends, 1, 0.75)[:, None], np.abs(steps)
    straight = (bends < _STRAIGHT * common) & (moves > 0)
    straight &= common > _LEAST_BEND * np.min(moves, where=moves > 0, initial=np.inf)
    runs = Runs.of(straight)
    inner = np.fmax(runs.at(bends, runs.starts), runs.at(bends, runs.stops - 1))
    kinks = np.fmin(runs.at(bends, runs.starts - 1), runs.at(bends, runs.stops))
    return runs.cover((runs.stops - runs.starts > 1) & (kinks > _KINK * inner), paths.shape)
