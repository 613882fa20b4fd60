"""What goes with a sheet's error, and the reason in words. `judge` does the doubting."""

import numpy as np

from nncd_kernels import Array

from .._backend import backend_of
from .._linalg import centred
from .._verdict.reasons import Evidence
from .descent import Estimate, settled
from .warps import TINY

_LAG = 3  # frames over which moves in depth are compared with moves in the image
_SCALINGS = 8  # of frames to lengths and back; frames that show other edges have other means
# These only choose among sentences.
_STRETCHED, _FAR, _FEW = 0.008, 0.1, 8


def _apart(first: Estimate, second: Estimate) -> Array:
    """(F,): the distance between two sets of depths, as a share of the subject's radius."""
    xp, points = backend_of(first.ranges).xp, first.term.points(first.ranges)
    radii = xp.sqrt(xp.sum(xp.var(points, axis=2), axis=1)) / xp.exp(xp.mean(first.ranges, axis=1))
    return xp.std(centred(first.ranges) - centred(second.ranges), axis=1) / radii


def straining(estimate: Estimate, radius: float) -> dict[str, float]:
    """How well the lengths are kept, and how much they would change if the sheet were flat."""
    term, xp = estimate.term, backend_of(estimate.ranges).xp
    weights, total = term.weights, xp.sum(term.weights)
    flat, usual = term.chords(term.frontal).lengths, xp.ones_like(weights[0, :])
    for _ in range(_SCALINGS):
        flat = flat * ((weights @ usual) / xp.vecdot(flat, weights))[:, None]
        usual = xp.sum(weights * flat, axis=0) / xp.sum(weights, axis=0)
    seen_change = float(xp.sum(weights * xp.abs(flat - usual)) / total)
    mean_strain = float(xp.sum(weights * xp.abs(estimate.excess)) / total)
    return {
        "strain": estimate.strain,
        "mean_strain": mean_strain,
        "unexplained": mean_strain / (seen_change + TINY),
        "perspective": term.inverse_focal * radius,
    }


def examine(start: Estimate, estimate: Estimate, radius: float) -> dict[str, float]:
    """`start` is the estimate before other bends were tried."""
    xp = backend_of(estimate.ranges).xp
    mirrored = settled(estimate.with_relief(-estimate.relief))
    # A mirror image that fits nearly as well may be the truth.
    likeness = (estimate.energies + TINY) / (mirrored.energies + TINY)
    chords = estimate.term.chords(estimate.ranges)
    slopes = xp.abs(chords.first - chords.second) / chords.lengths
    return straining(estimate, radius) | {
        "from_start": float(
            xp.mean(_apart(estimate, start.refocused(estimate.term.inverse_focal)))
        ),
        "ambiguity": float(xp.mean(_apart(estimate, mirrored) * xp.minimum(likeness, 1.0) ** 2)),
        "least_slope": float(xp.mean(xp.min(slopes, axis=0))),
    }


def shaping(points: np.ndarray, rotations: np.ndarray) -> dict[str, float]:
    """From (F, 3, L) landmarks and their (F, 3, 3) rotations.

    A wrong depth tends to be the same in every frame: a thick mean shape, and an even relief.
    """
    shapes = centred(points)
    shapes = shapes / np.linalg.matrix_norm(shapes, keepdims=True)
    lag, reliefs = min(_LAG, len(shapes) // 2), np.linalg.norm(shapes[:, 2], axis=1)
    moves = shapes[lag:] - shapes[:-lag]
    return {
        "thickness": float(np.linalg.svdvals(np.mean(rotations.mT @ shapes, axis=0))[2]),
        "uneven_relief": float(reliefs.std() / (reliefs.mean() + TINY)),
        "depth_motion": float(np.linalg.norm(moves[:, 2]) / (np.linalg.norm(moves[:, :2]) + TINY)),
    }


def by_lengths(evidence: Evidence, reliable: bool) -> str:
    """The reason for a depth that was found from the lengths that a sheet keeps."""
    strain = evidence["strain"]
    if reliable:
        return (
            f"the surface keeps its lengths to {strain:.2%}, which in perspective shows the depth"
        )
    if strain > _STRETCHED:
        return (
            f"the surface seems to stretch by {strain:.1%}, or its tracks to slip, which hides the "
            "depth; improve the tracks, or move the camera around it"
        )
    if evidence["perspective"] < _FAR:
        return (
            "the surface is so far away that bends towards the camera look like bends away from "
            "it; film it from closer, with a wider lens"
        )
    if evidence["frames"] < _FEW:
        return (
            f"{evidence['frames']:.0f} views are too few to settle the surface's lengths; add more"
        )
    return (
        "quite different bends fit the tracks equally well; bend and tilt the surface more, film "
        "it from closer, or give the intrinsics"
    )
