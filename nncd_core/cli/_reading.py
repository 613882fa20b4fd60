"""What `solve` and `learn` share: their files, and the options of `read_tracks`."""

import os
from argparse import Namespace
from pathlib import Path
from typing import Any

_PASSED = ("individual", "image_size", "variable", "layout", "fps", "columns", "visibility")


def distinct_inputs(given: list[Path]) -> list[Path]:
    """Each file once, and none that `solve` made of another, as a pattern may match those too."""
    files = {os.path.abspath(file): file for file in given}
    made = {f"{base}.nncd" for path in files for base in (path, os.path.splitext(path)[0])}
    return [file for path, file in files.items() if os.path.splitext(path)[0] not in made]


def reading_options(arguments: Namespace) -> dict[str, Any]:
    options = {name: getattr(arguments, name) for name in _PASSED}
    if arguments.scheduler and arguments.visibility:  # its workers have folders of their own
        options["visibility"] = arguments.visibility.absolute()
    return options
