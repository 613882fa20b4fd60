"""Frame numbers: from numbers, times or file names, and the timeline that they span."""

import re

import numpy as np

from ..._errors import InputError
from .poses import Labels

# Absent frames are filled with NaN, so numbers far apart could make a small file huge.
_MOST_ADDED = 50_000_000  # frames times points
_FREELY_ADDED = 1_000_000  # the same, however few frames have data
_SPARSEST = 100  # frames for each that has data
_STRAY_GAP = 1000  # steps beyond which a frame or two, far from all others, are a slip
_STRAY_SPANS = 10  # and beyond this many times the others' span, as a real pause is not
_MOST_STRAYS, _LEAST_OTHERS = 2, 3  # frames; more that lie apart are a clip, and fewer show no run
_LARGEST_NUMBER = 1e15  # a float holds every whole number up to here
_LONGEST_GAP = 1e12  # frames between two times, so that their sum fits 64 bits
_MOST_DIGITS = 18  # of a number in a file's name, so that it fits 64 bits
_LEAST_LONG_STEPS = 3  # fewer may be frames that were dropped
_EXACT = 1e-3  # of the last decimal's unit: floating point's error, even in seconds since 1970
_ROUNDED_DRIFT = 1.6  # of that unit: one for the rounding, and some for the error of the mean step
_RATES = (0.1, 2000)  # frames a second that a camera plausibly has


def _at(lines: np.ndarray | None, row: int | np.integer) -> str:
    return "" if lines is None else f"line {lines[row]}: "


def frame_numbers(values: np.ndarray, lines: np.ndarray | None = None) -> np.ndarray:
    wrong = ~np.isfinite(values) | (values != np.round(values)) | (np.abs(values) > _LARGEST_NUMBER)
    if wrong.any():
        value = values[wrong.argmax()]
        problem = "is missing" if np.isnan(value) else f"is {value:g}, not a whole number"
        raise InputError(f"{_at(lines, wrong.argmax())}the frame number {problem}")
    return values.astype(np.int64)


def _are_rounded(times: np.ndarray) -> bool:
    """Whether rising times are even ones with too few decimals: long steps recur, evenly spread."""
    steps, rows = np.diff(times), np.arange(len(times))
    if np.count_nonzero(steps > steps.mean()) < _LEAST_LONG_STEPS:
        return False
    unit = 10.0 ** np.round(np.log10(np.ptp(steps)))  # of the last decimal
    if unit >= 1 or not np.allclose(steps / unit, np.round(steps / unit), 0, _EXACT):
        return False
    if round(np.ptp(steps) / unit) > 1:
        return False
    return bool(np.ptp(times - times[0] - rows * steps.mean()) < _ROUNDED_DRIFT * unit)


def frames_at(times: np.ndarray) -> np.ndarray:
    """Frame numbers for times, with a gap wherever a step is several of the usual one."""
    distinct, rows = np.unique(times, return_inverse=True)
    if len(distinct) < 2 or _are_rounded(distinct):
        return rows
    steps = np.diff(distinct)
    counts = np.clip(np.round(steps / np.median(steps)), 1, _LONGEST_GAP)
    return np.cumulative_sum(counts, include_initial=True).astype(np.int64)[rows]


def frame_rate(frames: np.ndarray, times: np.ndarray, seconds: float | None = None) -> float | None:
    """`seconds` is the times' unit. Without it, whole numbers may be frames or milliseconds."""
    frames, times = frames[np.isfinite(times)], times[np.isfinite(times)]
    span = (seconds or float((times != np.round(times)).any())) * np.ptp(times) if len(times) else 0
    rate = float(np.ptp(frames) / span) if span > 0 else 0
    return round(rate, 9) if _RATES[0] < rate < _RATES[1] else None


