"""Checking the arguments of `place`."""

import math
from collections.abc import Iterable
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from .._checks import check_choice
from .._errors import InputError
from ._person import Person

FRAMES = ("floor", "camera", "subject")
_LISTED = 40  # names in a message: all of a body's, and not all of a face's
_TALLEST = 3.0  # metres: a person above it was given in another unit

type Point = str | int


class Request(NamedTuple):
    """The arguments, with points as indices."""

    height: float | None
    length: float | None
    ends: list[int]  # of the length
    up: list[int]
    floor: list[int]


def _index(point: Any, names: list[str]) -> int:
    """By name, else by name in another letter case, else by number."""
    if isinstance(point, str):
        for fold in (str, lambda name: name.strip().casefold()):
            matches = [index for index, name in enumerate(names) if fold(name) == fold(point)]
            if len(matches) > 1:
                raise InputError(f"{len(matches)} points are named {point!r}; use one of {matches}")
            if matches:
                return matches[0]
        point = int(point) if point.isdecimal() else point
    if isinstance(point, Integral) and 0 <= int(point) < len(names):
        return int(point)
    listed = ", ".join(names[:_LISTED]) + ", ..." * (len(names) > _LISTED)
    raise InputError(f"there is no point {point!r}; use 0 to {len(names) - 1}, or one of {listed}")


def _pair(argument: str, points: Any, names: list[str]) -> list[int]:
    listed = points if isinstance(points, tuple | list) else ()
    indices = [_index(point, names) for point in listed]
    if len(indices) != 2 or indices[0] == indices[1]:
        raise InputError(f"{argument} needs two different points, not {points!r}")
    return indices


def _metres(argument: str, value: Any) -> float:
    if not isinstance(value, Real) or not 0 < float(value) < math.inf:
        raise InputError(f"{argument} must be a positive number of metres, not {value!r}")
    return float(value)


def check_stature(metres: float) -> None:
    if metres > _TALLEST:
        raise InputError(f"that makes the person {metres:.0f} m tall; give the size in metres")


def checked(
    names: list[str],
    height: Any = None,
    length: Any = None,
    up: Any = None,
    floor: Any = None,
    frame: str = "floor",
) -> Request:
    check_choice("frame", frame, FRAMES)
    if height is not None and length is not None:
        raise InputError("give a height or a length, not both: either sets the scale")
    if length is not None and not (isinstance(length, tuple | list) and len(length) == 3):
        raise InputError(f"length must be (point, point, metres), not {length!r}")
    if frame == "camera" and floor is not None:
        raise InputError("the camera's frame has no floor; leave that out, or use another frame")
    floor = [floor] if isinstance(floor, str) or not isinstance(floor, Iterable | None) else floor
    if height is not None and Person.among(names, np.ones(len(names), bool)):
        check_stature(_metres("height", height))
    return Request(
        None if height is None else _metres("height", height),
        None if length is None else _metres("length", length[2]),
        [] if length is None else _pair("length", length[:2], names),
        [] if up is None else _pair("up", up, names),
        [] if floor is None else [_index(point, names) for point in floor],
    )
