"""From chained cameras to an adjusted bundle: first of keyframes, and then of all frames."""

from dataclasses import replace
from functools import partial

import numpy as np

from ..._backend import NUMPY
from ..._linalg import with_third_row
from .bundle import Bundle, Free, poses_of
from .reversals import unjumped, unreversed
from .sightings import Sightings

_KEYS_IN_A_LIFE = 6  # of a typical track; more keyframes than these show little that is new
_MANY, _FAR = 0.25, 0.5  # of a frame's tracks; and the change of a camera, about 30 degrees
_LONGEST = 48  # keyframes of one track; it is cut beyond them, since a step costs their square
_STEPS, _WEIGHINGS = 12, 2  # at most, under one limit and prior; and how many of those
# A lens and a zoom also soak up deformation. They are looked into if they leave the first share of
# the cost, and kept if they then leave the second.
_LENS_HINT, _LENS_GAIN = 0.95, 0.85
_RESECTIONS = 3  # of all frames: towards the keyframes' points, and then as many towards their own
_NO_PRIOR = 1e-6 * np.eye(3)


def _settled(bundle: Bundle, free: Free) -> Bundle:
    for _ in range(_WEIGHINGS):
        bundle = bundle.reweighed().adjusted(free, _STEPS)
    return bundle


def _share(new: Bundle, old: Bundle) -> float:
    """The new one's cost over the old one's, on the same terms."""
    limit = min(new.limit, old.limit)
    after, before = (replace(own, limit=limit, prior=_NO_PRIOR).cost for own in (new, old))
    return after / before


def _searched(bundle: Bundle, free: Free) -> Bundle:
    """The bundle without its jumps and mirrored joins, if it then fits better."""
    for mend in (unjumped, partial(unreversed, free=free)):
        if (other := mend(bundle)) is not bundle:
            other = _settled(replace(other, inverse_focal=0.0), free)
            bundle = other if _share(other, bundle) < 1 else bundle
    return bundle


def _about_the_seen(bundle: Bundle) -> Bundle:
    """An orthographic bundle with each frame's depths measured from the points that it shows."""
    poses, frames = bundle.poses.copy(), bundle.seen.frames
    depths = np.vecdot(poses[frames, 2, :3], bundle.points.places[bundle.seen.points])
    sums, counts = (np.bincount(frames, each, len(poses)) for each in (depths, None))
    poses[:, 2, 3] = -sums / np.maximum(counts, 1)
    return replace(bundle, poses=poses)


def _of_keyframes(bundle: Bundle) -> tuple[Bundle, Free]:
    plain = _about_the_seen(_settled(bundle.adjusted(Free.SHIFTS, 2), Free.TURNS))
    plain = _searched(plain, Free.TURNS)
    if _share(lens := _settled(plain, Free.LENS), plain) < _LENS_HINT:
        lens = _searched(lens, Free.LENS)
    return (lens, Free.LENS) if _share(lens, plain) < _LENS_GAIN else (plain, Free.TURNS)


def _keyframes(rotations: np.ndarray, seen: Sightings) -> np.ndarray:
    """Evenly spread frames, and more where the view turns far or many tracks begin or end.

    So the first and the last are among them.
    """
    stride, shown = max(int(np.median(seen.lives)) // _KEYS_IN_A_LIFE, 1), np.bincount(seen.frames)
    chosen, key = np.arange(len(rotations)) % stride == 0, 0
    for ends in seen.spans:
        chosen |= np.bincount(ends, minlength=len(rotations)) > _MANY * shown
    for frame, rotation in enumerate(rotations):
        if chosen[frame] or np.linalg.norm(rotation - rotations[key]) > _FAR:
            chosen[key := frame] = True
    return np.flatnonzero(chosen)


def _between(poses: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Every frame's pose, from the keyframes'."""
    frames = np.arange(keys[-1] + 1)
    entries = [np.interp(frames, keys, entry) for entry in poses.reshape(-1, 16).T]
    found = np.stack(entries, axis=1).reshape(-1, 4, 4)
    zooms = np.interp(frames, keys, np.cbrt(np.linalg.det(poses)))[:, None, None]
    found[:, :3, :3] = zooms * with_third_row(NUMPY.kernels.project_rows(found[:, :2, :3].copy()))
    return found


def fitted(rotations: np.ndarray, seen: Sightings) -> Bundle | None:
    """From (F, 2, 3) cameras. None if no point is seen in two keyframes."""
    keys = _keyframes(rotations, seen)
    few = seen.in_frames(keys)
    if not len(shown := np.flatnonzero(few.lives > 1)):
        return None
    few, poses = few.of_points(shown), poses_of(with_third_row(rotations[keys]), 0.0)
    keyed, free = _of_keyframes(Bundle(poses, few.in_pieces(_LONGEST)))
    known = seen.of_points(shown), keyed.seeing(keyed.poses, few).points.places
    whole = keyed.seeing(_between(keyed.poses, keys), seen)
    for _ in range(_RESECTIONS):
        whole = whole.resected(free, *known)
    for _ in range(_RESECTIONS):
        whole = whole.resected(free, whole.trusted, whole.points.places)
    return whole
