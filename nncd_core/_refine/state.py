"""What the refinement works on: each frame's points, and how they align with a mean shape."""

import math
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from nncd_kernels import Array

from .._backend import backend_of
from .._camera import Camera


def free_directions(mean: Array) -> Array:
    """(3P, 7), orthonormal: a (3, P) shape's translations, scale and rotations."""
    return backend_of(mean).kernels.free_directions(mean)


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
        return backend_of(self.points).kernels.body_shapes(self.points, self.rotations, self.sizes)

    @cached_property
    def mean(self) -> Array:
        xp, shapes = backend_of(self.points).xp, self.shapes
        shares = xp.full_like(self.sizes, 1 / shapes.shape[0])  # a product is faster than `mean`
        return xp.reshape(shares @ xp.reshape(shapes, (shapes.shape[0], -1)), shapes.shape[1:])

    @cached_property
    def scatter(self) -> Array:
        """(3P, 3P): the shapes' covariance."""
        be, (frames, _, count) = backend_of(self.points), self.points.shape
        shapes, mean = self.shapes, self.mean

        def products(some: slice) -> tuple[Array]:
            deviations = be.xp.reshape(shapes[some, ...] - mean, (-1, 3 * count))
            return (deviations.T @ deviations,)

        (scatter,) = be.sum(products, be.slices(frames, 48 * count))
        scatter /= frames
        return scatter

    @cached_property
    def free(self) -> Array:
        """The directions in which alignment, not deformation, moves the mean shape."""
        return free_directions(self.mean)

    @property
    def deformation(self) -> float:
        """The shapes' RMS distance from their mean, as a share of it."""
        xp = backend_of(self.points).xp
        return math.sqrt(float(xp.mean((self.shapes - self.mean) ** 2) / xp.mean(self.mean**2)))

    def aligned(self, mean: Array = None) -> State:
        """With rotations and sizes that fit this mean shape better; by default, the state's own."""
        be, target = backend_of(self.points), self.mean if mean is None else mean
        shapes, rotations, sizes = be.kernels.align_shapes(
            self.shapes, self.rotations, self.sizes, target
        )
        if mean is None:
            usual = be.xp.mean(sizes)
            shapes *= usual
            sizes /= usual
        state = State(self.points, rotations, sizes, self.camera)
        vars(state)["shapes"] = shapes  # fills the cache
        return state

    def with_depths(self, depths: Array) -> State:
        """With each point moved along its ray to one of (F, 1, P) depths."""
        return replace(self, points=self.camera.lift(self.camera.project(self.points), depths))

    def with_zoom(self, zoom: Array) -> State:
        state = copy(self)  # with its caches, which the camera has no part in
        vars(state)["camera"] = replace(self.camera, zoom=zoom)
        return state

    def mirrored(self) -> State:
        """The state with every depth negated, which has the same images."""
        be = backend_of(self.points)
        flip = be.asarray([[1.0], [1.0], [-1.0]], be.xp.float64)
        camera = replace(self.camera, inverse_focal=-self.camera.inverse_focal)
        return State(flip * self.points, flip * self.rotations * flip.T, self.sizes, camera)

    def in_frames(self, frames: Array) -> State:
        take = backend_of(self.points).xp.take
        points, rotations, sizes = (
            take(a, frames, axis=0) for a in (self.points, self.rotations, self.sizes)
        )
        return State(points, rotations, sizes, self.camera.in_frames(frames))

    def in_window(self, window: slice) -> State:
        if window == slice(0, self.points.shape[0]):
            return self
        points, rotations, sizes = (
            a[window, ...] for a in (self.points, self.rotations, self.sizes)
        )
        return State(points, rotations, sizes, self.camera.in_window(window))


class Posterior(NamedTuple):
    """The uncertainty that a step leaves."""

    covariance: Array  # (3P, 3P): of a frame's shape, on average
    depth_variances: Array  # (F, P)
    image_variances: Array  # (F, P), of each image coordinate; zero where those were held
    is_dated: bool = False  # whether the points have moved since

    @classmethod
    def certain(cls, state: State) -> Posterior:
        be, (frames, _, count) = backend_of(state.points), state.points.shape
        none = be.xp.broadcast_to(be.zeros(1), (frames, count))
        return cls(be.zeros((3 * count, 3 * count)), none, none)