def frames_named(names: list[str]) -> tuple[np.ndarray, Labels | None, tuple[str, ...]]:
    """For distinct file names: their frame numbers, the videos they are of, and any note.

    The frame is the number that varies most, and the rest of the name tells the video.
    """
    stems = [re.sub(r"(\.rf\.\w+)?\.[A-Za-z]\w{1,3}$", "", name) for name in names]
    pieces = [re.split(r"(\d+)", stem) for stem in stems]  # numbers are at the odd places
    places = range(-2, -min(map(len, pieces)), -2)
    place = max(places, key=lambda p: len({piece[p] for piece in pieces}), default=0)
    views = Labels.of("".join([*piece[:place], "*", *piece[place + 1 :]]) for piece in pieces)
    if not place or 2 * len(views.names) > max(len(names), 2):
        return np.arange(len(names)), None, ("The images are not numbered, so are taken in order.",)
    numbers = np.array([int(piece[place][-_MOST_DIGITS:]) for piece in pieces])
    distinct, ranks = np.unique(numbers, return_inverse=True)
    steps = np.diff(distinct)
    if len(steps) and np.median(steps) > 2 * np.gcd.reduce(steps):  # stills, or clock readings
        return ranks, views, ("The images' numbers are far apart, so they only give the order.",)
    return numbers, views, ()


def rising(values: np.ndarray) -> bool:
    return bool((values[1:] > values[:-1]).all())


def distinct_rows(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first row with each key, by rising key, and each row's index among these."""
    # Rows mostly come in runs of one key, and sorting the runs alone is far faster.
    starts = np.flatnonzero(np.r_[True, keys[1:] != keys[:-1]])
    _, first, runs = np.unique(keys[starts], return_index=True, return_inverse=True)
    return starts[first], np.repeat(runs, np.diff(starts, append=len(keys)))


def refuse_repeats(keys: np.ndarray, lines: np.ndarray | None, what: str) -> None:
    if rising(keys):
        return
    order = np.argsort(keys, kind="stable")
    if len(same := np.flatnonzero(np.diff(keys[order]) == 0)):
        first, second = order[same[0] : same[0] + 2]
        if lines is None:
            raise InputError(f"entries {first} and {second} are both for the same {what}")
        raise InputError(
            f"lines {lines[first]} and {lines[second]} are both for the same {what}; if a column "
            "tells subjects apart, name it with --columns 'subject=TITLE' (columns= in Python)"
        )


def placed(values: np.ndarray, rows: np.ndarray, count: int) -> np.ndarray:
    """`count` rows of NaN, with the values in these distinct ones."""
    if len(rows) == count and rising(rows):
        return values
    whole = np.full((count, *values.shape[1:]), np.nan, values.dtype)
    whole[rows] = values
    return whole


def _refuse_stray(frames: np.ndarray, present: np.ndarray, lines: np.ndarray | None) -> None:
    """A slip of the hand lies far from all other frames, or apart and out of their order."""
    steps = np.diff(present)
    cut, usual = int(steps.argmax()) + 1, np.median(steps)
    few, rest = sorted((present[cut:], present[:cut]), key=len)
    if len(few) > _MOST_STRAYS or len(rest) < _LEAST_OTHERS:
        return
    stray = np.isin(frames, few)
    slip = steps.max() > max(_STRAY_GAP * usual, _STRAY_SPANS * np.ptp(rest))
    if lines is not None and steps.max() > usual:
        order = np.argsort(lines)
        with_it, without = np.diff(frames[order]), np.diff(frames[order][~stray[order]])
        slip |= with_it.min() < 0 <= without.min()
    if slip:
        raise InputError(
            f"{_at(lines, stray.argmax())}frame {frames[stray.argmax()]} looks mistyped, as the "
            f"others run from {rest[0]} to {rest[-1]}; correct it, or number the frames anew"
        )


def whole_timeline(frames: np.ndarray, points: int, lines: np.ndarray | None) -> np.ndarray:
    """Evenly spaced frame numbers that include these."""
    present = frames if rising(frames) else np.unique(frames)
    if present[-1] - present[0] == len(present) - 1:
        return present
    step = int(np.gcd.reduce(np.diff(present)))
    count = int(present[-1] - present[0]) // step + 1
    _refuse_stray(frames, present, lines)
    allowed = _FREELY_ADDED if count > _SPARSEST * len(present) else _MOST_ADDED
    if (count - len(present)) * points > allowed:
        raise InputError(
            f"the frame numbers run from {present[0]} to {present[-1]}, but only {len(present)} "
            "of them have data; number the frames consecutively"
        )
    return present[0] + step * np.arange(count)
