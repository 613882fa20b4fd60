"""What each row of a table is of: which frame, which point, which subject and which camera."""

import re
from dataclasses import dataclass, replace

import numpy as np

from ..._errors import InputError, require
from .headers import Header, seconds_in
from .poses import NOBODY, Labels
from .roles import advice
from .sniffing import VIDEO_SUFFIXES
from .text import Body, is_number
from .timeline import frame_rate, frames_at, frames_named

_CLOCK = re.compile(r"(?:(\d+):)?(\d+):(\d+(?:[.,]\d+)?)(?:[:;](\d+))?")
_MOST_SINGLES = 20  # rows that may each be of another subject or camera
_COARSE = 5  # rows to a tick, from which a clock is taken to be slower than the camera


@dataclass(frozen=True)
class Timing:
    frames: np.ndarray | None = None  # None where no column tells
    fps: float | None = None
    views: Labels | None = None  # that the names of the images tell
    notes: tuple[str, ...] = ()


def _clock(labels: Labels) -> np.ndarray | None:
    """Seconds, if these are dates, times of day or timecodes."""
    if not labels.names or not _CLOCK.search(labels.names[0]):
        return None
    if re.match(r"\d{4}-\d\d-\d\d", labels.names[0]):
        pandas = require("pandas", "io")
        dates = pandas.to_datetime(labels.names, format="ISO8601", errors="coerce", utc=True)
        if not dates.hasnans:
            return (dates - dates[0]).total_seconds().to_numpy()
    fields = np.full((len(labels.names), 4), np.nan)
    for index, name in enumerate(labels.names):
        if match := _CLOCK.search(name):
            fields[index] = [float((field or "0").replace(",", ".")) for field in match.groups()]
    hours, minutes, seconds, ticks = fields.T
    times = 3600 * hours + 60 * minutes + seconds + ticks / (np.nanmax(ticks) + 1)
    # A clock's face starts again after twelve hours, or after one if it shows none.
    period = 12 * 3600 if hours.any() else 3600
    return times if np.isnan(times).any() else np.unwrap(times, period=period)


def _times(body: Body, column: int, title: str) -> tuple[np.ndarray, float | None] | None:
    """The times in a column and their unit in seconds, unless it holds other text."""
    if body.holds_numbers(column):
        return body.numbers(column), seconds_in(title)
    labels = body.labels(column)
    seconds = _clock(labels)
    return None if seconds is None else (np.append(seconds, np.nan)[labels.codes], 1.0)


def _by_time(body: Body, header: Header, times: np.ndarray, unit: float | None) -> Timing:
    if not np.isfinite(times).all():
        raise InputError(f"line {body.lines[np.isfinite(times).argmin()]} has no time")
    frames = frames_at(times)
    coarse = unit == 1 and np.ptp(times % 1) == 0 and len(times) > _COARSE * len(np.unique(times))
    if coarse and header.bodies and not {"subject", "track", "hand", "slot"} & set(header.roles):
        return Timing(notes=("The times are in whole seconds, so each row is taken as a frame.",))
    return Timing(frames, frame_rate(frames, times, unit))


def _by_name(body: Body, column: int) -> Timing:
    labels = body.labels(column, "frame")
    if (numbers := sum(map(is_number, labels.names))) and 2 * numbers >= len(labels.names):
        return Timing(body.frame_numbers(column))  # which names the cell that is no number
    if len(labels.names) == 1 or labels.names[0].casefold().endswith(VIDEO_SUFFIXES):
        return Timing(views=labels)
    plain = np.array([not re.search(r"\d", name) for name in labels.names])
    if 0 < plain.sum() < len(plain) / 2:  # such as a last row of totals
        line, name = body.lines[plain[labels.codes].argmax()], labels.names[plain.argmax()]
        raise InputError(f"line {line}: {name!r} has no frame number, as the other names have")
    frames, views, notes = frames_named(labels.names)
    return Timing(frames[labels.codes], None, views and views.at(labels.codes), notes)


