"""What a table's header says about its columns."""

import re
from dataclasses import dataclass, field

from ..._errors import InputError
from .poses import listing
from .roles import NO_POINT, ROLES, VERSIONS, Named, advice, spelling, words

Point = dict[str, int]  # the column of each role that a point has

_ROLE_OF = {
    name: role for role in ("score", "rating", "visible", "hidden") for name in ROLES[role]
} | {"x": "x", "y": "y", "z": "z", "c": "score"}
_ROLE_OF |= dict.fromkeys("vps", "letter")  # a score, or a speed, or anything
_ROLE_OF |= {"w": "width", "width": "width", "h": "height", "height": "height", "yaw": "yaw"}
_OF_A_POINT = ("x", "y", "z", "score", "rating", "visible", "hidden")

_UNIT = re.compile(r"\s*[(\[]([^()\[\]]*[^\d()\[\]][^()\[\]]*)[)\]]$")
_AXIS = f"(?P<axis>{'|'.join(sorted(_ROLE_OF, key=len, reverse=True))})"
_AFTER, _BEFORE, _BETWEEN, _GLUED = _PATTERNS = [
    re.compile(pattern, re.IGNORECASE | re.DOTALL)
    for pattern in (
        rf"(?P<point>.+?)[ _.:-]+{_AXIS}",  # nose_x
        rf"{_AXIS}(?:[ _.:-]+|(?=[\d\[(]))(?P<point>.+)",  # x_nose, x1
        rf"(?P<part>.+?[ _.:-]){_AXIS}[ _.:-]*(?P<point>\d+)",  # pose_x_1
        rf"(?P<point>.*?[^ _.:-]){_AXIS}",  # noseX
    )
]


@dataclass(frozen=True)
class Header:
    """A long table has the roles x and y. A wide one has `bodies`."""

    titles: list[str]
    roles: dict[str, int]
    bodies: dict[str, dict[str, Point]] = field(default_factory=dict)  # the points of each
    kind: str = "wide table"

    @property
    def points(self) -> list[Point]:
        """A long table's columns are like those of one point."""
        long = {role: self.roles[role] for role in (*_OF_A_POINT, "letter") if role in self.roles}
        return [point for body in self.bodies.values() for point in body.values()] or [long]


def _roles(titles: list[str], named: Named) -> dict[str, int]:
    """The column for each role, as the user names it or else by its title."""
    given = {
        role: found
        for role in named.wanted
        if role != "points" and (found := named.find(role, titles))
    }
    taken = {column for found in given.values() for column in found}
    keys: dict[str, int] = {}
    for column, title in enumerate(titles):
        if column not in taken:
            keys.setdefault(spelling(_UNIT.sub("", title)), column)
    roles = {}
    for role, names in ROLES.items():
        if columns := [keys[name] for name in names if name in keys]:
            roles[role] = columns[0]
    if "v" in keys and keys["v"] != roles.get("y"):
        roles["letter"] = keys["v"]
    if "frame" in named or "time" in named:
        roles.pop("image", None)
        roles.pop("frame", None)
    return roles | {role: min(found) for role, found in given.items() if role != "ignore"}


def _collect(labels: dict[int, tuple[str, str]]) -> dict[str, Point]:
    """The points, from each column's point and role. A second x, y and z are OpenFace's 3D."""
    points: dict[str, Point] = {}
    spelled: dict[str, str] = {}
    for column, (name, role) in labels.items():
        point = points.setdefault(spelled.setdefault(name.casefold(), name), {})
        point.setdefault("again" if role in point and role in ("x", "y") else role, column)
    return {name: point for name, point in points.items() if "x" in point or "y" in point}


def _is_twin(title: str, titles: set[str]) -> bool:
    """Whether this is OpenFace's 3D X_0, which has a Z_0 in its own case, beside its x_0."""
    z = "Z" if title[0].isupper() else "z"
    return {title[0].swapcase() + title[1:], z + title[1:]} <= titles


