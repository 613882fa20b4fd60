"""Starting estimates."""

import numpy as np

from nncd_kernels import Array

from .. import cameras
from .._backend import backend_of
from .._linalg import with_third_row
from .._methods.published import Settings
from ..options import CameraOptions, ShapeOptions
from ..shapes import estimate_shapes
from .estimate import Estimate
from .prior import realign

_MOST_RANK = 6
_CAMERA_FRAMES = 256


def lift(tracks: Array, turns: Array, shapes: Array) -> Estimate:
    """The estimate with these tracks, and the depths of these (F or 1, 3, P) shapes."""
    points = backend_of(tracks).xp.concat([tracks, turns[:, 2:, :] @ shapes], axis=1)
    shapes = turns.mT @ points
    for _ in range(2):
        turns, shapes = realign(turns, shapes)
    return Estimate(points, turns)


def _sizes(tracks: Array, rotations: Array) -> Array:
    """(F, 1, 1): how large the rigid shape appears in each frame."""
    xp, image = backend_of(tracks).xp, rotations @ cameras.rigid_shape(rotations, tracks)
    sizes = xp.sum(image * tracks, axis=(1, 2)) / xp.sum(image * image, axis=(1, 2))
    return xp.maximum(sizes, 0.05)[:, None, None]


def rigid_start(tracks: Array, rotations: Array) -> Estimate:
    sizes = _sizes(tracks, rotations)
    return lift(
        tracks, with_third_row(rotations), sizes * cameras.rigid_shape(rotations, tracks / sizes)
    )


def starts_for(tracks: Array, pointwise: bool, settings: Settings) -> tuple[int, list[Estimate]]:
    """K; the paper's two stages; and rigid shapes under cameras of unit length."""
    rng, (spectrum, basis) = np.random.default_rng(settings.seed), cameras.factorise(tracks)
    # Compressed columns already stop at the noise, so all of them can be used.
    modes = min(_MOST_RANK, spectrum.shape[0] // 3)
    rank = settings.rank or (cameras.choose_rank(spectrum, _MOST_RANK) if pointwise else modes)
    rotations = settings.rotations
    given = rotations is not None
    if not given:
        options = (settings.camera or CameraOptions()).completed(steps=800)
        blocks = cameras.corrected_blocks(spectrum, basis, rank, options, rng, _CAMERA_FRAMES)
        rotations = cameras.project(blocks, tracks)
    sizes = _sizes(tracks, rotations)
    shapes = (
        estimate_shapes(
            tracks / sizes,
            rotations,
            None,
            (settings.shape or ShapeOptions()).completed(layers=110, route="subspace"),
        ).shapes
        * sizes
    )
    starts = [lift(tracks, with_third_row(rotations), shapes)]
    leading = basis[..., : min(6, basis.shape[2])]
    if given:
        return rank, [*starts, rigid_start(tracks, rotations)]
    # Where the apparent size varies, the cause may be the pose or a zoom.
    for motion in [leading, leading / sizes][: 1 + (float(backend_of(sizes).xp.std(sizes)) > 0.03)]:
        starts.append(
            rigid_start(tracks, cameras.project(motion @ cameras.unit_triplet(motion, rng), tracks))
        )
    return rank, starts
