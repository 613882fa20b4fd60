"""Which axis of a bare array is which. An unusual layout is asked about, not guessed."""

from dataclasses import replace
from typing import Literal, get_args

import numpy as np

from ..._errors import InputError
from ..._tracks import Tracks
from .cleaning import are_fractions
from .poses import are_flags, noted, typical_step
from .roles import advice
from .timeline import frame_numbers, frame_rate, frames_at, rising

Layout = Literal[
    "frames-first", "points-first", "xy-columns", "xy-score-columns", "x-then-y", "x-then-y-columns"
]
LAYOUTS: tuple[str, ...] = get_args(Layout)

_LOOKS = {
    "points-first": "points on its first axis and frames after them",
    "xy-columns": "a row for each frame and an x and a y column for each point",
    "xy-score-columns": "a row for each frame and an x, a y and a score column for each point",
    "x-then-y": "all its x rows first and then all its y rows",
    "x-then-y-columns": "a row for each frame, with all x columns first and then all y columns",
}
_CORNER = 200  # frames and points that are enough to tell a layout
_TOP_SCORE = 1.5  # heat maps peak a little above 1
_SMOOTHER = 0.7  # the steps between frames in a right layout, as a share of those in a wrong one


def _ask(name: str, layout: str) -> InputError:
    return InputError(
        f"{name} looks as if it has {_LOOKS[layout]}; say so with --layout {layout} "
        "(layout= in Python), or give frames-first if it has not"
    )


def _are_scores(values: np.ndarray) -> bool:
    return not ((values < 0) | (values > _TOP_SCORE)).any() or are_flags(values)


def with_channels(name: str, array: np.ndarray) -> Tracks:
    """From (F, P, C): x and y, then a score or a homogeneous 1, or MediaPipe's z and visibility."""
    tracks, rest = array[..., :2], np.moveaxis(array[..., 2:], 2, 0)
    if len(rest) == 0:
        return Tracks(tracks)
    if len(rest) == 1 and np.isin(np.nan_to_num(rest), (0, 1)).all() and (rest == 1).any():
        return Tracks(np.where(rest[0, ..., None] == 1, tracks, np.nan))
    if len(rest) == 1 and _are_scores(rest[0]):
        return Tracks(tracks, rest[0])
    if are_fractions(tracks) and (len(rest) == 1 or _are_scores(rest[1])):
        return Tracks(tracks, rest[1] if len(rest) > 1 else None, depth_hint=rest[0])
    raise InputError(
        f"{name} has {array.shape[2]} numbers a point, and the third is no score between 0 and 1; "
        "if these are 3D points, save only the x and y that a camera sees"
    )


def _counts(values: np.ndarray) -> bool:
    return len(values) > 2 and values[0] in (0, 1) and bool((np.diff(values) == 1).all())


def _is_clock(column: np.ndarray) -> bool:
    """Whether it rises in steps that are all multiples of one, as frame numbers and times do."""
    if len(column) < 4 or not rising(column) or not np.isfinite(column).all():
        return False
    steps = np.diff(column) / np.median(np.diff(column))
    return bool(np.mean(np.abs(steps - np.round(steps)) < 0.35) > 0.95)


