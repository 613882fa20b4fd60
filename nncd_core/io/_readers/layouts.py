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
    "frames-first",
    "points-first",
    "xy-columns",
    "xy-rows",
    "xy-score-columns",
    "xy-score-rows",
    "x-then-y",
    "x-then-y-columns",
]
LAYOUTS: tuple[str, ...] = get_args(Layout)

_LOOKS = {
    "points-first": "points on its first axis and frames after them",
    "xy-columns": "a row for each frame and an x and a y column for each point",
    "xy-score-columns": "a row for each frame and an x, a y and a score column for each point",
    "xy-rows": "a column for each frame and an x and a y row for each point",
    "xy-score-rows": "an x, a y and a score row for each frame",
    "x-then-y": "all its x rows first and then all its y rows",
    "x-then-y-columns": "a row for each frame, with all x columns first and then all y columns",
}
_TRANSPOSED = {"points-first": "frames-first", "xy-rows": "xy-columns"}
_CORNER = 200  # frames and points that are enough to tell a layout
_TOP_SCORE = 1.5  # heat maps peak a little above 1
_ALIKE = 0.5  # the step between like rows or columns, as a share of that between unlike ones
_SMOOTH = 3  # how many times farther apart two points are than one is in two frames, at least
_PAIRED = 1.1  # how many times farther a row is from the next than from the one after, for x and y
_SEARCHED = np.s_[: 50 * _CORNER, :20]  # enough to find the first data after an empty start
_MOVE_PARTS = 10  # a move over one such part of the sequence stands out from the noise

_LEAST_TICKS = 4  # fewer values rise evenly by chance
_JITTER = 0.35  # steps by which a clock's reading may miss a whole number of them
_ON_TIME = 0.95  # the share of a clock's readings that miss by less; a few frames come late

_LEAST_ROWS, _LEAST_COLUMNS = 6, 4  # of a long table: two frames of three points; two keys, x and y
_MOST_COLUMNS = 8  # of a long table, with a score, a z and the like
_REPEATING = 0.6  # the share of rows above which a column that repeats is a key, not a position
_LEAST_YOLO_COLUMNS = 11  # a class, a box and three points

_GRID_FRAMES = 5  # a jump at the same point in so many frames is no accident
_JUMP = 3  # how many times longer the step to a grid's next row is than the steps beside it
_LEAST_JUMPS = 3  # fewer may be the gaps between a body's limbs
_COMPARABLE = 0.7  # a step above this share of another is of the same order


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
    if len(column) < _LEAST_TICKS or not rising(column) or not np.isfinite(column).all():
        return False
    steps = np.diff(column) / np.median(np.diff(column))
    return bool(np.mean(np.abs(steps - np.round(steps)) < _JITTER) > _ON_TIME)


