"""Hidden folders in which outputs are written, until they are whole.

A writer locks a file in its folder. The system lifts the lock however the process ends, so a
folder that can be locked was left by a kill, and one that cannot is still in use.
"""

import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

_PREFIX = ".nncd-draft-"
_LOCK = ".lock"


def _lock(file: BinaryIO) -> None:
    """Raises BlockingIOError if another has it, and OSError on a file system without locks."""
    if sys.platform == "win32":
        import msvcrt

        try:
            msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
        except PermissionError as error:
            raise BlockingIOError from error
    else:
        import fcntl

        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)


def clear_drafts(parent: Path) -> None:
    """Remove the drafts that killed runs left in this folder."""
    with suppress(OSError):  # a folder may allow writing and not listing
        for name in os.listdir(parent):
            if name.startswith(_PREFIX) and not (folder := parent / name).is_symlink():
                with suppress(OSError):
                    with (folder / _LOCK).open("ab") as lock:
                        _lock(lock)
                        shutil.rmtree(folder, ignore_errors=True)
                    shutil.rmtree(folder)  # Windows and NFS keep a file while it is open


@contextmanager
def draft_folder(parent: Path) -> Iterator[Path]:
    """A new folder in `parent`, which is removed afterwards."""
    while True:  # another run may clear it in the instant before it is locked
        with tempfile.TemporaryDirectory("", _PREFIX, parent, ignore_cleanup_errors=True) as name:
            try:
                lock = Path(name, _LOCK).open("ab")  # noqa: SIM115
            except FileNotFoundError:
                continue
            with lock:
                try:
                    _lock(lock)
                except BlockingIOError:
                    continue
                except OSError:
                    pass  # without locks, nobody clears it either
                if os.path.exists(lock.name):
                    yield Path(name)
                    return
