"""What every reader gives, and the steps from there to `Tracks`."""

from dataclasses import dataclass
from numbers import Integral

import numpy as np

from .._errors import InputError
from .._tracks import Tracks

_MOST_CELLS = 50_000_000  # frames times points that absent frames may add


@dataclass(frozen=True)
class Subject:
    """One person or animal, as the file has it."""

    name: str
    tracks: Tracks


def choose(subjects: list[Subject], individual: str | int | None) -> Tracks:
    names = [subject.name for subject in subjects]
    if individual is None and len(subjects) == 1:
        return subjects[0].tracks
    for same in (lambda a, b: a == b, lambda a, b: a.casefold() == b.casefold()):
        for subject in subjects:
            if isinstance(individual, str) and same(subject.name, individual):
                return subject.tracks
    if (
        isinstance(individual, Integral | str)
        and str(individual).isdecimal()
        and int(individual) < len(names)
    ):
        return subjects[int(individual)].tracks
    listing = "; ".join(f"{i}: {_describe(subject)}" for i, subject in enumerate(subjects[:20]))
    problem = (
        f"holds {len(names)} subjects" if individual is None else f"has no subject {individual!r}"
    )
    raise InputError(
        f"{problem}; choose one by name or index with --individual "
        f"(individual= in Python): {listing}"
    )


def _describe(subject: Subject) -> str:
    tracks = subject.tracks.tracks
    seen = np.isfinite(tracks).all(axis=2) & tracks.any(axis=2)
    if not seen.any():
        return f"{subject.name} (never seen)"
    x, y = tracks[seen].mean(axis=0)
    return f"{subject.name} (in {seen.any(axis=1).sum()} frames, around x={x:.4g} y={y:.4g})"


def unseen_as_nan(tracks: np.ndarray, confidence: np.ndarray | None, detected: bool) -> np.ndarray:
    """Lost points have a score of zero or half a position, or a detector put them at 0, 0."""
    lost = np.isnan(tracks[..., 0]) | np.isnan(tracks[..., 1])
    if detected and (zero := (tracks[..., 0] == 0) & (tracks[..., 1] == 0)).any():
        lost |= zero & ~zero.all(axis=0)  # one that is always there is the origin
    if confidence is not None:
        lost |= confidence <= 0
    return np.where(lost[..., None], np.nan, tracks) if lost.any() else tracks


def whole_timeline(frames: np.ndarray, points: int) -> tuple[np.ndarray, np.ndarray]:
    """Evenly spaced frame numbers that include these, and where these are among them."""
    # Rows mostly come in runs of one frame, and sorting the runs alone is far faster.
    present = np.sort(frames[np.r_[True, frames[1:] != frames[:-1]]])
    present = present[np.r_[True, present[1:] != present[:-1]]]
    step = int(np.gcd.reduce(np.diff(present))) or 1
    count = int(present[-1] - present[0]) // step + 1
    if (count - len(present)) * points > _MOST_CELLS:
        raise InputError(
            f"the frame numbers run from {present[0]} to {present[-1]}, but only {len(present)} "
            "of them have data; number the frames consecutively"
        )
    return present[0] + step * np.arange(count), frames - present[0] if step == 1 else (
        frames - present[0]
    ) // step


def in_pixels(tracks: np.ndarray, size: tuple[float, float] | None, detected: bool) -> np.ndarray:
    """Scale fractions of the image. `detected` says that the format is one that may hold them."""
    if size is not None and (len(size) != 2 or not all(0 < side < np.inf for side in size)):
        raise InputError(f"the image size must be a positive width and height, not {size!r}")
    if size is None and not detected:
        return tracks
    values = tracks[:: max(1, len(tracks) // 1000)]
    values = values[np.isfinite(values)]
    # Landmarks just outside the image fall a little outside [0, 1].
    if not values.size or not (
        np.mean(np.abs(values - 0.5) < 1) > 0.9 and np.mean(values > 0) > 0.8
    ):
        return tracks
    if size is None:
        raise InputError(
            "the coordinates look like fractions of the image; give its size with "
            "--image-size WIDTHxHEIGHT (image_size= in Python), or 1x1 "
            "if x and y already have the same unit"
        )
    return tracks * np.asarray(size, float)
