"""From the caller's tracks to coefficients, and from those to the result, a strip at a time."""

import math

import numpy as np
from numpy.lib.stride_tricks import as_strided

from .. import Array, Mixtures
from .jit import helper, kernel, plain
from .lanes import BYTES, load, prefetch, registers, splat, store
from .tracks import read_row, spanned

_STRIP = 32  # registers of points; their coefficients stay in the nearest caches for all frames
_ROWS, _GROUP = 3, 4  # rows that are mixed at once, and the registers of each
_CHUNK = 12  # frames whose strips are projected together, within the nearest cache
_LINE = 8  # float64 numbers in a cache line


@helper
def _mix(weights: Array, first: int, strip: Array, at: int, rows: Array) -> None:
    """Write three rows of the weights, from the `first` on, times one group of a strip."""
    last = len(weights) - 1
    i, j, m = np.uint64(first), np.uint64(min(first + 1, last)), np.uint64(min(first + 2, last))
    a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = c0 = c1 = c2 = c3 = splat(rows, 0)
    for k in range(np.uint64(weights.shape[1])):
        u, v, w = splat(rows, weights[i, k]), splat(rows, weights[j, k]), splat(rows, weights[m, k])
        source = np.int64(k) * _STRIP + at
        x = load(strip, source)  # one at a time, or the sums would not fit AVX2's registers
        a0, b0, c0 = a0 + u * x, b0 + v * x, c0 + w * x
        x = load(strip, source + 1)
        a1, b1, c1 = a1 + u * x, b1 + v * x, c1 + w * x
        x = load(strip, source + 2)
        a2, b2, c2 = a2 + u * x, b2 + v * x, c2 + w * x
        x = load(strip, source + 3)
        a3, b3, c3 = a3 + u * x, b3 + v * x, c3 + w * x
    for index, value in enumerate((a0, a1, a2, a3, b0, b1, b2, b3, c0, c1, c2, c3)):
        store(rows, index // _GROUP * _STRIP + at + index % _GROUP, value)


@helper
def _ask_for(array: Array, start: int, count: int) -> None:
    for at in range(start, start + count, _LINE):
        prefetch(array, at)


@kernel
def _place(inputs: tuple[Array, ...], gains: Array, points: tuple, deviations: tuple) -> None:
    coefficients, mixing, variances, images, offsets, scales = inputs
    (rank, count), lanes = coefficients.shape, BYTES // gains.itemsize
    width = _STRIP * lanes
    work = registers(2 * (rank + _ROWS) * _STRIP, gains).reshape(2, -1, width)
    rows, strip, spreads, squares = work[0, rank:], work[0], work[1, rank:], work[1]
    (xyz, xyz_step), (std, std_step), (a, b, c) = points, deviations, (gains[0], gains[1], gains[2])
    one, two, three = np.uint64(1), np.uint64(2), np.uint64(3)
    for first in range(0, count, width):
        start, used = np.uint64(first), np.uint64(min(width, count - first))
        for k in range(rank):
            for p in range(used):
                strip[k, p] = coefficients[k, start + p]
                squares[k, p] = strip[k, p] ** 2
        for f in range(len(offsets)):
            slot, at = np.uint64(f % _ROWS), np.uint64(f * xyz_step + 3 * first)
            u, v, w, scale = offsets[f, 0, 0], offsets[f, 1, 0], offsets[f, 2, 0], scales[f, 0]
            for group in range(0, _STRIP, _GROUP):
                # The next frame's part of the result lies too far off for the processor to guess.
                _ask_for(xyz, (f + 1) * xyz_step + 3 * (first + group * lanes), 3 * _GROUP * lanes)
                _ask_for(std, (f + 1) * std_step + first + group * lanes, _GROUP * lanes)
                if not slot:
                    _mix(variances, f, squares, group, spreads)
                if not (slot and images.size):
                    _mix(mixing, f if images.size else 3 * f, strip, group, rows)
            if not images.size:
                for p in range(used):
                    xyz[at + three * p] = a * rows[0, p] + u
                    xyz[at + three * p + one] = b * rows[1, p] + v
                    xyz[at + three * p + two] = c * rows[2, p] + w
            else:
                for p in range(used):
                    xyz[at + three * p] = a * images[f, 0, start + p] + u
                    xyz[at + three * p + one] = b * images[f, 1, start + p] + v
                    xyz[at + three * p + two] = c * rows[slot, p] + w
            at = np.uint64(f * std_step + first)
            for p in range(used):
                std[at + p] = scale * math.sqrt(spreads[slot, p])


def _is_fit(array: Array, shape: tuple[int, ...]) -> bool:
    """Whether it has this shape, and frames that are contiguous and in order."""
    return array.shape == shape and array[0].flags.carray and array.strides[0] > 0


def _as_run(array: Array) -> tuple[Array, int]:
    """The memory that an array of contiguous frames spans, and the step to the next frame."""
    step = array.strides[0] // array.itemsize
    return as_strided(array, ((len(array) - 1) * step + array[0].size,), (array.itemsize,)), step


def place_mixtures(
    mixtures: Mixtures,
    gains: Array,
    offsets: Array,
    scales: Array,
    room: tuple[Array, Array] | None = None,
) -> tuple[Array, Array]:
    """The (F, n, 3) points that some mixtures give, scaled and shifted; and (F, n) deviations.

    One pass on one thread, into `room` if that is given.
    `definitions.place_mixtures` gives the arguments.
    """
    coefficients, mixing, variances, images = mixtures
    shape, dtype = (len(offsets), coefficients.shape[1]), gains.dtype
    images = np.empty((0, 2, 0), dtype) if images is None else images
    inputs = coefficients, mixing.reshape(-1, len(coefficients)), variances, images
    shapes = (*shape, 3), shape
    if room is None or not all(map(_is_fit, room, shapes, strict=True)):
        room = np.empty(shapes[0], dtype), np.empty(shapes[1], dtype)
    _place((*plain(*inputs, offsets, scales),), *plain(gains), *map(_as_run, room))
    return room


@kernel
def _project(tracks: tuple, origins: Array, gain: float, chunks: Array, outputs: tuple) -> None:
    (flat, step, to_y), (products, energies, totals) = tracks, outputs
    (rank, count), frames, lanes = products.shape, len(origins), BYTES // origins.itemsize
    work = registers((2 * _CHUNK + _ROWS) * _STRIP, origins).reshape(-1, _STRIP * lanes)
    strip, rows = work[: 2 * _CHUNK], work[2 * _CHUNK :]
    stride, passes = 2 if to_y == 1 else 1, -(-rank // _ROWS)
    for chunk in range(len(chunks)):
        weights = chunks[chunk]
        for first in range(0, count, _STRIP * lanes):
            start, used = np.uint64(first), np.uint64(min(_STRIP * lanes, count - first))
            for f in range(chunk * _CHUNK, min((chunk + 1) * _CHUNK, frames)):
                row = strip[2 * (f % _CHUNK) :]
                read_row(flat, f * step + stride * first, to_y, row, used)
                u, v, across, down = origins[f, 0, 0], origins[f, 1, 0], 0.0, 0.0
                for p in range(used):
                    x, y = (row[0, p] - u) * gain, (row[1, p] - v) * gain
                    row[0, p], row[1, p], across, down = x, y, across + x, down + y
                    energies[start + p] += x * x + y * y
                totals[2 * f] += across
                totals[2 * f + 1] += down
                if not math.isfinite(across + down):
                    return
            for k in range(0, rank, _ROWS):
                for group in range(0, -(-np.int64(used) // lanes), _GROUP):
                    ahead = stride * (first + (_STRIP + group) * lanes)
                    for f in range(chunk * _CHUNK + k // _ROWS, (chunk + 1) * _CHUNK, passes):
                        _ask_for(flat, f * step + ahead, stride * _GROUP * lanes)
                    _mix(weights, k, strip, group, rows)
                for slot in range(min(_ROWS, rank - k)):
                    for p in range(used):
                        products[np.uint64(k + slot), start + p] += rows[np.uint64(slot), p]


def project_tracks(
    tracks: Array, origins: Array, gain: float, matrix: Array
) -> tuple[Array, Array, Array]:
    """A matrix times (F, n, 2) tracks about origins; their energies; and their sum.

    One pass on one thread, which ends at the first value that is not finite.
    `definitions.project_tracks` gives the arguments.
    """
    (rank, height), count, dtype = matrix.shape, tracks.shape[1], tracks.dtype
    padded = np.zeros((rank, -(-height // (2 * _CHUNK)), 2 * _CHUNK), dtype)
    padded.reshape(rank, -1)[:, :height] = matrix
    outputs = np.zeros((rank, count), dtype), np.zeros(count, dtype), np.zeros(height, dtype)
    _project(spanned(tracks), *plain(origins), float(gain), *plain(padded.swapaxes(0, 1)), outputs)
    return outputs
