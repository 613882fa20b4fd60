"""What each output was made from, so that `--skip-existing` skips only finished work.

Some formats have no place for that, so it stands in a hidden folder beside the outputs. Files are
known by their content: they may be moved or copied, as long as that folder goes with the outputs.
"""

import hashlib
import json
import os
import shutil
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from .._errors import InputError

_FOLDER = ".nncd"


def digest(path: Path) -> str | None:
    """Of a file's or a folder's content. A pipe has none, since it can be read only once."""
    if path.is_dir():
        # Hidden entries and outputs of our own come and go in a folder of inputs.
        own = [e for e in sorted(path.iterdir()) if e.name[0] != "." and ".nncd." not in e.name]
        listing = [(entry.name, digest(entry)) for entry in own]
        return hashlib.sha256(json.dumps(listing).encode()).hexdigest()
    if not path.is_file():
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def is_empty(path: Path) -> bool:
    """Whether replacing it would lose nothing."""
    return not any(path.iterdir()) if path.is_dir() else path.is_file() and not path.stat().st_size


def comparable(options: dict[str, Any]) -> dict[str, Any]:
    """The options that were given, as JSON brings them back. A file counts by its content."""
    given = {name: value for name, value in options.items() if value is not None}
    return json.loads(json.dumps(given, default=digest))


def _place(output: Path) -> Path:
    return output.parent / _FOLDER / f"{output.name}.json"


class Receipt(NamedTuple):
    input: str  # its path, for messages
    input_digest: str | None
    options: dict[str, Any]
    output_digest: str | None
    reliable: bool

    def keep(self, output: Path) -> None:
        """Call it before the output appears, so that no kill leaves an output without one."""
        place = _place(output)
        try:
            with suppress(FileExistsError):
                place.parent.mkdir()
                with suppress(OSError):  # whoever may write outputs here may write receipts
                    shutil.copymode(output.parent, place.parent)
            place.unlink(missing_ok=True)
            place.write_text(json.dumps(self._asdict()), "ascii")
        except OSError as error:
            warnings.warn(f"--skip-existing will not know {output}: {error}", stacklevel=1)


def matching_receipt(
    output: Path, source: Path, source_digest: str | None, options: dict[str, Any]
) -> Receipt:
    """The receipt of an existing output. Raises unless it shows this very work."""
    try:
        receipt = Receipt(**json.loads(_place(output).read_bytes()))
    except OSError, ValueError, TypeError:
        problem = "there is no record of what it was made from"
    else:
        changed = [k for k in receipt.options | options if receipt.options.get(k) != options.get(k)]
        if receipt.output_digest != digest(output):
            problem = "it has changed since nncd wrote it"
        elif source_digest is None or receipt.input_digest != source_digest:
            earlier = "an earlier version of " * (receipt.input == os.path.abspath(source))
            problem = f"it was made from {earlier}{receipt.input}"
        elif changed:
            problem = f"it was made with another --{changed[0].replace('_', '-')}"
        else:
            return receipt
    raise InputError(
        f"{output} exists, but {problem}; write elsewhere, or add --force to replace it"
    )
