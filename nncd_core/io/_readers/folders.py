"""Folders with a file for each frame: a detector's JSON, or YOLO's labels."""

import os
import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..._errors import InputError
from ..._tracks import Tracks
from .detections import Detections, as_poses, parse
from .poses import Labels, Poses, left_out, noted
from .timeline import frames_named

_BOX = 5  # numbers that start a YOLO row: the class, then the box's centre, width and height
_IN_BOX = 0.6  # of the box's side, from its centre: a point may lie a little outside


def _contents(folder: Path, name: str) -> bytes:
    with open(os.path.join(folder, name), "rb", buffering=0) as file:
        return file.read()


def _json(folder: Path, names: list[str]) -> Poses:
    found = Detections()
    for name in names:
        try:
            found.add(name, parse(_contents(folder, name)))
        except InputError as error:
            raise InputError(f"{name}: {error}") from error
    return as_poses(found)


def _keypoints(table: np.ndarray, tracked: bool) -> np.ndarray:
    """(N, P, 2 or 3). A row does not say whether its points have scores, but they lie in its box.

    After them may come the box's score, and a track's id.
    """
    rest, options = table[:, _BOX : table.shape[1] - tracked], []
    for size in (3, 2):
        if rest.shape[1] >= 2 * size and rest.shape[1] % size < 2:
            points = rest[:, : rest.shape[1] // size * size].reshape(len(rest), -1, size)
            seen = (points[..., :2] > 0).all(axis=2)
            offsets = np.abs(points[..., :2] - table[:, None, 1:3])
            inside = (offsets < _IN_BOX * table[:, None, 3:5]).all(axis=2)
            if seen.any():
                options.append(
                    (-round(inside[seen].mean(), 1), offsets[seen].mean(), -size, points)
                )
    if not options:
        raise InputError("its YOLO labels have boxes but no keypoints; run a pose model")
    return min(options, key=lambda option: option[:3])[3]


def _yolo(folder: Path, names: list[str]) -> Poses:
    rows, files = [], []
    for index, name in enumerate(names):
        lines = _contents(folder, name).decode("utf-8-sig").splitlines()
        try:
            own = [[float(cell) for cell in line.split()] for line in lines if line.strip()]
        except ValueError as error:
            raise InputError(f"{name} is no YOLO label file, which has only numbers") from error
        rows += own or [[]]
        files += [index] * (len(own) or 1)
    width = max(_BOX, *map(len, rows))
    table = np.array([row + [np.nan] * (width - len(row)) for row in rows])
    ids = table[np.isfinite(table[:, -1]), -1]
    # A last score of 1 or a last flag of 2 is no id: then the other points have such scores too.
    flags = (width - _BOX) % 3 == 0 and (table[:, _BOX + 2 :: 3] % 1 > 0).sum() == 0
    tracked = bool(len(ids) and (ids >= 1).all() and (ids % 1 == 0).all() and not flags)
    for row, file in zip(rows, files, strict=True):
        if row and (len(row) < width - tracked or row[0] % 1):
            raise InputError(
                f"{names[file]} has a row of {len(row)} numbers that starts with {row[0]:g}; "
                f"YOLO's pose labels start with a class, and here have {width}"
            )
    points = _keypoints(table, tracked)
    frames, views, notes = frames_named(names)

    def labels(column: np.ndarray, form: str) -> Labels:
        return Labels.of("" if np.isnan(value) else form.format(value) for value in column.tolist())

    owners = labels(table[:, -1] if tracked else np.full(len(table), np.nan), "{:.0f}")
    views, classes = views and views.at(np.array(files)), labels(table[:, 0], "class_{:.0f}")
    scores = points[..., 2] if points.shape[2] == 3 else None
    notes += ("Left out the boxes.",)
    found = Tracks(points[..., :2], scores, None, frames[files], format="YOLO", notes=notes)
    return Poses(found, owners, classes.joined(views) if len(classes.names) > 1 else views)


def read_folder(folder: Path) -> list[Poses]:
    names = sorted(name for name in os.listdir(folder) if not name.startswith("."))
    for suffix, read in ((".json", _json), (".txt", _yolo)):
        typed = [name for name in names if name.casefold().endswith(suffix)]
        if own := [name for name in typed if re.search(r"\d", name)]:
            poses = read(folder, own)
            notes = left_out("file", sorted(set(typed) - set(own)))
            return [replace(poses, rows=noted(poses.rows, *notes))]
    if "labels" in names and (folder / "labels").is_dir():  # as YOLO saves a run
        return read_folder(folder / "labels")
    raise InputError(
        "the folder holds no numbered .json files, as OpenPose writes, or .txt files, as YOLO does"
    )
