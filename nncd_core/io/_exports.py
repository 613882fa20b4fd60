"""Results in other programs' formats. Every writer takes NumPy arrays."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from .._errors import InputError, require
from .._result import Reconstruction
from ._archive import AXES

DEFAULT_FPS = 30.0  # for formats that need a rate when the input had none
Y_UP = np.array([1.0, -1.0, -1.0])  # a half turn about x: y up, z towards the camera
_MOST_C3D = 65535  # frames: the count has 16 bits


def point_names(result: Reconstruction) -> list[str]:
    return list(result.names or (f"p{index}" for index in range(result.points.shape[1])))


def frame_numbers(result: Reconstruction) -> np.ndarray:
    return np.arange(len(result.points)) if result.frames is None else result.frames


def row_rate(result: Reconstruction) -> float:
    """Rows a second: the frame rate, less if only every few frames were tracked."""
    numbers = frame_numbers(result)
    return (result.fps or DEFAULT_FPS) / max(1, int(numbers[1] - numbers[0]))


def _as_text(name: str) -> str:
    """A name that a spreadsheet will not take for a formula."""
    return (
        "'" + name
        if name.lstrip().startswith(("=", "+", "-", "@")) or name[:1] in ("\t", "\r")
        else name
    )


def write_mat(result: Reconstruction, path: Path) -> None:
    from scipy.io import savemat

    if result.points.nbytes >= 2**31:
        raise InputError("a .mat file holds at most 2 GB a variable; save this result as .npz")
    points = result.points.shape[1]
    contents = {
        "S": result.S,
        "Rs": result.R,
        "S_camera": result.points.mT.reshape(-1, points),
        "observed": result.observed,
        "outliers": result.outliers,
        "depth_std": result.depth_std,
        "names": None if result.names is None else np.array(result.names, object),
        "frames": result.frames,
        "reliable": result.reliable,
        "reason": result.diagnostics.reason,
        "axes": AXES,
    }
    with path.open("wb") as file:
        savemat(file, {name: value for name, value in contents.items() if value is not None})


def _write_rows(path: Path, head: str, pattern: str, blocks: Iterator[list[Any]]) -> None:
    """Text rows from blocks of cells. One format call a block is far faster than one a row."""
    with path.open("w", encoding="utf-8", newline="") as file:
        file.write(head)
        for cells in blocks:
            file.write(pattern * (len(cells) // pattern.count("%")) % tuple(cells))


def _frame_blocks(result: Reconstruction) -> Iterator[slice]:
    frames, points, _ = result.points.shape
    step = max(1, 20000 // points)
    return (slice(start, start + step) for start in range(0, frames, step))


def write_csv(result: Reconstruction, path: Path) -> None:
    """One row for each point in each frame."""
    names = np.array(
        ['"' + _as_text(name).replace('"', '""') + '"' for name in point_names(result)], object
    )
    numbers, extra = frame_numbers(result), [] if result.depth_std is None else [result.depth_std]

    def cells(frames: slice) -> list[Any]:
        arrays = [*np.moveaxis(result.points, 2, 0), result.observed, result.outliers, *extra]
        columns = [numbers[frames, None], names, *(array[frames] for array in arrays)]
        return np.stack(np.broadcast_arrays(*columns), axis=2, dtype=object).ravel().tolist()

    # The byte-order mark makes spreadsheets read accents rightly.
    head = "\ufeffframe,point,x,y,z,observed,outlier" + ",depth_std" * len(extra) + "\n"
    _write_rows(
        path,
        head,
        "%d,%s,%.9g,%.9g,%.9g,%d,%d" + ",%.4g" * len(extra) + "\n",
        map(cells, _frame_blocks(result)),
    )


def write_ply(result: Reconstruction, folder: Path) -> None:
    """A binary PLY for each frame, of the solved points. `index` says which point each one is."""
    folder.mkdir()
    layout = np.dtype([("xyz", "<f4", 3), ("index", "<i4"), ("observed", "u1")])
    for row, number in enumerate(frame_numbers(result)):
        solved = np.flatnonzero(np.isfinite(result.points[row, :, 2]))
        vertices = np.empty(len(solved), layout)
        vertices["xyz"], vertices["index"] = result.points[row, solved], solved
        vertices["observed"] = result.observed[row, solved]
        properties = ("float x", "float y", "float z", "int index", "uchar observed")
        lines = [
            "ply",
            "format binary_little_endian 1.0",
            f"comment {AXES}",
            f"element vertex {len(solved)}",
        ]
        head = "\n".join([*lines, *(f"property {p}" for p in properties), "end_header\n"])
        (folder / f"frame_{number:06d}.ply").write_bytes(head.encode() + vertices.tobytes())


def write_trc(result: Reconstruction, path: Path) -> None:
    """OpenSim's marker format, y up. It must name a unit, so one unit of the tracks is one mm."""
    (frames, points, _), rate = result.points.shape, row_rate(result)
    names = [_as_text(re.sub(r"\s+", "_", name)) for name in point_names(result)]
    head = [
        f"PathFileType\t4\t(X/Y/Z)\t{_as_text(path.name)}",
        "DataRate\tCameraRate\tNumFrames\tNumMarkers\tUnits\tOrigDataRate\tOrigDataStartFrame\tOrigNumFrames",
        f"{rate:g}\t{rate:g}\t{frames}\t{points}\tmm\t{rate:g}\t1\t{frames}",
        "Frame#\tTime\t" + "".join(f"{name}\t\t\t" for name in names),
        "\t\t" + "\t".join(f"{axis}{index + 1}" for index in range(points) for axis in "XYZ"),
    ]
    rows = np.arange(frames)[:, None]

    def cells(block: slice) -> list[Any]:
        coordinates = (result.points[block] * Y_UP).reshape(-1, 3 * points)
        return np.hstack([rows[block] + 1, rows[block] / rate, coordinates]).ravel().tolist()

    _write_rows(
        path,
        "\n".join(head) + "\n\n",
        "%d" + "\t%.9g" * (1 + 3 * points) + "\n",
        map(cells, _frame_blocks(result)),
    )


def write_c3d(result: Reconstruction, path: Path) -> None:
    """C3D, y up, with one unit of the tracks as one mm."""
    frames, points, _ = result.points.shape
    if frames > _MOST_C3D or points > 255:
        raise InputError(
            f"C3D holds up to {_MOST_C3D} frames of 255 points, not {frames} of {points}; "
            "use .trc or .npz"
        )
    file = require("ezc3d", "io").c3d()
    parameters = file["parameters"]["POINT"]
    parameters["RATE"]["value"], parameters["UNITS"]["value"] = [row_rate(result)], ["mm"]
    parameters["LABELS"]["value"] = [
        name.encode()[:100].decode(errors="ignore") for name in point_names(result)
    ]
    file.add_parameter("POINT", "X_SCREEN", "+X")
    file.add_parameter("POINT", "Y_SCREEN", "+Y")
    file["data"]["points"] = np.concatenate(
        [(result.points * Y_UP).T, np.ones((1, points, frames))]
    )
    file.write(str(written := path.with_name("markers.c3d")))  # it would rename any other suffix
    written.replace(path)
