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
    if (np.bincount(keys) > 1).any():
        first, second = np.flatnonzero(keys == np.bincount(keys).argmax())[:2]
        where = (
            f"rows {first} and {second}"
            if lines is None
            else f"lines {lines[first]} and {lines[second]}"
        )
        raise InputError(f"{where} are both for the same {what}")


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
        if label and (coordinate := label[2].casefold()) in ("x", "y", HIDDEN, *SCORES, "c", "v"):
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
        values, scored = np.full((3, len(points), len(frames)), 1.0), False
        for index, (name, own) in enumerate(points.items()):
            if "x" not in own or "y" not in own:
                raise InputError(f"point {name!r} has no {'y' if 'x' in own else 'x'} column")
            for axis, key in enumerate(
                ["x", "y", *[score for score in (*SCORES, "c", "v") if score in own][:1]]
            ):
                values[axis, index], scored = column(own[key]), scored or axis == 2
            if HIDDEN in own:
                values[:, index, column(own[HIDDEN]) > 0.5] = np.nan
        table = np.full((len(timeline), len(points), 3), np.nan)
        table[rows] = values.T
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
