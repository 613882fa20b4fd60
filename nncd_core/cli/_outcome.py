"""What a command has to say, and its exit code."""

import sys
from typing import Any, NamedTuple

from .._errors import DegenerateInputError, InputError, MissingExtraError, SolverError
from .._memory import shortage

FAILED, BAD_INPUT, NO_DEPTH, SOME_FAILED, MISSING_EXTRA, UNRELIABLE = 1, 2, 3, 4, 5, 6
SIGNALLED = 128  # plus the signal's number, as shells have it


class Outcome(NamedTuple):
    record: Any  # for --json
    lines: list[str]
    code: int = 0


def complain(message: str) -> None:
    print(f"nncd: {message}", file=sys.stderr)


def failure(error: BaseException, subject: str = "") -> Outcome:
    """Report an error on one line. `subject` is the file it is about."""
    message, code = " ".join(str(error).split()), FAILED
    if isinstance(error, InputError | OSError):
        code = NO_DEPTH if isinstance(error, DegenerateInputError) else BAD_INPUT
    elif isinstance(error, MemoryError):
        message, code = shortage(error), BAD_INPUT
    elif isinstance(error, MissingExtraError):
        code = MISSING_EXTRA
    elif not isinstance(error, SolverError):
        message = f"{type(error).__name__}: {message} (NNCD_TRACEBACK=1 shows where)"
    if subject not in message:
        message = f"{subject}: {message}"
    complain(message)
    return Outcome({"error": message, "code": code}, [], code)


def strictly(outcome: Outcome, subject: str) -> Outcome:
    """Under --strict, work that is done fails if its depth is not reliable."""
    if outcome.code or outcome.record["reliable"]:
        return outcome
    complain(f"{subject}: the depth is not reliable (--strict)")
    return outcome._replace(code=UNRELIABLE)
