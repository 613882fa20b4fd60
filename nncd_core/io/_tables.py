"""Tracks in text tables: DeepLabCut, wide, long, or a bare matrix."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from .._errors import InputError
from .._tracks import Tracks
from ._arrays import as_tracks
from ._columns import SCORES, Label, frame_numbers, refuse_repeats, wide_subjects
from ._skeletons import MEDIAPIPE_LIMBS
from ._subjects import Subject, whole_timeline
from ._text import Body, Table, is_number

_ROLES = {
    "frame": (
        "frame",
        "frames",
        "frameid",
        "frameidx",
        "frameindex",
        "framenumber",
        "frameno",
        "framenum",
        "f",
    ),
    "time": ("time", "t", "timestamp", "seconds", "times", "timesec"),
    "point": (
        *(
            "point",
            "pointid",
            "pointname",
            "landmark",
            "landmarkid",
            "landmarkname",
            "keypoint",
            "keypointid",
        ),
        *("joint", "bodypart", "marker", "node", "name", "label", "trackid", "track", "id", "p"),
    ),
    "subject": ("individual", "subject", "person", "personid", "animal", "animalid", "instance"),
    "x": ("x", "u"),
    "y": ("y", "v"),
    "score": SCORES,
}
_COORDINATES = "|".join(("x", "y", *SCORES))
_UNIT = re.compile(r"\s*[(\[][^()\[\]]*[)\]]$")
_WIDE = [
    re.compile(pattern, re.IGNORECASE | re.DOTALL)
    for pattern in (
        rf"(?P<point>.+?)[ _.:-]+(?P<axis>{_COORDINATES})",
        rf"(?P<axis>{_COORDINATES})(?:[ _.:-]+|(?=\d))(?P<point>.+)",
        rf"(?P<point>.+?)(?P<axis>{_COORDINATES})",
    )
]


def _roles(header: list[str]) -> dict[str, int]:
    """The column for each role. Earlier spellings in `_ROLES` win."""
    keys = [re.sub(r"[\W_]", "", _UNIT.sub("", cell)).casefold() for cell in header]
    for key in {"x", "y"} & {key for key in keys if keys.count(key) > 1}:
        raise InputError(
            f"the header has several columns called {key}; name each after its point, as nose_{key}"
        )
    matches = {
        role: [keys.index(name) for name in names if name in keys] for role, names in _ROLES.items()
    }
    return {role: columns[0] for role, columns in matches.items() if columns}


def _wide_labels(header: list[str]) -> list[Label | None]:
    """Labels by whichever naming pattern pairs the most x and y columns."""

    def by(pattern: re.Pattern[str]) -> list[Label | None]:
        matches = [pattern.fullmatch(_UNIT.sub("", cell)) for cell in header]
        return [("", m["point"], m["axis"].casefold()) if m else None for m in matches]

    def paired(labels: list[Label | None], axis: str) -> set[str]:
        return {label[1].casefold() for label in labels if label and label[2] == axis}

    options = [by(pattern) for pattern in _WIDE]
    labels = max(options, key=lambda labels: len(paired(labels, "x") & paired(labels, "y")))
    both = paired(labels, "x") & paired(labels, "y")
    if labels is options[2]:  # without a separator, "index" would be the x of "inde"
        labels = [label if label and label[1].casefold() in both else None for label in labels]
    return labels if both else []


def _timing(body: Body, roles: dict[str, int]) -> tuple[np.ndarray, float | None]:
    """Each row's frame number, and the frame rate if times in seconds tell it."""
    frames = frame_numbers(body.numbers(roles["frame"]), body.lines) if "frame" in roles else None
    if "time" not in roles or (
        frames is not None and body.frame[roles["time"]].dtype.kind not in "fi"
    ):
        return np.arange(len(body.lines)) if frames is None else frames, None
    times = body.numbers(roles["time"])
    if frames is None:
        if np.isnan(times).any():
            raise InputError(f"line {body.lines[np.isnan(times).argmax()]} has no time")
        distinct, rows = np.unique(times, return_inverse=True)
        steps = np.diff(distinct)
        counts = np.maximum(np.round(steps / np.median(steps)), 1) if len(steps) else steps
        frames = np.cumulative_sum(counts, include_initial=True).astype(np.int64)[rows]
    span = np.ptp(times)
    # Whole numbers may be frames or milliseconds, and tell no rate.
    seconds = span > 0 and (times != np.round(times)).any() and 1 <= np.ptp(frames) / span <= 2000
    return frames, float(np.ptp(frames) / span) if seconds else None