def _by_pattern(pattern: re.Pattern[str], titles: dict[int, str]) -> dict[str, Point]:
    spelled = set(titles.values())
    matches = {i: match for i, title in titles.items() if (match := pattern.fullmatch(title))}
    matches = dict(sorted(matches.items(), key=lambda item: _is_twin(item[1].string, spelled)))
    points = _collect(
        {
            i: (
                m.groupdict().get("part", "") + m["point"].strip("[]()"),
                _ROLE_OF[m["axis"].lower()],
            )
            for i, m in matches.items()
        }
    )
    if pattern is not _GLUED:
        return points
    # Without a separator, "index" would be the x of "inde", and nose_vx that of a point nose_v.
    plain = {spelling(name) for name in (*_by_pattern(_AFTER, titles), "")}
    return {
        name: point
        for name, point in points.items()
        if {"x", "y"} <= set(point) and not (spelling(name[:-1]) in plain and name[-1] in "vad")
    }


def _true_points(points: dict[str, Point], boxed: bool) -> dict[str, Point]:
    """Without boxes, directions and world coordinates, and with one version of each point."""
    best: dict[tuple[str, ...], tuple[int, str]] = {}
    for name, point in points.items():
        own = words(name)
        box = {"width", "height"} <= set(point) or (boxed and own in (["center"], ["centre"]))
        if not box and "yaw" not in point and not NO_POINT.search(" ".join(own)):
            marks = [VERSIONS.index(word) for word in own if word in VERSIONS]
            key = tuple(word for word in own if word not in VERSIONS)
            rank = min(marks, default=-1)
            key += (name,) * (rank < 0 and best.get(key, (0,))[0] < 0)  # a+ is no version of a-
            best[key] = min(best.get(key, (rank, name)), (rank, name))
    kept = {name for _, name in best.values()}
    return {name: point for name, point in points.items() if name in kept}


def _pairs(points: dict[str, Point]) -> int:
    return sum("x" in point and "y" in point for point in points.values())


def _chosen(points: dict[str, Point], named: Named) -> dict[str, Point]:
    names = list(points)
    if "points" not in named or not names:
        return points
    return {names[i]: points[names[i]] for i in named.find("points", names, "point")}


def _named_points(titles: list[str], named: Named) -> dict[str, Point]:
    """From the user's patterns, as x=*_u, or lists, as x=3,5,7."""
    labels = {}
    for role in _OF_A_POINT:
        for index, (column, name) in enumerate(named.find(role, titles).items()):
            labels[column] = (name or str(index + 1), role)
    return _chosen(_collect(labels), named)


def _wide_points(
    titles: list[str], named: Named, boxed: bool
) -> tuple[dict[str, Point], list[str]]:
    """The points by whichever naming pairs the most x and y columns, and the pairs refused."""
    if len(named.find("x", titles)) > 1:
        return _named_points(titles, named), []
    taken = {i for role in named.wanted if role != "points" for i in named.find(role, titles)}
    free = {i: _UNIT.sub("", title) for i, title in enumerate(titles) if i not in taken}
    options = [_by_pattern(pattern, free) for pattern in _PATTERNS]
    options[2] |= options[1] if _pairs(options[1]) > 2 else {}  # x1, y1, x2, y2 is a box
    options[2] = dict(sorted(options[2].items(), key=lambda item: min(item[1].values())))
    if "points" in named:
        return _chosen(max(options, key=_pairs), named), []
    points = max((_true_points(option, boxed) for option in options), key=_pairs)
    refused = [
        titles[p["x"]] for option in options for p in option.values() if {"x", "y"} <= set(p)
    ]
    return (points, []) if _pairs(points) else ({}, refused)


def _checked(points: dict[str, Point]) -> dict[str, Point]:
    for name, point in points.items():
        if "x" not in point or "y" not in point:
            raise InputError(
                f"point {name!r} has no {'y' if 'x' in point else 'x'} column; "
                f"if it is no point, leave its columns out with {advice('ignore=TITLE')}"
            )
        if "again" in point and point.pop("z", None) is None:
            raise InputError(f"two columns hold the same coordinate of point {name!r}")
    roles = (*_OF_A_POINT, "letter")
    return {name: {r: p[r] for r in roles if r in p} for name, p in points.items()}


