"""Tracks in HDF5 files: pandas tables, arrays with named axes, and plain arrays."""

import json
import pickletools
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ..._errors import InputError, require
from ..._tracks import Tracks
from .arrays import read_arrays
from .headers import one_row, stacked
from .layouts import Layout
from .poses import Poses, left_out, noted
from .projects import read_project, video_facts
from .roles import Named
from .tables import from_columns
from .text import Body
from .timeline import frame_numbers, frame_rate, frames_at
from .variables import Variables, datasets, read_dataset

_AXES = ("track", "frame", "node", "xy")  # as SLEAP calls them
_MOVEMENT_AXES = {"individual": "track", "time": "frame", "keypoint": "node", "space": "xy"}
_PICKLED = (
    "pandas pickled this table's columns, and pickles can run code, so they are not read; "
    "give the CSV of the same table, or save it again after .astype(float)"
)


def _text(item: Any) -> str:
    return item.decode() if isinstance(item, bytes) else str(item)


def _strings(dataset: Any) -> list[str]:
    return [_text(item) for item in read_dataset(dataset).tolist()]


def _pickled_tuples(pickle: bytes) -> list[tuple[str, ...]]:
    """The tuples of strings in a pickle, found by reading its opcodes. Nothing in it is run."""
    tuples: list[tuple[str, ...]] = []
    stack: list[str | None] = []
    memo: dict[int, str | None] = {}
    for opcode, argument, _ in pickletools.genops(pickle):
        name: str = opcode.name
        value: Any = argument
        if name.endswith(("UNICODE", "STRING")):
            stack.append(value)
        elif name.endswith("PUT") or name == "MEMOIZE":
            memo[len(memo) if value is None else value] = stack[-1] if stack else None
        elif name.endswith("GET"):
            stack.append(memo.get(value))
        elif name != "APPEND":
            if name.startswith("TUPLE") and (
                parts := tuple(part for part in stack if part is not None)
            ):
                tuples.append(parts)
            stack = []
    return tuples


def _index(group: Any, name: str) -> list[np.ndarray]:
    """The levels of a pandas index in the "fixed" format."""
    if name in group:
        values = read_dataset(group[name])
        return [values if values.dtype.kind in "iuf" else np.array(_strings(group[name]))]
    return [
        np.array(_strings(group[f"{name}_level{level}"]))[
            read_dataset(group[f"{name}_label{level}"])
        ]
        for level in range(int(group.attrs[f"{name}_nlevels"]))
    ]


def _pandas(group: Any, named: Named) -> list[Poses]:
    if "table" in group:
        table = read_dataset(group["table"])
        names = [name for name in table.dtype.names if name.startswith("values_block")]
        pickles = [bytes(group["table"].attrs[f"{name}_kind"]) for name in names]
        titles = [title for pickle in pickles for title in _pickled_tuples(pickle)]
        blocks, index = [table[name] for name in names], table["index"]
    else:
        names = [f"block{number}" for number in range(int(group.attrs["nblocks"]))]
        if any(group[f"{name}_values"].dtype.kind not in "biuf" for name in names):
            raise InputError(_PICKLED)
        levels = [
            [level.astype(str).tolist() for level in _index(group, f"{name}_items")]
            for name in names
        ]
        titles = [title for block in levels for title in zip(*block, strict=True)]
        blocks = [read_dataset(group[f"{name}_values"]) for name in names]
        index = _index(group, "axis1")[-1]
    columns = [index.astype(str) if index.dtype.kind == "S" else index]
    columns += [column for block in blocks for column in block.T]
    header = None
    if len(titles) == len(columns) - 1 and min(map(len, titles)) > 1:
        rows = [
            ["", *(t[level] if len(t) > 3 or level > -3 else "" for t in titles)]
            for level in (-3, -2, -1)
        ]
        header = stacked(rows[0], rows[1], rows[2], named)
    elif len(titles) == len(columns) - 1:
        header = one_row(["", *(title[0] for title in titles)], named)
    if header is None:
        raise InputError(
            "its pandas table does not have DeepLabCut's body part and coordinate columns; "
            "save it as CSV"
        )
    return from_columns(Body.of(columns), header, named)


def _ordered(dataset: Any, axes: list[str]) -> np.ndarray:
    """The values with their axes in SLEAP's order of names, and one subject if they name none."""
    values = read_dataset(dataset)
    values = values if values.dtype.kind == "f" else values.astype(float)
    values, axes = (values, axes) if "track" in axes else (values[None], ["track", *axes])
    return values.transpose([axes.index(axis) for axis in _AXES if axis in axes])


