"""Learning an anatomy from the frames of many clips at once.

The clips are first solved as one sequence. Each is then solved afresh by a model of the others,
which undoes what it had only talked itself into. Then the model and all the frames take turns.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from .._backend import backend_of
from .._linalg import centred
from .._prepare.cleaning import Cleaned
from .._prepare.expansion import check_depth
from .._prepare.frames import Reading
from .._progress import Report, Stages
from .._refine.coarse import orthographic
from .._refine.procrustes import aligned_afresh
from .._refine.race import race
from .._refine.refinement import Refinement
from .._refine.schedule import LAST, refine
from .._refine.state import Posterior, State
from .._refine.terms.pairs import Pairs
from .._scene import Edges, Scene, Settings
from .._verdict.evidence import disagreement
from ..cameras import factorise
from ..options import RefineOptions
from . import tuning
from .aligning import same_handed
from .anatomy import Anatomy, Rig, fit_mixture
from .lifting import (
    Lifter,
    after_round,
    is_mirrored,
    lift,
    model_of,
    observations_of,
    surprises,
    with_lens,
    with_model,
    with_rig,
    with_skeleton,
    with_time,
)
from .search import view_grid
from .skeleton import Skeleton, clip_means, find_skeleton

_FOLDS = 3  # into which the clips are split, for each to be solved by a model of the others
_BRIEFLY = RefineOptions(rounds=6)
_AS_ONE = RefineOptions(rounds=20, temporal=False)  # set rounds skip the rehearsal for a lens
_RENEWAL = 4  # rounds between measurements of the skeleton. The mixture and time join after one.
_TESTED_POSES = 600  # of the true poses, which are filmed to see how well the rest predict them
_POSE_NOISE = 0.01  # as a share of the radius: what a model of poses alone expects of tracks
_ROUNDING = 1e-7


class Examples(NamedTuple):
    """Solved frames on the host."""

    state: State
    clips: np.ndarray  # (F,): each frame's clip
    uncertainty: np.ndarray  # (3P, 3P): of a frame's shape, on average

    def in_frames(self, frames: np.ndarray) -> Examples:
        return Examples(self.state.in_frames(frames), self.clips[frames], self.uncertainty)


def _joined(seen: Examples, poses: Examples) -> Examples:
    """The poses follow, in the same axes and at the same size."""
    size = np.mean(seen.state.sizes) / np.mean(poses.state.sizes)
    own = aligned_afresh(size * poses.state.points, poses.state.camera, seen.state.mean)
    points, rotations, sizes = (
        np.concat([getattr(part.aligned(seen.state.mean), name) for part in (seen.state, own)])
        for name in ("points", "rotations", "sizes")
    )
    state = State(points, rotations, sizes, orthographic(points[:, :2]).camera)
    clips = np.r_[seen.clips, poses.clips + seen.clips.max() + 1]
    return Examples(state, clips, seen.uncertainty * len(seen.clips) / len(clips))


@dataclass(frozen=True)
class Teacher:
    """What is given besides the clips' frames."""

    poses: Examples | None
    edges: Edges
    handed: bool

    def anatomy(
        self,
        seen: Examples | None,
        noise: float,
        isotropy: float | None = None,
        components: int | None = None,
        skeleton: Skeleton | None = None,
    ) -> Anatomy:
        """A `skeleton` that is given is kept, which saves measuring it."""
        examples = _joined(seen, self.poses) if seen and self.poses else seen or self.poses
        assert examples is not None
        (state, clips, uncertainty), up, verticals = examples, None, None
        rig = seen and Rig.of(seen.state.camera.facing.mT @ seen.state.rotations)
        if seen and rig:  # a recording of poses has a vertical of its own
            up = rig.up
            verticals = np.stack([clip_means(axis, clips) for axis in (state.rotations @ up).T], 1)
            verticals /= np.linalg.norm(verticals, axis=1, keepdims=True)
            verticals[: len(seen.clips)] = seen.state.camera.facing @ rig.vertical
        isotropy = isotropy or (tuning.ISOTROPY if seen else tuning.POSE_ISOTROPY)
        mixture = fit_mixture(state, uncertainty, isotropy, up, verticals, components)
        skeleton = skeleton or find_skeleton(state, clips, self.edges)
        # A true pose is as good as seen from every side.
        ahead = state.rotations[: len(seen.clips) if seen else 0, 2]
        views = (ahead.T @ ahead + (len(clips) - len(ahead)) / 3 * np.eye(3)) / len(clips)
        return Anatomy(mixture, skeleton, rig or None, views, noise, self.handed)


