"""Opening and writing files safely."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from .._errors import InputError, TooLargeError
from .._memory import shortage
from ._drafts import clear_drafts, draft_folder

type PathLike = str | os.PathLike[str]


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Put the file's name on every error. Parsers meet damage with errors of many kinds."""
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    if path.is_file() and not path.stat().st_size:
        raise InputError(f"{path}: the file is empty")
    try:
        yield
    except InputError as error:
        raise type(error)(f"{path}: {error}") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: this is not UTF-8 text; save it as UTF-8") from error
    except MemoryError as error:
        raise TooLargeError(f"{path}: for what it holds or declares, {shortage(error)}") from error
    except ImportError:
        raise
    except Exception as error:
        raise InputError(f"{path}: cannot be read ({type(error).__name__}: {error})") from error


def refuse_existing(path: Path, force: bool) -> None:
    if not path.parent.is_dir():
        raise InputError(f"{path}: the folder {path.parent} does not exist")
    if os.path.lexists(path) and not force:
        raise InputError(f"{path} exists; use --force (force=True in Python) to replace it")


def _check_room(draft: Path) -> None:
    """Raise if the file can grow no more, which is how a write that ran out of room leaves it.

    Libraries that write through C, such as ezc3d and `np.save`, can miss that error themselves.
    """
    with draft.open("r+b", buffering=0) as file:
        size = file.seek(0, os.SEEK_END)
        file.write(b"\0")
        file.truncate(size)


def _publish(draft: Path, path: Path) -> None:
    if not os.path.lexists(path):
        os.replace(draft, path)
    elif draft.is_dir():  # no system swaps two folders in one step
        old = draft.with_name("replaced")
        try:
            os.replace(path, old)
            os.replace(draft, path)
        finally:
            if not os.path.lexists(path):
                os.replace(old, path)
    else:
        with draft.open("r+b") as file:  # a network disk may say only now that it is full
            os.fsync(file.fileno())
        os.replace(draft, path)


@contextmanager
def drafting(path: Path, force: bool) -> Iterator[Path]:
    """A place to write a file or a folder, which takes the name `path` only once it is whole."""
    refuse_existing(path, force)
    try:
        with draft_folder(path.parent) as folder:
            draft = folder / path.name
            try:
                yield draft
            finally:  # after a failure too, since it names the cause better than libraries do
                if draft.is_file():
                    _check_room(draft)
            refuse_existing(path, force)
            _publish(draft, path)
    except OSError as error:
        message = f"{path} was not written: {error.strerror or error}"
        raise (OSError(error.errno, message) if error.errno else OSError(message)) from error


def atomic(path: Path, force: bool) -> AbstractContextManager[Path]:
    """`drafting`, once the drafts of killed runs are cleared from the folder."""
    clear_drafts(path.parent)
    return drafting(path, force)