def one_row(titles: list[str], named: Named) -> Header | None:
    """The header that this row is, if it has positions."""
    roles, keys = _roles(titles, named), [spelling(_UNIT.sub("", title)) for title in titles]
    boxed = {"w", "h"} <= set(keys) or {"width", "height"} <= set(keys)
    boxed |= any("box" in key for key in keys) and not {"x", "y"} <= set(roles)
    points, refused = _wide_points(titles, named, boxed)
    one_named = len(named.find("x", titles)) == 1
    naming = {"point", "track", "label", "id", "initial"} & set(roles)
    if naming and len(points) == 1 and not {"x", "y"} <= set(roles):  # such as pos_x and pos_y
        roles |= _checked(points).popitem()[1]
    if {"x", "y"} <= set(roles) and "x" in named and not one_named:
        return Header(titles, roles, {"": _checked(points)})
    if {"x", "y"} <= set(roles) and (one_named or "point" in roles or len(points) < 3):
        if not one_named and max(keys.count("x"), keys.count("y")) > 1:
            raise InputError(
                "the header has several columns called x; name each after its point, as nose_x"
            )
        if one_named or "point" in roles or not boxed:
            return Header(titles, roles, kind="long table")
        points, refused = {}, [titles[roles["x"]]]
    # OpenFace writes its 3D landmarks in capitals, and may have been asked for nothing else.
    elif {"success", "X_0", "Z_0"} <= set(titles) and "x_0" not in titles and "points" not in named:
        points, refused = {}, ["X_0"]
    if points:
        return Header(titles, roles, {"": _checked(points)})
    if refused:
        raise InputError(
            f"its x and y columns ({listing(refused)}) hold boxes, directions or 3D coordinates, "
            f"not points in the image; if they are points, say so with {advice('points=*')}, "
            "or x=TITLE,y=TITLE where a row is one point"
        )
    return None


def stacked(owners: list[str], parts: list[str], axes: list[str], named: Named) -> Header:
    """A header with a row of points above one of coordinates, as DeepLabCut's and Tracker's."""
    bodies: dict[str, dict[int, tuple[str, str]]] = {}
    spelled: dict[str, str] = {}
    titles, owner, part = [], "", ""
    first = next((i for i, axis in enumerate(axes) if axis.casefold() == "x"), len(axes))
    for column, axis in enumerate(axes):
        if column >= first:  # merged cells leave blanks after a name
            owner = "".join(owners[column : column + 1]) or owner
            part = "".join(parts[column : column + 1]) or part
        if part and (role := _ROLE_OF.get(axis.casefold())):
            bodies.setdefault(spelled.setdefault(owner.casefold(), owner), {})[column] = (
                part,
                role,
            )
        above = "".join(parts[column : column + 1])
        titles.append(f"{part} {axis}".strip() if part else axis or above)
    ignored = named.find("ignore", titles)
    found = {
        owner: _collect({column: label for column, label in own.items() if column not in ignored})
        for owner, own in bodies.items()
    }
    wanted = _chosen({name: {} for points in found.values() for name in points}, named)
    found = {o: {n: own[n] for n in own if n in wanted} for o, own in found.items()}
    if not any(found.values()):
        raise InputError("no pair of x and y columns was found")
    roles = {role: column for role, column in _roles(titles, named).items() if column < first}
    if first and not {"frame", "time"} & set(roles):
        roles = {"frame": first - 1}  # numbers or image files, after any folders
    kind = "wide table" if "time" in roles else "DeepLabCut"
    return Header(titles, roles, {o: _checked(p) for o, p in found.items() if p}, kind)


def seconds_in(title: str) -> float | None:
    """The unit that a time column's title gives, if it gives one."""
    units = {"ms": 1e-3, "msec": 1e-3, "millis": 1e-3, "milliseconds": 1e-3, "us": 1e-6}
    units |= {"ns": 1e-9, "min": 60.0, "s": 1.0, "sec": 1.0, "secs": 1.0, "seconds": 1.0}
    last = re.sub(r"^time(stamp)?(?=..)", "", "".join(words(title)[-1:]))
    return units.get(last)