def _arranged(matrix: np.ndarray, layout: str) -> tuple[np.ndarray, int, int] | None:
    """The (F, P, C) view in this layout, and how many first rows and columns only count."""
    size = 3 if "score" in layout else 2
    if layout in _TRANSPOSED:
        found = _arranged(matrix.T, _TRANSPOSED[layout])
        return found and (found[0], found[2], found[1])
    if not layout.endswith("columns"):
        # A row of 0, 1, 2 may be the x of a grid, so it goes only if it is one too many.
        top = int(len(matrix) % size == 1 and (_counts(matrix[0]) or _counts(matrix[0, 1:])))
        first = matrix[top:, 0]
        paired = np.array_equal(first[::2], first[1::2]) and _is_clock(first[::2])
        left = int((len(first) > 3 and _counts(first)) or paired)
        body = matrix[top:, left:]
        if len(body) % size or not body.size:
            return None
        if layout == "x-then-y":
            return body.reshape(2, len(body) // 2, -1).transpose(1, 2, 0), top, left
        return body.reshape(len(body) // size, size, -1).mT, top, left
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
    if len(head) < _LEAST_ROWS or head.shape[1] < _LEAST_COLUMNS:
        return
    whole = (head[:, :2] == np.round(head[:, :2])).all(axis=0)
    runs = np.mean(head[1:, :2] == head[:-1, :2], axis=0)
    distinct = len(np.unique(head[:, :2], axis=0)) == len(head)
    numbers = whole[runs.argmin()] and np.median(np.abs(np.diff(head[:, runs.argmin()]))) == 1
    if head.shape[1] <= _MOST_COLUMNS and runs.max() > _REPEATING and distinct and numbers:
        raise InputError(
            f"{name} looks like a table with a row for each point in each frame, but has no "
            f"header; say which column is which, as {advice('frame=1,point=2,x=3,y=4')}"
        )
    boxes, wide = head[:, 1:5], head.shape[1] >= _LEAST_YOLO_COLUMNS
    if whole[0] and runs[0] > _REPEATING and wide and ((boxes > 0) & (boxes <= 1)).all():
        raise InputError(
            f"{name} looks like YOLO labels, which say nothing of their frame; "
            "give the folder that has a file for each frame"
        )


def _corner(array: np.ndarray) -> np.ndarray:
    """The first entries on the first two axes, without those in which nothing is seen."""
    corner = array[: 3 * _CORNER, : 3 * _CORNER]
    seen = np.isfinite(corner[..., 0])
    return corner[np.ix_(*(np.flatnonzero(seen.any(axis))[:_CORNER] for axis in (1, 0)))]


def _period(matrix: np.ndarray) -> int | None:
    """After how many rows one is like itself again: 2 for x and y in turn. None if none is."""
    start = int(np.isfinite(matrix[_SEARCHED]).any(axis=1).argmax())
    corner = matrix[start : start + _CORNER, :_CORNER]
    steps = [typical_step(corner, lag) if lag < len(corner) else np.nan for lag in (1, 2, 3)]
    if steps[2] < _ALIKE * min(steps[:2]):
        return 3
    if _PAIRED * steps[1] < steps[0]:
        return 2
    across = typical_step(corner.T, max(1, corner.shape[1] // 3) | 1)
    return 1 if steps[0] < _ALIKE * across else None


def _halves(matrix: np.ndarray) -> bool:
    """Whether the rows jump in the middle, and nowhere else as far."""
    rows = np.flatnonzero(np.isfinite(matrix[:, :_CORNER]).any(axis=1))
    rows = rows[np.abs(rows - len(matrix) // 2) < _CORNER]
    steps = np.abs(np.diff(matrix[rows, :_CORNER], axis=0))
    means = np.nansum(steps, axis=1) / np.maximum(np.isfinite(steps).sum(axis=1), 1)
    return len(means) > 2 and rows[means.argmax()] < len(matrix) / 2 <= rows[means.argmax() + 1]


def _likeliest(name: str, matrix: np.ndarray) -> str:
    """The layout of a matrix, if it is the usual one or beyond doubt."""
    _refuse_tables(name, matrix)
    options = {key: found for key in LAYOUTS if (found := _arranged(matrix, key))}
    corners = {key: found[0][:_CORNER, :_CORNER] for key, found in options.items()}
    scored = [key for key in corners if "score" in key and _are_scores(corners[key][..., 2])]
    for key in scored:
        sizes = np.abs(corners[key][..., :2])
        if np.mean(sizes > 2 * _TOP_SCORE) > np.mean(sizes > 0) / 2:  # positions are no scores
            return key
    period, clocks = _period(matrix), options.get("xy-columns", (0, 0, 0))[2]
    # A first column of times says that rows are frames. One that counts may count x and y rows.
    timed = clocks and not _counts(matrix[:, 0]) and not _is_clock(matrix[:, -1])
    period = 1 if timed and _is_clock(matrix[:, 0]) else period
    if period == 3 and "xy-score-rows" in scored:
        raise _ask(name, "xy-score-rows")
    if period == 3 and "xy-score-rows" in options:
        raise InputError(
            f"{name} looks as if it has three rows a frame, as 3D points do; save only x and y, "
            "or give --layout frames-first (layout= in Python) if it has two"
        )
    if period != 1 and "xy-rows" in corners and _points_first(corners["xy-rows"].swapaxes(0, 1)):
        raise _ask(name, "xy-rows")
    if "points-first" in corners and _period(matrix.T) == 2:
        nearest = min(typical_step(matrix[:_CORNER, :_CORNER], lag) for lag in (1, 2))
        if _SMOOTH * typical_step(corners["points-first"]) < nearest and _points_first(
            corners["points-first"].swapaxes(0, 1)
        ):
            raise _ask(name, "points-first")
    if period != 1:
        return "frames-first"
    if "x-then-y" in options and not timed and _halves(matrix):
        raise _ask(name, "x-then-y")
    if "xy-score-columns" in scored and _period(matrix[:_CORNER].T) == 3:
        raise _ask(name, "xy-score-columns")
    if "xy-columns" not in options:
        if "frames-first" in options:
            raise InputError(
                f"each row of {name} is like the next, which x and y rows are not; "
                f"give --layout (layout= in Python) one of {', '.join(LAYOUTS)}"
            )
        return "frames-first"
    # Two x columns move more alike than an x and a y column do.
    columns = corners["xy-columns"].reshape(len(corners["xy-columns"]), -1)
    lag = max(1, len(columns) // _MOVE_PARTS)
    moves = (columns[lag:] - columns[:-lag]).T
    if typical_step(moves) < typical_step(moves, 2) and _period(columns.T) != 2:
        raise _ask(name, "x-then-y-columns")
    if clocks:
        return "xy-columns"
    raise _ask(name, "xy-columns")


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


def _points_first(tracks: np.ndarray, least: float = _SMOOTH) -> bool:
    """Whether the second axis runs smoothly, as time does, and the first does not."""
    corner = _corner(tracks[..., :2])
    across, along = typical_step(corner), typical_step(corner.swapaxes(0, 1))
    if not across > least * along:
        return False
    # Points on a grid are near their neighbours too, but they jump at the end of each row,
    steps = np.abs(np.diff(corner[:_GRID_FRAMES], axis=1)).sum(axis=2)
    jumps = (steps[:, 1:-1] > _JUMP * np.maximum(steps[:, :-2], steps[:, 2:]) + along).all(axis=0)
    if jumps.sum() >= _LEAST_JUMPS:
        return False
    # or else the frames are far apart, and do not run smoothly.
    extent = typical_step(corner.swapaxes(0, 1), max(1, corner.shape[1] // 3))
    rough = not typical_step(np.diff(corner, axis=0)) < _COMPARABLE * across
    return across > _COMPARABLE * extent or (rough and not jumps.any())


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
    leap = array.shape[1] == 2 and len(array) < array.shape[2]  # which saves (P, 2, F)
    if layout is None and _points_first(values, 1 if leap else _SMOOTH):
        raise _ask(name, "points-first")
    return with_channels(name, values.swapaxes(0, 1) if layout == "points-first" else values)
