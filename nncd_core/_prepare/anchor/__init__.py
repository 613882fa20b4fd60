"""A rigid model that holds short-lived tracks together.

When early and late frames share no points, a low-rank fit matches every observation and still
bends freely along the sequence, so what it fills in far from a track's life is arbitrary. True
rotations do not bend. They are found in overlapping windows, chained, and adjusted together with
one rigid shape; the low-rank model then has only the deformation to explain.

The work is sparse and it branches, so it runs on the host.
"""

from typing import NamedTuple

import numpy as np

from nncd_kernels import Array
from nncd_kernels.definitions import distances

from ..._backend import backend_of
from .bundle import Bundle
from .chain import chained
from .evidence import examine
from .fitting import fitted
from .order import NO_OVERLAP, SOME_OVERLAP, arranged
from .sightings import Sightings

_NEARLY_RIGID = 0.06  # below this misfit, an anchor halves the error of tracks with some overlap


class Anchor(NamedTuple):
    poses: Array  # all four are as in `Bundle`
    inverse_focal: float
    prior: Array
    limit: float

    def predict(self, values: Array, weights: Array) -> Array:
        """The images of the rigid points that fit (F, 2, n) values best."""
        be, own = backend_of(values), backend_of(self.poses).fetch(self)
        seen = Sightings.of(*be.fetch((values, weights)))
        bundle = Bundle(own.poses, seen, own.inverse_focal, own.prior, own.limit)
        xp, poses = be.xp, be.asarray(own.poses[:, : 3 if self.inverse_focal else 2])
        points = be.asarray(np.insert(bundle.points.places, 3, 1.0, axis=1))
        placed = xp.reshape(xp.reshape(poses, (-1, 4)) @ points.T, (*poses.shape[:2], -1))
        if not self.inverse_focal:
            return placed
        return placed[:, :2, :] / distances(placed[:, 2:, :], self.inverse_focal)


def _found(
    values: Array, weights: Array, rng: np.random.Generator
) -> tuple[Anchor, dict[str, float]] | None:
    """With its evidence. None if no few frames in a row share enough points."""
    if (chain := chained(values, weights, rng)) is None:
        return None
    if (bundle := fitted(chain.rotations, Sightings.of(values, weights))) is None:
        return None
    anchor = Anchor(bundle.poses, bundle.inverse_focal, bundle.prior, bundle.limit)
    return anchor, examine(bundle, weights > 0, chain)


def find_anchor(
    values: Array, weights: Array, rng: np.random.Generator
) -> tuple[Anchor | None, dict[str, float]]:
    """The rigid model of (F, 2, n) values, if they gain from one; and evidence for the verdict."""
    order, overlap = arranged(weights)
    if overlap >= SOME_OVERLAP:
        return None, {}
    is_needed, (values, weights) = overlap < NO_OVERLAP, backend_of(values).fetch((values, weights))
    if order is None or (found := _found(values[order], weights[order], rng)) is None:
        return None, {"ties": 0.0} if is_needed else {}
    anchor, evidence = found
    if is_needed or evidence["anchor_misfit"] < _NEARLY_RIGID:
        return anchor._replace(poses=anchor.poses[np.argsort(order)]), evidence
    return None, {"anchor_misfit": evidence["anchor_misfit"]}
