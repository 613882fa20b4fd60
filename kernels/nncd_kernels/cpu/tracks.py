"""The passes over all of the caller's points, whose layout has a point's coordinates together."""

import math

import numpy as np
from numpy.lib.stride_tricks import as_strided

from .. import Array
from .jit import helper, kernel, plain


def spanned(tracks: Array) -> tuple[Array, int, int]:
    """The memory that (F, n, 2) tracks span, and the steps in it to the next frame and from x to y.

    A block of points is a stretch of each of the whole array's rows, so it need not be copied.
    """
    (frames, count, _), size = tracks.shape, tracks.itemsize
    frame, point, axis = tracks.strides
    known = (point, axis) == (2 * size, size) or (point == size < axis and not axis % size)
    if not (known and frame > 0 and not frame % size and tracks.size):
        tracks, (frame, point, axis) = tracks.copy(), (2 * count * size, 2 * size, size)
    length = ((frames - 1) * frame + (count - 1) * point + axis) // size + 1 if tracks.size else 0
    return as_strided(tracks, (length,), (size,), writeable=False), frame // size, axis // size


@helper
def read_row(flat: Array, start: int, to_y: int, row: Array, count: int) -> None:
    """Write so many points' coordinates in one frame to the first two rows of `row`."""
    at, two = np.uint64(start), np.uint64(2)
    for p in range(np.uint64(count) * np.uint64(to_y == 1)):
        row[0, p], row[1, p] = flat[at + two * p], flat[at + two * p + np.uint64(1)]
    for p in range(np.uint64(count) * np.uint64(to_y != 1)):
        row[0, p], row[1, p] = flat[at + p], flat[at + np.uint64(to_y) + p]


@helper
def _shift(row: Array, origin: Array, gain: float, values: Array, shown: Array) -> bool:
    """Write a row about its origin, and tell whether all of it is shown and finite."""
    u, v, total, least = origin[0, 0], origin[1, 0], 0.0, np.uint8(1)
    for p in range(np.uint64(row.shape[1])):
        x, y = row[0, p], row[1, p]
        values[0, p], values[1, p] = (x - u) * gain, (y - v) * gain
        total += x + y
    for p in range(np.uint64(row.shape[1])):
        least = min(least, shown[p])
    return math.isfinite(total) and bool(least)


@kernel
def _read(
    tracks: tuple[Array, int, int], origins: Array, gain: float, values: Array, seen: Array
) -> tuple[int, int]:
    (flat, step, to_y), unseen, infinite = tracks, 0, 0
    row = np.empty((2, values.shape[2]), values.dtype)
    for f in range(np.uint64(len(values))):
        read_row(flat, np.int64(f) * step, to_y, row, row.shape[1])
        if _shift(row, origins[f], gain, values[f], seen[f]):
            continue
        hidden, endless = 0.0, 0.0
        for p in range(np.uint64(row.shape[1])):
            size, x, y = abs(row[0, p]) / 2 + abs(row[1, p]) / 2, values[f, 0, p], values[f, 1, p]
            own = (seen[f, p] != 0) & (size == size)
            hidden += 0.0 if own else 1.0
            endless += 1.0 if own & (size == math.inf) else 0.0
            values[f, 0, p], values[f, 1, p] = x if own else 0.0, y if own else 0.0
            seen[f, p] = np.uint8(own)
        unseen, infinite = unseen + int(hidden), infinite + int(endless)
    return unseen, infinite


def read_tracks(
    tracks: Array, shown: Array | None, origins: Array, gain: float
) -> tuple[Array, Array, Array]:
    """(F, n, 2) tracks as (F, 2, n) values about origins; which are seen; and two counts.

    One pass on one thread.
    `definitions.read_tracks` gives the arguments.
    """
    frames, count, _ = tracks.shape
    values = np.empty((frames, 2, count), tracks.dtype)
    seen = np.ones((frames, count), bool) if shown is None else np.array(shown, order="C")
    counts = _read(spanned(tracks), *plain(origins), float(gain), values, seen.view(np.uint8))
    return values, seen, np.array(counts, tracks.dtype)


@helper
def _is_odd(x: float, y: float, last_x: float, low: float, high: float) -> bool:
    return (x == last_x) | (x < low) | (x > high) | (y < low) | (y > high)


@kernel
def _signs(
    tracks: tuple[Array, int, int], frames: int, low: float, high: float, signs: Array
) -> None:
    (flat, step, to_y), count = tracks, np.uint64(signs.shape[1])
    rows = np.full((2, 2, signs.shape[1]), math.nan, flat.dtype)
    for f in range(frames):
        row, last, found = rows[f % 2], rows[1 - f % 2], 0
        read_row(flat, f * step, to_y, row, count)
        for p in range(count):  # most rows have none, and counting is faster than marking
            x, y = row[0, p], row[1, p]
            found += (x == y) | _is_odd(x, y, last[0, p], low, high)
        for p in range(count * np.uint64(found > 0)):
            x, y = row[0, p], row[1, p]
            signs[0, p] |= x == y
            signs[1, p] |= _is_odd(x, y, last[0, p], low, high)


def signs_of_loss(tracks: Array, low: float, high: float) -> Array:
    """(2, n) booleans: which of (F, n, 2) tracks may hold a sentinel, and which another mistake.

    One pass on one thread.
    `definitions.signs_of_loss` gives the arguments.
    """
    signs = np.zeros((2, tracks.shape[1]), bool)
    _signs(spanned(tracks), len(tracks), float(low), float(high), signs)
    return signs


@kernel
def _fill(values: Array, estimate: Array, weights: Array, filled: Array, misses: Array) -> None:
    for f in range(np.uint64(len(values))):
        for p in range(np.uint64(values.shape[2])):
            x, y, weight = values[f, 0, p], values[f, 1, p], weights[f, p]
            u, v = estimate[f, 0, p] - x, estimate[f, 1, p] - y
            filled[f, 0, p], filled[f, 1, p] = x + (1 - weight) * u, y + (1 - weight) * v
            misses[f, p] = weight * (u * u + v * v)


def fill_gaps(values: Array, estimate: Array, weights: Array) -> tuple[Array, Array]:
    """(F, 2, n) values moved to an estimate as far as they are not trusted, and their misses.

    One pass on one thread.
    `definitions.fill_gaps` gives the arguments.
    """
    outputs = np.empty(values.shape, values.dtype), np.empty(weights.shape, values.dtype)
    _fill(*plain(values, estimate, weights), *outputs)
    return outputs


@kernel
def _place(points: Array, gains: Array, offsets: Array, rows: Array) -> None:
    a, b, c, three = gains[0], gains[1], gains[2], np.uint64(3)
    for f in range(np.uint64(len(points))):
        u, v, w = offsets[f, 0, 0], offsets[f, 1, 0], offsets[f, 2, 0]
        for p in range(np.uint64(points.shape[2])):
            rows[f, three * p] = a * points[f, 0, p] + u
            rows[f, three * p + np.uint64(1)] = b * points[f, 1, p] + v
            rows[f, three * p + np.uint64(2)] = c * points[f, 2, p] + w


def place_points(points: Array, gains: Array, offsets: Array) -> Array:
    """(F, 3, n) points, times (3,) gains and plus (F, 3, 1) offsets, as (F, n, 3).

    One pass on one thread.
    `definitions.place_points` gives the arguments.
    """
    frames, _, count = points.shape
    rows = np.empty((frames, 3 * count), points.dtype)
    _place(*plain(points, gains, offsets), rows)
    return rows.reshape(frames, count, 3)
