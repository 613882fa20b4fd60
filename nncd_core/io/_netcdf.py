"""A poses dataset of the `movement` package, in the netCDF file that it keeps them in."""

from pathlib import Path
from typing import Any

import numpy as np

from .._errors import InputError
from ._contents import Export


def _add(file: Any, name: str, dimensions: tuple[str, ...], values: np.ndarray) -> Any:
    for dimension, size in zip(dimensions, values.shape, strict=True):
        if dimension not in file.dimensions:
            file.createDimension(dimension, size)
    variable = file.createVariable(name, values.dtype, dimensions)
    variable[:] = values
    return variable


def _add_labels(file: Any, dimension: str, labels: list[str]) -> None:
    """This version of netCDF has text only as arrays of characters."""
    characters = np.array([label.encode() for label in labels])[:, None].view("S1")
    _add(file, dimension, (dimension, f"{dimension}_characters"), characters)._Encoding = "utf-8"


def _confidence(export: Export) -> np.ndarray:
    """The detector's scores, or 1 without any; and 0 where a point was filled in or rejected."""
    scores = export.tracks.confidence if export.tracks else None
    accepted = export.result.observed & ~export.result.outliers
    accepted &= np.isfinite(export.points[..., 2])
    return np.where(accepted, 1.0 if scores is None else np.asarray(scores, float), 0.0)


def write_netcdf(export: Export, path: Path) -> None:
    from scipy.io import netcdf_file

    if export.points.nbytes >= 2**31:
        raise InputError("a .nc file holds at most 2 GB a variable; save this result as .npz")
    fps, numbers = export.result.fps, export.frame_numbers
    attributes = export.marks() | {
        "source_software": "nncd",
        "ds_type": "poses",
        "time_unit": "seconds" if fps else "frames",
        "space_unit": "m" if export.in_metres else "tracks",
    }
    if fps:
        attributes["fps"] = float(export.row_rate)
    by_point = ("time", "keypoint", "individual")
    with netcdf_file(path, "w", version=2) as file:
        for name, value in attributes.items():  # SciPy would store a plain float in 32 bits
            setattr(file, name, np.float64(value) if isinstance(value, float) else value)
        _add(file, "position", ("time", "space", *by_point[1:]), export.points.mT[..., None])
        _add(file, "confidence", by_point, _confidence(export)[..., None])
        if export.depth_std is not None:
            _add(file, "depth_std", by_point, export.depth_std[..., None])
        # Frame numbers of any size are exact as doubles, and this netCDF has no 64-bit integers.
        _add(file, "time", ("time",), numbers / (fps or 1))
        _add(file, "frame", ("time",), numbers.astype(float))
        file.coordinates = "frame"
        _add_labels(file, "space", ["x", "y", "z"])
        _add_labels(file, "keypoint", export.names)
        _add_labels(file, "individual", ["id_0"])
