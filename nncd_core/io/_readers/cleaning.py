"""From what a file says to what it means: which points are seen, in which unit, and its z."""

from dataclasses import replace

import numpy as np

from ..._errors import InputError
from ..._tracks import Tracks
from .poses import are_flags, listing, noted

_BARE = ("arrays", "text matrix")  # formats in which 0, 0 is a position like any other
_HAND_MADE = (*_BARE, "wide table", "long table")  # which may have scores for only some points
_SAMPLE = 50  # frames, and points, that are enough to tell the unit
_BELOW_PIXELS = 2  # a subject in pixels is never this near to the image's corner
_NEARLY_ALL = 0.9  # of the coordinates; the rest may be a tracker's slips
_MOSTLY_POSITIVE = 0.8  # centred coordinates are small too, but half of them are negative


def _unset_scores(found: Tracks, scores: np.ndarray, lost: np.ndarray) -> np.ndarray:
    """(P,) the points that have positions but never a score, as MediaPipe's hands and face."""
    unset = np.fmax.reduce(scores, axis=0, initial=-np.inf) <= 0
    if unset.any():
        own = np.s_[:, unset]
        placed = ~lost[own] & (scores[own] <= 0) & (found.tracks[own] > 0).any(axis=2)
        everywhere = unset.all()
        unset[unset] = placed.any(axis=0)
        # Among flags, or a tracker's own scores, a point that is always 0 is just never seen.
        unset &= everywhere or (found.format in _HAND_MADE and not are_flags(scores))
    return unset


def seen_points(found: Tracks) -> Tracks:
    """Lost points have a score of zero or half a position, or are put at 0, 0 or at -1, -1."""
    tracks, scores = found.tracks, found.confidence
    x, y = tracks[..., 0], tracks[..., 1]
    # Most files are settled by their least value, which is NaN if any is.
    least = tracks.min()
    lost = np.isnan(x) | np.isnan(y) if np.isnan(least) else np.zeros(x.shape, bool)
    if found.format not in _BARE and not least > 0 and (equal := (x == y) & (x <= 0)).any():
        for mark in (0, -1):
            there = equal & (x == mark)
            lost |= there & ~there.all(axis=0)  # one that is always there is the origin
    if scores is not None:
        if (unset := _unset_scores(found, scores, lost)).any():
            scores = np.where(unset & tracks.any(axis=2), np.nan, scores)
            names = [found.names[p] if found.names else str(p) for p in np.flatnonzero(unset)]
            found = noted(found, f"Left out scores that are never set, of {listing(names)}.")
        lost |= scores <= 0
        # A point that a person placed has a position but no score.
        top = np.fmax.reduce(scores, axis=None, initial=0)
        scores = np.where(lost, 0, np.nan_to_num(scores, nan=top)) if top else None
    tracks = np.where(lost[..., None], np.nan, tracks) if lost.any() else tracks
    return replace(found, tracks=tracks, confidence=scores)


def are_fractions(tracks: np.ndarray, expected: bool = False) -> bool:
    """Whether these look like fractions of the image. Points outside it fall outside [0, 1].

    Where fractions are `expected`, it is enough that they are far too small for pixels.
    """
    values = tracks[:: len(tracks) // _SAMPLE + 1, :: tracks.shape[1] // _SAMPLE + 1]
    values = values if (np.nan_to_num(values) != 0).sum() > _SAMPLE else tracks  # if few are seen
    values = values[np.isfinite(values) & (values != 0)]
    if not values.size:
        return False
    if expected:
        return bool(np.mean(np.abs(values) < _BELOW_PIXELS) > _NEARLY_ALL)
    near = np.abs(values - 0.5) < 1  # in the image, or within half its size of it
    return bool(np.mean(near) > _NEARLY_ALL and np.mean(values > 0) > _MOSTLY_POSITIVE)


def in_pixels(found: Tracks, size: tuple[float, float] | None) -> Tracks:
    """Scale fractions by the caller's image size, or else the file's."""
    size = found.image_size if size is None else size
    if size is None:
        if are_fractions(found.tracks):
            raise InputError(
                "the coordinates look like fractions of the image; give its size with "
                "--image-size WIDTHxHEIGHT (image_size= in Python), or 1x1 "
                "if x and y already have the same unit"
            )
        return found
    width, height = map(float, size)
    if (width, height) == (1, 1):  # this says nothing of the image
        return found
    if found.format == "YOLO" or are_fractions(found.tracks, expected=True):
        # MediaPipe's z has about the scale of its x.
        depths = None if found.depth_hint is None else found.depth_hint * width
        found = replace(found, tracks=found.tracks * np.array([width, height]), depth_hint=depths)
    return replace(found, image_size=(max(1, round(width)), max(1, round(height))))
