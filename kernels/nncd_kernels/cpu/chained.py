"""Conjugate gradients for frames that chains join. Vectors have one frame a column."""

from functools import cache

import numpy as np

from .. import LEAST_PRODUCT, Array, Chains
from .cholesky import solve, tiled
from .jit import helper, plain
from .lanes import load, registers, store


def _padded(matrices: list[Array], dtype: np.dtype) -> Array:
    stack = np.zeros((len(matrices), *max((own.shape for own in matrices), default=(0, 0))), dtype)
    for layer, own in zip(stack, matrices, strict=True):
        layer[: own.shape[0], : own.shape[1]] = own
    return stack


@cache
def _unchained(dtype: np.dtype) -> tuple[Array, ...]:
    return stacked(Chains((), None, (), 0), dtype)


def stacked(chains: Chains | None, dtype: np.dtype) -> tuple[Array, ...]:
    """The steps and the views; then the links' arrays, stacked, with the shares taken out."""
    if chains is None:
        return _unchained(dtype)
    links, views, _, steps = chains
    bands, *rest = (_padded([link[field] for link in links], dtype) for field in range(4))
    for own, link in zip(bands, links, strict=True):
        own[0] -= link.share
    views = np.empty((0, 3), dtype) if views is None else views
    return steps, *plain(views), bands, *rest


@helper
def _add_banded(bands: Array, rows: Array, sums: Array) -> None:
    """Add each row times a symmetric banded matrix."""
    frames = np.uint64(bands.shape[1])
    for i in range(np.uint64(len(rows))):
        for f in range(frames):
            sums[i, f] += bands[0, f] * rows[i, f]
        for lag in range(np.uint64(1), np.uint64(min(len(bands), bands.shape[1]))):
            for f in range(frames - lag):
                sums[i, f] += bands[lag, f] * rows[i, f + lag]
            for f in range(frames - lag):
                sums[i, f + lag] += bands[lag, f] * rows[i, f]


@helper
def _add_alike(bands: Array, metric: Array, moves: Array, spare: Array, product: Array) -> None:
    """The part of a link that is alike on all axes. Its bands have been turned by the views."""
    for first in range(0, len(moves) if metric[0, 0] else 0, len(metric)):
        last = first + len(metric)
        np.dot(metric, moves[first:last], spare[first:last])
        _add_banded(bands, spare[first:last], product[first:last])


@helper
def _add_rest(
    link: tuple[Array, ...], views: Array, moves: Array, spare: Array, product: Array
) -> None:
    """The part that a link's reader reads."""
    bands, reader, core = link
    rank, axes, width = len(core), len(views), np.uint64(moves.shape[1])
    by_axis = reader.reshape(rank * axes, -1)
    rows = np.empty((rank * axes, moves.shape[1]), moves.dtype)
    both = np.zeros((2, rank, moves.shape[1]), moves.dtype)
    readings, joined = both[0], both[1]
    np.dot(by_axis, moves, rows)
    for i in range(np.uint64(len(rows))):
        own, axis = i // np.uint64(axes), i % np.uint64(axes)
        for f in range(width):
            readings[own, f] += views[axis, f] * rows[i, f]
    _add_banded(bands, readings, joined)
    np.dot(core, joined, readings)
    for i in range(np.uint64(len(rows))):
        own, axis = i // np.uint64(axes), i % np.uint64(axes)
        for f in range(width):
            rows[i, f] = views[axis, f] * readings[own, f]
    np.dot(by_axis.T, rows, spare)
    _combine(product, 1.0, spare, product)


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
    steps, all_views, all_bands, metrics, readers, cores = chains
    like, n, frames = right[0], right.shape[1], stop - start
    vector = registers(tiled(n), like)
    work = registers(6 * n * -(-frames // vector.shape[1]), like).reshape(6, n, -1)
    residual, direction, image, product, guess, total = (
        work[0],
        work[1],
        work[2],
        work[3],
        work[4],
        work[5],
    )
    views = np.ones((readers.shape[2] // n, work.shape[2]), like.dtype)
    bands = np.zeros((2, len(all_bands), all_bands.shape[1], frames), like.dtype)
    for f in range(np.uint64(frames)):
        own = np.uint64(start) + f
        for i in range(np.uint64(n)):
            image[i, f] = residual[i, f] = right[own, i]  # the image is M times the direction
            direction[i, f] = moves[own, i]
        for axis in range(len(views) if len(all_views) else 0):
            views[axis, f] = all_views[own, axis]
    for lag in range(bands.shape[2]):
        for f in range(frames - lag):
            overlap = 0.0
            for axis in range(len(views)):
                overlap += views[axis, f] * views[axis, f + lag]
            for k in range(len(all_bands)):
                bands[0, k, lag, f] = all_bands[k, lag, start + f]
                bands[1, k, lag, f] = all_bands[k, lag, start + f] * overlap
    now = _dot(direction, residual)
    for step in range(steps):
        _combine(image, 0.0, image, product)
        for k in range(len(all_bands)):
            _add_alike(bands[1, k], metrics[k], direction, guess, product)
            _add_rest((bands[0, k], readers[k], cores[k]), views, direction, guess, product)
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
