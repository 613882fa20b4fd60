"""First cameras for short-lived tracks: those of overlapping windows of frames, joined in turn."""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ... import cameras
from ..._linalg import centred, left_singular
from ..input import MIN_FRAMES, MIN_POINTS

_LEAST_OVERLAP = 2  # frames; one leaves the mirror open
_LEAST_KEPT, _TRIMS = 8, 3  # tracks of a window; and how often others are dropped
_LASTING = 0.25  # the share of its first frame's points that a window keeps to its end
_AROUND = 2  # frames on either side, beside which a frame may show too few points
_JUMPY = 10.0  # times the median energy outside the two leading modes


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
        kept = rest <= _JUMPY * np.median(rest)
        if kept.all() or kept.sum() < _LEAST_KEPT:
            break
        tracks = centred(np.compress(kept, tracks, axis=2))
    return tracks


def _bridging(ahead: np.ndarray, start: int, done: int) -> int:
    """The first frame from `start` on that shares enough points with the first that is not done.

    A tracker that seeds all its points anew leaves only the last few frames to go by.
    """
    firsts = np.arange(start, done - 1)
    shared = np.sum(ahead[firsts] > (done - firsts)[:, None], axis=1)
    return start + int(np.argmax(shared >= _LASTING * shared.max())) if len(firsts) else start


class Chain(NamedTuple):
    rotations: np.ndarray  # (F, 2, 3)
    depth: float  # a typical window's third singular value over its first


def _window(
    values: np.ndarray, ahead: np.ndarray, least: int, rng: np.random.Generator
) -> Chain | None:
    """Of at least so many frames from the first on, in which the points last as long as `ahead`."""
    counts = np.cumsum(np.bincount(ahead, minlength=least + 1)[:0:-1])[::-1]
    length = max(int(np.sum(counts >= max(_LEAST_KEPT, _LASTING * counts[0]))), least)
    if counts[length - 1] < MIN_POINTS:
        return None
    tracks = _trimmed(centred(np.compress(ahead >= length, values[:length], axis=2)))
    spectrum, basis = cameras.factorise(tracks)
    if len(spectrum) < 3:
        return None
    blocks = basis[..., :3] @ cameras.unit_triplet(basis[..., :3], rng)
    return Chain(cameras.project(blocks, tracks), spectrum[2] / spectrum[0])


def _joined(values: np.ndarray, weights: np.ndarray, rng: np.random.Generator) -> Chain | None:
    frames, ahead = len(values), _runs_ahead(weights > 0)
    rotations, done, start = np.tile(np.eye(2, 3), (frames, 1, 1)), 0, 0
    depths = []
    while done < frames:
        start = _bridging(ahead, start, done)
        window = _window(values[start:], ahead[start], max(done - start + 1, MIN_FRAMES), rng)
        if window is None and start < done - _LEAST_OVERLAP:
            start += 1
        elif window is None:  # the camera is taken to stand still for a frame
            rotations[done] = rotations[max(done - 1, 0)]
            done, start = done + 1, done
        else:
            own, stop = window.rotations, start + len(window.rotations)
            if done:
                overlap = np.sum(own[: done - start].mT @ rotations[start:done], axis=0)
                left, _, right = np.linalg.svd(overlap)
                own = own @ (left @ right)
            rotations[done:stop] = own[done - start :]
            depths.append(window.depth)
            done, start = stop, max(start + 1, stop - max(_LEAST_OVERLAP, 2 * len(own) // 3))
    return Chain(rotations, float(np.median(depths))) if depths else None


def chained(values: np.ndarray, weights: np.ndarray, rng: np.random.Generator) -> Chain | None:
    """From (F, 2, n) values. None if no window has enough points and any depth.

    A frame that shows few of its neighbours' points would break the chain, so it is stepped over.
    """
    counts = np.count_nonzero(weights, axis=1)
    around = sliding_window_view(np.pad(counts, _AROUND, "edge"), 2 * _AROUND + 1).max(axis=1)
    full = np.flatnonzero(counts >= np.maximum(_LASTING * around, MIN_POINTS))
    if len(full) < MIN_FRAMES or (chain := _joined(values[full], weights[full], rng)) is None:
        return None
    nearest = np.searchsorted(full, np.arange(len(values))).clip(max=len(full) - 1)
    return chain._replace(rotations=chain.rotations[nearest])
