"""What a table's header says about its columns."""

import re

import numpy as np

from .._errors import InputError
from ._columns import HIDDEN, SCORES, Label
from ._text import Body

# Spellings without case, spaces or punctuation. Earlier ones win.
_POINTS = "point pointid pointname landmark landmarkid landmarkname keypoint keypointid joint "
_ROLES = {
    "frame": "frame frames frameid frameidx frameindex framenumber frameno framenum framenr "
    "framecount f",
    "time": "time t timestamp seconds times timesec timems timestampms",
    "point": _POINTS + "bodypart bodyparts marker node particle",
    "track": "trackid track",  # a point or a subject, whichever the table lacks
    "label": "name label id p",
    "subject": "individual individuals subject person personid animal animalid instance",
    "x": "x u positionx",
    "y": "y v positiony",
    "score": " ".join(SCORES),
    "hidden": HIDDEN,
}
_COORDINATES = "|".join(("x", "y", HIDDEN, *SCORES, "c", "v"))
_UNIT = re.compile(r"\s*[(\[]([^()\[\]]*)[)\]]$")
_WIDE = [
    re.compile(pattern, re.IGNORECASE | re.DOTALL)
    for pattern in (
        rf"(?P<point>.+?)[ _.:-]+(?P<axis>{_COORDINATES})",
        rf"(?P<axis>{_COORDINATES})(?:[ _.:-]+|(?=\d))(?P<point>.+)",
        rf"(?P<point>.+?)(?P<axis>{_COORDINATES})",
    )
]


def _key(cell: str) -> str:
    return re.sub(r"[\W_]", "", cell).casefold()


def find_roles(header: list[str]) -> dict[str, int]:
    """The column for each role that the header names."""
    keys = [_key(_UNIT.sub("", cell)) for cell in header]
    for key in {"x", "y"} & {key for key in keys if keys.count(key) > 1}:
        raise InputError(
            f"the header has several columns called {key}; name each after its point, as nose_{key}"
        )
    found = {
        role: [keys.index(n) for n in names.split() if n in keys] for role, names in _ROLES.items()
    }
    return {role: columns[0] for role, columns in found.items() if columns}


def wide_labels(header: list[str]) -> list[Label | None]:
    """Labels by whichever naming pattern pairs the most x and y columns."""

    def by(pattern: re.Pattern[str]) -> list[Label | None]:
        matches = [pattern.fullmatch(_UNIT.sub("", cell)) for cell in header]
        return [("", m["point"], m["axis"].casefold()) if m else None for m in matches]

    def paired(labels: list[Label | None]) -> set[str]:
        x, y = ({label[1].casefold() for label in labels if label and label[2] == a} for a in "xy")
        return x & y

    options = [by(pattern) for pattern in _WIDE]
    both = paired(labels := max(options, key=lambda labels: len(paired(labels))))
    if labels is options[2]:  # without a separator, "index" would be the x of "inde"
        labels = [label if label and label[1].casefold() in both else None for label in labels]
    return labels if both else []


def _seconds_in(title: str) -> float | None:
    """The unit that a time column's title gives, if it gives one."""
    units = {"ms": 1e-3, "min": 60.0, "s": 1.0, "sec": 1.0, "seconds": 1.0}
    return next((seconds for unit, seconds in units.items() if _key(title).endswith(unit)), None)


def timing(body: Body, header: list[str], roles: dict[str, int]) -> tuple[np.ndarray, float | None]:
    """Each row's frame number, and the frame rate if times tell it."""
    frames = body.frame_numbers(roles["frame"]) if "frame" in roles else None
    if "time" not in roles or (frames is not None and not body.is_numeric(roles["time"])):
        return np.arange(len(body.lines)) if frames is None else frames, None
    times = body.numbers(roles["time"])
    if frames is None:
        if np.isnan(times).any():
            raise InputError(f"line {body.lines[np.isnan(times).argmax()]} has no time")
        distinct, rows = np.unique(times, return_inverse=True)
        steps = np.diff(distinct)
        counts = np.maximum(np.round(steps / np.median(steps)), 1) if len(steps) else steps
        frames = np.cumulative_sum(counts, include_initial=True).astype(np.int64)[rows]
    # Without a unit, whole numbers may be frames or milliseconds, and tell no rate.
    unit = _seconds_in(header[roles["time"]]) or float((times != np.round(times)).any())
    span = unit * np.ptp(times)
    return frames, float(np.ptp(frames) / span) if span > 0 and 0.1 < np.ptp(
        frames
    ) / span < 2000 else None
