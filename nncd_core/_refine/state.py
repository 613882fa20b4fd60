"""What the refinement works on: each frame's points, and how they align with a mean shape."""

from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from nncd_kernels import Array

from .._backend import Backend, backend_of
from .._camera import Camera
from .._linalg import centred

_LEAST_LIKENESS = (
    0.3  # a shape counts as at least this like the mean, so that its size stays positive
)
_DAMPING = 1e-6  # keeps the rotation of points on a line finite


@cache
def _cross_products(be: Backend) -> Array:
    """(3, 9): the matrices of the cross products with the three axes."""
    return be.asarray(np.cross(np.eye(3)[:, None], np.eye(3)).mT.reshape(3, 9))


def _towards(shapes: Array, mean: Array) -> Array:
    """(F, 3, 3) rotations that take a (3, P) shape most of the way to each of (F, 3, P) shapes.

    Each is the least-squares Cayley rotation, which has the fixed point of Procrustes analysis.
    """
    be, frames = backend_of(shapes), shapes.shape[0]
    xp, crosses, eye = be.xp, _cross_products(be), be.eye(3)
    outer = xp.reshape(xp.reshape(shapes, (3 * frames, -1)) @ mean.T, (frames, 3, 3))
    own = shapes @ shapes.mT
    size = xp.sqrt(xp.sum(mean * mean) / xp.linalg.trace(own))[:, None, None]
    outer = outer * size
    second = own * size**2 + outer + outer.mT + mean @ mean.T
    inertia = (1 + _DAMPING) * xp.linalg.trace(second)[:, None, None] * eye - second
    torque = 2 * xp.reshape(outer, (frames, 9)) @ crosses.T
    vector = (be.kernels.invert_positive(inertia)[0] @ torque[..., None])[..., 0]
    skew = xp.reshape(vector @ crosses, (frames, 3, 3))
    return eye + (skew + skew @ skew) * (2 / (1 + xp.vecdot(vector, vector)))[:, None, None]


def _sizes(shapes: Array, mean: Array) -> Array:
    """Each shape's projection on the mean shape, as a share of it."""
    xp = backend_of(shapes).xp
    flat, norm = xp.reshape(shapes, (shapes.shape[0], -1)), xp.linalg.vector_norm(mean)
    least = _LEAST_LIKENESS * xp.sqrt(xp.vecdot(flat, flat))
    return xp.maximum(flat @ xp.reshape(mean, (-1,)) / norm, least) / norm


def free_directions(mean: Array) -> Array:
    """(3P, 7), orthonormal: a (3, P) shape's three rotations, its scale and three translations."""
    be = backend_of(mean)
    xp, rotated = be.xp, be.xp.reshape(_cross_products(be), (9, 3)) @ mean
    shifted = be.eye(3)[..., None] + be.zeros(mean.shape[1])
    moves = [xp.reshape(move, (-1, 3 * mean.shape[1])) for move in (rotated, mean, shifted)]
    return xp.linalg.qr(xp.concat(moves).T)[0]


@dataclass(frozen=True)
class State:
    """Frame f's points are sizes[f] · rotations[f] · shapes[f], and a translation."""

    points: Array  # (F, 3, P), in the virtual camera's frame
    rotations: Array  # (F, 3, 3)
    sizes: Array  # (F,)
    camera: Camera

    @property
    def depths(self) -> Array:
        return self.points[:, 2, :]

    @cached_property
    def shapes(self) -> Array:
        """(F, 3, P), centred."""
        return (self.rotations.mT / self.sizes[:, None, None]) @ centred(self.points)

    @cached_property
    def mean(self) -> Array:
        return backend_of(self.points).xp.mean(self.shapes, axis=0)

    @cached_property
    def free(self) -> Array:
        """The directions in which alignment, not deformation, moves the mean shape."""
        return free_directions(self.mean)

    def aligned(self, mean: Array = None) -> "State":
        """With rotations and sizes that fit this mean shape better; by default, the state's own."""
        xp, target = backend_of(self.points).xp, self.mean if mean is None else mean
        step = _towards(self.shapes, target)
        shapes = step.mT @ self.shapes
        growth = _sizes(shapes, target)
        if mean is None:
            growth /= xp.mean(growth * self.sizes)
        shapes /= growth[:, None, None]
        state = State(self.points, self.rotations @ step, self.sizes * growth, self.camera)
        vars(state)["shapes"] = shapes  # fills the cache
        return state

    def with_depths(self, depths: Array) -> "State":
        """With each point moved along its ray to one of (F, 1, P) depths."""
        return replace(self, points=self.camera.lift(self.camera.project(self.points), depths))

    def with_zoom(self, zoom: Array) -> "State":
        return replace(self, camera=replace(self.camera, zoom=zoom))

    def mirrored(self) -> "State":
        """The state with every depth negated, which has the same images."""
        be = backend_of(self.points)
        flip = be.asarray([[1.0], [1.0], [-1.0]], be.xp.float64)
        camera = replace(self.camera, inverse_focal=-self.camera.inverse_focal)
        return State(flip * self.points, flip * self.rotations * flip.T, self.sizes, camera)

    def in_frames(self, frames: Array) -> "State":
        take = backend_of(self.points).xp.take
        points, rotations, sizes = (
            take(a, frames, axis=0) for a in (self.points, self.rotations, self.sizes)
        )
        return State(points, rotations, sizes, self.camera.in_frames(frames))

    def in_window(self, window: slice) -> "State":
        points, rotations, sizes = (
            a[window, ...] for a in (self.points, self.rotations, self.sizes)
        )
        return State(points, rotations, sizes, self.camera.in_window(window))


class Posterior(NamedTuple):
    """The uncertainty that a step leaves."""

    covariance: Array  # (3P, 3P): of a frame's shape, on average
    depth_variances: Array  # (F, P)
    image_variances: Array  # (F, P), of each image coordinate; zero where those were held

    @classmethod
    def certain(cls, state: State) -> "Posterior":
        be, (frames, _, count) = backend_of(state.points), state.points.shape
        none = be.xp.broadcast_to(be.zeros(1), (frames, count))
        return cls(be.zeros((3 * count, 3 * count)), none, none)
