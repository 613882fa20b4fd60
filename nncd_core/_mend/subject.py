"""Dense tracks that leave the subject, or were never on it.

A sample gives the subject's modes of motion, and those of anything else. A track is another's if
that fits it better, and astray if the subject fits it far worse than the tracks beside it.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._backend import loops
from .._linalg import evenly
from .._prepare.input import MIN_POINTS
from .._prepare.source import Block
from .motion import Motion
from .objects import other_objects
from .paths import (
    LEAST_SHARED,
    as_block,
    as_rows,
    filled,
    middles,
    paths_of,
    radius_of,
    slips,
    usual,
)
from .rules import columns_of
from .scenery import RIGID_MODES, scenery

_GROUPED = 160  # paths among which other objects are sought
_LEAST_SEEN = 0.5  # of the sample; with less, its modes are too rough to condemn a track
_LEAST_DENSE = 200  # with fewer paths of the subject, a limb's end has none beside it
_LEAST_MISS = 0.015  # radii, RMS: a smaller drift does no harm
_CONTRAST = 5.0  # times the miss of the tracks beside it
_NEAREST = 9  # tracks that count as beside it; one may be itself
_DOUBTED = 0.8  # of its limit: a track with a greater miss is judged again without its spikes
_BETTER = 0.8  # of its miss: a path that fits the subject about as well does no harm there
_KEPT_SHARES = (0.8, 0.7, 0.6, 0.5)  # of a drifting track's life; with less, it is left out
_LEAST_JOINTS, _ALOOF = 10, 3.0  # so many paths stay so many radii from a dense part, on a body
_BENT = 1.5  # times the usual miss: a rigid scene misses by less
_CROWD, _TOGETHER = 0.08, 0.3  # so many strays that slip so little on each other are no strays


def _other_motions(paths: np.ndarray, complete: np.ndarray) -> tuple[list[Motion], np.ndarray]:
    """Those of the background and of other objects; and the subject's paths, as indices."""
    background = scenery(paths, complete)
    groups, own = [np.flatnonzero(background)], np.flatnonzero(~background)
    some = own[evenly(len(own), _GROUPED)]
    apart = other_objects(paths[:, some], keypoints=False)
    groups.append(some[apart])
    motions = [Motion.of(filled(paths[:, group])) for group in groups if len(group) > 2]
    if apart.any():
        subject = Motion.of(filled(paths[:, some[~apart]]))
        own = own[~_are_others(motions, as_block(paths[:, own]), subject.misses(paths[:, own]))]
    return motions, own[~np.isin(own, some[apart])]


def _are_others(
    motions: list[Motion], block: Block, misses: np.ndarray, unit: float = 1.0
) -> np.ndarray:
    """(n,) booleans: the tracks that other motions fit better than the subject's, with `misses`."""
    others = np.zeros(len(misses), bool)
    if not motions:
        return others
    for motion in motions:
        others |= motion.misses_in(block, unit) < _BETTER * misses
    return others & (np.isfinite(paths_of(block)[0]).sum(axis=0) >= LEAST_SHARED)