def _in_frames(scene: Scene, frames: np.ndarray) -> Scene:
    be = backend_of(scene.tracks)
    chosen = be.asarray(frames)
    tracks, weights = (be.xp.take(a, chosen, axis=0) for a in (scene.tracks, scene.confidence))
    return Scene(tracks, scene.noise, scene.camera.in_frames(chosen), weights=weights)


def _examples(run: Refinement, clips: np.ndarray) -> Examples:
    return Examples(run.be.fetch(run.state), clips, run.be.host(run.posterior.covariance))


def _as_one_sequence(scene: Scene, clips: np.ndarray, seed: int, report: Report) -> Examples:
    be, tracks = backend_of(scene.tracks), scene.tracks
    if scene.weights is not None:
        tracks = Cleaned.of(Reading(tracks, scene.weights), True, False, seed).values
    images = scene.camera.face(tracks)
    plain = replace(orthographic(centred(images)), noise=scene.noise)
    check_depth(factorise(plain.tracks)[0], _ROUNDING, scene.weights is not None)
    run = refine(be.on_host(race, plain, Settings(seed=seed))[0], _AS_ONE, report)[0]
    state = be.on_host(same_handed, run.state, clips)
    uncertainty = be.host(run.posterior.covariance)
    if scene.camera.calibration:
        posterior = Posterior.certain(state)._replace(covariance=run.posterior.covariance)
        again = Refinement.start(plain, state, posterior, LAST).stepped().refitted(LAST)
        if is_mirrored(again):
            signs = np.repeat([1, 1, -1], tracks.shape[2])
            state, uncertainty = state.mirrored(), uncertainty * np.outer(signs, signs)
    camera = with_lens(scene).camera
    state = replace(state, points=camera.lift(images, state.points[:, 2:, :]), camera=camera)
    return Examples(be.fetch(state), clips, uncertainty)


