"""Tracks in text tables: DeepLabCut, wide, long, or a bare matrix."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from .._errors import InputError
from .._tracks import Tracks
from ._columns import placed, refuse_repeats, wide_subjects
from ._headers import find_roles, timing, wide_labels
from ._layouts import Layout, as_tracks
from ._skeletons import MEDIAPIPE_LIMBS
from ._subjects import Subject, whole_timeline
from ._text import Body, Table, is_blank, is_number


def _owners(body: Body, column: int | None) -> tuple[list[str], np.ndarray]:
    """The subjects' names, and each row's subject."""
    return (
        ([""], np.zeros(len(body.lines), int)) if column is None else body.labels(column, "subject")
    )


def _long(table: Table, line: int, header: list[str], roles: dict[str, int]) -> list[Subject]:
    naming = [role for role in ("point", "track", "label") if role in roles]
    for role, found in (("frame or time", {"frame", "time"} & set(roles)), ("point", naming)):
        if not found:
            raise InputError(
                f"line {line + 1}: the header has x and y, but no column called {role}"
            )
    point = roles[naming[0]]
    owner = roles.get("subject", roles.get("track") if "point" in roles else None)
    body = table.body(line + 1, len(header), (point,) if owner is None else (point, owner))
    (frames, fps), (names, points) = timing(body, header, roles), body.labels(point, "point")
    if "frame" not in roles and 2 * len(np.unique(frames)) > len(frames):
        raise InputError("the points of one frame do not share a time; add a frame column")
    if all(map(is_number, names)):
        order = np.argsort([float(name.replace(",", ".")) for name in names])
        if (order[1:] < order[:-1]).any():
            names, points = [names[i] for i in order], np.argsort(order)[points]
    values = np.stack(
        [body.numbers(roles[role]) for role in ("x", "y", "score") if role in roles]
    ).T
    if "hidden" in roles:
        values[body.numbers(roles["hidden"]) > 0.5] = np.nan
    subjects, owners = _owners(body, owner)
    timeline, rows = whole_timeline(frames, len(names))
    if len(subjects) * len(timeline) * len(names) > max(50_000_000, 100 * len(rows)):
        raise InputError(
            f"{len(rows)} rows name {len(timeline)} frames and {len(names)} points, "
            "so almost nothing is seen"
        )
    result = []
    for index, subject in enumerate(subjects):
        own = slice(None) if len(subjects) == 1 else owners == index
        cells = rows[own] * len(names) + points[own]
        refuse_repeats(cells, body.lines[own], "frame and point")
        grid = placed(values[own], cells, len(timeline) * len(names)).reshape(
            len(timeline), len(names), -1
        )
        scores = grid[..., 2] if "score" in roles else None
        result.append(
            Subject(
                subject,
                Tracks(grid[..., :2], scores, tuple(names), timeline, fps, format="long table"),
            )
        )
    return result


def _wide(table: Table, line: int, header: list[str], roles: dict[str, int]) -> list[Subject]:
    owner = roles.get("subject", roles.get("track"))
    body = table.body(line + 1, len(header), () if owner is None else (owner,))
    if not header[0] and body.is_numeric(0) and "time" not in roles:  # a pandas index
        roles = {"frame": 0} | roles
    (frames, fps), (names, owners), subjects = timing(body, header, roles), _owners(body, owner), []
    for index, name in enumerate(names):
        rows = owners == index
        own = body if rows.all() else Body(body.frame[rows], body.lines[rows], body.comma)
        found = wide_subjects(
            wide_labels(header), own.numbers, frames[rows], "wide table", own.lines, fps
        )
        subjects.append(Subject(name, found[0].tracks))
    return subjects


def _deeplabcut(table: Table, last: int) -> list[Subject]:
    """The header ends with the row `last` of the table's head, which names the coordinates."""
    rows = {row[0].casefold(): row for _, row in table.head[:last]}
    (line, coordinates), parts = table.head[last], rows.get("bodyparts") or table.head[last - 1][1]
    owners, labels = rows.get("individuals", []), []
    owner = part = ""
    for index, coordinate in enumerate(coordinates):  # merged cells leave blanks after a name
        owner = (owners[index] if 0 < index < len(owners) else "") or owner
        part = (
            parts[index] if index < len(parts) and (index or coordinate.casefold() == "x") else ""
        ) or part
        labels.append((owner, part, coordinate) if part else None)
    body = table.body(line + 1, len(coordinates))
    if "time" in (roles := find_roles([coordinates[0] or parts[0]])):
        frames, fps = timing(body, [coordinates[0] or parts[0]], roles)
    elif coordinates[0].casefold() != "x" and is_number(str(body.frame[0].iloc[0])):
        frames, fps = body.frame_numbers(0), None
    else:  # the rows are named after image files
        frames, fps = np.arange(len(body.lines)), None
    return wide_subjects(labels, body.numbers, frames, "DeepLabCut", body.lines, fps)


def _with_mediapipe_limbs(subjects: list[Subject]) -> list[Subject]:
    def numbered(names: tuple[str, ...] | None) -> bool:
        digits = [re.sub(r"^(l|lm|landmark)[ _]?", "", name.casefold()) for name in names or ()]
        return digits == [str(index) for index in range(33)]

    return [
        Subject(s.name, replace(s.tracks, edges=MEDIAPIPE_LIMBS)) if numbered(s.tracks.names) else s
        for s in subjects
    ]


def read_table(path: Path, layout: Layout | None) -> list[Subject]:
    table = Table.open(path)
    for index, (line, cells) in enumerate(table.head):
        if 2 * sum(map(is_number, cells)) > len(cells) > 3 and is_number(cells[0]):
            break
        if index and [cell.casefold() for cell in cells].count("x") > 1:
            return _deeplabcut(table, index)
        roles, labels = find_roles(cells), wide_labels(cells)
        named = {"point", "track", "label"} & set(roles)
        paired = {label[2]: i for i, label in enumerate(labels) if label and label[2] in ("x", "y")}
        if named and sum(bool(label and label[2] == "x") for label in labels) == 1:
            roles = paired | roles  # the one pair, such as pos_x and pos_y, is the position
        if {"x", "y"} <= set(roles) and (named or not labels):
            return _with_mediapipe_limbs(_long(table, line, cells, roles))
        if labels:
            return _with_mediapipe_limbs(_wide(table, line, cells, roles))
    matrix = table.matrix()
    for line, cells in table.head:
        words = sum(not is_number(cell) and not is_blank(cell) for cell in cells)
        if len(cells) == matrix.shape[1] and words >= len(cells) - 1 > 1:
            raise InputError(
                f"line {line + 1}: the header names no x and y columns; expected frame, point, "
                "x, y, or two columns a point such as nose_x, nose_y, or a bare 2F x P matrix"
            )
    return [Subject("", Tracks(as_tracks("the matrix", matrix, layout), format="text matrix"))]
