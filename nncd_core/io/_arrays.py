"""Tracks in NumPy and MATLAB files."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from .._errors import InputError, require
from .._tracks import Tracks
from ._columns import frame_numbers, placed, refuse_repeats
from ._layouts import Layout, as_tracks
from ._subjects import Subject, whole_timeline

_TRACKS = ("tracks", "w", "pred_tracks", "trajs", "trajectories", "keypoints", "points2d", "p")
_VISIBLE = (
    "visibility",
    "visible",
    "pred_visibility",
    "visibles",
    "visibs",
    "vis",
    "mask",
    "valid",
    "valids",
    "v",
)
_HIDDEN = ("occluded", "occlusion", "occlusions")
_SCORES = ("confidence", "scores", "keypoint_scores", "conf")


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
    array = np.asarray(value.toarray() if hasattr(value, "toarray") else value)
    if array.dtype.kind not in "biuf":
        raise InputError(f"{name} does not hold real numbers")
    return array if array.dtype.kind == "f" and array.itemsize > 2 else array.astype(float)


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
    if ((visible < 0) | ((visible > 2) & (visible != 255))).any():  # COCO has 2, images 255
        raise InputError(f"{name} is no visibility: that is 0 or 1, or a probability")
    return replace(tracks, tracks=np.where(visible[..., None] > 0.5, tracks.tracks, np.nan))


def _positions(
    arrays: Mapping[str, Any], variable: str | None, layout: Layout | None
) -> tuple[np.ndarray, dict[str, Any]]:
    """The (F, P, 2) tracks, and the readable variables that may describe them."""
    described = (*_VISIBLE, *_HIDDEN, *_SCORES, "names", "frames", "fps", "edges")
    rest = {}
    for key in [key for key in arrays if key.casefold() in described]:
        try:
            rest[key] = arrays[key]
        except ValueError as error:
            raise InputError(
                f"{key} is pickled, so it is not read; save it as a plain array"
            ) from error
    for pair in () if variable or find(arrays, _TRACKS) else ("xy", "uv"):
        if len(keys := [found for axis in pair if (found := find(arrays, (axis,)))]) == 2:
            values = np.stack([numeric(key, arrays[key]) for key in keys], axis=-1)
            return as_tracks(" and ".join(keys), values, layout), {
                k: rest[k] for k in rest if k not in keys
            }
    name = pick(arrays, variable, _TRACKS, "the tracks")
    if isinstance(value := arrays[name], dict):  # a struct array's other fields
        rest |= {key: value[key] for key in value if key.casefold() in described}
    return as_tracks(name, numeric(name, value), layout), rest


def _on_timeline(tracks: Tracks, numbers: np.ndarray) -> Tracks:
    timeline, rows = whole_timeline(frame_numbers(numbers), tracks.tracks.shape[1])
    refuse_repeats(rows, None, "frame")

    confidence = (
        None if tracks.confidence is None else placed(tracks.confidence, rows, len(timeline))
    )
    values = placed(tracks.tracks, rows, len(timeline))
    return replace(tracks, tracks=values, confidence=confidence, frames=timeline)


def read_arrays(path: Path, variable: str | None, layout: Layout | None) -> list[Subject]:
    arrays = variables(path)
    values, rest = _positions(arrays, variable, layout)
    tracks, (frames, points, _) = Tracks(values, format="arrays"), values.shape

    def oriented(key: str) -> np.ndarray:
        array = np.squeeze(numeric(key, rest[key]))
        return array.T if layout == "points-first" and frames == points else array

    if key := find(rest, _VISIBLE):
        tracks = with_visibility(tracks, key, oriented(key))
    elif key := find(rest, _HIDDEN):
        tracks = with_visibility(tracks, key, 1 - oriented(key))
    if key := find(rest, _SCORES):
        tracks = replace(tracks, confidence=by_point(key, oriented(key), frames, points))
    if (key := find(rest, ("names",))) and np.shape(rest[key]) == (points,):
        tracks = replace(tracks, names=tuple(np.asarray(rest[key], str).tolist()))
    if (key := find(rest, ("frames",))) and np.shape(rest[key]) == (frames,):
        tracks = _on_timeline(tracks, numeric(key, rest[key]))
    if (key := find(rest, ("fps",))) and np.size(rest[key]) == 1:
        tracks = replace(tracks, fps=float(np.ravel(rest[key])[0]))
    # MATLAB counts from 1, and a file does not say where it was made, so only NumPy's are read.
    if (
        (key := find(rest, ("edges",)))
        and not isinstance(arrays, dict)
        and np.shape(rest[key])[1:] == (2,)
    ):
        tracks = replace(tracks, edges=tuple(map(tuple, np.asarray(rest[key], int).tolist())))
    return [Subject("", tracks)]
