"""Process-wide settings that hold while any solve is running, and are then put back."""

import ctypes
import os
import platform
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

import numpy as np

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from glibc's malloc.h


@cache
def _controller() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


@contextmanager
def _reusing_memory() -> Iterator[None]:
    """Have glibc reuse freed memory, and not map and fault in every temporary array afresh.

    That is up to twice as fast. Freeing one large block makes it do so by its own rule, unless
    a threshold is fixed, as Dask does in its workers.
    """
    trim = os.environ.get("MALLOC_TRIM_THRESHOLD_", "")
    if not trim.isdecimal() or int(trim) >= 2**27 or platform.libc_ver()[0] != "glibc":
        np.empty(31 * 2**20, np.uint8)
        yield
        return
    mallopt = ctypes.CDLL(None).mallopt
    mallopt(_M_TRIM_THRESHOLD, 2**27)
    mallopt(_M_MMAP_THRESHOLD, 2**24)
    yield
    mallopt(_M_TRIM_THRESHOLD, int(trim))
    mallopt(_M_MMAP_THRESHOLD, int(os.environ.get("MALLOC_MMAP_THRESHOLD_", 2**17)))


class _Settings:
    """The first user sets them, and the last puts the old ones back.

    Those may be different threads, and threadpoolctl lets only the thread that set a limit lift
    it. So one thread of our own does both.
    """

    def __init__(self) -> None:
        self.limits = ExitStack()
        self.start_afresh()

    def start_afresh(self) -> None:
        """Also for a forked child, in which the parent's threads will never leave."""
        self.limits.close()
        self.lock, self.users = threading.Lock(), 0
        self.keeper = ThreadPoolExecutor(1, thread_name_prefix="nncd-blas")

    def _limit(self) -> None:
        # The solvers share the cores among frames and blocks of points themselves. BLAS threads
        # that spin beside them make both many times slower.
        self.limits.enter_context(_controller().limit(limits=1, user_api="blas"))
        self.limits.enter_context(_reusing_memory())

    def __enter__(self) -> None:
        with self.lock:
            if not self.users:
                self.keeper.submit(self._limit).result()
            self.users += 1

    def __exit__(self, *_: object) -> None:
        with self.lock:
            self.users -= 1
            if not self.users:
                self.keeper.submit(self.limits.close).result()


SOLVING = _Settings()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=SOLVING.start_afresh)
