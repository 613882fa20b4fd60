"""A rigid model that holds short-lived tracks together.

When early and late frames share no points, a low-rank fit matches every observation and still
bends freely along the sequence, so what it fills in far from a track's life is arbitrary. True
rotations do not bend. They are found in overlapping windows, chained, and adjusted together with
one rigid shape; the low-rank model then has only the deformation to explain.
"""

from typing import NamedTuple

import numpy as np

from nncd_kernels import Array

from .. import cameras
from .._backend import backend_of
from .._linalg import centred, quantile, spaced
from .reversals import RIDGE, keyframes, unreversed

_SWEEPS = 150
_STRETCH = 64  # frames whose tracks are worked on together


class _Stretch(NamedTuple):
    """Some frames, and the range of tracks that holds all which they show."""

    frames: slice
    points: slice
    weights: Array  # (f, n)
    weighted: Array  # (2f, n): the values times those

    @classmethod
    def of(cls, values: Array, weights: Array, frames: slice, points: slice) -> _Stretch:
        xp = backend_of(values).xp
        own = xp.asarray(weights[frames, points], copy=True)
        weighted = values[frames, :, points] * own[:, None, :]
        return cls(frames, points, own, xp.reshape(weighted, (-1, own.shape[1])))


def _stretches(values: Array, weights: Array) -> list[_Stretch]:
    """For tracks in the order of their births, these leave out most of what is unseen."""
    be, frames = backend_of(values), values.shape[0]
    seen, length, found = be.host(weights > 0), frames if be.is_wide else _STRETCH, []
    for start in range(0, frames, length):
        shown = np.flatnonzero(seen[start : start + length].any(axis=0)).tolist()
        own = slice(start, min(start + length, frames)), slice(shown[0], shown[-1] + 1)
        found.append(_Stretch.of(values, weights, *own))
    return found


def _shape(views: Array, stretches: list[_Stretch], count: int) -> Array:
    """The (n, 4) points, each ending in a 1, that fit the tracks best."""
    be, turns = backend_of(views), views[..., :3]
    xp, grams, products = be.xp, be.zeros((count, 12)), be.zeros((count, 3))
    squares = xp.reshape(turns.mT @ views, (-1, 12))
    for frames, points, weights, weighted in stretches:
        grams[points, :] += weights.T @ squares[frames, :]
        products[points, :] += weighted.T @ xp.reshape(turns[frames, ...], (-1, 3))
    grams = xp.reshape(grams, (count, 3, 4))
    inverses, _ = be.kernels.invert_positive(grams[..., :3] + RIDGE * be.eye(3))
    points = (inverses @ (products - grams[..., 3])[..., None])[..., 0]
    return xp.concat([points, be.zeros((count, 1)) + 1], axis=1)


class Anchor(NamedTuple):
    views: Array  # (F, 2, 4): each frame's camera and translation
    # `anchor_misfit` is the RMS residual, as a share of the parallax within a typical track's life.
    # In a typical window, `window_depth` is the tracks' third singular value over the first, and
    # `window_rest` the fourth over the third.
    evidence: dict[str, float]

    def predict(self, values: Array, weights: Array) -> Array:
        """The images of the rigid points that fit (F, 2, n) values best."""
        whole = _Stretch.of(values, weights, slice(None), slice(None))
        points = _shape(self.views, [whole], values.shape[2])
        xp = backend_of(values).xp
        return xp.reshape(xp.reshape(self.views, (-1, 4)) @ points.T, values.shape)


def is_short_lived(weights: Array) -> bool:
    """Whether neighbouring frames share most of their points, and many others almost none."""
    xp, frames = backend_of(weights).xp, weights.shape[0]
    chosen, seen = spaced(frames - 1, 64, weights), xp.sign(weights)
    some, following = xp.take(seen, chosen, axis=0), xp.take(seen, chosen + 1, axis=0)
    counts = xp.sum(some, axis=1)
    near, far = xp.vecdot(some, following) / counts, some @ some.T / counts
    return float(quantile(near, 0.5)) > 0.5 and float(quantile(far, 0.2)) < 0.1


