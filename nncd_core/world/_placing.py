"""`place`: the pipeline from a result to the world."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from .._errors import InputError
from .._labels import SHOWN_AS_HELD_BACK, point_names
from .._linalg import with_third_row
from .._result import Reconstruction, check_result
from ._person import Person, unit
from ._request import Point, Request, check_stature, checked
from ._vertical import vertical
from ._zoom import zoom

Y_UP = np.array([1.0, -1.0, -1.0])  # a half turn about x: y up, z towards the camera

_CLEAR_BEND = 0.03  # the mean sine of a knee's flexion that tells the mirror: two degrees
_CONTACT = 0.15  # the share of frames in which the lowest point may lie under the floor
_EXTENDED = 0.9  # the quantile at which the subject stands tall, or a limb lies across the view
_LEAST_APPROACH = 0.02  # a relative change of distance that is more than the zoom's own error


@dataclass(frozen=True, eq=False)
class Placement:
    """A result's points in new coordinates, y up. `io.save` takes it as it does a result."""

    points: np.ndarray  # (F, P, 3), NaN where unsolved
    depth_std: np.ndarray | None  # (F, P), in the same unit, along the camera's view
    in_metres: bool  # else in the tracks' unit, at the subject's mean distance
    frame: str  # "floor", "camera" or "subject"
    vertical: np.ndarray  # (3,) up, in the image axes of `result`
    notes: tuple[str, ...]  # how the scale, the vertical and the floor were found
    result: Reconstruction  # what was placed, mirrored if that was done

    def __repr__(self) -> str:
        return f"<Placement in the {self.frame}'s frame: {'; '.join(self.notes)}>"


def _held_back(result: Reconstruction) -> bool:
    return result.diagnostics.depth_scale < SHOWN_AS_HELD_BACK


def _shows_distance(result: Reconstruction) -> bool:
    """An estimated lens that has been mirrored was none."""
    return result.intrinsics is not None or (result.diagnostics.focal_length or 0) > 0


