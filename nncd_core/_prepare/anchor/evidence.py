"""What goes with an anchor's error. docs/method.md says what each measurement means."""

import numpy as np

from .bundle import Bundle
from .chain import Chain
from .sightings import Sightings

_FAIR_PART = 0.05  # of the tracks; fewer that come loose spoil little
_STILL = 0.15  # times the change that a quarter of the frames exceed
_TINY = 1e-30


def _changes(seen: Sightings) -> np.ndarray:
    """(F,): how far each frame's picture lies from the one before, beyond a similarity."""
    later = 1 + np.flatnonzero((np.diff(seen.points) == 0) & (np.diff(seen.frames) == 1))
    frames, images = seen.frames[later], seen.images @ [1, 1j]

    def mean(values: np.ndarray) -> np.ndarray:
        sums = np.zeros(seen.frames.max() + 1, complex)
        np.add.at(sums, frames, values)
        return sums / np.maximum(np.bincount(frames, minlength=len(sums)), 1)

    old, new = (own - mean(own)[frames] for own in (images[later - 1], images[later]))
    turns = mean(new * old.conj()) / (mean(abs(old) ** 2) + _TINY)
    return np.sqrt(mean(abs(new - turns[frames] * old) ** 2).real)


def _ties(seen: Sightings) -> float:
    """The fewest tracks that reach across any view with a fair part of them on either side.

    Frames in which the picture stands still are one view.
    """
    changes = _changes(seen)
    views = np.cumsum(changes > _STILL * np.quantile(changes, 0.75))
    births, deaths = (views[ends] for ends in seen.spans)
    first, last = np.quantile(deaths, _FAIR_PART), np.quantile(births, 1 - _FAIR_PART)
    middle, lasting = np.arange(int(first), int(last) + 1), births < deaths
    across = np.searchsorted(np.sort(births[lasting]), middle)
    across -= np.searchsorted(np.sort(deaths[lasting]), middle, side="right")
    return float(across.min(initial=len(births)))


def examine(bundle: Bundle, seen: np.ndarray, chain: Chain) -> dict[str, float]:
    """`seen` is (F, n) booleans."""
    points, cameras = bundle.points, bundle.poses[:, :2, :3]
    misses = np.sum(np.minimum(points.misses, bundle.limit)) / np.sum(bundle.seen.weights)
    size = np.sum(np.var(points.places, axis=0)) + _TINY
    grams = (seen.T @ (cameras.mT @ cameras).reshape(-1, 9)).reshape(-1, 3, 3)
    turns = 2 * np.linalg.eigvalsh(grams)[:, 0] / np.linalg.trace(grams)
    usual = max(np.median(turns), _TINY)
    variances = misses * np.sum(points.roots**2, axis=(1, 2)) / size
    shares = seen / seen.sum(axis=1, keepdims=True)
    return {
        "anchor_misfit": float(np.sqrt(misses / (usual * size))),
        "loosest": float(np.sqrt(np.max(shares @ variances))),
        "pause": float(np.sqrt(usual / max(np.min(shares @ turns), _TINY))),
        "window_depth": chain.depth,
        "ties": _ties(bundle.seen),
    }
