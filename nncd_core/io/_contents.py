"""What every export is written from: points in some coordinates, and the verdict on them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._labels import DEFAULT_FPS, SHOWN_AS_HELD_BACK, point_names
from .._result import Reconstruction
from .._tracks import Tracks
from ..world._placing import Y_UP, Placement
from ._archive import AXES

_MILLIMETRES = 1000.0  # in a metre


@dataclass(frozen=True)
class Export:
    """A result in NumPy arrays. With a placement, the coordinates are the placement's."""

    result: Reconstruction
    placement: Placement | None
    tracks: Tracks | None
    title: str | None = None  # of the viewer's page

    @property
    def points(self) -> np.ndarray:
        return (self.placement or self.result).points

    @property
    def depth_std(self) -> np.ndarray | None:
        return (self.placement or self.result).depth_std

    @property
    def in_metres(self) -> bool:
        return self.placement is not None and self.placement.in_metres

    @property
    def to_y_up(self) -> np.ndarray:
        """What to multiply the points by, for formats whose y is up."""
        return np.ones(3) if self.placement else Y_UP

    @property
    def to_markers(self) -> np.ndarray:
        """The same, in millimetres. Marker files need a unit, so the tracks' passes for one."""
        return self.to_y_up * (_MILLIMETRES if self.in_metres else 1.0)

    @property
    def names(self) -> list[str]:
        return point_names(self.result.names, self.points.shape[1])

    @property
    def frame_numbers(self) -> np.ndarray:
        frames = self.result.frames
        return np.arange(len(self.points)) if frames is None else np.asarray(frames)

    @property
    def row_rate(self) -> float:
        """Rows a second: the frame rate, less if only every few frames were tracked."""
        steps = np.diff(self.frame_numbers)
        stride = float(np.median(steps)) if len(steps) else 1
        return (self.result.fps or DEFAULT_FPS) / max(stride, 1)

    @property
    def times(self) -> np.ndarray:
        """Of the rows, in seconds from the first."""
        numbers = self.frame_numbers
        if (np.diff(numbers) <= 0).any():  # as of clips that were joined
            return np.arange(len(numbers)) / self.row_rate
        return (numbers - numbers[0]) / (self.result.fps or DEFAULT_FPS)

    def marks(self, y_up: bool = False) -> dict[str, Any]:
        """The verdict, and what the coordinates are, as named numbers and lines of ASCII."""
        diagnostics = self.result.diagnostics
        if self.placement:
            axes = "; ".join([f"the {self.placement.frame}'s frame, y up", *self.placement.notes])
        else:
            axes = "the camera's frame, y up; lengths are in the tracks' unit" if y_up else AXES
        marks = {
            "reliable": bool(self.result.reliable),
            "expected_error": diagnostics.expected_error,
            "depth_scale": diagnostics.depth_scale,
            "verdict": _one_line(verdict(self.result)),
            "axes": _one_line(axes),
        }
        return {name: value for name, value in marks.items() if value is not None}


def _one_line(text: str) -> str:
    return " ".join(text.split()).encode("ascii", "backslashreplace").decode()


def verdict(result: Reconstruction) -> str:
    """In a sentence: whether to trust the depth, its expected error, and any holding back."""
    diagnostics, facts = result.diagnostics, []
    if diagnostics.expected_error is not None:
        facts.append(f"expected error {diagnostics.expected_error:.2g}")
    if diagnostics.depth_scale < SHOWN_AS_HELD_BACK:
        facts.append(f"held back to {diagnostics.depth_scale:.0%} of the estimate")
    aside = f" ({', '.join(facts)})" if facts else ""
    return f"depth is {'' if result.reliable else 'NOT '}reliable{aside}: {diagnostics.reason}"
