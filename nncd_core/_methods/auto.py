"""The default method, from a scene to a fit."""

import math
from collections.abc import Mapping

import numpy as np

from nncd_kernels import Array

from .._backend import backend_of
from .._linalg import evenly, unit_frames
from .._progress import Stages
from .._refine.focal import keeping_its_hand
from .._refine.procrustes import aligned_afresh
from .._refine.race import Outcome, race
from .._refine.refinement import Refinement
from .._refine.schedule import refine
from .._refine.state import Posterior, State
from .._refine.terms.observations import Observations
from .._refine.terms.pairs import Pairs
from .._refine.terms.shape import without
from .._refine.terms.time import typical_change
from .._scene import Fit, Scene, Settings
from .._verdict.judge import Calibration, calibration
from .._verdict.reasons import by_motion
from ..options import RefineOptions

_POSTERIOR_SHARE = 0.8  # of a depth's doubt; the rest goes with how far its point has moved
_MOSTLY_LENT = 0.05  # the `own_share` of some 200 points, from which noise hardly counts
_COMPARED = 96  # frames, with the usual shape
# No pose lies so far from that, or so many times as far as most do. Points in another order do.
_UNLIKE, _UNUSUAL = 0.65, 2.5
_TINY = 1e-16


def _usual_variances(run: Refinement) -> Array:
    """(F, P): the depths' variances under the average posterior, with the alignment held."""
    xp, state, count = run.be.xp, run.state, run.state.points.shape[2]
    covariance = xp.reshape(without(state.free, run.posterior.covariance), (3, count, 3, count))
    blocks, views = xp.linalg.diagonal(xp.permute_dims(covariance, (0, 2, 1, 3))), state.rotations
    outer = views[:, 2, :, None] * views[:, 2, None, :] * state.sizes[:, None, None] ** 2
    return xp.reshape(outer, (-1, 9)) @ xp.reshape(blocks, (9, count))


def _doubt_by_point(run: Refinement) -> Array:
    """(F, P) depth variances, up to one factor."""
    xp, state = backend_of(run.state.points).xp, run.state
    posterior = run.posterior.depth_variances
    if state.camera.inverse_focal:  # a frame's own are then mostly those of its distance
        posterior = _usual_variances(run) + run.posterior.image_variances
    posterior = xp.maximum(posterior, _TINY)
    motion = sum((state.shapes[:, a, :] - state.mean[a, :]) ** 2 for a in range(3)) + _TINY
    return posterior * (_POSTERIOR_SHARE / xp.sum(posterior)) + motion * (
        (1 - _POSTERIOR_SHARE) / xp.sum(motion)
    )


def _distance(depths: Array, other: Array) -> float:
    """The mean distance between two estimates' (n, P) depths, mirror aside."""
    xp = backend_of(depths).xp
    squares = (
        xp.vecdot(depths, depths) + xp.vecdot(other, other) - 2 * xp.abs(xp.vecdot(depths, other))
    )
    return float(xp.mean(xp.sqrt(xp.abs(squares))))


def _misfit_share(state: State) -> float:
    """That of the frames whose shape is nothing like the usual one."""
    shapes = unit_frames(state.shapes[evenly(len(state.sizes), _COMPARED)])
    usual = unit_frames(np.median(shapes, axis=0, keepdims=True))
    distances = np.linalg.matrix_norm(shapes - usual)
    return float(np.mean(distances > max(_UNLIKE, _UNUSUAL * np.median(distances))))


def _evidence(run: Refinement, outcome: Outcome) -> dict[str, float]:
    raced = run.be.xp.take(run.state.depths, outcome.frames, axis=0)
    pairs, (outset, halfway) = run.term(Pairs), run.waypoints
    return {
        "own_share": run.scene.own_share,
        "pace": math.sqrt(typical_change(run.state)),
        "from_outset": _distance(run.state.depths, outset),
        "from_halfway": _distance(run.state.depths, halfway),
        "perspective": abs(run.state.camera.inverse_focal) / math.sqrt(raced.shape[1]),
        "bones": (pairs.bones if pairs else 0) / raced.shape[1],
        "from_rival": _distance(raced, outcome.rival),
        "misfit_frames": _misfit_share(run.state),
        "from_start": _distance(raced, outcome.winner),
    }


def kind_of(evidence: Mapping[str, float]) -> str:
    """The calibration's name. Exact bones and many points each change what the rest means."""
    if evidence["bones"]:
        return "bones"
    return "dense" if evidence["own_share"] < _MOSTLY_LENT else "auto"


def fit_of(
    run: Refinement,
    rank: int,
    objective: Array,
    judged_by: Calibration,
    evidence: Mapping[str, float],
    hold_back: bool,
) -> Fit:
    """A finished run, as the real camera has it."""
    be = backend_of(run.state.points)
    state = run.state.mirrored() if run.state.camera.inverse_focal < 0 else run.state
    pairs, observations, camera = run.term(Pairs), run.term(Observations), state.camera
    points, distances = camera.unface(state.points)
    return Fit(
        points=points,
        rotations=(camera.facing.mT @ state.rotations)[:, :2, :],
        rank=rank,
        objective=objective,
        calibration=judged_by,
        evidence=evidence,
        hold_back=hold_back,
        faced=(state.points, state.rotations[:, :2, :]),
        depth_variances=_doubt_by_point(run),
        outliers=observations.outliers if observations else None,
        inverse_focal=camera.inverse_focal,
        distances=distances,
        bones=tuple(map(tuple, be.host(pairs.edges)[: pairs.bones].tolist())) if pairs else (),
    )


def _started(scene: Scene, settings: Settings) -> tuple[Refinement, Outcome]:
    """The race is run even for the caller's start, since the verdict needs other opinions."""
    run, outcome = race(scene, settings)
    if settings.start is not None:
        points = run.state.with_depths(settings.start[:, None, :]).points
        state = aligned_afresh(points, scene.camera)
        run = Refinement.start(scene, state, Posterior.certain(state), run.annealing)
    is_handed = settings.start is not None or settings.rotations is not None
    return keeping_its_hand(run) if is_handed else run, outcome


def auto(scene: Scene, settings: Settings, stages: Stages) -> Fit:
    """Race the starts, refine the winner, and judge the result."""
    be, options = backend_of(scene.tracks), settings.refine or RefineOptions()
    with stages("starts"):
        *started, outcome = be.on_host(_started, scene, settings)
    with stages("refinement") as report:
        refined = refine(started.pop(), options, report)  # so that the start's memory is let go
        (run, objective), outcome = be.fetch((refined, outcome))
    evidence = _evidence(run, outcome)
    judged_by = calibration(kind_of(evidence), by_motion)
    fit = fit_of(run, outcome.rank, objective, judged_by, evidence, options.hold_back)
    return fit if settings.start is None else fit.unmirrored()
