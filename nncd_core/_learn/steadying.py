"""A depth hint that nothing else can measure: the scale under which distances are steadiest."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from nncd_kernels import Array

from .._backend import backend_of
from .._graphs import spanning_forest
from .._linalg import centred, spaced

RELIEFS = np.geomspace(0.05, 1.6, 31)  # that are tried, as shares of the image's norm
USUAL_RELIEF = 1.0  # times the width of the image: a body is about as deep as it is wide
RELIEF_PRICE = 0.15  # in the log of the pairs' unsteadiness, for a relief that is e times off
_LEAST_STEADYING = 0.03  # in the log of the pairs' unsteadiness, against no depth
_CHANCE = 0.08  # the same, by which one jumble of depths can beat another
# A hint that wants to be so many times as deep as the image is wide must also explain so much.
_DEEP, _LEAST_EXPLAINED = 2.5, 0.02
_LEAST_TOGETHER = 8  # frames that hint at both ends of a pair; with fewer, bridged depths count too
_FRAMES, _POINTS = 128, 40  # on which the scale is sought
_STEADIEST, _TINY = 1e-3, 1e-12


class Scaling(NamedTuple):
    scale: float
    evidence: dict[str, float]


def _along_tree(strays: np.ndarray, sizes: np.ndarray, pairs: np.ndarray) -> float:
    """The mean log of how much the pairs of the steadiest tree stray, for their sizes."""
    tree = spanning_forest(pairs, strays)
    return float(np.log(strays[tree] / sizes[tree] + _STEADIEST).mean())


class _Pairs(NamedTuple):
    """All pairs of a few points, with (F, E) squares of their lengths."""

    ends: np.ndarray  # (E, 2)
    in_image: np.ndarray
    in_depth: np.ndarray
    counted: np.ndarray

    @classmethod
    def of(cls, points: np.ndarray, known: np.ndarray) -> _Pairs:
        first, second = np.triu_indices(points.shape[2], 1)
        squares = (points[..., first] - points[..., second]) ** 2
        counted = known[:, first] & known[:, second]
        counted |= counted.sum(axis=0) < _LEAST_TOGETHER
        return cls(np.c_[first, second], squares[:, :2].sum(axis=1) + _TINY, squares[:, 2], counted)

    def unsteadiness(self, scale: float) -> float:
        """Of the lengths, each as a share of itself. Even a constant depth lessens that."""
        lengths = np.sqrt(self.in_image + scale**2 * self.in_depth)
        lengths /= lengths.mean(axis=1, keepdims=True)
        return _along_tree(lengths.std(axis=0, where=self.counted), lengths.mean(axis=0), self.ends)

    def unexplained(self, scale: float) -> float:
        """The same of the squares, as shares of the images'. Only changes in depth lessen that."""
        squares = self.in_image + scale**2 * self.in_depth
        squares *= squares.mean() / squares.mean(axis=1, keepdims=True)
        strays = squares.std(axis=0, where=self.counted) / (2 * np.sqrt(self.in_image.mean(axis=0)))
        return _along_tree(strays, np.full_like(strays, np.sqrt(self.in_image.mean())), self.ends)


def steadiest_scale(images: Array, depths: Array, known: np.ndarray) -> Scaling | None:
    """That of a hint's (F, 1, P) depths. None if they do not explain how lengths change."""
    be, count = backend_of(images), images.shape[2]
    frames, hinted = np.flatnonzero(known.any(axis=1)), np.flatnonzero(known.any(axis=0))
    frames = frames[spaced(len(frames), _FRAMES, frames)]
    hinted = hinted[spaced(len(hinted), _POINTS, hinted)]
    some = be.take(be.xp.concat([images, depths], axis=1), frames, 0)
    points = centred(be.host(some)[..., hinted])
    pairs_of = partial(_Pairs.of, known=known[np.ix_(frames, hinted)])
    width = float(np.linalg.svdvals(points[:, :2])[:, 1].mean()) / math.sqrt(points.shape[2])
    pairs, scales = pairs_of(points), RELIEFS / math.sqrt(count)
    flat, *costs = map(pairs.unsteadiness, (0, *scales))
    reliefs = scales / (USUAL_RELIEF * width + _TINY)
    best = int(np.argmin(costs + RELIEF_PRICE * np.log(reliefs) ** 2))
    # Any depths steady the pairs that are short in the image, so the hint must beat its own jumble.
    points[:, 2] = np.random.default_rng(0).permuted(points[:, 2], axis=1)
    by_chance = pairs_of(points).unsteadiness(scales[best])
    explained = max(pairs.unexplained(0) - min(map(pairs.unexplained, scales[::2])), 0.0)
    if costs[best] > min(flat - _LEAST_STEADYING, by_chance - _CHANCE):
        return None
    if reliefs[best] > _DEEP and explained < _LEAST_EXPLAINED:
        return None
    evidence = {"steadying": flat - costs[best], "explained": explained}
    return Scaling(float(scales[best]), evidence | {"hint_relief": float(reliefs[best])})