def _chained(
    values: Array, weights: Array, rng: np.random.Generator
) -> tuple[Array, np.ndarray] | None:
    """(F, 2, 3) cameras from windows in which enough points are seen throughout.

    With them come the first four singular values of each window's tracks.
    """
    be, frames = backend_of(values), values.shape[0]
    xp, seen = be.xp, be.host(weights > 0)
    rotations, done, start, spectra = be.zeros((frames, 2, 3)), 0, 0, []
    while done < frames:
        alive = np.logical_and.accumulate(seen[start:], axis=0)
        counts = alive.sum(axis=1)
        length = max(int(np.sum(counts >= max(8, 0.25 * counts[0]))), done - start + 1, 3)
        if length > len(counts) or counts[length - 1] < 5:
            return None
        points, stop = be.asarray(np.flatnonzero(alive[length - 1])), start + length
        tracks = centred(xp.take(values[start:stop, ...], points, axis=2))
        if not bool(xp.any(tracks != 0)):
            return None
        spectrum, basis = cameras.factorise(tracks)
        if basis.shape[2] < 3:
            return None
        basis = basis[..., :3]
        spectra.append(np.append(be.host(spectrum), 0.0)[:4])
        own = cameras.project(basis @ cameras.unit_triplet(basis, rng), tracks)
        if done:
            overlap = xp.sum(own[: done - start, ...].mT @ rotations[start:done, ...], axis=0)
            left, _, right = xp.linalg.svd(overlap)
            own = own @ (left @ right)
        rotations[done:stop, ...] = own[done - start :, ...]
        done, start = stop, max(start + 1, stop - max(2, (2 * length) // 3))
    return rotations, np.array(spectra)


class _Rigid(NamedTuple):
    misses: float  # the mean squared distance from a track to its point's image
    views: Array  # (F, 2, 4)
    points: Array  # (n, 4)


def _adjusted(rotations: Array, values: Array, weights: Array) -> _Rigid:
    """The best model near these cameras, for tracks in the order of their births."""
    be, (frames, _, count) = backend_of(values), values.shape
    xp, stretches = be.xp, _stretches(values, weights)
    views = before = xp.concat([rotations, be.zeros((frames, 2, 1))], axis=2)
    for sweep in range(_SWEEPS):  # alternate between points and cameras, with momentum
        age = sweep % (_SWEEPS // 3)
        ahead = views + age / (age + 3) * (views - before)
        points = _shape(ahead, stretches, count)
        outer = xp.reshape(points[:, :, None] * points[:, None, :], (-1, 16))
        grams = xp.concat([own.weights @ outer[own.points, :] for own in stretches])
        products = xp.concat([own.weighted @ points[own.points, :] for own in stretches])
        grams, products = xp.reshape(grams, (frames, 4, 4)), xp.reshape(products, (frames, 2, 4))
        middle, centre = grams[:, :3, 3:] / grams[:, 3:, 3:], products[..., 3:] / grams[:, 3:, 3:]
        if sweep >= _SWEEPS // 3:  # the translations settle first
            scatter = grams[:, :3, :3] - middle * grams[:, 3:, :3]
            pull = products[..., :3] - centre * grams[:, 3:, :3]
            bound, rotations = xp.linalg.matrix_norm(scatter, keepdims=True), ahead[..., :3]
            for _ in range(4):
                rotations = be.kernels.project_rows(rotations * bound + pull - rotations @ scatter)
        views, before = xp.concat([rotations, centre - rotations @ middle], axis=2), views
    points = _shape(views, stretches, count)
    misses = xp.sum((values - views @ points.T) ** 2 * weights[:, None, :]) / xp.sum(weights)
    return _Rigid(float(misses), views, points)


def find_anchor(values: Array, weights: Array, rng: np.random.Generator) -> Anchor | None:
    """The rigid model of (F, 2, n) values; None if some stretch of frames cannot be bridged."""
    be, frames = backend_of(values), values.shape[0]
    if (chain := _chained(values, weights, rng)) is None:
        return None
    xp, (rotations, spectra), seen = be.xp, chain, be.host(weights > 0)
    order = be.asarray(np.argsort(seen.argmax(axis=0), kind="stable"))
    values, weights = xp.take(values, order, axis=2), xp.take(weights, order, axis=1)
    rigid, keys = _adjusted(rotations, values, weights), be.asarray(keyframes(seen))
    few = (xp.take(array, keys, axis=0) for array in (rigid.views, values, weights))
    if (other := be.on_host(unreversed, *few, keys)) is not None:
        rigid = min(rigid, _adjusted(other, values, weights), key=lambda own: own.misses)
    misses, views, points = rigid
    rotations = views[..., :3]
    grams = xp.reshape(
        xp.sign(weights).T @ xp.reshape(rotations.mT @ rotations, (frames, 9)), (-1, 3, 3)
    )
    turns = xp.linalg.eigvalsh(grams)[:, 0] / xp.linalg.trace(grams) * 2
    parallax = quantile(turns, 0.5) * xp.sum(xp.var(points, axis=0))
    evidence = {
        "anchor_misfit": float(xp.sqrt(misses / xp.maximum(parallax, 1e-300))),
        "window_depth": float(np.median(spectra[:, 2] / spectra[:, 0])),
        "window_rest": float(np.median(spectra[:, 3] / spectra[:, 2])),
    }
    return Anchor(views, evidence)
