"""The `nncd` command. Nothing heavy is imported until a command runs."""

import json
import os
import signal
import sys
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module

from ._arguments import parser
from ._outcome import SIGNALLED, Outcome, complain, failure

_HOMES = {"solve": "._solving", "learn": "._learning"}
_FFMPEG_QUIET = "-8"


class _Terminated(KeyboardInterrupt):
    """Its argument is the signal."""


def _terminate(number: int, _: object) -> None:
    raise _Terminated(number)


@contextmanager
def _stopping_cleanly() -> Iterator[None]:
    """Have `kill` and a closed terminal act as Ctrl-C does: workers stop, and drafts go."""
    numbers = [
        number
        for number in signal.Signals
        if number.name in ("SIGTERM", "SIGHUP")
        and signal.getsignal(number) == signal.SIG_DFL  # not under nohup
        and threading.current_thread() is threading.main_thread()
    ]
    for number in numbers:
        signal.signal(number, _terminate)
    try:
        yield
    finally:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)


def main(argv: Sequence[str] | None = None) -> int:
    arguments = parser().parse_args(argv)
    arguments.progress = sys.stderr.isatty() and not arguments.quiet
    os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", _FFMPEG_QUIET)  # an error is one line, ours
    try:
        with warnings.catch_warnings(), _stopping_cleanly():
            warnings.showwarning = lambda message, *_, **__: complain(str(message))
            module = import_module(_HOMES.get(arguments.command, "._commands"), __name__)
            outcome: Outcome = getattr(module, arguments.command)(arguments)
    except KeyboardInterrupt as stop:
        complain("interrupted")
        return SIGNALLED + (stop.args[0] if isinstance(stop, _Terminated) else signal.SIGINT)
    except Exception as error:
        if os.environ.get("NNCD_TRACEBACK"):
            raise
        outcome = failure(error)
    try:
        if arguments.json:
            print(json.dumps(outcome.record, indent=2, default=lambda a: a.tolist()), flush=True)
        elif outcome.lines and not arguments.quiet:
            print("\n".join(outcome.lines), flush=True)
    except BrokenPipeError:  # as under `| head`; keep the interpreter's last flush quiet
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return outcome.code
