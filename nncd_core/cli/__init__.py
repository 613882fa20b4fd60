"""The `nncd` command. Nothing heavy is imported until a command runs."""

import json
import os
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module

from ._arguments import parser
from ._outcome import INTERRUPTED, Outcome, failure


def main(argv: Sequence[str] | None = None) -> int:
    arguments = parser().parse_args(argv)
    arguments.progress = sys.stderr.isatty() and not arguments.quiet
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: print(
                f"nncd: {message}", file=sys.stderr
            )
            module = import_module(
                "._solving" if arguments.command == "solve" else "._commands", __name__
            )
            outcome: Outcome = getattr(module, arguments.command)(arguments)
    except KeyboardInterrupt:
        print("nncd: interrupted", file=sys.stderr)
        return INTERRUPTED
    except Exception as error:
        if os.environ.get("NNCD_TRACEBACK"):
            raise
        outcome = failure(error)
    try:
        if arguments.json:
            print(json.dumps(outcome.record, indent=2), flush=True)
        elif outcome.lines and not arguments.quiet:
            print("\n".join(outcome.lines), flush=True)
    except BrokenPipeError:  # as under `| head`; keep the interpreter's last flush quiet
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return outcome.code
