"""Opening and writing files safely."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias

from .._errors import InputError

PathLike: TypeAlias = str | os.PathLike[str]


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
    except (ImportError, MemoryError):
        raise
    except Exception as error:
        raise InputError(f"{path}: cannot be read ({type(error).__name__}: {error})") from error


def refuse_existing(path: Path, force: bool) -> None:
    if not path.parent.is_dir():
        raise InputError(f"{path}: the folder {path.parent} does not exist")
    if os.path.lexists(path) and not force:
        raise InputError(f"{path} exists; use --force (force=True in Python) to replace it")


@contextmanager
def atomic(path: Path, force: bool) -> Iterator[Path]:
    """A place to write a file or a folder, which takes the name `path` only once it is whole."""
    refuse_existing(path, force)
    with tempfile.TemporaryDirectory(prefix=".nncd-", dir=path.parent) as folder:
        draft = Path(folder, path.name)
        yield draft
        refuse_existing(path, force)
        if draft.is_dir() and os.path.lexists(path):
            shutil.move(path, Path(folder, "replaced-" + path.name))
        os.replace(draft, path)
