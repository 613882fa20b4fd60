"""Measurements of a fit that go with its error. None of them needs the truth.

A perfect 2D fit proves nothing. What counts is how far the view turns apart from how the shape
changes, whether the depth explains why lengths change in the image, and whether another solve
agrees. Lengths are shares of the subject's size.
"""

import math
from typing import NamedTuple

import numpy as np

from nncd_kernels import Array

from .. import cameras
from .._backend import NUMPY, backend_of
from .._graphs import spanning_forest
from .._linalg import centred, unit_frames, with_third_row
from .._refine.coarse import coarsened
from .._refine.lengths import all_pairs, distance_moments
from .._refine.race import run_from
from .._refine.starts import rigid_start

FRAMES, POINTS = 96, 32  # of a fit that are examined; more add time and no evidence
_KEPT_FRAMES, _KEPT_POINTS = 0.8, 0.75  # by the re-solve
_MODES, _ROUNDS = 15, 4  # of a re-solve
_LEAST_FRAMES, _LEAST_POINTS = 3, 5  # that can be solved
_FAINTEST_MODE = 0.003  # of the deformation, that can pass for a turn
_SLACKEST = 0.8  # the quantile of the steadiest pairs that `slack` is of
_TINY = 1e-9


class Witness(NamedTuple):
    """Some frames and points of a fit. They are so few that the host examines them fastest."""

    points: np.ndarray  # (n, 3, m), centred, each frame of unit norm
    rotations: np.ndarray  # (n, 3, 3)
    shapes: np.ndarray  # the points in the object's axes

    @classmethod
    def of(cls, points: Array, rotations: Array, rng: np.random.Generator) -> Witness:
        """Of (F, 3, P) camera-frame points and their (F, 2, 3) cameras."""
        be, (length, _, count) = backend_of(points), points.shape
        frames, columns = (
            np.sort(rng.permutation(n)[:m]) for n, m in ((length, FRAMES), (count, POINTS))
        )
        points = be.take(be.take(points, frames, 0), columns, 2)
        full = with_third_row(be.host(be.take(rotations, frames, 0)))
        points = unit_frames(be.host(points))
        return cls(points, full, full.mT @ points)


def _rms(frames: np.ndarray) -> float:
    return float(np.linalg.norm(frames)) / math.sqrt(len(frames))


def disagreement(first: np.ndarray, second: np.ndarray) -> float:
    """e3d between two sets of (n, 3, m) centred points."""
    likeness = np.linalg.svdvals(unit_frames(first) @ unit_frames(second).mT).sum(axis=1)
    return float(np.sqrt(np.maximum(1 - likeness**2, 0)).mean())


def stability(witness: Witness, rng: np.random.Generator) -> dict[str, float]:
    """How far a quick solve from afresh lies from the fit, when frames and points are withheld."""
    frames, _, count = witness.points.shape
    kept = np.roll(np.arange(frames), -frames // 2)[
        : max(_LEAST_FRAMES, round(_KEPT_FRAMES * frames))
    ]
    columns = rng.permutation(count)[: max(_LEAST_POINTS, round(_KEPT_POINTS * count))]
    points = centred(witness.points[kept][..., columns])
    points = points / (_rms(points[:, :2]) + _TINY)
    again = points * [[1], [1], [0]]
    with NUMPY.running():
        tracks, basis = coarsened(points[:, :2], _MODES)
        motion = cameras.factorise(tracks)[1]
        if motion.shape[2] >= 3:  # else the depth lay wholly in what was withheld
            state = run_from(tracks, rigid_start(tracks, motion, rng), _ROUNDS).run.state
            again[:, 2] = state.depths @ basis.T
    return {"withheld": disagreement(points, again)}


def rigidity(witness: Witness) -> dict[str, float]:
    """How much the steadiest pairs' lengths change in space, and how much they do in the image."""
    edges = all_pairs(witness.points.shape[2])
    first, second = edges[spanning_forest(edges, distance_moments(witness.points, edges)[1])].T
    squares = (witness.points[..., first] - witness.points[..., second]) ** 2
    seen = squares[:, 0] + squares[:, 1]
    lengths, seen = np.sqrt(seen + squares[:, 2]), np.sqrt(seen)
    zoom = lengths.sum(axis=1, keepdims=True) + _TINY
    lengths, seen = lengths / zoom, seen / zoom
    stretch, shortening = (float(own.std(axis=0).sum()) for own in (lengths, seen))
    slack = np.quantile(lengths.std(axis=0) / (lengths.mean(axis=0) + _TINY), _SLACKEST)
    return {"stretch": stretch, "foreshortening": shortening, "slack": float(slack)}


def viewing(witness: Witness) -> dict[str, float]:
    """How the view moves. Deformation can pass for any turn that goes with it.

    So `free_turn` is what a ridge regression on the shapes leaves of the viewing directions.
    """
    frames, views = len(witness.points), witness.rotations[:, 2]
    poses, turns = (own - own.mean(axis=0) for own in (witness.shapes.reshape(frames, -1), views))
    likeness = poses @ poses.T / (frames * _FAINTEST_MODE**2)
    return {
        "free_turn": _rms(np.linalg.solve(likeness + np.eye(frames), turns)),
        "off_plane": float(np.linalg.svdvals(views)[-1]) / math.sqrt(frames),
        "tumbling": max(1 - float(np.linalg.svdvals(witness.rotations.mean(axis=0))[0]), 0.0),
    }


def geometry(witness: Witness) -> dict[str, float]:
    shapes = witness.shapes
    mean = shapes.mean(axis=0)
    return {
        "relief": _rms(witness.points[:, 2]),
        "width": float(np.linalg.svdvals(mean)[1]),
        "deformation": float(np.linalg.matrix_norm(shapes - mean).mean()),
    }


def movement(witness: Witness) -> dict[str, float]:
    """`change` is the images' largest mode beyond one picture that turns and grows in the image.

    Noise adds little to one mode.
    """
    images = unit_frames(witness.points[:, :2])
    modes = np.linalg.svdvals(images[:, 0] + 1j * images[:, 1])
    return {"change": float(modes[1:2].sum()) / math.sqrt(len(images))}


def examine(points: Array, rotations: Array, again: bool, seed: int) -> dict[str, float]:
    """The evidence in (F, 3, P) camera-frame points and their (F, 2, 3) cameras.

    `again` adds their `stability`, which takes a solve of its own.
    """
    rng = np.random.default_rng(seed)
    witness = Witness.of(points, rotations, rng)
    evidence = {"frames": float(points.shape[0]), "points": float(points.shape[2])}
    evidence |= {"turn": cameras.view_spread(rotations)} | geometry(witness) | movement(witness)
    evidence |= viewing(witness) | rigidity(witness)
    return evidence | (stability(witness, rng) if again else {})
