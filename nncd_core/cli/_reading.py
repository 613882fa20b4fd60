"""What `solve` and `learn` share: the options of `read_tracks`."""

from argparse import Namespace
from typing import Any

_PASSED = ("individual", "image_size", "variable", "layout", "fps", "columns", "visibility")


def reading_options(arguments: Namespace) -> dict[str, Any]:
    options = {name: getattr(arguments, name) for name in _PASSED}
    if arguments.scheduler and arguments.visibility:  # its workers have folders of their own
        options["visibility"] = arguments.visibility.absolute()
    return options
