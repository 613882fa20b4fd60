"""`track_video`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ... import _checks as checks
from ..._backend import NUMPY, to_host
from ..._errors import InputError
from ..._progress import Callback, reporter
from ..._tracks import Tracks
from .._files import PathLike, reading
from .frames import Video, colours_at, opencv, opened, shrunk
from .subject import find_subject
from .tracker import Tracker

POINTS = 1000
MOST_POINTS = 20_000  # followed at once. OpenCV samples fewer than 2¹⁵ patches in one call.
_SIDE = 1280  # pixels: larger frames are tracked at this size, at which a patch holds some detail
_FEWEST = 5  # points; with fewer the subject is lost
_MOST_UNDECODED = 0.05  # a file's own count of its frames may be wrong by this share


def _grey(picture: np.ndarray) -> np.ndarray:
    cv2 = opencv()
    return shrunk(cv2.cvtColor(picture, cv2.COLOR_BGR2GRAY), _SIDE)


def _boxed(box: Any, size: tuple[int, int]) -> np.ndarray:
    sides = to_host(checks.as_array("box", box)).astype(float)
    if sides.shape != (4,) or not np.isfinite(sides).all() or (sides[2:] <= 0).any():
        raise InputError(f"the box must be x, y, and a positive width and height, not {box!r}")
    if sides.max() <= 1:
        raise InputError(f"the box must be in pixels, not in fractions of the frame: {box!r}")
    across, down = (
        (np.arange(side) >= start) & (np.arange(side) < start + length)
        for side, start, length in zip(size, sides[:2], sides[2:], strict=True)
    )
    return np.outer(down, across)


def _masked(mask: Any, size: tuple[int, int]) -> np.ndarray:
    if isinstance(mask, str | Path):
        cv2, path = opencv(), Path(mask)
        with reading(path):
            mask = cv2.imdecode(
                np.fromfile(path, np.uint8), cv2.IMREAD_GRAYSCALE | cv2.IMREAD_ANYDEPTH
            )
            if mask is None:
                raise InputError("the mask cannot be decoded as an image")
        mask = mask > mask.max() / 2
    mask = to_host(checks.as_array("mask", mask, ("bool", "integral", "real floating")))
    if mask.shape != size[::-1]:
        raise InputError(f"the mask must have the frames' shape, {size[::-1]}, not {mask.shape}")
    is_soft = mask.dtype.kind == "f"  # a segmenter's probabilities
    return mask > is_soft * np.nanmax(mask, initial=0) / 2


def _region(path: Path, video: Video, box: Any, mask: Any) -> np.ndarray:
    """The subject in the first frame: a mask of bytes, at the size that is tracked."""
    if box is None and mask is None:
        with opened(path) as again:
            return find_subject(map(_grey, again))
    region = np.ones(video.size[::-1], bool)
    region &= True if box is None else _boxed(box, video.size)
    region &= True if mask is None else _masked(mask, video.size)
    if not region.any():
        raise InputError(
            "the box or mask leaves nothing of the first frame, which is {} x {}".format(
                *video.size
            )
        )
    return np.uint8(255) * (shrunk(np.uint8(255) * region, _SIDE) > 0)


def _table(tracker: Tracker) -> tuple[np.ndarray, np.ndarray]:
    """The numbers of the tracks that are kept, and their (F, P, 2) places."""
    numbers, stops = tracker.worth_keeping()
    shape = (int(stops.max(initial=0)), len(numbers), 2)
    if len(numbers) < _FEWEST:
        raise InputError(
            "too few points could be followed on the subject: it needs a visible texture, and "
            "must not blur or jump from frame to frame"
        )
    what = f"a table of {shape[1]} tracks over {shape[0]} frames; cut the video into shorter clips"
    checks.check_memory(NUMPY, 4 * int(np.prod(shape)), what)
    table = np.full(shape, np.nan, np.float32)
    for frame, (shown, places) in enumerate(tracker.rows[: shape[0]]):
        columns = np.searchsorted(numbers, shown).clip(max=len(numbers) - 1)
        kept = (numbers[columns] == shown) & (frame < stops[columns])
        table[frame, columns[kept]] = places[kept]
    return numbers, table


def tracks_in(
    path: Path, box: Any, mask: Any, progress: bool | Callback, points: int = POINTS
) -> Tracks:
    """Call it within `reading(path)`, which puts the file's name on errors."""
    with opened(path) as video, reporter(progress) as report:
        report("tracking", 0.0)
        region = _region(path, video, box, mask)
        scale = np.divide(video.size, region.shape[::-1], dtype=np.float32)
        tracker, colours, known = (
            Tracker(_grey(video.first), region, points, mask is not None),
            [],
            0,
        )
        for number, picture in enumerate(video):
            if number:
                tracker.push(_grey(picture))
            numbers, places = tracker.rows[-1]
            colours.append(colours_at(picture, (places[numbers >= known] + 0.5) * scale - 0.5))
            known += len(colours[-1])
            report("tracking", min(number / max(video.declared, 1), 1.0))
            if lost := tracker.alive < _FEWEST:
                break
        report("tracking", 1.0)
    if not number and not lost:
        raise InputError("this holds a single frame, and tracks need more")
    numbers, table = _table(tracker)
    table *= scale
    table += (scale - 1) / 2
    notes = []
    if lost:
        notes.append(f"the subject was lost in frame {number}, so the tracks end there")
    elif number + 1 < (1 - _MOST_UNDECODED) * video.declared:
        notes.append(f"only {number + 1} of the video's {video.declared} frames could be decoded")
    return Tracks(
        table,
        frames=np.arange(len(table)),
        fps=video.fps,
        format="video",
        image_size=video.size,
        notes=tuple(notes),
        colours=np.concatenate(colours)[numbers],
        video=str(path.absolute()),
    )


def track_video(
    path: PathLike,
    *,
    box: Sequence[float] | None = None,
    mask: Any = None,
    points: int = POINTS,
    progress: bool | Callback = False,
) -> Tracks:
    """Follow points on a subject through a video. It needs the `video` extra.

    Tracks end where they fail, and new ones start as the subject turns. Those that stay with the
    background are left out. Without a box or a mask, the subject is the largest thing that moves.

    Args:
        box: the subject's x, y, width and height in the first frame, in pixels from the top left.
        mask: the subject in the first frame: a (height, width) array that is positive on it, or
            an image file that is bright there. Floats and images are cut at half their greatest.
            Unlike a box's, its points are kept if they never move.
        points: the most that are followed at once.
        progress: True for a bar, or a function of the stage's name and its share done.
    """
    path = Path(path)
    checks.check_integer("points", points, _FEWEST)
    if points > MOST_POINTS:
        raise InputError(f"points must be at most {MOST_POINTS}, not {points}")
    with reading(path):
        return tracks_in(path, box, mask, progress, points)
