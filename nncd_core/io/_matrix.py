"""Plain matrices, for `complete`, and true 3D points, for `metrics`."""

from pathlib import Path

import numpy as np

from .._errors import InputError
from ._arrays import numeric, pick, variables
from ._files import PathLike, atomic, reading
from ._text import Table

MATRIX_SUFFIXES = (".npy", ".csv", ".tsv", ".txt")


def is_array_file(path: Path) -> bool:
    with path.open("rb") as file:
        return (
            file.read(6).startswith((b"\x93NUMPY", b"PK\x03\x04", b"MATLAB"))
            or path.suffix.casefold() == ".mat"
        )


def read_matrix(
    path: PathLike, variable: str | None = None, exact_shape: bool = True
) -> np.ndarray:
    """An array from a text, .npy, .npz or .mat file. Empty cells are NaN.

    A wholly empty row or last column of text is refused, or without `exact_shape`, dropped.
    """
    path = Path(path)
    with reading(path):
        if not is_array_file(path):
            return Table.open(path).matrix(exact_shape)
        arrays = variables(path)
        name = pick(
            arrays,
            variable or (next(iter(arrays)) if len(arrays) == 1 else None),
            ("matrix",),
            "the matrix",
        )
        return numeric(name, arrays[name])


def read_points(path: PathLike, variable: str | None = None) -> np.ndarray:
    """(F, P, 3) points from a file that has them so, or as (3F, P) or (3, P, F)."""
    path = Path(path)
    with reading(path):
        if is_array_file(path):
            arrays = variables(path)
            name = pick(arrays, variable, ("points", "truth", "s", "pgth"), "the 3D points")
            points = numeric(name, arrays[name])
        else:
            points = Table.open(path).matrix()
        if points.ndim == 2 and len(points) % 3 == 0:
            return points.reshape(-1, 3, points.shape[1]).mT
        for layout in (points, points.mT, points.T) if points.ndim == 3 else ():
            if layout.shape[2] == 3:
                return layout
        raise InputError(
            f"the points have shape {points.shape}, not (F, P, 3), (3F, P) or (3, P, F)"
        )


def save_matrix(matrix: np.ndarray, path: PathLike, force: bool = False) -> None:
    """Write a matrix as .npy, or as text with commas (.csv), tabs (.tsv) or spaces (.txt)."""
    path = Path(path)
    if (suffix := path.suffix.casefold()) not in MATRIX_SUFFIXES:
        raise InputError(f"{path}: a matrix is saved as {', '.join(MATRIX_SUFFIXES)}")
    with atomic(path, force) as draft, draft.open("wb") as file:
        if suffix == ".npy":
            np.save(file, matrix)
        else:
            np.savetxt(file, matrix, "%.17g", {".csv": ",", ".tsv": "\t", ".txt": " "}[suffix])
