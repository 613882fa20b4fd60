"""The CUDA form of each kernel, on CuPy arrays. Nothing here waits for the device.

Each `.cu` file is compiled by NVRTC with `real` defined as float or double. This module compiles
and launches them, and the others give each its arguments.
"""

from functools import cache
from importlib import import_module, resources
from typing import Any

import numpy as np

from .. import Array
from .chained import multiply_banded
from .pairs import chain_margins, measure_pairs, pair_springs, path_bends
from .published import accelerate, descend_triplets, gradient_step, pool, project_rows
from .shapes import (
    align_shapes,
    blend_axes,
    body_shapes,
    free_directions,
    mirror_moments,
    project_out,
)
from .sheets import sheet_energies, sheet_model
from .subspace import diagonalise, orthonormal_rows
from .systems import (
    add_springs,
    frame_solutions,
    invert_positive,
    move_points,
    solve_frames,
    solve_packed,
)
from .tracks import (
    fill_gaps,
    place_mixtures,
    place_points,
    project_tracks,
    read_tracks,
    signs_of_loss,
)

__all__ = [
    "accelerate",
    "add_springs",
    "align_shapes",
    "blend_axes",
    "body_shapes",
    "chain_margins",
    "descend_triplets",
    "diagonalise",
    "fill_gaps",
    "frame_solutions",
    "free_directions",
    "gradient_step",
    "invert_positive",
    "measure_pairs",
    "mirror_moments",
    "move_points",
    "multiply_banded",
    "orthonormal_rows",
    "pair_springs",
    "path_bends",
    "place_mixtures",
    "place_points",
    "pool",
    "project_out",
    "project_rows",
    "project_tracks",
    "read_tracks",
    "sheet_energies",
    "sheet_model",
    "signs_of_loss",
    "solve_frames",
    "solve_packed",
]

PANEL = 16  # pivots that an inversion takes at once
THREADS = PANEL**2  # of a block


def source(name: str) -> str:
    """The text that NVRTC compiles for the `.cu` file of this name."""
    files = resources.files(__name__)
    return "".join(files.joinpath(f"{part}.cu").read_text("utf-8") for part in ("common", name))


def options(dtype: Any) -> tuple[str, ...]:
    """NVRTC's options for float32 or float64."""
    real = {"float32": "float", "float64": "double"}[np.dtype(dtype).name]
    return (f"-Dreal={real}", f"-DTHREADS={THREADS}", f"-DPANEL={PANEL}")


@cache
def library() -> Any:
    """CuPy, which is imported at its first use."""
    return import_module("cupy")


@cache
def _kernel(name: str, dtype: Any) -> Any:
    return library().RawKernel(source(name), name, options(dtype))


def launch(name: str, dtype: Any, blocks: int, *arguments: Any) -> None:
    """Integers go as long long and floats as double. Arrays that are written are contiguous.

    The kernel reads raw memory, so every array must already have the type that it declares.
    """
    contiguous = library().ascontiguousarray
    converted = [
        np.int64(a)
        if isinstance(a, int)
        else np.float64(a)
        if isinstance(a, float)
        else contiguous(a)
        for a in arguments
    ]
    if blocks:
        _kernel(name, dtype)((blocks,), (THREADS,), tuple(converted))


def fresh(array: Array) -> Array:
    return array.copy(order="C")


def like(*arrays: Array) -> list[Array]:
    return [library().empty(array.shape, array.dtype) for array in arrays]
