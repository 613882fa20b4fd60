"""Starting estimates, for complete, centred (F, 2, P) tracks."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from nncd_kernels import Array

from .. import cameras
from .._backend import backend_of
from .._linalg import with_third_row
from .._scene import Settings
from ..options import CameraOptions, ShapeOptions
from ..shapes import estimate_shapes

# A start needs less than the paper's answer does, and gains nothing from more of any of these.
_MOST_RANK, _CAMERA_FRAMES, _STEPS, _LAYERS = 6, 256, 800, 72
_STRIDE = 1.52  # so ρ grows as far in those layers as it otherwise does in 110
_RIGID_MISS = 0.05  # of the tracks: what one shape leaves of a talking face
_LEAST_SIZE = 0.05  # keeps a frame that the rigid shape does not fit from being divided by zero
_LEAST_ZOOM = 0.03  # a smaller spread of apparent sizes is not worth a start of its own


class Start(NamedTuple):
    rotations: Array  # (F, 3, 3)
    depths: Array  # (F, 1, P)


def _sizes(tracks: Array, rotations: Array) -> Array:
    """(F, 1, 1): how large the rigid shape appears in each frame."""
    xp, image = backend_of(tracks).xp, rotations @ cameras.rigid_shape(rotations, tracks)
    sizes = xp.sum(image * tracks, axis=(1, 2)) / xp.sum(image * image, axis=(1, 2))
    return xp.maximum(sizes, _LEAST_SIZE)[:, None, None]


def _rigid(tracks: Array, rotations: Array) -> Start:
    sizes, full = _sizes(tracks, rotations), with_third_row(rotations)
    return Start(full, sizes * (full[:, 2:, :] @ cameras.rigid_shape(rotations, tracks / sizes)))


def _leading(basis: Array) -> Array:
    return basis[..., : min(cameras.UNIT_MODES, basis.shape[2])]


def _under_triplet(tracks: Array, basis: Array, triplet: Array) -> Start:
    return _rigid(tracks, cameras.project(_leading(basis) @ triplet, tracks))


def rigid_start(tracks: Array, basis: Array, rng: np.random.Generator) -> Start:
    """One shape, under the cameras of unit length that lie in the tracks' (F, 2, n) basis."""
    return _under_triplet(tracks, basis, cameras.unit_triplet(_leading(basis), rng))


def _paper_start(tracks: Array, rotations: Array, options: ShapeOptions, is_dense: bool) -> Start:
    """The paper's shape stage. By default, dense tracks that one shape fits just get that one."""
    xp, sizes, full = backend_of(tracks).xp, _sizes(tracks, rotations), with_third_row(rotations)
    tracks, norm = tracks / sizes, xp.linalg.vector_norm
    shapes = cameras.rigid_shape(rotations, tracks)
    is_rigid = is_dense and norm(tracks - rotations @ shapes) < _RIGID_MISS * norm(tracks)
    if not is_rigid or options != ShapeOptions():
        stage = options.completed(route="subspace")
        if stage.layers is None:
            stage = replace(stage, layers=_LAYERS, rho_growth=stage.rho_growth**_STRIDE)
        shapes = estimate_shapes(tracks, rotations, None, stage).shapes
    return Start(full, sizes * (full[:, 2:, :] @ shapes))


def starts_for(
    tracks: Array, settings: Settings, is_dense: bool
) -> tuple[int, list[Callable[[], Start]]]:
    """K, and the makers of the starts, which may run at the same time.

    They are the paper's two stages; a rigid shape; and that under zoom, if the size varies.
    """
    xp, rng = backend_of(tracks).xp, np.random.default_rng(settings.seed)
    spectrum, basis = cameras.factorise(tracks)
    rank, rotations = settings.rank or cameras.choose_rank(spectrum, _MOST_RANK), settings.rotations
    if rotations is None:
        unit = cameras.unit_triplet(_leading(basis), rng)
        options = (settings.camera or CameraOptions()).completed(steps=_STEPS)
        blocks = cameras.corrected_blocks(
            spectrum, basis, rank, options, rng, _CAMERA_FRAMES, unit=unit
        )
        rotations = cameras.project(blocks, tracks)
    paper = partial(_paper_start, tracks, rotations, settings.shape or ShapeOptions(), is_dense)
    if settings.rotations is not None:
        return rank, [paper, partial(_rigid, tracks, rotations)]
    starts: list[Callable[[], Start]] = [paper, partial(_under_triplet, tracks, basis, unit)]
    sizes = _sizes(tracks, rotations)
    if float(xp.std(sizes)) > _LEAST_ZOOM:
        starts.append(partial(rigid_start, tracks, basis / sizes, rng))
    return rank, starts
