"""Coarse copies of a scene, whose few columns are mixtures of its points; and the way back."""

import math
from dataclasses import replace

from nncd_kernels import Array

from .. import cameras
from .._backend import backend_of
from .._camera import Camera
from .._linalg import centred, left_singular
from .._scene import Scene
from .state import Posterior, State
from .terms.shape import on_each_axis

_ROUNDING = 1e-6  # singular values below this share of the largest are rounding error


def as_points(columns: Array) -> Array:
    """(..., n) mixtures of points as n + 1 centred pseudo-points, with the same inner products.

    The map is the reflection that takes one more axis to the direction of a translation.
    """
    xp, count = backend_of(columns).xp, columns.shape[-1] + 1
    total, root = xp.sum(columns, axis=-1, keepdims=True), math.sqrt(count)
    return xp.concat([columns - total / (count - root), total / root], axis=-1)


def coarsened(tracks: Array, modes: int) -> tuple[Array, Array]:
    """The leading modes of centred tracks as pseudo-points, and the (P, n) map to those."""
    xp = backend_of(tracks).xp
    spectrum, axes = left_singular(xp.reshape(tracks, (-1, tracks.shape[2])).T)
    rank = int(xp.count_nonzero(spectrum > _ROUNDING * spectrum[0]))
    basis = as_points(axes[:, : max(3, min(modes, rank))])
    return tracks @ basis, basis


def orthographic(tracks: Array) -> Scene:
    """The scene of complete, centred tracks that are taken as they are."""
    be, frames = backend_of(tracks), tracks.shape[0]
    return Scene(tracks, 0.0, Camera(be.zeros((frames, 2, 1)), be.zeros(frames) + 1, settled=True))


def reduced(
    state: State, posterior: Posterior, basis: Array, camera: Camera
) -> tuple[State, Posterior]:
    """The two at the pseudo-points that a basis gives, before this camera."""
    own, lifted = replace(state, points=state.points @ basis, camera=camera), on_each_axis(basis)
    return own, Posterior.certain(own)._replace(covariance=lifted.T @ posterior.covariance @ lifted)


def restored(state: State, basis: Array, images: Array, camera: Camera) -> State:
    """A coarse state at the points with these images. What the basis leaves of them is rigid."""
    rest = centred(images) - images @ basis @ basis.T
    rest = cameras.rigid_shape(state.rotations[:, :2, :], rest)
    depths = state.depths @ basis.T + state.rotations[:, 2, :] @ rest
    return State(camera.lift(images, depths[:, None, :]), state.rotations, state.sizes, camera)


def restored_posterior(posterior: Posterior, basis: Array, state: State) -> Posterior:
    """A coarse one, for the `restored` state."""
    lifted = on_each_axis(basis)
    return Posterior.certain(state)._replace(covariance=lifted @ posterior.covariance @ lifted.T)
