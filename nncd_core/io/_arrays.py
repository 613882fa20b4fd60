"""Tracks in NumPy and MATLAB files."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from .._errors import InputError, require
from .._tracks import Tracks
from ._subjects import Subject

_TRACKS = ("tracks", "w", "pred_tracks", "trajs", "trajectories", "keypoints", "points2d", "p")
_VISIBLE = ("visibility", "visible", "pred_visibility", "visibles", "visibs", "vis", "mask", "v")
_HIDDEN = ("occluded", "occlusion", "occlusions")
_SCORES = ("confidence", "scores", "conf")


def variables(path: Path) -> Mapping[str, Any]:
    """The named arrays of a .npy, .npz or .mat file. Nothing is unpickled."""
    with path.open("rb") as file:
        start = file.read(6)
    if start == b"\x93NUMPY":
        return {"array": np.load(path, allow_pickle=False)}
    if start[:2] == b"PK":
        return np.load(path, allow_pickle=False)
    with warnings.catch_warnings(action="ignore"):  # about MATLAB objects that we do not use
        found = require("pymatreader", "io").read_mat(path)
    return {name: value for name, value in found.items() if not name.startswith("__")}


def find(arrays: Mapping[str, Any], names: tuple[str, ...]) -> str | None:
    """The first of these names that the file has, in any letter case."""
    keys = {key.casefold(): key for key in sorted(arrays, reverse=True)}
    return next((keys[name] for name in names if name in keys), None)


def pick(arrays: Mapping[str, Any], variable: str | None, usual: tuple[str, ...], what: str) -> str:
    """The variable that was asked for, or has a usual name, or is the only one it could be."""
    name = variable or find(arrays, usual)
    if name is None:
        others = [key for key in arrays if key.casefold() not in (*_VISIBLE, *_HIDDEN, *_SCORES)]
        others = [
            key
            for key in others
            if isinstance(arrays[key], dict | list) or np.ndim(arrays[key]) > 1
        ]
        name = others[0] if len(others) == 1 else None
    if name is None or name not in arrays:
        problem = (
            f"has no variable {variable!r}"
            if variable
            else f"does not say which variable holds {what}"
        )
        raise InputError(
            f"{problem}; choose with --variable (variable= in Python) among {', '.join(arrays)}"
        )
    return name


def numeric(name: str, value: Any) -> np.ndarray:
    """An array of reals. A struct array or cell array gives one entry for each of its own."""
    if isinstance(value, dict):
        fields = [key for key in value if key.casefold() in _TRACKS] or list(value)
        if len(fields) != 1:
            raise InputError(
                f"{name} is a struct with the fields {', '.join(value)}; expected one, or p"
            )
        value = value[fields[0]]
    array = np.asarray(value)
    if array.dtype.kind not in "biuf":
        raise InputError(f"{name} does not hold real numbers")
    return array if array.dtype.kind == "f" and array.itemsize > 2 else array.astype(float)


def as_tracks(name: str, array: np.ndarray) -> np.ndarray:
    """(F, P, 2) from any layout that cannot be mistaken for another."""
    shape = array.shape
    array = array[0] if array.ndim == 4 and shape[0] == 1 else array
    if array.ndim == 2:
        if len(array) % 2:
            raise InputError(
                f"{name} has {len(array)} rows, an odd number: it needs an x and a y row a frame"
            )
        return array.reshape(-1, 2, shape[1]).mT
    if array.ndim == 3:
        # (F, P, 2), MATLAB's (2, P, F), or one (2, P) matrix a frame; each may be homogeneous.
        layouts = array, array.T, array.mT
        for layout in layouts:
            if layout.shape[2] == 2:
                return layout
        for layout in layouts:
            if layout.shape[2] == 3 and np.all(
                (layout[..., 2] == 1) | (layout[..., 2] == 0) | np.isnan(layout[..., 2])
            ):
                return np.where(layout[..., 2:] == 1, layout[..., :2], np.nan)
    raise InputError(f"{name} has shape {shape}; tracks are (F, P, 2), (2F, P) or (2, P, F)")


def by_point(name: str, array: np.ndarray, frames: int, points: int) -> np.ndarray:
    """(F, P) from one value a point, or one a coordinate."""
    array = np.squeeze(array)
    if array.shape == (frames, points):
        return array
    if array.shape == (2 * frames, points):
        return np.minimum(array[0::2], array[1::2])
    if array.shape == (points, frames):
        return array.T
    raise InputError(
        f"{name} has shape {array.shape}, but the tracks have {frames} frames of {points} points"
    )


def with_visibility(tracks: Tracks, name: str, visible: np.ndarray) -> Tracks:
    """Hide the unseen points. Values between 0 and 1 are probabilities, cut at one half."""
    visible = by_point(name, visible, *tracks.tracks.shape[:2])
    if (visible < 0).any():
        raise InputError(f"{name} holds negative values; visibility is 0 or 1, or a probability")
    return replace(tracks, tracks=np.where(visible[..., None] > 0.5, tracks.tracks, np.nan))


def read_arrays(path: Path, variable: str | None) -> list[Subject]:
    arrays = variables(path)
    name = pick(arrays, variable, _TRACKS, "the tracks")
    values = as_tracks(name, numeric(name, arrays[name]))
    tracks, (frames, points, _) = Tracks(values, format="arrays"), values.shape
    if key := find(arrays, _VISIBLE):
        tracks = with_visibility(tracks, key, numeric(key, arrays[key]))
    elif key := find(arrays, _HIDDEN):
        tracks = with_visibility(tracks, key, 1 - numeric(key, arrays[key]))
    if key := find(arrays, _SCORES):
        tracks = replace(
            tracks, confidence=by_point(key, numeric(key, arrays[key]), frames, points)
        )
    if (key := find(arrays, ("names",))) and np.shape(arrays[key]) == (points,):
        tracks = replace(tracks, names=tuple(np.asarray(arrays[key], str).tolist()))
    if (key := find(arrays, ("frames",))) and np.shape(arrays[key]) == (frames,):
        tracks = replace(tracks, frames=np.asarray(arrays[key], np.int64))
    if (key := find(arrays, ("fps",))) and np.size(arrays[key]) == 1:
        tracks = replace(tracks, fps=float(np.ravel(arrays[key])[0]))
    # MATLAB counts from 1, and a file does not say where it was made, so only NumPy's are read.
    if (
        (key := find(arrays, ("edges",)))
        and not isinstance(arrays, dict)
        and np.shape(arrays[key])[1:] == (2,)
    ):
        tracks = replace(tracks, edges=tuple(map(tuple, np.asarray(arrays[key], int).tolist())))
    return [Subject("", tracks)]
