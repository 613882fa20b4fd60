"""A rigid model that holds short-lived tracks together.

When early and late frames share no points, a low-rank fit matches every observation and still
bends freely along the sequence, so what it fills in far from a track's life is arbitrary. True
rotations do not bend. They are found in overlapping windows, chained, and adjusted together with
one rigid shape; the low-rank model then has only the deformation to explain.

The work is sparse and it branches, so it runs on the host.
"""

from typing import NamedTuple

import numpy as np

from nncd_kernels import Array, host

from ..._backend import backend_of
from ..._linalg import quantile, spaced
from .bundle import Bundle
from .chain import Chain, chained
from .fitting import fitted
from .sightings import Sightings

_TINY = 1e-30


class Anchor(NamedTuple):
    poses: Array  # these four are as in `Bundle`
    inverse_focal: float
    prior: Array
    limit: float
    evidence: dict[str, float]

    def predict(self, values: Array, weights: Array) -> Array:
        """The images of the rigid points that fit (F, 2, n) values best."""
        be, own = backend_of(values), backend_of(self.poses).fetch(self)
        bundle = Bundle(own.poses, Sightings.of(*be.fetch((values, weights))), *own[1:4])
        xp, poses = be.xp, be.asarray(own.poses[:, : 3 if self.inverse_focal else 2])
        points = be.asarray(np.insert(bundle.points.places, 3, 1.0, axis=1))
        seen = xp.reshape(xp.reshape(poses, (-1, 4)) @ points.T, (*poses.shape[:2], -1))
        if not self.inverse_focal:
            return seen
        return seen[:, :2, :] / xp.maximum(1 + self.inverse_focal * seen[:, 2:, :], host.NEAREST)


def is_short_lived(weights: Array) -> bool:
    """Whether neighbouring frames share most of their points, and many others almost none."""
    xp, frames = backend_of(weights).xp, weights.shape[0]
    chosen, seen = spaced(frames - 1, 64, weights), xp.sign(weights)
    some, following = xp.take(seen, chosen, axis=0), xp.take(seen, chosen + 1, axis=0)
    counts = xp.sum(some, axis=1)
    near, far = xp.vecdot(some, following) / counts, some @ some.T / counts
    return float(quantile(near, 0.5)) > 0.5 and float(quantile(far, 0.2)) < 0.1


def _evidence(bundle: Bundle, seen: np.ndarray, chain: Chain) -> dict[str, float]:
    """From (F, n) booleans. docs/method.md has the meanings."""
    points, cameras = bundle.points, bundle.poses[:, :2, :3]
    misses = np.sum(np.minimum(points.misses, bundle.limit)) / np.sum(bundle.seen.weights)
    size = np.sum(np.var(points.places, axis=0)) + _TINY
    grams = (seen.T @ (cameras.mT @ cameras).reshape(-1, 9)).reshape(-1, 3, 3)
    turns = 2 * np.linalg.eigvalsh(grams)[:, 0] / np.linalg.trace(grams)
    usual = max(np.median(turns), _TINY)
    variances = misses * np.sum(points.roots**2, axis=(1, 2)) / size
    shares = seen / seen.sum(axis=1, keepdims=True)
    return {
        "anchor_misfit": float(np.sqrt(misses / (usual * size))),
        "loosest": float(np.sqrt(np.max(shares @ variances))),
        "pause": float(np.sqrt(usual / max(np.min(shares @ turns), _TINY))),
        "window_depth": chain.depth,
        "broken": float(chain.is_broken),
    }


def find_anchor(values: Array, weights: Array, rng: np.random.Generator) -> Anchor | None:
    """The rigid model of (F, 2, n) values; None if no few frames in a row share enough points."""
    values, weights = backend_of(values).fetch((values, weights))
    if (chain := chained(values, weights, rng)) is None:
        return None
    if (bundle := fitted(chain.rotations, Sightings.of(values, weights))) is None:
        return None
    evidence = _evidence(bundle, weights > 0, chain)
    return Anchor(bundle.poses, bundle.inverse_focal, bundle.prior, bundle.limit, evidence)
