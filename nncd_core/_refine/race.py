"""The race among the starts, on a coarse copy of the scene: few columns and few frames."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nncd_kernels import Array

from .. import cameras
from .._backend import backend_of
from .._linalg import left_singular, with_third_row
from .._methods.published import Settings
from .._scene import Scene
from .estimate import Estimate
from .posterior import Energy, update
from .prior import on_each_axis, realign
from .rounds import Refinement, floors
from .starts import starts_for

_COLUMNS = 24
_FRAMES = 768  # a longer sequence, from twice this on, races on so many of its frames


class Outcome(NamedTuple):
    """What the verdict needs of the race."""

    rank: int
    frames: Array  # those that raced
    winner: Array  # its depths in those frames
    rival: Array  # and those of the best start of the other kind


def _coarse(scene: Scene) -> tuple[Scene, Array]:
    """The scene in its leading columns, and the (P, columns) basis of those."""
    xp, count = backend_of(scene.tracks).xp, scene.tracks.shape[2]
    spectrum, basis = left_singular(xp.reshape(scene.tracks, (-1, count)).T)
    columns = min(_COLUMNS, int(xp.count_nonzero(spectrum > 1e-6 * spectrum[0])))
    basis, lens = basis[:, : max(columns, 3)], scene.lens
    if lens:
        lens = replace(lens, mixing=basis if lens.mixing is None else lens.mixing @ basis)
    return Scene(scene.tracks @ basis, scene.noise, False, lens=lens), basis


def _in_frames(scene: Scene, settings: Settings, frames: Array) -> tuple[Scene, Settings]:
    def pick(array: Array) -> Array:
        return None if array is None else backend_of(array).xp.take(array, frames, axis=0)

    lens = scene.lens and replace(scene.lens, rays=pick(scene.lens.rays))
    return replace(scene, tracks=pick(scene.tracks), lens=lens), replace(
        settings, rotations=pick(settings.rotations)
    )


def _run(scene: Scene, sharing: float, start: Estimate) -> Refinement:
    run = Refinement(scene, start)
    for floor in floors(1e-3, 1e-5, 6):
        run.round(floor, sharing)
    return run


def _cost(run: Refinement) -> float:
    return float(run.costs[-1])


def _ranked(scene: Scene, sharing: float, starts: list[Estimate]) -> list[Refinement]:
    """The first start and the best of the rest, after a few rounds each, the likelier first."""
    runs = [_run(scene, sharing, start) for start in starts]
    # Rigid starts agree whatever the truth, so only one goes on. A zoom has to earn its place.
    return sorted([runs[0], runs[-1 if _cost(runs[-1]) < _cost(runs[1]) - 1 else 1]], key=_cost)


def _facing(estimate: Estimate, other: Estimate) -> Estimate:
    """The estimate or its mirror image, whichever is like the other."""
    agrees = bool(backend_of(other.points).xp.sum(estimate.depths * other.depths) > 0)
    return estimate if agrees else estimate.mirrored()


def _finalists(scene: Scene, settings: Settings, pointwise: bool) -> tuple[int, list[Refinement]]:
    sharing, (rank, starts) = 0.03 * pointwise, starts_for(scene.tracks, pointwise, settings)
    runs = _ranked(replace(scene, lens=None), sharing, starts)
    if scene.lens:  # perspective tells the mirror images apart; then race on corrected tracks
        side = runs[0].estimate
        if settings.rotations is None:
            side = _ranked(scene, sharing, [side, side.mirrored()])[0].estimate
        _, starts = starts_for(scene.tracks + scene.lens.shift(side.depths), pointwise, settings)
        runs = _ranked(scene, sharing, [_facing(start, side) for start in starts])
    return rank, runs


def _extended(run: Refinement, tracks: Array) -> Estimate:
    """Other frames of the same columns, solved under the prior that a run has learned."""
    be, columns, prior = run.be, tracks.shape[2], run.prior
    xp, known = be.xp, be.xp.reshape(run.scene.tracks, (-1, columns))
    # A scaled camera is close to a linear function of its frame's tracks, as in the factorisation.
    views = xp.reshape(run.estimate.turns[:, :2, :] * prior.sizes[:, None, None], (-1, 3))
    triplet = xp.linalg.solve(known.T @ known + 1e-3 * be.eye(columns), known.T @ views)
    turns = with_third_row(be.kernels.project_rows(tracks @ triplet))
    mean = xp.reshape(prior.mean, (3, -1))
    points = xp.concat([tracks, turns[:, 2:, :] @ mean], axis=1)
    for _ in range(3):
        turns, shapes = realign(turns, turns.mT @ points, mean)
        update(points, turns, Energy(prior.applied_to(shapes)))
    return Estimate(points, turns, run.estimate.spread)


def race(scene: Scene, settings: Settings) -> tuple[Estimate, Outcome]:
    """Refine each start a little, and give the likeliest over the scene's own columns."""
    be, count, (coarse, basis) = backend_of(scene.tracks), scene.tracks.shape[0], _coarse(scene)
    chosen = np.random.default_rng(settings.seed).permutation(
        count
    )  # a stride could match an orbit
    frames = be.asarray(np.sort(chosen[: _FRAMES if count >= 2 * _FRAMES else count]))
    rank, runs = _finalists(*_in_frames(coarse, settings, frames), scene.pointwise)
    best = runs[0].estimate if frames.shape[0] == count else _extended(runs[0], coarse.tracks)
    rest = cameras.rigid_shape(best.turns[:, :2, :], scene.tracks)
    depths = best.depths @ basis.T + best.turns[:, 2, :] @ (rest - rest @ basis @ basis.T)
    points, lifted = be.xp.concat([scene.tracks, depths[:, None, :]], axis=1), on_each_axis(basis)
    outcome = Outcome(
        rank, frames, be.xp.take(depths, frames, axis=0), runs[1].estimate.depths @ basis.T
    )
    return Estimate(points, best.turns, lifted @ best.spread @ lifted.T), outcome
