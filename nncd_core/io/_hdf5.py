"""Tracks in HDF5 files: SLEAP's analysis files, and DeepLabCut's pandas tables."""

import pickletools
from pathlib import Path
from typing import Any

import numpy as np

from .._errors import InputError, require
from .._tracks import Tracks
from ._columns import Label, wide_subjects
from ._subjects import Subject


def _strings(dataset: Any) -> list[str]:
    return [
        item.decode() if isinstance(item, bytes) else str(item) for item in dataset[()].tolist()
    ]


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


def _pandas(group: Any) -> list[Subject]:
    if "table" in group:
        table = group["table"]
        names = [name for name in table.dtype.names if name.startswith("values_block")]
        columns = [
            label for name in names for label in _pickled_tuples(bytes(table.attrs[f"{name}_kind"]))
        ]
        blocks, index = [table[name] for name in names], table["index"]
    else:
        columns, blocks = [], []
        for block in (f"block{number}" for number in range(int(group.attrs["nblocks"]))):
            levels = [
                np.array(_strings(group[f"{block}_items_level{level}"]))[
                    group[f"{block}_items_label{level}"][()]
                ].tolist()
                for level in range(int(group.attrs.get(f"{block}_items_nlevels", 0)))
            ]
            columns += zip(*levels, strict=True)
            blocks.append(group[f"{block}_values"][()])
        index = group["axis1"][()] if "axis1" in group else np.array([], str)
    values = np.concatenate(blocks, axis=1)
    if len(columns) != values.shape[1] or min(map(len, columns)) < 2:
        raise InputError(
            "its pandas table does not have DeepLabCut's body part and coordinate columns"
        )
    labels: list[Label] = [(c[-3] if len(c) > 3 else "", c[-2], c[-1]) for c in columns]
    frames = index.astype(np.int64) if index.dtype.kind in "iu" else np.arange(len(values))
    return wide_subjects(labels, lambda column: values[:, column], frames, "DeepLabCut")


def _sleap(file: Any) -> list[Subject]:
    names, tracks = tuple(_strings(file["node_names"])), file["tracks"][()]
    scores = file["point_scores"][()] if "point_scores" in file else None
    if tracks.shape[1:3] != (2, len(names)):  # saved with frames first
        tracks, scores = tracks.T, None if scores is None else scores.T
    if tracks.shape[1:3] != (2, len(names)):
        raise InputError(
            f"its tracks have shape {tracks.shape[::-1]}, not (animals, 2, {len(names)}, frames)"
        )
    owners = _strings(file["track_names"]) if "track_names" in file else []
    edges = (
        tuple(map(tuple, file["edge_inds"][()].reshape(-1, 2).astype(int).tolist()))
        if "edge_inds" in file
        else ()
    )
    subjects = []
    for index, own in enumerate(tracks):
        confidence = None if scores is None else scores[index].T
        found = Tracks(
            own.T, confidence, names, np.arange(own.shape[2]), edges=edges, format="SLEAP"
        )
        subjects.append(Subject(owners[index] if index < len(owners) else f"track_{index}", found))
    return subjects


def read_hdf5(path: Path, variable: str | None) -> list[Subject]:
    with require("h5py", "io").File(path, "r") as file:
        if "node_names" in file and "tracks" in file:
            return _sleap(file)
        tables = [
            name for name in file if "pandas_type" in file[name].attrs and variable in (None, name)
        ]
        if len(tables) > 1:
            raise InputError(
                "holds several tables; choose with --variable (variable= in Python) "
                f"among {', '.join(tables)}"
            )
        if tables:
            return _pandas(file[tables[0]])
        raise InputError(
            f"this HDF5 file holds {', '.join(file) or 'nothing'}, and is neither a DeepLabCut "
            "table nor a SLEAP analysis file (for a .slp project, export the analysis HDF5)"
        )
