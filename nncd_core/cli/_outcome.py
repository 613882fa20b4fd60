"""What a command has to say, and its exit code."""

import sys
from typing import Any, NamedTuple

from .._errors import DegenerateInputError, InputError, MissingExtraError, SolverError

FAILED, BAD_INPUT, NO_DEPTH, SOME_FAILED, MISSING_EXTRA, INTERRUPTED = 1, 2, 3, 4, 5, 130


class Outcome(NamedTuple):
    record: Any  # for --json
    lines: list[str]
    code: int = 0


def failure(error: BaseException, subject: str = "") -> Outcome:
    """Report an error on one line. `subject` is the file it is about."""
    message, code = " ".join(str(error).split()), FAILED
    if isinstance(error, InputError | OSError):
        code = NO_DEPTH if isinstance(error, DegenerateInputError) else BAD_INPUT
    elif isinstance(error, MissingExtraError):
        code = MISSING_EXTRA
    elif not isinstance(error, SolverError):
        message = f"{type(error).__name__}: {message} (NNCD_TRACEBACK=1 shows where)"
    if subject not in message:
        message = f"{subject}: {message}"
    print(f"nncd: {message}", file=sys.stderr)
    return Outcome({"error": message, "code": code}, [], code)
