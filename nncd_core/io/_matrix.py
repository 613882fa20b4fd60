"""Plain matrices, for `complete`, and true 3D points, for `metrics`."""

from pathlib import Path

import numpy as np

from .._errors import InputError
from ._files import PathLike, atomic, reading
from ._readers.damage import readable
from ._readers.roles import Named
from ._readers.sniffing import kind_of
from ._readers.spreadsheets import open_sheet
from ._readers.subjects import one_subject
from ._readers.tables import has_header, read_table
from ._readers.text import Table
from ._readers.variables import numeric, pick, variables

MATRIX_SUFFIXES = (".npy", ".csv", ".tsv", ".txt")
_POINTS = ("points", "truth", "s", "pgth")  # the usual names of their variable
_NEARER = 0.9  # rows of different axes are no nearer than those of one; frames in order are


def _table(path: Path, variable: str | None) -> Table | None:
    match kind_of(path):
        case "text":
            return Table.open(path)
        case "spreadsheet":
            return open_sheet(path, variable)[0]
    return None


def _array(path: Path, variable: str | None, usual: tuple[str, ...], what: str) -> np.ndarray:
    if (kind := kind_of(path)) not in ("NumPy", "MATLAB", "result"):
        raise InputError(f"{what} must be in a text, .xlsx, .npy, .npz or .mat file")
    arrays = variables(path, kind)
    name = pick(arrays, variable, usual, what)
    return numeric(name, arrays[name])


def _titled_points(table: Table) -> np.ndarray:
    found = one_subject(read_table(table, None, Named({})), None)[1]
    if found.depth_hint is None:
        raise InputError("its points have x and y columns, but no z")
    return np.dstack([found.tracks, found.depth_hint])


def read_matrix(
    path: PathLike, variable: str | None = None, exact_shape: bool = True
) -> np.ndarray:
    """An array from a text, .xlsx, .npy, .npz or .mat file. Empty cells are NaN.

    In text, an empty row between others, or an empty last column, is refused. Without
    `exact_shape`, such a row is NaN and such a column is dropped.
    """
    path = Path(path)
    with reading(path), readable("numbers"):
        if table := _table(path, variable):
            return table.matrix(exact_shape)
        return _array(path, variable, ("matrix",), "the matrix")


def _has_frames_as_rows(matrix: np.ndarray) -> bool:
    """In (3F, P), a row is most like the one three further on. In (F, 3P), like the next."""
    if len(matrix) <= 3 or matrix.shape[1] % 3:
        return False
    near, far = (np.nansum(np.abs(matrix[lag:] - matrix[:-lag])) for lag in (1, 3))
    return bool(near < _NEARER * far)


def read_points(path: PathLike, variable: str | None = None) -> np.ndarray:
    """(F, P, 3) points from a file that has them so, as (3F, P) or (3, P, F), or under titles."""
    path = Path(path)
    with reading(path), readable("numbers"):
        if (table := _table(path, variable)) and has_header(table):
            return _titled_points(table)
        points = table.matrix() if table else _array(path, variable, _POINTS, "the 3D points")
        if points.ndim == 2 and _has_frames_as_rows(points):
            raise InputError(
                "each row seems to be a whole frame, and nothing says which columns are x, y and "
                "z; give them titles, such as nose_x, or save the points as (F, P, 3)"
            )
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
