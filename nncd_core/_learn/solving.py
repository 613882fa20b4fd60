"""`solve(tracks, model=)`: a clip as a scene over the model's points, and its fit."""

import math
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from nncd_kernels import Array

from .._backend import backend_of, to_host
from .._errors import InputError
from .._linalg import centred
from .._methods.auto import fit_of
from .._prepare.cleaning import Cleaned
from .._prepare.frames import Frames, Sample
from .._prepare.landmarks import Landmarks
from .._prepare.source import Source
from .._progress import Stages
from .._refine.terms.pairs import Pairs
from .._scene import Edges, Fit, Scene, Settings
from .._tracks import Tracks
from .._verdict.judge import invented_share
from ..cameras import view_spread
from ..options import RefineOptions
from .clips import MOST_NOISE, Clip, radius_of, weights_of
from .hints import Hint
from .lifting import Lifted, Lifter, in_perspective, lift, model_of, observations_of, surprises
from .names import Names, places
from .reasons import model_calibration
from .skeleton import against_skeleton

if TYPE_CHECKING:
    from .model import Model

_USUAL_STRAIN = 0.5  # the verdict needs a value even where rigid pairs are turned off
_NOISIER = 4.0  # a clip too short to show its noise has at most this many times the model's


def with_frame_axis(model: Model, names: Names, tracks: Array, *by_point: Any) -> list[Any]:
    """A lone (P, 2) frame as (1, P, 2), and its (P,) mask, scores or hint as (1, P)."""
    if tuple(tracks.shape) != (len(names or model.mean_shape), 2):
        return [tracks, *by_point]
    arrays = (None if own is None else to_host(own).reshape(1, -1) for own in by_point)
    return [tracks[None, ...], *arrays]


def check_skeleton(model: Model, source: Source, names: Names) -> None:
    places(names, source.shape[1], model.names, len(model.mean_shape))


def refuse(**given: Any) -> None:
    """Refuse the arguments of `solve` that have no meaning with a model."""
    if useless := [name for name, value in given.items() if value is not None]:
        raise InputError(
            f"{useless[0]}= cannot be used with model=, which finds the cameras itself"
        )


def spreader(columns: np.ndarray, count: int, like: Array) -> Array:
    """(n, count): times this, an array over some points is one over all the model's."""
    return backend_of(like).asarray(np.eye(count)[columns])


def _evidence(lifted: Lifted, lifter: Lifter, model: Model) -> dict[str, float]:
    run, found, unadapted, _ = lifted
    state, xp, pairs = run.state, backend_of(run.state.points).xp, run.term(Pairs)
    points, count = centred(state.points), state.points.shape[2]
    norms = xp.linalg.matrix_norm(points)

    def relative(depths: Array) -> Array:
        return xp.linalg.vector_norm(depths, axis=1) / norms

    views, mean = unadapted.state.rotations[:, 2, :], model_of(run).mixture.mean
    earlier = xp.concat([views[:1, :], views[:-1, :]])
    by_frame = against_skeleton(lifter.anatomy.skeleton, state.points) | {
        "relief": relative(points[:, 2, :]),
        "posterior": relative(xp.sqrt(xp.abs(run.posterior.depth_variances))),
        "surprise": surprises(model_of(unadapted).energy(unadapted.state), unadapted.seen),
        "rarity": surprises(lifter.whole_prior.energy(unadapted.state), unadapted.seen),
        "from_search": relative(state.depths - centred(found.guess.points[:, 2, :])),
        "from_mixture": relative(state.depths - unadapted.state.depths),
        "strain": pairs.energy(state) / pairs.lengths.shape[0]
        if pairs
        else 0 * norms + _USUAL_STRAIN,
        "deformation": xp.linalg.matrix_norm(state.shapes - mean),
        "from_mean": xp.linalg.matrix_norm(state.mean - mean) + 0 * norms,
        "spin": xp.linalg.vector_norm(views - earlier, axis=1),
        "missing": 1 - xp.mean(xp.sign(run.scene.confidence), axis=1),
    }
    means = backend_of(norms).host(xp.mean(xp.stack(list(by_frame.values())), axis=1))
    return (
        dict(zip(by_frame, means.tolist(), strict=True))
        | model.own_evidence
        | {
            "side_views": float(lifter.anatomy.side_views(lifter.be.host(state.rotations)).mean()),
            "length": float(points.shape[0]),
            "ambiguity": float(found.ambiguity.mean()),
            "noise": math.sqrt(observations_of(run).noise * count),
            "turn": view_spread(state.rotations[:, :2, :]),
        }
    )


def prepare(
    model: Model, source: Source, file: Tracks, intrinsics: np.ndarray | None
) -> tuple[Frames, Sample, Landmarks]:
    """Every point of the clip is a landmark. The scene has the model's points, in its order."""
    be, own, count = source.be, source.shape[1], model.mean_shape.shape[0]
    columns = _columns(model, file.names)
    frames, reading = clip = Clip.of(source, intrinsics, file.image_size)
    spread, scale = spreader(columns, count, reading.values), radius_of(reading) * math.sqrt(count)
    noise = clip.noise() / scale**2
    noise = min(
        _NOISIER * model.anatomy.noise if math.isinf(noise) else noise, MOST_NOISE**2 / count
    )
    origins, indices = be.xp.zeros_like(frames.origins), be.arange(own)
    camera = replace(frames.camera(origins, scale), settled=True)
    scene = Scene(
        reading.values @ spread / scale, noise, camera, weights=weights_of(reading) @ spread
    )
    cleaned = Cleaned(reading, reading.values, True)
    kept = Landmarks(scene, scale, origins, noise * scale**2, indices, cleaned, indices)
    return frames, Sample(reading, indices, True), kept


def _columns(model: Model, names: Names) -> np.ndarray:
    count = len(model.mean_shape)
    return places(names, len(names or range(count)), model.names, count)


def edges_of(model: Model, names: Names) -> Edges:
    """The model's skeleton, among a clip's points."""
    own = {column: index for index, column in enumerate(_columns(model, names).tolist())}
    return tuple((own[i], own[j]) for i, j in model.edges if i in own and j in own)


def fit_clip(
    model: Model,
    scene: Scene,
    names: Names,
    hint: Hint | None,
    settings: Settings,
    stages: Stages,
) -> Fit:
    """The fit of a prepared scene, at the clip's own points."""
    be, options, columns = (
        backend_of(scene.tracks),
        settings.refine or RefineOptions(),
        _columns(model, names),
    )
    xp, (frames, _, count) = be.xp, scene.tracks.shape
    if hint:
        spread = spreader(columns, count, scene.tracks)
        hint = Hint(hint.values @ spread, xp.astype(hint.known, xp.float64) @ spread > 0)
    with stages("refinement") as report:
        scene, lifter = in_perspective(scene, model.lifter(be))
        lifted = lift(scene, lifter, np.zeros(frames, int), options, hint, report)
    rank, objective = len(model.anatomy.mixture.weights), xp.stack(lifted.objective)
    evidence, judged_by = _evidence(lifted, lifter, model), model_calibration("clip")
    evidence["invented"] = invented_share(be.host(scene.confidence)[:, columns] > 0)
    fit = fit_of(lifted.run, rank, objective, judged_by, evidence, options.hold_back)
    arrays = {
        name: xp.take(getattr(fit, name), be.asarray(columns), axis=-1)
        for name in ("points", "depth_variances", "outliers")
    }
    return fit._replace(posed=True, examined=True, **arrays)