def timing(body: Body, header: Header) -> Timing:
    """From the frame column, or else the images' names, or else the times."""
    roles, found = header.roles, Timing()
    column, clock = roles.get("frame", roles.get("image")), roles.get("time")
    if column is not None and body.holds_numbers(column):
        found = Timing(body.frame_numbers(column))
    elif column is not None and _times(body, column, "") is not None:
        clock = column
    elif column is not None:
        found = _by_name(body, column)
    if clock is None:
        return found
    if found.frames is not None and body.holds_numbers(clock) and not body.is_numeric(clock):
        return found  # a slip among times that would only have told the rate
    times = _times(body, clock, header.titles[clock])
    if found.frames is not None:
        return replace(found, fps=times and frame_rate(found.frames, *times))
    times = times or (body.numbers(clock), None)
    return replace(_by_time(body, header, *times), views=found.views)


def point_role(header: Header, line: int) -> str:
    """The role of the column that names a long table's points."""
    if not {"frame", "image", "time"} & set(header.roles):
        raise InputError(
            f"line {line}: the header has x and y, but no column called frame or time; "
            f"name it with {advice('frame=TITLE')}"
        )
    for role in ("point", "track", "label", "id", "initial", "part"):
        if role in header.roles:
            return role
    raise InputError(
        f"line {line}: the header has x and y, but no column called point; "
        f"name it with {advice('point=TITLE')}"
    )


def repeats(keys: np.ndarray, *labels: Labels | None) -> int:
    """How many rows have the key and the labels of an earlier one."""
    for one in filter(None, labels):
        keys = np.unique(keys, return_inverse=True)[1] * (len(one.names) + 1) + one.codes
    return len(keys) - len(np.unique(keys))


def _are_sides(labels: Labels) -> bool:
    return {name.casefold() for name in labels.names} == {"left", "right"}


def identities(
    body: Body, roles: dict[str, int], when: Timing, points: Labels | None
) -> tuple[Labels | None, Labels | None, set[int]]:
    """Each row's subject and camera, and the columns that told them."""
    used: set[int] = set()

    def read(role: str, earlier: Labels | None) -> Labels:
        labels = body.labels(roles[role])
        if 2 * len(labels.names) > max(len(labels.codes), _MOST_SINGLES):  # it counts the rows
            return earlier or Labels([], np.full(len(labels.codes), NOBODY))
        used.add(roles[role])
        return labels if earlier is None or not earlier.names else earlier.joined(labels)

    def parts_rows(role: str) -> bool:
        """Whether a column that could mean anything tells apart rows of the same frame."""
        if role not in roles or when.frames is None:
            return False
        labels, known = body.labels(roles[role]), (when.frames, points, owners, views)
        return 2 * len(labels.names) <= len(labels.codes) and repeats(*known, labels) < repeats(
            *known
        )

    owners, views = None, read("camera", when.views) if "camera" in roles else when.views
    for role in [r for r in ("subject", "track") if r in roles][:1] + ["hand"] * ("hand" in roles):
        owners = read(role, owners)
    if "slot" in roles and (owners is None or parts_rows("slot")):
        owners = read("slot", owners)
    if "id" in roles and owners is None:  # unless it counts the rows, or numbers the points
        labels = body.labels(roles["id"])
        several = 1 < len(labels.names) <= len(labels.codes) / 2
        if several and (points is None or repeats(points.codes, labels) < repeats(points.codes)):
            owners = read("id", None)
    for role in ("label", "part"):
        sides = points is None and role in roles and _are_sides(body.labels(roles[role]))
        if sides or parts_rows(role):
            owners = read(role, owners)
    if "frame" in roles and parts_rows("image"):
        views = read("image", views)
    return owners, views, used


def instances(frames: np.ndarray, points: Labels, owners: Labels, views: Labels | None) -> Labels:
    """In a long table, which of a frame's untracked subjects each row is of."""
    table = {"frame": frames, "point": points.codes, "view": views.codes if views else 0}
    untracked = require("pandas", "io").DataFrame(table)[owners.codes == NOBODY]
    codes = np.zeros(len(frames), int)
    codes[owners.codes == NOBODY] = untracked.groupby(list(table)).cumcount()
    counts = untracked.groupby(list(table)).size().groupby(["frame", "view"])
    if (counts.min() != counts.max()).any():
        raise InputError("a frame has several subjects with no name, and not all points of each")
    return Labels([str(code) for code in range(codes.max() + 1)], codes)
