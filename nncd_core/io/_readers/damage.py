"""What to say when a file is damaged, or declares too much."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..._backend import NUMPY
from ..._checks import check_memory
from ..._errors import InputError, TooLargeError

_BEST_COMPRESSION = 2000  # twice what deflate can reach
_SMALL = 2**27  # bytes that any file may declare


@contextmanager
def readable(kind: str) -> Iterator[None]:
    """Parsers meet damage with errors of many kinds, which mean nothing to a user."""
    try:
        yield
    except InputError, ImportError, UnicodeDecodeError, MemoryError:
        raise
    except Exception as error:
        cause = "it is damaged, cut short, or laid out in a way that nncd does not know"
        cause = "permission is denied" if isinstance(error, PermissionError) else cause
        raise InputError(f"cannot be read as {kind}: {cause}") from error


def check_declared(path: Path, name: str, shape: tuple[int, ...], itemsize: int = 8) -> None:
    """Refuse, before it is read, an array that the file cannot hold or the memory cannot take."""
    needed = float(itemsize)
    for side in shape:
        needed *= side
    size = path.stat().st_size
    if needed > max(_SMALL, _BEST_COMPRESSION * size):
        raise TooLargeError(
            f"{name} declares the shape {shape}, which takes {needed / 1e9:.1f} GB, but the file "
            f"has only {size:,} bytes; it is damaged, or almost empty"
        )
    if needed > _SMALL:
        check_memory(NUMPY, needed, f"{name}, of shape {shape},")
