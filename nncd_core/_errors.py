"""Errors and warnings."""

import importlib
from types import ModuleType


class InputError(ValueError):
    """An argument or a file cannot be used; the message says why."""


class DegenerateInputError(InputError):
    """The tracks hold no depth, to rounding."""


class TooLargeError(InputError):
    """The problem needs more memory than there is."""


class SolverError(ArithmeticError):
    """A factorisation failed, or a stage produced numbers that are not finite."""


class MissingExtraError(ImportError):
    """An optional dependency is not installed."""


class BackendFallbackWarning(UserWarning):
    """CuPy was asked for, but the CPU is doing the work."""


def require(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say which extra has it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"this needs {module.partition('.')[0]}, from nncd's '{extra}' extra: "
            f"run pip install '.[{extra}]' in the nncd checkout"
        ) from error
