"""Which axis of a bare array is which."""

from typing import Literal

import numpy as np

from .._errors import InputError

Layout = Literal["frames-first", "points-first", "xy-columns"]
LAYOUTS = ("frames-first", "points-first", "xy-columns")


def _step(array: np.ndarray, lag: int = 1) -> float:
    """The typical change along the first axis."""
    steps = np.abs(array[lag:] - array[:-lag])
    steps = steps[np.isfinite(steps)]
    return float(np.median(steps)) if steps.size else np.nan


def _ask(name: str, guess: str, layout: str) -> InputError:
    return InputError(
        f"{name} looks as if it has {guess}; say so with --layout {layout} (layout= in Python), "
        "or give frames-first if it has not"
    )


def _from_matrix(name: str, matrix: np.ndarray, layout: Layout | None) -> np.ndarray:
    for _ in range(2):  # a first row or column that only numbers the others
        counts = matrix[0] - matrix[0, 0] == np.arange(matrix.shape[1])
        matrix = (
            matrix[1:] if len(counts) > 3 and counts.all() and matrix[0, 0] in (0, 1) else matrix
        ).T
    # In a (2F, P) matrix, a row is far more like the next but one than the next.
    corner, even = matrix[:200, :200], matrix.shape[1] % 2 == 0
    if layout is None and even and _step(corner) < 0.7 * _step(corner, 2):
        raise _ask(
            name, "a row for each frame and an x and a y column for each point", "xy-columns"
        )
    if layout == "xy-columns" and even:
        return matrix.reshape(len(matrix), -1, 2)
    matrix = matrix.T if layout == "points-first" else matrix
    if len(matrix) % 2 or layout == "xy-columns":
        count = f"{matrix.shape[1]} columns" if layout == "xy-columns" else f"{len(matrix)} rows"
        raise InputError(f"{name} has {count}, an odd number: x and y come in pairs")
    return matrix.reshape(-1, 2, matrix.shape[1]).mT


def _with_coordinates_last(name: str, array: np.ndarray) -> np.ndarray:
    """From (F, P, 2), MATLAB's (2, P, F), or a (2, P) matrix a frame; each may be homogeneous."""
    options = (array, array.T, array.mT) if array.ndim == 3 else ()
    for option in options:
        if option.shape[2] == 2:
            return option
    for option in options:
        if option.shape[2] == 3 and np.isin(np.nan_to_num(option[..., 2]), (0, 1)).all():
            return np.where(option[..., 2:] == 1, option[..., :2], np.nan)
    raise InputError(f"{name} has shape {array.shape}; tracks are (F, P, 2), (2F, P) or (2, P, F)")


def as_tracks(name: str, array: np.ndarray, layout: Layout | None) -> np.ndarray:
    """(F, P, 2). Without a layout, one that looks unusual is asked about, not guessed."""
    if array.ndim == 2:
        return _from_matrix(name, array, layout)
    tracks = _with_coordinates_last(
        name, array[0] if array.ndim == 4 and len(array) == 1 else array
    )
    corner = tracks[:200, :200]
    across, along = _step(corner), _step(corner.swapaxes(0, 1))
    # Points on a grid are near their neighbours too, but then the frames are not far apart.
    extent = _step(corner.swapaxes(0, 1), max(1, corner.shape[1] // 3))
    if layout is None and across > 3 * along and across > 0.7 * extent:
        raise _ask(name, "points on its first axis and frames on its second", "points-first")
    return tracks.swapaxes(0, 1) if layout == "points-first" else tracks
