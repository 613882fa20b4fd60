"""Starting estimates, and the race among them."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nncd_kernels import Array

from .. import cameras
from .._backend import backend_of
from .._linalg import left_singular, with_third_row
from .._methods import Settings
from .._scene import Scene
from ..options import CameraOptions, ShapeOptions
from ..shapes import estimate_shapes
from .estimate import Estimate
from .prior import on_each_axis, realign
from .rounds import Refinement, floors

_COLUMNS = 24
_MOST_RANK = 6
_CAMERA_FRAMES = 256
_CAMERAS = CameraOptions(steps=800)
_SHAPES = ShapeOptions(layers=110, route="subspace")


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


def _coarse(scene: Scene) -> tuple[Scene, Array]:
    """The scene in its leading columns, and the (P, columns) basis of those."""
    xp, count = backend_of(scene.tracks).xp, scene.tracks.shape[2]
    spectrum, basis = left_singular(xp.reshape(scene.tracks, (-1, count)).T)
    columns = min(_COLUMNS, int(xp.count_nonzero(spectrum > 1e-6 * spectrum[0])))
    basis, lens = basis[:, : max(columns, 3)], scene.lens
    if lens:
        lens = replace(lens, mixing=basis if lens.mixing is None else lens.mixing @ basis)
    return Scene(scene.tracks @ basis, scene.noise, False, lens=lens), basis


def _starts(tracks: Array, pointwise: bool, settings: Settings) -> tuple[int, list[Estimate]]:
    """K; the paper's two stages; and rigid shapes under cameras of unit length."""
    rng, (spectrum, basis) = np.random.default_rng(settings.seed), cameras.factorise(tracks)
    # Compressed columns already stop at the noise, so all of them can be used.
    modes = min(_MOST_RANK, spectrum.shape[0] // 3)
    rank = settings.rank or (cameras.choose_rank(spectrum, _MOST_RANK) if pointwise else modes)
    rotations = settings.rotations
    given = rotations is not None
    if not given:
        options = settings.camera or _CAMERAS
        blocks = cameras.corrected_blocks(spectrum, basis, rank, options, rng, _CAMERA_FRAMES)
        rotations = cameras.project(blocks, tracks)
    sizes = _sizes(tracks, rotations)
    shapes = (
        estimate_shapes(tracks / sizes, rotations, None, settings.shape or _SHAPES).shapes * sizes
    )
    starts, leading = (
        [lift(tracks, with_third_row(rotations), shapes)],
        basis[..., : min(6, basis.shape[2])],
    )
    if given:
        return rank, [*starts, rigid_start(tracks, rotations)]
    # Where the apparent size varies, the cause may be the pose or a zoom.
    for motion in [leading, leading / sizes][: 1 + (float(backend_of(sizes).xp.std(sizes)) > 0.03)]:
        starts.append(
            rigid_start(tracks, cameras.project(motion @ cameras.unit_triplet(motion, rng), tracks))
        )
    return rank, starts


class Winner(NamedTuple):
    estimate: Estimate  # over the scene's own columns
    rank: int
    rival: Array  # the other start's depths


def _run(scene: Scene, sharing: float, start: Estimate) -> Refinement:
    run = Refinement(scene, start)
    for floor in floors(1e-3, 1e-5, 6):
        run.round(floor, sharing)
    return run


def _cost(run: Refinement) -> float:
    return float(run.costs[-1])


def _facing(estimate: Estimate, other: Estimate) -> Estimate:
    """The estimate or its mirror image, whichever is like the other."""
    agrees = bool(backend_of(other.points).xp.sum(estimate.depths * other.depths) > 0)
    return estimate if agrees else estimate.mirrored()


def race(scene: Scene, settings: Settings) -> Winner:
    """Refine each start a little, in a few columns, and keep the likeliest."""
    xp, (coarse, basis) = backend_of(scene.tracks).xp, _coarse(scene)

    def ranked(
        scene: Scene, starts: list[Estimate], sharing: float = 0.03 * scene.pointwise
    ) -> list[Estimate]:
        runs = [_run(scene, sharing, start) for start in starts]
        # Rigid starts agree whatever the truth, so only one goes on. A zoom has to earn its place.
        finalists = runs[0], runs[-1 if _cost(runs[-1]) < _cost(runs[1]) - 1 else 1]
        return [run.estimate for run in sorted(finalists, key=_cost)]

    rank, starts = _starts(coarse.tracks, scene.pointwise, settings)
    best, rival = ranked(replace(coarse, lens=None), starts)
    if coarse.lens:  # perspective tells the mirror images apart; then race on corrected tracks
        side = (
            best if settings.rotations is not None else ranked(coarse, [best, best.mirrored()])[0]
        )
        starts = _starts(coarse.tracks + coarse.lens.shift(side.depths), scene.pointwise, settings)[
            1
        ]
        best, rival = ranked(coarse, [_facing(start, side) for start in starts])
    rest = cameras.rigid_shape(best.turns[:, :2, :], scene.tracks)
    rest = rest - rest @ basis @ basis.T
    depths = best.depths @ basis.T + best.turns[:, 2, :] @ rest
    points = xp.concat([scene.tracks, depths[:, None, :]], axis=1)
    lifted = on_each_axis(basis)
    estimate = Estimate(points, best.turns, lifted @ best.spread @ lifted.T)
    return Winner(estimate, rank, rival.depths @ basis.T)