def _each(base: Tracks, scores: np.ndarray | None, owners: list[str]) -> list[Poses]:
    """From tracks and scores that have subjects on their first axis."""
    return [
        Poses(
            replace(base, tracks=own, confidence=None if scores is None else scores[index]),
            name=owners[index] if index < len(owners) else f"track_{index}",
        )
        for index, own in enumerate(base.tracks)
    ]


def _sleap(file: Any) -> list[Poses]:
    names, tracks = tuple(_strings(file["node_names"])), file["tracks"]
    axes = ["track", "xy", "node", "frame"]
    if "dims" in tracks.attrs:
        axes = json.loads(_text(tracks.attrs["dims"]))
    elif not file.attrs.get("transpose", True) or tracks.shape[1:3] != (2, len(names)):
        plain = tracks.shape[1:3] == (len(names), 2)
        axes = axes[::-1] if plain else ["frame", "track", "node", "xy"]
    if tracks.ndim != 4 or [tracks.shape[axes.index(a)] for a in _AXES[2:]] != [len(names), 2]:
        raise InputError(
            f"its tracks have shape {tracks.shape}, not (animals, 2, {len(names)}, frames)"
        )
    values, scores = _ordered(tracks, axes), None
    if "point_scores" in file:
        scores = _ordered(file["point_scores"], [axis for axis in axes if axis != "xy"])
    pairs = read_dataset(file["edge_inds"]).reshape(-1, 2) if "edge_inds" in file else np.empty(0)
    edges = tuple(map(tuple, pairs.astype(int).tolist()))
    facts = video_facts(json.loads(_text(file.attrs.get("video_backend_metadata", "{}"))))
    base = Tracks(
        values, None, names, np.arange(values.shape[1]), edges=edges, format="SLEAP", **facts
    )
    return _each(base, scores, _strings(file["track_names"]) if "track_names" in file else [])


def _movement(file: Any) -> list[Poses]:
    """netCDF 4 is HDF5 in which each axis refers to the dataset that labels it."""

    def scales(dataset: Any) -> dict[str, Any]:
        names = [axis[0].name.strip("/") for axis in dataset.dims]
        return {_MOVEMENT_AXES.get(name.rstrip("s"), name): file[name] for name in names}

    axes = scales(file["position"])
    if "node" not in axes:
        raise InputError("this movement dataset holds boxes or single positions, not poses")
    if len(axes["xy"]) != 2:
        raise InputError("this movement dataset holds 3D poses, not 2D tracks")
    scores = None
    if "confidence" in file and "node" in (own := scales(file["confidence"])):
        scores = _ordered(file["confidence"], list(own))
    times = read_dataset(axes["frame"]).astype(float)
    fps = float(np.ravel(file.attrs["fps"])[0]) if "fps" in file.attrs else None
    if _text(file.attrs.get("time_unit", "")) == "frames":
        frames = frame_numbers(times)
    else:
        frames = frames_at(times) + round(times.min() * (fps or 0))
        fps = fps or frame_rate(frames, times)
    values, names = _ordered(file["position"], list(axes)), tuple(_strings(axes["node"]))
    known = {"position", "confidence", *(scale.name.strip("/") for scale in axes.values())}
    notes = left_out("variable", [name for name in file if name not in known])
    base = Tracks(values, None, names, frames, fps, format="movement", notes=notes)
    return _each(base, scores, _strings(axes["track"]) if "track" in axes else [])


def read_hdf5(path: Path, variable: str | None, layout: Layout | None, named: Named) -> list[Poses]:
    with require("h5py", "io").File(path, "r") as file:
        tables = [name for name in file if "pandas_type" in file[name].attrs]
        if tables and (variable in tables or (variable is None and len(tables) == 1)):
            others = left_out("table", [name for name in tables if name != (variable or tables[0])])
            read = _pandas(file[variable or tables[0]], named)
            return [replace(poses, rows=noted(poses.rows, *others)) for poses in read]
        if tables:
            raise InputError(
                "choose one of its tables with --variable (variable= in Python) "
                f"among {', '.join(tables)}"
            )
        marks = {
            "sleap": "node_names" in file and "tracks" in file,
            "movement": "position" in file and "DIMENSION_LIST" in file["position"].attrs,
            "slp": "videos_json" in file,
            "nwb": "nwb_version" in file.attrs,
            "jabs": "poseest" in file,
        }
        if not any(marks.values()):
            readers: dict[str, Any] = {
                k: partial(read_dataset, v) for k, v in datasets(file).items()
            }
            if not readers:
                raise InputError("this HDF5 file holds no arrays")
            return read_arrays(Variables(readers), variable, layout, named, edges=True)
        named.refuse()
        if (kind := max(marks, key=marks.__getitem__)) in ("sleap", "movement"):
            return _sleap(file) if kind == "sleap" else _movement(file)
    return read_project(path, kind)
