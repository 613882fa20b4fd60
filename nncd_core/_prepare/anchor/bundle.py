"""Bundle adjustment of rigid points, in the conventions of `nncd_kernels.host.bundle`."""

import math
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

import numpy as np

from nncd_kernels import host

from ..._backend import NUMPY
from ..._linalg import crossing
from .sightings import Sightings

_DAMPING, _TRIES = 1e-4, 7  # of a first step, for each point that a frame shows; and its attempts
_SETTLED = 3e-3  # a step that lowers the cost by less than this share is the last
_OUTLYING = 12.0  # times the median squared miss; Gaussian noise passes it once in 4,000
_LEAST_MISS = 1e-9  # that is taken for the median; the images are of order one
# A point whose views leave its depth open is drawn to the others: by so many median squared misses
# over their covariance. No axis of that is thinner than a share of them all.
_FIRST_PRIOR, _COHESION, _THINNEST = 1e-3 * np.eye(3), 3.0, 1e-3
_FARTHEST = 2.0  # times the median distance; a stray point counts as no farther in that covariance


class Free(IntEnum):
    """How many of each camera's unknowns are adjusted."""

    SHIFTS = 2
    TURNS = 5  # as well, which is an orthographic camera
    LENS = 6  # and a zoom, with one k for all frames


class Points(NamedTuple):
    cost: float
    places: np.ndarray  # (n, 3)
    roots: np.ndarray  # (n, 3, 3), of their covariances
    misses: np.ndarray  # of each sighting, squared and weighted


class _System(NamedTuple):
    """As `host.bundle_system` has it."""

    band: np.ndarray
    border: np.ndarray
    pull: np.ndarray

    def solved(self, damping: float, lens: bool) -> tuple[np.ndarray, float]:
        """The steps of the cameras and of k.

        With a `lens`, two columns border the band, and are eliminated last: that of k, and a
        constraint that the zooms keep their product, without which the world could shrink.
        """
        from scipy.linalg import solveh_banded

        band, zooms = self.band.copy(), np.arange(len(self.band)) % Free.LENS == Free.LENS - 1
        band[:, 0] += damping
        sides = np.stack([self.pull[:-1], self.border[:-1], zooms][: 1 + 2 * lens], axis=1)
        solved = solveh_banded(band.T, sides, lower=True, overwrite_ab=True, check_finite=False)
        if not lens:
            return solved[:, 0], 0.0
        products = sides[:, 1:].T @ solved
        corner = np.diag([self.border[-1] + damping, 0]) - products[:, 1:]
        shared = np.linalg.solve(corner, [self.pull[-1], 0] - products[:, 0])
        return solved[:, 0] - solved[:, 1:] @ shared, float(shared[0])


def poses_of(linear: np.ndarray, shifts: np.ndarray | float) -> np.ndarray:
    poses = np.tile(np.eye(4), (len(linear), 1, 1))
    poses[:, :3, :3], poses[:, :2, 3] = linear, shifts
    return poses


