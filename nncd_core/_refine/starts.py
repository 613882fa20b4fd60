"""Starting estimates, and the race among them."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nncd_kernels import Array

from .. import cameras
from .._backend import backend_of
from .._linalg import left_singular, spread, with_third_row
from .._methods import Settings
from ..options import CameraOptions, ShapeOptions
from ..shapes import estimate_shapes
from .knobs import T, _T
from .prior import on_each_axis, realign
from .rounds import Refinement, floors
from .._scene import Scene
from .estimate import Estimate


def lift(tracks: Array, turns: Array, shapes: Array) -> Estimate:
    """The estimate with these tracks, and the depths of these (F or 1, 3, P) shapes."""
    points = backend_of(tracks).xp.concat([tracks, turns[:, 2:, :] @ shapes], axis=1)
    shapes = turns.mT @ points
    for _ in range(2):
        turns, shapes = realign(turns, shapes)
    return Estimate(points, turns)


def rigid_start(tracks: Array, rotations: Array) -> Estimate:
    xp = backend_of(tracks).xp
    shape = cameras.rigid_shape(rotations, tracks)
    image = rotations @ shape
    sizes = xp.sum(image * tracks, axis=(1, 2)) / xp.sum(image * image, axis=(1, 2))
    return lift(tracks, with_third_row(rotations), xp.abs(sizes)[:, None, None] * shape)


def _coarse(scene: Scene) -> tuple[Scene, Array]:
    """The scene in its leading columns, and the (P, columns) basis of those."""
    xp, (frames, _, count) = backend_of(scene.tracks).xp, scene.tracks.shape
    spectrum, basis = left_singular(xp.reshape(scene.tracks, (-1, count)).T)
    columns = min(T("cols", 24), int(xp.count_nonzero(spectrum > 1e-6 * spectrum[0])))
    basis, lens = basis[:, : max(columns, 3)], scene.lens
    if lens:
        lens = replace(lens, mixing=basis if lens.mixing is None else lens.mixing @ basis)
    return Scene(scene.tracks @ basis, scene.noise, False, lens=lens), basis


def _starts(tracks: Array, settings: Settings) -> tuple[int, list[Estimate]]:
    rng, (spectrum, basis) = np.random.default_rng(settings.seed), cameras.factorise(tracks)
    rank, rotations = settings.rank or cameras.choose_rank(spectrum, T("K", 5)), settings.rotations
    starts = []
    if rotations is None:
        options = settings.camera or CameraOptions(steps=T("steps", 1500))
        rotations = cameras.project(cameras.corrected_blocks(spectrum, basis, rank, options, rng, 256), tracks)
        leading = basis[..., : min(6, spectrum.shape[0])]
        starts.append(rigid_start(tracks, cameras.project(leading @ cameras.unit_triplet(leading, rng), tracks)))
    options = settings.shape or ShapeOptions(layers=T("layers", 100), rho_growth=T("eta", 1.05), route="subspace")
    shapes = estimate_shapes(tracks, rotations, None, options).shapes
    return rank, [lift(tracks, with_third_row(rotations), shapes), *starts]


def _run(scene: Scene, start: Estimate) -> Refinement:
    refinement = Refinement(scene, start)
    for floor in floors(1e-3, 1e-5, T("n1", 6)):
        refinement.round(floor, T("sh", .03) * bool(T("_pw", 1)), momentum=T("mom1", 0))
    return refinement


class Winner(NamedTuple):
    estimate: Estimate  # over the scene's own columns
    rank: int
    rivals: list[Array]  # the other starts' depths


def race(scene: Scene, settings: Settings) -> Winner:
    """Refine each start a little, in a few columns, and keep the likeliest."""
    xp, (coarse, basis) = backend_of(scene.tracks).xp, _coarse(scene)
    _T["_pw"] = scene.pointwise
    rank, starts = _starts(coarse.tracks, settings)
    runs = sorted((_run(replace(coarse, lens=None), start) for start in starts), key=Refinement.cost)
    best = runs[0].estimate
    if scene.lens:  # perspective tells the mirror images apart
        sides = [best] if settings.rotations is not None else [best, best.mirrored()]
        best = min((_run(coarse, side) for side in sides), key=Refinement.cost).estimate
    rest = cameras.rigid_shape(best.turns[:, :2, :], scene.tracks)
    rest = rest - rest @ basis @ basis.T
    depths = best.depths @ basis.T + best.turns[:, 2, :] @ rest
    points = xp.concat([scene.tracks, depths[:, None, :]], axis=1)
    lifted = on_each_axis(basis)
    estimate = Estimate(points, best.turns, lifted @ best.spread @ lifted.T)
    return Winner(estimate, rank, [run.estimate.depths @ basis.T for run in runs[1:]])
