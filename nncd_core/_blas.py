"""Holding BLAS to one thread while any solve is running.

The solvers share the cores among frames and blocks of points themselves. BLAS threads that spin
beside them make both many times slower.
"""

import os
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import cache
from typing import Any


@cache
def _controller() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


class _SerialBlas:
    """The first user sets the limit, and the last puts the old one back.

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
        self.limits.enter_context(_controller().limit(limits=1, user_api="blas"))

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


SERIAL_BLAS = _SerialBlas()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=SERIAL_BLAS.start_afresh)
