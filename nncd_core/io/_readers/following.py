"""Telling subjects apart by how they move, where a file lists them in no stable order."""

import numpy as np

from .poses import NOBODY

_MEMORY = 60  # frames for which a subject that has gone may come back
_FARTHEST = 0.5  # that a subject moves between two sightings, as a share of its extent
_FEWEST = 3  # sightings, below which a subject is a false detection
_LEAST_SHARE = 0.02  # the same, as a share of the most that any subject has
_LEAST_EXTENT = 1e-12  # a pose of one point has none to divide by


def _extents(poses: np.ndarray) -> np.ndarray:
    """Of (..., 2, P) poses: the longer side of the box around each."""
    return (np.fmax.reduce(poses, axis=-1) - np.fmin.reduce(poses, axis=-1)).max(axis=-1)


def _distances(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """The median move of the points that both have, as a share of the extent; at most 1."""
    steps = after - before
    moves = np.sort(np.hypot(steps[..., 0, :], steps[..., 1, :]))  # NaN comes last
    middle = np.count_nonzero(moves == moves, axis=-1, keepdims=True) // 2
    extents = np.maximum(_extents(before), _extents(after)) + _LEAST_EXTENT
    return np.fmin(np.take_along_axis(moves, middle, axis=-1)[..., 0] / extents, 1)


def _assigned(poses: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    """Each pose's subject, by optimal assignment from frame to frame."""
    from scipy.optimize import linear_sum_assignment

    codes = np.full(len(poses), NOBODY)
    known, last_seen = np.empty_like(poses), np.empty(len(poses), int)  # for each subject
    present, count = np.empty(0, int), 0
    for rows in np.split(np.arange(len(poses)), np.flatnonzero(np.diff(ranks)) + 1):
        present = present[ranks[rows[0]] - last_seen[present] <= _MEMORY]
        costs = _distances(known[present], poses[rows, None])
        # A stray limb, once taken for a subject, must not win the whole body from its owner.
        unknown = (np.isnan(known[present, 0]) & ~np.isnan(poses[rows, None, 0])).mean(axis=2)
        ours, theirs = linear_sum_assignment(
            np.where(costs < _FARTHEST, (costs + _FARTHEST * unknown) / 2, _FARTHEST)
        )
        near = costs[ours, theirs] < _FARTHEST
        codes[rows[ours[near]]] = present[theirs[near]]
        for row in rows:
            if codes[row] == NOBODY:
                codes[row], known[count], present = count, poses[row], np.append(present, count)
                count += 1
            np.copyto(known[codes[row]], poses[row], where=poses[row] == poses[row])
            last_seen[codes[row]] = ranks[row]
    return codes


def follow(
    tracks: np.ndarray, weights: np.ndarray, ranks: np.ndarray, strangers: bool
) -> list[np.ndarray]:
    """The rows of each subject, the most prominent first. Fleeting ones are in none.

    Args:
        tracks: (N, P, 2) poses, NaN where unseen, by rising `ranks`, which count the frames.
        weights: (N,) how much each pose adds to its subject's prominence.
        strangers: whether anybody may pass by, so that one pose a frame need not be one subject.
    """
    alone, everything = bool(np.diff(ranks).all()), [np.arange(len(tracks))]
    if alone and not strangers:
        return everything
    poses = np.ascontiguousarray(tracks.mT)
    near = alone and (_distances(poses[:-1], poses[1:]) < _FARTHEST).all()
    if near and (np.diff(ranks) <= _MEMORY).all():
        return everything
    codes = _assigned(poses, ranks)
    counts = np.bincount(codes)
    if alone and len(counts) > max(2, len(codes) / _FEWEST):  # stills, with no motion to follow
        return everything
    enough = min(counts.max(), max(_FEWEST, _LEAST_SHARE * counts.max()))
    rows = np.split(np.argsort(codes, kind="stable"), np.cumsum(counts)[:-1])
    order = np.argsort(-np.bincount(codes, weights), kind="stable")
    return [rows[code] for code in order if counts[code] >= enough]
