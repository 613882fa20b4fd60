"""From points' coefficients straight to the caller's result, with nothing in between in memory."""

import math

import numpy as np
from numpy.lib.stride_tricks import as_strided

from .. import Array, Mixtures
from .jit import helper, kernel, plain
from .lanes import BYTES, load, registers, splat, store

_STRIP = 16  # registers of points; their coefficients stay in the nearest caches for all frames
_ROWS = 3  # that are mixed at once, with four registers each


@helper
def _mix(weights: Array, first: int, strip: Array, rows: Array) -> None:
    """Write three rows of the weights, from the `first` on, times a strip."""
    last = len(weights) - 1
    us, vs, ws = weights[first], weights[min(first + 1, last)], weights[min(first + 2, last)]
    for at in range(0, _STRIP, 4):
        a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = c0 = c1 = c2 = c3 = splat(rows, 0)
        for k in range(np.uint64(weights.shape[1])):
            u, v, w = splat(rows, us[k]), splat(rows, vs[k]), splat(rows, ws[k])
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
            store(rows, index // 4 * _STRIP + at + index % 4, value)


@kernel
def _place(inputs: tuple[Array, ...], gains: Array, points: tuple, deviations: tuple) -> None:
    coefficients, mixing, variances, images, offsets, scales = inputs
    (rank, count), width = coefficients.shape, _STRIP * BYTES // gains.itemsize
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
            if not slot:
                _mix(variances, f, squares, spreads)
            if not images.size:
                _mix(mixing, 3 * f, strip, rows)
                for p in range(used):
                    xyz[at + three * p] = a * rows[0, p] + u
                    xyz[at + three * p + one] = b * rows[1, p] + v
                    xyz[at + three * p + two] = c * rows[2, p] + w
            else:
                if not slot:
                    _mix(mixing, f, strip, rows)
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


def _flat(array: Array) -> tuple[Array, int]:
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
    _place((*plain(*inputs, offsets, scales),), *plain(gains), *map(_flat, room))
    return room
