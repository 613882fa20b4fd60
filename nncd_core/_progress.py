"""Stage times, and progress as a bar or a callback."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ._backend import Backend
from ._errors import InputError

type Callback = Callable[[str, float], None]
type Report = Callable[[float], None]


@contextmanager
def reporter(progress: bool | Callback | None) -> Iterator[Callback]:
    """A function of the stage and its share done, for whatever the caller asked for."""
    if callable(progress):
        yield progress
    elif progress is True:
        from tqdm.auto import tqdm

        with tqdm(
            total=1.0, leave=False, bar_format="{desc:<10} {percentage:3.0f}% |{bar}| {elapsed}"
        ) as bar:

            def show(stage: str, share: float) -> None:
                bar.set_description_str(stage, refresh=not share)
                bar.update(share - bar.n)

            yield show
    elif progress in (None, False):
        yield lambda stage, share: None
    else:
        raise InputError(f"progress must be True, False or a function, not {progress!r}")


class Stages:
    def __init__(self, be: Backend, callback: Callback) -> None:
        self.be, self.callback = be, callback
        self.seconds: dict[str, float] = {}

    @contextmanager
    def __call__(self, name: str) -> Iterator[Report]:
        start = time.perf_counter()
        self.callback(name, 0.0)
        yield lambda share: self.callback(name, share)
        self.be.wait()
        self.seconds[name] = time.perf_counter() - start
        self.callback(name, 1.0)
