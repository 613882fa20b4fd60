"""`learn`: the pipeline from clips and poses to a model."""

import math
import os
from collections.abc import Iterable, Iterator, Sized
from contextlib import closing
from functools import partial
from typing import Any, Literal

import numpy as np

from .. import _checks as checks
from .._backend import NUMPY, backend_of, choose_backend
from .._errors import DegenerateInputError, InputError
from .._many import run_each
from .._prepare.frames import Lens
from .._prepare.input import camera_matrix
from .._progress import Callback, Report, Stages, reporter
from .._scene import Edges
from .._tracks import Tracks
from .._verdict.evidence import examine
from .._verdict.judge import calibration, judge
from . import reasons, tuning
from .aligning import by_shape
from .excerpts import Excerpt, Pooled, all_names, excerpt, pooled_scene, sample
from .lifting import observations_of
from .model import Model
from .names import Names, listed
from .pooling import Examples, Learned, Teacher, held_out_poses, pool, pose_noise
from .poses import completed, pose_excerpt
from .repeats import without_repeats

LEAST_FRAMES = 12  # in all: each third is checked against the rest
_LEAST_SIGHTINGS = 3  # of each point
_MOST_NOTES = 20


def _as_many(name: str, items: Any) -> Iterable[Any]:
    """One array, file or `Tracks` stands for a list of it."""
    if items is None:
        return ()
    if isinstance(items, Tracks | str | os.PathLike | dict) or getattr(items, "ndim", 4) < 4:
        return [items]
    if hasattr(items, "ndim"):
        return [items[index, ...] for index in range(items.shape[0])]
    if not isinstance(items, Iterable):
        raise InputError(f"{name} must be a list, not {items!r}")
    return items


def _excerpts(
    clips: Iterable[Any],
    job: Any,
    executor: Any,
    workers: int | None,
    notes: list[str],
    report: Report,
) -> Iterator[Excerpt]:
    total = len(clips) if isinstance(clips, Sized) else math.inf
    if executor is None and workers is None:
        outcomes = ((index, job((index, clip))) for index, clip in enumerate(clips))
    else:
        outcomes = run_each(job, enumerate(clips), executor, workers)
    with closing(outcomes):
        for done, (_, outcome) in enumerate(outcomes, 1):
            if isinstance(outcome, BaseException):
                raise outcome
            report(done / total)
            if isinstance(outcome, Excerpt):
                yield outcome
            else:
                notes[:] = sorted([*notes, outcome])[:_MOST_NOTES]


def _check_enough_data(name: str, pooled: Pooled, names: Names, every_point: bool) -> None:
    if len(pooled.clips) < LEAST_FRAMES:
        raise DegenerateInputError(
            f"the {name} hold {len(pooled.clips)} different frames with data, and a model needs "
            f"at least {LEAST_FRAMES}"
        )
    rare = np.flatnonzero(np.count_nonzero(pooled.weights, axis=0) < _LEAST_SIGHTINGS).tolist()
    if rare and every_point:
        which = listed([names[i] for i in rare] if names else rare)
        raise InputError(
            f"the {name} hardly ever show point {which}, "
            "so nothing can be learned of it; leave it out"
        )


def _links(excerpts: list[Excerpt]) -> np.ndarray:
    """(F − 1,): a step over more frames than is usual counts for less, and none joins two clips."""
    gaps = np.concat([np.r_[np.diff(own.numbers), np.inf] for own in excerpts])[:-1]
    return (
        np.minimum(np.median(gaps[np.isfinite(gaps)]) / gaps, 1)
        if np.isfinite(gaps).any()
        else 1 / gaps
    )


def _unseen_headings(learned: Learned) -> float:
    """The widest range of turns about the vertical, in degrees, in which no frame lies."""
    rig, rotations = learned.anatomy.rig, learned.run.state.rotations
    if rig is None:
        return 0.0
    x, y = np.linalg.svd(rig.up[None])[2][1:] @ backend_of(rotations).host(rotations[:, 0, :]).T
    headings = np.sort(np.degrees(np.arctan2(y, x)))
    return float(np.diff(headings, append=headings[0] + 360).max())


def _clip_evidence(learned: Learned, excerpts: list[Excerpt], seed: int) -> dict[str, float]:
    run, xp = learned.run, backend_of(learned.run.state.points).xp
    state, variances = run.state, xp.abs(run.posterior.depth_variances)
    evidence = examine(state.points, state.rotations[:, :2, :], again=True, seed=seed)
    side_views = learned.anatomy.side_views(backend_of(state.points).host(state.rotations))
    return (
        evidence
        | learned.evidence
        | {
            "clips": float(len(excerpts)),
            "model_side_views": float(side_views.mean()),
            "posterior": float(xp.mean(xp.sqrt(xp.sum(variances, axis=1)) / state.sizes)),
            "unseen_headings": _unseen_headings(learned),
            "noise": math.sqrt(observations_of(run).noise * state.points.shape[2]),
            "missing": 1 - float(xp.mean(xp.sign(run.scene.confidence))),
        }
    )


