"""From columns that hold one coordinate of one point each to subjects."""

from collections.abc import Callable, Sequence

import numpy as np

from .._errors import InputError
from .._tracks import Tracks
from ._subjects import Subject, whole_timeline

SCORES = (
    "likelihood",
    "confidence",
    "conf",
    "score",
    "visibility",
    "visible",
    "vis",
    "probability",
    "prob",
)

_WIDE_SCORES = (*SCORES, "c", "v")
HIDDEN = "occluded"

Label = tuple[str, str, str]  # the subject, the point and the coordinate


def frame_numbers(values: np.ndarray, lines: np.ndarray | None = None) -> np.ndarray:
    wrong = ~np.isfinite(values) | (values != np.round(values)) | (np.abs(values) > 1e15)
    if wrong.any():
        where = "" if lines is None else f"line {lines[wrong.argmax()]}: "
        raise InputError(
            f"{where}the frame number is {values[wrong.argmax()]:g}, not a whole number"
        )
    return values.astype(np.int64)


def refuse_repeats(keys: np.ndarray, lines: np.ndarray | None, what: str) -> None:
    if not (keys[1:] > keys[:-1]).all() and (np.bincount(keys) > 1).any():
        first, second = np.flatnonzero(keys == np.bincount(keys).argmax())[:2]
        where = (
            f"rows {first} and {second}"
            if lines is None
            else f"lines {lines[first]} and {lines[second]}"
        )
        raise InputError(f"{where} are both for the same {what}")


def placed(values: np.ndarray, rows: np.ndarray, count: int) -> np.ndarray:
    """`count` rows of NaN, with the values in these distinct ones."""
    if len(rows) == count and (rows[1:] > rows[:-1]).all():
        return values
    whole = np.full((count, *values.shape[1:]), np.nan, values.dtype)
    whole[rows] = values
    return whole


def wide_subjects(
    labels: Sequence[Label | None],
    column: Callable[[int], np.ndarray],
    frames: np.ndarray,
    kind: str,
    lines: np.ndarray | None = None,
    fps: float | None = None,
) -> list[Subject]:
    """One subject for each that the labels name. `column` gives a column's numbers."""
    found: dict[str, dict[str, dict[str, int]]] = {}
    spelling: dict[str, str] = {}
    for index, label in enumerate(labels):
        if label and (coordinate := label[2].casefold()) in ("x", "y", HIDDEN, *_WIDE_SCORES):
            subject, point = (spelling.setdefault(name.casefold(), name) for name in label[:2])
            own = found.setdefault(subject, {}).setdefault(point, {})
            if coordinate in own:
                raise InputError(f"two columns hold {coordinate} of point {point!r}")
            own[coordinate] = index
    subjects = []
    for subject, points in found.items():
        points = {name: own for name, own in points.items() if "x" in own or "y" in own}
        timeline, rows = whole_timeline(frames, len(points))
        refuse_repeats(rows, lines, "frame")
        scored = any(set(own) & set(_WIDE_SCORES) for own in points.values())
        values = np.empty((2 + scored, len(points), len(frames)))  # a column at a time is fastest
        for index, (name, own) in enumerate(points.items()):
            if "x" not in own or "y" not in own:
                raise InputError(f"point {name!r} has no {'y' if 'x' in own else 'x'} column")
            values[0, index], values[1, index] = column(own["x"]), column(own["y"])
            if scored:
                values[2, index] = next((column(own[s]) for s in _WIDE_SCORES if s in own), np.nan)
            if HIDDEN in own:
                values[:, index, column(own[HIDDEN]) > 0.5] = np.nan
        table = placed(values.T, rows, len(timeline))
        scores = table[..., 2] if scored else None
        if points:
            subjects.append(
                Subject(
                    subject,
                    Tracks(table[..., :2], scores, tuple(points), timeline, fps, format=kind),
                )
            )
    if not subjects:
        raise InputError("no pair of x and y columns was found")
    return subjects
