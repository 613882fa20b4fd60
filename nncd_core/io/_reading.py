"""Reading a tracker's file, whatever its format."""

from collections.abc import Sequence
from dataclasses import replace
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from .._checks import check_choice
from .._errors import InputError
from .._progress import Callback
from .._tracks import Tracks
from ._archive import read_saved_tracks
from ._files import PathLike, reading
from ._matrix import read_matrix
from ._readers.arrays import read_arrays, with_visibility
from ._readers.cleaning import in_pixels, seen_points
from ._readers.damage import readable
from ._readers.detections import read_json
from ._readers.folders import read_folder
from ._readers.hdf5 import read_hdf5
from ._readers.layouts import LAYOUTS, Layout
from ._readers.poses import Poses, noted
from ._readers.roles import Columns, Named
from ._readers.skeletons import with_skeleton
from ._readers.sniffing import kind_of
from ._readers.spreadsheets import open_sheet
from ._readers.subjects import one_subject
from ._readers.tables import read_table
from ._readers.text import Table
from ._readers.variables import variables
from ._video.tracking import tracks_in


def _poses(
    path: Path, kind: str, variable: str | None, layout: Layout | None, named: Named
) -> list[Poses]:
    match kind:
        case "folder":
            return read_folder(path)
        case "JSON":
            return read_json(path.read_bytes(), layout)
        case "HDF5":
            return read_hdf5(path, variable, layout, named)
        case "spreadsheet":
            table, notes = open_sheet(path, variable)
            return [
                replace(p, rows=noted(p.rows, *notes)) for p in read_table(table, layout, named)
            ]
        case "text":
            return read_table(Table.open(path), layout, named)
    return read_arrays(variables(path, kind), variable, layout, named, edges=kind != "MATLAB")


def _is_positive(number: object) -> bool:
    return isinstance(number, Real) and 0 < float(number) < np.inf


def read_tracks(
    path: PathLike,
    *,
    individual: str | int | None = None,
    image_size: tuple[float, float] | None = None,
    visibility: PathLike | None = None,
    variable: str | None = None,
    layout: Layout | None = None,
    fps: float | None = None,
    columns: Columns | None = None,
    box: Sequence[float] | None = None,
    mask: Any = None,
    progress: bool | Callback = False,
) -> Tracks:
    """Read 2D tracks from a tracker's file or folder, whose format is recognised by its content.

    What the file holds and the result does not is said in its `notes`.

    Args:
        individual: which subject, hand or camera, by name or index, where there are several.
        image_size: the width and height. Coordinates that are fractions of the image need it.
        visibility: a second file, (F, P) or (2F, P), with 1 where a point is seen.
        variable: which array, table or sheet holds the tracks, where its name does not tell.
        layout: one of `LAYOUTS`, for a bare array; "frames-first" insists on the usual one.
        fps: the frame rate, in place of the file's.
        columns: the columns whose titles do not tell their roles, as `{"x": "Left", "y": "Top"}`
            or `"x=Left,y=Top"`. The roles are frame, time, point, subject, camera, x, y, z, score,
            visible, hidden and ignore, and `points` picks points by name. A column is a title, a
            number from 1, or a pattern such as `*_u`.
        box, mask, progress: for a video, which is tracked as by `track_video`.
    """
    path, named = Path(path), Named.parse(columns)
    check_choice("layout", layout or LAYOUTS[0], LAYOUTS)
    if image_size is not None and not (
        np.shape(image_size) == (2,) and all(map(_is_positive, image_size))
    ):
        raise InputError(f"the image size must be a positive width and height, not {image_size!r}")
    visible = None if visibility is None else read_matrix(visibility, exact_shape=False)
    with reading(path), readable("tracks"):
        kind = kind_of(path)
        saved = kind == "result" and variable in (None, "tracks")  # which need no cleaning
        if saved or kind in ("video", "folder", "JSON"):
            named.refuse()
        if kind == "video":
            found, saved = tracks_in(path, box, mask, progress), True
        elif box is not None or mask is not None:
            raise InputError("a box or a mask marks the subject in a video, and this is no video")
        elif saved:
            found = read_saved_tracks(path)
        else:
            about, found = one_subject(_poses(path, kind, variable, layout, named), individual)
            found = with_skeleton(seen_points(found), about)
        if visible is not None:
            found = with_visibility(found, str(visibility), visible)
        if not saved or image_size is not None:
            found = in_pixels(found, image_size)
        fps = found.fps if fps is None else fps
        if fps is not None and not _is_positive(fps):
            raise InputError(f"the frame rate must be positive, not {fps!r}")
    return replace(found, fps=fps)
