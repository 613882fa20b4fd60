"""Moving large arrays between the host and a GPU.

A GPU reads and writes pinned memory many times faster than one core copies to or from that. So an
array goes through a pinned stage, which all the cores fill or empty.
"""

from collections.abc import Iterator
from importlib import import_module

import numpy as np

from nncd_kernels import Array
from nncd_kernels.threads import core_count, thread_map

LEAST_STAGED = 2**22  # bytes; a smaller array is moved before other threads have woken
_STAGE_BYTES = 2**25  # always the same, so that CuPy's pool of pinned memory keeps just one
_SHARE_BYTES = 2**21  # of a thread, at least


def _copy(target: np.ndarray, source: np.ndarray) -> None:
    parts = max(1, min(core_count(), len(source), source.nbytes // _SHARE_BYTES))
    shares = [slice(len(source) * i // parts, len(source) * (i + 1) // parts) for i in range(parts)]
    thread_map(lambda rows: np.copyto(target[rows], source[rows]), shares)


def _pieces(host: np.ndarray, device: Array) -> Iterator[tuple[np.ndarray, Array]]:
    """Matching views of two arrays that fit the stage: some rows, or parts of a long one."""
    rows = _STAGE_BYTES * len(host) // host.nbytes
    for first in range(0, len(host), rows or 1):
        if rows:
            yield host[first : first + rows], device[first : first + rows]
        else:
            yield from _pieces(host[first], device[first])


def _staged(host: np.ndarray, device: Array) -> Iterator[tuple[np.ndarray, np.ndarray, Array]]:
    """Each pair of pieces, with the stage in their shape between them."""
    stage = import_module("cupyx").empty_pinned(_STAGE_BYTES, np.uint8)
    for own, other in _pieces(host, device):
        yield own, stage[: own.nbytes].view(other.dtype).reshape(own.shape), other


def upload(values: np.ndarray) -> Array:
    """A copy on the current device."""
    cupy = import_module("cupy")
    array = cupy.empty(values.shape, values.dtype.newbyteorder("="))
    for source, stage, target in _staged(values, array):
        _copy(stage, source)
        target.set(stage)
        cupy.cuda.get_current_stream().synchronize()  # before the stage is used again
    return array


def download(array: Array) -> np.ndarray:
    """A copy on the host, of an array whose rows are contiguous."""
    values = np.empty(array.shape, array.dtype)
    for target, stage, source in _staged(values, array):
        source.get(out=stage)
        _copy(target, stage)
    return values