def _at_one_size(
    result: Reconstruction, points: np.ndarray, solved: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The points about the camera, with one unit for all frames; and the (F,) zoom taken out."""
    if result.intrinsics is not None:
        return points, np.ones(len(points))
    sizes, diagnostics = zoom(points[:, solved]), result.diagnostics
    focal, centre = diagnostics.focal_length or 0, diagnostics.principal_point
    if focal > 0 and centre is not None:
        camera = np.array([*centre, -focal])
    else:
        camera = points.mean(axis=(0, 1), where=solved[:, None])  # its distance is unknown
    return (points - camera) / sizes[:, None, None], sizes


def _mirrored(
    result: Reconstruction, mirror: bool | None, person: Person | None, rows: np.ndarray
) -> tuple[Reconstruction, list[str]]:
    """The result or its mirror image, and what there is to say about that."""
    if mirror is not None:
        return (result.mirrored(), ["depth mirrored, as asked"]) if mirror else (result, [])
    bend = person.knee_bend(result.points[rows]) if person else 0.0
    if result.intrinsics is not None:  # deformation can pass for an estimated lens, of either sign
        doubt = "the knees bend backwards, so left and right or near and far are swapped"
        return result, [doubt] * (bend < -_CLEAR_BEND)
    if abs(bend) < _CLEAR_BEND:
        return result, ["it may be the mirror image of the truth"]
    if bend < 0:
        return result.mirrored(), ["depth mirrored, so that the knees bend forwards"]
    return result, []


def _level(up: np.ndarray, right: np.ndarray) -> np.ndarray:
    """The rotation whose rows are the new axes: y is `up`, and x is nearest to `right`."""
    if np.linalg.norm(np.cross(right, up)) < 1e-6 * np.linalg.norm(right):
        right = np.eye(3)[np.abs(up).argmin()]
    back = unit(np.cross(right, up))
    return np.stack([np.cross(up, back), up, back])


def _span(points: np.ndarray, pair: list[int], what: str) -> np.ndarray:
    """(F, 3) from one point to the other."""
    span = points[:, pair[1]] - points[:, pair[0]]
    if not span.any():
        raise InputError(f"the two points of {what} coincide")
    return span


def _floor(
    upright: np.ndarray,
    touching: np.ndarray,
    person: Person | None,
    sizes: np.ndarray | None,
    follows: bool,
) -> tuple[np.ndarray, str]:
    """Its (F,) level under the `touching` points, and words to add to its note.

    Give `sizes` where the distance is unknown: the floor then seems to rise or sink in proportion
    to 1 / size. A floor that `follows` is touched in every frame.
    """
    lowest, drift = upright[:, touching, 1].min(axis=1), np.zeros(len(upright))
    if sizes is not None and np.std(sizes) > _LEAST_APPROACH:
        drift = np.polyval(np.polyfit(1 / sizes, lowest, 1), 1 / sizes)
    level = lowest if follows else drift + np.quantile(lowest - drift, _CONTACT)
    rise = person.ankle_height(upright, touching) if person else 0.0
    return level - rise, " in every frame" * follows + ", by the height of an ankle" * (rise > 0)


def _scale(
    points: np.ndarray, heights: np.ndarray, request: Request, person: Person | None, flat: bool
) -> tuple[float, str]:
    """Metres to the unit. In `flat` depth, only limbs across the view have their length."""
    typical = _EXTENDED if flat else 0.5
    if request.length is not None:
        lengths = np.linalg.norm(_span(points, request.ends, "the length"), axis=1)
        scale = request.length / float(np.quantile(lengths[lengths > 0], typical))
        how = f"scale from a length of {request.length:g} m"
    elif request.height is None:
        return 1.0, "no scale was given, so lengths are in the tracks' unit"
    elif person:
        scale = request.height / float(np.quantile(person.stature(points), typical))
        how = f"scale from a stature of {request.height:g} m and the usual proportions"
    else:
        scale = request.height / float(np.quantile(np.ptp(heights, axis=1), _EXTENDED))
        how = f"scale from a height of {request.height:g} m between the lowest and highest points"
    if person:
        check_stature(scale * np.median(person.stature(points)))
    return scale, how


def place(
    result: Reconstruction,
    *,
    height: float | None = None,
    length: tuple[Point, Point, float] | None = None,
    up: tuple[Point, Point] | None = None,
    floor: Sequence[Point] | None = None,
    frame: Literal["floor", "camera", "subject"] = "floor",
    mirror: bool | None = None,
) -> Placement:
    """Give a result real units, stand it upright, and put it on the floor.

    Points are given by name or by index. The `notes` of the answer say what was done.

    Args:
        height: in metres. Of a person with named ankles, knees, hips and shoulders, the stature;
            of anything else, from the lowest point to the highest when it stands tall.
        length: two points and the metres between them, in place of a height.
        up: two points, of which the second is on average straight above the first. None
            estimates the vertical from the motion.
        floor: points of which the lowest is usually on the floor. None takes all.
        frame: "floor" is upright and keeps the subject's travel, for a camera that stood still.
            "subject" is upright and takes out the travel and the turning, for any camera.
            "camera" keeps the camera's axes, and has no floor.
        mirror: whether to take the other of the two depths that fit without perspective. None
            decides by a person's knees, and otherwise leaves it.
    """
    check_result(result)
    result = result.on_host()
    names = point_names(result.names, result.points.shape[1])
    request = checked(names, height, length, up, floor, frame)
    finite = np.isfinite(result.points[..., 2])
    rows = finite.any(axis=1)
    solved = finite[rows].all(axis=0)
    for index in (*request.ends, *request.up, *request.floor):
        if not solved[index]:
            raise InputError(f"the point {names[index]!r} was not solved; choose another")
    person = Person.among(names, solved)
    result, notes = _mirrored(result, mirror, person, rows)

    points, sizes = _at_one_size(result, result.points[rows].astype(float, copy=False), solved)
    rotations = with_third_row(result.rotations[rows]).astype(float)
    centres = points.mean(axis=1, where=solved[:, None])
    if frame == "subject":
        points = (points - centres[:, None]) @ rotations
    # A subject's travel shows the level only if its distance is known and the camera is still.
    travels = frame != "subject" and _shows_distance(result) and not _held_back(result)
    turns = rotations if frame == "subject" else np.eye(3)[None]  # from the points to the camera
    if request.up:
        upward = unit(unit(_span(points, request.up, "up")).mean(axis=0))
        seen_up = unit(turns.mean(axis=0) @ upward)
        found = "vertical from {} to {}".format(*(names[index] for index in request.up))
    else:
        radius = math.sqrt(np.var(points[0, solved], axis=0).sum())
        body = (person.axis(points)[:, None] @ turns.mT).mean(axis=(0, 1)) if person else None
        seen_up, found = vertical(rotations, centres / radius if travels else None, body)
        upward = unit(seen_up @ turns.mean(axis=0))
    heights = (points @ upward)[:, solved]
    scale, scaled = _scale(points, heights, request, person, _held_back(result))
    notes.insert(0, scaled)

    if frame == "camera":
        points *= Y_UP
    else:
        right = turns[0, 0]  # the picture's, in the first frame
        if frame == "subject" and person:  # x forward and z to the right, as in OpenSim
            right = np.cross(upward, person.rightward(points).mean(axis=0))
        points = (points - points[0, solved].mean(axis=0)) @ _level(upward, right).T
        touching = np.array(request.floor or np.flatnonzero(solved))
        drifts = frame == "floor" and not _shows_distance(result)
        follows = frame == "subject" and bool(person or request.floor)
        level, how = _floor(points, touching, person, sizes if drifts else None, follows)
        points[..., 1] -= level[:, None]
        under = ", ".join(names[index] for index in request.floor) or "the points"
        notes += [found, f"floor under the lowest of {under}{how}"]
    if frame != "subject" and not _shows_distance(result):
        notes.append("travel towards the camera is unknown without perspective, and is left out")

    placed = np.full(result.points.shape, np.nan)
    placed[rows] = scale * points
    depth_std = None if result.depth_std is None else result.depth_std.astype(float)
    if depth_std is not None:
        depth_std[rows] *= scale / sizes[:, None]
    in_metres = height is not None or length is not None
    return Placement(placed, depth_std, in_metres, frame, seen_up, tuple(notes), result)
