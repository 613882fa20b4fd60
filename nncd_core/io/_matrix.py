"""Plain matrices, for `complete`, and true 3D points, for `metrics`."""

from pathlib import Path

import numpy as np

from .._errors import InputError
from ._files import PathLike, atomic, reading
from ._readers.sniffing import kind_of, readable
from ._readers.spreadsheets import open_sheet
from ._readers.text import Table
from ._readers.variables import numeric, pick, variables

MATRIX_SUFFIXES = (".npy", ".csv", ".tsv", ".txt")


def _array(
    path: Path, variable: str | None, usual: tuple[str, ...], what: str, exact_shape: bool
) -> np.ndarray:
    with readable("numbers"):
        kind = kind_of(path)
        if kind in ("text", "spreadsheet"):
            table = Table.open(path) if kind == "text" else open_sheet(path, variable)[0]
            return table.matrix(exact_shape)
        if kind not in ("NumPy", "MATLAB", "result"):
            raise InputError(f"{what} must be in a text, .xlsx, .npy, .npz or .mat file")
        arrays = variables(path, kind)
        name = pick(arrays, variable, usual, what)
        return numeric(name, arrays[name])


def read_matrix(
    path: PathLike, variable: str | None = None, exact_shape: bool = True
) -> np.ndarray:
    """An array from a text, .xlsx, .npy, .npz or .mat file. Empty cells are NaN.

    A wholly empty row or last column of text is refused. Without `exact_shape`, such a row is NaN
    and such a column is dropped.
    """
    path = Path(path)
    with reading(path):
        return _array(path, variable, ("matrix",), "the matrix", exact_shape)


def read_points(path: PathLike, variable: str | None = None) -> np.ndarray:
    """(F, P, 3) points from a file that has them so, or as (3F, P) or (3, P, F)."""
    path = Path(path)
    with reading(path):
        points = _array(path, variable, ("points", "truth", "s", "pgth"), "the 3D points", False)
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
