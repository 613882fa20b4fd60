"""What a model knows of a kind of subject, and how that is estimated from solved frames.

The frames are bounded in number, and the estimate is made on the host.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from .._backend import backend_of
from .._refine.state import State
from .._refine.symmetry import find_partners
from .._refine.terms.model import Mixture, leans, turned, unconstrained
from .._refine.terms.shape import without
from . import tuning
from .skeleton import Skeleton

_MOST_LEAN = 0.5  # as `Rig.lean` measures it; with more, the clips share no vertical
_MOST_MIXED = 2**19  # numbers in a mixture's covariances, which keeps a model's file small
_SWEEPS = 10  # of k-means


def lean_of(rotations: np.ndarray) -> float:
    """The `Rig.lean` of (F, 3, 3) rotations, about the axis that they keep best."""
    return float(np.sqrt(max(1 - np.linalg.matrix_norm(rotations.mean(axis=0), ord=2) ** 2, 0.0)))


class Rig(NamedTuple):
    """A fixed camera, before which the subject turns about one axis."""

    up: np.ndarray  # (3,): that axis in the body's frame
    vertical: np.ndarray  # (3,): and in the camera's
    lean: float  # the RMS sine of the angle between the two

    @classmethod
    def of(cls, rotations: np.ndarray) -> Rig | None:
        """The one that (F, 3, 3) rotations of the real camera show, if any."""
        (left, _, right), lean = np.linalg.svd(rotations.mean(axis=0)), lean_of(rotations)
        return cls(right[0], left[:, 0], lean) if lean < _MOST_LEAN else None


@dataclass(frozen=True)
class Anatomy:
    """Lengths are shares of the mean shape's norm."""

    mixture: Mixture
    skeleton: Skeleton
    rig: Rig | None
    views: np.ndarray  # (3, 3): the second moment of the directions that it was seen from
    noise: float  # the variance of a coordinate in the tracks that it was learned from
    handed: bool  # whether it is known not to be the subject's mirror image

    def mirrored(self) -> Anatomy:
        flip, (mean, weights, centres, covariances) = np.array([1.0, 1.0, -1.0]), self.mixture
        signs = np.repeat(flip, mean.shape[1])
        covariances = covariances * np.outer(signs, signs)
        mixture = Mixture(flip[:, None] * mean, weights, centres * signs, covariances)
        rig = self.rig and Rig(flip * self.rig.up, flip * self.rig.vertical, self.rig.lean)
        return replace(self, mixture=mixture, rig=rig, views=self.views * np.outer(flip, flip))

    def side_views(self, rotations: np.ndarray) -> np.ndarray:
        """(F,): how far the learned frames showed, in their images, what these have as depth."""
        return np.sqrt(np.abs(1 - np.vecdot(rotations[:, 2] @ self.views, rotations[:, 2])))


def _clusters(rows: np.ndarray, count: int) -> np.ndarray:
    """(n, k ≤ count): 1 where a row is in a cluster, by k-means."""
    # Starting from the same rows in every round of learning keeps the clusters where they were.
    centres = rows[np.random.default_rng(0).choice(len(rows), count, replace=False)]
    for _ in range(_SWEEPS if count > 1 else 1):
        nearest = (np.vecdot(centres, centres) - 2 * rows @ centres.T).argmin(axis=1)
        members = 1.0 * (nearest[:, None] == np.unique(nearest))
        centres = members.T @ rows / members.sum(axis=0)[:, None]
    return members


def _mirror_images(deviations: np.ndarray, state: State) -> np.ndarray:
    """Whatever pose a bilateral subject takes, it can take on its other side too."""
    partners, mean = find_partners(state.mean), state.mean
    if partners is None:
        return deviations[:0]
    overlap = mean @ mean[:, partners].T
    normal = np.linalg.eigh(overlap + overlap.T)[1][:, 0]
    images = (np.eye(3) - 2 * np.outer(normal, normal)) @ deviations.reshape(-1, *mean.shape)
    return images[..., partners].reshape(deviations.shape)


def fit_mixture(
    state: State,
    uncertainty: np.ndarray,
    isotropy: float,
    up: np.ndarray | None = None,
    verticals: np.ndarray | None = None,
    components: int | None = None,
) -> Mixture:
    """That of a state on the host, whose shapes have this (3P, 3P) covariance on average."""
    size, frames = np.linalg.norm(state.mean), len(state.sizes)
    mean = state.mean / size
    rows = (state.shapes / size - mean).reshape(frames, -1)
    if up is not None:
        rows += turned(leans(state.rotations, up, verticals), mean)
    rows, free = np.r_[rows, _mirror_images(rows, state)], unconstrained(mean, up)
    rows -= rows @ free @ free.T
    most = min(frames // tuning.FRAMES_A_COMPONENT, _MOST_MIXED // mean.size**2)
    members = _clusters(rows, max(1, min(components or tuning.COMPONENTS, most)))
    totals, pooled = members.sum(axis=0), rows.T @ rows / len(rows)
    centres, covariances = members.T @ rows / totals[:, None], []
    for centre, own in zip(centres, (members / totals).T, strict=True):
        offsets = (rows[own > 0] - centre) * np.sqrt(own[own > 0, None])
        covariance = (1 - tuning.POOLED_SHARE) * (offsets.T @ offsets)
        covariance += tuning.POOLED_SHARE * pooled + without(free, uncertainty / size**2)
        covariances.append(
            without(free, backend_of(free).kernels.blend_axes(covariance, isotropy, 0.0))
        )
    return Mixture(mean, totals / totals.sum(), centres, np.stack(covariances))