def _moved(poses: np.ndarray, steps: np.ndarray) -> np.ndarray:
    full = np.zeros((len(poses), Free.LENS))
    full[:, : len(steps) // len(poses)] = steps.reshape(len(poses), -1)
    half = (full[:, Free.SHIFTS : Free.TURNS] @ crossing(NUMPY).T).reshape(-1, 3, 3) / -2
    turns = np.linalg.solve(np.eye(3) - half, np.eye(3) + half)  # Cayley's transform
    zooms = np.exp(np.clip(full[:, Free.TURNS, None, None], -1, 1))
    return poses_of(zooms * turns, full[:, : Free.SHIFTS]) @ poses


@dataclass(frozen=True)
class Bundle:
    """Cameras and tracks. The points are always those that fit best."""

    poses: np.ndarray  # (F, 4, 4)
    seen: Sightings
    inverse_focal: float = 0.0  # k. It is negative for the mirror image.
    prior: np.ndarray | None = None  # a point's precision about the origin
    limit: float = math.inf  # the squared miss from which an observation loses its pull
    damping: float = _DAMPING

    @cached_property
    def points(self) -> Points:
        count, prior = len(self.seen.starts) - 1, _FIRST_PRIOR if self.prior is None else self.prior
        found = np.empty((count, 3)), np.empty((count, 3, 3)), np.empty_like(self.seen.weights)
        given = self.poses, self.inverse_focal, *self.seen, self.limit, prior
        return Points(host.intersect_rays(*given, *found), *found)

    @property
    def cost(self) -> float:
        return self.points.cost

    @property
    def trusted(self) -> Sightings:
        """With less weight on outliers."""
        excess = np.maximum(self.points.misses / self.limit, 1)
        return self.seen._replace(weights=self.seen.weights / excess)

    def seeing(self, poses: np.ndarray, seen: Sightings) -> Bundle:
        """Other frames or points, on the same terms."""
        return Bundle(poses, seen, self.inverse_focal, self.prior, self.limit)

    def reweighed(self) -> Bundle:
        """With the limit and the prior that its misses and points now call for."""
        usual = max(float(np.median(self.points.misses)), _LEAST_MISS)
        origin = np.eye(4)
        origin[:3, 3] = np.median(self.points.places, axis=0)
        offsets = self.points.places - origin[:3, 3]
        distances = np.linalg.norm(offsets, axis=1, keepdims=True)
        offsets /= np.maximum(distances / (_FARTHEST * np.median(distances) + _LEAST_MISS), 1)
        spread = offsets.T @ offsets / len(offsets)
        spread += (_THINNEST * np.trace(spread) + _LEAST_MISS) * np.eye(3)
        prior = _COHESION * usual * np.linalg.inv(spread)
        return Bundle(self.poses @ origin, self.seen, self.inverse_focal, prior, _OUTLYING * usual)

    def _system(
        self, free: Free, seen: Sightings, places: np.ndarray, roots: np.ndarray, span: int
    ) -> _System:
        """No track reaches over more than `span` frames."""
        size = len(self.poses) * free
        system = _System(np.zeros((size, span * free)), np.zeros(size + 1), np.zeros(size + 1))
        host.bundle_system(self.poses, self.inverse_focal, *seen, places, roots, *system)
        return system

    @property
    def _mass(self) -> float:
        return max(float(self.seen.weights.sum()) / len(self.poses), 1.0)

    def _stepped(self, free: Free, span: int) -> Bundle:
        system = self._system(free, self.trusted, self.points.places, self.points.roots, span=span)
        for damping in self.damping * 10.0 ** np.arange(_TRIES):
            try:
                steps, step = system.solved(damping * self._mass, free is Free.LENS)
            except np.linalg.LinAlgError:  # rounding outweighs so little damping
                continue
            trial = replace(
                self,
                poses=_moved(self.poses, steps),
                inverse_focal=self.inverse_focal + step,
                damping=max(damping / 5, _DAMPING**2),
            )
            if trial.cost < self.cost:
                return trial
        return self

    def adjusted(self, free: Free, steps: int) -> Bundle:
        """After at most so many of Levenberg and Marquardt's steps."""
        (births, deaths), after = self.seen.spans, self
        span = int(np.max(deaths - births)) + 1
        for _ in range(steps):
            before, after = after, after._stepped(free, span)
            if after.cost >= (1 - _SETTLED) * before.cost:
                break
        return after

    def resected(self, free: Free, seen: Sightings, places: np.ndarray) -> Bundle:
        """After one step of each camera alone, towards these points."""
        system = self._system(free, seen, places, np.zeros((len(places), 3, 3)), span=1)
        steps, _ = system.solved(_DAMPING * self._mass, lens=False)
        return replace(self, poses=_moved(self.poses, steps))
