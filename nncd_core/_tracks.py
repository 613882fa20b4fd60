"""Tracks together with what a tracker's file knows about them."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Tracks:
    """What `io.read_tracks` returns. `solve` takes it whole."""

    tracks: np.ndarray  # (F, P, 2), NaN where unseen
    confidence: np.ndarray | None = None  # (F, P)
    names: tuple[str, ...] | None = None  # of the points
    frames: np.ndarray | None = None  # (F,) frame numbers
    fps: float | None = None
    edges: tuple[tuple[int, int], ...] = ()  # the skeleton, as pairs of point indices
    format: str = ""  # the kind of file it came from
    image_size: tuple[int, int] | None = None  # width and height, in the unit of the tracks
    depth_hint: np.ndarray | None = None  # (F, P): a detector's rough depths, NaN where it has none
    notes: tuple[str, ...] = ()  # what the file holds that was left out, a sentence each
    colours: np.ndarray | None = None  # (P, 3) red, green and blue, from 0 to 255
    video: str | None = None  # the file that they were tracked in

    def __post_init__(self) -> None:
        if self.names is not None:  # they often come as a list or an array
            object.__setattr__(self, "names", tuple(map(str, self.names)))
