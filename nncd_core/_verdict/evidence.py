"""Measurements of a fit that go with its error. None of them needs the truth.

A perfect 2D fit proves nothing. What counts is how far the view turns against how much the shape
changes, whether the depth explains why lengths change in the image, and above all whether the
answer stays when frames or points are withheld. Lengths are shares of the subject's size.
"""

import math
from collections.abc import Container
from typing import NamedTuple

import numpy as np

from nncd_kernels import Array

from .. import cameras
from .._backend import NUMPY, backend_of
from .._graphs import spanning_forest
from .._linalg import centred, with_third_row
from .._refine.coarse import coarsened
from .._refine.race import run_from
from .._refine.starts import rigid_start

FRAMES, POINTS = 96, 32  # of a fit that are examined; more add time and no evidence
_LAG = 3  # frames over which the shape's change is compared with the view's
_KEPT_FRAMES, _KEPT_POINTS = 0.8, 0.75  # by the re-solve
_MODES, _ROUNDS = 15, 4  # of a re-solve
_LEAST_FRAMES, _LEAST_POINTS = 3, 5  # that can be solved
_TINY = 1e-9


class Witness(NamedTuple):
    """Some frames and points of a fit. They are so few that the host examines them fastest."""

    points: np.ndarray  # (n, 3, m), centred, each frame of unit norm
    rotations: np.ndarray  # (n, 3, 3)
    later: np.ndarray  # the same, `_LAG` frames on
    later_rotations: np.ndarray

    @classmethod
    def of(cls, points: Array, rotations: Array, rng: np.random.Generator) -> "Witness":
        """Of (F, 3, P) camera-frame points and their (F, 2, 3) cameras."""
        be, (length, _, count) = backend_of(points), points.shape
        frames, columns = (
            np.sort(rng.permutation(n)[:m]) for n, m in ((length, FRAMES), (count, POINTS))
        )
        lag = min(_LAG, length // 2)
        both = be.asarray(
            np.r_[frames, np.where(frames + lag < length, frames + lag, frames - lag)]
        )
        points = be.xp.take(be.xp.take(points, both, axis=0), be.asarray(columns), axis=2)
        own = _unit(centred(be.host(points)))
        full, n = with_third_row(be.host(be.xp.take(rotations, both, axis=0))), len(frames)
        return cls(own[:n], full[:n], own[n:], full[n:])


def _unit(frames: np.ndarray) -> np.ndarray:
    return frames / (np.linalg.matrix_norm(frames, keepdims=True) + _TINY)


def _rms(frames: np.ndarray) -> float:
    return float(np.linalg.norm(frames)) / math.sqrt(len(frames))


def disagreement(first: np.ndarray, second: np.ndarray) -> float:
    """e3d between two sets of (n, 3, m) centred points."""
    likeness = np.linalg.svdvals(_unit(first) @ _unit(second).mT).sum(axis=1)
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
    again, turn = points * [[1], [1], [0]], 0.0
    with NUMPY.running():
        tracks, basis = coarsened(points[:, :2], _MODES)
        motion = cameras.factorise(tracks)[1]
        if motion.shape[2] >= 3:  # else the depth lay wholly in what was withheld
            state = run_from(tracks, rigid_start(tracks, motion, rng), _ROUNDS).run.state
            again[:, 2], turn = state.depths @ basis.T, cameras.view_spread(state.rotations[:, :2])
    return {"withheld": disagreement(points, again), "withheld_turn": turn}


def rigidity(witness: Witness) -> dict[str, float]:
    """How much the steadiest pairs' lengths change in space, and how much they do in the image."""
    first, second = np.triu_indices(witness.points.shape[2], 1)
    squares = (witness.points[..., first] - witness.points[..., second]) ** 2
    seen = squares[:, 0] + squares[:, 1]
    lengths = np.sqrt(seen + squares[:, 2])
    tree = spanning_forest(np.c_[first, second], lengths.std(axis=0))
    lengths, seen = lengths[:, tree], np.sqrt(seen[:, tree])
    zoom = lengths.sum(axis=1, keepdims=True) + _TINY
    lengths, seen = lengths / zoom, seen / zoom
    stretch, shortening = lengths.std(axis=0), seen.std(axis=0)
    shapes = witness.rotations.mT @ witness.points
    swing = (shapes[..., first[tree]] - shapes[..., second[tree]]).var(axis=0).sum(axis=0)
    core = np.argsort(np.argsort(swing / (lengths.mean(axis=0) ** 2 + _TINY))) < len(swing) / 2
    return {
        "stretch": float(stretch.sum()),
        "worst_stretch": float(stretch.max() * len(stretch)),
        "typical_stretch": float(np.median(stretch) * len(stretch)),
        "foreshortening": float(shortening.sum()),
        "typical_foreshortening": float(np.median(shortening) * len(stretch)),
        "core_foreshortening": float(shortening @ core / (lengths.mean(axis=0) @ core + _TINY)),
        "hidden_length": float(
            (lengths.mean(axis=0) - np.minimum(seen.max(axis=0), lengths.mean(axis=0))).sum()
        ),
        "overshoot": float(np.maximum(seen - lengths.mean(axis=0), 0).mean(axis=0).sum()),
    }


def geometry(witness: Witness) -> dict[str, float]:
    points, rotations, later, later_rotations = witness
    shapes = rotations.mT @ points
    mean, depths = shapes.mean(axis=0), np.linalg.norm(points[:, 2], axis=1)
    deviations = np.linalg.matrix_norm(shapes - mean)
    changed, turned = (
        _rms(later_rotations.mT @ later - shapes),
        _rms(later_rotations[:, 2] - rotations[:, 2]),
    )
    images = _unit(points[:, :2])
    spectrum = np.linalg.svdvals(images.reshape(2 * len(points), -1)) / math.sqrt(len(points))
    axes = np.linalg.svdvals(mean)
    moves = later - points
    return {
        "relief": _rms(points[:, 2]),
        "uneven_relief": float(depths.std() / (depths.mean() + _TINY)),
        "thickness": float(axes[2]),
        "width": float(axes[1]),
        "deformation": float(deviations.mean()),
        "worst_deformation": float(np.quantile(deviations, 0.9)),
        "pace": changed / (turned + _TINY),
        "step": changed,
        "depth_motion": _rms(moves[:, 2]) / (_rms(moves[:, :2]) + _TINY),
        "third_mode": float(spectrum[2]),
        "other_modes": float(np.linalg.norm(spectrum[3:])),
        "late_modes": float(np.linalg.norm(spectrum[len(spectrum) * 2 // 3 :])),
    }


def examine(points: Array, rotations: Array, wanted: Container[str], seed: int) -> dict[str, float]:
    """The evidence in (F, 3, P) camera-frame points and their (F, 2, 3) cameras.

    What is costly to measure is left out unless its name is `wanted`.
    """
    rng = np.random.default_rng(seed)
    witness = Witness.of(points, rotations, rng)
    evidence = {"frames": float(points.shape[0]), "points": float(points.shape[2])}
    evidence |= {"turn": cameras.view_spread(rotations)} | geometry(witness)
    evidence |= rigidity(witness) if "stretch" in wanted else {}
    return evidence | (stability(witness, rng) if "withheld" in wanted else {})
