"""Conjugate gradients for frames that chains join. Vectors have one frame a column."""

import numpy as np

from .. import LEAST_PRODUCT, Array, Chains
from .cholesky import solve, tiled
from .jit import helper, plain
from .lanes import load, registers, spare_registers, splat, store


def stacked(chains: Chains | None, dtype: np.dtype) -> tuple[Array, ...]:
    """Views, bands less their shares, and precisions, as one array each; and the steps."""
    if chains is None:
        return np.empty((0, 3), dtype), np.empty((0, 0, 0), dtype), np.empty((0, 0, 0), dtype), 0
    links, frames = chains.links, chains.cuts[-1]
    bands = np.zeros((len(links), max(len(link.bands) for link in links), frames), dtype)
    for own, link in zip(bands, links, strict=True):
        own[: len(link.bands)] = link.bands
        own[0] -= link.share
    views = np.empty((0, 3), dtype) if chains.views is None else chains.views
    precisions = np.stack([link.precision for link in links]) if links[1:] else links[0][1][None]
    return (*plain(views, bands, precisions), chains.steps)


@helper
def _banded(bands: Array, views: Array, moves: Array, own: Array, shapes: Array) -> None:
    """The moves as shapes, times a banded matrix in time. `own` is a row's worth of room."""
    count, frames = len(moves), np.uint64(bands.shape[1])
    for i in range(np.uint64(len(shapes))):
        axis, row = i // np.uint64(count), i % np.uint64(count)
        for f in range(frames):
            own[f] = views[axis, f] * moves[row, f]
            shapes[i, f] = bands[0, f] * own[f]
        for lag in range(np.uint64(1), np.uint64(min(len(bands), bands.shape[1]))):
            for f in range(frames - lag):
                shapes[i, f] += bands[lag, f] * own[f + lag]
            for f in range(frames - lag):
                shapes[i, f + lag] += bands[lag, f] * own[f]


@helper
def _add_moves(views: Array, shapes: Array, moves: Array) -> None:
    count = len(moves)
    for i in range(np.uint64(len(shapes))):
        axis, row = i // np.uint64(count), i % np.uint64(count)
        for f in range(np.uint64(views.shape[1])):
            moves[row, f] += views[axis, f] * shapes[i, f]


@helper
def _precondition(factors: Array, residual: Array, vector: Array, guess: Array) -> None:
    n, groups = len(residual), residual.shape[1] // vector.shape[1]
    entries = len(factors) // groups
    for g in range(groups):
        for i in range(n):
            store(vector, i, load(residual, i * groups + g))
        solve(factors[g * entries : (g + 1) * entries], n, vector)
        for i in range(n):
            store(guess, i * groups + g, load(vector, i))


@helper
def _dot(first: Array, second: Array) -> float:
    total = 0.0
    for i in range(np.uint64(len(first))):
        for f in range(np.uint64(first.shape[1])):
            total += first[i, f] * second[i, f]
    return total + LEAST_PRODUCT


@helper
def _combine(first: Array, gain: float, second: Array, target: Array) -> None:
    for i in range(np.uint64(len(first))):
        for f in range(np.uint64(first.shape[1])):
            target[i, f] = first[i, f] + gain * second[i, f]


@helper
def conjugate_gradients(
    factors: Array, chains: tuple[Array, ...], start: int, stop: int, right: Array, moves: Array
) -> None:
    """Replace a window's `moves`, which solve each frame's own system, by those of the whole."""
    all_views, all_bands, precisions, steps = chains
    like, n, size, frames = right[0], right.shape[1], precisions.shape[1], stop - start
    vector = registers(tiled(n), like)
    groups = -(-frames // vector.shape[1])
    work = spare_registers((6 * n + 2 * size + 1) * groups, like).reshape(6 * n + 2 * size + 1, -1)
    for row in range(len(work)):  # the lanes that have no frame
        store(work, (row + 1) * groups - 1, splat(work, 0))
    residual, direction, image = work[:n], work[n : 2 * n], work[2 * n : 3 * n]
    product, guess, total = work[3 * n : 4 * n], work[4 * n : 5 * n], work[5 * n : 6 * n]
    shapes, pulls = work[6 * n : 6 * n + size], work[6 * n + size : -1]
    views = np.ones((size // n, frames), like.dtype)
    bands = np.empty((len(all_bands), all_bands.shape[1], frames), like.dtype)
    for f in range(frames):
        for i in range(n):
            image[i, f] = residual[i, f] = right[start + f, i]  # the image is M times the direction
            direction[i, f], total[i, f] = moves[start + f, i], 0
        for axis in range(len(views) if len(all_views) else 0):
            views[axis, f] = all_views[start + f, axis]
        for k in range(len(bands)):
            for lag in range(bands.shape[1]):
                bands[k, lag, f] = all_bands[k, lag, start + f]
    now = _dot(direction, residual)
    for step in range(steps):
        _combine(image, 0.0, image, product)
        for k in range(len(bands)):
            _banded(bands[k], views, direction, work[-1], shapes)
            np.dot(precisions[k], shapes, pulls)
            _add_moves(views, pulls, product)
        length = now / _dot(direction, product)
        _combine(total, length, direction, total)
        if step + 1 < steps:
            _combine(residual, -length, product, residual)
            _precondition(factors, residual, vector, guess)
            before, now = now, _dot(guess, residual)
            _combine(guess, now / before, direction, direction)
            _combine(residual, now / before, image, image)
    for f in range(frames):
        for i in range(n):
            moves[start + f, i] = total[i, f]
