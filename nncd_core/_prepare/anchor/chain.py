"""First cameras for short-lived tracks: those of overlapping windows of frames, joined in turn."""

import numpy as np

from ... import cameras
from ..._linalg import centred, left_singular

_LEAST_KEPT, _TRIMS = 8, 3  # tracks of a window; and how often others are dropped
_OUTLYING = 10.0  # times the median energy outside the two leading modes


def _runs_ahead(seen: np.ndarray) -> np.ndarray:
    """(F, n): in how many frames in a row each point is seen, from each frame on."""
    runs = seen.astype(np.int32)
    for frame in reversed(range(len(seen) - 1)):
        runs[frame] *= runs[frame + 1] + 1
    return runs


def _trimmed(tracks: np.ndarray) -> np.ndarray:
    """Centred (f, 2, n) tracks without those that jump, which would pass for the depth's mode."""
    for _ in range(_TRIMS):
        rows = tracks.reshape(-1, tracks.shape[2])
        modes = left_singular(rows)[1][:, :2]
        rest = np.sum((rows - modes @ (modes.T @ rows)) ** 2, axis=0)
        kept = rest <= _OUTLYING * np.median(rest)
        if kept.all() or kept.sum() < _LEAST_KEPT:
            break
        tracks = centred(np.compress(kept, tracks, axis=2))
    return tracks


def chained(
    values: np.ndarray, weights: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, list[float]] | None:
    """(F, 2, 3) cameras from windows in which enough points are seen throughout.

    With them comes each window's depth: its tracks' third singular value over the first.
    """
    frames, ahead = len(values), _runs_ahead(weights > 0)
    rotations, done, start, depths = np.zeros((frames, 2, 3)), 0, 0, []
    while done < frames:
        counts = np.cumsum(np.bincount(ahead[start])[:0:-1])[::-1]  # of points seen so long
        counts = np.append(counts, 0)
        length = max(int(np.sum(counts >= max(8, 0.25 * counts[0]))), done - start + 1, 3)
        if length >= len(counts) or counts[length - 1] < 5:
            return None
        points, stop = np.flatnonzero(ahead[start] >= length), start + length
        tracks = _trimmed(centred(np.take(values[start:stop], points, axis=2)))
        if not tracks.any():
            return None
        spectrum, basis = cameras.factorise(tracks)
        if basis.shape[2] < 3:
            return None
        basis = basis[..., :3]
        depths.append(spectrum[2] / spectrum[0])
        own = cameras.project(basis @ cameras.unit_triplet(basis, rng), tracks)
        if done:
            overlap = np.sum(own[: done - start].mT @ rotations[start:done], axis=0)
            left, _, right = np.linalg.svd(overlap)
            own = own @ (left @ right)
        rotations[done:stop] = own[done - start :]
        done, start = stop, max(start + 1, stop - max(2, (2 * length) // 3))
    return rotations, depths
