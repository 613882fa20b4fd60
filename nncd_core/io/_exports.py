"""Results in other programs' formats."""

import re
import struct
import textwrap
from collections.abc import Callable
from pathlib import Path

import numpy as np

from .._errors import InputError, require
from ._contents import Export
from ._digits import joined, number_cells, text_cells

_DIGITS = 9  # significant ones in text, which keep a float32 exactly
_STD_DIGITS = 4
_BLOCK = 8000  # points that are turned into text at a time, which then stay in the cache
_MOST_C3D = 65535  # frames: the count has 16 bits
_C3D_BLOCK, _C3D_POINT = 512, 16  # bytes
_PLY_FACE = np.dtype([("count", "u1"), ("corners", "<i4", 3)])
_COMMENT_WIDTH = 200  # C3D's strings end at 255 characters, and some PLY readers' lines too


def _as_text(name: str) -> str:
    """A name that a spreadsheet will not take for a formula."""
    return (
        "'" + name
        if name.lstrip().startswith(("=", "+", "-", "@")) or name[:1] in ("\t", "\r")
        else name
    )


def write_mat(export: Export, path: Path) -> None:
    from scipy.io import savemat

    result, placement = export.result, export.placement
    if export.points.nbytes >= 2**31:
        raise InputError("a .mat file holds at most 2 GB a variable; save this result as .npz")
    points = result.points.shape[1]
    contents = Export(result, None, None).marks() | {
        "S": result.S,
        "Rs": result.R,
        "S_camera": result.points.mT.reshape(-1, points),
        "observed": result.observed,
        "outliers": result.outliers,
        "depth_std": result.depth_std,
        "names": None if result.names is None else np.array(result.names, object),
        "frames": result.frames,
        "triangles": None if result.triangles is None else result.triangles + 1,  # as MATLAB counts
        "colours": result.colours,
        "reason": result.diagnostics.reason,
    }
    if placement:
        contents["S_placed"] = placement.points.mT.reshape(-1, points)
        contents["placed_axes"] = export.marks()["axes"]
    with path.open("wb") as file:
        savemat(file, {name: value for name, value in contents.items() if value is not None})


