"""Dense tracks that leave the subject, or were never on it.

A sample gives the subject's modes of motion. A track is astray if they fit it far worse than they
fit the tracks beside it.
"""

from dataclasses import dataclass

import numpy as np

from .objects import LEAST_SHARED, as_rows, filled, radius_of, slips
from .paths import evenly, usual

_MOST_MODES = 16
_LEAST_MISS = 0.015  # radii, RMS: a smaller drift does no harm
_CONTRAST = 5.0  # times the miss of the tracks beside it
_NEIGHBOURS = 8
_FORGIVEN = 0.12  # of a track's frames: single outliers are for the solver to reject
_KEPT_SHARES = (0.8, 0.7, 0.6, 0.5)  # of a drifting track's life; with less, it is left out
_SURE = 0.3  # a path that fits the subject is another's if it slips on that by this share as much
_REFERENCES = 96  # paths that stand for an object


@dataclass(frozen=True)
class Motion:
    """The paths of one object, as a mean and modes."""

    mean: np.ndarray  # (2F, 1)
    modes: np.ndarray  # (2F, r), each times its standard deviation
    noise: float  # a variance

    @classmethod
    def learn(cls, paths: np.ndarray) -> "Motion":
        """From complete paths."""
        rows, kept = as_rows(paths), np.ones(paths.shape[1], bool)
        most = max(3, min(_MOST_MODES, len(rows) // 3))
        for rank in (3, most // 2, most, most):  # the worst paths must not get modes of their own
            mean = rows[:, kept].mean(axis=1, keepdims=True)
            own = rows - mean
            variances, axes = np.linalg.eigh(own[:, kept] @ own[:, kept].T / kept.sum())
            misses = np.sum((axes[:, :-rank].T @ own) ** 2, axis=0)
            kept = misses <= _CONTRAST * np.median(misses)
        noise = max(variances[:-most].mean(), 1e-10 * variances[-1], 1e-300)
        return cls(mean, axes[:, -most:] * np.sqrt(variances[-most:].clip(0)), noise)

    def residuals(self, paths: np.ndarray) -> np.ndarray:
        """(F, n) squared distances from the best fit; NaN where unseen."""
        rows, rank = as_rows(paths) - self.mean, self.modes.shape[1]
        seen, prior = np.isfinite(rows), self.noise * np.eye(rank)
        if seen.all():
            codes = np.linalg.solve(self.modes.T @ self.modes + prior, self.modes.T) @ rows
        else:
            outer = (self.modes[:, :, None] * self.modes[:, None]).reshape(len(rows), -1)
            grams = (seen.T @ outer).reshape(-1, rank, rank) + prior
            products = np.where(seen, rows, 0).T @ self.modes
            codes = np.linalg.solve(grams, products[..., None])[..., 0].T
        rows -= self.modes @ codes
        return rows[: len(paths)] ** 2 + rows[len(paths) :] ** 2

    def misses(self, paths: np.ndarray, forgiven: float = 0.0) -> np.ndarray:
        """(n,) RMS distances, without the worst share of each path's frames."""
        squares = self.residuals(paths)
        for share in (forgiven / 2, forgiven / 2) if forgiven else ():
            paths = np.where(squares >= usual(squares, 0, 1 - share / 2), np.nan, paths)
            squares = self.residuals(paths)
        return np.sqrt(np.nansum(squares, axis=0) / np.isfinite(squares).sum(axis=0).clip(1))


@dataclass(frozen=True)
class Subject:
    """Judges any paths, over the frames that it was learned from."""

    motion: Motion
    paths: np.ndarray  # (F, m): a sample of the subject's, with the gaps filled
    misses: np.ndarray  # (m,)
    others: np.ndarray  # (F, k): a sample of the other objects'
    least: float  # no smaller miss is a fault

    @classmethod
    def learn(cls, paths: np.ndarray, known: np.ndarray, apart: np.ndarray) -> "Subject":
        """From a sample's paths, and some `known` ones of which those `apart` are other objects."""
        others = known[:, apart]
        paths = paths[:, ~_nearer(paths, others, known[:, ~apart], 1.0)]
        paths = paths[:, np.isfinite(paths).sum(axis=0) >= LEAST_SHARED]
        complete = filled(paths)
        motion = Motion.learn(complete)
        misses = motion.misses(paths)
        radius = radius_of(paths[:, evenly(paths.shape[1], _REFERENCES)])
        least = max(_LEAST_MISS * radius, _CONTRAST * float(np.median(misses)))
        least = least if len(misses) >= _REFERENCES else np.inf  # few points have none beside them
        return cls(motion, complete, misses, others, least)

    def is_other(self, paths: np.ndarray) -> np.ndarray:
        """(n,) booleans: the paths that keep with another object."""
        return _nearer(paths, self.others, self.paths, _SURE)

    def _limits(self, paths: np.ndarray) -> np.ndarray:
        """The miss that each path may have: limbs and corners fit worse than the rest."""
        seen = np.isfinite(as_rows(paths))
        own = np.where(seen, as_rows(paths) - self.motion.mean, 0)
        sample = as_rows(self.paths) - self.motion.mean
        distances = seen.T @ sample**2 - 2 * own.T @ sample
        count = min(_NEIGHBOURS, len(self.misses) - 1)
        beside = self.misses[np.argpartition(distances, count)[:, : count + 1]]
        return np.maximum(self.least, _CONTRAST * np.median(beside, axis=1))

    def spans(self, paths: np.ndarray) -> np.ndarray:
        """(n, 2): the first and one past the last frame in which each path is on the subject."""
        spans, lives = np.tile([0, len(paths)], (paths.shape[1], 1)), np.isfinite(paths).cumsum(0)
        misses = self.motion.misses(paths)
        misfit = misses > _CONTRAST * np.median(self.misses)
        spans[_nearer(paths, self.others, self.paths, np.where(misfit, 1.0, _SURE))] = 0
        suspect = (misses > self.least) & (lives[-1] >= 2 * LEAST_SHARED)
        points = np.flatnonzero(suspect & spans.any(axis=1))
        if not len(points):
            return spans
        limits = self._limits(paths[:, points])
        astray = self.motion.misses(paths[:, points], _FORGIVEN) > limits
        points, limits = points[astray], limits[astray]
        spans[points] = 0
        for share in _KEPT_SHARES:
            for forwards in (True, False):  # trackers run both ways from the frame they are given
                ages = lives[:, points] / lives[-1, points]
                kept = ages <= share if forwards else ages > 1 - share
                fits = self.motion.misses(np.where(kept, paths[:, points], np.nan)) < limits / 2
                first = kept.argmax(axis=0)
                spans[points[fits]] = np.c_[first, first + kept.sum(axis=0)][fits]
                points, limits = points[~fits], limits[~fits]
        return spans


def _nearer(paths: np.ndarray, these: np.ndarray, those: np.ndarray, share: float | np.ndarray) -> np.ndarray:
    """(n,) booleans: the paths that slip on one of these by less than a share of any on those."""
    if not these.shape[1]:
        return np.zeros(paths.shape[1], bool)
    a, b = (slips(paths, o[:, evenly(o.shape[1], _REFERENCES)]).min(axis=1) for o in (these, those))
    return a < share * b
