"""Telling the subject from the background, and where to look for new points on it."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from ..._errors import InputError
from .frames import opencv
from .patches import REACH, Patches

LEAST_SHIFT = REACH / 2  # pixels: a passing outline drags a patch of the background nearly so far
_LEAST_AGREEING = 8  # points that can show a common move
_SCENERY_SLIP = 0.5  # pixels a frame, within which points move as one with the background
_STILL = 0.15  # pixels a frame
_STILL_SHARE = 0.25  # if so many points are still, so is the camera
_SCOUTS, _SCOUTED_FRAMES = 600, 20
_LEAST_MOVING = 12  # points that make a subject
_LINK = 3.0  # moving points within this many gaps of one another are on one subject
_NEEDS_BOX = (
    "nothing was seen to move against the background; give a box round the subject in the first "
    "frame, with --box X,Y,W,H (box= in Python)"
)
_OUT_OF_SIGHT = "what moves is not in the first frame; cut the video to start where it is in view"


def common_move(before: np.ndarray, after: np.ndarray, slip: float = _SCENERY_SLIP) -> np.ndarray:
    """The 2 x 3 affine map that most of the points follow to within `slip`."""
    if len(before) < _LEAST_AGREEING:
        return np.eye(2, 3)
    move = opencv().estimateAffine2D(before, after, ransacReprojThreshold=slip)[0]
    return np.eye(2, 3) if move is None else move


def moved(places: np.ndarray, move: np.ndarray) -> np.ndarray:
    return places @ move[:, :2].T + move[:, 2]


def discs(shape: tuple[int, ...], places: np.ndarray, radius: float) -> np.ndarray:
    """A mask of bytes that is set around each place."""
    cv2, mask = opencv(), np.zeros(shape, np.uint8)
    for x, y in places.round().astype(int).tolist():
        cv2.circle(mask, (x, y), round(radius), 255, -1)
    return mask


def gap_for(area: float, count: int) -> float:
    """The least distance between corners at which about `count` of them fill an area."""
    return max(4.0, 0.75 * (area / count) ** 0.5)


def _largest_group(places: np.ndarray, link: float) -> np.ndarray:
    from scipy.cluster.hierarchy import fclusterdata

    groups = fclusterdata(places, link, "distance")
    return places[groups == np.bincount(groups).argmax()]


class _Stretch(NamedTuple):
    """What some frames show."""

    moving: np.ndarray  # the first places of the points that leave the background
    move: np.ndarray  # 3 x 3: the background's, from the first picture to the last
    last: np.ndarray | None  # None if the video has ended


def _scouted(first: np.ndarray, greys: Iterator[np.ndarray]) -> _Stretch:
    gap, before, after = gap_for(first.size, _SCOUTS), first, None
    patches = Patches.at_corners(first, np.full_like(first, 255), 2 * _SCOUTS, gap)
    starts, move, shifts = patches.places, np.eye(3), np.zeros(len(patches.places))
    alive = np.arange(len(starts))
    for after in islice(greys, _SCOUTED_FRAMES):
        followed, good = patches.followed(before, after)
        old, patches, alive, before = patches.places[good], followed.only(good), alive[good], after
        still = np.linalg.norm(patches.places - old, axis=1) < _STILL
        scenery = still if still.sum() >= _STILL_SHARE * len(still) else slice(None)
        move[:2] = common_move(old[scenery], patches.places[scenery]) @ move
        away = np.linalg.norm(patches.places - moved(starts[alive], move[:2]), axis=1)
        shifts[alive] = np.maximum(shifts[alive], away)
    usual = np.quantile(shifts, _STILL_SHARE) if len(shifts) else 0
    return _Stretch(starts[shifts > max(LEAST_SHIFT, 4 * usual)], move, after)


def find_subject(greys: Iterator[np.ndarray]) -> np.ndarray:
    """A mask of bytes over the largest thing that moves, where it lies in the first picture."""
    cv2, first, back = opencv(), next(greys, None), np.eye(3)
    while first is not None:
        places, move, last = _scouted(first, greys)
        gap = gap_for(first.size, _SCOUTS)
        if len(places) >= _LEAST_MOVING:
            places = _largest_group(places, _LINK * gap)
        if len(places) >= _LEAST_MOVING:
            places = moved(places, back[:2])  # until now, it has kept with the background
            if np.all((places >= 0) & (places < first.shape[::-1]), axis=1).sum() < _LEAST_MOVING:
                raise InputError(_OUT_OF_SIGHT)
            hull = cv2.convexHull(places.round().astype(np.int32))
            return cv2.fillConvexPoly(discs(first.shape, places, gap), hull, 255)
        first, back = last, back @ np.linalg.pinv(move)
    raise InputError(_NEEDS_BOX)