def _long(table: Table, line: int, width: int, roles: dict[str, int]) -> list[Subject]:
    for role, found in (("frame", {"frame", "time"} & set(roles)), ("point", "point" in roles)):
        if not found:
            raise InputError(f"line {line + 1}: the header has x and y, but no {role} column")
    body = table.body(
        line + 1, width, tuple(roles[role] for role in ("point", "subject") if role in roles)
    )
    (frames, fps), (names, points) = _timing(body, roles), body.labels(roles["point"], "point")
    if all(map(is_number, names)):
        order = np.argsort([float(name.replace(",", ".")) for name in names])
        names, points = [names[i] for i in order], np.argsort(order)[points]
    values = np.stack(
        [body.numbers(roles[role]) for role in ("x", "y", "score") if role in roles], axis=1
    )
    subjects, owners = (
        body.labels(roles["subject"], "subject") if "subject" in roles else ([""], 0 * points)
    )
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
        grid = np.full((len(timeline), len(names), values.shape[1]), np.nan)
        grid.reshape(-1, values.shape[1])[cells] = values[own]
        scores = grid[..., 2] if "score" in roles else None
        result.append(
            Subject(
                subject,
                Tracks(grid[..., :2], scores, tuple(names), timeline, fps, format="long table"),
            )
        )
    return result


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
    numbered = coordinates[0].casefold() != "x" and is_number(str(body.frame[0].iloc[0]))
    frames = frame_numbers(body.numbers(0), body.lines) if numbered else np.arange(len(body.lines))
    return wide_subjects(labels, body.numbers, frames, "DeepLabCut", body.lines)


def _with_mediapipe_limbs(subjects: list[Subject]) -> list[Subject]:
    def numbered(names: tuple[str, ...] | None) -> bool:
        digits = [re.sub(r"^(l|lm|landmark)[ _]?", "", name.casefold()) for name in names or ()]
        return digits == [str(index) for index in range(33)]

    return [
        Subject(s.name, replace(s.tracks, edges=MEDIAPIPE_LIMBS)) if numbered(s.tracks.names) else s
        for s in subjects
    ]


def read_table(path: Path) -> list[Subject]:
    table = Table.open(path)
    for index, (line, cells) in enumerate(table.head):
        if 2 * sum(map(is_number, cells)) > len(cells) > 3:
            break
        if index and [cell.casefold() for cell in cells].count("x") > 1:
            return _deeplabcut(table, index)
        roles = _roles(cells)
        if labels := _wide_labels(cells):
            if len({label[1].casefold() for label in labels if label}) == 1 and "point" in roles:
                roles |= {
                    label[2] if label[2] in "xy" else "score": i
                    for i, label in enumerate(labels)
                    if label
                }
            else:
                body = table.body(
                    line + 1, len(cells), (roles["subject"],) if "subject" in roles else ()
                )
                frames, fps = _timing(body, roles)
                names, owners = (
                    body.labels(roles["subject"], "subject")
                    if "subject" in roles
                    else ([""], 0 * frames)
                )
                subjects = []
                for owner, name in enumerate(names):
                    own = (
                        body
                        if len(names) == 1
                        else Body(
                            body.frame[owners == owner], body.lines[owners == owner], body.comma
                        )
                    )
                    found = wide_subjects(
                        labels, own.numbers, frames[owners == owner], "wide table", own.lines, fps
                    )
                    subjects.append(Subject(name, found[0].tracks))
                return _with_mediapipe_limbs(subjects)
        if "x" in roles and "y" in roles:
            return _with_mediapipe_limbs(_long(table, line, len(cells), roles))
    matrix = table.matrix()
    for line, cells in table.head:
        if (
            sum(bool(cell) and not is_number(cell) and cell.casefold() != "nan" for cell in cells)
            >= matrix.shape[1] - 1
            > 1
            and len(cells) == matrix.shape[1]
        ):
            raise InputError(
                f"line {line + 1}: the header names no x and y columns; expected frame, point, "
                "x, y, or two columns a point such as nose_x, nose_y, or a bare 2F x P matrix"
            )
    return [Subject("", Tracks(as_tracks("the matrix", matrix), format="text matrix"))]