def learn(
    clips: Any = None,
    poses: Any = None,
    intrinsics: Any = None,
    backend: Literal["numpy", "cupy"] | None = None,
    seed: int = 0,
    *,
    executor: Any = None,
    workers: int | None = None,
    progress: bool | Callback = False,
) -> Model:
    """Learn the shapes of one kind of subject, from clips that together show it from all sides.

    Args:
        clips: each is tracks as `solve` takes them, a path for `io.read_tracks`, or a dict of W
            with its mask or confidence. Named points are matched by name. A generator is read once.
        poses: true 3D examples, each (F, P, 3) in any right-handed axes and unit, NaN where
            unknown. Their points are in the order of the clip that has most.
        intrinsics: the 3 x 3 camera matrix of all the clips, which turns on the perspective model.
        backend: "numpy", "cupy", or None to follow the first clip.
        seed: the same input and seed give the same model.
        executor, workers: as for `solve_many`, to read the clips; with neither, they are read here.
        progress: True for a bar, or a function of the stage's name and its share done.

    Raises:
        InputError: an argument or a clip cannot be used.
        DegenerateInputError: the clips hold no depth.
    """
    checks.check_integer("seed", seed, 0)
    checks.check_integer("workers", 1 if workers is None else workers, 1)
    clips, poses, intrinsics = (
        _as_many("clips", clips),
        _as_many("poses", poses),
        camera_matrix(intrinsics),
    )
    first = clips[0] if isinstance(clips, list | tuple) and clips else None
    be = choose_backend(backend, first.tracks if isinstance(first, Tracks) else first)
    notes: list[str] = []
    with be.running(), reporter(progress) as callback:
        stages = Stages(be, callback)
        with stages("clips") as report:
            job = partial(excerpt, intrinsics, seed)
            filmed = sample(_excerpts(clips, job, executor, workers, notes, report))
            known = sample(map(partial(pose_excerpt, seed), enumerate(poses)))
        if not filmed and not known:
            raise InputError(
                f"there is nothing to learn from: {notes[0] if notes else 'give clips or poses'}"
            )
        names, count = all_names(filmed + known)
        filmed, known = (without_repeats(own, notes) for own in (filmed, known))
        examples, verdicts = None, []
        edges: Edges = ()
        is_handed = all(own.is_handed for own in known) if known else intrinsics is not None
        if known:
            pooled = Pooled.of(known, names, count)
            _check_enough_data("poses", pooled, names, True)
            state = completed(pooled)
            state = state if is_handed else by_shape(state, pooled.clips)
            examples = Examples(state, pooled.clips, tuning.POSE_BIAS / count * np.eye(3 * count))
        if filmed:
            pooled = Pooled.of(filmed, names, count)
            _check_enough_data("clips", pooled, names, not known)
            edges = pooled.edges
        teacher = Teacher(examples, edges, is_handed)
        if filmed:
            focal = None if intrinsics is None else Lens.of(intrinsics, NUMPY).focal
            scene = pooled_scene(filmed, pooled, focal, be)
            learned = pool(scene, pooled.clips, _links(filmed), teacher, seed, stages)
            anatomy, evidence = learned.anatomy, _clip_evidence(learned, filmed, seed)
            verdicts.append((judge(evidence, calibration("clips", reasons.by_clips)), evidence))
        if examples and not (filmed and reasons.are_unlike_poses(evidence)):
            anatomy = anatomy if filmed else teacher.anatomy(None, pose_noise(examples))
            shapes = examples.state.shapes
            evidence = {
                "held_out": held_out_poses(teacher, seed),
                "poses": float(len(shapes)),
                "recordings": float(len(known)),
                "deformation": float(np.linalg.matrix_norm(shapes - shapes.mean(axis=0)).mean()),
                "relief": 0.0,
            }
            verdicts.append((judge(evidence, calibration("poses", reasons.by_poses)), evidence))
    verdict, evidence = min(verdicts, key=lambda pair: pair[0].expected_error)
    checks.check_finite("learning", anatomy.mixture.covariances)
    return Model(
        anatomy,
        names,
        edges,
        verdict.reliable,
        verdict.reason,
        verdict.expected_error,
        evidence,
        tuple(notes[:_MOST_NOTES]),
    )
