"""Between the caller's layout, with a point's coordinates together, and the solver's."""

import numpy as np
from numpy.lib.stride_tricks import as_strided

from .. import Array
from .jit import kernel, plain


@kernel
def _split_twos(rows: Array, stride: int, out: Array) -> None:
    for f in range(len(out)):
        row, x, y = rows[stride * f :], out[f, 0], out[f, 1]
        for p in range(len(x)):
            x[p], y[p] = row[2 * p], row[2 * p + 1]


@kernel
def _join_threes(array: Array, rows: Array) -> None:
    for f in range(len(array)):
        row, x, y, z = rows[f], array[f, 0], array[f, 1], array[f, 2]
        for p in range(len(x)):
            row[3 * p], row[3 * p + 1], row[3 * p + 2] = x[p], y[p], z[p]


def swap_axes(array: Array) -> Array:
    """A contiguous (F, b, a) copy of an (F, a, b) array, between tracks' layout and shapes'.

    One pass on one thread for (F, P, 2) and (F, 3, P); NumPy's copy for the rest.
    `definitions.swap_axes` gives the arguments.
    """
    (frames, first, second), size = array.shape, array.itemsize
    out, stride = np.empty((frames, second, first), array.dtype), array.strides[0] // size
    if second == 2 and array.strides == (stride * size, 2 * size, size) and stride > 0 < out.size:
        # A block of points is a stretch of each of the whole array's rows.
        span = as_strided(array, ((frames - 1) * stride + 2 * first,), (size,), writeable=False)
        _split_twos(span, stride, out)
    elif first == 3:
        _join_threes(*plain(array), out.reshape(frames, 3 * second))
    else:
        out[...] = array.mT
    return out
