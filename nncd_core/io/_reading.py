"""Recognising a tracker's file."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from .._checks import check_choice
from .._errors import InputError
from .._tracks import Tracks
from ._arrays import read_arrays, with_visibility
from ._files import PathLike, reading
from ._hdf5 import read_hdf5
from ._layouts import LAYOUTS, Layout
from ._matrix import is_array_file, read_matrix
from ._openpose import read_openpose
from ._subjects import Subject, choose, in_pixels, unseen_as_nan
from ._tables import read_table

_NOT_TRACKS = {
    ".trc": "a TRC file holds 3D markers, not 2D tracks",
    ".c3d": "a C3D file holds 3D markers, not 2D tracks",
    ".json": "give the folder of OpenPose's JSON files, not one of them",
    ".xlsx": "save the sheet as CSV first",
    ".pkl": "pickles can run code, so they are not read; save the tracks as .npz",
    ".pickle": "pickles can run code, so they are not read; save the tracks as .npz",
    ".pt": "PyTorch files are pickles, so they are not read; save the tracks as .npz",
}


def _subjects(path: Path, variable: str | None, layout: Layout | None) -> list[Subject]:
    if path.is_dir():
        return read_openpose(path)
    if advice := _NOT_TRACKS.get(path.suffix.casefold()):
        raise InputError(advice)
    if is_array_file(path):
        return read_arrays(path, variable, layout)
    with path.open("rb") as file:
        hdf5 = file.read(4) == b"\x89HDF"
    return read_hdf5(path, variable) if hdf5 else read_table(path, layout)


def read_tracks(
    path: PathLike,
    *,
    individual: str | int | None = None,
    image_size: tuple[float, float] | None = None,
    visibility: PathLike | None = None,
    variable: str | None = None,
    layout: Layout | None = None,
    fps: float | None = None,
) -> Tracks:
    """Read 2D tracks from a tracker's file or folder, whose format is recognised by its content.

    Args:
        individual: which subject, by name or index, where there are several.
        image_size: the width and height, for coordinates that are fractions of the image.
        visibility: a second file, (F, P) or (2F, P), with 1 where a point is seen.
        variable: which array holds the tracks, where its name does not tell.
        layout: for a bare array that is "points-first", as (P, F, 2), or has "xy-columns", as
            (F, 2P); or "frames-first" to insist on the usual one.
        fps: the frame rate, in place of the file's.
    """
    path = Path(path)
    check_choice("layout", layout or LAYOUTS[0], LAYOUTS)
    visible = None if visibility is None else read_matrix(visibility, exact_shape=False)
    with reading(path):
        found = choose(_subjects(path, variable, layout), individual)
        fps = found.fps if fps is None else fps
        if fps is not None and not 0 < fps < np.inf:
            raise InputError(f"the frame rate must be positive, not {fps!r}")
        if visible is not None:
            found = with_visibility(found, str(visibility), visible)
        tracks = unseen_as_nan(
            found.tracks, found.confidence, found.format not in ("arrays", "text matrix")
        )
        tracks = in_pixels(
            tracks, image_size, found.format in ("wide table", "long table", "OpenPose")
        )
        confidence = found.confidence
        if confidence is not None:  # a point that a person placed has a position but no score
            top = np.fmax.reduce(confidence, axis=None, initial=0) or 1
            confidence = np.where(np.isnan(tracks[..., 0]), 0, np.nan_to_num(confidence, nan=top))
    return replace(found, tracks=tracks, confidence=confidence, fps=fps)