def _arranged(matrix: np.ndarray, layout: str) -> tuple[np.ndarray, int, int] | None:
    """The (F, P, C) view in this layout, and how many first rows and columns only count."""
    if not layout.endswith("columns"):
        transposed = layout == "points-first"
        matrix = matrix.T if transposed else matrix
        # A row of 0, 1, 2 may be the x of a grid, so it goes only if it is one too many.
        top = int(len(matrix) % 2 == 1 and (_counts(matrix[0]) or _counts(matrix[0, 1:])))
        first = matrix[top:, 0]
        paired = len(first) > 7 and np.array_equal(first[::2], first[1::2]) and _is_clock(first[::2])
        left = int((len(first) > 3 and _counts(first)) or paired)
        body = matrix[top:, left:]
        if len(body) % 2 or not body.size:
            return None
        rows = body.reshape(2, len(body) // 2, -1).swapaxes(0, 1) if layout == "x-then-y" else None
        rows = body.reshape(len(body) // 2, 2, -1) if rows is None else rows
        return (rows.mT, left, top) if transposed else (rows.mT, top, left)
    size = 3 if "score" in layout else 2
    top = int(_counts(matrix[0]) and not _counts(matrix[min(1, len(matrix) - 1)]))
    clocks = [*(_is_clock(column) for column in matrix[top:, :2].T), False].index(False)
    for left in range(clocks, -1, -1):
        if (body := matrix[top:, left:]).size and body.shape[1] % size == 0:
            halves = layout == "x-then-y-columns"
            shape = (len(body), 2, -1) if halves else (len(body), -1, size)
            return body.reshape(shape).mT if halves else body.reshape(shape), top, left
    return None


def _refuse_tables(name: str, matrix: np.ndarray) -> None:
    """Tables that have lost their header, and would pass for a matrix."""
    head = matrix[: 10 * _CORNER]
    if len(head) < 6 or head.shape[1] < 4:
        return
    whole = (head[:, :2] == np.round(head[:, :2])).all(axis=0)
    runs = np.mean(head[1:, :2] == head[:-1, :2], axis=0)
    distinct = len(np.unique(head[:, :2], axis=0)) == len(head)
    numbers = whole[runs.argmin()] and np.median(np.abs(np.diff(head[:, runs.argmin()]))) == 1
    if head.shape[1] < 9 and runs.max() > 0.6 and distinct and numbers:
        raise InputError(
            f"{name} looks like a table with a row for each point in each frame, but has no "
            f"header; say which column is which, as {advice('frame=1,point=2,x=3,y=4')}"
        )
    boxes = head[:, 1:5]
    if whole[0] and runs[0] > 0.6 and head.shape[1] > 10 and ((boxes > 0) & (boxes <= 1)).all():
        raise InputError(
            f"{name} looks like YOLO labels, which say nothing of their frame; "
            "give the folder that has a file for each frame"
        )


def _likeliest(name: str, matrix: np.ndarray) -> str:
    """The layout of a matrix, if it is the usual one or beyond doubt."""
    _refuse_tables(name, matrix)
    options = {key: found for key in LAYOUTS if (found := _arranged(matrix, key))}
    corners = {key: found[0][:_CORNER, :_CORNER] for key, found in options.items()}
    if (triples := corners.pop("xy-score-columns", None)) is not None:
        scores, positions = triples[..., 2], np.abs(triples[..., :2])
        if _are_scores(scores) and np.mean(positions > 2 * _TOP_SCORE) > np.mean(positions > 0) / 2:
            return "xy-score-columns"
        # Among fractions, a score shows only by being like the other scores.
        across = [typical_step(matrix[:_CORNER, :_CORNER].T, lag) for lag in (2, 3)]
        if _are_scores(scores) and across[1] < _SMOOTHER * across[0]:
            corners = {k: v for k, v in corners.items() if "columns" not in k}
            corners["xy-score-columns"] = triples[..., :2]
    steps = {key: np.nan_to_num(typical_step(c), nan=np.inf) for key, c in corners.items()}
    usual = steps.pop("frames-first", None)
    if usual is None:  # an odd number of rows: is it like the next, or the next but one?
        usual = typical_step(matrix[:_CORNER, :_CORNER], 2)
    across = steps.pop("points-first", np.inf)
    best = min(steps.values(), default=np.inf)
    if across < best and across < usual / 3 and _points_first(corners["points-first"].swapaxes(0, 1)):
        raise _ask(name, "points-first")
    if not best < _SMOOTHER * usual or usual == np.inf:
        return "frames-first"
    # In all of these a row is like the next. The right one has neighbours near each other too.
    rows = [key for key in steps if steps[key] <= 1.5 * best]
    if "x-then-y" in rows:
        middle = len(matrix) // 2
        jump = typical_step(matrix[middle - 1 : middle + 1])
        if len(rows) == 1 or jump > 5 * best:
            raise _ask(name, "x-then-y")
        rows.remove("x-then-y")
    spread = {key: typical_step(corners[key].swapaxes(0, 1)) for key in rows}
    choice = min(rows, key=lambda key: spread[key] * (1 if key == "xy-columns" else 1 / _SMOOTHER))
    if choice == "xy-columns" and options[choice][2]:  # its first column says that rows are frames
        return choice
    raise _ask(name, choice)


def _from_matrix(name: str, matrix: np.ndarray, layout: str | None) -> Tracks:
    layout = layout or _likeliest(name, matrix)
    found = _arranged(matrix, layout)
    if layout in ("frames-first", "x-then-y"):
        empty = np.isnan(matrix[:, 0])
        empty[empty] = np.isnan(matrix[empty]).all(axis=1)
        halves = found and empty.any() and np.isnan(found[0]).all(axis=1).sum(axis=1) == 1
        if empty.any() and (found is None or np.any(halves)):
            raise InputError(
                f"row {empty.argmax() + 1} of {name} is empty, but x and y rows come in pairs; "
                "delete it, or leave both rows of an unseen frame empty"
            )
    if found is None:
        axis = int(layout.endswith("columns") or layout == "points-first")
        problem = "not a multiple of 3" if "score" in layout else "an odd number"
        raise InputError(
            f"{name} has {matrix.shape[axis]} {('rows', 'columns')[axis]}, {problem}: "
            f"x and y come in pairs; the layouts for --layout are {', '.join(LAYOUTS)}"
        )
    values, top, left = found
    tracks = with_channels(name, values)
    notes = ["Left out the first row, which numbers the columns."] * top
    if left and layout.endswith("columns"):
        first, times = matrix[top:, 0], matrix[top:, left - 1]
        whole = (first == np.round(first)).all() and np.diff(first).min() == np.gcd.reduce(
            np.diff(first).astype(np.int64)
        )
        frames = frame_numbers(first) if whole else frames_at(first)
        tracks = replace(tracks, frames=frames, fps=frame_rate(frames, times))
    elif left:
        notes.append("Left out the first column, which numbers the rows.")
    return noted(tracks, *notes)


def _points_first(tracks: np.ndarray) -> bool:
    corner = tracks[:_CORNER, :_CORNER, :2]
    across, along = typical_step(corner), typical_step(corner.swapaxes(0, 1))
    # Points on a grid are near their neighbours too, but then the frames are not far apart.
    extent = typical_step(corner.swapaxes(0, 1), max(1, corner.shape[1] // 3))
    return across > 3 * along and across > 0.7 * extent


def coordinates_last(name: str, array: np.ndarray) -> np.ndarray:
    """From (F, P, C), MATLAB's (C, P, F), or a (C, P) matrix a frame."""
    options = (array, array.T, array.mT) if array.ndim == 3 else ()
    scored = [o for o in options if o.shape[2] == 3 and _are_scores(o[..., 2])]
    for size in (2, 3, 4):
        for option in (*scored, *options):
            if option.shape[2] == size:
                return option
    raise InputError(f"{name} has shape {array.shape}; tracks are (F, P, 2), (2F, P) or (2, P, F)")


def from_bare(name: str, array: np.ndarray, layout: str | None) -> Tracks:
    """The tracks in a matrix, or in an array with three axes."""
    if not array.size:
        raise InputError(f"{name} is empty")
    if array.ndim == 2:
        return _from_matrix(name, array, layout)
    if layout not in (None, "frames-first", "points-first"):
        raise InputError(f"the layout {layout} is for a matrix, and {name} has shape {array.shape}")
    values = coordinates_last(name, array)
    if layout is None and _points_first(values):
        raise _ask(name, "points-first")
    return with_channels(name, values.swapaxes(0, 1) if layout == "points-first" else values)
