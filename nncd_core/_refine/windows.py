"""The windows within which frames that a temporal prior joins are solved together.

They bound the memory, and each holds its neighbours where they were. The windows are the same on
every backend, but a large device takes many at once.
"""

from .._backend import Backend

_LONGEST_WINDOW = 300  # frames; a core then works within its cache
_LEAST_SHARED = 128  # frames from which there are two windows, for two cores
_SHORTEST_WINDOW = 32  # shorter ones would cut the temporal prior too often
_WINDOW_BYTES = 2**26  # of a window's inverses
_TOGETHER = 2  # windows that a core takes at once, which halves the work outside the kernels
_BATCH_BLOCKS = 4  # a batch of several windows' inverses may fill so many of the backend's blocks


def batches(be: Backend, frames: int, order: int) -> list[list[int]]:
    """For frames with systems of this order, the bounds of the windows that are solved at once."""
    size = 8 * frames * order**2
    by_memory = min(-(-size // _WINDOW_BYTES), frames // _SHORTEST_WINDOW)
    windows = max(-(-frames // _LONGEST_WINDOW), by_memory)
    windows = max(windows, 1 + (frames >= _LEAST_SHARED))
    if windows > _TOGETHER:  # two cores get equal shares
        windows += -windows % (2 * _TOGETHER)
    cuts = [frames * index // windows for index in range(windows + 1)]
    each = max(1, _BATCH_BLOCKS * be.block_bytes * windows // size) if be.is_wide else _TOGETHER
    return [cuts[first : first + each + 1] for first in range(0, windows, each)]