def _write_rows(
    export: Export, path: Path, head: str, cells: Callable[[slice], list[np.ndarray]]
) -> None:
    """A text file, from the columns of cells for each block of frames."""
    frames, points, _ = export.points.shape
    step = max(1, _BLOCK // points)
    with path.open("wb") as file:
        file.write(head.encode(errors="replace"))
        for start in range(0, frames, step):
            file.write(joined(cells(slice(start, start + step))))


def write_csv(export: Export, path: Path) -> None:
    """One row for each point in each frame. CSV has no comments, so each row has the verdict."""
    result, placement, marks = export.result, export.placement, export.marks()
    points, deviations = export.points, export.depth_std
    constants = {
        name: f"{marks[name]:.4g}" if name in marks else ""
        for name in ("reliable", "expected_error", "depth_scale")
    }
    if placement:
        constants |= {"axes": placement.frame, "unit": "m" if placement.in_metres else "tracks"}
    numbers = text_cells([f"{number:d}" for number in export.frame_numbers.astype(int).tolist()])
    names = text_cells([',"' + _as_text(name).replace('"', '""') + '"' for name in export.names])
    flags = text_cells([",0,0", ",0,1", ",1,0", ",1,1"])
    ending = text_cells(["".join(f",{value}" for value in constants.values()) + "\n"])

    def cells(frames: slice) -> list[np.ndarray]:
        coordinates = number_cells(points[frames], _DIGITS, b",")
        return [
            numbers[frames, None],
            names,
            coordinates.reshape(*coordinates.shape[:2], -1),
            flags.take(2 * result.observed[frames] + result.outliers[frames], axis=0),
            *([] if deviations is None else [number_cells(deviations[frames], _STD_DIGITS, b",")]),
            ending,
        ]

    columns = ["frame,point,x,y,z,observed,outlier", *["depth_std"] * (deviations is not None)]
    # The byte-order mark makes spreadsheets read accents rightly.
    _write_rows(export, path, "\ufeff" + ",".join([*columns, *constants]) + "\n", cells)


def write_ply(export: Export, folder: Path) -> None:
    """A binary PLY for each frame, of the solved points. `index` says which point each one is.

    A surface has its triangles, and points from a video their colours.
    An unsolved frame has no file, since Blender refuses one without vertices.
    """
    folder.mkdir()
    colours, triangles = export.result.colours, export.result.triangles
    fields = [("xyz", "<f4", 3), ("index", "<i4"), ("observed", "u1")]
    properties = ["float x", "float y", "float z", "int index", "uchar observed"]
    if colours is not None:
        fields.append(("colour", "u1", 3))
        properties += ["uchar red", "uchar green", "uchar blue"]
    comments = [
        f"comment {name} {line}"
        for name, value in export.marks().items()
        for line in textwrap.wrap(
            value if isinstance(value, str) else f"{value:.4g}", _COMMENT_WIDTH
        )
    ]
    head = "\n".join(["ply", "format binary_little_endian 1.0", *comments, "element vertex "])
    tail = "".join(f"\nproperty {p}" for p in properties)
    faces = np.zeros(0 if triangles is None else len(triangles), _PLY_FACE)
    if len(faces):
        tail += f"\nelement face {len(faces)}\nproperty list uchar int vertex_indices"
    for number, points, observed in zip(
        export.frame_numbers, export.points, export.result.observed, strict=True
    ):
        is_solved = np.isfinite(points[:, 2])
        if len(solved := np.flatnonzero(is_solved)):
            vertices = np.empty(len(solved), fields)
            vertices["xyz"], vertices["index"] = points[solved], solved
            vertices["observed"] = observed[solved]
            if colours is not None:
                vertices["colour"] = colours[solved]
            if len(faces):
                faces["count"], faces["corners"] = 3, (np.cumsum(is_solved) - 1)[triangles]
            header = f"{head}{len(solved)}{tail}\nend_header\n".encode()
            (folder / f"frame_{number:06d}.ply").write_bytes(
                header + vertices.tobytes() + faces.tobytes()
            )


def write_trc(export: Export, path: Path) -> None:
    """OpenSim's marker format. Readers pass over the file's name, so the verdict follows it."""
    (frames, points, _), rate = export.points.shape, export.row_rate
    names = [_as_text(re.sub(r"\s+", "_", name)) for name in export.names]
    marks = export.marks(y_up=True)
    head = [
        f"PathFileType\t4\t(X/Y/Z)\t{_as_text(path.name)} ({marks['verdict']}; {marks['axes']})",
        "DataRate\tCameraRate\tNumFrames\tNumMarkers\tUnits\tOrigDataRate\tOrigDataStartFrame\tOrigNumFrames",
        f"{rate:g}\t{rate:g}\t{frames}\t{points}\tmm\t{rate:g}\t1\t{frames}",
        "Frame#\tTime\t" + "".join(f"{name}\t\t\t" for name in names),
        "\t\t" + "\t".join(f"{axis}{index + 1}" for index in range(points) for axis in "XYZ"),
    ]
    numbers, times = text_cells([str(row + 1) for row in range(frames)]), export.times

    def cells(block: slice) -> list[np.ndarray]:
        coordinates = (export.points[block] * export.to_markers).reshape(-1, 3 * points)
        values = number_cells(np.column_stack([times[block], coordinates]), _DIGITS, b"\t")
        return [numbers[block], values.reshape(len(values), -1), text_cells(["\n"])]

    _write_rows(export, path, "\n".join(head) + "\n\n", cells)


def _check_c3d_length(path: Path, markers: int) -> None:
    """ezc3d does not look at whether its writes succeed."""
    with path.open("rb") as file:
        header = file.read(_C3D_BLOCK).ljust(_C3D_BLOCK, b"\0")
    (first_block,) = struct.unpack_from("<H", header, 16)  # of the data, counted from 1
    if (
        not first_block
        or path.stat().st_size < (first_block - 1) * _C3D_BLOCK + markers * _C3D_POINT
    ):
        raise OSError("the file came out short; the disk may be full")


def write_c3d(export: Export, path: Path) -> None:
    """The verdict is in a group of parameters named NNCD."""
    frames, points, _ = export.points.shape
    if frames > _MOST_C3D or points > 255:
        raise InputError(
            f"C3D holds up to {_MOST_C3D} frames of 255 points, not {frames} of {points}; "
            "use .trc or .npz"
        )
    file = require("ezc3d", "io").c3d()
    parameters = file["parameters"]["POINT"]
    parameters["RATE"]["value"], parameters["UNITS"]["value"] = [export.row_rate], ["mm"]
    parameters["LABELS"]["value"] = [
        name.encode()[:100].decode(errors="ignore") for name in export.names
    ]
    file.add_parameter("POINT", "X_SCREEN", "+X")
    file.add_parameter("POINT", "Y_SCREEN", "+Y")
    for name, value in export.marks(y_up=True).items():
        value = textwrap.wrap(value, _COMMENT_WIDTH) if isinstance(value, str) else float(value)
        file.add_parameter("NNCD", name.upper(), value)
    file["data"]["points"] = np.concatenate(
        [(export.points * export.to_markers).T, np.ones((1, points, frames))]
    )
    file.write(str(written := path.with_name("markers.c3d")))  # it would rename any other suffix
    written.replace(path)
    _check_c3d_length(path, frames * points)
