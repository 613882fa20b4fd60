"""What a pipeline makes up for a point that it could not see: the image's edge, or a line."""

from dataclasses import dataclass

import numpy as np

from .lost import grid_of
from .paths import Runs, shifted, usual

_LEAST_CLAMPED = 5  # places along an edge
_PILING, _INNER = 4, 8  # an edge has so many times the places of any of so many values inside it
_STEPS, _SINGLE = 3, 1e-6  # rounding bends a line by so many steps of a grid, or this share of it
_CLEAR = 10  # times that: a real bend, or a real move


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
    """(F, n) booleans: keypoints that glide along a line between two kinks, while others do not.

    The line must be as exact as the coordinates are, since a heat map's cells lie on lines too.
    """
    steps = paths - shifted(paths, 1)
    bends = np.abs(shifted(steps, -1) - steps)
    rounding = _STEPS * grid_of(paths) + _SINGLE * np.fmax.reduce(np.abs(paths), None, initial=0)
    runs = Runs.of((bends < rounding) & (usual(bends, 1, 0.75)[:, None] > _CLEAR * rounding))
    kinks = np.fmax(runs.at(bends, runs.starts - 1), runs.at(bends, runs.stops))
    travel = np.abs(runs.at(paths, runs.stops) - runs.at(paths, runs.starts - 1))
    is_clear = np.minimum(kinks, travel) > _CLEAR * rounding
    return runs.cover(is_clear & (runs.stops - runs.starts > 1), paths.shape)
