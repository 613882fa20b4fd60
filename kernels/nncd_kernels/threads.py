"""Sharing work that releases the GIL among the cores.

Numba's own pool survives neither `fork` nor calls from several threads; plain threads do.
"""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any

_MIN_FLOPS = 1e7  # below this, waking a thread costs more than it saves
_local = threading.local()


def usable_cores() -> int:
    return os.process_cpu_count() or 1


def core_count() -> int:
    """Threads that this call may use: the usable cores, unless something has set fewer."""
    if getattr(_local, "limit", None):
        return _local.limit
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, min(int(asked), usable_cores())) if asked.isdigit() else usable_cores()


@contextmanager
def limited(count: int) -> Iterator[None]:
    """Keep work started from this thread to `count` threads."""
    before, _local.limit = getattr(_local, "limit", None), count
    try:
        yield
    finally:
        _local.limit = before


@cache
def _pool() -> Executor:
    from concurrent.futures import ThreadPoolExecutor  # this fails once the main thread has ended

    return ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="nncd")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


def thread_map[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item]
) -> list[Result]:
    """`function` of each item, in order, with the calling thread taking part."""
    helpers = len(items) > 1 and min(core_count(), len(items)) - 1
    if helpers < 1:
        return [function(item) for item in items]
    results: list[Any] = [None] * len(items)
    waiting = iter(range(len(items)))

    def work() -> None:
        try:
            with limited(1):
                for index in waiting:
                    results[index] = function(items[index])
        finally:  # after an error or an interrupt, leave nothing for the other threads
            for _ in waiting:
                pass

    futures = []
    with suppress(RuntimeError):  # Python is shutting down, so this thread does all the work
        for _ in range(helpers):
            futures.append(_pool().submit(work))
    work()
    for future in futures:
        if not future.cancel():
            future.result()
    return results


def split(function: Callable[..., None], count: int, flops: float, *arguments: Any) -> None:
    """Call `function(start, stop, *arguments)` on ranges that together cover `range(count)`."""
    if flops < 2 * _MIN_FLOPS:
        return function(0, count, *arguments)
    parts = min(core_count(), count, int(flops / _MIN_FLOPS))
    thread_map(
        lambda part: function(count * part // parts, count * (part + 1) // parts, *arguments),
        range(parts),
    )
