"""What a column, a variable or a key holds: by its name, or because the user says so."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from ..._errors import InputError
from .poses import listing

type Columns = str | Mapping[str, str | int | Sequence[str | int]]


def _numbered(things: str) -> str:
    """Each word alone, and as the title of a column that numbers or names such things."""
    ends = ("name", "", "s", "id", "idx", "index", "number", "n", "no", "num", "nr")
    return " ".join(thing + end for thing in things.split() for end in ends)


# Spellings without case, spaces or punctuation. Earlier ones win.
ROLES = {
    role: tuple(spellings.split())
    for role, spellings in {
        "frame": f"{_numbered('frame')} framecount f {_numbered('slice')}",
        "time": "time t timestamp seconds times timesec timems timestampms timestamps "
        "timeseconds positiont datetime timecode clock elapsed elapsedtime",
        "image": f"{_numbered('image img file')} imagepath imgpath filepath imagefile path",
        "point": _numbered("point landmark keypoint joint bodypart marker node particle lm kp"),
        "part": "type part side landmarktype",  # of the body, when each numbers its points anew
        # The next three are the point in a table that names no other, or else may be the subject.
        "track": f"{_numbered('track')} trackerid trackingid trajectory",
        "label": "name label",
        "id": "id idx",
        "initial": "p",  # of "point", if nothing else names it
        "subject": _numbered("individual subject person animal participant player object")
        + f" identity faceid {_numbered('mouse rat fly fish bird worm actor')}",
        "hand": "handedness hand handlabel handtype handside",
        "slot": _numbered("instance") + " handid handidx handindex handno handnumber faceidx "
        "faceindex poseid poseidx poseindex",
        "camera": _numbered("camera cam view video clip trial sequence") + " videopath",
        "x": "x u positionx",
        "y": "y v positiony",
        "z": "z positionz",
        "score": "likelihood confidence conf score scores keypointscores probability prob",
        "rating": "visibility visible vis presence",  # the score, if there is no other
        "visible": "success valid detected found tracked seen present isvisible isvalid",
        "hidden": "occluded occlusion hidden missing lost invisible outside isoccluded",
        "width": "imagewidth imgwidth imgw framewidth videowidth",
        "height": "imageheight imgheight imgh frameheight videoheight",
    }.items()
}

# Words in the name of an x and y pair that is no point in the image. `eye_lmk` is OpenFace's
# second model, of the eyes alone, and `pose_T`, `pose_R`, `p_t` and `p_r` are its head pose.
NO_POINT = re.compile(
    r"\b(b?box(es)?|bb|rect|roi|crop|gaze|world|3 d|vel|velocity|speed|acc|accel|acceleration|err"
    r"|error|std|var|sigma|rot|rotation|translation|euler|angle|orientation|gyro|quat|offset|scale"
    r"|size|resolution|delta|diff|head ?pose|eye lmk)\b|^(pose|pose [tr]|p [tr]|min|max"
    r"|image|img|frame|.* per .*)$"
)
# Words that mark one of several versions of a point. Earlier ones win, after the plain name.
VERSIONS = (
    "px",
    "pixel",
    "pixels",
    "raw",
    "norm",
    "normalized",
    "normalised",
    "smooth",
    "smoothed",
    "filtered",
    "mm",
    "cm",
)

_FOR_USERS = (
    "frame",
    "time",
    "point",
    "subject",
    "camera",
    "x",
    "y",
    "z",
    "score",
    "visible",
    "hidden",
    "points",
    "ignore",
)


def spelling(title: str) -> str:
    return re.sub(r"[\W_]", "", title).casefold()


def words(name: str) -> list[str]:
    """`leftHand_3` is left, hand and 3."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    return re.findall(r"[^\W\d_]+|\d+", spaced.casefold())


def advice(example: str) -> str:
    return f"--columns '{example}' (columns= in Python)"


@dataclass(frozen=True)
class Named:
    """The user's `columns`: for each role, titles, patterns with a `*`, or numbers from 1."""

    wanted: dict[str, list[str]]

    @classmethod
    def parse(cls, columns: Columns | None) -> Self:
        pairs: list[tuple[str, object]] = []
        if isinstance(columns, str):
            for item in filter(str.strip, columns.split(",")):
                role, equals, title = item.partition("=")
                if not equals and not pairs:
                    raise InputError(f"columns must be as 'frame=Image,x=Left,y=Top', not {item!r}")
                pairs.append((role, title) if equals else (pairs[-1][0], item))
        elif isinstance(columns, Mapping):
            for role, given in columns.items():
                several = isinstance(given, Sequence) and not isinstance(given, str)
                pairs += [(role, one) for one in (given if several else [given])]  # type: ignore[union-attr]
        elif columns is not None:
            raise InputError(f"columns must be a dict or a string, not {columns!r}")
        wanted: dict[str, list[str]] = {}
        for role, value in pairs:
            if (key := str(role).strip().casefold()) not in _FOR_USERS:
                raise InputError(f"columns has no role {role!r}: use {', '.join(_FOR_USERS)}")
            wanted.setdefault(key, []).append(str(value).strip())
        return cls(wanted)

    def __contains__(self, role: str) -> bool:
        return role in self.wanted

    def __bool__(self) -> bool:
        return bool(self.wanted)

    def refuse(self) -> None:
        """For a file that is no table."""
        if self:
            raise InputError("it has no columns to name")

    def find(self, role: str, titles: Sequence[str], what: str = "column") -> dict[int, str]:
        """The places of the titles given for this role, with what a `*` stood for in each."""
        found: dict[int, str] = {}
        for given in self.wanted.get(role, ()):
            pattern = re.escape(given).replace(r"\*", "(.*)")
            matches = [(i, re.fullmatch(pattern, t, re.I | re.S)) for i, t in enumerate(titles)]
            own = {i: "".join(match.groups()) for i, match in matches if match}
            if not own and given.isdecimal() and 0 < int(given) <= len(titles):
                own = {int(given) - 1: ""}
            if not own:
                raise InputError(
                    f"has no {what} {given!r} for {role}; there are {listing([*titles])}"
                )
            found |= own
        return found
