"""Holding BLAS to one thread while any solve is running.

The solvers share the cores among frames and blocks of points themselves. BLAS threads that spin
beside them make both many times slower.
"""

import os
import threading
from functools import cache
from typing import Any

import numpy as np

# glibc maps each large array afresh, and faults its pages in, until it has seen a larger one
# freed. Its rule stops at 32 MiB, so this is the largest array that teaches it to reuse memory.
_REUSED_BYTES = 31 * 2**20


@cache
def _libraries() -> list[Any]:
    import scipy.linalg  # noqa: F401  # it brings a BLAS of its own
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas").lib_controllers


def _set_threads(library: Any, count: int) -> None:
    library.set_num_threads(count)
    # For OpenBLAS alone, threadpoolctl ignores all other threads until this is called.
    if hasattr(library, "clear_controlling_thread"):
        library.clear_controlling_thread()


class _SingleThreadedBlas:
    """The first solve to enter sets the limit, and the last to leave lifts it, on any thread."""

    def __init__(self) -> None:
        self.before: list[tuple[Any, int]] = []
        self.start_afresh()

    def start_afresh(self) -> None:
        """Also for a forked child, in which the parent's threads will never leave."""
        self._lift()
        self.lock, self.users = threading.Lock(), 0

    def _lift(self) -> None:
        while self.before:
            _set_threads(*self.before.pop())

    def __enter__(self) -> None:
        with self.lock:
            if not self.users:
                self.before = [(library, library.num_threads) for library in _libraries()]
                for library, _ in self.before:
                    _set_threads(library, 1)
                np.empty(_REUSED_BYTES, np.uint8)
            self.users += 1

    def __exit__(self, *_: object) -> None:
        with self.lock:
            self.users -= 1
            if not self.users:
                self._lift()


SOLVING = _SingleThreadedBlas()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=SOLVING.start_afresh)
