"""Non-rigid structure from motion: 2D tracks in, cameras and 3D shapes out.

Names are imported when first used, so that importing the package costs almost nothing.
"""

# SciPy imports this, which fails once the main thread has ended, as in an `atexit` function.
import concurrent.futures.thread  # noqa: F401
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from . import cameras, datasets, io, metrics, options, penalties, shapes, view, world
    from ._complete import Completion, complete
    from ._errors import (
        BackendFallbackWarning,
        DegenerateInputError,
        InputError,
        MissingExtraError,
        SolverError,
        TooLargeError,
    )
    from ._learn.learning import learn
    from ._learn.live import Pose, Stream
    from ._learn.model import Model
    from ._many import solve_many
    from ._result import Diagnostics, Reconstruction
    from ._solve import solve
    from ._tracks import Tracks
    from .options import AdmmOptions, CameraOptions, RefineOptions, ShapeOptions

__version__ = "0.1.0"
__all__ = [
    "AdmmOptions",
    "BackendFallbackWarning",
    "CameraOptions",
    "Completion",
    "DegenerateInputError",
    "Diagnostics",
    "InputError",
    "MissingExtraError",
    "Model",
    "Pose",
    "Reconstruction",
    "RefineOptions",
    "ShapeOptions",
    "SolverError",
    "Stream",
    "TooLargeError",
    "Tracks",
    "cameras",
    "complete",
    "datasets",
    "io",
    "learn",
    "metrics",
    "options",
    "penalties",
    "shapes",
    "solve",
    "solve_many",
    "view",
    "world",
]

_HOMES = {
    "_complete": ("Completion", "complete"),
    "_errors": tuple(name for name in __all__ if name.endswith(("Error", "Warning"))),
    "_learn.learning": ("learn",),
    "_learn.live": ("Pose", "Stream"),
    "_learn.model": ("Model",),
    "_many": ("solve_many",),
    "_result": ("Diagnostics", "Reconstruction"),
    "_solve": ("solve",),
    "_tracks": ("Tracks",),
    "options": tuple(name for name in __all__ if name.endswith("Options")),
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f".{home}", __name__), name)
    return import_module(f".{name}", __name__)


def __dir__() -> list[str]:
    return __all__
