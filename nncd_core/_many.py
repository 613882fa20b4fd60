"""Many sequences at once, on any `concurrent.futures` executor."""

import os
import threading
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Executor, Future, wait
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Any

from nncd_kernels.threads import limited, usable_cores

from ._errors import InputError, require
from ._progress import Callback, reporter

if TYPE_CHECKING:
    from ._result import Reconstruction

_AHEAD = 256  # jobs handed to an executor at a time, which bounds the inputs held in memory
# A worker has one core. It also keeps freed arrays for the next round, which glibc would hand back
# and fault in again, at half the speed, once a Dask cluster has set the first of these low.
MALLOC_ENV = {"MALLOC_TRIM_THRESHOLD_": str(2**26), "MALLOC_MMAP_THRESHOLD_": str(2**25)}
WORKER_ENV = MALLOC_ENV | {"OPENBLAS_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}
_WATCH_SECONDS = 0.05  # between a worker's looks at its parent: well under the time of a solve


def _guarded(function: Callable[[Any], Any], threads: int, item: Any) -> Any:
    try:
        with limited(threads):
            return function(item)
    except Exception as error:
        return error


def _end_with(parent: int) -> None:
    """Have this worker exit once its parent is gone, whatever signal took it."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(_WATCH_SECONDS)
        os._exit(1)

    if os.name == "posix":  # only there does an orphan get a new parent
        threading.Thread(target=watch, name="nncd-watch", daemon=True).start()


@contextmanager
def _local_pool(workers: int) -> Iterator[Executor]:
    """Processes that need no `if __name__ == "__main__"` guard in the caller's script."""
    from loky import ProcessPoolExecutor

    pool = ProcessPoolExecutor(
        workers, env=WORKER_ENV, initializer=_end_with, initargs=(os.getpid(),)
    )
    try:
        yield pool
    except BaseException:
        pool.shutdown(kill_workers=True)
        raise
    pool.shutdown(wait=False)


@contextmanager
def scheduler(address: str) -> Iterator[Executor]:
    """The executor of the Dask scheduler at this address."""
    with require("distributed", "dask").Client(address, set_as_default=False, timeout=10) as client:
        yield client.get_executor(pure=False)


def _as_finished(
    executor: Executor, job: Callable[[Any], Any], items: Iterable[tuple[int, Any]], ahead: int
) -> Iterator[tuple[int, Any, Any]]:
    """Each item's index, the item, and its result or the executor's own error."""
    running: dict[Future[Any], tuple[int, Any]] = {}
    items = iter(items)
    try:
        while True:
            for index, item in islice(items, ahead - len(running)):
                try:
                    running[executor.submit(job, item)] = index, item
                except BrokenExecutor as error:
                    yield index, item, error
                    if not running:
                        yield from ((index, item, error) for index, item in items)
            if not running:
                return
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                yield *running.pop(future), future.exception() or future.result()
    finally:
        for future in running:
            future.cancel()


def run_each(
    function: Callable[[Any], Any],
    items: Iterable[Any],
    executor: Any = None,
    workers: int | None = None,
    threads: int = 1,
) -> Generator[tuple[int, Any]]:
    """Each item's index and `function`'s result or error, as they finish. Closing it stops them."""
    job = partial(_guarded, function, threads)
    if hasattr(executor, "get_executor"):  # a Dask client
        executor = executor.get_executor(pure=False)
    if executor is not None and not hasattr(executor, "submit"):
        raise InputError(
            f"executor must be a concurrent.futures executor or a Dask client, not {executor!r}"
        )
    workers, lost = workers or max(1, usable_cores() // threads), []
    with ExitStack() as stack:
        pool = executor or stack.enter_context(_local_pool(workers))
        for index, item, outcome in _as_finished(
            pool, job, enumerate(items), _AHEAD if executor else 2 * workers
        ):
            if executor is None and isinstance(outcome, BrokenExecutor):
                lost.append((index, item))
            else:
                yield index, outcome
    # A worker that dies breaks the whole pool. The jobs it may have held run again, each alone.
    suspects, rest = lost[: 2 * workers], lost[2 * workers :]
    for entry in suspects:
        with _local_pool(1) as pool:
            yield from (
                (index, outcome) for index, _, outcome in _as_finished(pool, job, [entry], 1)
            )
    if rest:
        for position, outcome in run_each(
            function, [item for _, item in rest], None, workers, threads
        ):
            yield rest[position][0], outcome


def _solve_one(options: dict[str, Any], sequence: Any) -> Reconstruction:
    from ._solve import solve

    if isinstance(sequence, str | os.PathLike):
        from .io import read_tracks

        sequence = read_tracks(sequence)
    return solve(**options | sequence) if isinstance(sequence, dict) else solve(sequence, **options)


def solve_many(
    sequences: Iterable[Any],
    *,
    executor: Any = None,
    workers: int | None = None,
    threads: int = 1,
    progress: bool | Callback = False,
    **options: Any,
) -> list[Reconstruction | Exception]:
    """Solve sequences in parallel. The list keeps their order, with the error for any that failed.

    Args:
        sequences: each is tracks as `solve` takes them, a path for `io.read_tracks`, or a dict
            of `solve`'s arguments such as {"W": W, "mask": mask}.
        executor: a `concurrent.futures` executor or a Dask client. None starts local processes.
        workers: how many of those; None fills the cores.
        threads: for each sequence.
        progress: True for a bar, or a function of "sequences" and the share done.
        options: passed to `solve` for every sequence.
    """
    from ._checks import check_integer

    if isinstance(sequences, str | os.PathLike | dict) or not isinstance(sequences, Iterable):
        raise InputError(f"sequences must be a list, not one {type(sequences).__name__}")
    check_integer("threads", threads, 1)
    check_integer("workers", 1 if workers is None else workers, 1)
    sequences, results = list(sequences), {}
    finished = run_each(partial(_solve_one, options), sequences, executor, workers, threads)
    with reporter(progress) as report, closing(finished):
        for index, outcome in finished:
            results[index] = outcome
            report("sequences", len(results) / len(sequences))
    return [results[index] for index in range(len(sequences))]
