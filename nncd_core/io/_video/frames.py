"""A video file's frames, one at a time."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from ..._errors import InputError, MissingExtraError, require
from ..._tracks import Tracks

_BACKDROP_SIDE = 960  # pixels: the viewer shows no more
_BACKDROP_QUALITY = 70


def opencv() -> Any:
    return require("cv2", "video")


def shrunk(picture: np.ndarray, side: int) -> np.ndarray:
    """With its longer side at most so many pixels."""
    cv2, (height, width) = opencv(), picture.shape[:2]
    if (share := side / max(height, width)) >= 1:
        return picture
    size = max(1, round(share * width)), max(1, round(share * height))
    return cv2.resize(picture, size, interpolation=cv2.INTER_AREA)


def colours_at(picture: np.ndarray, places: np.ndarray) -> np.ndarray:
    """(n, 3) red, green and blue at (n, 2) places in one of OpenCV's pictures."""
    x, y = places.round().astype(int).clip(0, np.array(picture.shape[1::-1]) - 1).T
    return picture[y, x, ::-1]


class Video:
    """An open file. Iterating gives its (height, width, 3) frames: blue, green and red."""

    def __init__(self, capture: Any) -> None:
        cv2, self._capture = opencv(), capture
        decoded, self.first = capture.read()
        if not decoded:
            raise InputError(
                "this cannot be decoded as a video: it is damaged or cut short, or its codec is "
                "not one that OpenCV has; convert it, as with `ffmpeg -i FILE out.mp4`"
            )
        self.size: tuple[int, int] = self.first.shape[1::-1]
        rate, count = capture.get(cv2.CAP_PROP_FPS), capture.get(cv2.CAP_PROP_FRAME_COUNT)
        self.fps: float | None = rate if 0 < rate < np.inf else None
        self.declared: int = int(count) if 0 < count < np.inf else 0  # frames; only an estimate

    def __iter__(self) -> Iterator[np.ndarray]:
        decoded, picture = True, self.first
        while decoded:
            yield picture
            decoded, picture = self._capture.read()


@contextmanager
def opened(path: Path) -> Iterator[Video]:
    if not path.is_file():
        raise InputError("this is not a video file")
    cv2 = opencv()
    log = cv2.utils.logging  # for a damaged file, it would warn of a missing backend
    level = log.getLogLevel()
    log.setLogLevel(log.LOG_LEVEL_ERROR)
    # An absolute path cannot be taken for a network address or a device. As text, a name that
    # is not UTF-8 would crash OpenCV.
    capture = cv2.VideoCapture(os.fsencode(path.absolute()), cv2.CAP_FFMPEG)
    log.setLogLevel(level)
    try:
        yield Video(capture)
    finally:
        capture.release()


class Backdrop:
    """A video's frames as JPEGs, asked for in rising order. Beyond the end, it gives the last."""

    def __init__(self, video: Video) -> None:
        self._frames, self._number, self._picture = enumerate(video), -1, video.first

    def __call__(self, number: int) -> bytes:
        cv2 = opencv()
        while self._number < number:
            self._number, self._picture = next(self._frames, (number, self._picture))
        quality = [cv2.IMWRITE_JPEG_QUALITY, _BACKDROP_QUALITY]
        return cv2.imencode(".jpg", shrunk(self._picture, _BACKDROP_SIDE), quality)[1].tobytes()


def _shows(video: Video, tracks: Tracks) -> bool:
    """Whether the tracks were made from this video: their colours are those of its first frame."""
    if tracks.colours is None or tuple(tracks.image_size or ()) != video.size:
        return False
    first = np.isfinite(tracks.tracks[0, :, 0])
    found = colours_at(video.first, tracks.tracks[0, first]).astype(int)
    return bool(first.any() and np.median(np.abs(found - tracks.colours[first])) <= 2)


@contextmanager
def backdrop(tracks: Tracks | None) -> Iterator[Backdrop | None]:
    """The tracks' own video, if it is still where it was and OpenCV is there to read it."""
    with ExitStack() as stack:
        found = None
        if tracks is not None and tracks.video is not None:
            with suppress(InputError, MissingExtraError, OSError):
                video = stack.enter_context(opened(Path(tracks.video)))
                found = Backdrop(video) if _shows(video, tracks) else None
        yield found