@dataclass(frozen=True)
class Subject:
    """Judges any paths, over the frames that it was learned from."""

    motion: Motion
    others: list[Motion]
    paths: np.ndarray  # (F, m): a sample of the subject's, with the gaps filled
    misses: np.ndarray  # (m,)
    least: float  # no smaller miss is a fault

    @classmethod
    def learn(cls, paths: np.ndarray) -> Subject:
        """From a sample of paths without outliers."""
        complete = filled(paths)
        others, own = _other_motions(paths, complete)
        if len(own) < MIN_POINTS:  # what is left would be no subject
            others, own = [], np.arange(paths.shape[1])
        if len(own) < paths.shape[1]:
            paths, complete = paths[:, own], filled(paths[:, own])
        motion = Motion.of_most(complete)
        misses = motion.misses(paths)
        radius = radius_of(complete[:, evenly(len(own), _GROUPED)])
        least = max(_LEAST_MISS * radius, _CONTRAST * float(usual(misses)))
        subject = cls(motion, others, complete, misses, least)
        sparse = len(own) < _LEAST_DENSE or np.isfinite(paths).mean() < _LEAST_SEEN
        if sparse or subject._has_limbs(radius) or subject._has_crowd(paths):
            return cls(Motion.of(complete), others, complete, misses, np.inf)
        return subject

    def _has_limbs(self, radius: float) -> bool:
        """Whether the paths that fit worst are a body's joints, beside a dense face or hand.

        Tracks that drift were on the dense part at some time, and a background is rigid.
        """
        if np.count_nonzero(loose := self.misses > self.least) < _LEAST_JOINTS:
            return False
        joints, dense = self.paths[:, loose], self.paths[:, ~loose]
        nearest = np.abs(joints - middles(dense)).min(axis=0)
        if not usual(nearest) > _ALOOF * radius:
            return False
        bends = Motion.of(joints, RIGID_MODES).misses(joints)
        return bool(usual(bends) > _BENT * usual(self.misses))

    def _has_crowd(self, paths: np.ndarray) -> bool:
        """Whether many paths are astray together, so that they may be the subject themselves."""
        points = np.flatnonzero(self.misses > self.least)
        if len(points) > _CROWD * len(self.misses):
            points = points[self.misses[points] > self._limits(paths[:, points])]
        if len(points) <= _CROWD * len(self.misses):
            return False
        nearest = np.sort(slips(paths[:, points], paths[:, points]))[:, 3]
        return bool(usual(nearest / self.misses[points]) < _TOGETHER)

    @cached_property
    def _distance_terms(self) -> np.ndarray:
        """(3F, m): what a path's sightings and rows multiply, for its distances from the sample."""
        x, y = (as_rows(self.paths) - self.motion.mean).reshape(2, *self.paths.shape)
        return np.concatenate([x * x + y * y, -2 * x, -2 * y])

    def _limits(self, paths: np.ndarray) -> np.ndarray:
        """The miss that each path may have: limbs and corners fit worse than the rest."""
        own, nearest = as_rows(paths) - self.motion.mean, np.zeros((paths.shape[1], _NEAREST), int)
        seen = np.isfinite(own)
        terms = np.concatenate([seen[: len(paths)], np.where(seen, own, 0)])
        loops().least_columns(terms.T @ self._distance_terms, nearest)
        beside = self.misses[nearest]
        return np.maximum(self.least, _CONTRAST * usual(beside, 1))

    def doubts(self, block: Block, unit: float) -> np.ndarray:
        """(n,) booleans: the tracks, in this unit, whose `spans` may not be whole."""
        misses = self.motion.misses_in(block, unit)
        astray = misses > self.least
        if len(points := np.flatnonzero(astray)):
            paths = paths_of(columns_of(block, points))[0] / unit
            astray[points] = misses[points] > _DOUBTED * self._limits(paths)
        return astray | _are_others(self.others, block, misses, unit)

    def spans(self, paths: np.ndarray) -> np.ndarray:
        """(n, 2): the first and one past the last frame in which each path is on the subject."""
        spans, misses = np.tile([0, len(paths)], (paths.shape[1], 1)), self.motion.misses(paths)
        spans[_are_others(self.others, as_block(paths), misses)] = 0
        points = np.flatnonzero((misses > self.least) & spans.any(axis=1))
        points = points[np.isfinite(paths[:, points]).sum(axis=0) >= 2 * LEAST_SHARED]
        if not len(points):
            return spans
        limits = self._limits(paths[:, points])
        astray = misses[points] > limits
        if astray.any():
            again = self.motion.misses(paths[:, points[astray]], forgiving=True)
            astray[astray.copy()] = again > limits[astray] / 2
        if not astray.any():
            return spans
        points, limits = points[astray], limits[astray]
        spans[points] = 0
        for share in _KEPT_SHARES:
            for forwards in (True, False):  # trackers run both ways from the frame they are given
                ages = np.isfinite(paths[:, points]).cumsum(axis=0)
                kept = ages <= share * ages[-1] if forwards else ages > (1 - share) * ages[-1]
                fits = self.motion.misses(np.where(kept, paths[:, points], np.nan)) < limits / 3
                first = kept.argmax(axis=0)
                spans[points[fits]] = np.c_[first, first + kept.sum(axis=0)][fits]
                points, limits = points[~fits], limits[~fits]
        return spans