def _folds(clips: np.ndarray, seed: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """Frames to hold out, with the rest: whole clips or, of very few clips, stretches."""
    if clips[-1] + 1 >= _FOLDS:
        folds = np.random.default_rng(seed).permutation(clips[-1] + 1)[clips] % _FOLDS
    else:
        folds = np.arange(len(clips)) * _FOLDS // len(clips)
    return [(np.flatnonzero(folds == f), np.flatnonzero(folds != f)) for f in range(_FOLDS)]


def _surprise(run: Refinement) -> float:
    return float(run.be.xp.mean(surprises(model_of(run).energy(run.state), run.seen)))


def _held_out(
    scene: Scene, seen: Examples, teacher: Teacher, seed: int, report: Report
) -> tuple[Examples, float]:
    """Each clip as a model of the others has it; and how unlike that model it is, on average."""
    novelty = 0.0
    be, points, uncertainty = backend_of(scene.tracks), np.empty_like(seen.state.points), 0
    for done, (own, others) in enumerate(_folds(seen.clips, seed), 1):
        lifter = Lifter(teacher.anatomy(seen.in_frames(others), scene.noise, components=1), be)
        run = lift(_in_frames(scene, own), lifter, seen.clips[own], _BRIEFLY).run
        points[own] = be.host(run.state.points)
        uncertainty += be.host(run.posterior.covariance) / _FOLDS
        novelty += _surprise(run) / _FOLDS
        report(done / _FOLDS)
    state = aligned_afresh(points, seen.state.camera, seen.state.mean)
    return Examples(state, seen.clips, np.asarray(uncertainty)), novelty


class Learned(NamedTuple):
    anatomy: Anatomy
    run: Refinement
    evidence: dict[str, float]


def pool(
    scene: Scene, clips: np.ndarray, links: np.ndarray, teacher: Teacher, seed: int, stages: Stages
) -> Learned:
    """`links` are (F − 1,) weights of the steps between frames: zero where a clip ends."""
    be, rounds = backend_of(scene.tracks), tuning.LEARNING_ROUNDS
    evidence: dict[str, float] = {}
    with stages("start") as report:
        if teacher.poses:
            lifter = Lifter(teacher.anatomy(None, scene.noise), be)
            run = lift(with_lens(scene), lifter, clips, _BRIEFLY).run
            seen, evidence["from_poses"] = _examples(run, clips), _surprise(run)
        else:
            seen = _as_one_sequence(scene, clips, seed, report)
    scene = with_lens(scene)
    with stages("views") as report:
        start, (held_out, novelty) = seen, _held_out(scene, seen, teacher, seed, report)
        seen = held_out
    with stages("learning") as report:
        anatomy = teacher.anatomy(seen, scene.noise, components=1)
        run = with_model(scene, be.send(seen.state), Lifter(anatomy, be))
        for done in range(rounds):
            run = with_rig(run, Lifter(anatomy, be))
            if done % _RENEWAL == 0:
                strength = tuning.LEARNING_PAIR_STRENGTHS[: done // _RENEWAL + 1][-1]
                run = (
                    _with_new_skeleton(run, anatomy, clips, teacher, strength)
                    if done
                    else with_skeleton(run, anatomy, clips, strength)
                )
            if done == _RENEWAL:
                run = with_time(run, be.asarray(links))
            last = done == rounds - 1
            run = after_round(run, 0.0 if last else tuning.MOMENTUM)
            seen, noise = _examples(run, clips), observations_of(run).noise
            isotropy = tuning.ISOTROPY if last else tuning.LEARNING_ISOTROPY
            components, kept = None if done >= _RENEWAL else 1, None if last else anatomy.skeleton
            anatomy = teacher.anatomy(seen, noise, isotropy, components, kept)
            report((done + 1) / rounds)
    changes = {
        name: disagreement(centred(before.state.points), centred(seen.state.points))
        for name, before in (("from_start", start), ("held_out", held_out))
    }
    return Learned(anatomy, run, evidence | changes | {"novelty": novelty})


def _with_new_skeleton(
    run: Refinement, anatomy: Anatomy, clips: np.ndarray, teacher: Teacher, strength: float
) -> Refinement:
    """Pairs are measured after a step without them, or they would confirm themselves."""
    free = after_round(run.without(Pairs))
    anatomy = teacher.anatomy(_examples(free, clips), anatomy.noise, components=1)
    free = with_skeleton(free, anatomy, clips, strength)
    return replace(run, state=run.state.with_zoom(free.state.camera.zoom)).with_term(
        free.terms[Pairs]
    )


def pose_noise(poses: Examples) -> float:
    return _POSE_NOISE**2 / poses.state.points.shape[2]


def held_out_poses(teacher: Teacher, seed: int) -> float:
    """The e3d of true poses that are filmed from all sides, and solved by a model of the rest."""
    poses, rng, errors = teacher.poses, np.random.default_rng(seed), []
    assert poses is not None
    for own, others in _folds(poses.clips, seed):
        own = np.sort(rng.permutation(own)[: _TESTED_POSES // _FOLDS])
        rest = replace(teacher, poses=poses.in_frames(others))
        anatomy = rest.anatomy(None, pose_noise(poses), components=1)
        truth = rng.choice(view_grid(), len(own)) @ poses.state.shapes[own]
        scene = replace(orthographic(truth[:, :2]), noise=anatomy.noise)
        run = lift(scene, Lifter(anatomy, backend_of(truth)), np.arange(len(own)), _BRIEFLY).run
        errors.append(disagreement(truth, centred(run.state.points)))
    return float(np.mean(errors))
